package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
)

// IsJournal reports whether the table records versions or changes of the rows, and not the rows themselves.
func (t *Target) IsJournal() bool { return t.Write.Mode != graph.ModeCurrent }

// HasJournal reports whether some target is one.
func (p *Plan) HasJournal() bool { return slices.ContainsFunc(p.Targets, (*Target).IsJournal) }

// RecordsChanges reports whether the route has a target of mode="changes", and takes each source row there by itself.
func (r *Route) RecordsChanges() bool {
	return !r.HasState() && slices.ContainsFunc(r.Targets(), func(t *Target) bool { return t.Write.Mode == graph.ModeChanges })
}

// JournalColumns gives the columns of a journal of rows with these.
func JournalColumns(mode graph.WriteMode, rows []connectors.Column) []connectors.Column {
	instant := func(name string, nullable bool) connectors.Column {
		return connectors.Column{Name: name, Kind: connectors.KindInstant, Scale: 6, Nullable: nullable}
	}
	if mode == graph.ModeHistory {
		return append(slices.Clip(rows), instant(connectors.ValidFromField, false), instant(connectors.ValidToField, true))
	}
	own := []connectors.Column{
		{Name: connectors.OpField, Kind: connectors.KindText, Length: 6},
		{Name: connectors.SequenceField, Kind: connectors.KindInt, Bits: 64},
		instant(connectors.CommittedAtField, false),
		{Name: connectors.TransactionField, Kind: connectors.KindText, Length: 255, Nullable: true},
	}
	return slices.Concat(own, rows, []connectors.Column{{Name: connectors.BeforeField, Kind: connectors.KindObject, Fields: rows, Nullable: true}})
}

// makeJournal turns the description of a target's rows into that of their journal.
func (b *builder) makeJournal(t *Target) {
	mode := t.Write.Mode
	if len(t.RowKey) == 0 {
		b.refuse(t.Label, connectors.WithRemedy(fmt.Errorf("mode=%q needs a key to tell the rows of %s apart", mode, t.Name), "name one with pk=[...]"))
	}
	if t.Partial {
		b.refuse(t.Label, connectors.WithRemedy(fmt.Errorf("mode=%q records whole rows", mode), "leave out disable_filling_modified_data()"))
	}
	for _, own := range JournalColumns(mode, nil) {
		if connectors.ColumnIndex(t.Table.Columns, own.Name) >= 0 {
			b.refuse(t.Label, connectors.WithRemedy(fmt.Errorf("mode=%q sets %s, which the rows already have", mode, own.Name), "rename or exclude that field"))
		}
	}
	t.Table = JournalTable(mode, t.Table)
}

// JournalTable describes the journal of a table's rows. Only its keys are never null: a
// delete has no other field, and an old version lacks a column that came later.
func JournalTable(mode graph.WriteMode, rows connectors.Table) connectors.Table {
	columns := slices.Clone(rows.Columns)
	for i := range columns {
		columns[i].Nullable = columns[i].Nullable || !slices.Contains(rows.Key, columns[i].Name)
	}
	journal := rows
	journal.Columns, journal.Key = JournalColumns(mode, columns), []string{connectors.SequenceField}
	if mode == graph.ModeHistory {
		journal.Key = append(slices.Clip(rows.Key), connectors.ValidFromField)
	}
	return journal
}

// SinkOf gives the sink that writes a target.
func (c *Connections) SinkOf(ctx context.Context, t *Target) (connectors.Sink, error) {
	sink, err := c.Sink(ctx, t.Name.DataSource)
	if err != nil {
		return nil, err
	}
	if journals, ok := sink.(connectors.JournalSink); ok && t.IsJournal() {
		sink = journals.Journal()
	}
	if _, reads := sink.(connectors.ReadBackSink); t.IsJournal() && !reads {
		return nil, connectors.WithRemedy(fmt.Errorf("%s cannot be read back, which mode=%q needs to record each version once", t.Name.DataSource, t.Write.Mode),
			"write to a database or a folder of files")
	}
	if _, transacts := sink.(connectors.Transactor); t.Write.Atomic && !transacts {
		return nil, connectors.WithRemedy(errors.New("atomic=True needs transactions, which "+t.Name.DataSource+" does not have"), "leave it out, or write to a database")
	}
	return sink, nil
}

// KeepsJournalFiles reports whether a data source's journals have a sink of their own.
func (c *Connections) KeepsJournalFiles(ctx context.Context, dataSource string) bool {
	conn, _ := c.Conn(ctx, dataSource) // none keeps no files
	_, keeps := conn.(connectors.JournalSink)
	return keeps
}
