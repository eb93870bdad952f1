package deliver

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

// ProgressSpace has a flow's progress in each target.
var ProgressSpace = state.Named("targets")

type targetProgress struct {
	Identity connectors.Identity `json:"identity"`
	Key      []string            `json:"key,omitempty"`
	// Created is false while the table waits for rows to take its types from.
	Created    bool `json:"created,omitempty"`
	FoundEmpty bool `json:"found_empty,omitempty"`
	// Tracked means that the output keys of every source row are remembered.
	Tracked bool `json:"tracked,omitempty"`
	// Sweep means that the keys being written are marked, and that the others
	// are removed when the load is done.
	Sweep bool `json:"sweep,omitempty"`
	// MarksVoid means that keys are now stored in another form than they were marked in.
	MarksVoid bool `json:"marks_void,omitempty"`
	// Alterations is DDL that the next session applies.
	Alterations []connectors.ColumnChange `json:"alterations,omitempty"`
	Outbox      outboxProgress            `json:"outbox,omitzero"`
	Journal     journalProgress           `json:"journal,omitzero"`
	Fitting     fitting                   `json:"fitting,omitzero"`
	Cache       cacheProgress             `json:"cache,omitzero"`
}

// Feed is what a session knows of the source tables behind a target.
type Feed struct {
	// IsNew means that they have all just joined the flow, so that any progress in the target is from an earlier time.
	IsNew bool
	// Seeded means that one goes on from a bookmark that the user has set.
	Seeded bool
	// ReloadAsked means that the user has asked for all of them to be read again.
	ReloadAsked bool
	// OwnKeys means that an earlier session has ended with an [OwnKeysError] for the target.
	OwnKeys bool
	// HoldsLoad means that one has ended with a [RefusedError] for a conflict in the target's data source.
	HoldsLoad bool
	// Renamed has the present name of each column that the flow writes under an older one.
	Renamed map[string]string

	// Revised means that a new definition has changed what the table gets, and that the roots which this affects are read
	// again. The table keeps its progress and its claims, and its columns are fitted. This and the next two are set only
	// until the session's first commit.
	Revised bool
	// Rebuilt implies Revised. The key, or the relation that the rows come from, has changed, or the flow
	// has a new store. All roots are read again, and the flow takes the table over anew, without cleaning it.
	Rebuilt bool
	// Agreed names the columns that the user has agreed to have dropped, narrowed or retyped.
	Agreed []string
}

// Target is a table that a session writes.
type Target struct {
	*plan.Target
	targetProgress
	config    *Config
	feed      Feed
	ownership *Ownership
	writer    *writer

	sink connectors.Sink
	// appends is the sink again, if it only appends.
	appends connectors.AppendOnlySink
	// cache is the sink again, if it is one.
	cache connectors.Cache
	// takesEvents is [connectors.TopicSink.TakesEvents].
	takesEvents bool
	ends        topicEnds
	// handle is nil until the table is created, and opened is the description that it was opened with.
	handle    connectors.Target
	opened    connectors.Table
	entry     *Entry
	footprint *footprint
	pace      *rate.Limiter
	outbox    *outbox
	// journal is nil for a table of the rows themselves. isFileJournal means that sink stands in for one that only appends.
	journal       *journal
	isFileJournal bool

	group *commitGroup
	// depth is that of [Group.Depth].
	depth int

	// resumes means that the flow has progress in the table. If not, cleaning is what it does first.
	resumes  bool
	cleaning graph.Existing
	// wasOwned means that the table was the flow's before this session.
	wasOwned bool
	// needsAllRows means that a fit cannot do with the rows which the engine has set out to read again.
	needsAllRows bool
	// startsTracking means that rows were written before Tracked was set.
	startsTracking bool
	// reloading means that this session has called BeginReload.
	reloading bool
	// finished means that the handle has been told of the end of the load.
	finished bool
	// awaitsRow means that too few types are known to create the table without a row.
	awaitsRow bool

	// seen has the stored keys written since a sweep was scheduled, and claims
	// has the source rows that produce each output key.
	seen, claims state.Space
	lastRows     lastRows
	// materializers has that of each route to the table, by the ID of its relation.
	materializers map[string]*Materializer
	// pending is nil until the batch in hand has come to the table.
	pending *writeSet
}

func newTarget(spec *plan.Target, feed Feed, config *Config, ownership *Ownership, w *writer) *Target {
	t := &Target{
		Target: spec, feed: feed, config: config, ownership: ownership, writer: w, materializers: map[string]*Materializer{},
		pace: rate.NewLimiter(rate.Every(time.Duration(spec.Write.Tuning.WaitMillis)*time.Millisecond), 1),
	}
	t.seen, t.claims = t.space("seen"), t.space("claims")
	return t
}

func (t *Target) space(name string) state.Space {
	return state.Named("target " + t.Name.StoredName() + "/" + name)
}

// Ref names the table whatever data source leads to it.
func (t *Target) Ref() graph.TableRef { return t.entry.Table }

// AskPeers makes a call to the other flows that write the table.
func (t *Target) AskPeers(ctx context.Context, ask func(context.Context, graph.TableRef, connectors.Sink) (bool, error)) (bool, error) {
	answer, err := ask(ctx, t.Ref(), t.sink)
	return answer, t.fault(err)
}

func (t *Target) fault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("write to %s: %w", t.Name, err)
}

func (t *Target) errVanished() error {
	return t.config.Flow.NeedsReset("the table has been dropped or replaced since the flow last ran")
}

func (t *Target) save(txn *state.Txn) {
	state.Save(txn, ProgressSpace, t.Name.StoredName(), t.targetProgress)
}

// find takes the tables whose foreign keys [Schemas] drops before any is cleaned.
func (t *Target) find(ctx context.Context, txn *state.Txn, repeats bool, unlinked []string) (err error) {
	flow := t.config.Flow
	if t.sink, err = t.config.Conns.SinkOf(ctx, t.Target); err != nil {
		return err
	}
	t.isFileJournal = t.IsJournal() && t.config.Conns.KeepsJournalFiles(ctx, t.Name.DataSource)
	t.appends, _ = t.sink.(connectors.AppendOnlySink)
	t.cache, _ = t.sink.(connectors.Cache)
	t.takesEvents = connectors.TakesEvents(t.sink)
	t.lastRows = newLastRows(t)
	ref, err := t.config.Conns.Ref(ctx, t.Name)
	if err != nil {
		return err
	}
	var known bool
	t.targetProgress, known = state.Load[targetProgress](txn, ProgressSpace, t.Name.StoredName())
	t.outbox = openOutbox(txn, t)
	t.resumes, t.entry = known && !t.feed.IsNew && !t.feed.Rebuilt, t.ownership.Find(ref)
	t.wasOwned = t.ownership.Owns(ref)
	// A table that the flow has written since its last reset is not cleaned again.
	if !known && (!repeats && !t.feed.Revised || t.entry == nil) {
		t.cleaning = t.Write.Existing
	}
	checker, checks := t.sink.(connectors.DropChecker)
	switch {
	case t.resumes && t.Identity != ref.Database:
		err = flow.NeedsReset("%s now leads to another database than the one that the flow has written so far", t.Name.DataSource)
	case t.resumes && !slices.Equal(t.Key, t.Table.Key):
		err = flow.NeedsReset("the key was %q, and is now %q", t.Key, t.Table.Key)
	case t.resumes && t.entry == nil:
		err = connectors.WithRemedy(errors.New("the flow has written the table before, but its ledger.json is missing or lacks it"),
			"put that file back as it was; or run: reset %s, and start it to load everything again", flow.Name)
	case t.cleaning == graph.CleanTable && checks:
		err = checker.CheckDrop(ctx, t.Name.Table, unlinked)
	}
	if err != nil {
		return err
	}
	found, err := connectors.Inspect(ctx, t.sink, t.Name.Table)
	switch {
	case err != nil:
		return err
	case !t.resumes:
		t.entry = t.ownership.Enter(ref)
		t.entry.Begin(found, t.cleaning != graph.KeepData, t.appends != nil || t.isFileJournal)
	case t.Created && !found.Exists && t.appends == nil && t.cache == nil:
		// This comes before the lease, whose table a restore may be about to make.
		return t.errVanished()
	}
	return nil
}

func (t *Target) open(ctx context.Context, txn *state.Txn, hasOtherWriters bool) (err error) {
	changesOnly := t.config.Flow.Sync == graph.SyncCDC
	if t.IsJournal() && hasOtherWriters {
		return connectors.WithRemedy(fmt.Errorf("another flow writes the table too, and mode=%q needs one of its own", t.Write.Mode), "write to another table")
	}
	if err := t.claim(ctx); err != nil {
		return err
	}
	if !t.resumes {
		if err := t.takeOver(ctx, txn); err != nil {
			return err
		}
		if err := t.deleteFormerKeys(ctx, txn); err != nil {
			return err
		}
	}
	if err := t.adoptMasks(); err != nil {
		return err
	}
	t.footprint, err = openFootprint(ctx, t.config.Store, txn, t.entry, terms{
		DataSource: t.Name.DataSource, Sink: t.sink, Spec: t.Spec(),
		Resumes: t.resumes, Cleans: t.Write.Existing != graph.KeepData, Others: hasOtherWriters,
		Portable: t.config.Portable, ChangesOnly: changesOnly, Unprobed: t.isFileJournal || connectors.HasTopics(t.sink),
	})
	if err != nil {
		return err
	}
	shared := t.footprint.Shared()
	t.Sweep = t.Sweep && t.canSweep()
	if shared && !t.IsJournal() {
		t.config.Log.Info("the table is shared, so the flow removes only the rows that it has written", "table", t.Name)
	}
	if t.footprint.MayHaveOrphans {
		t.config.Log.Warn("the flow did not create the table, so rows that an earlier version wrote there and that are no longer produced stay; verify lists them", "table", t.Name)
	}
	if !t.resumes && t.appends != nil && !shared && !t.FoundEmpty && !changesOnly && !t.feed.Seeded && !t.awaitsPass(ctx) {
		if err := t.footprint.Clear(ctx); err != nil {
			return err
		}
	}
	needsTracking := t.needsTracking()
	t.startsTracking = t.resumes && needsTracking && !t.Tracked
	t.Tracked = t.Tracked || needsTracking
	if err := t.rebuild(ctx); err != nil {
		return err
	}
	recovers := !t.resumes || len(t.Alterations) > 0 || t.feed.ReloadAsked
	if err := t.fit(ctx, txn); err != nil {
		return err
	}
	if err := t.openTable(ctx); err != nil || t.journal == nil {
		return err
	}
	if t.resumes && t.feed.ReloadAsked {
		t.BeginReload(txn, false) // no source row claims a key that only the table has
	}
	return t.journal.open(ctx, txn, recovers)
}

// takeOver readies a table that the flow has no progress in.
func (t *Target) takeOver(ctx context.Context, txn *state.Txn) (err error) {
	switch t.cleaning {
	case graph.CleanData:
		err = connectors.Clear(ctx, t.sink, t.Name.Table)
	case graph.CleanTable:
		err = connectors.Drop(ctx, t.sink, t.Name.Table)
	}
	// A table that others refer to is emptied by the sweep instead, together with those.
	sweeps := t.cleaning == graph.CleanData && t.canSweep() && !t.IsJournal() && t.config.Flow.Sync != graph.SyncCDC
	if err != nil && (!sweeps || !errors.Is(err, connectors.ErrConflict)) {
		return err
	}
	if !t.outbox.isEmpty() && !t.IsJournal() {
		t.outbox.clear(txn, [trays][]string{})
	}
	found, err := connectors.Inspect(ctx, t.sink, t.Name.Table)
	t.targetProgress = targetProgress{
		Outbox: t.Outbox, Journal: t.Journal, Cache: t.Cache, Fitting: fitting{Agreed: t.Fitting.Agreed},
		Identity: t.Ref().Database, Key: t.Table.Key, Created: found.Exists, FoundEmpty: found.Empty,
		Sweep: !found.Empty && t.config.Flow.Sync != graph.SyncCDC,
	}
	txn.Clear(t.seen)
	if t.feed.Rebuilt {
		txn.ClearIfUsed(t.claims)
	}
	return err
}

// needsTracking reports whether a source row's key, and sweeps, are too little to
// delete by. In a shared table they are, where the flow's list of its keys may lack some.
func (t *Target) needsTracking() bool {
	rereads := t.HasRoot(plan.ByRereading) && !t.Plain
	unlisted := t.footprint.Shared() && (t.config.Portable || t.config.Flow.Sync == graph.SyncCDC)
	return len(t.Table.Key) > 0 &&
		(t.OwnKeys || t.feed.OwnKeys || t.HasRoot(plan.ByStream) || t.takesEvents || t.appends != nil && !t.Plain || unlisted && (t.Selective || rereads))
}

// isRewritten reports whether the target is a file of plain rows that each pass writes anew.
func (t *Target) isRewritten() bool { return t.isOwnPlainFile() && t.HasRoot(plan.ByRereading) }

func (t *Target) isOwnPlainFile() bool {
	return t.appends != nil && t.Plain && !t.footprint.Shared() && len(t.Roots) == 1 && !t.hasStaleSummaries()
}

// hasStaleSummaries is true of a file of plain rows whose summaries go on from
// the last pass. They give only what has changed, and the file cannot replace a row.
func (t *Target) hasStaleSummaries() bool {
	return t.appends != nil && t.Plain && !t.footprint.Shared() && t.resumes && t.DirectRoots == nil
}

// awaitsPass reports whether an earlier run's rows can stay until the pass that
// replaces them is believed. A file that cannot be opened as it is must be cleared first.
func (t *Target) awaitsPass(ctx context.Context) bool {
	if !t.isRewritten() {
		return false
	}
	_, err := t.sink.OpenTarget(ctx, t.Spec())
	return err == nil
}

// needsOrder reports whether a load must reach the table in the source's order.
func (t *Target) needsOrder() bool {
	return t.appends != nil || slices.Contains(connectors.ConstraintsOf(t.handle).Parents, t.Name.Table)
}

func (t *Target) openTable(ctx context.Context) error {
	if err := t.carryRenames(ctx); err != nil {
		return err
	}
	if t.Table.Open && connectors.IsTabular(t.sink) && !t.Created {
		found, err := connectors.Inspect(ctx, t.sink, t.written())
		if err != nil || !found.Exists {
			return err
		}
	}
	resumes := t.resumes && t.Created
	if err := t.renameKey(ctx); err != nil {
		return err
	}
	if err := t.openHandle(ctx, t.Table, resumes); err != nil {
		return err
	}
	return t.alterColumns(ctx)
}

func (t *Target) openHandle(ctx context.Context, table connectors.Table, resumes bool) error {
	spec := t.footprint.Spec()
	spec.Table, spec.Resume = table, resumes
	if t.Fitting.StandsIn {
		spec.Table.Name, spec.Memo, spec.Replace = t.written(), t.Fitting.Memo, true
	}
	handle, err := t.sink.OpenTarget(ctx, spec)
	if err != nil {
		return err
	}
	t.handle, t.opened, t.Created = handle, table, true
	if t.Fitting.StandsIn {
		t.Fitting.Memo = connectors.Memo(handle)
	} else {
		t.footprint.Opened(handle)
	}
	return nil
}

// A load into a table that has rows marks each key that it writes. A sweep then
// deletes the flow's other rows, which its sources no longer produce.

// canSweep reports whether the flow may remove those of its rows that it did not just write.
func (t *Target) canSweep() bool {
	return t.appends == nil && len(t.Table.Key) > 0 && t.Write.OnDelete != graph.OnDeleteIgnore
}

func (t *Target) marksDeletes() bool { return t.Write.OnDelete == graph.OnDeleteMark }

// Recover is called before a table that has lost rows is reloaded. A journal then finds out what it still has.
func (t *Target) Recover(ctx context.Context, txn *state.Txn) error {
	if t.journal == nil || t.feed.ReloadAsked {
		return nil
	}
	return t.fault(t.journal.open(ctx, txn, true))
}

// BeginReload is called when every row is about to be written again. With
// keepsDeleted, no sweep follows unless one is due anyway.
func (t *Target) BeginReload(txn *state.Txn, keepsDeleted bool) {
	t.FoundEmpty, t.MarksVoid, t.reloading = false, false, true
	t.Cache.Loss = ""
	t.Sweep = t.canSweep() && (t.Sweep || !keepsDeleted)
	txn.Clear(t.seen)
	t.save(txn)
}

// IsReloading reports whether every row must be written again, or marked for a sweep.
func (t *Target) IsReloading() bool { return t.reloading || t.Sweep }

// HoldsLoad reports whether the table's writes wait for the end of a load.
func (t *Target) HoldsLoad() bool { return t.Outbox.HoldsLoad }

// IsUnfinished reports whether the table has yet to be swept or finished after a load.
func (t *Target) IsUnfinished() bool { return t.handle != nil && (!t.finished || t.Sweep) }

// Keys lists the flow's rows in batches, for DeleteUnmarked. Every batch so far must have committed.
func (t *Target) Keys(ctx context.Context, emit func([]connectors.Key) error) error {
	list := func() error { return t.footprint.Keys(ctx, t.handle, emit) }
	if t.journal != nil {
		list = func() error { return t.journal.keys(emit) }
	}
	if err := list(); err != nil {
		return fmt.Errorf("sweep %s: %w", t.Name, err)
	}
	return nil
}

// DeleteUnmarked adds a pending delete for each of the keys that the load has not written, and counts them.
func (t *Target) DeleteUnmarked(txn *state.Txn, keys []connectors.Key) (deletes int) {
	for _, key := range keys {
		if !txn.Has(t.seen, "", key.ID()) {
			t.writeSet().add(connectors.Write{Key: key, Delete: true, Stored: true, Event: t.eventOf(t.lastRows.take(txn, key))}, origin{})
			deletes++
		}
	}
	return deletes
}

// EndSweep is called once those deletes have committed.
func (t *Target) EndSweep(txn *state.Txn) error {
	t.Sweep = false
	txn.Clear(t.seen)
	t.save(txn)
	if t.config.Flow.Sync == graph.SyncCDC || t.Write.OnDelete != graph.OnDeleteRemove {
		return nil
	}
	t.footprint.Rewritten()
	return t.ownership.Save()
}

// Finish lets the table build its indexes.
func (t *Target) Finish(ctx context.Context) error {
	if err := connectors.Finish(ctx, t.handle); err != nil {
		return t.fault(err)
	}
	t.finished = true
	t.config.Log.Info("the target is ready for changes", "table", t.Name)
	return nil
}

// errLasting is for a refused write that reading the source again cannot help. It waits for the target to be mended.
func (t *Target) errLasting(write connectors.Write, cause error) error {
	action, remedy := "write", "mend the target"
	if write.Delete {
		action, remedy = "delete", "remove what keeps the row from being deleted"
	}
	return connectors.WithRemedy(t.fault(fmt.Errorf("%s %s: %w", action, write.Key.Describe(t.Table.Key), cause)), "%s, and start the flow again", remedy)
}

// ErrMarksVoid says that a key column has been widened during a load, which the next session must start over.
var ErrMarksVoid = errors.New("the keys are now stored in another form")
