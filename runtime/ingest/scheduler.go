package ingest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tap/connectors"
	"tap/internal/await"
	"tap/internal/spell"
	"tap/runtime/dataflow"
	"tap/runtime/deadletter"
	"tap/runtime/meter"
	"tap/runtime/node/lookup"
	"tap/runtime/plan"
	"tap/runtime/state"
)

const (
	loadBatchRows = 2_500
	// idlePause is how long the logs wait for their turn while a table waits to be read again.
	idlePause = 20 * time.Millisecond
)

// Scheduler decides which of a session's tables is read next.
type Scheduler struct {
	config  *Config
	catalog *Catalog
	// inputs are in the order of loading.
	inputs []*Input
	byID   map[string]*Input
	groups map[plan.TableName][]*readGroup
	// resumed counts the first inputs, which have been through Resume.
	resumed int
	// pollsForRetry means that a retry waits for a round of polls.
	pollsForRetry bool
}

// Past is what the flow's earlier sessions have done.
type Past struct {
	// Started means that one has committed its plan, and Complete that a full_sync pass has ended.
	Started, Complete bool
	// Incremental means that a pass goes on from the last one.
	Incremental bool
	// Moved means that the store was filled from a checkpoint, and so has no other state.
	Moved bool
}

// NewScheduler has no inputs yet.
func NewScheduler(config *Config, catalog *Catalog) *Scheduler {
	return &Scheduler{config: config, catalog: catalog, byID: map[string]*Input{}, groups: map[plan.TableName][]*readGroup{}}
}

// Add adds the inputs of a route, which is wired into flow.
func (s *Scheduler) Add(ctx context.Context, spec *plan.Route, flow *dataflow.Flow, targets Targets, logs *Logs) error {
	r := &route{Route: spec, targets: targets}
	for _, planned := range spec.Inputs() {
		source, err := s.config.Conns.SourceOf(ctx, planned)
		if err != nil {
			return err
		}
		options := ReaderOptions{Log: s.config.Log.With("table", planned.Name), BatchRows: batchRows(spec, planned), Watchdog: s.config.Watchdog}
		if planned.Read.Query == "" {
			options.table = s.catalog.tables[planned.Name]
		}
		in := &Input{
			Reader: NewReader(planned, source, options), config: s.config, route: r, node: flow.Source(planned.ID), place: len(s.inputs),
			seen: state.Named(planned.ID + "/seen"), chunkRows: firstChunkRows, estimate: notEstimated,
		}
		in.indexes, in.reconciler = in.node.Indexes(), newReconciler(in)
		logs.feed(in)
		r.inputs, r.root = append(r.inputs, in), in
		s.inputs, s.byID[in.ID] = append(s.inputs, in), in
		s.join(in)
	}
	for _, in := range r.inputs {
		in.parent = s.byID[in.Parent]
	}
	for _, in := range r.inputs {
		for above := in.parent; above != nil; above = above.parent {
			above.children = append(above.children, in)
		}
	}
	return nil
}

func batchRows(route *plan.Route, in plan.Input) int {
	rows, tuning := loadBatchRows, in.Read.Tuning
	if tuning.LoadBatch > 0 {
		return tuning.LoadBatch
	}
	if tuning.MaxRowsPerSecond > 0 {
		rows = min(rows, max(1, tuning.MaxRowsPerSecond/10))
	}
	if slices.ContainsFunc(route.Inputs(), func(other plan.Input) bool { return other.Parent == in.ID }) {
		return min(rows, lookup.BatchRoots)
	}
	return rows
}

// Input finds the one that was made for a part of the plan.
func (s *Scheduler) Input(planned plan.Input) *Input { return s.byID[planned.ID] }

// Resume restores the progress of each input that has been added since the last call, and schedules the reads that are due.
func (s *Scheduler) Resume(txn *state.Txn, past Past) error {
	for id := range txn.Scan(inputsSpace, "", "") {
		if s.byID[id] != nil {
			continue
		}
		if progress, _ := state.Load[inputProgress](txn, inputsSpace, id); !progress.Lapsed {
			progress.Lapsed = true
			state.Save(txn, inputsSpace, id, progress)
		}
	}
	// Roots first, as a child's snapshot may schedule its root's.
	for _, in := range slices.Backward(s.inputs[s.resumed:]) {
		if err := in.resume(txn, past); err != nil {
			return err
		}
	}
	if s.resumed == 0 { // else they are for the next session
		for _, name := range state.LoadAll[plan.TableName](txn, reloadsSpace) {
			txn.Delete(reloadsSpace, "", name.StoredName())
		}
	}
	s.resumed = len(s.inputs)
	tables := make([]meter.TableProgress, len(s.inputs))
	for i, in := range s.inputs {
		in.follows = slices.ContainsFunc(in.group.inputs, func(other *Input) bool { return other.place > i && other.isLevelWith(in) })
		tables[i] = in.progress()
	}
	s.config.Meter.SetTables(tables)
	return nil
}

// IsLoading reports whether a table waits for a load.
func (s *Scheduler) IsLoading() bool { return slices.ContainsFunc(s.inputs, (*Input).isLoading) }

// IsLoadingSilently reports whether state is being loaded under only_cdc(). No change can be passed on before that is done.
func (s *Scheduler) IsLoadingSilently() bool {
	return slices.ContainsFunc(s.inputs, func(in *Input) bool { return in.Snapshot != nil && in.Snapshot.Silent && in.route.Live })
}

// HasSnapshot reports whether ReadChunk has work.
func (s *Scheduler) HasSnapshot() bool { return slices.ContainsFunc(s.inputs, (*Input).hasSnapshot) }

// ReadChunk reads and submits the next chunk of a snapshot, if there is one. awaited
// means that somebody waits for the flow to be up to date, so no check may be put off.
func (s *Scheduler) ReadChunk(ctx context.Context, awaited bool) error {
	if !s.HasSnapshot() {
		return nil
	}
	inputs := s.next()
	if len(inputs) == 0 {
		return await.Sleep(ctx, idlePause)
	}
	r := &read{config: s.config, reader: sharedReader(inputs), awaited: awaited, mustYield: func() bool {
		return slices.ContainsFunc(s.inputs, func(other *Input) bool {
			return other.Snapshot != nil && !isAmong(other, inputs) || other.isPolled() && other.isDue()
		})
	}}
	for i, in := range inputs {
		r.chunks = append(r.chunks, &chunk{read: r, in: in})
		if in.isLoading() {
			in.follows = slices.ContainsFunc(inputs[i+1:], (*Input).isLoading)
			s.config.Meter.SetPhase(meter.PhaseLoading)
			s.estimateLoads(ctx, in)
		}
	}
	if err := r.run(ctx); err != nil || s.HasSnapshot() {
		return err
	}
	return s.config.Removals.Save()
}

// estimateLoads asks for the size of every table that waits to be loaded, when
// the first of them begins. Only a database can tell cheaply.
func (s *Scheduler) estimateLoads(ctx context.Context, first *Input) {
	if first.estimate != notEstimated {
		return
	}
	counts := map[*readGroup]int64{}
	for _, in := range s.inputs {
		if !in.isLoading() || in.estimate != notEstimated {
			continue
		}
		in.estimate = 0
		_, isDatabase := in.Source.(connectors.LogSource)
		if isDatabase && !in.Table.View && in.Read.Query == "" && (in.Mode != plan.ByKey || in.Rows == 0 && in.Bookmark == nil) {
			if _, counted := counts[in.group]; !counted {
				counting, call := in.watch(ctx)
				counts[in.group], _ = in.Source.Count(counting, in.Name.Table, false) // the read that follows meets the same fault
				call.End()
			}
			in.estimate = counts[in.group]
		}
		in.report()
	}
}

// PollDue schedules a pass of each polled input whose time has come. Polls go
// in rounds, so that a frequent one cannot starve the others, or a retry.
func (s *Scheduler) PollDue(ctx context.Context) error {
	if s.HasSnapshot() || s.pollsForRetry {
		return nil
	}
	// Those of one table and one interval go together, however they have drifted apart.
	type turn struct {
		group    *readGroup
		interval time.Duration
	}
	due := map[turn]bool{}
	for _, in := range s.inputs {
		if in.isPolled() && in.isDue() {
			due[turn{in.group, in.Interval}] = true
		}
	}
	return s.poll(ctx, func(in *Input) bool { return due[turn{in.group, in.Interval}] })
}

// PollAll schedules a pass of every polled input.
func (s *Scheduler) PollAll(ctx context.Context) error { return s.poll(ctx, (*Input).isPolled) }

func (s *Scheduler) poll(ctx context.Context, wanted func(*Input) bool) error {
	for _, in := range s.inputs {
		if !in.isPolled() || in.Snapshot != nil || !wanted(in) {
			continue
		}
		version, err := in.version(ctx)
		if err != nil {
			return in.explain(ctx, err)
		}
		if version != "" && version == in.Version {
			in.nextPoll = time.Now().Add(in.Interval)
			continue
		}
		b := s.config.Pipeline.Begin()
		in.schedulePoll(b.Txn)
		if err := s.config.Pipeline.Submit(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

// NextPoll fires when an input is due, and is nil if none is polled.
func (s *Scheduler) NextPoll() <-chan time.Time {
	var first *Input
	for _, in := range s.inputs {
		if in.isPolled() && (first == nil || in.nextPoll.Before(first.nextPoll)) {
			first = in
		}
	}
	if first == nil {
		return nil
	}
	return time.After(time.Until(first.nextPoll))
}

// PrepareRetry reports whether rejected rows are ready to be read again, once the logs
// are caught up. It first has the tables polled whose changes may mend them.
func (s *Scheduler) PrepareRetry(ctx context.Context) (ready bool, err error) {
	if !s.config.DeadLetters.IsRetryDue() {
		return false, nil
	}
	if !s.pollsForRetry && slices.ContainsFunc(s.inputs, (*Input).isPolled) {
		reason, waiting, err := s.dueRetries(ctx)
		if err != nil || !s.config.DeadLetters.IsRetryDue() {
			return false, err
		}
		s.pollsForRetry = true
		// A conflict may be mended in any table, but only a file costs nothing to poll.
		err = s.poll(ctx, func(in *Input) bool {
			if reason == deadletter.Conflict {
				return in.isFile()
			}
			return in.mayMend(waiting) || in.route.targets.HasForeignKeys() || in.route.Summarises()
		})
		if err != nil {
			return false, err
		}
	}
	if s.pollsForRetry && slices.ContainsFunc(s.inputs, func(in *Input) bool { return in.Snapshot != nil && (in.Snapshot.Poll || !in.isRoot()) }) {
		return false, nil
	}
	s.pollsForRetry = false
	// A child's snapshot may be what mends its parents.
	if slices.ContainsFunc(s.inputs, func(in *Input) bool { return in.Snapshot != nil && (!in.isRoot() || in.Snapshot.Silent) }) {
		return false, nil
	}
	reason, _, err := s.dueRetries(ctx)
	return reason != "", err
}

// mayMend reports whether the input is looked up for rows that wait for a retry.
func (in *Input) mayMend(waiting map[string][]dataflow.Change) bool {
	return in.parent != nil && (waiting[in.parent.ID] != nil || in.parent.mayMend(waiting))
}

// dueRetries gives a batch of the rows to read again now, by input. Conflicts wait until no snapshot is under way.
func (s *Scheduler) dueRetries(ctx context.Context) (deadletter.Reason, map[string][]dataflow.Change, error) {
	if err := s.config.Pipeline.Flush(ctx); err != nil {
		return "", nil, err
	}
	txn := s.config.Pipeline.Begin().Txn
	reason := s.config.DeadLetters.DueReason(txn)
	if reason == "" || reason == deadletter.Conflict && s.HasSnapshot() {
		return "", nil, txn.Seal()
	}
	waiting := deadletter.Retries(txn, reason)
	return reason, waiting, txn.Seal()
}

// Retry reads a batch of the rejected rows again.
func (s *Scheduler) Retry(ctx context.Context) error {
	reason, waiting, err := s.dueRetries(ctx)
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(waiting)) {
		if err := s.retry(ctx, reason, id, waiting[id]); err != nil {
			return err
		}
	}
	return nil
}

// retry reads rows again by key, and applies each as it is now, or deletes it.
// A table that cannot be read by key is read whole, and its rows get no further retry.
func (s *Scheduler) retry(ctx context.Context, reason deadletter.Reason, inputID string, waiting []dataflow.Change) error {
	in := s.byID[inputID]
	byKey := in != nil && !in.isKeyless() && !in.Table.Sequential
	var changes []dataflow.Change
	if byKey {
		var err error
		if changes, waiting, err = in.fetchAgain(ctx, waiting); err != nil {
			return err
		}
	}
	b := s.config.Pipeline.Begin()
	isGone := in == nil && !s.config.Pipeline.Reread(b.Txn, inputID, waiting)
	for _, change := range waiting {
		deadletter.RemoveRetry(b.Txn, reason, inputID, change.ID)
		if isGone {
			s.config.DeadLetters.RemoveLetter(b.Txn, inputID, change.ID)
		}
	}
	if byKey {
		in.putFetched(b.Txn, changes)
		if in.log != nil {
			in.log.save(b.Txn)
		}
		// With no stored roots to rebuild, those that went by without the rows are read again.
		if parent := in.parent; parent != nil && !in.route.Live && parent.Rows > 0 {
			parent.schedule(b.Txn, snapshot{Again: true})
		}
	} else if in != nil {
		in.schedule(b.Txn, snapshot{Again: true})
		in.attempts = deadletter.MaxRetries
	}
	b.Checkpoint = true
	if err := s.config.Pipeline.Submit(ctx, b); err != nil {
		return err
	}
	// A target may reject a row for good, which the next change to it must know.
	return s.config.Pipeline.Flush(ctx)
}

// fetchAgain reads rejected rows, and says which of them that settles. The log may yet bring older versions of them.
func (in *Input) fetchAgain(ctx context.Context, waiting []dataflow.Change) (changes, settled []dataflow.Change, err error) {
	if err := in.readExactly(ctx); err != nil {
		return nil, nil, err
	}
	defer in.endExactRead()
	if changes, err = in.fetch(ctx, waiting); err != nil {
		return nil, nil, in.explain(ctx, err)
	}
	switch {
	case in.isReadExactly():
		err = in.catchUpWithRead(ctx)
		changes = in.withoutOvertaken(changes)
		return changes, changes, err
	case in.log != nil:
		err = in.log.awaitEnd(ctx)
	}
	return changes, waiting, err
}

// RequestReload asks for a source table, named "table" or "DB.table", to be read again in the flow's next session.
func RequestReload(store *state.Store, table string) error {
	var known []string
	var wanted []plan.TableName
	tables, err := state.List[tableProgress](store, tablesSpace)
	for _, stored := range tables {
		known = append(known, stored.Name.Table)
		if stored.Name.Table == table || stored.Name.String() == table {
			wanted = append(wanted, stored.Name)
		}
	}
	switch {
	case err != nil:
		return err
	case wanted != nil:
		return RequestReloads(store, wanted)
	case known == nil:
		return errors.New("the flow has loaded nothing yet\n  start it, and it loads every table")
	default:
		return fmt.Errorf("the flow reads no table %q%s", table, spell.Hint(table, known))
	}
}

// RequestReloads is [RequestReload] for inputs of the flow's plan, queries too.
func RequestReloads(store *state.Store, inputs []plan.TableName) error {
	return store.Update(func(txn *state.Txn) error {
		for _, name := range inputs {
			state.Save(txn, reloadsSpace, name.StoredName(), name)
		}
		return nil
	})
}

func isReloadAsked(txn *state.Txn, name plan.TableName) bool {
	return txn.Has(reloadsSpace, "", name.StoredName())
}

// AreReloadsAsked reports whether every one of the inputs has a [RequestReload] that is yet to be taken up.
func AreReloadsAsked(txn *state.Txn, inputs []plan.Input) bool {
	return !slices.ContainsFunc(inputs, func(in plan.Input) bool { return !isReloadAsked(txn, in.Name) })
}
