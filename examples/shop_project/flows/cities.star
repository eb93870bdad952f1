load("../lib/orders.star", "paid_orders")

cities = paid_orders("cities")
    .group_by("city")
    .aggregate(orders="count(*)", cents="sum(cents)")
    .write_to("Views.cities")
    .save()
