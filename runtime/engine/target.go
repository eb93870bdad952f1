package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// sharingInterval paces the wait for another flow to give up a table.
const sharingInterval = 50 * time.Millisecond

const tableVanished = "the table has been dropped or replaced since the flow last ran"

// target is a table that a session writes.
type target struct {
	*plan.Target
	targetProgress
	sink connectors.Sink
	// appends is the sink again, if it only appends.
	appends  connectors.AppendOnlySink
	lastRows lastRows
	// handle is nil until the table is created.
	handle connectors.Target
	// opened is the description that the handle was opened with.
	opened  connectors.Table
	entry   *deliver.Entry
	custody *deliver.Custody
	// resumes means that the flow has progress in the table. If not, cleaning is what it does first.
	resumes  bool
	cleaning graph.Existing
	// shared means that the flow does not own the table.
	shared bool
	// reloadAsked means that the user has asked for every table that feeds this one to be read again.
	reloadAsked bool
	// startsTracking means that rows were written before Tracked was set.
	startsTracking bool
	// finished means that the handle has been told of the end of the load.
	finished bool
	// awaitsRow means that too few types are known to create the table without a row.
	awaitsRow bool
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
	if s.owned, err = deliver.LoadOwnership(s.Ledger); err != nil {
		return err
	}
	for _, spec := range s.plan.Targets {
		t, err := s.findTarget(ctx, txn, spec)
		if err != nil {
			return t.fault(err)
		}
		s.targets = append(s.targets, t)
	}
	if err := s.auditor.acquire(ctx, s.Config, s.targets); err != nil {
		return err
	}
	// The ledger tells other flows of these tables before this one looks for them.
	if err := s.owned.Save(); err != nil {
		return err
	}
	others, err := s.shareTables(ctx)
	if err != nil {
		return err
	}
	for _, t := range s.targets {
		if err := s.openTarget(ctx, txn, t, slices.Contains(others, t.entry.Table)); t.resumes && errors.Is(err, connectors.ErrNoTable) {
			return t.fault(s.needsReset(tableVanished))
		} else if err != nil {
			return t.fault(err)
		}
		t.save(txn)
	}
	return s.owned.Save()
}

// findTarget looks at the flow's progress in a table, and changes no database.
func (s *session) findTarget(ctx context.Context, txn *state.Txn, spec *plan.Target) (t *target, err error) {
	name := entryName(spec.Name)
	t = &target{
		Target: spec, seen: state.Named("target " + name + "/seen"), claims: state.Named("target " + name + "/claims"),
		pace: rate.NewLimiter(rate.Every(time.Duration(spec.Write.Tuning.WaitMillis)*time.Millisecond), 1),
	}
	if t.sink, err = s.conns.Sink(ctx, t.Name.DataSource); err != nil {
		return t, err
	}
	t.appends, _ = t.sink.(connectors.AppendOnlySink)
	t.lastRows = newLastRows(t, name)
	ref, err := s.conns.Ref(ctx, t.Name)
	if err != nil {
		return t, err
	}
	var known bool
	t.targetProgress, known = load[targetProgress](txn, targetsSpace, name)
	t.resumes, t.entry = known && !s.hasOnlyNewTables(t), s.owned.Find(ref)
	// A table that the flow has written since its last reset is not cleaned again.
	if !known && (!s.progress.Repeat || t.entry == nil) {
		t.cleaning = t.Write.Existing
	}
	switch checker, checks := t.sink.(connectors.DropChecker); {
	case t.resumes && t.Identity != ref.Database:
		err = s.needsReset("%s now leads to another database than the one that the flow has written so far", t.Name.DataSource)
	case t.resumes && !slices.Equal(t.Key, t.Table.Key):
		err = s.needsReset("the key was %q, and is now %q", t.Key, t.Table.Key)
	case t.resumes && t.entry == nil:
		err = connectors.WithRemedy(errors.New("the flow has written the table before, but its ledger.json is missing or lacks it"),
			"put that file back as it was; or run: reset %s, and start it to load everything again", s.Flow.Name)
	case t.cleaning == graph.CleanTable && checks:
		err = checker.CheckDrop(ctx, t.Name.Table)
	}
	if err != nil {
		return t, err
	}
	found, err := t.sink.Inspect(ctx, t.Name.Table)
	if err == nil && t.resumes && t.Created && !found.Exists && t.appends == nil {
		// This comes before the lease, whose table a restore may be about to make.
		err = s.needsReset(tableVanished)
	}
	if err != nil || t.resumes {
		return t, err
	}
	t.entry = s.owned.Enter(ref)
	t.entry.Begin(found, t.cleaning != graph.KeepData, t.appends != nil)
	return t, err
}

// shareTables gives up the flow's tables that others write too, waits until those
// have done the same, and lists the tables that they write.
func (s *session) shareTables(ctx context.Context) (others []graph.TableRef, err error) {
	if s.Peers == nil {
		return nil, nil
	}
	if others, err = s.Peers.Tables(); err != nil {
		return nil, err
	}
	sinkOf := func(dataSource string) (connectors.Sink, error) { return s.conns.Sink(ctx, dataSource) }
	for _, table := range others {
		if err := s.owned.Share(ctx, s.Store, table, sinkOf); err != nil {
			return nil, fmt.Errorf("share %s with another flow: %w", table.Table, err)
		}
	}
	for _, t := range s.targets {
		if !slices.Contains(others, t.entry.Table) {
			continue
		}
		err := await.Every(ctx, sharingInterval, func() (bool, error) {
			if done, err := s.Peers.Share(ctx, t.entry.Table, t.sink); done || err != nil {
				return done, t.fault(err)
			}
			if restart, _ := s.requests(); restart {
				return false, errRestart // the other flow may be waiting for this one
			}
			return false, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return others, nil
}

func (s *session) openTarget(ctx context.Context, txn *state.Txn, t *target, others bool) (err error) {
	if !t.resumes {
		if err := t.takeOver(ctx, txn, s.Flow.Sync); err != nil {
			return err
		}
	}
	t.custody, err = deliver.Claim(ctx, s.Store, txn, t.entry, deliver.Terms{
		DataSource: t.Name.DataSource, Sink: t.sink, Spec: t.Spec(),
		Resumes: t.resumes, Cleans: t.Write.Existing != graph.KeepData, Others: others,
		Portable: s.Portable != nil, ChangesOnly: s.Flow.Sync == graph.SyncCDC,
	})
	if err != nil {
		return err
	}
	t.shared, t.Sweep = t.custody.Shared(), t.Sweep && t.canSweep()
	if t.shared {
		s.Log.Info("the table is shared, so the flow removes only the rows that it has written", "table", t.Name)
	}
	if t.custody.MayHaveOrphans {
		s.Log.Warn("the flow did not create the table, so rows that an earlier version wrote there and that are no longer produced stay; verify lists them", "table", t.Name)
	}
	if !t.resumes && t.appends != nil && !t.shared && !t.FoundEmpty && s.Flow.Sync != graph.SyncCDC && !s.isSeeded(txn, t) && !t.awaitsPass(ctx) {
		if err := t.custody.Clear(ctx); err != nil {
			return err
		}
	}
	needsTracking := len(t.Table.Key) > 0 && (t.needsTracking(s.Config) || s.rekeyed[t.Name])
	t.startsTracking = t.resumes && needsTracking && !t.Tracked
	t.Tracked = t.Tracked || needsTracking
	t.reloadAsked = !slices.ContainsFunc(t.rootsIn(s.plan), func(root plan.Input) bool {
		_, asked := load[plan.TableName](txn, reloadsSpace, entryName(root.Name))
		return !asked
	})
	if err := t.carryRenames(ctx, s.catalog); err != nil {
		return err
	}
	return t.openTable(ctx, t.resumes && t.Created)
}

// needsTracking reports whether a source row's key, and sweeps, are too little to
// delete by. In a shared table they are, where the flow's list of its keys may lack some.
func (t *target) needsTracking(config Config) bool {
	rereads := slices.Contains(t.Modes, plan.ByRereading) && !t.Plain
	unlisted := t.shared && (config.Portable != nil || config.Flow.Sync == graph.SyncCDC)
	return t.OwnKeys || slices.Contains(t.Modes, plan.ByStream) || t.appends != nil && !t.Plain || unlisted && (t.Selective || rereads)
}

// rootsIn lists the tables whose routes end in t.
func (t *target) rootsIn(p *plan.Plan) (roots []plan.Input) {
	for _, r := range p.Routes {
		if slices.ContainsFunc(r.Stages, func(stage plan.Stage) bool { return stage.Target == t.Target }) {
			roots = append(roots, r.Root)
		}
	}
	return roots
}

// hasOnlyNewTables reports whether every table that feeds t has just joined the
// flow, so that any progress in t is left from an earlier time.
func (s *session) hasOnlyNewTables(t *target) bool {
	return !slices.ContainsFunc(t.rootsIn(s.plan), func(root plan.Input) bool {
		source := s.catalog.tables[root.Name]
		return source == nil || !source.isNew
	})
}

// takeOver readies a table that the flow has no progress in.
func (t *target) takeOver(ctx context.Context, txn *state.Txn, sync graph.Sync) (err error) {
	switch t.cleaning {
	case graph.CleanData:
		err = t.sink.Clear(ctx, t.Name.Table)
	case graph.CleanTable:
		err = t.sink.Drop(ctx, t.Name.Table)
	}
	if err != nil {
		return err
	}
	found, err := t.sink.Inspect(ctx, t.Name.Table)
	t.targetProgress = targetProgress{
		Identity: t.entry.Table.Database, Key: t.Table.Key, Created: found.Exists, FoundEmpty: found.Empty,
		Sweep: !found.Empty && sync != graph.SyncCDC,
	}
	txn.Clear(t.seen)
	return err
}

func (t *target) openTable(ctx context.Context, resumes bool) error {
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
	if err != nil {
		return err
	}
	return t.alterColumns(ctx)
}

func (t *target) open(ctx context.Context, table connectors.Table, resumes bool) error {
	spec := t.custody.Spec()
	spec.Table, spec.Resume = table, resumes
	handle, err := t.sink.OpenTarget(ctx, spec)
	if err == nil {
		t.handle, t.opened, t.Created = handle, table, true
		t.custody.Opened(handle)
	}
	return err
}
