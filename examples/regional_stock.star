# Three regional tables merged into one. Their ids overlap, so the key includes
# the region, which a script adds.

stock = Flow("stock")
for region in ["north", "south", "west"]:
    stock.read_from(f"Shop.stock_{region}")
    stock.js(f"record.region = '{region}'; return record")
    stock.union()

stock.write_to("Reports.stock", pk=["region", "product_id"]).save()

start stock
wait stock
