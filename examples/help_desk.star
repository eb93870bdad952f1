# The tickets of a REST API, polled by their time of change, each with its agent.

DataSource("rest", "Desk", {
    "url": env("DESK_URL"),
    "headers": {"X-Api-Key": env("DESK_KEY")},
    "streams": {
        "tickets": {
            "records": "items",
            "key_properties": ["id"],
            "replication_key": "changed_at", "is_sorted": True, "start_param": "changed_since",
            "pagination": {"type": "cursor", "next": "paging.after"},
        },
        "agents": {"records": "items", "key_properties": ["id"], "pagination": {"type": "page"}},
    },
}).type("source").save()

Flow("tickets")
    .read_from(Source("Desk", table="tickets", start_date="2025-01-01", poll_interval="1m"))
    .lookup("Desk.agents", path="agent", relation=[["agent_id", "id"]])
    .write_to("Views.tickets")
    .save()

start tickets
wait tickets
