package e2e

import (
	"testing"

	"tap/internal/poll"
	"tap/internal/testserver"
)

func TestClusterFlowsStopWhileTemporalIsDownAndResumeAfterIt(t *testing.T) {
	t.Parallel()
	source, views := newDatabase(t, "mysql"), newDatabase(t, "mongodb")
	fillPoolShop(source)
	p := poolOn(t, testserver.DurableTemporal(t))
	s := p.shell("TAP_TEMPORAL_LEASE=" + lease.String())
	p.declare(s, "Shop", source)
	p.declare(s, "Views", views)
	w := p.join()
	s.eval(`Flow("copy").read_from("Shop.orders").write_to("Views.copied").start()` + "\nwait copy")
	// Only a reload would remove this.
	views.command(`{"insert": "copied", "documents": [{"_id": "mark"}]}`)
	stopChurn := churnPoolShop(t, source)
	s.eval("wait copy")

	restart := p.temporal.Crash(t)
	poll.Until(t, "the flow to stop", func() bool { return w.holders() == nil })
	source.exec("DELETE FROM orders WHERE id < 'rowkey2'")
	restart()
	stopChurn()
	s.eval("wait copy")
	if marks, err := views.mongo.Collection("copied").DeleteOne(t.Context(), row{"_id": "mark"}); err != nil || marks.DeletedCount != 1 {
		t.Errorf("the flow has started over: %v", err)
	}
	expectRows(t, views.table("copied"), source.table("orders"))
}
