// Package local is the back end that runs flows on this machine.
//
// A flow is a folder in the home and, while it runs, one process. Two file locks
// order everything:
//
//   - The owner lock is held by the flow's process for as long as it lives, so it
//     tells a live flow from a dead one.
//   - The command lock is held briefly, by a process while it becomes the owner
//     and by a shell while it stops, changes, resets or deletes the flow. Whoever
//     holds it and finds no owner has the folder to itself.
//
// A live flow answers on a Unix socket. Of any other, the status file tells.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/control"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/plan"
	"tap/runtime/verify"
)

// Backend is a [control.Backend].
type Backend struct {
	home       *home.Home
	executable string
	// started holds the ids of the flows that Start was asked for.
	started sync.Map
}

// New makes a back end that runs each flow as `executable --home DIR run ID`.
func New(h *home.Home, executable string) *Backend { return &Backend{home: h, executable: executable} }

// Home is the home that the flows are saved in.
func (b *Backend) Home() *home.Home { return b.home }

// job is a [control.Job].
type job struct {
	flow       graph.Flow
	dir        Folder
	home       *home.Home
	executable string
	started    *sync.Map
}

func (b *Backend) job(flow graph.Flow) job {
	return job{flow, FolderOf(b.home, flow), b.home, b.executable, &b.started}
}

// Find implements [control.Backend].
func (b *Backend) Find(_ context.Context, name string) (control.Job, error) {
	flow, err := b.home.Flow(name)
	return b.job(flow), err
}

// Flows implements [control.Backend].
func (b *Backend) Flows(context.Context) ([]graph.Flow, error) {
	flows, err := b.home.Flows()
	return slices.DeleteFunc(flows, func(flow graph.Flow) bool {
		return errors.As(FolderOf(b.home, flow).checkNotPlaced(), new(control.ElsewhereError))
	}), err
}

// Remote implements [control.Backend].
func (*Backend) Remote(context.Context) ([]control.Placed, error) { return nil, nil }

// Save implements [control.Backend].
func (b *Backend) Save(ctx context.Context, next home.SavedFlow, inputs []plan.Input, options control.SaveOptions) (warnings []string, err error) {
	var added bool
	next.ID, added, err = b.home.AddFlow(next)
	if err == nil && !added {
		warnings, err = b.job(next.Flow).replace(ctx, next, options)
	}
	if err != nil {
		return warnings, err
	}
	return warnings, NoteBaselines(ctx, b.home, next.Name, inputs)
}

// KeepsState implements [control.Backend].
func (*Backend) KeepsState() bool { return true }

// Rehearse implements [control.Backend]. This one has no rules of its own, and no flows but the home's.
func (*Backend) Rehearse(context.Context, home.SavedFlow, control.SaveOptions) error { return nil }

// RehearseDelete implements [control.Backend].
func (*Backend) RehearseDelete(string) {}

// NoteBaselines leaves alone a flow that has begun, here or on a cluster, as its engine keeps them.
func NoteBaselines(ctx context.Context, h *home.Home, name string, inputs []plan.Input) error {
	flow, err := h.Flow(name)
	if err != nil {
		return err
	}
	dir := FolderOf(h, flow)
	err = dir.WhileUnused(ctx, func() error { return engine.NoteBaselines(dir.Ledger(), flow, inputs) })
	if errors.As(err, new(control.ElsewhereError)) {
		return nil
	}
	return err
}

// replace saves a flow again. A revision is stored while the old definition still
// runs, so that whenever this is interrupted, a start goes on with one of the two.
func (j job) replace(ctx context.Context, next home.SavedFlow, options control.SaveOptions) (warnings []string, err error) {
	var restart *control.RestartError
	err = j.exclusively(ctx, func(saved job) error {
		earlier, err := j.home.SavedFlow(next.ID)
		if err != nil {
			return err
		}
		seen, err := j.dir.observe(ctx)
		if err != nil {
			return err
		}
		decision, err := options.Decide(earlier, next, seen.Observation)
		if err != nil {
			return err
		}
		// The data sources of a flow that is the same may lead to other tables now.
		if decision.Revises || !decision.Replaces {
			if err := j.home.ReplaceFlow(decision.Next); err != nil || !decision.Replaces {
				return err
			}
		}
		if seen.Running() && seen.Phase != control.PhaseStopping {
			restart = &control.RestartError{Decision: decision, Earlier: earlier}
		}
		if err := j.dir.stop(ctx); err != nil || decision.Revises {
			return err
		}
		if decision.Resets {
			if warnings, err = saved.discardAndWarn(ctx); err != nil {
				return err
			}
		}
		return j.home.ReplaceFlow(decision.Next)
	})
	if err != nil || restart == nil {
		return warnings, err
	}
	if restart.Err = j.Resume(ctx); restart.Err != nil {
		return warnings, restart
	}
	return warnings, nil
}

// stopIfOutdated ends a process that an interrupted save has left with an earlier revision.
func (j job) stopIfOutdated(ctx context.Context) error {
	return j.exclusively(ctx, func(j job) error {
		stored, err := j.Recorded()
		if err != nil || stored.Observed.Revision == stored.Revision.Number {
			return err
		}
		return j.dir.stop(ctx)
	})
}

// exclusively runs do under the flow's command lock, with the definition that is saved by then.
func (j job) exclusively(ctx context.Context, do func(job) error) (err error) {
	unlock, lockErr := j.dir.lockCommands(ctx)
	if lockErr == nil {
		defer unlock()
	}
	j.flow, err = j.home.Flow(j.flow.ID)
	if err := cmp.Or(err, lockErr); err != nil {
		return err
	}
	if err := j.dir.checkNotPlaced(); err != nil {
		return err
	}
	return do(j)
}

// whileStopped is exclusively for work that a running flow refuses.
func (j job) whileStopped(ctx context.Context, refusal error, do func(job) error) error {
	return j.exclusively(ctx, func(j job) error {
		if owned, err := j.dir.owned(); err != nil {
			return err
		} else if owned {
			return refusal
		}
		return do(j)
	})
}

func (j job) Flow() graph.Flow { return j.flow }

func (j job) CheckPlace(context.Context) error { return j.dir.checkNotPlaced() }

func (j job) Recorded() (stored control.Placed, err error) {
	if stored.SavedFlow, err = j.home.SavedFlow(j.flow.ID); err != nil {
		return stored, err
	}
	last, err := j.dir.storedReport()
	if err != nil {
		return stored, err
	}
	stored.Observed = last.Observation
	stored.Ledger, err = j.dir.Ledger().Load()
	return stored, err
}

func (j job) Status(ctx context.Context) (control.Observation, error) {
	seen, err := j.dir.observe(ctx)
	seen.ID, seen.Name, seen.Sync = j.flow.ID, j.flow.Name, j.flow.Sync
	if err == nil {
		seen.Schedule, err = j.schedule()
	}
	return seen.Observation, err
}

// Stop also keeps tap serve from starting the flow. A full disk must not keep it running.
func (j job) Stop(ctx context.Context) error {
	return j.exclusively(ctx, func(job) error {
		recorded := j.dir.setIntent(intentStop)
		return errors.Join(j.dir.stop(ctx), recorded)
	})
}

func (j job) Wait(ctx context.Context) error {
	return await.Every(ctx, pollInterval, func() (bool, error) {
		seen, err := j.dir.observe(ctx)
		switch {
		case err != nil:
			return false, err
		case !seen.Running():
			return true, seen.Outcome(j.flow.Name)
		case j.flow.Sync == graph.SyncFull: // done only once its status says so
			return false, nil
		}
		answer, err := j.dir.ask(ctx, control.Request{Op: opWait})
		if errors.Is(err, errNoAnswer) || answer.Report.Phase == control.PhaseStopping {
			return false, nil
		}
		return true, err
	})
}

func (j job) Kill(ctx context.Context) (pid int, err error) {
	seen, err := j.dir.observe(ctx)
	pid = seen.Launch.PID
	switch {
	case err != nil:
		return pid, err
	case !seen.Running():
		return pid, connectors.WithRemedy(fmt.Errorf("the flow is not running: its status is %s", seen.Status.Status), "run: start %s", j.flow.Name)
	case pid <= 0:
		return pid, errors.New("the flow has no process on this machine")
	}
	if err = syscall.Kill(pid, syscall.SIGKILL); err == nil {
		_, err = j.dir.awaitEnd(ctx, seen.Launch)
	}
	return pid, err
}

func (j job) VerifyConfig(context.Context) (verify.Config, error) {
	shared, err := peers{j.home, j.flow.ID}.Tables()
	return verify.Config{Connect: j.home.Connector(nil), Ledger: j.dir.Ledger(), SharedTables: shared}, err
}
