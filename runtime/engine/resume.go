package engine

import (
	"slices"

	"tap/runtime/graph"
	"tap/runtime/incremental"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// resumeInputs restores each input's progress, and schedules the reads that are due.
func (s *session) resumeInputs(txn *state.Txn) error {
	s.noteLapses(txn)
	// Roots first, as a child's refresh may schedule its root's.
	for _, in := range slices.Backward(s.inputs) {
		if err := s.resume(txn, in); err != nil {
			return err
		}
	}
	for _, name := range loadAll[plan.TableName](txn, reloadsSpace) {
		forget(txn, reloadsSpace, entryName(name))
	}
	for _, r := range s.routes {
		// Rows that were written before their keys were remembered must come by again.
		if slices.ContainsFunc(r.targets, func(t *target) bool { return t.startsTracking }) {
			r.root.scheduleRefresh(txn, refresh{Again: true, Silent: s.Flow.Sync == graph.SyncCDC})
		}
	}
	return nil
}

// noteLapses marks the stored inputs that this plan leaves out.
func (s *session) noteLapses(txn *state.Txn) {
	for id := range txn.Scan(state.Named(inputsSpace), "", "") {
		if progress, _ := load[inputProgress](txn, inputsSpace, id); !progress.Lapsed && s.inputByID(id) == nil {
			progress.Lapsed = true
			save(txn, inputsSpace, id, progress)
		}
	}
}

func (s *session) resume(txn *state.Txn, in *input) error {
	var known bool
	in.inputProgress, known = load[inputProgress](txn, inputsSpace, in.ID)
	_, reload := load[plan.TableName](txn, reloadsSpace, entryName(in.Name))
	isNew := !known || in.table.isNew || in.Lapsed
	if known && !in.isRoot() && (isNew || in.Table.Sequential) && !slices.Equal(in.Key, in.Table.Key) {
		return s.needsReset("the key of %s has changed from %q to %q", in.Name, in.Key, in.Table.Key)
	}
	in.Key, in.Lapsed = in.Table.Key, false
	if in.reconciler != nil {
		_, moved := load[bool](txn, movedSpace, "")
		in.reconciler.Resume(in.Bookmark, moved)
		in.save(txn)
	} else {
		in.Compared = incremental.Progress{}
	}
	// A table that appears under a running only_cdc flow is all changes.
	appeared := s.progress.Started && in.Read.Pattern != "" && in.table.isNew
	silent := s.Flow.Sync == graph.SyncCDC && !appeared
	switch {
	case reload:
		in.Seeded = false
		in.scheduleRefresh(txn, refresh{Again: known})
	case in.Seeded:
		in.resumeFromSeed(txn)
	case isNew && silent && len(in.indexes) == 0:
		in.Loaded = true
		in.save(txn)
	case isNew:
		in.scheduleRefresh(txn, refresh{Silent: silent, Again: known})
	case in.hasMissedCascades() && (!silent || len(in.indexes) > 0):
		in.scheduleRefresh(txn, refresh{Silent: silent, Again: true})
	case in.Refresh != nil && in.Mode == plan.ByRereading && (in.Table.Sequential || in.Table.KeyDeclared || in.isKeyless()):
		// The read starts over, and no log tells of the rows that have gone since the first try.
		in.scheduleRefresh(txn, refresh{Again: true, Silent: in.Refresh.Silent, Poll: in.Refresh.Poll})
	case in.Refresh == nil && s.needsAnotherPass(in):
		in.schedulePass(txn)
	}
	return in.rematch(txn, known)
}

// resumeFromSeed goes on from a bookmark that the user has set. The rows before
// it are taken on trust, so no sweep may remove them.
func (in *input) resumeFromSeed(txn *state.Txn) {
	in.Seeded, in.Refresh = false, &refresh{Poll: in.Loaded}
	if in.reconciler != nil {
		in.Compared = incremental.Trusting(in.Bookmark)
	}
	in.save(txn)
	for _, t := range in.route.targets {
		t.Sweep = t.Sweep && !in.isRoot()
		t.save(txn)
	}
}

// isSeeded reports whether a table that feeds t goes on from a bookmark that the user has set.
func (s *session) isSeeded(txn *state.Txn, t *target) bool {
	return slices.ContainsFunc(t.rootsIn(s.plan), func(root plan.Input) bool {
		progress, _ := load[inputProgress](txn, inputsSpace, root.ID)
		return progress.Seeded && progress.Bookmark != nil
	})
}

// needsAnotherPass reports whether a loaded input with no log is read first:
// for a new pass, or because the last one may have stopped on a row that has
// since been mended in this table. A pass from a bookmark is always made, since
// an interrupted one may have left no trace.
func (s *session) needsAnotherPass(in *input) bool {
	root := in.route.root
	mayBeMended := s.progress.Incremental && s.recheckDue.Load() || !root.canRecheck() && root.Refresh != nil
	return in.Mode != plan.ByLog && mayBeMended || !s.Flow.FollowsChanges() && (s.progress.Complete || in.Mode.IsIncremental())
}
