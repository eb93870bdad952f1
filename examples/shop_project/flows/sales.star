load("../lib/orders.star", "paid_orders")

sales = paid_orders("sales")
    .include("id", "name", "cents")
    .write_to("Views.sales")
    .save()
