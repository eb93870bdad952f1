package flowdsl_test

import (
	"strings"
	"testing"

	"tap/flowdsl"
)

// query gives the one value that a statement selects from the target.
func (s *shop) query(statement string) (value string) {
	s.t.Helper()
	s.must(s.database("views.db").QueryRow(statement).Scan(&value))
	return value
}

const pythonScript = `#!/usr/bin/env python3
"""Copies the paid orders."""
import time
from datetime import datetime
from tapflow.lib import *
from tapflow.cli.cli import init

init()
LABELS = {"paid": "Paid"}

def labeller(prefix):
    def label(record):
        if LABELS.get(record["status"]) is None:
            return None
        record["label"] = f"{prefix}{LABELS[record['status']]} {record['total'] * 100:,.2f} on {record['placed_at']:%d %b}"
        del record["notes"]
        return record
    return label

def main():
    flow = Flow("labels") \
        .read_from("Shop.orders") \
        .py(labeller("#")) \
        .write_to("Views.labels")
    flow.full_sync().start()
    while True:
        status = flow.status()
        if status in ("complete", "error"):
            break
        time.sleep(0.05)
    print(f"{status:>9} {datetime.now().year > 2000}")

if __name__ == "__main__":
    main()
`

func TestAPythonScriptRunsItsFunctionInTheFlowsProcess(t *testing.T) {
	t.Parallel()
	s := newShop(t, flowdsl.Options{})
	s.stdout.Reset()
	s.must(s.ExecFile(t.Context(), s.writeFile("labels.py", pythonScript)))
	if got := s.stdout.String(); got != "Task start succeed\n complete True\n" {
		t.Errorf("showed %q", got)
	}
	if got := s.query(`SELECT group_concat(label) FROM labels`); got != "#Paid 1,999.00 on 01 Mar" {
		t.Errorf("wrote %q", got)
	}
	// The same function further down the file is the same logic.
	s.must(s.ExecFile(t.Context(), s.writeFile("labels.py", "\n\n"+pythonScript)))
}

func TestFlowMethodsMirrorTheCommands(t *testing.T) {
	t.Parallel()
	s := newShop(t, flowdsl.Options{})
	s.eval(`def build(total): return Flow("f").read_from(Shop.orders, filter=f"total > {total}").write_to(Views.big)`)
	s.eval(`f = build(10).save()`)
	s.refuses(`f.wait_initial_sync()`, "in:1:3: wait f: its status is edit")
	s.refuses(`f.wait_status("running", t=0.01)`, "in:1:3: wait_status: timed out after 0.01 seconds; job current status is: edit")
	s.expect(`f.start().wait_initial_sync(); f.wait_status(["running", "stop"]); f.stats()["pid"] > 0`, "Task start succeed\nTrue\nTrue\nTrue\n")
	_, err := s.database("shop.db").Exec(`INSERT INTO orders (order_id, total) VALUES (3, 50)`)
	s.must(err)
	ids := `SELECT group_concat(order_id) FROM (SELECT order_id FROM big ORDER BY 1)`
	s.expect(`f.wait_synced()`, "True\n")
	if s.query(ids) != "1,3" {
		t.Errorf("the target has %s", s.query(ids))
	}
	s.expect(`f.stop().status()`, "Task stop succeed\n\"stop\"\n")
	if shown := s.eval(`f.stats(); f.logs(n=1)`); !strings.HasPrefix(shown, "job current status is: stop") || strings.Count(shown, "\n") != 2 {
		t.Errorf("showed %q", shown)
	}
	s.refuses(`build(1).save()`, "in:1:10: save: the flow f has progress, and its logic has changed")
	s.eval(`build(1).save(keep_progress=True).start().wait_synced()`)
	if s.query(ids) != "1,3" {
		t.Errorf("with its progress kept, the target has %s", s.query(ids))
	}
	s.eval(`g = get_flow("f").reset(table="orders"); g.wait_synced()`)
	if s.query(ids) != "1,2,3" {
		t.Errorf("after a reload, the target has %s", s.query(ids))
	}
	s.eval(`build(20).save(reset=True).start().wait_synced()`)
	if s.query(ids) != "3" {
		t.Errorf("after a reset, the target has %s", s.query(ids))
	}
	s.expect(`g.stop().reset().delete()`, "Task stop succeed\nTask reset success\nTask deleted successfully\n")
	s.refuses(`Flow("f").status()`, "in:1:11: status: ")
}

func TestAFailingFunctionStopsItsFlowAtTheUsersLine(t *testing.T) {
	t.Parallel()
	s := newShop(t, flowdsl.Options{})
	s.eval("def ratio(n):\n  return 1 // n\n\ndef check(record):\n  ratio(record['order_id'] - 2)\n  return record")
	s.eval(`f = Flow("f").read_from(Shop.orders).py(check).write_to(Views.t).save()`)
	_, err := s.try(`f.start().wait_status("complete", t=120)`)
	if err == nil || !strings.Contains(err.Error(), "in:2: floored division by zero") {
		t.Errorf("got %v", err)
	}
}
