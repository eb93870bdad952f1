package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// target is a table that a session writes.
type target struct {
	*plan.Target
	targetProgress
	sink connectors.Sink
	// appends is the sink again, if it only appends.
	appends connectors.AppendOnlySink
	// handle is nil until the table is created.
	handle connectors.Target
	deed   *deed
	shared bool
	// startsTracking means that rows were written before Tracked was set.
	startsTracking bool
	// finished means that the handle has been told of the end of the load.
	finished bool
	// seen has the stored keys written since a sweep was scheduled, and claims
	// has the source rows that produce each output key.
	seen, claims state.Space
	pace         *rate.Limiter
}

func (t *target) fault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("write to %s: %w", t.Name, err)
}

func (t *target) save(txn *state.Txn) { save(txn, targetsSpace, entryName(t.Name), t.targetProgress) }

// openTargets saves the ledger before the state commits, so the flow never has
// progress in a table whose ownership it has forgotten.
func (s *session) openTargets(ctx context.Context, txn *state.Txn) (err error) {
	if s.owned, err = loadOwnership(s.Ledger); err != nil {
		return err
	}
	for _, spec := range s.plan.Targets {
		name := entryName(spec.Name)
		t := &target{
			Target: spec, seen: state.Named("target " + name + "/seen"), claims: state.Named("target " + name + "/claims"),
			pace: rate.NewLimiter(rate.Every(time.Duration(spec.Write.Tuning.WaitMillis)*time.Millisecond), 1),
		}
		if err := s.openTarget(ctx, txn, t); err != nil {
			return t.fault(err)
		}
		t.save(txn)
		s.targets = append(s.targets, t)
	}
	return s.owned.save(s.Ledger)
}

func (s *session) openTarget(ctx context.Context, txn *state.Txn, t *target) (err error) {
	if t.sink, err = s.conns.Sink(ctx, t.Name.DataSource); err != nil {
		return err
	}
	t.appends, _ = t.sink.(connectors.AppendOnlySink)
	ref, err := s.conns.Ref(ctx, t.Name)
	if err != nil {
		return err
	}
	earlierPass := s.progress.Repeat && slices.ContainsFunc(s.owned.Tables, func(d *deed) bool { return d.Table == ref })
	t.deed = s.owned.deed(ref)
	var known bool
	t.targetProgress, known = load[targetProgress](txn, targetsSpace, entryName(t.Name))
	resumes := known && !s.hasOnlyNewTables(t)
	switch {
	case !resumes:
		err = s.takeOver(ctx, txn, t, known || earlierPass)
	case t.Identity != ref.Database:
		err = s.needsReset("%s now leads to another database than the one that the flow has written so far", t.Name.DataSource)
	case !slices.Equal(t.Key, t.Table.Key):
		err = s.needsReset("the key was %q, and is now %q", t.Key, t.Table.Key)
	}
	if err != nil {
		return err
	}
	if err := s.decideSharing(t); err != nil {
		return err
	}
	if !resumes && t.appends != nil && !t.shared && !t.FoundEmpty && s.Flow.Sync != graph.SyncCDC && !s.isSeeded(txn, t) && !t.awaitsPass(ctx) {
		if err := t.sink.Clear(ctx, t.Name.Table); err != nil {
			return err
		}
	}
	needsTracking := len(t.Table.Key) > 0 && (t.needsTracking() || s.rekeyed[t.Name])
	t.startsTracking = resumes && needsTracking && !t.Tracked
	t.Tracked = t.Tracked || needsTracking
	return s.openTable(ctx, t, resumes && t.Created)
}

// needsTracking reports whether a source row's key, and sweeps, are too little to delete by.
func (t *target) needsTracking() bool {
	rereads := slices.Contains(t.Modes, plan.ByRereading) && !t.Plain
	return t.OwnKeys || slices.Contains(t.Modes, plan.ByStream) || t.appends != nil && !t.Plain || t.shared && (t.Selective || rereads)
}

// hasOnlyNewTables reports whether every table that feeds t has just joined the
// flow, so that any progress in t is left from an earlier time.
func (s *session) hasOnlyNewTables(t *target) bool {
	for _, r := range s.plan.Routes {
		feeds := slices.ContainsFunc(r.Stages, func(stage plan.Stage) bool { return stage.Target == t.Target })
		if source := s.catalog.tables[r.Root.Name]; feeds && (source == nil || !source.isNew) {
			return false
		}
	}
	return true
}

// takeOver readies a table that the flow has no progress in. One that it has
// written since its last reset is not cleaned again.
func (s *session) takeOver(ctx context.Context, txn *state.Txn, t *target, written bool) (err error) {
	switch existing := t.Write.Existing; {
	case written:
	case existing == graph.CleanData:
		err = t.sink.Clear(ctx, t.Name.Table)
	case existing == graph.CleanTable:
		err = t.sink.Drop(ctx, t.Name.Table)
	}
	if err != nil {
		return err
	}
	found, err := t.sink.Inspect(ctx, t.Name.Table)
	t.deed.Owned = t.deed.Owned || found.Empty
	t.targetProgress = targetProgress{
		Identity: t.deed.Table.Database, Key: t.Table.Key, Created: found.Exists, FoundEmpty: found.Empty,
		Sweep: !found.Empty && s.Flow.Sync != graph.SyncCDC,
	}
	txn.Clear(t.seen)
	return err
}

// decideSharing gives up ownership for good once anything else writes the table.
func (s *session) decideSharing(t *target) error {
	others := false
	if s.WrittenByOthers != nil {
		var err error
		if others, err = s.WrittenByOthers(t.deed.Table); err != nil {
			return err
		}
	}
	t.shared = !t.deed.Owned || t.Write.Shared || others
	t.deed.Owned = !t.shared
	t.Sweep = t.Sweep && t.canSweep()
	if !t.shared {
		return nil
	}
	if len(t.Table.Key) == 0 {
		return connectors.WithRemedy(errors.New("the rows have no key, so they cannot be told from those that others wrote"),
			"name a key with pk=[...], call clean_data() on the Sink, or write to a new table")
	}
	s.Log.Info("the table is shared, so the flow sets only its own fields and never sweeps it", "table", t.Name)
	return nil
}

func (s *session) openTable(ctx context.Context, t *target, resumes bool) error {
	if t.Table.Open && t.sink.Tabular() && !t.Created {
		found, err := t.sink.Inspect(ctx, t.Name.Table)
		if err != nil || !found.Exists {
			return err
		}
	}
	err := t.renameKey(ctx)
	if err == nil {
		err = t.open(ctx, t.Table, resumes)
	}
	if resumes && errors.Is(err, connectors.ErrNoTable) {
		return s.needsReset("the table has been dropped or replaced since the flow last ran")
	}
	if err != nil {
		return err
	}
	return t.alterColumns(ctx)
}

func (t *target) open(ctx context.Context, table connectors.Table, resumes bool) error {
	spec := t.Spec()
	spec.Table, spec.Shared, spec.Memo, spec.Resume = table, t.shared, t.deed.Memo, resumes
	handle, err := t.sink.OpenTarget(ctx, spec)
	if err == nil {
		t.handle, t.Created, t.deed.Memo = handle, true, handle.Memo()
	}
	return err
}
