package simulate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/spell"
)

// sourceTable is a table that a test fills and changes, which it does only while no engine runs.
type sourceTable struct {
	db     *database
	schema connectors.Table
	// rows are under the IDs of their keys.
	rows map[string]connectors.Record
}

// newSourceTable adds a table to db, with the columns that its first rows have between them.
// One that has no rows, or whose key is _id, holds documents, which may have any fields.
func newSourceTable(db *database, name string, key []string, rows []connectors.Record) (*sourceTable, error) {
	t := &sourceTable{db: db, schema: connectors.Table{Name: name, Columns: columnsOf(rows), Key: key}, rows: map[string]connectors.Record{}}
	if err := t.settleKey(len(rows) == 0); err != nil {
		return nil, err
	}
	t.schema.Open = len(rows) == 0 || slices.Equal(t.schema.Key, []string{connectors.IDField})
	for i, given := range rows {
		row, err := t.fit(given)
		if err != nil {
			return nil, fmt.Errorf("%s: row %d: %w", t, i+1, err)
		}
		key := row.Key(t.schema.Key)
		if _, taken := t.rows[key.ID()]; taken {
			return nil, connectors.WithRemedy(fmt.Errorf("%s: two rows have the key %s", t, key.Describe(t.schema.Key)), "change one, or %s", t.keysAdvice())
		}
		t.rows[key.ID()] = row
	}
	db.sources[name] = t
	return t, nil
}

func (t *sourceTable) String() string { return t.db.name + "." + t.schema.Name }

func (t *sourceTable) keysAdvice() string {
	return fmt.Sprintf(`name the table's key in simulate, as in keys={%q: "field"}`, t.String())
}

func columnsOf(rows []connectors.Record) []connectors.Column {
	var names []string
	inferences := map[string]*connectors.Inference{}
	for _, row := range rows {
		for i, name := range row.Names {
			if inferences[name] == nil {
				names, inferences[name] = append(names, name), new(connectors.Inference)
			}
			inferences[name].Add(row.Values[i])
		}
	}
	columns := make([]connectors.Column, len(names))
	for i, name := range names {
		columns[i] = inferences[name].Column(name)
		if columns[i].Kind == connectors.KindNull {
			columns[i].Kind = connectors.KindAny
		}
	}
	return columns
}

// settleKey chooses a key if none was named, and makes its columns ones that are never null.
func (t *sourceTable) settleKey(isEmpty bool) error {
	names := connectors.ColumnNames(t.schema.Columns)
	switch {
	case t.schema.Key != nil:
	case slices.Contains(names, connectors.IDField):
		t.schema.Key = []string{connectors.IDField}
	case slices.Contains(names, "id") || isEmpty:
		t.schema.Key = []string{"id"}
	default:
		return connectors.WithRemedy(fmt.Errorf("%s has no field id or _id to be its key", t), "%s", t.keysAdvice())
	}
	for _, field := range t.schema.Key {
		if i := slices.Index(names, field); i >= 0 {
			t.schema.Columns[i].Nullable = false
		} else if isEmpty {
			t.schema.Columns = append(t.schema.Columns, connectors.Column{Name: field, Kind: connectors.KindAny})
		} else {
			return fmt.Errorf("%s has no field %q to be its key%s", t, field, spell.Hint(field, names))
		}
	}
	return nil
}

// fit gives a row as the table would hold it.
func (t *sourceTable) fit(row connectors.Record) (connectors.Record, error) {
	for _, field := range t.schema.Key {
		if row.Get(field).IsNull() {
			return row, connectors.WithRemedy(fmt.Errorf("the key %q has no value", field), "give it one, or %s", t.keysAdvice())
		}
	}
	if t.schema.Open {
		return row, nil
	}
	names := connectors.ColumnNames(t.schema.Columns)
	for i, name := range row.Names {
		at := slices.Index(names, name)
		if at < 0 {
			return row, connectors.WithRemedy(fmt.Errorf("there is no column %q%s", name, spell.Hint(name, names)),
				"a table has the columns of the rows that simulate was given; add it to one of those, where None will do")
		}
		column, v := &t.schema.Columns[at], row.Values[i]
		if !v.IsNull() && !column.Suits(v) && (!column.Kind.IsNumber() || !v.Kind().IsNumber()) {
			return row, fmt.Errorf("column %q: got %s, want %s as in the first rows", name, v.Kind(), column.Kind)
		}
	}
	return connectors.Record{Names: names, Values: row.Key(names)}, nil
}

// upsert changes nothing if any row does not fit.
func (t *sourceTable) upsert(rows []connectors.Record) (err error) {
	changes := make([]connectors.Change, len(rows))
	for i, row := range rows {
		if changes[i].Row, err = t.fit(row); err != nil {
			return fmt.Errorf("%s: %w", t, err)
		}
	}
	for i := range changes {
		change := &changes[i]
		change.Table, change.Op, change.Key = t.schema.Name, connectors.OpInsert, change.Row.Key(t.schema.Key)
		if before, exists := t.rows[change.Key.ID()]; exists {
			change.Op, change.Before = connectors.OpUpdate, before
		}
		t.rows[change.Key.ID()] = change.Row
	}
	t.db.commit(changes)
	return nil
}

func (t *sourceTable) delete(given connectors.Value) error {
	key := connectors.Key{given}
	if given.Kind() == connectors.KindArray {
		key = given.Array()
	} else if given.Kind() == connectors.KindObject {
		key = given.Object().Key(t.schema.Key)
	}
	if len(key) != len(t.schema.Key) || key.HasNull() {
		return fmt.Errorf("%s: want a value for each field of its key: %s", t, strings.Join(t.schema.Key, ", "))
	}
	before, exists := t.rows[key.ID()]
	if !exists {
		return fmt.Errorf("%s has no row with %s", t, key.Describe(t.schema.Key))
	}
	delete(t.rows, key.ID())
	t.db.commit([]connectors.Change{{Table: t.schema.Name, Op: connectors.OpDelete, Key: before.Key(t.schema.Key), Before: before}})
	return nil
}

// idsAfter lists, in key order, the IDs of the keys that follow one.
func (t *sourceTable) idsAfter(id string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.rows)), func(other string) bool { return other <= id })
}
