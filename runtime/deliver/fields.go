package deliver

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
)

// maxFields is the most top-level fields that a flow lists for a table. Past
// that the names are data, and documents are replaced whole, which only the table's owner may do.
const maxFields = 2_000

// fieldSet finds the names of an entry's Fields.
type fieldSet map[string]bool

func (f *footprint) addFields(names []string) {
	for _, name := range names {
		switch {
		case f.fields[name]:
		case len(f.entry.Fields) >= maxFields:
			f.entry.Replace = true
		default:
			f.fields[name] = true
			f.entry.Fields = append(f.entry.Fields, name)
		}
	}
}

// listFields notes the fields that the flow is known to write.
func (f *footprint) listFields() {
	f.fields = fieldSet{}
	for _, name := range f.entry.Fields {
		f.fields[name] = true
	}
	if table := f.terms.Spec.Table; !table.Open && f.Probe != nil {
		f.addFields(connectors.ColumnNames(table.Columns))
	}
}

// listStoredFields is for a table that the flow has owned with no list of its
// fields. It replaced whole rows there, so whatever they hold is its own. A schema
// tells better, unless the flow has been reset and may have another by now.
func (f *footprint) listStoredFields(ctx context.Context) error {
	if !f.terms.Spec.Table.Open && (f.terms.Resumes || !f.entry.Owned) {
		return nil
	}
	if connectors.IsTabular(f.terms.Sink) {
		table, err := f.terms.Sink.Describe(ctx, f.entry.Table.Table)
		f.addFields(connectors.ColumnNames(table.Columns))
		return err
	}
	return f.Probe.read(ctx, nil, func(_ connectors.Key, row connectors.Record) error {
		f.addFields(row.Names)
		return nil
	})
}

// LacksFields reports whether writes have a field that the flow has not written before.
func (f *footprint) LacksFields(writes []connectors.Write) bool {
	if !f.terms.Spec.Table.Open || f.Probe == nil || f.entry.Replace && !f.sharesDocuments() {
		return false
	}
	var last []string
	for i := range writes {
		names := writes[i].Row.Names
		if !slices.Equal(names, last) && slices.ContainsFunc(names, func(name string) bool { return !f.fields[name] }) {
			return true
		}
		last = names
	}
	return false
}

// NoteFields is called while no write is under way. The caller then saves the
// ledger and opens the table again, before it makes these writes.
func (f *footprint) NoteFields(writes []connectors.Write) error {
	for i := range writes {
		f.addFields(writes[i].Row.Names)
	}
	if f.entry.Replace && f.sharesDocuments() {
		return connectors.WithRemedy(
			fmt.Errorf("the rows have had more than %d names of top-level fields, which is too many to tell from those of the table's other writers", maxFields),
			"move the varying names into one object field, or let the flow own the table with clean_data(); then reset the flow")
	}
	return nil
}

func (f *footprint) sharesDocuments() bool { return f.Shared() && !connectors.IsTabular(f.terms.Sink) }

// Rewritten says that every row has been written again, so the fields that the
// flow no longer produces are gone, and their names are free for others to use.
func (f *footprint) Rewritten() {
	if table := f.terms.Spec.Table; !table.Open && f.Probe != nil {
		f.entry.Fields, f.entry.Replace = connectors.ColumnNames(table.Columns), false
	}
}
