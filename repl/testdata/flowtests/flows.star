DataSource("mysql", "Shop", {"host": "localhost", "database": "shop", "username": "tap", "password": env("TAP_NEVER_SET")}).save()

big = Flow("big").read_from(Shop.orders).filter("total > 100").write_to(Views.big).save()
big.preview()
big.start().wait_synced()
status big
use Shop
bare = Flow("bare").read_from("orders").write_to("Views.bare").start()
selected = Flow("selected").read_from(Source(Shop, catalog="catalog.json")).write_to(Views).save()

def test_beside_the_flows():
    assert_eq(bare.simulate({Shop.orders: [{"id": 1}]}).rows(Views.bare), [{"id": 1}])
