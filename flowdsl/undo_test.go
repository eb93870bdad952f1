package flowdsl_test

import (
	"testing"

	"tap/flowdsl"
)

func TestUndoTakesOffOneStepAtATime(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	s.eval(`f = Flow("f").read_from(Shop.orders, filter="a = 1").write_to("Views.wrong")`)
	s.expect("f.undo().undo()", "Flow updated: write_to removed\nFlow updated: filter removed\n")
	s.eval(`f.write_to("Views.right")`)
	if got, want := s.steps("f"), "{read_from:{data_source:Shop,tables:[orders]}},{write_to:{data_source:Views,tables:[right]}}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	s.refuses("f.undo().undo().undo()", "in:1:17: undo: the flow has no steps")
}
