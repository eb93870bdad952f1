package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"tap/connectors"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// A flow makes up for a loss at most reloadBurst times in a row, and then once in each reloadInterval.
const (
	reloadBurst    = 5
	reloadInterval = 10 * time.Minute
)

// reloadTargets schedules the reads that make up for what the targets have lost,
// and those that tell the flow which rows of a shared table are its own.
func (s *session) reloadTargets(ctx context.Context, txn *state.Txn) error {
	allowed := sync.OnceValue(s.reloads.Allow)
	for _, t := range s.targets {
		probe := t.custody.Probe
		if probe == nil || t.handle == nil {
			continue
		}
		routes := slices.DeleteFunc(slices.Clone(s.routes), func(r *route) bool { return !slices.Contains(r.targets, t) })
		loss := s.auditor.lossOf(t)
		// A probe that remembers nothing cannot tell what an empty table once had.
		if empty, err := probe.Seed(ctx); err != nil {
			return t.fault(err)
		} else if empty && !t.Write.Shared && s.auditor.canReload && s.progress.TotalRows > 0 {
			t.reload(txn, routes)
		}
		if err := t.forgetLostRows(ctx, loss); err != nil {
			return t.fault(err)
		}
		switch {
		case t.resumes && t.reloadAsked && loss != "":
			t.reload(txn, routes)
		case t.resumes && t.reloadAsked && len(t.Table.Key) > 0:
			probe.Forget()
		case t.resumes && loss != "":
			if err := t.checkReload(ctx, txn, s.Flow, loss, allowed); err != nil {
				return t.fault(err)
			}
			s.Log.Warn("the table "+string(loss)+", so it is loaded again", "table", t.Name)
			t.reload(txn, routes)
		case t.custody.Reload && s.auditor.canReload:
			t.reload(txn, routes)
		case t.custody.Relist:
			for _, r := range routes {
				// A silent read would move a bookmark past rows, and take back those that are set aside.
				r.root.scheduleRefresh(txn, refresh{Silent: r.root.Mode == plan.ByLog && s.aside.count() == 0 || !s.auditor.canReload})
			}
		}
		probe.Save(txn.Set)
	}
	return nil
}

// checkReload says why the flow cannot make up for a loss by itself.
func (t *target) checkReload(ctx context.Context, txn *state.Txn, flow graph.Flow, loss deliver.Loss, allowed func() bool) error {
	cause, name := fmt.Errorf("the table %s", loss), flow.Name
	if flow.Sync == graph.SyncCDC {
		return connectors.WithRemedy(fmt.Errorf("%w, and only_cdc() rules out loading it again", cause),
			"to copy every row, run: reset %s --table TABLE; to go on without the lost ones, run: reset %[1]s", name)
	}
	if loss == deliver.RolledBack {
		if foreign, err := t.custody.HasForeignRows(ctx, txn, t.handle); err != nil {
			return err
		} else if foreign {
			return connectors.WithRemedy(fmt.Errorf("%w, and the flow cannot tell rows that it had deleted from those of other writers", cause),
				"run: reset %s, and start it; verify %[1]s --repair then offers to delete the rows that it does not produce; "+
					"or, if others are meant to change the flow's rows, write with shared=True", name)
		}
	}
	if !allowed() {
		return connectors.WithRemedy(fmt.Errorf("%w, again after %d reloads, so something keeps removing or changing the flow's rows", cause, reloadBurst),
			"stop that, and start the flow; or, if it is meant, as with a TTL index, write with shared=True")
	}
	return nil
}

// reload has every row of the target written again, and the flow's other rows removed.
// Rows from a replication key stay, as they did when the source deleted them.
func (t *target) reload(txn *state.Txn, routes []*route) {
	sweeps := true
	for _, r := range routes {
		root := r.root
		if root.seesNoDeletes() && !root.isLoading() {
			root.scheduleRefresh(txn, refresh{Poll: true})
			sweeps = t.Sweep
		} else {
			root.scheduleRefresh(txn, refresh{Again: true})
		}
	}
	t.FoundEmpty, t.Sweep = false, sweeps && t.canSweep()
	txn.Clear(t.seen)
	t.save(txn)
}

// forgetLostRows keeps a reload from being taken for another loss. A probe that
// shows none yet is kept, as a restore may still be on its way to this table.
func (t *target) forgetLostRows(ctx context.Context, known deliver.Loss) error {
	probe := t.custody.Probe
	if known == "" && !t.custody.Reload {
		return nil
	}
	found, err := probe.Check(ctx)
	if err == nil && (found != "" || probe.Loss() != "") {
		probe.Forget()
	}
	return err
}

func (in *input) seesNoDeletes() bool {
	method := in.Stream.Method
	return in.Mode.IsIncremental() && !in.isKeyless() && !in.Stream.DetectDeletes && method != graph.MethodLogBased && method != graph.MethodFullTable
}
