package flowdsl_test

import (
	"strings"
	"testing"

	"tap/flowdsl"
)

func TestACopyIsAFlowOfItsOwn(t *testing.T) {
	t.Parallel()
	s := newShop(t, flowdsl.Options{})
	s.eval(`source = Source(Shop.orders); base = Flow("b").read_from(source).full_sync()
paid = base.copy().filter("status = 'paid'").write_to(Views.paid).save()
source.initial_read_size(7); base.write_to(Views.every).save(); paid.save()`)
	s.expect(`[f.name for f in flows()]`, `["b", "b - Copy"]`+"\n")
	s.expect(`base.copy().name`, "Flow copied: b - Copy 2, which is not saved yet\n"+`"b - Copy 2"`+"\n")
	s.refuses(`base.copy("b")`, `in:1:6: copy: the copy needs another name`)
	if base, paid := s.savedFlow("b"), s.savedFlow("b - Copy"); len(base.Steps) != 2 || paid.Sync != base.Sync || paid.Steps[0].Read.Tuning.LoadBatch != 0 {
		t.Errorf("saved %+v and %+v", base, paid)
	}
}

func TestTapFlowsWaitsEndOnceTheTargetHasTheRows(t *testing.T) {
	t.Parallel()
	s := newShop(t, flowdsl.Options{})
	s.eval(`f = Flow("f").read_from(Shop.orders).write_to(Views.orders).save()`)
	s.refuses(`f.wait_delay()`, "in:1:3: wait f: its status is edit")
	s.refuses(`f.wait_stats({"total_row": 1})`, `in:1:3: wait_stats: stats has no "total_row"; did you mean "total_rows"?`)
	s.refuses(`f.wait_cdc_0(t=5)`, "in:1:3: wait_cdc_0: threshold must be less than t")
	s.eval(`f.start().wait_initial_complete(quiet=False); f.wait_delay(); f.wait_stats({"total_rows": 2})`)
	s.refuses(`f.wait_stats({"total_rows": 9}, t=0.1)`, "in:1:3: wait_stats: timed out after 0.1 seconds")
	_, err := s.database("shop.db").Exec("INSERT INTO orders (order_id) VALUES (3)")
	s.must(err)
	s.expect(`f.wait_cdc_delay(), type(f.delay())`, `(True, "int")`+"\n")
	if count := s.query("SELECT count(*) FROM orders"); count != "3" {
		t.Errorf("the target has %s rows", count)
	}
	if shown := s.eval(`f.stop().monitor(t=600)`); strings.Count(shown, "status is: stop") != 1 {
		t.Errorf("showed %q", shown)
	}
}
