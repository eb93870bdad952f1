package deliver

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"tap/connectors"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// Alter notes the column changes that a source's DDL calls for in each target, which the next
// session applies. It refuses a lost column if DDL is not carried.
func (ts *Targets) Alter(txn *state.Txn, change plan.Alteration) error {
	for _, t := range ts.All {
		i := slices.IndexFunc(change.Next.Targets, func(next *plan.Target) bool { return next.Name == t.Name })
		if i < 0 {
			continue
		}
		planned := change.Next.Targets[i].Table
		switch {
		case change.Carried:
			t.Alterations, t.Key = append(t.Alterations, columnChanges(t.Table, planned, change.Renamed)...), planned.Key
			t.save(txn)
		case len(change.Lost) > 0 && countFields(planned.Columns) < countFields(t.Table.Columns):
			remedy := fmt.Sprintf("run: reset %s, to go on without it; enableDDL() on the Source carries such changes", ts.config.Flow.Name)
			if connectors.IsTabular(t.sink) && t.appends == nil {
				remedy += fmt.Sprintf("; if it was renamed, first run in %s: ALTER TABLE %s RENAME COLUMN %s TO NEW_NAME", t.Name.DataSource, t.Name.Table, change.Lost[0])
			}
			return connectors.WithRemedy(fmt.Errorf("%s has lost %q, which the flow writes to %s", change.Table, change.Lost, t.Name), "%s", remedy)
		}
	}
	return nil
}

func countFields(columns []connectors.Column) int {
	count := len(columns)
	for _, column := range columns {
		count += countFields(column.Fields)
	}
	return count
}

// columnChanges lists the drops, then the renames and retypes, then the
// additions that turn one target table into another. Where columns are a guess,
// new ones are left until their values are seen.
func columnChanges(from, to connectors.Table, renamed map[string]string) []connectors.ColumnChange {
	// The renames are the source's, and apply only to a target that has those columns.
	renamed = maps.Clone(renamed)
	maps.DeleteFunc(renamed, func(old, name string) bool {
		return connectors.ColumnIndex(from.Columns, old) < 0 || connectors.ColumnIndex(to.Columns, name) < 0 || slices.EqualFunc(from.Columns, to.Columns, connectors.Column.Equal)
	})
	var drops, changes []connectors.ColumnChange
	added := slices.Clone(to.Columns)
	for _, column := range from.Columns {
		name, exists := connectors.Successor(column.Name, renamed, added)
		if !exists {
			drops = append(drops, connectors.ColumnChange{From: column.Name})
			continue
		}
		i := connectors.ColumnIndex(added, name)
		next := added[i]
		// A nested value is one JSON column whatever its fields.
		column.Fields = next.Fields
		if !column.Equal(next) {
			next.Nullable = !slices.Contains(to.Key, name)
			changes = append(changes, connectors.ColumnChange{From: column.Name, To: next})
		}
		added = slices.Delete(added, i, i+1)
	}
	for _, column := range added {
		if !to.Open {
			column.Nullable = true
			changes = append(changes, connectors.ColumnChange{To: column})
		}
	}
	return append(drops, vacatingFirst(changes)...)
}

// vacatingFirst puts each rename after the one that frees its new name. Columns
// that trade names have no such order, and the target refuses them.
func vacatingFirst(changes []connectors.ColumnChange) (ordered []connectors.ColumnChange) {
	for len(changes) > 0 {
		next := max(0, slices.IndexFunc(changes, func(c connectors.ColumnChange) bool {
			return c.From == c.To.Name || !slices.ContainsFunc(changes, func(other connectors.ColumnChange) bool { return other.From == c.To.Name })
		}))
		ordered = append(ordered, changes[next])
		changes = slices.Delete(changes, next, next+1)
	}
	return ordered
}

// carryRenames serves a flow without enableDDL, which writes a renamed column under
// its old name until a reset makes it take the new one. The ledger remembers the
// pair, so that the target's column is then renamed, and not left beside a new one.
func (t *Target) carryRenames(ctx context.Context) error {
	if t.resumes {
		t.entry.Renamed = t.feed.Renamed
		return nil
	}
	if len(t.entry.Renamed) == 0 || t.footprint.Shared() || !t.Created || !connectors.IsTabular(t.sink) {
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

// renameKey applies stored DDL ahead of opening the table, if that renames a key
// column, since a table opens only by the key that it has.
func (t *Target) renameKey(ctx context.Context) error {
	former := t.Table
	former.Key, former.Columns = slices.Clone(former.Key), slices.Clone(former.Columns)
	for _, change := range t.Alterations {
		if k := slices.Index(t.Table.Key, change.To.Name); k >= 0 && change.From != "" {
			former.Key[k] = change.From
			former.Columns[connectors.ColumnIndex(t.Table.Columns, change.To.Name)].Name = change.From
		}
	}
	if !connectors.IsTabular(t.sink) || slices.Equal(former.Key, t.Table.Key) {
		return nil
	}
	found, err := t.sink.Describe(ctx, t.Name.Table)
	if err != nil || slices.ContainsFunc(former.Key, func(name string) bool { return connectors.ColumnIndex(found.Columns, name) < 0 }) {
		return err
	}
	if err := t.openHandle(ctx, former, true); err != nil {
		return err
	}
	return t.alterColumns(ctx)
}

// alterColumns applies stored DDL, and adds to an owned table the columns that
// the flow has gained.
func (t *Target) alterColumns(ctx context.Context) error {
	table, tabular := t.handle.(connectors.TabularTarget)
	changes := t.Alterations
	t.Alterations = nil
	if !tabular {
		return nil
	}
	for _, column := range t.Table.Columns {
		planned := slices.ContainsFunc(changes, func(c connectors.ColumnChange) bool { return c.To.Name == column.Name })
		if !t.footprint.Shared() && !t.Table.Open && !planned && !table.HasColumn(column.Name) {
			column.Nullable = true
			changes = append(changes, connectors.ColumnChange{To: column})
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return t.alter(ctx, table, changes)
}

func (t *Target) alter(ctx context.Context, table connectors.TabularTarget, changes []connectors.ColumnChange) error {
	if probe := t.footprint.Probe; probe != nil {
		probe.Reopen(slices.ContainsFunc(changes, func(c connectors.ColumnChange) bool { return c.From != "" }))
	}
	return table.Alter(ctx, changes)
}
