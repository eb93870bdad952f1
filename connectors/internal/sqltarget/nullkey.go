package sqltarget

import (
	"slices"

	"tap/connectors"
)

// SQL's = matches no null, and a unique index takes any number of them. So a statement finds keys with
// nulls by IS NULL, which an index can serve, and is given only keys that have them in the same parts.

// ByNulls groups rows by which parts of their keys are null. Each group keeps their order.
func (l *Layout) ByNulls(rows []Row) (groups [][]Row) {
	if !l.Spec.NullKeys && len(rows) > 0 {
		return [][]Row{rows}
	}
	places := map[string]int{}
	nulls := make([]byte, len(l.Key))
	for _, row := range rows {
		clear(nulls)
		for i := range nulls {
			if row.Values[i].IsNull() {
				nulls[i] = 1
			}
		}
		place, known := places[string(nulls)]
		if !known {
			place = len(groups)
			places[string(nulls)] = place
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], row)
	}
	return groups
}

// NullParts gives the positions of the key's columns that are null in a group of [Layout.ByNulls].
func (l *Layout) NullParts(rows []Row) (positions []int) {
	for i, position := range l.Key {
		if len(rows) > 0 && rows[0].Values[i].IsNull() {
			positions = append(positions, position)
		}
	}
	return positions
}

// HasKey is the condition that a row has a key which the flow could have written.
func (l *Layout) HasKey(quoted func(position int) string) string {
	condition := "1 = 1"
	for i, position := range l.Key {
		if !l.Spec.AllowsNull(l.Spec.Table.Key[i]) {
			condition += " AND " + quoted(position) + " IS NOT NULL"
		}
	}
	return condition
}

// KeyConstraint starts the definition of a new table's key. No primary key takes a null.
func KeyConstraint(spec connectors.TargetSpec) string {
	if spec.HasNullableKey() {
		return "UNIQUE"
	}
	return "PRIMARY KEY"
}

// IsRequired reports whether a field's column must never be null.
func IsRequired(spec connectors.TargetSpec, field string) bool {
	return slices.Contains(spec.Table.Key, field) && !spec.AllowsNull(field)
}

// put is [Tx.Upsert] for any batch. Where keys have nulls it looks for their rows itself, as no conflict would tell.
func (a *attempt) put(b batch) error {
	if b.NullParts(b.rows) == nil {
		return a.tx.Upsert(b.table, b.group, b.rows)
	}
	stored, err := a.read(b, nil, "")
	if err != nil {
		return err
	}
	present, absent := b.split(stored)
	if len(present.rows) > 0 {
		if err := a.tx.Update(b.table, b.group, present.rows); err != nil {
			return err
		}
	}
	if len(absent.rows) == 0 {
		return nil
	}
	return a.tx.Insert(b.table, b.group, absent.rows)
}
