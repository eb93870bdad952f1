package e2e

import (
	"maps"
	"strings"
	"testing"
)

func TestSaveReportsEveryProblemWithItsRemedy(t *testing.T) {
	t.Parallel()
	s, shop, views := pair(t, "mysql", "mysql")
	shop.exec(`CREATE TABLE orders (order_id INT PRIMARY KEY, note VARCHAR(50)); CREATE TABLE items (id INT PRIMARY KEY, order_id INT, sku TEXT, sent DATE);
		CREATE TABLE keyless (v INT)`)
	views.exec("CREATE TABLE narrow (order_id INT PRIMARY KEY, note VARCHAR(5))")
	const orders, items = `read_from("Shop.orders")`, `.lookup("Shop.items", path="items", type="array", relation=[["order_id", "order_id"]])`
	for flow, parts := range map[string][]string{
		`read_from("Shop.order").write_to("Views.t")`:                                               {"Shop.order: no such table", `did you mean "orders"`},
		`read_from("Shop.keyless").write_to("Views.t")`:                                             {"no primary key", "pk=[...]", "full_sync()"},
		orders + `.filter("not = = 1").write_to("Views.t")`:                                         {"filter", "syntax"},
		orders + `.js("return {").write_to("Views.t")`:                                              {"js", "line 1"},
		orders + `.write_to("Shop.orders")`:                                                         {"feed its own source"},
		`read_from(Source("Shop", table_re="ord.*")).renameTable(suffix="_2").write_to("Shop")`:     {"feed its own source"},
		orders + `.write_to("Views.narrow")`:                                                        {"Views.narrow", "note"},
		orders + `.write_to("Views.t", pk=["orderid"])`:                                             {"pk", `did you mean "order_id"`},
		orders + `.lookup("Shop.items", relation=[["note", "sent"]]).write_to("Views.t")`:           {"never match", "type_adjust"},
		orders + items + `.lookup("Shop.items", relation=[["items.id", "id"]]).write_to("Views.t")`: {"items.id is inside an array"},
		orders + `.filter("nte > 'a'").lookup("Shop.items", path="i", relation=[["order_id", "orderid"]]).lookup("Shop.gone", relation=[["a", "b"]]).write_to("Views.t")`: {
			`filter: Shop.orders has no column "nte"`, `lookup: Shop.items has no column "orderid"; did you mean "order_id"?`, "Shop.gone: no such table",
		},
	} {
		s.fails(`Flow("f").`+flow+".save()", parts...)
	}
	if flows := s.eval("show flows --json"); strings.TrimSpace(flows) != "[]" {
		t.Errorf("a refused flow was saved: %s", flows)
	}
}

func TestAWrongPasswordIsNamedButNeverShown(t *testing.T) {
	t.Parallel()
	options := maps.Clone(newDatabase(t, "mysql").options)
	options["password"] = "not-the-secret"
	if message := newShell(t).fails(declare("mysql", "Shop", options), "password"); strings.Contains(message, options["password"]) {
		t.Errorf("the error shows the password: %s", message)
	}
}

func TestAFailingScriptStopsItsFlowAndLosesNothing(t *testing.T) {
	for fault, cause := range map[string]string{"throw new Error('too big')": "too big", "while (true) {}": "too long"} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "mysql", "mongodb")
			source.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1)")
			s.eval(`Flow("f").read_from("Shop.t").js("if (record.v > 9)\n` + fault + `\nreturn record").write_to("Views.t").save().start().wait_synced()`)
			source.exec("INSERT INTO t VALUES (2, 20), (3, 3)")
			s.fails("wait f", "Shop.t id=2", "js: line 2", cause)
			if status := s.status("f"); status.Status != "error" || !strings.Contains(status.Error, cause) {
				t.Errorf("the status is %+v", status)
			}
			source.exec("UPDATE t SET v = 2 WHERE id = 2")
			s.eval("start f\nwait f")
			target.expect("t", `[{"id": 1, "v": 1}, {"id": 2, "v": 2}, {"id": 3, "v": 3}]`)
		})
	}
}
