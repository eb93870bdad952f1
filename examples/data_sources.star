# The connections that the other examples use. Run this one first.
# Only the variables' names are saved; their values are read on connecting.

def mysql(database):
    return {
        "host": env("MYSQL_HOST"),
        "port": env("MYSQL_PORT"),
        "username": env("MYSQL_USER"),
        "password": env("MYSQL_PASSWORD"),
        "database": env(database),
    }

DataSource("mysql", "Shop", mysql("SHOP_DATABASE")).type("source").save()
DataSource("mysql", "Reports", mysql("REPORTS_DATABASE")).type("target").save()
DataSource("mongodb", "Views", {"uri": env("MONGODB_URI")}).save()
