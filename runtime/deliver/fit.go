package deliver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// A table that the flow owns is fitted to a new definition in two steps. When it is opened, it gets
// the changes that lose nothing. When its rows have been written again, it gets the agreed ones.
//
// Rows of another key or type cannot be written among the old ones. The session then writes a stand-in in
// the table's place, changes and all, and at the end of the load the sink moves its rows over at once.
// The ledger names a stand-in before it is made, so that one which no progress refers to is always dropped.

// fitting is what is left to do of a fit. It is a part of a target's stored progress.
type fitting struct {
	Agreed []string `json:"agreed,omitempty"`
	// StandsIn means that the rows go to a stand-in, and Memo is its [connectors.Memoizer.Memo].
	StandsIn bool   `json:"stands_in,omitempty"`
	Memo     []byte `json:"memo,omitempty"`
}

// ErrFitted says that a table has taken its new form, in which the next session must open it.
var ErrFitted = errors.New("the table has been fitted to the flow")

// IsFitting reports whether a table waits for the end of a load to take its new form.
func (g Group) IsFitting() bool { return slices.ContainsFunc(g, (*Target).isFitting) }

func (t *Target) isFitting() bool { return t.Fitting.StandsIn || len(t.Fitting.Agreed) > 0 }

// written names the table that takes the writes.
func (t *Target) written() string {
	if t.Fitting.StandsIn {
		return connectors.StandInName(t.Name.Table)
	}
	return t.Name.Table
}

func (t *Target) wantedFit() connectors.Fit {
	fit := connectors.Fit{Spec: t.entry.Complete(t.Spec(), false), FormerKey: t.entry.Key, Agreed: t.Fitting.Agreed, Revised: t.feed.Revised}
	if t.Fitting.StandsIn {
		fit.StandIn = t.written()
	}
	return fit
}

// fit comes before the table is opened.
func (t *Target) fit(ctx context.Context, txn *state.Txn) error {
	fitter, fits := t.sink.(connectors.Fitter)
	if !fits {
		return nil
	}
	// Columns that the source has renamed are renamed when the table is opened, and so must not be added.
	isReset := !t.resumes && t.wasOwned && len(t.entry.Renamed) == 0
	var err error
	switch {
	case t.footprint.Shared() && t.Fitting.StandsIn:
		return connectors.WithRemedy(errors.New("the flow was replacing the table's rows, and the table is no longer its own"),
			"stop and delete any other flow that writes it; then run: reset %s", t.config.Flow.Name)
	case t.footprint.Shared():
		t.Fitting = fitting{}
	case (t.feed.Revised || isReset) && (t.Created || t.Fitting.StandsIn):
		err = t.beginFit(ctx, txn, fitter)
	case t.Fitting.StandsIn:
		err = t.resumeStandIn(ctx, txn)
	}
	if err != nil {
		return err
	}
	if t.Fitting.StandsIn {
		t.footprint.standIn(txn, t.written())
		return nil
	}
	t.entry.Key = t.Table.Key
	if t.entry.HasStandIn {
		err = connectors.Drop(ctx, t.sink, connectors.StandInName(t.Name.Table))
		t.entry.HasStandIn = err != nil
	}
	return err
}

func (t *Target) beginFit(ctx context.Context, txn *state.Txn, fitter connectors.Fitter) error {
	if t.Fitting.StandsIn {
		// An earlier change was still under way, so the table has missed what the stand-in got.
		t.Created, t.needsAllRows = true, true
	} else if len(t.Alterations) > 0 {
		if err := t.openTable(ctx); err != nil {
			return err
		}
	}
	t.Fitting = fitting{Agreed: slices.Concat(t.Fitting.Agreed, t.feed.Agreed)}
	if t.IsJournal() {
		t.Fitting.Agreed = nil
	}
	fit := t.wantedFit()
	planned, err := planFit(ctx, fitter, fit, t.config.Flow, t.Target)
	if errors.As(err, new(connectors.RetypeError)) && !t.feed.Revised && t.feed.Agreed == nil {
		return nil // after a reset or a pass, nobody has been asked; the column stays, and takes the values that fit it
	} else if err != nil {
		return err
	}
	if planned.NeedsStandIn {
		t.config.Log.Info("the new rows are loaded beside the table, and replace its rows when all are there", "table", t.Name)
		return t.beginStandIn(ctx, txn)
	}
	if len(planned.Losses) == 0 {
		t.Fitting.Agreed = nil
	}
	if len(planned.Statements) == 0 {
		return nil
	}
	if probe := t.footprint.Probe; probe != nil {
		probe.Reopen(true)
	}
	t.config.Log.Info("fitting the table to the flow", "table", t.Name)
	return fitter.BeginFit(ctx, fit)
}

// planFit is the sink's plan, unless that would lose rows which no load brings back.
func planFit(ctx context.Context, fitter connectors.Fitter, fit connectors.Fit, flow graph.Flow, target *plan.Target) (connectors.FitPlan, error) {
	planned, err := fitter.PlanFit(ctx, fit)
	if err != nil || !planned.NeedsStandIn && !planned.Rekeys {
		return planned, err
	}
	switch {
	case target.IsJournal():
		err = errKeepsRows(fmt.Sprintf("mode=%q", target.Write.Mode))
	case !planned.NeedsStandIn:
	case flow.Sync == graph.SyncCDC:
		err = errKeepsRows("only_cdc()")
	case target.Write.OnDelete != graph.OnDeleteRemove:
		err = errKeepsRows(fmt.Sprintf("on_delete=%q", target.Write.OnDelete))
	}
	return planned, err
}

func errKeepsRows(option string) error {
	return connectors.WithRemedy(fmt.Errorf("another key, or a column of another type, takes a new load, and under %s the table has rows that no load brings back", option),
		"write to a new table")
}

// beginStandIn starts from an empty one, which is made when the table is opened.
func (t *Target) beginStandIn(ctx context.Context, txn *state.Txn) error {
	t.entry.HasStandIn = true
	if err := t.ownership.Save(); err != nil {
		return err
	}
	t.Fitting.StandsIn, t.Fitting.Memo = true, nil
	t.Created, t.handle, t.Alterations = false, nil, nil
	t.needsAllRows = t.resumes
	t.FoundEmpty, t.Sweep = true, false
	if !t.outbox.isEmpty() {
		t.outbox.clear(txn, [trays][]string{})
	}
	return connectors.Drop(ctx, t.sink, t.written())
}

// resumeStandIn starts over if the stand-in is not the one that the flow has progress in.
func (t *Target) resumeStandIn(ctx context.Context, txn *state.Txn) error {
	marking, marks := t.sink.(connectors.MarkingSink)
	if !marks || !t.Created {
		return nil
	}
	mark, err := marking.Mark(ctx, t.written())
	if err != nil || mark != "" && bytes.Contains(t.Fitting.Memo, []byte(mark)) {
		return err
	}
	return t.beginStandIn(ctx, txn)
}

// EndFit gives the table its new form, if it waits for one, and then returns [ErrFitted].
// Its load must be done and swept, and every batch must have committed.
func (t *Target) EndFit(ctx context.Context) error {
	fitter, fits := t.sink.(connectors.Fitter)
	if !fits || !t.isFitting() || !t.outbox.isEmpty() {
		return nil
	}
	if t.handle == nil {
		// No row has come to make the stand-in from. The fit ends with the first that does.
		if t.finished {
			return nil
		}
		t.finished = true
		return t.fault(connectors.Clear(ctx, t.sink, t.Name.Table))
	}
	if err := t.voidNotes(ctx, false); err != nil {
		return err
	}
	if err := fitter.EndFit(ctx, t.wantedFit()); err != nil {
		if t.Fitting.StandsIn || ctx.Err() != nil || connectors.IsTransient(err) || errors.Is(err, connectors.ErrLeaseLost) {
			return t.fault(err)
		}
		t.config.Log.Warn("the table has the right rows, but keeps the columns that were to be dropped or narrowed", "table", t.Name, "error", err)
	}
	t.config.Log.Info("the table has its new form", "table", t.Name)
	return cmp.Or(t.noteFitted(ctx), ErrFitted)
}

func (t *Target) noteFitted(ctx context.Context) error {
	t.entry.Key = t.Table.Key
	t.entry.Fields = slices.DeleteFunc(slices.Clone(t.entry.Fields), func(name string) bool {
		return slices.Contains(t.Fitting.Agreed, name) && connectors.ColumnIndex(t.Table.Columns, name) < 0
	})
	if t.Fitting.StandsIn && t.Table.Open {
		standIn, err := t.sink.Describe(ctx, t.written())
		if err != nil {
			return t.fault(err)
		}
		t.footprint.listFields()
		t.footprint.addFields(connectors.ColumnNames(standIn.Columns))
	}
	if err := t.ownership.Save(); err != nil {
		return err
	}
	t.Fitting, t.FoundEmpty = fitting{}, false
	err := t.config.Store.Update(func(txn *state.Txn) error {
		t.save(txn)
		return nil
	})
	if err != nil {
		return err
	}
	return t.config.Keep(ctx)
}
