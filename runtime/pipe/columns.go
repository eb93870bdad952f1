package pipe

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
)

// undeclaredColumns types the fields that the SCHEMA lacks by their values. One
// that has only been null has no type yet.
func (t *table) undeclaredColumns(writes []connectors.Write) []connectors.Column {
	var names []string
	values := map[string]*connectors.Inference{}
	for _, write := range writes {
		row := write.Row
		if write.Delete {
			row = connectors.Record{Names: t.schema.Key, Values: write.Key}
		}
		if slices.Equal(row.Names, t.columnNames) {
			continue
		}
		for i, name := range row.Names {
			if row.Values[i].IsNull() || slices.Contains(t.columnNames, name) {
				continue
			}
			if values[name] == nil {
				names, values[name] = append(names, name), new(connectors.Inference)
			}
			values[name].Add(row.Values[i])
		}
	}
	var columns []connectors.Column
	for _, name := range names {
		columns = append(columns, values[name].Column(name))
	}
	return columns
}

// widen makes the columns that were made for a stream hold its records, whatever its SCHEMA said.
func (t *table) widen(ctx context.Context, writes []connectors.Write) error {
	table, widens := t.handle.(connectors.WideningTarget)
	if !widens {
		return nil
	}
	wider, err := table.Widenings(ctx, writes)
	for i := 0; i < len(wider) && err == nil; i++ {
		t.log.Info("widening a column for new values", "table", t.name, "column", wider[i].Name, "to", wider[i].Kind)
		err = table.Widen(ctx, wider[i])
	}
	return err
}

// fit opens or creates the table, and adds the columns that it lacks.
func (t *table) fit(ctx context.Context, columns []connectors.Column) error {
	if t.handle == nil {
		if err := t.open(ctx, columns); err != nil {
			return err
		}
	}
	tabular, ok := t.handle.(connectors.TabularTarget)
	if !ok {
		return nil
	}
	var changes []connectors.ColumnChange
	for _, column := range columns {
		column.Nullable = true
		if !tabular.HasColumn(column.Name) {
			changes = append(changes, connectors.ColumnChange{To: column})
		}
	}
	if changes != nil {
		if err := tabular.Alter(ctx, changes); err != nil {
			return err
		}
	}
	return t.listFields(ctx, columns)
}

// listFields tells a SQL table of new fields, since it lets only the first
// spelling of a name into a column.
func (t *table) listFields(ctx context.Context, columns []connectors.Column) (err error) {
	known := t.spec.Table.Columns
	added := slices.DeleteFunc(slices.Clone(columns), func(c connectors.Column) bool { return connectors.ColumnIndex(known, c.Name) >= 0 })
	if _, isSQL := t.handle.(connectors.WideningTarget); !isSQL || len(added) == 0 {
		return nil
	}
	t.spec.Table.Columns = slices.Concat(known, added)
	t.handle, err = t.sink.OpenTarget(ctx, t.spec)
	return err
}

func (t *table) open(ctx context.Context, columns []connectors.Column) (err error) {
	_, appends := t.sink.(connectors.AppendOnlySink)
	// Columns that a closed SCHEMA does not list are somebody else's.
	t.merges = connectors.IsTabular(t.sink) && !appends && !t.schema.Open && len(t.schema.Key) > 0
	spec := connectors.TargetSpec{Table: t.schema, Shared: t.merges, Plain: appends && len(t.schema.Key) == 0}
	spec.Table.Columns, spec.Written, spec.Replace = columns, t.columnNames, t.schema.Open
	if !connectors.IsTabular(t.sink) && !appends && !slices.Contains(spec.Written, versionField) {
		spec.Written = append(slices.Clone(spec.Written), versionField)
	}
	// A later SCHEMA may give other columns, and a record need not keep to either.
	checked := spec
	checked.Table.Open = true
	if connectors.IsTabular(t.sink) && !appends {
		spec = checked
	}
	findings := connectors.CheckTarget(ctx, t.sink, checked)
	for _, warning := range findings.Warnings {
		t.log.Warn(fmt.Sprintf("stream %q: %s", t.name, warning))
	}
	if err := findings.Err(); err != nil {
		return err
	}
	handle, err := t.sink.OpenTarget(ctx, spec)
	if err == nil {
		t.handle, t.spec = handle, spec
	}
	return err
}
