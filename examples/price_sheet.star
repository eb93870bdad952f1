# Products with their prices from a spreadsheet. Saving prices.csv again updates
# the view, and every change is also appended to a CSV log.

DataSource("csv", "Sheets", {
    "path": env("SHEETS_FOLDER"),
    "tables": {"prices": {"key_properties": ["product_id"], "date_format": "DD.MM.YYYY"}},
}).save()

Flow("priced")
    .read_from("Shop.ecom_products")
    .include("product_name")
    .lookup("Sheets.prices", relation=[["product_id", "product_id"]], includes=["price", "valid_from"])
    .write_to("Views.priced_products")
    .write_to("Sheets.price_changes")
    .save()

start priced
wait priced
