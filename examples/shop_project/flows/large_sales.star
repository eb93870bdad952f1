# This reads the table that the flow "sales" writes, so tap apply starts that one first.
large_sales = Flow("large_sales")
    .read_from("Views.sales")
    .filter("cents >= 10000")
    .include("id", "cents")
    .write_to("Views.large_sales")
    .save()
