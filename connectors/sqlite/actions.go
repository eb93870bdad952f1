package sqlite

import (
	"fmt"
	"slices"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

func (t *writeTx) LacksParent(key sqltarget.ForeignKey) string { return key.LacksParent(quote, "") }

func (t *writeTx) Stranded(key sqltarget.ForeignKey, values []sqltarget.Row) ([]sqltarget.Row, error) {
	match, err := t.referenceMatch(key)
	if err != nil {
		return nil, err
	}
	found, err := t.readEach(selectStored(key.Child.SQL, nil, match, t.LacksParent(key))+" LIMIT 1", values)
	return sqltarget.Among(values, found), err
}

// referenceMatch finds the rows that refer to some values, in the collation of the parent's index.
func (t *writeTx) referenceMatch(key sqltarget.ForeignKey) (string, error) {
	parent, known := t.parents[key.Parent.Name]
	if !known {
		var err error
		if parent, err = loadShape(t.ctx, t.tx, key.Parent.Name); err != nil {
			return "", err
		}
		t.parents[key.Parent.Name] = parent
	}
	collations := map[string]string{}
	for _, index := range parent.unique {
		if sqltarget.SameSet(index.columns(), key.ParentColumns) {
			for _, part := range index.parts {
				collations[part.column.String] = " COLLATE " + quote(part.collation)
			}
			break
		}
	}
	return eachPart(key.Columns, " AND ", func(i int, column string) string {
		return fmt.Sprintf("%s = ?%d%s", column, i+1, collations[key.ParentColumns[i]])
	}), nil
}

// Act does what SQLite would, whose foreign keys cannot be turned on inside a transaction.
func (t *writeTx) Act(key sqltarget.ForeignKey, action connectors.ReferentialAction, old, next []connectors.Value) error {
	match, err := t.referenceMatch(key)
	if err != nil {
		return err
	}
	if next, err = t.valuesAfter(key, action, next); err != nil {
		return err
	}
	onward := slices.DeleteFunc(slices.Clone(t.layouts[0].fileKeys), func(other sqltarget.ForeignKey) bool { return other.Parent != key.Child })
	released := make([][]sqltarget.Row, len(onward))
	for i, other := range onward {
		if released[i], err = t.readEach(selectStored(key.Child.SQL, other.ParentColumns, match), []sqltarget.Row{{Values: old}}); err != nil {
			return err
		}
	}
	statement := fmt.Sprintf("DELETE FROM %s WHERE %s", key.Child.SQL, match)
	if next != nil {
		set := eachPart(key.Columns, ", ", func(i int, column string) string { return fmt.Sprintf("%s = ?%d", column, len(old)+i+1) })
		statement = fmt.Sprintf("UPDATE OR ABORT %s SET %s WHERE %s", key.Child.SQL, set, match)
	}
	if err := t.execEach(statement, []sqltarget.Row{{Values: slices.Concat(old, next)}}, nil); err != nil {
		return err
	}
	if action == sqltarget.SetDefault {
		if err := t.actOnward(key, "", []sqltarget.Row{{Values: next}}, nil); err != nil {
			return err
		}
	}
	for i, other := range onward {
		action, changed := other.OnDelete, func([]connectors.Value) []connectors.Value { return nil }
		if next != nil {
			action = other.OnUpdate
			changed = func(values []connectors.Value) []connectors.Value {
				return replaced(other.ParentColumns, values, key.Columns, next)
			}
		}
		if err := t.actOnward(other, action, released[i], changed); err != nil {
			return err
		}
	}
	return nil
}

// valuesAfter gives what an action puts in the key's columns, or nil if it deletes the rows.
func (t *writeTx) valuesAfter(key sqltarget.ForeignKey, action connectors.ReferentialAction, next []connectors.Value) ([]connectors.Value, error) {
	if action == connectors.Cascade {
		return next, nil
	}
	cells := make([]cell, len(key.Columns))
	for i := 0; i < len(cells) && action == sqltarget.SetDefault; i++ {
		var expression string
		err := t.tx.QueryRowContext(t.ctx, "SELECT coalesce(dflt_value, 'NULL') FROM pragma_table_info(?) WHERE name = ?", key.Child.Name, key.Columns[i]).Scan(&expression)
		if err == nil {
			err = t.tx.QueryRowContext(t.ctx, "SELECT "+expression).Scan(&cells[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return storedValues(cells), nil
}

// actOnward acts on the rows that values have left without a parent, or fails if there is no action.
func (t *writeTx) actOnward(key sqltarget.ForeignKey, action connectors.ReferentialAction, values []sqltarget.Row, changed func([]connectors.Value) []connectors.Value) error {
	for i := range values {
		values[i].Index = i
	}
	stranded, err := t.Stranded(key, values)
	if len(stranded) > 0 && action == "" {
		return key.ErrReferredTo()
	}
	for i := 0; i < len(stranded) && err == nil; i++ {
		err = t.Act(key, action, stranded[i].Values, changed(stranded[i].Values))
	}
	return err
}

// replaced gives the values of some columns, once others are set to next.
func replaced(columns []string, values []connectors.Value, set []string, next []connectors.Value) []connectors.Value {
	values = slices.Clone(values)
	for i, column := range columns {
		if part := slices.Index(set, column); part >= 0 {
			values[i] = next[part]
		}
	}
	return values
}
