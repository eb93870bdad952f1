package flowdsl_test

import (
	"strings"
	"testing"

	"tap/flowdsl"
)

func TestAPersonsMistypedTableIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t, flowdsl.Options{Interactive: true})
	s.eval(`f = Flow("f")`)
	s.refuses(`f.read_from(Shop.ordrs)`, `in:1:3: read_from: Shop has no table "ordrs"; did you mean "orders"?`)
	s.refuses(`f.read_from("Shop.orders").lookup("Shop.itms", on="order_id")`, `in:1:28: lookup: Shop has no table "itms"; did you mean "items"?`)
	s.eval(`maker = Flow("maker").read_from(Shop.items).write_to(Shop.orders2)`)
	s.eval(`Flow("g").read_from(Shop.orders2); Flow("g").read_from("Later.t"); Flow("g").read_from("Shop.q", query="select 1")`)
	if s.stderr.Len() > 0 {
		t.Errorf("warned: %s", &s.stderr)
	}
	s.eval(`Flow("g").read_from(Source("Shop.ordrs")); Flow("g").read_from("Shop.unheard_of")`)
	if got := strings.Count(s.stderr.String(), "Shop has no table"); got != 2 {
		t.Errorf("warned: %s", &s.stderr)
	}
	s.eval(`Flow("g").read_from("Shp.orders")`)
	if !strings.Contains(s.stderr.String(), `no data source "Shp" is saved; did you mean "Shop"?`) {
		t.Errorf("warned: %s", &s.stderr)
	}
}

func TestOnlyTheTablesThatAFlowMayMakeAreTakenOnTrust(t *testing.T) {
	t.Parallel()
	s := newShop(t, flowdsl.Options{Interactive: true})
	s.eval(`maker = Flow("maker").read_from(Source("Other", table_re="item.*")).write_to(Shop)`)
	s.eval(`Flow("f").read_from(Shop.items2)`)
	s.refuses(`Flow("f").read_from(Shop.ordrs)`, `in:1:11: read_from: Shop has no table "ordrs"`)
}

func TestATableMayBeMadeBetweenReadFromAndSave(t *testing.T) {
	t.Parallel()
	s := newShop(t, flowdsl.Options{})
	const build = `f = Flow("f").read_from(Shop.orders3).write_to(Views.t)`
	s.must(s.ExecFile(t.Context(), s.writeFile("f.star", build)))
	s.eval(build)
	if want := `warning: in:1:15: read_from: Shop has no table "orders3"; did you mean "orders"?`; !strings.HasPrefix(s.stderr.String(), want) {
		t.Errorf("warned: %s", &s.stderr)
	}
	_, err := s.database("shop.db").Exec("CREATE TABLE orders3 (id INTEGER PRIMARY KEY)")
	s.must(err)
	s.expect(`f.save()`, "Flow saved: f\n")
}

func TestAnErrorSaysWhichStepRemovedAColumn(t *testing.T) {
	t.Parallel()
	s := newShop(t, flowdsl.Options{})
	for steps, want := range map[string]string{
		`include("total").filter("status = 'a'")`:                                                `no column "status" here, since include has removed it` + "\n  use it before that step, or one of those that are left: order_id, total",
		`rename("total", "sum").include("total")`:                                                `no column "total" here, since it has been renamed to "sum"`,
		`lookup(Shop.customers, on="customer_id", path="c").exclude("c.name").include("c.name")`: `no column "c.name" here, since exclude has removed it`,
		`include("total").lookup(Shop.items, on={"total": "sku"})`:                               `it is the row's key, which even include keeps`,
	} {
		if _, err := s.try(`Flow("f").read_from(Shop.orders).` + steps + `.write_to(Views.t).save()`); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", steps, err)
		}
	}
}
