package pipe

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/plan"
)

// undeclaredColumns types the fields that the SCHEMA lacks by their values. One
// that has only been null has no type yet.
func (t *table) undeclaredColumns(writes []connectors.Write) []connectors.Column {
	var columns []connectors.Column
	for _, write := range writes {
		row := write.Row
		if write.Delete {
			row = connectors.Record{Names: t.schema.Key, Values: write.Key}
		}
		if slices.Equal(row.Names, t.columnNames) {
			continue
		}
		for i, name := range row.Names {
			kind := row.Values[i].Kind()
			if kind == connectors.KindNull || slices.Contains(t.columnNames, name) {
				continue
			}
			if known := connectors.ColumnIndex(columns, name); known < 0 {
				columns = append(columns, plan.Widest(name, kind))
			} else {
				columns[known] = plan.Widest(name, plan.CommonKind(columns[known].Kind, kind))
			}
		}
	}
	return columns
}

// fit opens or creates the table, and adds the columns that it lacks. It never
// changes or drops one.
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
		if column.Nullable = true; !tabular.HasColumn(column.Name) {
			changes = append(changes, connectors.ColumnChange{To: column})
		}
	}
	if changes == nil {
		return nil
	}
	return tabular.Alter(ctx, changes)
}

func (t *table) open(ctx context.Context, columns []connectors.Column) (err error) {
	_, appends := t.sink.(connectors.AppendOnlySink)
	// Columns that a closed SCHEMA does not list are somebody else's.
	t.merges = t.sink.Tabular() && !appends && !t.schema.Open && len(t.schema.Key) > 0
	spec := connectors.TargetSpec{Table: t.schema, Shared: t.merges, Plain: appends && len(t.schema.Key) == 0}
	spec.Table.Columns, spec.Written, spec.Replace = columns, t.columnNames, t.schema.Open
	if !t.sink.Tabular() && !appends && !slices.Contains(spec.Written, versionField) {
		spec.Written = append(slices.Clone(spec.Written), versionField)
	}
	// As a guess, the columns are not refused for those that fit will add.
	checked := spec
	checked.Table.Open = true
	findings := t.sink.CheckTarget(ctx, checked)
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
