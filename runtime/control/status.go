package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// The statuses of a flow, by TapFlow's names.
const (
	StatusEdit     = "edit"
	StatusRunning  = "running"
	StatusStop     = "stop"
	StatusComplete = "complete"
	StatusError    = "error"
)

// The phases that a running flow has beside the engine's.
const (
	phaseStopping     = "stopping"
	phaseUnresponsive = "unresponsive"
)

const (
	reportVersion = 2
	// answerTimeout is how long a live flow may take to give its status.
	answerTimeout = 5 * time.Second
)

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
	// Loaded means that the initial load is done.
	Loaded bool `json:"loaded"`
	// Tables and Steps are as of the flow's latest run.
	Tables     []engine.TableProgress `json:"tables,omitempty"`
	Steps      []engine.StepCount     `json:"steps,omitempty"`
	StateBytes int64                  `json:"state_bytes"`
	// Workers has the worker of each group of a flow that runs on a cluster, or "" while it has none.
	Workers []string `json:"workers,omitempty"`
	// Schedule is nil for a flow that has none.
	Schedule *Schedule `json:"schedule,omitempty"`
}

// Summary is the first line of the status command.
func (s Status) Summary() string {
	return fmt.Sprintf("job current status is: %s, qps is: %.1f, total rows: %d, delay is: %dms", s.Status, s.QPS, s.TotalRows, s.DelayMillis)
}

// report is what a flow's process says of itself, on the socket and in the status file.
type report struct {
	Version int `json:"version"`
	Status
	// Launch tells one run of the flow from the next.
	Launch launch `json:"launch"`
	// Ready means that this run has connected and held its log position.
	Ready bool `json:"ready"`
	// HasProgress means that some run since the last reset has been ready.
	HasProgress bool `json:"has_progress"`
	// Checkpoints is [engine.Stats.Checkpoints], by which a start knows a state that has lost some.
	Checkpoints int64 `json:"checkpoints,omitempty"`
}

// checkpoints is the least that the flow's state must have.
func (r report) checkpoints() int64 {
	if r.HasProgress {
		return max(r.Checkpoints, 1)
	}
	return 0
}

type launch struct {
	PID       int   `json:"pid"`
	UnixNanos int64 `json:"unix_nanos"`
}

func (r report) running() bool { return r.Status.Status == StatusRunning }

// ended is the report of a run that is over.
func (r report) ended(status string, cause error) report {
	r.Status.Status, r.Phase, r.Error = status, "", ""
	r.PID, r.QPS, r.DelayMillis = 0, 0, 0
	if cause != nil {
		r.Error = cause.Error()
	}
	return r
}

// Status says how a flow is doing. One whose process has died is in error.
func (c *Controller) Status(ctx context.Context, name string) (status Status, err error) {
	if c.cluster != nil {
		err = c.actOnCluster(ctx, "status", name, func(placed Placed, onCluster bool) error {
			if status = placed.Status; onCluster {
				return nil
			}
			return c.checkNotOnAnother(placed.Flow)
		})
		return status, err
	}
	err = c.act("status", name, func(flow graph.Flow) error {
		seen, err := c.folder(flow).observe(ctx)
		status = seen.Status
		status.ID, status.Name, status.Sync = flow.ID, flow.Name, flow.Sync
		if err == nil {
			status.Schedule, err = c.schedule(flow)
		}
		return err
	})
	return status, err
}

// observe asks the owner, or reads the status file while there is none. An owner
// that does not answer is about to exit, or else is frozen.
func (f folder) observe(ctx context.Context) (seen report, err error) {
	limited, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	err = await.Every(limited, pollInterval, func() (bool, error) {
		owned, err := f.ifUnowned(func() (err error) {
			seen, err = f.finalReport()
			return err
		})
		if !owned {
			return true, err
		}
		answer, err := f.ask(limited, request{Op: opStatus})
		if errors.Is(err, errNoAnswer) {
			return false, nil
		}
		seen = answer.Report
		return true, err
	})
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		seen, err = f.storedReport()
		seen.Status.Status, seen.Phase, seen.QPS, seen.PID = StatusRunning, phaseUnresponsive, 0, seen.Launch.PID
		seen.Error = errUnresponsive(seen.PID).Error()
	}
	return seen, err
}

func errUnresponsive(pid int) error {
	return connectors.WithRemedy(fmt.Errorf("its process, %d, does not answer", pid), "end it with kill -9 %d; the next start resumes from the last checkpoint", pid)
}

// finalReport reads the status file of a flow that has no owner.
func (f folder) finalReport() (report, error) {
	stored, err := f.storedReport()
	if stored.running() {
		died := fmt.Errorf("its process, %d, ended unexpectedly", stored.Launch.PID)
		stored = stored.ended(StatusError, connectors.WithRemedy(died, "start resumes it, and logs shows any crash"))
	}
	return stored, err
}

func (f folder) storedReport() (report, error) {
	stored := report{Status: Status{Status: StatusEdit}}
	if err := home.ReadFile(f.path(statusFile), reportVersion, &stored); !errors.Is(err, fs.ErrNotExist) {
		return stored, err
	}
	return stored, nil
}

// awaitEnd waits until the given run is over, and gives what is reported then.
func (f folder) awaitEnd(ctx context.Context, run launch) (seen report, err error) {
	err = await.Every(ctx, pollInterval, func() (_ bool, err error) {
		seen, err = f.observe(ctx)
		return !seen.running() || seen.Launch != run, err
	})
	return seen, err
}
