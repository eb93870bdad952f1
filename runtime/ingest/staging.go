package ingest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/plan"
	"tap/runtime/removal"
	"tap/runtime/state"
)

// A pass over an input with no log may remove rows only once the removal guard
// believes it. Until then its snapshot stays under way, which holds back the sweeps,
// Wait and the end of a full_sync. Where rows cannot be overwritten by key, the pass
// is staged in the state meanwhile, and the targets are not touched at all.

// sampleName changes with the table, as a sample outlasts the flow's definition.
func (in *Input) sampleName() string { return in.ID + " " + in.Name.String() }

// hasRowsAtStake reports whether the targets may hold rows from an earlier read.
func (c *chunk) hasRowsAtStake() bool {
	in := c.in
	return in.Loaded || in.route.targets.MayHaveRows(in.config.Removals.Knows(in.sampleName()))
}

// needsStaging reports whether a read from the beginning destroys the rows of the last one.
func (c *chunk) needsStaging() bool {
	in := c.in
	return in.Mode != plan.ByLog && (in.isKeyless() || in.isRoot() && in.route.targets.IsRewritten()) && c.hasRowsAtStake()
}

func (c *chunk) staged() state.Space { return state.Named(c.in.ID + "/staged") }

// sample notes the rows of a pass, and gives those that are to be applied now.
// A staged batch is stored under the count of rows before it, which commits with the pass's cursor.
func (c *chunk) sample(txn *state.Txn, changes []dataflow.Change) []dataflow.Change {
	in := c.in
	if in.Mode == plan.ByLog || len(changes) == 0 {
		return changes
	}
	place := in.Snapshot.Sample.Rows
	for i := range changes {
		if !changes[i].IsDelete() {
			in.Snapshot.Sample.Add(changes[i].ID)
		}
	}
	if !in.Snapshot.Staged {
		return changes
	}
	values := make([]connectors.Value, 0, 2*len(changes))
	for _, change := range changes {
		values = append(values, connectors.Array(change.Key), connectors.Object(change.Rows[0].Record))
	}
	txn.Set(c.staged(), "", strconv.FormatInt(place, 10), state.Pack(values...))
	return nil
}

// believe judges a pass that has ended.
func (c *chunk) believe() bool {
	in := c.in
	pass := in.Snapshot
	switch {
	case in.Mode == plan.ByLog:
	case !pass.FromStart && !pass.Staged && !c.whole:
		in.config.Removals.Extend(in.sampleName(), pass.Sample)
	case !c.hasRowsAtStake():
		in.config.Removals.Accept(in.sampleName(), pass.Sample)
	default:
		return c.judge(pass.Sample)
	}
	return true
}

// judge reports whether the guard believes that a table has only the rows of a sample.
func (c *chunk) judge(rows removal.Sample) bool {
	in := c.in
	verdict := in.config.Removals.Judge(in.sampleName(), rows, time.Now())
	switch verdict {
	case removal.Doubted:
		in.Log.Warn("most of the table's rows are missing, and are kept until later passes agree", "rows_read", rows.Rows)
	case removal.Confirmed:
		in.Log.Warn("later passes agree that most of the table's rows are gone", "rows_read", rows.Rows)
	}
	return verdict != removal.Doubted
}

// readAgain starts a doubted pass over. A stream goes back to the state that it began with.
func (c *chunk) readAgain(ctx context.Context) error {
	in := c.in
	b, doubted := c.begin(), in.Snapshot
	b.Txn.Clear(c.staged())
	if doubted.FromStart {
		in.schedule(b.Txn, snapshot{Again: true, Silent: doubted.Silent, Poll: doubted.Poll})
		return c.submit(ctx, b)
	}
	if doubted.Staged {
		in.Snapshot = &snapshot{Poll: doubted.Poll}
	}
	in.Bookmark, in.pass = c.firstBookmark, nil
	in.save(b.Txn)
	return c.submit(ctx, b)
}

// applyStaged makes the pass that was put off: it removes the earlier rows, and writes the staged ones.
func (c *chunk) applyStaged(ctx context.Context) error {
	in := c.in
	rows := in.Snapshot.Sample.Rows
	in.Snapshot = &snapshot{Again: true, Silent: in.Snapshot.Silent, Poll: in.Snapshot.Poll, Staged: true}
	if err := c.makeRoom(ctx); err != nil {
		return err
	}
	for place := int64(0); place < rows; {
		b := c.begin()
		changes := c.unstage(b.Txn, place)
		place += int64(len(changes))
		c.putSnapshot(b, changes)
		if err := c.submit(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

func (c *chunk) unstage(txn *state.Txn, place int64) (changes []dataflow.Change) {
	values, found := txn.GetValues(c.staged(), "", strconv.FormatInt(place, 10), connectors.KindArray, connectors.KindObject)
	if !found {
		txn.Fail(errors.New("a staged batch is missing"))
	}
	for pair := range slices.Chunk(values, 2) {
		change := dataflow.Upsert(pair[0].Array(), pair[1].Object())
		change.Event.Op = connectors.OpRead
		changes = append(changes, change)
	}
	return changes
}
