package preview_test

import (
	"strings"
	"testing"

	"tap/runtime/preview"
)

func TestStepsFollowTheFirstRowThatIsWritten(t *testing.T) {
	newRig(t).shows(`read_from("Shop.orders").filter("status = 'paid'").exclude("placed", "tags")
		.lookup("Shop.items", relation=[["id", "order_id"]], type="array", includes="sku,qty")
		.lookup("Shop.products", relation=[["items.sku", "sku"]], path="items.product", includes="title")
		.rename_fields({"status": "state", "items.qty": "n"}).js("record.total += 1; return record").type_adjust([("customer_id", "Double")])
		.embedded_unwind("items").filter("items.sku = 'pen'").write_to("Out.t")`, preview.Options{Steps: true}, `
1. read_from Shop.orders, id=2
   {
     "id": 2, "customer_id": 1, "status": "paid", "total": 19.99,
     "placed": "2026-03-02T09:00:00", "tags": ["a", "b"]
   }
2. filter status = 'paid'
   kept
3. exclude
   - placed, tags
4. lookup Shop.items
   + items: [{"sku": "ink", "qty": 1}, {"sku": "pen", "qty": 3}]
5. lookup Shop.products
   + items[0].product: {"title": "Ink"}
   + items[1].product: {"title": "Pen"}
6. rename_fields
   ~ status is now state
   ~ items[0].qty is now items[0].n
   ~ items[1].qty is now items[1].n
7. js
   ~ total: 19.99 -> 20.99
8. type_adjust
   ~ customer_id: 1 -> 1.0
9. embedded_unwind items
   gives 2 rows, of which number 2 is followed
   ~ items: [{"sku": "ink", "n": 1,... -> {
     "sku": "pen", "n": 3, "product": {"title": "Pen"}
   }
   + _index: 1
10. filter items.sku = 'pen'
   kept
11. write_to Out.t
   written with the key id=2, _index=1
`)
}

func TestStepsSayWhyARowGoesNoFurther(t *testing.T) {
	r := newRig(t)
	for steps, want := range map[string]string{
		`.filter("status = 'total' and id > 0")`:         `dropped: the condition is not true, with status="open", id=1`,
		`.filter("total < 9", "delete")`:                 "dropped: the condition is true, and the filter discards such rows, with total=5.00",
		`.rowFilter("record.status.endsWith('x')")`:      `dropped: the condition is not true, with status="open"`,
		`.js("return null")`:                             "dropped: the script returned null",
		`.py(lambda r: None)`:                            "dropped: the function returned None",
		`.flat_unwind("tags", keep_null=False)`:          "dropped: tags is [], and keep_null is False",
		`.flat_unwind("tags").write_to("Out.t")`:         "dropped: it stands for an empty array",
		`.js("throw new Error('\\u001b[2J'); return 1")`: `\x1b[2J`,
	} {
		if got := r.preview(`read_from("Shop.orders")`+steps, preview.Options{Steps: true, Key: "1"}).Text(0); !strings.Contains(got, want) {
			t.Errorf("%s\nshowed:\n%s\nwant: %s", steps, got, want)
		}
	}
}

func TestARowIsPickedByItsKey(t *testing.T) {
	r := newRig(t)
	r.writeRates()
	for _, c := range []struct{ source, key, table, want string }{
		{`"Shop.orders"`, "id=3", "", "id=3"},
		{`"Shop.products"`, "pen", "", `sku="pen"`},
		{`"Shop.items"`, "Pen, 4", "", `sku="Pen", order_id=4`},
		{`"Shop.items"`, `order_id=2,sku="pen"`, "", `sku="pen", order_id=2`},
		{`"Shop.notes"`, "4", "", "row 4"},
		{`Source("Files.rates", key_properties="n")`, "2", "", "n=2"},
		{`Source("Shop.orders", key_properties="placed")`, "2026-03-02T09:00:00", "", `placed="2026-03-02T09:00:00"`},
		{`Source("Shop", ["orders", "customers"])`, "2", "customers", "id=2"},
		{`"Shop.orders"`, "99", "", "the key of Shop.orders is id"},
		{`"Shop.items"`, "pen", "", "the key of Shop.items is sku,order_id"},
		{`"Shop.orders"`, "", "items", `it reads ["Shop.orders"]`},
	} {
		result, err := r.try("read_from("+c.source+")", preview.Options{Steps: true, Key: c.key, Table: c.table})
		if err != nil && !strings.HasSuffix(err.Error(), "\n  "+c.want) || err == nil && (len(result.Traces) != 1 || result.Traces[0].Key != c.want) {
			t.Errorf("%+v: got %+v, %v", c, result.Traces, err)
		}
	}
}
