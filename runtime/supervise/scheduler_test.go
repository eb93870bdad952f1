package supervise

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"tap/runtime/control/local"
)

// watched plays a flow's life to a scheduler, a round for each second.
type watched struct {
	*scheduler
	now      time.Time
	schedule string
}

func watch(first local.RunState) *watched {
	return &watched{scheduler: newScheduler(slog.New(slog.DiscardHandler), first), now: time.Date(2026, 3, 1, 8, 0, 30, 0, time.UTC)}
}

// during gives the seconds at which the flow was started.
func (w *watched) during(seconds int, state local.RunState) (starts []int) {
	for second := range seconds {
		if trigger, due := w.due(state, w.schedule, w.now); due {
			w.started(trigger, nil, false)
			starts = append(starts, second)
		}
		w.now = w.now.Add(time.Second)
	}
	return starts
}

func TestRestartsComeAtOnceThenEverLaterUpToALimit(t *testing.T) {
	down := local.RunState{Wanted: true, Failure: "no"}
	w := watch(down)
	starts := w.during(3600, down)
	if len(starts) < 15 || len(starts) > 25 || starts[0] != 0 || starts[1] > 3 {
		t.Fatalf("got starts at %v", starts)
	}
	if last := starts[len(starts)-1] - starts[len(starts)-2]; last < 240 || last > 302 {
		t.Errorf("the last wait was %d seconds, want about 300", last)
	}

	w.during(10, local.RunState{Running: true, Wanted: true})
	if starts := w.during(60, down); starts != nil {
		t.Errorf("after a short run, got starts at %v", starts)
	}
	w.during(61, local.RunState{Running: true, Wanted: true})
	if starts := w.during(3, down); len(starts) != 1 {
		t.Errorf("after a steady run, got starts at %v, want one", starts)
	}
}

func TestEachFailedRunCountsOnce(t *testing.T) {
	w := watch(local.RunState{Run: 1, Failure: "before it was watched"})
	for _, state := range []local.RunState{{Run: 1, Failure: "old"}, {Running: true}, {Run: 2, Failure: "new"}, {Run: 3}, {Run: 4, Failure: "new"}} {
		if starts := w.during(5, state); starts != nil {
			t.Errorf("a flow that is not wanted was started at %v", starts)
		}
	}
	if w.failures != 2 {
		t.Errorf("got %d failures, want 2", w.failures)
	}
}

func TestAScheduleSkipsWhatWouldOverlapAndRestsWhilePaused(t *testing.T) {
	w := watch(local.RunState{})
	w.schedule = "*/2 * * * *"
	for _, phase := range []struct {
		state   local.RunState
		starts  []int
		skipped int
	}{
		{local.RunState{}, []int{90, 210}, 0},
		{local.RunState{Running: true, Wanted: true}, nil, 2},
		{local.RunState{Paused: true}, nil, 2},
		{local.RunState{}, []int{90, 210}, 2},
	} {
		if starts := w.during(240, phase.state); !slices.Equal(starts, phase.starts) || w.skipped != phase.skipped {
			t.Errorf("%+v: got starts at %v and %d skipped, want %v and %d", phase.state, starts, w.skipped, phase.starts, phase.skipped)
		}
	}
}
