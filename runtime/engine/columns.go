package engine

import (
	"context"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"

	"tap/connectors"
	"tap/runtime/state"
)

// renameKey applies stored DDL ahead of opening the table, if that renames a key
// column, since a table opens only by the key that it has.
func (t *target) renameKey(ctx context.Context) error {
	former := t.Table
	former.Key, former.Columns = slices.Clone(former.Key), slices.Clone(former.Columns)
	for _, change := range t.Alterations {
		if k := slices.Index(t.Table.Key, change.To.Name); k >= 0 && change.From != "" {
			former.Key[k] = change.From
			former.Columns[connectors.ColumnIndex(t.Table.Columns, change.To.Name)].Name = change.From
		}
	}
	if !t.sink.Tabular() || slices.Equal(former.Key, t.Table.Key) {
		return nil
	}
	found, err := t.sink.Describe(ctx, t.Name.Table)
	if err != nil || slices.ContainsFunc(former.Key, func(name string) bool { return connectors.ColumnIndex(found.Columns, name) < 0 }) {
		return err
	}
	if err := t.open(ctx, former, true); err != nil {
		return err
	}
	return t.alterColumns(ctx)
}

// alterColumns applies stored DDL, and adds to an owned table the columns that
// the flow has gained.
func (t *target) alterColumns(ctx context.Context) error {
	table, tabular := t.handle.(connectors.TabularTarget)
	changes := t.Alterations
	if t.Alterations = nil; !tabular {
		return nil
	}
	for _, column := range t.Table.Columns {
		planned := slices.ContainsFunc(changes, func(c connectors.ColumnChange) bool { return c.To.Name == column.Name })
		if !t.shared && !t.Table.Open && !planned && !table.HasColumn(column.Name) {
			column.Nullable = true
			changes = append(changes, connectors.ColumnChange{To: column})
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return t.alter(ctx, table, changes)
}

func (t *target) alter(ctx context.Context, table connectors.TabularTarget, changes []connectors.ColumnChange) error {
	if probe := t.custody.Probe; probe != nil {
		probe.Reopen(slices.ContainsFunc(changes, func(c connectors.ColumnChange) bool { return c.From != "" }))
	}
	return table.Alter(ctx, changes)
}

// fitFields notes a field as the flow's own before it is first written.
func (s *session) fitFields(ctx context.Context, w *targetWrites) error {
	if !w.custody.LacksFields(w.writes) {
		return nil
	}
	if err := s.writer.flush(ctx); err != nil {
		return err
	}
	if err := w.custody.NoteFields(w.writes); err != nil {
		return err
	}
	if err := s.owned.Save(); err != nil {
		return err
	}
	return w.open(ctx, w.opened, true)
}

// fitColumns serves rows whose fields are known only once they arrive. It
// creates the table from the first batch, and adds a column for each field that
// appears later.
func (s *session) fitColumns(ctx context.Context, txn *state.Txn, w *targetWrites) error {
	if !w.Table.Open || !w.sink.Tabular() || w.handle != nil && w.shared {
		return nil
	}
	table, _ := w.handle.(connectors.TabularTarget)
	columns := w.inferColumns(func(name string) bool { return table == nil || !table.HasColumn(name) })
	if len(columns) == 0 {
		if table == nil {
			w.writes = nil // only deletes, and nothing to delete from
		}
		return nil
	}
	if err := s.writer.flush(ctx); err != nil {
		return err
	}
	if table != nil {
		changes := make([]connectors.ColumnChange, len(columns))
		for i, column := range columns {
			changes[i].To = column
		}
		s.Log.Info("adding columns for new fields", "table", w.Name, "columns", connectors.ColumnNames(columns))
		return w.alter(ctx, table, changes)
	}
	inferred := w.Table
	inferred.Columns = columns
	if err := w.open(ctx, inferred, false); err != nil {
		return err
	}
	w.save(txn)
	return s.owned.Save()
}

// createEmpty makes the table of a file that gave no row, from the columns whose
// types are known. If a key's is not, the table is left to the first row.
func (s *session) createEmpty(ctx context.Context, t *target) error {
	if t.handle != nil || t.Scripted || t.awaitsRow {
		return nil
	}
	isFromFile := slices.ContainsFunc(s.inputs, func(in *input) bool {
		_, isFile := in.conn.(connectors.Versioned)
		return isFile && in.isRoot() && in.Loaded && slices.Contains(in.route.targets, t)
	})
	if !isFromFile {
		return nil
	}
	known := t.Table
	known.Columns = nil
	for _, planned := range t.Table.Columns {
		if column := t.inferColumn(planned.Name, nil); column.Kind != connectors.KindNull {
			column.Nullable = !slices.Contains(known.Key, column.Name)
			known.Columns = append(known.Columns, column)
		}
	}
	lacksKey := slices.ContainsFunc(known.Key, func(name string) bool { return connectors.ColumnIndex(known.Columns, name) < 0 })
	if lacksKey || len(known.Columns) == 0 {
		t.awaitsRow = true
		s.Log.Warn("the table is created with its first row; to have it before, give its columns in the source's option types", "table", t.Name)
		return nil
	}
	if err := s.writer.flush(ctx); err != nil {
		return err
	}
	if err := t.open(ctx, known, false); err != nil {
		return err
	}
	if err := s.owned.Save(); err != nil {
		return err
	}
	b := s.begin()
	t.save(b.txn)
	return s.submit(ctx, b)
}

// inferColumns gives a column for each wanted field of the batch, in the order
// of first appearance. A field that has only been null has no type yet.
func (w *targetWrites) inferColumns(wanted func(name string) bool) []connectors.Column {
	var names []string
	samples := map[string][]connectors.Value{}
	unwanted := map[string]bool{}
	for _, write := range w.writes {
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
		if column := w.inferColumn(name, samples[name]); column.Kind != connectors.KindNull {
			column.Nullable = !slices.Contains(w.Table.Key, name)
			columns = append(columns, column)
		}
	}
	return columns
}

// inferColumn keeps the planned type if the sample fits it, and else takes the sample's.
func (t *target) inferColumn(name string, sample []connectors.Value) connectors.Column {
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
	if column.Kind == connectors.KindInt && t.Scripted && t.shared && !isKey && !slices.ContainsFunc(sample, connectors.Value.IsExtreme) {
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
