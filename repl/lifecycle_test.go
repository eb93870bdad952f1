package repl

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"tap/runtime/control"
)

func (f *fixture) decode(line string, into any) {
	f.t.Helper()
	f.check(json.Unmarshal([]byte(f.output(line)), into))
}

func TestAScriptCannotGiveAColumnAnotherType(t *testing.T) {
	f := newShop(t)
	f.output("start orders; wait orders; stop orders")
	before := f.output("export orders")
	_ = f.fails(`Flow("orders").read_from("Shop.orders").exclude("total").rename_fields({"status": "total"}).write_to("Views.orders").save(reload=True)`, "has not been agreed to")
	f.prints("export orders", before)
}

func TestAFlowIsStartedWatchedStoppedAndReset(t *testing.T) {
	f := newShop(t)
	flow, err := f.home.Flow("orders")
	f.check(err)
	f.prints("show flows", flow.ID+": orders  edit  sync/initial_sync+cdc\n")
	f.prints("start "+flow.ID+"; wait orders -t 80", "Task start succeed\n")

	views := f.database("views.db")
	_, err = views.Exec("UPDATE orders SET total = 0")
	f.check(err)
	f.prints("reset orders --table orders; wait orders", "Task reset success\n")
	var total float64
	f.check(views.QueryRow("SELECT sum(total) FROM orders").Scan(&total))
	if total != 213.5 {
		t.Errorf("after a reload the target's total is %v", total)
	}

	var status control.Status
	f.decode("status orders --json", &status)
	if status.Status != "running" || status.PID == 0 {
		t.Errorf("status: %+v", status)
	}
	if got := f.output("stats orders"); !strings.HasPrefix(got, "job current status is: running, qps is: ") || !strings.Contains(got, fmt.Sprint("pid: ", status.PID)) {
		t.Errorf("stats printed %q", got)
	}
	f.prints("stop orders", "Task stop succeed\n")
	var entry map[string]string
	f.decode("logs orders -n 1 --json", &entry)
	if entry["level"] != "INFO" || !strings.Contains(f.output("logs orders"), entry["msg"]) {
		t.Errorf("the last log entry is %v", entry)
	}
	f.decode("reset orders --json", &status)
	if status.Status != "edit" {
		t.Errorf("after a reset: %+v", status)
	}
}

func TestWaitFailsWhenItsTimeIsUp(t *testing.T) {
	f := newShop(t)
	f.output(`slow = Flow("slow").read_from(Source("Shop", table="orders", max_rows_per_second=1)).write_to("Views.slow").save()`)
	_, err := f.database("shop.db").Exec("WITH RECURSIVE n(i) AS (SELECT 4 UNION SELECT i + 1 FROM n WHERE i < 1000) INSERT INTO orders(id) SELECT i FROM n")
	f.check(err)
	_ = f.fails("start slow; wait slow -t 0.05", "wait slow: timed out after 50ms")
}

func TestAFlowIsFoundByNameBeforeVariable(t *testing.T) {
	f := newShop(t)
	f.output("other = Flow('unsaved')\norders = other\nsaved = get_flow('orders')")
	for _, operand := range []string{"orders", "saved"} {
		var status control.Status
		f.decode("status --json "+operand, &status)
		if status.Name != "orders" {
			t.Errorf("%s is the flow %q", operand, status.Name)
		}
	}
	_ = f.fails("start other", "the flow \"unsaved\" is not saved\n  first run other.save()")
	_ = f.fails(`start "saved"`, `flow "saved" not found`)
	_ = f.fails("stop ordres", `did you mean "orders"?`)
}

func TestDeleteNeedsAnAnswerOrTheFlag(t *testing.T) {
	f := newShop(t)
	_ = f.fails("delete orders", "write delete orders -y")
	_ = f.fails("delete orders\nprint('y')", "write delete orders -y")
	if err := f.ExecFile(t.Context(), f.script("delete orders\n")); err == nil {
		t.Error("a script's delete did not fail with nobody to ask")
	}
	f.prints("delete orders\nn\n1", "1\n")
	if !f.hasFlow("orders") {
		t.Fatal("the flow was deleted without a yes")
	}
	f.prints("delete orders\ny\nshow flows --json", "Task deleted successfully\n[]\n")
}

func TestLogLinesBecomeObjects(t *testing.T) {
	var got []string
	w := &lineWriter{emit: func(line string) error { got = append(got, logEntry(line).String()); return nil }}
	fmt.Fprint(w, `level=WARN msg="a \"b\"=c" empty="" n=`)
	fmt.Fprint(w, "3\npanic: x=1\nunfinished")
	const want = `{"level":"WARN","msg":"a \"b\"=c","empty":"","n":"3"} {"msg":"panic: x=1"}`
	if strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
