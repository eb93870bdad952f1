# What the flows share. It saves nothing, so it declares nothing.

def paid_orders(name):
    """Starts a flow of the paid orders, each with its customer's name and city."""
    return Flow(name)
        .read_from("Shop.orders")
        .filter("status = 'paid'")
        .lookup("Shop.customers", relation=[["customer_id", "id"]], includes=["name", "city"])
