package repl

import (
	"strings"
	"testing"

	"tap/runtime/control"
)

func (f *fixture) statusOf(flow string) control.Status {
	status, err := f.control.Status(f.t.Context(), flow)
	f.check(err)
	return status
}

func TestAllGoesOnPastAFlowThatFails(t *testing.T) {
	f := newShop(t)
	_, err := f.database("shop.db").Exec("CREATE TABLE gone (id INTEGER PRIMARY KEY)")
	f.check(err)
	f.output(`Flow("broken").read_from("Shop.gone").write_to("Views.gone").save()`)
	_, err = f.database("shop.db").Exec("DROP TABLE gone")
	f.check(err)
	if out, err := f.eval("start all"); out != "orders: Task start succeed\n" || err == nil || !strings.Contains(err.Error(), "start broken:") {
		t.Errorf("printed %q, and failed with %v", out, err)
	}
	before := f.statusOf("orders")
	f.prints("restart orders", "Task restart succeed\n")
	if after := f.statusOf("orders"); !before.Running() || !after.Running() || after.PID == before.PID {
		t.Errorf("was %+v, and is %+v", before, after)
	}
	f.prints("stop all", "broken: Task stop succeed\norders: Task stop succeed\n")
	if f.statusOf("orders").Running() {
		t.Error("it still runs")
	}
}

func TestARestartEndsNoFlowAndStartsNoneThatIsStopped(t *testing.T) {
	f := newShop(t)
	f.output(`Flow("after").read_from("Shop.orders").write_to("Views.after").depend("orders.end").save()`)
	f.output("start orders; wait orders")
	f.prints("restart all", "after: not running, and left so\norders: Task restart succeed\n")
	f.output("restart after")
	if after := f.statusOf("after"); !after.Waiting() {
		t.Errorf("its status is %+v", after)
	}
	f.output("stop all")
	if after := f.statusOf("after"); after.Running() || after.TotalRows > 0 {
		t.Errorf("after stop all, its status is %+v", after)
	}
}

func TestAFlowNamedAllIsStillJustThatFlow(t *testing.T) {
	f := newShop(t)
	_ = f.fails(`start "all"`, `flow "all" not found`)
	f.output(`Flow("all").read_from("Shop.orders").write_to("Views.every").save()`)
	f.prints("start all", "Task start succeed\n")
	if !f.statusOf("all").Running() || f.statusOf("orders").Running() || !strings.Contains(f.stderr.String(), "acts only on that one") {
		t.Errorf("warned %q", f.stderr.String())
	}
}
