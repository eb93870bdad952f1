package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	"tap/connectors"
	"tap/runtime/plan"
)

// notEstimated marks a load whose source has not been asked for a count yet.
const notEstimated = -1

// TableProgress is how far the latest load of a source table has come.
type TableProgress struct {
	Name string `json:"name"`
	// Step is the place of its read_from or lookup among the flow's steps.
	Step int   `json:"step"`
	Read int64 `json:"read"`
	// Estimate is the rows that the load will read, and never less than Read.
	// It is zero while unknown, as for a source that would have to be read to tell.
	Estimate int64 `json:"estimate"`
	Loaded   bool  `json:"loaded"`
}

// StepCount counts the rows that have entered and left a step since the flow
// was last started. A delete counts only at its read_from.
type StepCount struct {
	// Step is a place among the flow's steps.
	Step int   `json:"step"`
	In   int64 `json:"in"`
	Out  int64 `json:"out"`
}

// tally keeps the session's counts for other goroutines to read.
type tally struct {
	mu     sync.Mutex
	tables []TableProgress
	steps  map[int]StepCount
}

func (t *tally) read() ([]TableProgress, []StepCount) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.tables), slices.SortedFunc(maps.Values(t.steps), func(a, b StepCount) int { return a.Step - b.Step })
}

// follow lists the inputs of a new session.
func (t *tally) follow(inputs []*input) {
	tables := make([]TableProgress, len(inputs))
	for i, in := range inputs {
		tables[i] = in.progressReport()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tables = tables
}

func (t *tally) update(in *input) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if in.position < len(t.tables) {
		t.tables[in.position] = in.progressReport()
	}
}

func (t *tally) passed(steps []int, in, out int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.steps == nil {
		t.steps = map[int]StepCount{}
	}
	for _, step := range steps {
		before := t.steps[step]
		t.steps[step] = StepCount{Step: step, In: before.In + int64(in), Out: before.Out + int64(out)}
	}
}

func (in *input) progressReport() TableProgress {
	report := TableProgress{Name: in.Name.String(), Step: in.Step, Read: in.Rows, Loaded: !in.isLoading()}
	if report.Loaded {
		report.Estimate = in.Rows
	} else if in.estimate > 0 {
		report.Estimate = max(in.estimate, in.Rows)
	}
	return report
}

// estimateLoads asks for the size of every table that waits to be loaded, when
// the first of them begins. Only a database can tell cheaply.
func (s *session) estimateLoads(ctx context.Context, first *input) {
	if first.estimate != notEstimated {
		return
	}
	for _, in := range s.inputs {
		if !in.isLoading() || in.estimate != notEstimated {
			continue
		}
		in.estimate = 0
		if _, isDatabase := in.conn.(connectors.LogSource); isDatabase && !in.Table.View && in.Read.Query == "" && (in.Mode != plan.ByKey || in.Rows == 0 && in.Bookmark == nil) {
			counting, call := s.watchRead(ctx, in)
			in.estimate, _ = in.conn.Count(counting, in.Name.Table, false) // the read that follows meets the same fault
			call.end()
		}
		s.tally.update(in)
	}
}
