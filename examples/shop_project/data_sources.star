# Each variable holds the absolute path of a SQLite file. shop.sql makes the shop's tables.
DataSource("sqlite", "Shop", {"path": env("SHOP_FILE")}).type("source").save()
DataSource("sqlite", "Views", {"path": env("VIEWS_FILE")}).save()
