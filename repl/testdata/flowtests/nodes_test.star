load("flows.star", "big")

ORDERS = [{"id": 2, "customer_id": 7, "total": 500}, {"id": 10, "customer_id": 8, "total": 200}, {"id": 1, "customer_id": 7, "total": 5}]
SHOP = {
    "Shop.orders": ORDERS,
    "Shop.customers": [{"id": 7, "name": "Ada"}, {"id": 8, "name": "Bo"}],
}

def orders():
    return Flow("f").read_from("Shop.orders")

def column(run, name, table="Views.out"):
    return [row[name] for row in run.rows(table)]

def test_filter():
    run = big.simulate(SHOP)
    assert_eq(column(run, "id", "Views.big"), [2, 10])
    run.upsert("Shop.orders", [{"id": 2, "total": 1}, {"id": 3, "total": Decimal("100.5")}])
    run.delete("Shop.orders", 10)
    assert_eq(run.rows("Views.big"), [{"id": 3, "customer_id": None, "total": 100.5}])

def test_a_saved_flow_by_name():
    assert_eq(column(get_flow("big").simulate(SHOP), "id", "Views.big"), [2, 10])

def test_scripts():
    def double(record):
        record["total"] *= 2
        return record
    run = orders().py(double).js("record.id = record.id + 100; return record").write_to("Views.out").simulate(SHOP)
    run.delete("Shop.orders", {"id": 2})
    assert_eq(run.rows("Views.out"), [{"id": 101, "customer_id": 7, "total": 10}, {"id": 110, "customer_id": 8, "total": 400}])

def test_lookups():
    run = orders().lookup("Shop.customers", relation=[["customer_id", "id"]], path="who", required=True).write_to("Views.out").simulate(SHOP)
    run.upsert("Shop.customers", {"id": 7, "name": "Eve"}).delete("Shop.customers", 8)
    assert_eq(column(run, "who"), [{"id": 7, "name": "Eve"}] * 2)

def test_an_array_from_an_empty_table():
    flow = orders().lookup("Shop.items", on={"id": "order_id"}, path="items", type="array", includes=["line"]).write_to("Views.out")
    run = flow.simulate({"Shop.orders": ORDERS, "Shop.items": []}, keys={"Shop.items": ["order_id", "line"]})
    run.upsert("Shop.items", [{"order_id": 2, "line": n} for n in (1, 2)]).delete("Shop.items", [2, 1])
    assert_eq(column(run, "items"), [[], [{"line": 2}], []])

def test_a_chain():
    spend = orders().group_by("customer_id").aggregate(total="sum(total)")
    run = Flow("f").read_from("Shop.customers").lookup(spend, on={"id": "customer_id"}, path="spend").write_to("Views.out").simulate(SHOP)
    run.upsert("Shop.orders", {"id": 3, "customer_id": 8, "total": 0.5})
    assert_eq([spend["total"] for spend in column(run, "spend")], [505, 200.5])

def test_summaries_and_two_writes():
    flow = orders().top(1, order_by="total desc", per="customer_id").write_to("Views.best").aggregate(sum="sum(total)").write_to("Views.out")
    run = flow.simulate(SHOP).delete("Shop.orders", 2)
    assert_eq(column(run, "total", "Views.best"), [5, 200])
    assert_eq(column(run, "sum"), [205])

def test_a_null_group_of_days():
    rows = [{"id": 1, "at": datetime(2026, 1, 31, 9, 0)}, {"id": 2, "at": datetime(2026, 1, 31, 10, 0)}, {"id": 3}]
    run = orders().group_by(day="date(at)").aggregate(n="count(*)").write_to("Views.out").simulate({"Shop.orders": rows})
    assert_eq(run.rows("Views.out"), [{"day": None, "n": 1}, {"day": date(2026, 1, 31), "n": 2}])

def test_a_union_with_its_own_key():
    flow = Flow("f").read_from("A.t").read_from("B.t").union().write_to("Views.out", pk="code")
    run = flow.simulate({"A.t": [{"id": 1, "code": "b"}], "B.t": [{"id": 1, "code": "a"}]})
    run.upsert("B.t", {"id": 1, "code": "c"})
    assert_eq(column(run, "code"), ["b", "c"])

def test_unwinding_documents():
    flow = Flow("f").read_from("Docs.posts").flat_unwind("tags", index_name="n").write_to("Views.out", pk=["_id", "n"])
    run = flow.simulate({"Docs.posts": [{"_id": 1, "tags": ["a", "b"], "draft": True}]})
    run.upsert("Docs.posts", {"_id": 1, "tags": ["c"], "likes": 1})
    assert_eq(run.rows("Views.out"), [{"_id": 1, "tags": "c", "n": 0, "likes": 1}])

def test_on_delete():
    run = orders().write_to("Views.out", on_delete="mark").write_to("Views.kept", on_delete="ignore").simulate(SHOP).delete("Shop.orders", 2)
    assert_eq([at != None for at in column(run, "_deleted_at")], [False, True, False])
    assert_eq(column(run, "id", "Views.kept"), [1, 2, 10])
    run.upsert("Shop.orders", {"id": 2})
    assert_eq(column(run, "_deleted_at"), [None] * 3)

def test_a_pattern():
    run = Flow("f").read_from(Source("Shop", table_re=".*")).write_to(Views).simulate(SHOP).delete("Shop.customers", 7)
    assert_eq(column(run, "name", "Views.customers"), ["Bo"])
    assert_eq(column(run, "id", "Views.orders"), [1, 2, 10])

def test_journals():
    run = orders().write_to("Views.out", mode="history").write_to("Views.log", mode="changes").simulate({"Shop.orders": [{"id": 1, "total": 5}]})
    run.upsert("Shop.orders", {"id": 1, "total": 6})
    assert_eq([(row["total"], row["_valid_to"] == None) for row in run.rows("Views.out")], [(5, False), (6, True)])
    run.delete("Shop.orders", 1)
    assert_eq(None in column(run, "_valid_to"), False)
    assert_eq(column(run, "_op", "Views.log"), ["read", "update", "delete"])
    assert_eq(column(run, "_before", "Views.log")[1], {"id": 1, "total": 5})

def test_other_ways_to_read():
    polled = Flow("f").read_from(Source("Shop.orders", replication_key="total", detect_deletes=True))
    changed = Flow("f").read_from(Source("Shop.orders").disable_filling_modified_data())
    for flow in (orders().full_sync(), polled, changed, Flow("f").read_from("Shop.orders", query="SELECT 1").full_sync()):
        run = flow.write_to("Views.out").simulate(SHOP)
        run.upsert("Shop.orders", {"id": 1, "total": 600}).delete("Shop.orders", 2).delete("Shop.orders", 10)
        assert_eq(run.rows("Views.out"), [{"id": 1, "customer_id": None, "total": 600}])

def test_only_cdc():
    run = orders().only_cdc().write_to("Views.out").simulate(SHOP).upsert("Shop.orders", {"id": 3})
    assert_eq(column(run, "id"), [3])

def test_more_rows_than_a_batch():
    run = orders().aggregate(n="count(*)").write_to("Views.out").simulate({"Shop.orders": [{"id": i} for i in range(6000)]})
    run.upsert("Shop.orders", [{"id": i} for i in range(3000, 9000)])
    assert_eq(column(run, "n"), [9000])
