package sqltarget

import (
	"errors"
	"slices"

	"tap/connectors"
)

var errCoerced = errors.New("it would become a value of another type")

// use is how a flow writes a column.
type use struct {
	// held is the column with the kind of its [Origin], if it has one.
	held connectors.Column
	// declared is the kind that a schema gives the field, or KindNull.
	declared connectors.Kind
	// isCopy means that a schema gives the field the column's own type.
	isCopy bool
	// field is the one spelling that the column takes, or empty for any.
	field string
}

func (t Table) useOf(spec connectors.TargetSpec, column Column) use {
	u := use{held: column.Column}
	if !spec.Table.Open {
		return u
	}
	if column.Origin.IsOwn() {
		u.held.Kind = column.Origin.Kind
	}
	// A decimal's size can only be from a schema, and may be one that the server holds as text.
	field, _ := t.source(spec, column)
	if spec.Typed && field.Native != "" || field.Kind == connectors.KindDecimal && field.Precision > 0 {
		u.declared, u.isCopy = field.Kind, sameType(&column.Column, &field)
	}
	u.field = t.spelling(spec, column)
	return u
}

// spelling picks one of the fields whose names the server takes for a column's,
// so that no two of them share it. One that the plan still has comes first.
func (t Table) spelling(spec connectors.TargetSpec, column Column) string {
	if column.Origin.IsOwn() {
		return column.Name
	}
	planned := connectors.ColumnNames(spec.Table.Columns)
	names := slices.DeleteFunc(slices.Concat(spec.Table.Key, spec.Written, planned), func(name string) bool { return !t.SameName(name, column.Name) })
	if len(names) == 0 {
		return ""
	}
	return names[max(0, slices.IndexFunc(names, func(name string) bool { return slices.Contains(planned, name) }))]
}

// place is the position of the column that takes a field, or -1.
func (l *Layout) place(field string) int {
	position := l.Find(field)
	if position >= 0 && l.uses[position].field != "" && l.uses[position].field != field {
		return -1
	}
	return position
}

// store is [Column.Store], but for a value that the column would coerce.
func (l *Layout) store(position int, v connectors.Value) (connectors.Value, error) {
	if l.coerces(position, v) {
		return v, errCoerced
	}
	return l.Columns[position].Store(v)
}

// coerces reports whether a value would be stored as one of another type that the
// field may have too, as true would be stored as 1. No schema allows both.
func (l *Layout) coerces(position int, v connectors.Value) bool {
	column, use := &l.Columns[position], &l.uses[position]
	switch kind := v.Kind(); {
	case !l.Spec.Table.Open || kind == use.held.Kind && kind != connectors.KindArray || kind == use.declared || column.JSON || column.MixedKey:
		return false
	case use.held.Kind == connectors.KindBool:
		return true
	case kind == connectors.KindBool && column.Boolean:
		return false
	case column.Kind == connectors.KindArray:
		return changesType(column.Element, v, true)
	default:
		return changesType(column.Kind, v, false)
	}
}

// changesType says so of a value that [Fit] may accept for a column, or for each element of an array.
func changesType(column connectors.Kind, v connectors.Value, inArray bool) bool {
	switch kind := v.Kind(); {
	case inArray && kind == connectors.KindArray:
		return slices.ContainsFunc(v.Array(), func(element connectors.Value) bool { return changesType(column, element, true) })
	case kind == column || kind == connectors.KindNull || inArray && column == connectors.KindAny:
		return false
	case column == connectors.KindBool || kind == connectors.KindBool:
		return true
	case kind.IsNumber():
		return column == connectors.KindText
	default: // SQLite's columns with no type have these as text too
		isText := column == connectors.KindText || column == connectors.KindAny
		return isText && (kind.IsDate() || kind == connectors.KindObject || kind == connectors.KindArray)
	}
}

// Distinct leaves out of a guess at a new table the fields whose names the server
// takes for a key's or an earlier one's. Their rows are errors, as they would be later.
func Distinct(spec connectors.TargetSpec, sameName func(a, b string) bool) connectors.TargetSpec {
	if !spec.Table.Open {
		return spec
	}
	taken := slices.Clone(spec.Table.Key)
	var columns []connectors.Column
	for _, field := range spec.Table.Columns {
		isTaken := slices.ContainsFunc(taken, func(name string) bool { return sameName(name, field.Name) })
		if !isTaken || slices.Contains(spec.Table.Key, field.Name) {
			columns = append(columns, field)
			taken = append(taken, field.Name)
		}
	}
	spec.Table.Columns = columns
	return spec
}
