package deliver

import (
	"context"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"

	"tap/connectors"
	"tap/runtime/graph"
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
			column.Nullable = !slices.Contains(t.Table.Key, column.Name)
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
func (s *writeSet) widenColumns(ctx context.Context) error {
	t := s.target
	table, widens := t.handle.(connectors.WideningTarget)
	if !widens || t.footprint.Shared() {
		return nil
	}
	wider, err := table.Widenings(ctx, s.writes)
	if len(wider) == 0 || err != nil {
		return err
	}
	// The values that are still on their way have a say too.
	if err := t.writer.flush(ctx); err != nil {
		return err
	}
	if wider, err = table.Widenings(ctx, s.writes); err != nil {
		return err
	}
	// A key of mixed types is stored in another form, so what is noted by stored key is void.
	rekeys := slices.ContainsFunc(wider, func(c connectors.Column) bool {
		return c.Kind == connectors.KindAny && slices.Contains(t.Table.Key, c.Name)
	})
	if rekeys && t.Sweep && t.config.Flow.Sync == graph.SyncCDC {
		return nil // the rows are rejected, and read again
	}
	if err := t.voidNotes(ctx, rekeys); err != nil {
		return err
	}
	for _, column := range wider {
		t.config.Log.Info("widening a column for new values", "table", t.Name, "column", column.Name, "to", column.Kind)
		if err := table.Widen(ctx, column); err != nil {
			return err
		}
	}
	if rekeys && t.Sweep {
		return ErrMarksVoid
	}
	return nil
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
			column.Nullable = !slices.Contains(s.target.Table.Key, name)
			columns = append(columns, column)
		}
	}
	return columns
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
