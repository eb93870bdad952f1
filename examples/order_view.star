# Six tables as one live document for each order that is not canceled.

Flow("order_view")
    .read_from("Shop.ecom_orders")
    .filter("order_status <> 'canceled'")
    .lookup("Shop.ecom_customers", path="customer", relation=[["customer_id", "customer_id"]])
    .lookup("Shop.ecom_order_payments", path="order_payments", type="array", relation=[["order_id", "order_id"]])
    .lookup("Shop.ecom_order_items", path="items", type="array", relation=[["order_id", "order_id"]])
    .lookup("Shop.ecom_products", path="items.product", relation=[["items.product_id", "product_id"]])
    .lookup("Shop.ecom_sellers", path="items.seller", relation=[["items.seller_id", "seller_id"]])
    .js("record.item_count = record.items.length; return record")
    .write_to("Views.order_view")
    .save()

start order_view
wait order_view
