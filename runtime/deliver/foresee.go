package deliver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
)

// Migration is what a new definition does to one target table.
type Migration struct {
	Table   string `json:"table"`
	Creates bool   `json:"creates,omitempty"`
	// Cleans says how a table that exists is emptied, if it is.
	Cleans graph.Existing `json:"cleans,omitempty"`
	// Statements are the DDL that the target gets, or words for the like in a target that has none.
	Statements []string `json:"statements,omitempty"`
	Losses     []Loss   `json:"losses,omitempty"`
	Rekeys     bool     `json:"rekeys,omitempty"`
	Notes      []string `json:"notes,omitempty"`
}

// Loss is what a migration takes from a column. Its Column goes into [Feed.Agreed].
type Loss = connectors.Loss

// Terms are those on which a flow is changed.
type Terms struct {
	// Resumes means that the flow has progress, and is not reset.
	Resumes bool
	// Agrees reports whether a column may be dropped, narrowed or given another type.
	Agrees func(column string) bool
}

// Foresee says what would be done to a table, and changes nothing. before is nil for one that is
// new to the flow. conns are the new definition's. An error means that the change cannot be made in place.
func Foresee(ctx context.Context, conns *plan.Connections, ledger Ledger, before, after *plan.Target, terms Terms) (Migration, error) {
	f := &forecast{Migration: Migration{Table: after.Name.String()}, Terms: terms, flow: conns.Flow(), before: before, after: after}
	err := f.make(ctx, conns, ledger)
	if err != nil {
		err = fmt.Errorf("%s: %w", after.Name, err)
	}
	return f.Migration, err
}

// forecast is a [Migration] in the making.
type forecast struct {
	Migration
	Terms
	flow          graph.Flow
	before, after *plan.Target
}

func (f *forecast) make(ctx context.Context, conns *plan.Connections, ledger Ledger) error {
	sink, err := conns.SinkOf(ctx, f.after)
	if err != nil {
		return err
	}
	entry, err := findEntry(ctx, conns, ledger, f.after.Name)
	if err != nil {
		return err
	}
	found, err := connectors.Inspect(ctx, sink, f.after.Name.Table)
	if err != nil {
		return err
	}
	if err := entry.checkMasks(f.flow, f.after, sink); err != nil && f.before != nil && !found.Empty {
		return err
	}
	f.Creates = !found.Exists
	if found.Exists && (!f.Resumes || entry == nil) {
		f.Cleans = f.after.Write.Existing
	}
	f.Rekeys = f.before != nil && found.Exists && !isSameKey(f.before.RowKey, f.after.RowKey)
	isOwned := entry != nil && entry.Owned && !f.after.Write.Shared
	fitter, fits := sink.(connectors.Fitter)
	rebuilder, rebuilds := sink.(connectors.Rebuilder)
	if f.Creates && f.after.Schema != nil {
		f.Notes = append(f.Notes, "its defaults, indexes and constraints are built after the load")
	}
	switch {
	case f.Creates && fits:
		return f.add(fitter.PlanFit(ctx, connectors.Fit{Spec: f.after.Spec()}))
	case f.Creates, f.Cleans == graph.CleanTable, f.Cleans == graph.CleanData && !isOwned:
	case f.Rekeys && f.after.IsJournal():
		return errKeepsRows(fmt.Sprintf("mode=%q", f.after.Write.Mode))
	case f.Rekeys && !isOwned && !connectors.HasTopics(sink):
		return connectors.WithRemedy(errors.New("the flow does not own the table, so it cannot give it another key"),
			"write to a new table; or remove the flow's rows, create a unique index on the new key, and use save(reset=True)")
	case isOwned && fits:
		return f.add(f.planFit(ctx, fitter, f.fit(entry)))
	case isOwned && rebuilds && f.before != nil && loadsEveryRow(f.flow, f.after):
		return f.describeRebuild(ctx, rebuilder, entry)
	case f.before != nil:
		f.describeRekeying(sink, isOwned)
		f.describeFields(sink, isOwned)
	}
	return nil
}

// findEntry is nil for a table that the flow has never set out to write.
func findEntry(ctx context.Context, conns *plan.Connections, ledger Ledger, table plan.TableName) (*Entry, error) {
	if ledger == nil {
		ledger = new(MemoryLedger)
	}
	ownership, err := LoadOwnership(ledger)
	if err != nil {
		return nil, err
	}
	ref, err := conns.Ref(ctx, table)
	return ownership.Find(ref), err
}

func isSameKey(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

func (f *forecast) add(planned connectors.FitPlan, err error) error {
	f.Statements, f.Losses, f.Rekeys = planned.Statements, planned.Losses, f.Rekeys || planned.Rekeys
	f.Notes = append(f.Notes, planned.Notes...)
	if planned.NeedsStandIn {
		f.Notes = append(f.Notes, fmt.Sprintf("every row is loaded into %s, which is dropped afterwards; readers see the old rows until then", connectors.StandInName(f.after.Name.Table)))
	}
	return err
}

// planFit also agrees to each retyping that the fit cannot do without. The definitions
// do not show one where the source has changed a type, or the table has missed an earlier change.
func (f *forecast) planFit(ctx context.Context, fitter connectors.Fitter, fit connectors.Fit) (connectors.FitPlan, error) {
	for {
		planned, err := planFit(ctx, fitter, fit, f.flow, f.after)
		needed, isNeeded := errors.AsType[connectors.RetypeError](err)
		if !isNeeded || !f.Agrees(needed.Column) || slices.Contains(fit.Agreed, needed.Column) {
			return planned, err
		}
		fit.Agreed = append(fit.Agreed, needed.Column)
	}
}

// fit agrees, if the terms do, to whatever befalls a field that the change has removed or given another type, and no other column.
func (f *forecast) fit(entry *Entry) connectors.Fit {
	fit := connectors.Fit{Spec: entry.Complete(f.after.Spec(), false), FormerKey: entry.Key, Revised: f.before != nil}
	if f.before == nil {
		return fit
	}
	if fit.FormerKey == nil {
		fit.FormerKey = f.before.Table.Key
	}
	if f.after.IsJournal() || f.after.Scripted && f.after.Table.Open { // a script may give any field any value
		return fit
	}
	for _, was := range f.before.Table.Columns {
		i := connectors.ColumnIndex(f.after.Table.Columns, was.Name)
		if i >= 0 {
			was.Nullable, was.Fields = f.after.Table.Columns[i].Nullable, f.after.Table.Columns[i].Fields
		}
		if (i < 0 || !was.Equal(f.after.Table.Columns[i])) && f.Agrees(was.Name) {
			fit.Agreed = append(fit.Agreed, was.Name)
		}
	}
	return fit
}

func (f *forecast) describeRekeying(sink connectors.Sink, isOwned bool) {
	_, appends := sink.(connectors.AppendOnlySink)
	if f.Rekeys && appends {
		f.Statements = append(f.Statements, fmt.Sprintf("start the output again, with the key %q", f.after.RowKey))
	} else if f.Rekeys && !isOwned {
		f.Statements = append(f.Statements, fmt.Sprintf("remove the flow's rows, and then write every row under the key %q", f.after.RowKey))
	} else if f.Rekeys {
		f.Statements = append(f.Statements, fmt.Sprintf("write every row under the key %q, and then remove those of the old key", f.after.RowKey))
		f.Notes = append(f.Notes, "until the load is done, readers see the old rows and the new ones together")
	}
}

// describeFields is for a table that is not fitted, as it is somebody else's or has no columns to fit.
func (f *forecast) describeFields(sink connectors.Sink, isOwned bool) {
	_, appends := sink.(connectors.AppendOnlySink)
	before, after := f.before.Table.Columns, f.after.Table.Columns
	for _, column := range after {
		if connectors.ColumnIndex(before, column.Name) < 0 && (isOwned || !connectors.IsTabular(sink)) {
			f.Statements = append(f.Statements, fmt.Sprintf("add the field %q", column.Name))
		}
	}
	for _, column := range before {
		switch {
		case connectors.ColumnIndex(after, column.Name) >= 0 || f.after.Scripted:
		case appends || f.after.IsJournal():
			f.Notes = append(f.Notes, fmt.Sprintf("new rows lack the field %q", column.Name))
		case connectors.IsTabular(sink):
			f.Notes = append(f.Notes, fmt.Sprintf("the flow does not own the table, so column %q stays, and is set to null in the flow's rows", column.Name))
		default:
			f.Statements = append(f.Statements, fmt.Sprintf("remove the field %q", column.Name))
			f.Losses = append(f.Losses, Loss{Column: column.Name, What: "dropped", Required: true})
		}
	}
}
