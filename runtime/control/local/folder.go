package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/control"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// What a flow's folder holds beside its definition, its state and its ledger.
const (
	ownerLock     = "owner.lock"
	commandLock   = "command.lock"
	socketFile    = "socket"
	statusFile    = "status.json"
	intentFile    = "intent.json"
	placementFile = "cluster.json"
	logFile       = "flow.log"
	// samplesFile lies outside the state folder, so that the first pass after a reset is judged too.
	samplesFile = "samples.json"
)

const (
	reportVersion = 2
	pollInterval  = 10 * time.Millisecond
	// answerTimeout is how long a live flow may take to give its status.
	answerTimeout = 5 * time.Second
)

// Folder is the path of one flow's folder. Its exported methods are for a back
// end that takes the flow over from this machine.
type Folder string

// FolderOf gives the folder of a saved flow.
func FolderOf(h *home.Home, flow graph.Flow) Folder { return Folder(h.FlowDir(flow.ID)) }

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Ledger records the tables that the flow owns.
func (f Folder) Ledger() deliver.Ledger { return home.File(f.path(home.LedgerFile)) }

func (f Folder) lockCommands(ctx context.Context) (unlock func(), err error) {
	lock := flock.New(f.path(commandLock))
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return nil, fmt.Errorf("wait for another command on this flow: %w", err)
	}
	return func() { _ = lock.Unlock() }, nil
}

// ifUnowned runs do while no process can become the owner, unless one is already.
// It takes the owner lock shared, so probes never look like an owner to each other.
func (f Folder) ifUnowned(do func() error) (owned bool, err error) {
	lock := flock.New(f.path(ownerLock))
	free, err := lock.TryRLock()
	if err != nil {
		return false, err
	}
	if !free {
		return true, nil
	}
	return false, errors.Join(do(), lock.Unlock())
}

func (f Folder) owned() (bool, error) { return f.ifUnowned(func() error { return nil }) }

// takeOwnership is for the holder of the command lock, once it has found no
// owner. Only probes can be in its way then, so it waits for them.
func (f Folder) takeOwnership() (*flock.Flock, error) {
	lock := flock.New(f.path(ownerLock))
	return lock, lock.Lock()
}

// report is what a flow's process says of itself, on the socket and in the status file.
type report struct {
	Version int `json:"version"`
	control.Observation
	// Launch tells one run of the flow from the next.
	Launch launch `json:"launch"`
	// Ready means that this run has connected and held its log position.
	Ready bool `json:"ready"`
	// HasWaited means that a start since the last reset has succeeded by waiting for another flow.
	HasWaited bool `json:"has_waited,omitempty"`
	// Checkpoints is [engine.Stats.Checkpoints], by which a start knows a state that has lost some.
	Checkpoints int64 `json:"checkpoints,omitempty"`
}

type launch struct {
	PID       int   `json:"pid"`
	UnixNanos int64 `json:"unix_nanos"`
}

// checkpoints is the least that the flow's state must have.
func (r report) checkpoints() int64 {
	if r.HasProgress {
		return max(r.Checkpoints, 1)
	}
	return 0
}

// ended is the report of a run that is over.
func (r report) ended(status string, cause error) report {
	r.Status.Status, r.Phase, r.Error = status, "", ""
	r.PID, r.QPS, r.DelayMillis, r.WaitingFor = 0, 0, 0, nil
	if cause != nil {
		r.Error = cause.Error()
	}
	return r
}

// observe asks the owner, or reads the status file while there is none. An owner
// that does not answer is about to exit, or else is frozen.
func (f Folder) observe(ctx context.Context) (seen report, err error) {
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
		answer, err := f.ask(limited, control.Request{Op: opStatus})
		if errors.Is(err, errNoAnswer) {
			return false, nil
		}
		seen = answer.Report
		return true, err
	})
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		seen, err = f.storedReport()
		seen.Status.Status, seen.Phase, seen.QPS, seen.PID = control.StatusRunning, control.PhaseUnresponsive, 0, seen.Launch.PID
		seen.Error = errUnresponsive(seen.PID).Error()
	}
	return seen, err
}

func errUnresponsive(pid int) error {
	return connectors.WithRemedy(fmt.Errorf("its process, %d, does not answer", pid), "end it with kill -9 %d; the next start resumes from the last checkpoint", pid)
}

// finalReport reads the status file of a flow that has no owner.
func (f Folder) finalReport() (report, error) {
	stored, err := f.storedReport()
	if stored.Running() {
		died := fmt.Errorf("its process, %d, ended unexpectedly", stored.Launch.PID)
		stored = stored.ended(control.StatusError, connectors.WithRemedy(died, "start resumes it, and logs shows any crash"))
	}
	return stored, err
}

func (f Folder) storedReport() (report, error) {
	var stored report
	stored.Status.Status = control.StatusEdit
	if err := home.ReadFile(f.path(statusFile), reportVersion, &stored); !errors.Is(err, fs.ErrNotExist) {
		return stored, err
	}
	return stored, nil
}

// awaitEnd waits until the given run is over, and gives what is reported then.
func (f Folder) awaitEnd(ctx context.Context, run launch) (seen report, err error) {
	err = await.Every(ctx, pollInterval, func() (_ bool, err error) {
		seen, err = f.observe(ctx)
		return !seen.Running() || seen.Launch != run, err
	})
	return seen, err
}

// stop is for the holder of the command lock.
func (f Folder) stop(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, control.StopGrace+answerTimeout)
	defer cancel()
	asked := false
	err := await.Every(limited, pollInterval, func() (bool, error) {
		owned, err := f.owned()
		if !owned || asked {
			return !owned, err
		}
		_, err = f.ask(limited, control.Request{Op: opStop})
		if errors.Is(err, errNoAnswer) {
			return false, nil
		}
		asked = true
		return false, err
	})
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		stored, _ := f.storedReport()
		return errUnresponsive(stored.Launch.PID)
	}
	return err
}
