package sqltarget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

// difference is what lies between a table and a [connectors.Fit].
//
// With no stand-in, begin has the changes that lose nothing, and end has the agreed ones.
// With one, the table is left as it is until the end.
type difference struct {
	connectors.FitPlan
	begin, end Reshape

	dialect Dialect
	table   Table
	fit     connectors.Fit
	// early is made before the rows are written, and late after that.
	early, late Alteration
}

func (f Fitter) compare(ctx context.Context, table Table, fit connectors.Fit) (*difference, error) {
	spec := fit.Spec
	if spec.Memo != nil && table.Mark != "" && !slices.Equal(spec.Memo, table.Memo()) {
		return nil, fmt.Errorf("table %q was dropped and made again: %w", table.Name, connectors.ErrNoTable)
	}
	declared, err := f.Dialect.Declare(ctx, spec)
	if err != nil {
		return nil, err
	}
	d := &difference{dialect: f.Dialect, table: table, fit: fit}
	retyped := slices.DeleteFunc(slices.Clone(declared), func(wanted Declared) bool { return !d.isRetyped(wanted) })
	d.compareKeys(slices.ContainsFunc(retyped, func(wanted Declared) bool { return slices.Contains(spec.Table.Key, wanted.Name) }))
	isReloadedWhole := fit.Revised && len(spec.Table.Key) == 0 && table.Mark != ""
	d.NeedsStandIn = d.Rekeys || len(retyped) > 0 || fit.StandIn != "" || isReloadedWhole
	var problems []error
	for _, wanted := range declared {
		problems = append(problems, d.compareColumn(ctx, wanted))
	}
	for _, column := range table.Columns {
		problems = append(problems, d.compareFormer(ctx, column))
	}
	d.begin, d.end = Reshape{Table: table, Spec: spec, Before: d.early}, Reshape{Table: table, Spec: spec, After: d.late}
	if d.NeedsStandIn {
		problems = append(problems, d.checkReplacing())
		d.begin.Before, d.end.Before = Alteration{}, d.early
		d.end.StandIn, d.end.Copied = connectors.StandInName(table.Name), connectors.ColumnNames(NewColumns(spec))
	}
	return d, errors.Join(problems...)
}

func (d *difference) has(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return d.table.SameName(name, other) })
}

// isFlows reports whether the flow writes a column, or has written it.
func (d *difference) isFlows(name string) bool {
	spec := d.fit.Spec
	return d.has(spec.Written, name) || d.has(d.fit.FormerKey, name) || d.has(d.fit.Agreed, name) || d.has(connectors.ColumnNames(NewColumns(spec)), name)
}

// isRetyped reports whether a column is to get a type that its values may not convert to.
func (d *difference) isRetyped(wanted Declared) bool {
	position := d.table.Find(wanted.Name)
	if position < 0 || d.table.Columns[position].Generated {
		return false
	}
	old := &d.table.Columns[position]
	isUnrelated := compareTypes(old, &wanted) == unrelated
	if d.fit.Spec.Table.Open && d.fit.StandIn != "" && (old.Origin.IsOwn() || old.MixedKey) {
		return isUnrelated || old.Origin.Kind != wanted.Origin.Kind
	}
	return isUnrelated && d.has(d.fit.Agreed, wanted.Name)
}

// compareKeys leaves alone a primary key on a column that is not the flow's. A key with a retyped column is made again.
func (d *difference) compareKeys(isRetyped bool) {
	key := d.fit.Spec.Table.Key
	index, isIndexed := d.table.KeyIndex(key)
	isIndexed = len(key) == 0 || isIndexed && (!index.Primary || !d.fit.Spec.HasNullableKey())
	former, hasFormer := d.table.KeyIndex(d.fit.FormerKey)
	hasFormer = hasFormer && len(d.fit.FormerKey) > 0 && (len(key) == 0 || former.Name != index.Name)
	d.Rekeys = !isIndexed || isRetyped || hasFormer && d.table.Mark != ""
	if !d.Rekeys {
		return
	}
	keeps := len(key) > 0 && isIndexed && !isRetyped && (index.Primary || d.fit.Spec.HasNullableKey())
	constraint := KeyConstraint(d.fit.Spec)
	for _, unique := range d.table.Unique {
		isFormer := hasFormer && unique.Name == former.Name || isRetyped && unique.Name == index.Name
		switch {
		case keeps && unique.Name == index.Name:
		case isFormer, unique.Primary && !slices.ContainsFunc(unique.Columns, func(name string) bool { return !d.isFlows(name) }):
			d.early.DropKeys = append(d.early.DropKeys, unique)
		case unique.Primary:
			constraint = "UNIQUE"
		}
	}
	if !keeps && len(key) > 0 {
		d.late.AddKey = constraint
	}
}

// compareColumn is for a column that the flow writes. Where rows have no schema, a column
// follows their values by itself, and at the end of a fit takes the type that its stand-in has.
func (d *difference) compareColumn(ctx context.Context, wanted Declared) error {
	spec, position := d.fit.Spec, d.table.Find(wanted.Name)
	isNewKey := d.late.AddKey != "" && slices.Contains(spec.Table.Key, wanted.Name)
	change := Conversion{To: wanted}
	change.To.Nullable = !IsRequired(spec, wanted.Name)
	if position >= 0 {
		change.From = d.table.Columns[position]
	}
	if isNewKey {
		d.late.Key = append(d.late.Key, change)
	}
	isGuess, isAgreed := spec.Table.Open && d.fit.StandIn == "", d.has(d.fit.Agreed, wanted.Name)
	// A stand-in starts from the guess, and its rows must fit a column that was made for rows with a schema.
	mustFit := d.NeedsStandIn && !change.From.Origin.IsOwn() && !change.From.MixedKey
	switch {
	case position < 0 && !isGuess:
		d.early.Add = append(d.early.Add, wanted)
		return nil
	case position < 0, change.From.Generated, isGuess && !isAgreed && !mustFit:
		return nil
	}
	old := &change.From
	change.To.Nullable = old.Nullable || !isNewKey && d.leavesKey(old.Name)
	order := compareTypes(old, &change.To)
	types := fmt.Sprintf("from %s to %s", cmp.Or(old.Native, "no type"), cmp.Or(wanted.Native, "no type"))
	switch {
	case d.isRetyped(wanted):
		d.Losses = append(d.Losses, connectors.Loss{Column: old.Name, What: "retyped " + types, Required: true})
		d.early.Retype = append(d.early.Retype, change)
	case d.Rekeys && old.MixedKey != wanted.MixedKey && old.Kind == connectors.KindAny: // a key has the same values in another form
		d.early.Retype = append(d.early.Retype, change)
	case order == wider:
		d.early.Convert = append(d.early.Convert, change)
	case order == narrower && isNewKey:
		d.Notes = append(d.Notes, fmt.Sprintf("column %q goes %s, to be part of the key", old.Name, types))
		d.late.Convert = append(d.late.Convert, change)
	case order == narrower && isAgreed:
		d.Losses = append(d.Losses, connectors.Loss{Column: old.Name, What: "narrowed " + types})
		d.late.Convert = append(d.late.Convert, change)
	case order == unrelated && (d.NeedsStandIn || !holds(&old.Column, &wanted.Column)):
		return connectors.WithRemedy(connectors.RetypeError{Table: d.table.Name, Column: wanted.Name, Types: types},
			"change the flow in place at the prompt or with tap apply, which ask; or give the field another name with rename_fields, or change the column's type yourself")
	default:
		return nil
	}
	_, err := d.checkDependents(ctx, old.Name, "go "+types, func(dependent Dependent) bool { return dependent.FixesType })
	return err
}

// leavesKey reports whether a column was in a key that is dropped, and may be null from now on.
func (d *difference) leavesKey(name string) bool {
	wasKey := d.has(d.fit.FormerKey, name) || slices.ContainsFunc(d.early.DropKeys, func(key Index) bool { return d.has(key.Columns, name) })
	return wasKey && (d.Rekeys || d.fit.StandIn != "") && !IsRequired(d.fit.Spec, name)
}

// compareFormer is for a column that the table has, whether the flow still writes it or not.
func (d *difference) compareFormer(ctx context.Context, column Column) error {
	_, isWritten := d.table.source(d.fit.Spec, column)
	isGuess := d.fit.Spec.Table.Open && d.fit.StandIn == ""
	if !column.Nullable && (d.leavesKey(column.Name) || !isWritten && !isGuess && !column.Automatic && d.isFlows(column.Name)) {
		d.early.Relax = append(d.early.Relax, column)
	}
	switch {
	case isWritten, column.Generated:
		return nil
	case d.has(d.fit.Agreed, column.Name):
		return d.drop(ctx, column.Name)
	case !d.NeedsStandIn || d.isFlows(column.Name) || d.fit.Spec.Replace:
		return nil
	case column.Automatic:
		d.Notes = append(d.Notes, fmt.Sprintf("column %q, which the flow does not write, takes its default again in every row", column.Name))
		return nil
	}
	found, err := d.dialect.HasValues(ctx, d.table.Name, column.Name)
	if found {
		return connectors.WithRemedy(
			fmt.Errorf("the change replaces every row of table %q, which would lose the values in column %q that the flow has not written", d.table.Name, column.Name),
			"move them to another table and set the column to null, or write to a new table")
	}
	return err
}

func (d *difference) drop(ctx context.Context, column string) error {
	indexes, err := d.checkDependents(ctx, column, "be dropped", func(dependent Dependent) bool { return !dependent.Index })
	loss := connectors.Loss{Column: column, What: "dropped"}
	for _, index := range indexes {
		if slices.ContainsFunc(d.early.DropKeys, func(key Index) bool { return key.Name == index }) {
			continue
		}
		loss.What += ", with the index " + index
		if !slices.Contains(d.late.DropIndexes, index) {
			d.late.DropIndexes = append(d.late.DropIndexes, index)
		}
	}
	d.Losses, d.late.Drop = append(d.Losses, loss), append(d.late.Drop, column)
	return err
}

// checkDependents refuses a change to a column that something blocks, and lists the column's indexes.
func (d *difference) checkDependents(ctx context.Context, column, change string, blocks func(Dependent) bool) (indexes []string, err error) {
	dependents, err := d.dialect.Dependents(ctx, d.table, column)
	var blockers []string
	for _, dependent := range dependents {
		if blocks(dependent) {
			blockers = append(blockers, dependent.Name)
		} else if dependent.Index {
			indexes = append(indexes, dependent.Name)
		}
	}
	if blockers != nil {
		err = connectors.WithRemedy(fmt.Errorf("column %q of table %q cannot %s, as it is needed by %s", column, d.table.Name, change, listNames(blockers)),
			"drop that or make it do without the column, and try again; or leave the field as it was")
	}
	return indexes, err
}

// checkReplacing says why the table's rows cannot be replaced by those of a stand-in.
func (d *difference) checkReplacing() error {
	change := "a column of another type"
	if d.Rekeys {
		change = "the key (" + listNames(d.fit.Spec.Table.Key) + ")"
	}
	switch {
	case len(d.table.Referrers) > 0:
		key := d.table.Referrers[0]
		return connectors.WithRemedy(fmt.Errorf("table %q cannot get %s, as the foreign key %s of %s refers to its rows", d.table.Name, change, key.Name, key.Child.Name),
			"drop the foreign key first, or write to a new table")
	case d.table.Mark == "" && d.fit.StandIn == "":
		return connectors.WithRemedy(fmt.Errorf("table %q lacks the comment of one that tap has made, so it is not given %s", d.table.Name, change),
			"alter it yourself, or write to a new table")
	default:
		return nil
	}
}

// typeOrder is how a wanted type stands to a column's.
type typeOrder uint8

const (
	alike typeOrder = iota
	wider
	narrower
	unrelated
)

func compareTypes(column *Column, wanted *Declared) typeOrder {
	old, next := column.Column, wanted.Column
	if column.MixedKey != wanted.MixedKey {
		return unrelated
	}
	if column.MixedKey {
		old.Kind, next.Kind = connectors.KindText, connectors.KindText
	}
	if strings.EqualFold(old.Native, next.Native) && (old.Charset == next.Charset || old.Charset == "" || next.Charset == "") {
		return alike
	}
	switch grows, shrinks := contains(&next, &old), contains(&old, &next); {
	case grows && shrinks:
		return alike
	case grows:
		return wider
	case shrinks && (old.Kind != connectors.KindText || isPlainString(&next)):
		return narrower
	default:
		return unrelated
	}
}

// contains reports whether a type has every value of another, and a database converts them to it exactly.
func contains(a, b *connectors.Column) bool {
	switch {
	case b.Kind == connectors.KindInt && (a.Kind == connectors.KindDecimal || a.Kind == connectors.KindFloat):
		return wholeDigits(a) > wholeDigits(b)
	case a.Kind != b.Kind:
		return false
	}
	switch a.Kind {
	case connectors.KindInt:
		return magnitudeBits(a) >= magnitudeBits(b) && (b.Unsigned || !a.Unsigned)
	case connectors.KindFloat:
		return cmp.Or(a.Bits, 64) >= cmp.Or(b.Bits, 64)
	case connectors.KindDecimal:
		return a.Precision == 0 || b.Precision > 0 && a.Scale >= b.Scale && wholeDigits(a) >= wholeDigits(b)
	case connectors.KindText, connectors.KindBytes:
		hasLetters := a.Charset == b.Charset || a.Charset == "utf8mb4"
		return isPlainString(a) && hasLetters && (a.Length == 0 || b.Length > 0 && a.Length >= b.Length)
	case connectors.KindTime, connectors.KindDateTime, connectors.KindInstant:
		return a.Scale >= b.Scale
	default:
		return a.Kind != connectors.KindArray
	}
}

// isPlainString reports whether a type keeps any text, or any bytes, up to its length.
func isPlainString(column *connectors.Column) bool {
	name, _, _ := strings.Cut(strings.ToLower(column.Native), "(")
	isLarge := strings.HasSuffix(name, "text") && !strings.HasSuffix(name, "citext") || strings.HasSuffix(name, "blob")
	return isLarge || slices.Contains([]string{"char", "varchar", "character", "character varying", "varbinary", "bytea"}, name)
}
