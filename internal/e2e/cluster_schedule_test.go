package e2e

import (
	"fmt"
	"strings"
	"testing"

	"tap/internal/poll"
)

func TestServeLeavesAScheduleThatWasSavedForACluster(t *testing.T) {
	t.Parallel()
	_, s, _, _ := notesPool(t)
	local := newShell(t)
	local.home, local.env = s.home, s.with("TAP_TEMPORAL=").env
	const often = `Flow(%q).read_from("Shop.notes").write_to("Views.%[1]s").full_sync().schedule("@every 1s").save()`
	local.eval(fmt.Sprintf(often, "moved"))
	s.eval(fmt.Sprintf(often, "moved") + "\n" + fmt.Sprintf(often, "fresh"))
	local.eval(fmt.Sprintf(often, "kept"))

	served := local.serve(t)
	served.await("rows_total", "kept", 1)
	for _, flow := range []string{"moved", "fresh"} {
		if status := local.status(flow).Status; status != "edit" || served.metric("next_run_timestamp_seconds", flow) != -1 {
			t.Errorf("%s has the status %s, want edit and no pass planned", flow, status)
		}
	}
}

func TestClusterKeepsAScheduleThroughARebuildAndReportsIt(t *testing.T) {
	t.Parallel()
	p, s, source, target := notesPool(t)
	p.join()
	expectLine := func(want string) {
		t.Helper()
		if text := s.eval("status copy"); !strings.Contains(text, "\nschedule: "+want+"\n") {
			t.Errorf("status gave %q, want the schedule %q", text, want)
		}
	}
	s.eval(copyNotes + `.full_sync().schedule("@every 876000h").save()`)
	expectLine("@every 876000h, suspended until the next start")
	s.eval("start copy\nwait copy")
	expectLine("@every 876000h, next run: 2069-12-07 00:00:00 UTC")

	source.exec("DELETE FROM notes WHERE id = 'rowkey1'")
	s.eval(copyNotes + `.full_sync().schedule("@every 1s").save(reset=True)`)
	poll.Until(t, "a scheduled pass after the rebuild", func() bool { return len(target.table("notes")) == 1 })
	s.eval("stop copy")
	expectLine("@every 1s, suspended until the next start")
}
