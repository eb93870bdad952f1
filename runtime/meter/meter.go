// Package meter gathers the progress and health of a running flow, for other goroutines to read.
package meter

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// Phase is what a running flow is busy with.
type Phase string

// The phases.
const (
	PhaseConnecting Phase = "connecting"
	PhaseLoading    Phase = "initial_sync"
	PhaseCDC        Phase = "cdc"
	PhaseStalled    Phase = "stalled"
	PhaseRetrying   Phase = "retrying"
	PhaseComplete   Phase = "complete"
)

// rateWindow is how far back the rate and the delay look.
const rateWindow = 3 * time.Second

// Stats is a flow's progress and health.
type Stats struct {
	Phase Phase
	// Loaded means that no table is waiting for a load.
	Loaded bool
	// TotalRows counts the upserts and deletes since the flow's first start or reset.
	TotalRows int64
	// Checkpoints counts those that are committed, over the same time.
	Checkpoints int64
	QPS         float64
	// Delay is the time from a commit at the source to its write. It grows
	// while a step is slow, documents wait to be rebuilt, a write is stuck or the
	// flow is retrying, and is zero when idle.
	Delay   time.Duration
	Retries int
	// SetAside counts the rows that skip_error_event_by_limit has left out.
	SetAside int
	// LeftOut names the tables of a table_re that wait for a primary key.
	LeftOut []string
	// Building is nil unless copy_schema() is at work.
	Building *Building
	// LastError is set until the flow has recovered from it, and says what a stalled flow waits for.
	LastError string
	// Tables are in the order of loading, and Steps in that of the flow.
	Tables []TableProgress
	Steps  []StepCount
}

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
	// Shared means that another entry counts the same read, so [Stats] leaves this one out.
	Shared bool `json:"-"`
}

// Building is how far the indexes and constraints of copy_schema() have come, in steps.
type Building struct {
	Done  int `json:"done"`
	Total int `json:"total"`
	// UnderWay describes the steps that are being taken, as in "the index by_name of New.people".
	UnderWay []string `json:"under_way,omitempty"`
}

func (b Building) String() string {
	return fmt.Sprintf("building the schema: %d of %d steps done", b.Done, b.Total)
}

// StepCount counts the rows that have entered and left a step since the flow
// was last started. A delete counts only at its read_from.
type StepCount struct {
	// Step is a place among the flow's steps.
	Step int   `json:"step"`
	In   int64 `json:"in"`
	Out  int64 `json:"out"`
}

// Meter is safe for concurrent use. A commit time that it is given may be zero, for unknown.
type Meter struct {
	mu sync.Mutex
	// stats has the fields that need no computing.
	stats Stats
	steps map[int]StepCount
	// behindSince is the commit time of the change being written, or the time of
	// the failure that the flow has not yet recovered from.
	behindSince time.Time
	// applyingSince is the commit time of the changes that are in the dataflow.
	applyingSince time.Time
	// backlogSince is the commit time of the change that began the dataflow's backlog.
	backlogSince time.Time
	// heldSince is that of the oldest change in an outbox.
	heldSince time.Time
	recent    []delivery
}

type delivery struct {
	at    time.Time
	rows  int
	delay time.Duration
}

// New makes the meter of a flow that is connecting.
func New() *Meter { return &Meter{stats: Stats{Phase: PhaseConnecting}, steps: map[int]StepCount{}} }

func (m *Meter) locked(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

// Read leaves SetAside to the caller.
func (m *Meter) Read() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	stats := m.stats
	stats.Loaded = stats.Phase == PhaseCDC || stats.Phase == PhaseComplete
	if stats.LastError != "" {
		stats.Phase = PhaseRetrying
	}
	stats.Tables = slices.DeleteFunc(slices.Clone(stats.Tables), func(table TableProgress) bool { return table.Shared })
	stats.Steps = slices.SortedFunc(maps.Values(m.steps), func(a, b StepCount) int { return a.Step - b.Step })
	m.forgetOld()
	for _, d := range m.recent {
		stats.QPS += float64(d.rows) / rateWindow.Seconds()
		stats.Delay = d.delay
	}
	for _, since := range []time.Time{m.behindSince, m.applyingSince, m.backlogSince, m.heldSince} {
		if !since.IsZero() {
			stats.Delay = max(stats.Delay, time.Since(since))
		}
	}
	return stats
}

func (m *Meter) forgetOld() {
	for len(m.recent) > 0 && time.Since(m.recent[0].at) > rateWindow {
		m.recent = m.recent[1:]
	}
}

// SetPhase is overridden for as long as the flow is retrying.
func (m *Meter) SetPhase(phase Phase) { m.locked(func() { m.stats.Phase = phase }) }

// SetTotalRows takes the stored count, at the start of a session.
func (m *Meter) SetTotalRows(rows int64) { m.locked(func() { m.stats.TotalRows = rows }) }

// SetLeftOut sets [Stats.LeftOut].
func (m *Meter) SetLeftOut(tables []string) { m.locked(func() { m.stats.LeftOut = tables }) }

// SetBuilding sets [Stats.Building], which is not changed afterwards.
func (m *Meter) SetBuilding(building *Building) { m.locked(func() { m.stats.Building = building }) }

// SetTables lists the inputs of a new session.
func (m *Meter) SetTables(tables []TableProgress) { m.locked(func() { m.stats.Tables = tables }) }

// SetTable replaces one of them, and ignores a place that has not been listed yet.
func (m *Meter) SetTable(place int, table TableProgress) {
	m.locked(func() {
		if place < len(m.stats.Tables) {
			m.stats.Tables[place] = table
		}
	})
}

// Passed counts the rows that have entered and left some steps.
func (m *Meter) Passed(steps []int, in, out int) {
	m.locked(func() {
		for _, step := range steps {
			before := m.steps[step]
			m.steps[step] = StepCount{Step: step, In: before.In + int64(in), Out: before.Out + int64(out)}
		}
	})
}

// Applying notes the commit time of the changes in the dataflow, or zero for none.
func (m *Meter) Applying(committed time.Time) { m.locked(func() { m.applyingSince = committed }) }

// LeftBacklog notes the commit time of changes whose work is not all done.
func (m *Meter) LeftBacklog(committed time.Time) {
	m.locked(func() {
		if m.backlogSince.IsZero() {
			m.backlogSince = committed
		}
	})
}

// Drained gives the commit time that a batch of the backlog is late by.
func (m *Meter) Drained(more bool) (committed time.Time) {
	m.locked(func() {
		committed = m.backlogSince
		if !more {
			m.backlogSince = time.Time{}
		}
	})
	return committed
}

// Holding notes the commit time of the oldest change whose writes wait in an outbox, or zero for none.
func (m *Meter) Holding(committed time.Time) { m.locked(func() { m.heldSince = committed }) }

// Writing notes the commit time of a batch on its way to the targets.
func (m *Meter) Writing(committed time.Time) {
	m.locked(func() {
		if m.behindSince.IsZero() {
			m.behindSince = committed
		}
	})
}

// Delivered notes a batch that has committed, with its checkpoint's number or
// zero. Rows that arrive show that the flow works again.
func (m *Meter) Delivered(rows int, committed time.Time, checkpoint int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stats.Checkpoints = max(m.stats.Checkpoints, checkpoint)
	if rows > 0 {
		d := delivery{at: time.Now(), rows: rows}
		if !committed.IsZero() {
			d.delay = max(0, d.at.Sub(committed))
		}
		m.forgetOld()
		m.recent = append(m.recent, d)
		m.stats.TotalRows += int64(rows)
		m.stats.LastError = ""
	}
	if m.stats.LastError == "" {
		m.behindSince = time.Time{}
	}
}

// Failed notes a transient error, and reports whether the flow was healthy until now.
func (m *Meter) Failed(err error) (first bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.behindSince.IsZero() {
		m.behindSince = time.Now()
	}
	first = m.stats.LastError == ""
	m.stats.LastError = err.Error()
	m.stats.Retries++
	return first
}

// IsRetrying reports whether the flow has yet to recover from an error.
func (m *Meter) IsRetrying() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stats.LastError != ""
}

// CaughtUp clears the error and the delay.
func (m *Meter) CaughtUp() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stats.LastError, m.behindSince = "", time.Time{}
	if last := len(m.recent) - 1; last >= 0 {
		m.recent[last].delay = 0
	}
}
