package local

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/control"
	"tap/runtime/deliver"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/ingest"
	"tap/runtime/preflight"
	"tap/runtime/state"
)

// Query goes through the flow's process if it has one, and otherwise opens the store here.
func (j job) Query(ctx context.Context, request control.Request) (result control.Response, err error) {
	err = j.exclusively(ctx, func(j job) error {
		return await.Every(ctx, pollInterval, func() (done bool, err error) {
			result, done, err = j.tryQuery(ctx, request)
			return done, err
		})
	})
	return result, err
}

// tryQuery is for the holder of the command lock. It is not done while the
// flow's process is on its way in or out.
func (j job) tryQuery(ctx context.Context, request control.Request) (result control.Response, done bool, err error) {
	seen, err := j.dir.observe(ctx)
	switch {
	case err != nil:
		return result, false, err
	case !seen.Began() && request.Op == control.OpReload:
		return result, true, control.ErrNothingLoaded(j.flow.Name)
	case !seen.Running():
		err = j.dir.withStore(func(store *state.Store) (err error) {
			result, err = request.Apply(ctx, store, j.flow, j.home.Connector(nil))
			return err
		})
		return result, true, err
	case seen.Phase == control.PhaseUnresponsive:
		return result, false, errUnresponsive(seen.PID)
	case !seen.Ready && !seen.Waiting():
		return result, false, nil
	}
	answer, err := j.dir.ask(ctx, request)
	if errors.Is(err, errNoAnswer) || answer.Report.Phase == control.PhaseStopping {
		return result, false, nil
	}
	answer.Running = true
	return answer.Response, true, err
}

func (j job) SetBookmarks(ctx context.Context, singerState json.RawMessage) (warnings []string, err error) {
	refusal := connectors.WithRemedy(errors.New("the flow is running"), "first run: stop %s", j.flow.Name)
	err = j.whileStopped(ctx, refusal, func(j job) error {
		return j.dir.withStore(func(store *state.Store) (err error) {
			warnings, err = engine.SetBookmarks(ctx, store, j.flow, j.home.Connector(nil), singerState)
			return err
		})
	})
	return warnings, err
}

func (j job) Reset(ctx context.Context) (warnings []string, err error) {
	err = j.whileStopped(ctx, control.ErrResetRunning(j.flow.Name), func(j job) error {
		if err := preflight.CheckDrops(ctx, j.flow, j.home.Connector(nil)); err != nil {
			return err
		}
		warnings = j.leftBehind(ctx)
		return errors.Join(control.ResetError(j.discard(ctx)), j.forgetLocations())
	})
	return warnings, err
}

// Retire keeps the events that other flows wait for.
func (j job) Retire(ctx context.Context) (warnings []string, err error) {
	err = j.whileStopped(ctx, control.ErrResetRunning(j.flow.Name), func(j job) error {
		last, err := j.dir.storedReport()
		if err != nil {
			return err
		}
		if warnings, err = j.discardAndWarn(ctx); err != nil {
			return err
		}
		last.HasProgress, last.Checkpoints = false, 0
		return home.WriteFile(j.dir.path(statusFile), last.ended(control.StatusStop, nil))
	})
	return warnings, err
}

// forgetLocations is for a flow that will begin wherever its data sources lead by then.
func (j job) forgetLocations() error {
	saved, err := j.home.SavedFlow(j.flow.ID)
	if err != nil || saved.Locations == nil {
		return err
	}
	saved.Locations = nil
	return j.home.ReplaceFlow(saved)
}

func (j job) Delete(ctx context.Context) (warnings []string, err error) {
	err = j.exclusively(ctx, func(j job) (err error) {
		if err := j.dir.stop(ctx); err != nil {
			return err
		}
		if warnings, err = j.discardAndWarn(ctx); err != nil {
			return err
		}
		return Forget(ctx, j.home, j.flow)
	})
	return warnings, err
}

// Forget removes a flow that has no progress from the home. The caller holds its command lock.
func Forget(ctx context.Context, h *home.Home, flow graph.Flow) error {
	limited, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_ = deliver.ReleaseLeases(limited, flow, h.Connector(nil)) // one that stays is a row that nothing reads
	if err := control.KeepTargets(h, flow); err != nil {
		return err
	}
	return h.RemoveFlow(flow.ID)
}

// leftBehind tells of what discard cannot free, and keeps what must outlast it. It must come before it.
func (j job) leftBehind(ctx context.Context) (warnings []string) {
	if _, err := os.Stat(j.dir.path(home.StateDir)); err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, control.ReleaseTimeout)
	defer cancel()
	// A damaged state tells nothing, and must still be discarded.
	_ = j.dir.withStore(func(store *state.Store) (err error) {
		warnings, err = ingest.LeftBehind(ctx, store, j.flow, j.home.Connector(nil))
		return errors.Join(err, engine.KeepBaselines(j.dir.Ledger(), j.flow, store))
	})
	return warnings
}

// discardAndWarn is discard for a command that does not fail over what it leaves at a source.
func (j job) discardAndWarn(ctx context.Context) ([]string, error) {
	left := j.leftBehind(ctx)
	warnings, err := j.discard(ctx)
	return append(warnings, left...), err
}

// discard removes the progress of a flow that is not running. The state goes
// first, so that no crash leaves a position whose changes the source has stopped keeping.
func (j job) discard(ctx context.Context) (warnings []string, err error) {
	if err := j.dir.discardState(); err != nil {
		return nil, err
	}
	if err := os.Remove(j.dir.path(statusFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return control.Release(ctx, j.flow, j.home.Connector(nil))
}

// withStore is for the holder of the command lock, once it has found no owner.
func (f Folder) withStore(use func(*state.Store) error) error {
	store, err := state.Open(f.path(home.StateDir))
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close())
}

// discardState keeps only what the state knows of the flow's rows in its targets.
// The caller holds the command lock, and has found no owner.
func (f Folder) discardState() error {
	old, fresh := f.path(home.StateDir), f.path(home.StateDir+".new")
	if _, err := os.Stat(old); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.RemoveAll(fresh); err != nil {
		return err
	}
	damage := f.withStore(func(store *state.Store) error { return store.CopyLasting(fresh) })
	if err := home.RemoveDir(old); err != nil || damage != nil {
		return errors.Join(err, os.RemoveAll(fresh)) // a damaged state tells nothing, and must still go
	}
	return os.Rename(fresh, old)
}
