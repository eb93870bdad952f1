load("../flows/cities.star", "cities")
load("../flows/sales.star", "sales")

SHOP = {
    "Shop.customers": [{"id": 1, "name": "Ada", "city": "Linz"}],
    "Shop.orders": [
        {"id": 1, "customer_id": 1, "status": "paid", "cents": 1990},
        {"id": 2, "customer_id": 1, "status": "open", "cents": 500},
    ],
}
KEYS = {"Shop.customers": "id", "Shop.orders": "id"}

def test_an_order_is_a_sale_once_it_is_paid():
    run = sales.simulate(SHOP, keys=KEYS)
    assert_eq([row["id"] for row in run.rows("Views.sales")], [1])
    run.upsert("Shop.orders", {"id": 2, "customer_id": 1, "status": "paid", "cents": 500})
    assert_eq([row["id"] for row in run.rows("Views.sales")], [1, 2])

def test_sales_move_with_their_customer():
    run = cities.simulate(SHOP, keys=KEYS)
    run.upsert("Shop.customers", {"id": 1, "name": "Ada", "city": "Graz"})
    assert_eq(run.rows("Views.cities"), [{"city": "Graz", "orders": 1, "cents": 1990}])
