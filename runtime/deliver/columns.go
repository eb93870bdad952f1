package deliver

import (
	"context"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// Where rows have no schema, their fields are known only once they arrive. The table
// is created from the first batch, and gains and widens columns for the later ones.

func (s *writeSet) addColumns(ctx context.Context, txn *state.Txn) error {
	t := s.target
	if !t.Table.Open || !connectors.IsTabular(t.sink) || t.handle != nil && t.footprint.Shared() {
		return nil
	}
	table, _ := t.handle.(connectors.TabularTarget)
	columns := s.inferColumns(func(name string) bool { return table == nil || !table.HasColumn(name) })
	if len(columns) == 0 {
		return nil
	}
	if table == nil {
		return t.create(ctx, txn, columns)
	}
	if err := t.writer.flush(ctx); err != nil {
		return err
	}
	changes := make([]connectors.ColumnChange, len(columns))
	for i, column := range columns {
		changes[i].To = column
	}
	t.config.Log.Info("adding columns for new fields", "table", t.Name, "columns", connectors.ColumnNames(columns))
	return t.alter(ctx, table, changes)
}

func (t *Target) create(ctx context.Context, txn *state.Txn, columns []connectors.Column) error {
	if err := t.writer.flush(ctx); err != nil {
		return err
	}
	table := t.Table
	table.Columns = columns
	if err := t.openHandle(ctx, table, false); err != nil {
		return err
	}
	t.save(txn)
	return t.ownership.Save()
}

// MayCreateEmpty reports whether the table is still to be created, and CreateEmpty is worth a try.
func (t *Target) MayCreateEmpty() bool { return t.handle == nil && !t.Scripted && !t.awaitsRow }

// CreateEmpty makes the table of a file that gave no row, from the columns whose
// types are known. If a key's is not, the table is left to the first row.
func (t *Target) CreateEmpty(ctx context.Context, txn *state.Txn) error {
	var known []connectors.Column
	for _, planned := range t.Table.Columns {
		if column := t.inferColumn(planned.Name, nil); column.Kind != connectors.KindNull {
			column.Nullable = t.allowsNull(column.Name)
			known = append(known, column)
		}
	}
	lacksKey := slices.ContainsFunc(t.Table.Key, func(name string) bool { return connectors.ColumnIndex(known, name) < 0 })
	if lacksKey || len(known) == 0 {
		t.awaitsRow = true
		t.config.Log.Warn("the table is created with its first row; to have it before, give its columns in the source's option types", "table", t.Name)
		return nil
	}
	return t.fault(t.create(ctx, txn, known))
}

// listFields notes a field as the flow's own before it is first written.
func (s *writeSet) listFields(ctx context.Context) error {
	t := s.target
	if !t.footprint.LacksFields(s.writes) {
		return nil
	}
	if err := t.writer.flush(ctx); err != nil {
		return err
	}
	if err := t.footprint.NoteFields(s.writes); err != nil {
		return err
	}
	if err := t.ownership.Save(); err != nil {
		return err
	}
	return t.openHandle(ctx, t.opened, true)
}

// widenColumns leaves those of a shared table, as its other writers go by their types.
func (s *writeSet) widenColumns(ctx context.Context) (widened bool, err error) {
	t := s.target
	table, widens := t.handle.(connectors.WideningTarget)
	if !widens || t.footprint.Shared() {
		return false, nil
	}
	wider, err := table.Widenings(ctx, s.writes)
	if len(wider) == 0 || err != nil {
		return false, err
	}
	// The values that are still on their way have a say too.
	if err := t.writer.flush(ctx); err != nil {
		return false, err
	}
	if wider, err = table.Widenings(ctx, s.writes); err != nil {
		return false, err
	}
	// A key of mixed types is stored in another form, so what is noted by stored key is void.
	rekeys := slices.ContainsFunc(wider, func(c connectors.Column) bool {
		return c.Kind == connectors.KindAny && slices.Contains(t.Table.Key, c.Name)
	})
	if rekeys && t.Sweep && t.config.Flow.Sync == graph.SyncCDC {
		return false, nil // the rows are rejected, and read again
	}
	if err := t.voidNotes(ctx, rekeys); err != nil {
		return false, err
	}
	for _, column := range wider {
		t.config.Log.Info("widening a column for new values", "table", t.Name, "column", column.Name, "to", column.Kind)
		if err := table.Widen(ctx, column); err != nil {
			return false, err
		}
	}
	if rekeys && t.Sweep {
		return false, ErrMarksVoid
	}
	return len(wider) > 0, nil
}

// voidNotes is durable before a column is widened, so that no crash leaves notes of the table as it was.
func (t *Target) voidNotes(ctx context.Context, ofKeys bool) error {
	err := t.config.Store.Update(func(txn *state.Txn) error {
		if probe := t.footprint.Probe; probe != nil {
			probe.Reopen(true)
			if ofKeys {
				probe.Forget()
			}
			probe.Save(txn.Set)
		}
		if ofKeys && t.Sweep {
			committed, _ := state.Load[targetProgress](txn, ProgressSpace, t.Name.StoredName())
			committed.MarksVoid = true
			state.Save(txn, ProgressSpace, t.Name.StoredName(), committed)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return t.config.Keep(ctx)
}

// inferColumns gives a column for each wanted field of the batch, in the order
// of first appearance. A field that has only been null has no type yet.
func (s *writeSet) inferColumns(wanted func(name string) bool) []connectors.Column {
	var names []string
	samples := map[string][]connectors.Value{}
	unwanted := map[string]bool{}
	for _, write := range s.writes {
		for i, name := range write.Row.Names {
			if _, known := samples[name]; !known && (unwanted[name] || !wanted(name)) {
				unwanted[name] = true
				continue
			} else if !known {
				names, samples[name] = append(names, name), nil
			}
			if v := write.Row.Values[i]; !v.IsNull() {
				samples[name] = append(samples[name], v)
			}
		}
	}
	var columns []connectors.Column
	for _, name := range names {
		if column := s.target.inferColumn(name, samples[name]); column.Kind != connectors.KindNull {
			column.Nullable = s.target.allowsNull(name)
			columns = append(columns, column)
		}
	}
	return columns
}

func (t *Target) allowsNull(field string) bool {
	return !slices.Contains(t.Table.Key, field) || t.Spec().AllowsNull(field)
}

// inferColumn keeps the planned type if the sample fits it, and else takes the sample's.
func (t *Target) inferColumn(name string, sample []connectors.Value) connectors.Column {
	isKey := slices.Contains(t.Table.Key, name)
	if i := connectors.ColumnIndex(t.Table.Columns, name); i >= 0 {
		planned := t.Table.Columns[i]
		isGuess := planned.Kind == connectors.KindAny && (isKey || planned.Native == "" || planned.Native == "null")
		if !isGuess && !slices.ContainsFunc(sample, func(v connectors.Value) bool { return !fits(planned, v) }) {
			return planned
		}
	}
	var values connectors.Inference
	for _, v := range sample {
		values.Add(v)
	}
	column := values.Column(name)
	if column.Kind == connectors.KindNull && isKey && t.allowsNull(name) {
		// The null group needs the column now. It is retyped by its first value, unless the table is shared.
		if t.footprint.Shared() {
			return connectors.Widest(name, connectors.KindAny)
		}
		return connectors.Widest(name, connectors.KindText)
	}
	if column.Kind == connectors.KindInt && t.Scripted && t.footprint.Shared() && !isKey && !slices.ContainsFunc(sample, connectors.Value.IsExtreme) {
		// A script's next number may have a fraction, and a shared table is not widened.
		column.Kind = connectors.KindFloat
	}
	return column
}

// fits reports whether a column holds a non-null value as it is.
func fits(column connectors.Column, v connectors.Value) bool {
	switch kind := v.Kind(); {
	case !column.Suits(v):
		return false
	case kind != column.Kind:
		return column.Bits%64 == 0 && column.Precision == 0
	case kind == connectors.KindInt && column.Unsigned:
		return v.Int() >= 0 && (column.Bits == 0 || bitsOf(v.Int()) <= column.Bits+1)
	case kind == connectors.KindInt:
		return column.Bits == 0 || bitsOf(v.Int()) <= column.Bits
	case kind == connectors.KindText:
		return column.Length == 0 || int64(utf8.RuneCountInString(v.Text())) <= column.Length
	case kind == connectors.KindDecimal && column.Precision > 0:
		whole, fraction, _ := strings.Cut(strings.TrimLeft(v.Text(), "-0"), ".")
		return len(whole) <= column.Precision-column.Scale && len(strings.TrimRight(fraction, "0")) <= column.Scale
	default:
		return true
	}
}

// bitsOf is the size of the smallest signed integer that holds n.
func bitsOf(n int64) int { return bits.Len64(uint64(max(n, ^n))) + 1 }

// Alter notes the column changes that a source's DDL calls for in each target, which the next
// session applies. It refuses a lost column if DDL is not carried.
func (ts *Targets) Alter(txn *state.Txn, change plan.Alteration) error {
	for _, t := range ts.All {
		i := slices.IndexFunc(change.Next.Targets, func(next *plan.Target) bool { return next.Name == t.Name })
		if i < 0 {
			continue
		}
		planned := change.Next.Targets[i].Table
		switch retyped := retypedKey(t.Table, planned); {
		case retyped != "" && t.Summaries != nil:
			// A summary removes its old rows by their keys, which would then name other rows, or none.
			return ts.config.Flow.NeedsReset("%s has changed the type of %q, which is part of the key of %s", change.Table, retyped, t.Name)
		case change.Carried:
			changes := columnChanges(t.Table, planned, change.Renamed)
			if t.IsJournal() { // which removes nothing that it has written
				changes = slices.DeleteFunc(changes, func(c connectors.ColumnChange) bool { return c.To.Name == "" })
			}
			t.Alterations, t.Key = append(t.Alterations, changes...), planned.Key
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

// retypedKey is a field of a table's key whose values are of another kind in the next table, if there is one.
func retypedKey(table, next connectors.Table) string {
	isExact := func(kind connectors.Kind) bool { return kind == connectors.KindInt || kind == connectors.KindDecimal }
	for _, field := range table.Key {
		i, j := connectors.ColumnIndex(table.Columns, field), connectors.ColumnIndex(next.Columns, field)
		if i < 0 || j < 0 {
			continue
		}
		was, now := table.Columns[i].Kind, next.Columns[j].Kind
		if was != now && was != connectors.KindNull && (!isExact(was) || !isExact(now)) {
			return field
		}
	}
	return ""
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
			next.Nullable = next.Nullable || !slices.Contains(to.Key, name)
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
		column.Nullable = t.allowsNull(column.Name)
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
	found, err := t.sink.Describe(ctx, t.written())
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
	for _, change := range changes {
		if t.Fitting.StandsIn && change.From != "" { // the table itself gets them with its rows
			t.Fitting.Agreed = append(t.Fitting.Agreed, change.From)
		}
	}
	if !t.outbox.isEmpty() {
		t.Outbox.Alterations = append(t.Outbox.Alterations, changes...)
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
