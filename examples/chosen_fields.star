# A Singer catalog chooses the tables, the fields and each table's method.
# To write one, start from the output of: discover Shop

chosen = Source("Shop", catalog="catalogs/shop.json")

Flow("chosen").read_from(chosen).renameTable(prefix="chosen_").write_to("Reports").start()
wait chosen
