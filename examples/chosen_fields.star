# A Singer catalog chooses the tables, the fields and each table's method.
# To write one, start from the output of: discover Shop

chosen = Source("Shop", catalog="catalogs/shop.json")

Flow("chosen").read_from(chosen).write_to("Reports").save().start()
wait chosen
