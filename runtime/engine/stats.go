package engine

import (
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
	// LastError is set until the flow has recovered from it, and says what a stalled flow waits for.
	LastError string
	// Tables are in the order of loading, and Steps in that of the flow.
	Tables []TableProgress
	Steps  []StepCount
}

// meter gathers Stats from the session's goroutines.
type meter struct {
	mu          sync.Mutex
	phase       Phase
	totalRows   int64
	checkpoints int64
	retries     int
	lastError   string
	// behindSince is the commit time of the change being written, or the time of
	// the failure that the flow has not yet recovered from.
	behindSince time.Time
	// applyingSince is the commit time of the changes that are passing through the steps.
	applyingSince time.Time
	// staleSince is the commit time of the change that began the backlog of stale documents.
	staleSince time.Time
	recent     []delivery
}

type delivery struct {
	at    time.Time
	rows  int
	delay time.Duration
}

func (m *meter) read() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	stats := Stats{
		Phase: m.phase, Loaded: m.phase == PhaseCDC || m.phase == PhaseComplete,
		TotalRows: m.totalRows, Checkpoints: m.checkpoints, Retries: m.retries, LastError: m.lastError,
	}
	if m.lastError != "" {
		stats.Phase = PhaseRetrying
	}
	m.forgetOld()
	for _, d := range m.recent {
		stats.QPS += float64(d.rows) / rateWindow.Seconds()
		stats.Delay = d.delay
	}
	for _, since := range []time.Time{m.behindSince, m.applyingSince, m.staleSince} {
		if !since.IsZero() {
			stats.Delay = max(stats.Delay, time.Since(since))
		}
	}
	return stats
}

func (m *meter) forgetOld() {
	for len(m.recent) > 0 && time.Since(m.recent[0].at) > rateWindow {
		m.recent = m.recent[1:]
	}
}

func (m *meter) setPhase(phase Phase) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.phase = phase
}

func (m *meter) setTotal(rows int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totalRows = rows
}

// committed notes a batch's checkpoint, which is zero if it has none.
func (m *meter) committed(checkpoint int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.checkpoints = max(m.checkpoints, checkpoint)
}

// applying notes the commit time of the changes in the steps. Zero means none, or unknown.
func (m *meter) applying(committed time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.applyingSince = committed
}

// leftStale notes the commit time of changes that left documents to be rebuilt. It may be unknown.
func (m *meter) leftStale(committed time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.staleSince.IsZero() {
		m.staleSince = committed
	}
}

// rebuilt gives the commit time that a batch of rebuilt documents is late by.
func (m *meter) rebuilt(more bool) (committed time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if committed = m.staleSince; !more {
		m.staleSince = time.Time{}
	}
	return committed
}

// writing notes the commit time of a batch on its way, which may be unknown.
func (m *meter) writing(committed time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.behindSince.IsZero() {
		m.behindSince = committed
	}
}

// delivered notes a batch that is in the targets. Rows that arrive show that
// the flow works again.
func (m *meter) delivered(rows int, committed time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if rows > 0 {
		d := delivery{at: time.Now(), rows: rows}
		if !committed.IsZero() {
			d.delay = max(0, d.at.Sub(committed))
		}
		m.forgetOld()
		m.recent, m.totalRows, m.lastError = append(m.recent, d), m.totalRows+int64(rows), ""
	}
	if m.lastError == "" {
		m.behindSince = time.Time{}
	}
}

// failed notes a transient error, and reports whether the flow was healthy until now.
func (m *meter) failed(err error) (first bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.behindSince.IsZero() {
		m.behindSince = time.Now()
	}
	first, m.lastError = m.lastError == "", err.Error()
	m.retries++
	return first
}

func (m *meter) isRetrying() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastError != ""
}

func (m *meter) caughtUp() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastError, m.behindSince = "", time.Time{}
	if last := len(m.recent) - 1; last >= 0 {
		m.recent[last].delay = 0
	}
}
