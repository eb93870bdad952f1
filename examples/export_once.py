# A script as TapFlow users write them: one pass, watched until it ends.

import time
from tapflow.lib import *
from tapflow.cli.cli import init

init()


def heavy_only(record):
    if record["product_weight_g"] < 1000:
        return None
    record["weight_kg"] = record["product_weight_g"] / 1000
    del record["product_weight_g"]
    return record


flow = Flow("heavy_products") \
    .read_from(Shop.ecom_products) \
    .py(heavy_only) \
    .write_to(Views.heavy_products)
flow.full_sync()
flow.save()
flow.start()

while True:
    status = flow.status()
    if status != "running":
        break
    time.sleep(0.2)

print(f"the flow ended as {status}")
