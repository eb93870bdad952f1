package engine_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"tap/connectors"
	"tap/runtime/graph"
)

const captureObjects = `SELECT name FROM sqlite_schema WHERE name GLOB '_tap_*'`

// slotted stands in for a source that gives up single tables, and can lose its log.
type slotted struct {
	spiedConn
	kept []string
	// refusal comes from OpenLog if late is set, and otherwise from CheckLog.
	refusal error
	late    bool
}

func (r *rig) slotted() *slotted {
	conn, err := r.connect(r.t.Context(), "Src", 0)
	r.must(err)
	r.t.Cleanup(func() { r.must(errors.Join(r.stop(), conn.Close())) })
	source := &slotted{spiedConn: conn.(transactingConn).spiedConn}
	r.fakes["Src"] = source
	return source
}

func (*slotted) Close() error { return nil }

func (s *slotted) CheckLog(context.Context, connectors.LogRequest) connectors.Findings {
	if s.late {
		return connectors.Findings{}
	}
	return connectors.Problem(s.refusal)
}

func (s *slotted) OpenLog(ctx context.Context, request connectors.LogRequest) (connectors.Log, error) {
	if s.refusal != nil {
		return nil, s.refusal
	}
	return s.spiedConn.OpenLog(ctx, request)
}

func (s *slotted) CaptureOnly(_ context.Context, _ string, tables []connectors.Table) error {
	s.kept = nil
	for _, table := range tables {
		s.kept = append(s.kept, table.Name)
	}
	return nil
}

type lostSlot struct{ error }

func (lostSlot) LogIsLost() {}

func TestASourceThatIsNowOnlyPolledKeepsNothingForTheFlow(t *testing.T) {
	r := newRig(t, revised, read("t", "c"), write(""))
	r.flow.Steps[0].Read.Streams = map[string]graph.Stream{"c": {ReplicationKey: "rev"}}
	r.wait()
	r.must(r.stop())
	r.flow.Steps[0].Read.Tables = []string{"c"}
	r.wait()
	if left := r.rows(r.src, captureObjects); left != nil {
		t.Fatalf("the source still has %q", left)
	}
	r.must(r.stop())
	r.change("DELETE FROM t WHERE id = 1")
	r.flow.Steps[0].Read.Tables = []string{"t", "c"}
	r.wait()
	r.change("DELETE FROM t WHERE id = 2")
	r.expect("SELECT id FROM t", "3")
}

func TestPollingAFileUnderASecondNameLeavesItsTriggers(t *testing.T) {
	polled := from("Twin", nameOfC())
	polled.Lookup.Stream = graph.Stream{ReplicationKey: "rev"}
	r := newRig(t, revised, read("t"), polled, write("out"))
	r.spy.files = map[string]string{"Twin": "Src"}
	r.wait()
	r.change("DELETE FROM t WHERE id > 1")
	r.expect("SELECT id, name FROM out", "1|north")
}

func TestASourceIsToldWhichTablesAreStillFollowed(t *testing.T) {
	r := newRig(t, revised, read("t", "c"), write(""))
	source := r.slotted()
	for _, tables := range [][]string{{"c", "t"}, {"c"}} {
		r.flow.Steps[0].Read.Tables = tables
		r.wait()
		r.must(r.stop())
		if !slices.Equal(source.kept, tables) {
			t.Errorf("the source keeps %q, want %q", source.kept, tables)
		}
	}
}

func TestOnlyALostLogIsReleasedWhenAStartIsRefused(t *testing.T) {
	for _, late := range []bool{false, true} {
		r := newRig(t, revised, read("t"), write(""))
		source := r.slotted()
		r.wait()
		r.must(r.stop())
		source.refusal, source.late = errors.New("no right"), late
		r.expectFailure("no right")
		if r.rows(r.src, captureObjects) == nil {
			t.Fatal("a refusal that can be mended has cost the flow its log")
		}
		source.refusal = lostSlot{errors.New("slot gone")}
		r.expectFailure("slot gone")
		if left := r.rows(r.src, captureObjects); left != nil {
			t.Errorf("the source still has %q", left)
		}
	}
}
