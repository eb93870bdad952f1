# The payment arrays of order_view.star's documents, as rows of a new MySQL table.
# An order with no payments gives no row.

COLUMNS = ["order_id", "payment_sequential", "payment_type", "payment_installments", "payment_value"]

Flow("payments")
    .read_from("Views.order_view")
    .include("order_payments")
    .flat_unwind("order_payments", index_name="", array_elem="OBJECT", joiner="_")
    .rename_fields({"order_payments_" + name: name for name in COLUMNS})
    .write_to("Reports.payments", pk=["order_id", "payment_sequential"])
    .save()

start payments
wait payments
