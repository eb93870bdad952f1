package verify

import (
	"strings"

	"tap/connectors"
)

// withhold takes out of a report what a table with masks holds and the flow has not produced, since that may be unmasked.
func (t *table) withhold(row *Row) {
	if t.masks == nil {
		return
	}
	if row.Kind == Extra && (t.hasMaskedKey || t.isKeyless()) {
		row.Key = connectors.Withheld
		if row.Cause != "" {
			row.Cause = connectors.Withheld
		}
	}
	for i, field := range row.Fields {
		if field.Stored != nil && !field.Stored.Value.IsNull() && !t.isUnmasked(field.Path) {
			row.Fields[i].Stored = &Typed{connectors.Text(connectors.Withheld), field.Stored.Type}
		}
	}
}

// isUnmasked reports whether the field at a path is surely a source's plain value that no mask covers.
func (t *table) isUnmasked(path string) bool {
	i := connectors.ColumnIndex(t.spec.Table.Columns, path)
	if i < 0 || strings.Contains(path, ".") || t.routes > 1 {
		return false
	}
	column := t.spec.Table.Columns[i]
	nests := column.Kind == connectors.KindAny || column.Kind == connectors.KindObject || column.Kind == connectors.KindArray
	return column.Origin.DataSource != "" && column.Origin.Mask == "" && !nests
}
