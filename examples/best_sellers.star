# The three products with the most revenue in each category, as a live MySQL table.

# A flow with no write_to can be looked up, and needs no save().
sold = Flow("sold")
    .read_from("Shop.ecom_order_items")
    .group_by("product_id")
    .aggregate(revenue="sum(price)", orders="count(distinct order_id)")

Flow("best_sellers")
    .read_from("Shop.ecom_products")
    .lookup(sold, on="product_id", includes="revenue, orders", required=True)
    .top(3, order_by="revenue desc", per="product_category_name")
    .exclude("product_weight_g")
    .write_to("Reports.best_sellers")
    .save()

start best_sellers
wait best_sellers
