package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/meter"
	"tap/runtime/progress"
)

// The statuses of a flow, by TapFlow's names.
const (
	StatusEdit     = "edit"
	StatusRunning  = "running"
	StatusStop     = "stop"
	StatusComplete = "complete"
	StatusError    = "error"
)

// The statuses of a flow that runs on another back end.
const (
	StatusOnCluster = "cluster"
	StatusLocal     = "local"
)

// statusUnsaved is shown for a flow that is not saved as it stands.
const statusUnsaved = "unsaved"

// The phases that a running flow has beside the engine's.
const (
	PhaseWaiting      = "waiting"
	PhaseStopping     = "stopping"
	PhaseUnresponsive = "unresponsive"
)

// ErrStoppedEarly is the failure of a start that a stop has overtaken.
var ErrStoppedEarly = errors.New("it was stopped before it had connected")

// Status is how a flow is doing.
type Status struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Status string `json:"status"`
	// Phase is what a running flow is busy with, and empty otherwise.
	Phase       string     `json:"phase"`
	Sync        graph.Sync `json:"sync"`
	QPS         float64    `json:"qps"`
	TotalRows   int64      `json:"total_rows"`
	DelayMillis int64      `json:"delay_ms"`
	// PID is zero unless the flow is running on this machine.
	PID int `json:"pid"`
	// Error is what ended the flow, or what a running flow is retrying after.
	Error   string `json:"error"`
	Retries int    `json:"retries"`
	// SetAside counts the rows that the errors command lists.
	SetAside int `json:"set_aside"`
	// LeftOut names the tables of a table_re that wait for a primary key.
	LeftOut []string `json:"left_out,omitempty"`
	// Building is nil unless copy_schema() is building indexes and constraints.
	Building *meter.Building `json:"building,omitempty"`
	// WaitingFor has the events of other flows that a running flow still needs before it begins.
	WaitingFor []Awaited `json:"waiting_for,omitempty"`
	// Loaded means that the initial load is done.
	Loaded bool `json:"loaded"`
	// Tables and Steps are as of the flow's latest run.
	Tables     []meter.TableProgress `json:"tables,omitempty"`
	Steps      []meter.StepCount     `json:"steps,omitempty"`
	StateBytes int64                 `json:"state_bytes"`
	// Workers has the worker of each group of a flow that runs on a cluster, or "" while it has none.
	Workers []string `json:"workers,omitempty"`
	// Schedule is nil for a flow that has none.
	Schedule *Schedule `json:"schedule,omitempty"`
}

// Summary is the first line of the status command.
func (s Status) Summary() string {
	return fmt.Sprintf("job current status is: %s, qps is: %.1f, total rows: %d, delay is: %dms", s.Status, s.QPS, s.TotalRows, s.DelayMillis)
}

// Running reports whether the flow has a process, or waits for a worker.
func (s Status) Running() bool { return s.Status == StatusRunning }

// Outcome is what waiting on a flow that is not running comes to.
func (s Status) Outcome(name string) error {
	switch s.Status {
	case StatusComplete:
		return nil
	case StatusError:
		return errors.New(s.Error)
	}
	return connectors.WithRemedy(fmt.Errorf("the flow is not running: its status is %s", s.Status), "run: start %s", name)
}

// Observation is a status, with what only tap's own decisions need.
type Observation struct {
	Status
	// HasProgress means that some run since the last reset has been ready.
	HasProgress bool `json:"has_progress"`
	Milestones
	// Revision is the number of the one that the latest run was given.
	Revision int `json:"revision,omitempty"`
}

// Began reports whether the flow has progress, or runs and waits for no other.
func (o Observation) Began() bool { return o.Running() && !o.Waiting() || o.HasProgress }

// Schedule is how a flow's schedule stands.
type Schedule struct {
	Cron string `json:"cron"`
	// Suspended means that no pass is made until the flow is next started.
	Suspended bool `json:"suspended"`
	// Unattended means that no tap serve is running to start the passes. On a cluster it is false.
	Unattended bool `json:"unattended"`
	// NextRun is zero while the schedule is suspended or unattended.
	NextRun time.Time `json:"next_run,omitzero"`
}

// Planned gives the schedule with its next run, as of now.
func (s Schedule) Planned() *Schedule {
	if !s.Suspended && !s.Unattended {
		s.NextRun, _ = graph.NextRun(s.Cron, time.Now()) // save() has checked it
	}
	return &s
}

// Status says how a flow is doing. One whose process has died is in error.
func (c *Controller) Status(ctx context.Context, name string) (Status, error) {
	seen, err := ask(ctx, c.backend, "status", name, Job.Status)
	return seen.Status, err
}

// Statuses gives, even with an error, the status of every flow that can be read.
// One that runs on another back end has a status that says so.
func (c *Controller) Statuses(ctx context.Context) ([]Status, error) {
	statuses := []Status{}
	remote, err := c.backend.Remote(ctx)
	if err != nil {
		return statuses, err
	}
	for _, placed := range remote {
		statuses = append(statuses, placed.Observed.Status)
	}
	flows, problems := c.home.Flows()
	for _, flow := range flows {
		if slices.ContainsFunc(remote, func(placed Placed) bool { return placed.Name == flow.Name }) {
			continue
		}
		status, err := c.Status(ctx, flow.Name)
		if elsewhere, found := errors.AsType[ElsewhereError](err); found {
			status, err = Status{ID: flow.ID, Name: flow.Name, Sync: flow.Sync, Status: elsewhere.Status}, nil
		}
		if err == nil {
			statuses = append(statuses, status)
		} else if !errors.Is(err, home.ErrNotFound) {
			problems = errors.Join(problems, err)
		}
	}
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return statuses, problems
}

// ShowProgress tells w how a flow is doing, for the time of a wait. A short
// wait shows nothing, and end leaves nothing behind on a terminal.
func (c *Controller) ShowProgress(ctx context.Context, name string, w io.Writer) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	board := progress.NewBoard(w)
	var reporter sync.WaitGroup
	reporter.Go(func() {
		var gauge progress.Gauge
		for await.Sleep(ctx, progress.Interval) == nil {
			if status, err := c.Status(ctx, name); err == nil { // the wait reports any fault
				board.Update(status.ProgressLine(status.Name, &gauge, board.Live()))
			}
		}
	})
	return func() {
		cancel()
		reporter.Wait()
		board.Clear()
	}
}

// ProgressLine leaves out the figures of a load if brief is set, to make room for a bar.
func (s Status) ProgressLine(subject string, gauge *progress.Gauge, brief bool) progress.Line {
	line := progress.Line{Subject: subject, Tables: s.Tables}
	switch load := gauge.Measure(time.Now(), s.Tables); {
	case s.Error != "":
		cause, _, _ := strings.Cut(s.Error, "\n")
		line.Text = fmt.Sprintf("%s, %d rows: %s", cmp.Or(s.Phase, s.Status), s.TotalRows, cause)
	case s.Status != StatusRunning:
		line.Text = fmt.Sprintf("%s, %d rows", s.Status, s.TotalRows)
	case s.Waiting():
		line.Text = "waiting for " + s.Awaits()
	case s.Building != nil:
		line.Text = s.Building.String()
		if len(s.Building.UnderWay) > 0 {
			line.Text += ", now " + s.Building.UnderWay[0]
		}
	case brief && load.Active && s.Phase == string(meter.PhaseLoading):
		line.Text, line.Load = "loading", load
	default:
		line.Text, line.Load = fmt.Sprintf("%s, %d rows, %.0f rows/s, delay %dms", s.Phase, s.TotalRows, s.QPS, s.DelayMillis), load
	}
	return line
}
