package e2e

import (
	"strings"
	"testing"

	"tap/internal/poll"
)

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
