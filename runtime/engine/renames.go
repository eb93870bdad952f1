package engine

import (
	"context"
	"slices"

	"tap/connectors"
)

// Without enableDDL a flow writes a renamed column under its old name, until a
// reset makes it take the new one. The ledger remembers the pair, so that the
// target's column is then renamed, and not left behind beside a new one.

// carryRenames notes such pairs while the flow has progress, and turns them into DDL once it has none.
func (t *target) carryRenames(ctx context.Context, sources *catalog) error {
	if t.resumes {
		t.entry.Renamed = sources.renamesAmong(t.Table.Columns)
		return nil
	}
	if len(t.entry.Renamed) == 0 || t.shared || !t.Created || !t.sink.Tabular() {
		return nil
	}
	found, err := t.sink.Describe(ctx, t.Name.Table)
	if err != nil {
		return err
	}
	for _, old := range found.Columns {
		i := connectors.ColumnIndex(t.Table.Columns, t.entry.Renamed[old.Name])
		if i < 0 || connectors.ColumnIndex(t.Table.Columns, old.Name) >= 0 {
			continue
		}
		column := t.Table.Columns[i]
		column.Nullable = !slices.Contains(t.Table.Key, column.Name)
		if connectors.ColumnIndex(found.Columns, column.Name) < 0 {
			t.Alterations = append(t.Alterations, connectors.ColumnChange{From: old.Name, To: column})
		}
	}
	return nil
}

// renamesAmong maps each of the columns that a source now has under another name to that name.
func (c *catalog) renamesAmong(columns []connectors.Column) map[string]string {
	renamed := map[string]string{}
	for _, t := range c.tables {
		for _, f := range t.Fields {
			if f.Column != "" && f.Column != f.Name && connectors.ColumnIndex(columns, f.Name) >= 0 {
				// Where tables disagree, each session must make the same choice.
				renamed[f.Name] = max(renamed[f.Name], f.Column)
			}
		}
	}
	return renamed
}
