package engine

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"tap/connectors"
	"tap/runtime/node"
	"tap/runtime/plan"
	"tap/runtime/removal"
	"tap/runtime/state"
)

// A pass over an input with no log may remove rows only once the guard believes
// it. Until then its refresh stays under way, which holds back the sweeps, Wait
// and the end of a full_sync. Where rows cannot be overwritten by key, the pass
// is staged in the state meanwhile, and the targets are not touched at all.

// sampleName changes with the table, as a sample outlasts the flow's definition.
func (in *input) sampleName() string { return in.ID + " " + in.Name.String() }

// hasRowsAtStake reports whether the targets may hold rows from an earlier read.
func (in *input) hasRowsAtStake() bool {
	known := in.route.removals.Knows(in.sampleName())
	return in.Loaded || slices.ContainsFunc(in.route.targets, func(t *target) bool { return !t.FoundEmpty && (known || !t.shared) })
}

// isRewritten reports whether the target is a file of plain rows that each pass writes anew.
func (t *target) isRewritten() bool {
	return t.appends != nil && t.Plain && !t.shared && slices.Equal(t.Modes, []plan.Mode{plan.ByRereading})
}

// awaitsPass reports whether an earlier run's rows can stay until the pass that
// replaces them is believed. A file that cannot be opened as it is must be cleared first.
func (t *target) awaitsPass(ctx context.Context) bool {
	if !t.isRewritten() {
		return false
	}
	_, err := t.sink.OpenTarget(ctx, t.Spec())
	return err == nil
}

// needsStaging reports whether a read from the beginning destroys the rows of the last one.
func (in *input) needsStaging() bool {
	rewrites := in.isRoot() && slices.ContainsFunc(in.route.targets, (*target).isRewritten)
	return in.Mode != plan.ByLog && (in.isKeyless() || rewrites) && in.hasRowsAtStake()
}

func (in *input) staged() state.Space { return state.Named(in.ID + "/staged") }

// sample notes the rows of a pass, and gives those that are to be applied now.
// A staged batch is stored under the count of rows before it, which commits with the pass's cursor.
func (in *input) sample(txn *state.Txn, units []unit) []unit {
	if in.Mode == plan.ByLog || len(units) == 0 {
		return units
	}
	place := in.Refresh.Sample.Rows
	for i := range units {
		if len(units[i].rows) > 0 {
			in.Refresh.Sample.Add(units[i].id)
		}
	}
	if !in.Refresh.Staged {
		return units
	}
	values := make([]connectors.Value, 0, 2*len(units))
	for _, u := range units {
		values = append(values, connectors.Array(u.key), connectors.Object(u.rows[0].Record))
	}
	txn.Set(in.staged(), "", strconv.FormatInt(place, 10), state.Pack(values...))
	return nil
}

func (in *input) unstage(txn *state.Txn, place int64) []unit {
	values, found := txn.GetValues(in.staged(), "", strconv.FormatInt(place, 10), connectors.KindArray, connectors.KindObject)
	if !found {
		txn.Fail(errors.New("a staged batch is missing"))
	}
	var units []unit
	for pair := range slices.Chunk(values, 2) {
		key := connectors.Key(pair[0].Array())
		units = append(units, unit{
			id: key.ID(), key: key, rows: []node.Row{{Record: pair[1].Object()}}, event: node.Event{Op: connectors.OpRead, Table: in.Name.Table},
		})
	}
	return units
}

// believe judges a pass that has ended. One that is doubted is scheduled again.
func (c *chunk) believe(ctx context.Context) (bool, error) {
	in, guard := c.in, c.removals
	name, pass := in.sampleName(), in.Refresh
	switch {
	case in.Mode == plan.ByLog:
	case !pass.FromStart && !pass.Staged && !c.whole:
		guard.Extend(name, pass.Sample)
	case !in.hasRowsAtStake():
		guard.Accept(name, pass.Sample)
	case !c.judge(pass.Sample):
		return false, c.readAgain(ctx)
	}
	return true, nil
}

// judge reports whether the guard believes that a table has only the rows of a sample.
func (c *chunk) judge(rows removal.Sample) bool {
	verdict := c.removals.Judge(c.in.sampleName(), rows, time.Now())
	switch verdict {
	case removal.Doubted:
		c.Log.Warn("most of the table's rows are missing, and are kept until later passes agree", "table", c.in.Name, "rows_read", rows.Rows)
	case removal.Confirmed:
		c.Log.Warn("later passes agree that most of the table's rows are gone", "table", c.in.Name, "rows_read", rows.Rows)
	}
	return verdict != removal.Doubted
}

// readAgain starts a pass over. A stream goes back to the state that it began with.
func (c *chunk) readAgain(ctx context.Context) error {
	in, b := c.in, c.begin()
	b.txn.Clear(in.staged())
	if in.Refresh.FromStart {
		in.scheduleRefresh(b.txn, refresh{Again: true, Silent: in.Refresh.Silent, Poll: in.Refresh.Poll})
		return c.submit(ctx, b)
	}
	if in.Refresh.Staged {
		in.Refresh = &refresh{Poll: in.Refresh.Poll}
	}
	in.Bookmark, in.pass = c.firstBookmark, nil
	in.save(b.txn)
	return c.submit(ctx, b)
}

// applyStaged makes the pass that was put off: it removes the earlier rows, and writes the staged ones.
func (c *chunk) applyStaged(ctx context.Context) error {
	in, bookmark := c.in, c.in.Bookmark
	rows := in.Refresh.Sample.Rows
	in.Refresh = &refresh{Again: true, Silent: in.Refresh.Silent, Poll: in.Refresh.Poll, Staged: true}
	in.Bookmark = nil
	if err := c.makeRoom(ctx, in); err != nil {
		return err
	}
	in.Bookmark = bookmark
	for place := int64(0); place < rows; {
		b := c.begin()
		b.isLoad = !in.Refresh.Poll
		units := in.unstage(b.txn, place)
		place += int64(len(units))
		if err := c.process(ctx, b, units); err != nil {
			return err
		}
		if err := c.submit(ctx, b); err != nil {
			return err
		}
	}
	return nil
}
