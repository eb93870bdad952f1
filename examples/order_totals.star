# A view has no change log, so it is polled for the rows at or past a bookmark.
# The account needs only to read it.

totals = Source(
    "Shop",
    table="order_totals",
    key_properties=["order_id"],
    replication_key="changed_at",
    start_date="2026-01-01",
    lookback="5m",  # for a transaction that commits after a later one
    poll_interval="30s",
)

Flow("totals").read_from(totals).write_to("Views.order_totals").save().start()
wait totals
state totals
