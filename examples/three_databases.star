# Orders in PostgreSQL, customers in MySQL and reviews in MongoDB, as one live
# document for each order. A change in any of the three rewrites it.

DataSource("postgres", "Sales", {
    "host": env("POSTGRES_HOST"),
    "port": env("POSTGRES_PORT"),
    "username": env("POSTGRES_USER"),
    "password": env("POSTGRES_PASSWORD"),
    "database": env("SALES_DATABASE"),
}).type("source").save()

Flow("order_page")
    .read_from("Sales.orders")
    .lookup("Shop.customers", path="customer", relation=[["customer_id", "customer_id"]])
    .lookup("Views.reviews", path="reviews", type="array", relation=[["order_id", "order_id"]], includes=["stars", "text"])
    .write_to("Views.order_page")
    .save()

start order_page
wait order_page
