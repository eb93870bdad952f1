package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"tap/connectors"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/state"
)

// An audit stops the writes for a moment, so its pace goes by how long the last one took.
const (
	auditShare = 100
	// soonestRenewal follows writes, and idleAuditInterval paces a flow that makes none.
	soonestRenewal    = 200 * time.Millisecond
	idleAuditInterval = 2 * time.Second
	latestAudit       = 15 * time.Second
	// tablesPerAudit bounds the probes of a routine audit, which take turns.
	tablesPerAudit = 8
	closingTimeout = 3 * time.Second
)

// auditor holds a session's leases, and checks from time to time that its targets are as it left them.
type auditor struct {
	dog     *watchdog
	store   *state.Store
	reloads *rate.Limiter
	fences  map[string]*deliver.Fence
	targets []*target
	// canReload means that the flow can read every row again.
	canReload bool
	// sure means that the targets have no write that the state does not know of.
	// Until then a loss only makes the auditor suspect one, and ask to catch up.
	sure, suspects bool
	// listing means that the flow is learning which rows of a shared table are its own.
	listing bool
	// unrenewed means that rows have been written since the leases were renewed.
	unrenewed        bool
	audited, renewed time.Time
	// pause is the time between audits, and is at least leastPause.
	pause, leastPause time.Duration
	// turn is the target that the next routine audit begins with.
	turn int
}

// acquire fences off every earlier writer of the targets.
func (a *auditor) acquire(ctx context.Context, config Config, targets []*target) error {
	a.targets, a.fences, a.canReload = targets, map[string]*deliver.Fence{}, config.Flow.Sync != graph.SyncCDC
	a.renewed, a.pause, a.leastPause = time.Now(), config.AuditInterval, config.AuditInterval
	for _, t := range targets {
		dataSource := t.Name.DataSource
		sink, leases := t.sink.(connectors.Leaser)
		if !leases || a.fences[dataSource] != nil {
			continue
		}
		fence := deliver.NewFence(a.store, sink, config.Flow.ID, dataSource)
		a.fences[dataSource] = fence
		// A cluster has its own say in who runs the flow, and its checkpoints lag behind the writes.
		err := a.call(ctx, dataSource, func(ctx context.Context) error {
			return fence.Acquire(ctx, t.entry.Table.Database, config.Portable != nil)
		})
		switch {
		case errors.Is(err, connectors.ErrNoLeases):
			config.Log.Warn("the flow has no lease, so it goes by its own rows to tell that a target has changed", "error", err)
		case errors.Is(err, deliver.ErrSuperseded):
			return connectors.WithRemedy(err, "stop any other copy; then run: reset %s, and start it to load everything again; "+
				"in a shared table, verify %[1]s --repair then offers to delete the rows that are left over", config.Flow.Name)
		case err != nil:
			return err
		}
	}
	return nil
}

func (a *auditor) call(ctx context.Context, name string, do func(context.Context) error) error {
	ctx, call := a.dog.begin(ctx, "check "+name, true)
	defer call.end()
	if err := do(ctx); err != nil {
		return fmt.Errorf("write to %s: %w", name, err)
	}
	return nil
}

// reloading is called once the session has stored the reloads for what its targets have lost.
func (a *auditor) reloading() error {
	for _, fence := range a.fences {
		if err := fence.Reloading(); err != nil {
			return err
		}
	}
	return nil
}

// lossOf is what a target is known to have lost, if anything.
func (a *auditor) lossOf(t *target) deliver.Loss {
	if fence := a.fences[t.Name.DataSource]; fence != nil && fence.RolledBack() {
		return deliver.RolledBack
	}
	return t.custody.Probe.Loss()
}

// wantsCatchUp reports whether something can be settled only once the flow has caught up.
func (a *auditor) wantsCatchUp() bool { return a.suspects || a.listing }

func (a *auditor) isDue() bool {
	return a.unrenewed && time.Since(a.renewed) > max(a.pause, soonestRenewal) || time.Since(a.audited) > max(a.pause, idleAuditInterval)
}

// audit ends the session if a lease or a table has changed. Once the flow has
// caught up, it looks at every table.
func (a *auditor) audit(ctx context.Context, w *writer, caughtUp bool) error {
	if err := w.flush(ctx); err != nil {
		return err
	}
	started, first := time.Now(), a.audited.IsZero()
	if err := a.checkLeases(ctx); err != nil {
		return err
	}
	a.sure, a.suspects = a.sure || caughtUp, a.suspects && !caughtUp
	a.listing = !caughtUp && slices.ContainsFunc(a.targets, func(t *target) bool { return t.custody.IsListing() })
	var probed []*target
	for i, t := range a.targets {
		hasTurn := (i-a.turn+len(a.targets))%len(a.targets) < tablesPerAudit
		if t.handle != nil && t.custody.Probe != nil && (first || caughtUp || hasTurn) {
			probed = append(probed, t)
		}
	}
	a.turn = (a.turn + tablesPerAudit) % max(1, len(a.targets))
	lost := false
	for _, t := range probed {
		err := a.call(ctx, t.Name.String(), func(ctx context.Context) error { return a.probe(ctx, t) })
		if err != nil {
			return err
		}
		lost = lost || t.custody.Probe.Loss() != ""
	}
	err := a.store.Update(func(txn *state.Txn) error {
		for _, t := range probed {
			t.custody.Probe.Save(txn.Set)
			if caughtUp {
				t.custody.CaughtUp(txn)
			}
		}
		return nil
	})
	if err == nil && lost {
		return errRestart
	}
	a.audited = time.Now()
	if !first && !caughtUp {
		a.pause = max(a.leastPause, min(auditShare*time.Since(started), latestAudit))
	}
	return err
}

func (a *auditor) checkLeases(ctx context.Context) error {
	for dataSource, fence := range a.fences {
		check := fence.Check
		if a.unrenewed {
			check = fence.Renew
		}
		if err := a.call(ctx, dataSource, check); err != nil {
			return err
		}
	}
	if a.unrenewed {
		a.unrenewed, a.renewed = false, time.Now()
	}
	return nil
}

// probe notes a loss in the target's probe.
func (a *auditor) probe(ctx context.Context, t *target) error {
	probe := t.custody.Probe
	loss, err := probe.Check(ctx)
	switch {
	case errors.Is(err, connectors.ErrNoTable):
		return errRestart // opening the table says so
	case err != nil || loss == "":
		return err
	case t.Write.Shared: // the user has said that others may change or remove any row
		probe.Forget()
	case a.sure && loss == deliver.Altered && (!a.canReload || a.reloads.Tokens() < reloadBurst/2+1):
		return probe.Dismiss(ctx) // too little to stop the flow for, or to spend its last reloads on
	case a.sure:
		probe.NoteLoss(loss)
	default:
		a.suspects = true
		// The changes still to come may cover up the loss, and an empty table costs little to reload.
		found, err := t.sink.Inspect(ctx, t.Name.Table)
		if err == nil && found.Empty && a.canReload {
			probe.NoteLoss(deliver.Emptied)
		}
		return err
	}
	return nil
}

// close is for a session whose batches have all been committed. If it fails,
// the next session goes on as after a crash.
func (a *auditor) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closingTimeout)
	defer cancel()
	if a.unrenewed && a.checkLeases(ctx) != nil || !a.sure {
		return
	}
	_ = a.store.Update(func(txn *state.Txn) error {
		progress, _ := load[flowProgress](txn, flowSpace, "")
		progress.Settled = true
		save(txn, flowSpace, "", progress)
		return nil
	})
}
