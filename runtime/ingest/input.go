package ingest

import (
	"encoding/json"
	"slices"
	"time"

	"tap/connectors"
	"tap/connectors/singer/protocol"
	"tap/runtime/dataflow"
	"tap/runtime/deadletter"
	"tap/runtime/graph"
	"tap/runtime/incremental"
	"tap/runtime/meter"
	"tap/runtime/node"
	"tap/runtime/plan"
	"tap/runtime/removal"
	"tap/runtime/state"
)

// notEstimated marks a load whose source has not been asked for a count yet.
const notEstimated = -1

type inputProgress struct {
	// Loaded means that the first snapshot is done, or that none was needed.
	Loaded   bool      `json:"loaded,omitempty"`
	Snapshot *snapshot `json:"refresh,omitempty"`
	// Rows counts the rows that the latest load has read.
	Rows int64 `json:"rows,omitempty"`
	// Key is the table's key, by which a lookup's rows are stored.
	Key []string `json:"key,omitempty"`
	// Matched is how the rows read so far were compared.
	Matched plan.Matching `json:"matched,omitzero"`
	// Lapsed means that the flow has run without the input, which so missed changes.
	Lapsed bool `json:"lapsed,omitempty"`
	// Version is that of the table when it was last read, where its source has one.
	Version string `json:"version,omitempty"`
	// Bookmark is where an incremental input goes on, and Marks says whose it is.
	Bookmark json.RawMessage `json:"bookmark,omitempty"`
	Marks    plan.TableName  `json:"marks,omitzero"`
	// Compared is how far a table that is read by key has been checked for late commits and deletes.
	Compared incremental.Progress `json:"compared,omitzero"`
	// Opaque means that the bookmark is a streamer's state.
	Opaque bool `json:"opaque,omitempty"`
	// Seeded means that the user has just set the bookmark.
	Seeded bool `json:"seeded,omitempty"`
}

// snapshot is a read of a table that is due or under way.
type snapshot struct {
	// Ranges is what a scan has yet to read, and nil before its first chunk.
	Ranges []Range `json:"ranges,omitempty"`
	// Silent means that rows go into the state, but not into the targets.
	Silent bool `json:"silent,omitempty"`
	// Again means that the flow may hold rows that are gone from the table.
	Again bool `json:"again,omitempty"`
	// Poll means that this is a routine pass over a table that has no log.
	Poll bool `json:"poll,omitempty"`
	// FromStart means that the pass began with no bookmark, and Sample has the rows that it has read.
	FromStart bool           `json:"from_start,omitempty"`
	Sample    removal.Sample `json:"sample,omitzero"`
	// Staged means that those rows wait in the state until the pass is believed.
	Staged bool `json:"staged,omitempty"`
}

// route is what the inputs of one [plan.Route] share.
type route struct {
	*plan.Route
	root    *Input
	inputs  []*Input
	targets Targets
}

// Input is a table as one route or lookup reads it, and the flow's progress in it.
type Input struct {
	*Reader
	inputProgress
	config *Config
	route  *route
	// parent is the input whose rows look this one up, and nil for a root. children are those below it at any depth.
	parent   *Input
	children []*Input
	group    *readGroup
	// follows means that a later input of the group has shared its latest load, and counts that.
	follows bool
	// node is where the input's changes enter the dataflow, and indexes is where that keeps state for them.
	node    *dataflow.Source
	indexes []dataflow.Index
	// log is nil unless the input follows that source's log.
	log *source
	// overtaken has the IDs that the log has changed since a read began, where that matters; see [Input.readExactly].
	overtaken map[string]bool
	// place is the input's number in the order of loading.
	place int

	// seen has the IDs that have come by since a repeated snapshot began.
	seen      state.Space
	chunkRows int
	// estimate is the source's count of the rows to load, or zero if it has none.
	estimate int64
	// pass is the pass by key that is under way.
	pass       *Pass
	repeats    repeatFilter
	reconciler *incremental.Reconciler
	nextPoll   time.Time
	// notBefore puts off the snapshot of a table that is still being written.
	notBefore time.Time
	// attempts is given to every row of a pass that stands in for a retry.
	attempts int
}

func (in *Input) isRoot() bool { return in.route.root == in }

func (in *Input) isChangesOnly() bool { return in.config.Flow.Sync == graph.SyncCDC }

// hasCascades reports whether the table's log may leave out what foreign keys do.
func (in *Input) hasCascades() bool { return in.log != nil && in.log.cascades != nil }

func (in *Input) hasSnapshot() bool { return in.Snapshot != nil }

func (in *Input) isLoading() bool { return in.Snapshot != nil && !in.Snapshot.Poll }

// isPolled reports whether the input is read again and again, for want of a log.
func (in *Input) isPolled() bool { return in.Mode != plan.ByLog && in.config.Flow.FollowsChanges() }

func (in *Input) isDue() bool { return !time.Now().Before(in.nextPoll) }

func (in *Input) isWaiting() bool {
	now := time.Now()
	return now.Before(in.notBefore) || now.Before(in.config.Removals.Due(in.sampleName()))
}

// keepsDeleted reports whether the targets have rows that the source has deleted, as a replication key leaves them.
func (in *Input) keepsDeleted() bool {
	method := in.Stream.Method
	return in.Mode.IsIncremental() && !in.isKeyless() && !in.Stream.DetectDeletes && method != graph.MethodLogBased && method != graph.MethodFullTable && !in.isLoading()
}

// HasState reports whether the input needs more of the store than its progress.
func (in *Input) HasState() bool {
	return len(in.indexes) > 0 || in.Stream.DetectDeletes || in.hasCascades() && in.log.cascades.IsChild(in.Name.Table)
}

// IsLoadedFile reports whether the input is a file that has been read to its end.
func (in *Input) IsLoadedFile() bool { return in.isFile() && in.Loaded }

func (in *Input) save(txn *state.Txn) {
	if in.Mode.IsIncremental() {
		in.Marks, in.Opaque = in.Name, in.Mode == plan.ByStream
	}
	state.Save(txn, inputsSpace, in.ID, in.inputProgress)
	// With no stored roots to rebuild, a join must wait for a child's later reads too.
	in.node.SetLoaded(in.Loaded && (in.Snapshot == nil || in.route.Live || in.isRoot()))
	in.report()
}

func (in *Input) report() { in.config.Meter.SetTable(in.place, in.progress()) }

func (in *Input) progress() meter.TableProgress {
	progress := meter.TableProgress{Name: in.Name.String(), Step: in.Step, Read: in.Rows, Loaded: !in.isLoading(), Shared: in.follows}
	if progress.Loaded {
		progress.Estimate = in.Rows
	} else if in.estimate > 0 {
		progress.Estimate = max(in.estimate, in.Rows)
	}
	return progress
}

// adapt fits changes from a log or a stream to what this input asked for.
func (in *Input) adapt(changes []dataflow.Change) {
	viewed := in.table.Fields != nil
	for i := range changes {
		c := &changes[i]
		if viewed && !c.IsDelete() {
			c.Rows, c.Event.Before = []node.Row{{Record: in.table.view(c.Rows[0].Record)}}, in.table.view(c.Event.Before)
		}
		if !in.Read.PreImage {
			c.Event.Before = connectors.Record{}
		} else if c.Event.Before.Names != nil {
			c.Event.Before = protocol.OmitFields(c.Event.Before, in.Stream.Unselected)
		}
		if !in.Read.ChangedOnly || viewed {
			c.Changed = nil
		}
	}
}

// put hands changes to the dataflow, for the batch of txn.
func (in *Input) put(txn *state.Txn, changes []dataflow.Change) {
	if len(changes) == 0 {
		return
	}
	marks := in.marksRows()
	for i := range changes {
		c := &changes[i]
		if marks {
			txn.Set(in.seen, "", c.ID, nil)
		}
		// A retry cannot read a row whose declared key has a null, and fails on it. So its delete cancels the retry.
		if in.Table.KeyDeclared && c.IsDelete() && c.Key.HasNull() {
			deadletter.RemoveRetry(txn, deadletter.Rejected, in.ID, c.ID)
		}
	}
	in.node.Put(changes)
}

// marksRows reports whether the snapshot under way may end in a sweep of the
// state. A stream says only at its end whether it has sent every row.
func (in *Input) marksRows() bool {
	isPurged := in.isKeyless() && in.isRoot()
	return in.Snapshot != nil && (in.Snapshot.Again || in.Mode == plan.ByStream) && len(in.indexes) > 0 && !isPurged
}

// schedule starts a snapshot over: the table is read in chunks, and what did not come by is then removed.
func (in *Input) schedule(txn *state.Txn, next snapshot) {
	if in.Snapshot != nil {
		next.Silent, next.Poll = next.Silent && in.Snapshot.Silent, next.Poll && in.Snapshot.Poll
	}
	next.FromStart = in.Mode != plan.ByLog
	in.Snapshot, in.Bookmark, in.pass, in.repeats = &next, nil, nil, repeatFilter{}
	if in.reconciler != nil {
		in.reconciler.Restart(txn, next.Again)
	}
	if !next.Poll {
		in.Rows, in.estimate = 0, notEstimated
	}
	in.save(txn)
	if !next.Again {
		return
	}
	txn.Clear(in.seen)
	if in.isKeyless() || in.Table.Sequential {
		// Its dead letters cannot be read by key, and this read brings back those that still exist.
		in.config.DeadLetters.RemoveLetters(txn, in.ID)
	}
	if in.isRoot() {
		in.route.targets.BeginSweep(txn, next.Poll)
	} else if !in.route.Live {
		// With no stored roots to rebuild, a child's change needs them read again.
		in.parent.schedule(txn, next)
	}
}

// schedulePoll asks for a pass that brings a loaded input up to date.
func (in *Input) schedulePoll(txn *state.Txn) {
	if in.Mode.IsIncremental() {
		// It goes on from the bookmark, so there is nothing to store until that moves.
		in.Snapshot = &snapshot{Poll: true}
	} else {
		in.schedule(txn, snapshot{Poll: true, Again: true})
	}
}

// Reread has the table read again. Under only_cdc() that fills only the state.
func (in *Input) Reread(txn *state.Txn) {
	in.schedule(txn, snapshot{Again: true, Silent: in.isChangesOnly()})
}

// RestartSnapshot is Reread for one whose marks are lost. A poll stays a poll.
func (in *Input) RestartSnapshot(txn *state.Txn) {
	in.schedule(txn, snapshot{Again: true, Silent: in.isChangesOnly(), Poll: in.Snapshot != nil})
}

// Rewrite has every row written again, and reports whether those that the source has deleted are to stay.
func (in *Input) Rewrite(txn *state.Txn) (keepsDeleted bool) {
	keepsDeleted = in.keepsDeleted()
	in.schedule(txn, snapshot{Again: !keepsDeleted, Poll: keepsDeleted})
	return keepsDeleted
}

// ListKeys has every row's key come by the targets. That read writes the rows too
// if it would otherwise move a bookmark past them, or lose dead letters.
func (in *Input) ListKeys(txn *state.Txn) {
	in.schedule(txn, snapshot{Silent: in.Mode == plan.ByLog && in.config.DeadLetters.Count() == 0 || in.isChangesOnly()})
}

// LoadAfresh makes a first load of the whole route, but keeps the place in the logs.
func (in *Input) LoadAfresh(txn *state.Txn) {
	for _, other := range in.route.inputs {
		other.inputProgress = inputProgress{Key: other.Key, Matched: other.Matched}
		other.schedule(txn, snapshot{})
	}
}

// Forget comes before the input resumes, and has it loaded again over what its operators and targets still hold.
func (in *Input) Forget(txn *state.Txn) {
	if txn.Has(inputsSpace, "", in.ID) {
		state.Save(txn, inputsSpace, in.ID, inputProgress{Lapsed: true, Key: in.Table.Key, Matched: in.Matching})
	}
}

// resume restores the input's progress, and schedules any read that is due.
func (in *Input) resume(txn *state.Txn, past Past) error {
	var known bool
	in.inputProgress, known = state.Load[inputProgress](txn, inputsSpace, in.ID)
	isNew := !known || in.table.isNew || in.Lapsed
	if known && !in.isRoot() && (isNew || in.Table.Sequential) && !slices.Equal(in.Key, in.Table.Key) {
		return in.config.Flow.NeedsReset("the key of %s has changed from %q to %q", in.Name, in.Key, in.Table.Key)
	}
	in.Key, in.Lapsed = in.Table.Key, false
	if in.reconciler != nil {
		in.reconciler.Resume(in.Bookmark, past.Moved)
	} else {
		in.Compared = incremental.Progress{}
	}
	// A table that appears under a running only_cdc flow is all changes.
	appeared := past.Started && in.Read.Pattern != "" && in.table.isNew
	silent := in.isChangesOnly() && !appeared
	switch {
	case isReloadAsked(txn, in.Name):
		in.Seeded = false
		in.schedule(txn, snapshot{Again: known})
	case in.Seeded:
		in.resumeFromSeed(txn)
	case isNew && silent && len(in.indexes) == 0:
		in.Loaded = true
	case isNew:
		in.schedule(txn, snapshot{Silent: silent, Again: known})
	case in.hasCascades() && in.log.cascades.NeedsReload(in.Name.Table) && (!silent || len(in.indexes) > 0):
		in.schedule(txn, snapshot{Silent: silent, Again: true})
	case in.Snapshot != nil && in.Mode == plan.ByRereading && (in.Table.Sequential || in.Table.KeyDeclared || in.isKeyless()):
		// The read starts over, and no log tells of the rows that have gone since the first try.
		in.schedule(txn, snapshot{Again: true, Silent: in.Snapshot.Silent, Poll: in.Snapshot.Poll})
	case in.Snapshot == nil && in.needsAnotherPass(past):
		in.schedulePoll(txn)
	}
	if known {
		in.rematch(txn)
	}
	in.Matched = in.Matching
	in.save(txn)
	return nil
}

// resumeFromSeed goes on from a bookmark that the user has set. The rows before
// it are taken on trust, so no sweep may remove them.
func (in *Input) resumeFromSeed(txn *state.Txn) {
	in.Seeded, in.Snapshot = false, &snapshot{Poll: in.Loaded}
	if in.reconciler != nil {
		in.Compared = incremental.Trusting(in.Bookmark)
	}
	if in.isRoot() {
		in.route.targets.CancelSweep(txn)
	}
}

// needsAnotherPass reports whether a loaded input with no log is read first:
// for a new pass, or because the last one may have stopped on a row that has
// since been mended in this table. A pass from a bookmark is always made, since
// an interrupted one may have left no trace.
func (in *Input) needsAnotherPass(past Past) bool {
	root := in.route.root
	mayBeMended := past.Incremental && in.config.DeadLetters.IsRetryDue() || root.Retries == 0 && root.Snapshot != nil
	return in.Mode != plan.ByLog && mayBeMended || !in.config.Flow.FollowsChanges() && (past.Complete || in.Mode.IsIncremental())
}

// rematch reads the input again if its rows were compared otherwise than they now are.
func (in *Input) rematch(txn *state.Txn) {
	silent := in.isChangesOnly()
	switch {
	case in.Matched.Rule != in.Matching.Rule:
		in.config.Log.Info("the lookup now compares its keys otherwise, so its table is loaded again", "table", in.Name)
		in.node.Reset(txn, !silent)
		in.Loaded = false
		in.Reread(txn)
		if silent {
			in.parent.Reread(txn)
		}
	case in.Matched.Unpads != in.Matching.Unpads && (!silent || len(in.indexes) > 0):
		in.config.Log.Info("a filter now treats the padding of char columns otherwise, so the table is loaded again", "table", in.Name)
		keepsDeleted := in.keepsDeleted()
		in.schedule(txn, snapshot{Again: !keepsDeleted, Poll: keepsDeleted, Silent: silent})
	}
}
