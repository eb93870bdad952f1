package sqltarget

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
)

// Fitter has the methods of [connectors.Fitter] for any SQL database. It finds
// what a table lacks, and its Dialect spells that and runs it.
type Fitter struct{ Dialect Dialect }

// Dialect is one database's part in a fit.
type Dialect interface {
	// Describe gives the spec's table with its Links, or wraps ErrNoTable.
	Describe(ctx context.Context, spec connectors.TargetSpec) (Table, error)
	// Declare gives the columns that a new table would have, in the order of [NewColumns].
	Declare(ctx context.Context, spec connectors.TargetSpec) ([]Declared, error)
	// Create gives the statements that make a new table.
	Create(ctx context.Context, spec connectors.TargetSpec) ([]string, error)
	// Dependents lists what needs a column of the table.
	Dependents(ctx context.Context, table Table, column string) ([]Dependent, error)
	// HasValues reports whether a column is not null in some row.
	HasValues(ctx context.Context, table, column string) (bool, error)
	// Spell gives the transactions that make a change, or says why the server would not take them.
	Spell(ctx context.Context, r Reshape) ([][]string, error)
	// Run runs one of them.
	Run(ctx context.Context, table string, statements []string) error
}

// Declared is a column as a new table would have it.
type Declared struct {
	connectors.Column
	// SQL is its type as a definition spells it. Comment is for a database that sets one apart from that.
	SQL, Comment string
	// MixedKey and Origin are those of [Column].
	MixedKey bool
	Origin   Origin
	// The rest is for a [connectors.TargetSpec.Schema]. IsTailored means that the type is another for its sake.
	IsTailored bool
	// HasLabels means that it is an enum, and HasCollation that it compares as the source's column does.
	HasLabels, HasCollation bool
	// Bounded is the length to which an index has cut it, or zero.
	Bounded int64
}

// Dependent is something that needs a column.
type Dependent struct {
	// Name is such as "the view totals", or is that of an index.
	Name string
	// Index means that it goes when the column is dropped. Anything else keeps that from being done.
	Index bool
	// FixesType means that it also keeps the column from changing its type.
	FixesType bool
}

// Reshape is what is done to a table in one call: Before, then the rows of any stand-in, and then After.
type Reshape struct {
	Table         Table
	Spec          connectors.TargetSpec
	Before, After Alteration
	// StandIn, unless empty, has the rows that replace the table's. Copied names its columns.
	StandIn string
	Copied  []string
}

// Alteration is changes to a table's definition, in an order in which they can be made.
type Alteration struct {
	DropKeys    []Index
	DropIndexes []string
	Drop        []string
	Add         []Declared
	// Relax has the columns that may be null from now on.
	Relax []Column
	// Convert has those that get another type and keep their values. Those of Retype need not keep them.
	Convert, Retype []Conversion
	// AddKey, unless empty, is PRIMARY KEY or UNIQUE. Key then has the key's columns as they are to be.
	AddKey string
	Key    []Conversion
}

// Conversion gives a column another type. From is zero for one that is only now added.
type Conversion struct {
	From Column
	To   Declared
}

// IsEmpty reports whether it changes nothing.
func (a Alteration) IsEmpty() bool {
	return len(a.DropKeys)+len(a.Drop)+len(a.Add)+len(a.Relax)+len(a.Convert)+len(a.Retype)+len(a.AddKey) == 0
}

// CopyRows is the statement that fills the table from its stand-in.
func (r Reshape) CopyRows(quote func(string) string, table, standIn string) string {
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s", table, List(r.Copied, ", ", quote), standIn)
}

// PlanFit implements [connectors.Fitter].
func (f Fitter) PlanFit(ctx context.Context, fit connectors.Fit) (connectors.FitPlan, error) {
	table, err := f.Dialect.Describe(ctx, fit.Spec)
	if errors.Is(err, connectors.ErrNoTable) {
		return f.planNew(ctx, fit.Spec)
	} else if err != nil {
		return connectors.FitPlan{}, err
	}
	d, err := f.compare(ctx, table, fit)
	if err != nil {
		return connectors.FitPlan{}, err
	}
	var transactions [][]string
	if d.NeedsStandIn && !fit.Spec.Table.Open {
		standIn := fit.Spec
		standIn.Table.Name = d.end.StandIn
		created, err := f.Dialect.Create(ctx, standIn)
		if err != nil {
			return connectors.FitPlan{}, err
		}
		transactions = append(transactions, created)
	}
	for _, r := range []Reshape{d.begin, d.end} {
		spelled, err := f.spell(ctx, r)
		if err != nil {
			return connectors.FitPlan{}, err
		}
		transactions = append(transactions, spelled...)
	}
	d.Statements = slices.Concat(transactions...)
	return d.FitPlan, nil
}

func (f Fitter) planNew(ctx context.Context, spec connectors.TargetSpec) (plan connectors.FitPlan, err error) {
	plan.Creates = true
	if spec.Table.Open {
		plan.Notes = []string{"the rows have no schema, so the table takes its columns from their values"}
		return plan, nil
	}
	plan.Statements, err = f.Dialect.Create(ctx, spec)
	return plan, err
}

// BeginFit implements [connectors.Fitter].
func (f Fitter) BeginFit(ctx context.Context, fit connectors.Fit) error {
	return f.apply(ctx, fit, func(d *difference) Reshape { return d.begin })
}

// EndFit implements [connectors.Fitter].
func (f Fitter) EndFit(ctx context.Context, fit connectors.Fit) error {
	if fit.StandIn != "" && fit.Spec.Table.Open {
		spec := fit.Spec
		spec.Table.Name = fit.StandIn
		standIn, err := f.Dialect.Describe(ctx, spec)
		if err != nil {
			return err
		}
		fit.Spec.Table.Columns = standIn.fields(spec)
	}
	return f.apply(ctx, fit, func(d *difference) Reshape { return d.end })
}

// fields gives those that the columns of a table for rows with no schema were made for.
func (t Table) fields(spec connectors.TargetSpec) []connectors.Column {
	fields := make([]connectors.Column, len(t.Columns))
	for i, column := range t.Columns {
		field, planned := t.source(spec, column)
		switch {
		case column.MixedKey:
			field = connectors.Widest(column.Name, connectors.KindAny)
		case column.Origin.IsOwn() && !column.Origin.Planned:
			field = connectors.Widest(column.Name, column.Origin.Kind)
		case !planned || column.Origin.IsOwn() && field.Kind != column.Origin.Kind:
			field = column.Column
		}
		field.Nullable = column.Nullable
		fields[i] = field
	}
	return fields
}

func (f Fitter) apply(ctx context.Context, fit connectors.Fit, part func(*difference) Reshape) error {
	table, err := f.Dialect.Describe(ctx, fit.Spec)
	if err != nil {
		return err
	}
	d, err := f.compare(ctx, table, fit)
	if err != nil {
		return err
	}
	if d.NeedsStandIn && fit.StandIn == "" {
		return fmt.Errorf("table %q cannot be fitted without a stand-in", table.Name)
	}
	transactions, err := f.spell(ctx, part(d))
	if err != nil {
		return err
	}
	for _, statements := range transactions {
		if err := f.Dialect.Run(ctx, table.Name, statements); err != nil {
			return fmt.Errorf("fit table %s: %w", table.Name, err)
		}
	}
	return nil
}

func (f Fitter) spell(ctx context.Context, r Reshape) ([][]string, error) {
	if r.Before.IsEmpty() && r.After.IsEmpty() && r.StandIn == "" {
		return nil, nil
	}
	transactions, err := f.Dialect.Spell(ctx, r)
	return slices.DeleteFunc(transactions, func(statements []string) bool { return len(statements) == 0 }), err
}
