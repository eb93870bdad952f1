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

func (c *Custody) addFields(names []string) {
	for _, name := range names {
		switch {
		case c.fields[name]:
		case len(c.entry.Fields) >= maxFields:
			c.entry.Replace = true
		default:
			c.fields[name] = true
			c.entry.Fields = append(c.entry.Fields, name)
		}
	}
}

// listFields notes the fields that the flow is known to write.
func (c *Custody) listFields() {
	c.fields = fieldSet{}
	for _, name := range c.entry.Fields {
		c.fields[name] = true
	}
	if table := c.terms.Spec.Table; !table.Open && c.Probe != nil {
		c.addFields(connectors.ColumnNames(table.Columns))
	}
}

// listStoredFields is for a table that the flow has owned with no list of its
// fields. It replaced whole rows there, so whatever they hold is its own. A schema
// tells better, unless the flow has been reset and may have another by now.
func (c *Custody) listStoredFields(ctx context.Context) error {
	if !c.terms.Spec.Table.Open && (c.terms.Resumes || !c.entry.Owned) {
		return nil
	}
	if c.terms.Sink.Tabular() {
		table, err := c.terms.Sink.Describe(ctx, c.entry.Table.Table)
		c.addFields(connectors.ColumnNames(table.Columns))
		return err
	}
	return c.Probe.read(ctx, nil, func(_ connectors.Key, row connectors.Record) error {
		c.addFields(row.Names)
		return nil
	})
}

// LacksFields reports whether writes have a field that the flow has not written before.
func (c *Custody) LacksFields(writes []connectors.Write) bool {
	if !c.terms.Spec.Table.Open || c.Probe == nil || c.entry.Replace && !c.sharesDocuments() {
		return false
	}
	var last []string
	for i := range writes {
		names := writes[i].Row.Names
		if !slices.Equal(names, last) && slices.ContainsFunc(names, func(name string) bool { return !c.fields[name] }) {
			return true
		}
		last = names
	}
	return false
}

// NoteFields is called while no write is under way. The caller then saves the
// ledger and opens the table again, before it makes these writes.
func (c *Custody) NoteFields(writes []connectors.Write) error {
	for i := range writes {
		c.addFields(writes[i].Row.Names)
	}
	if c.entry.Replace && c.sharesDocuments() {
		return connectors.WithRemedy(
			fmt.Errorf("the rows have had more than %d names of top-level fields, which is too many to tell from those of the table's other writers", maxFields),
			"move the varying names into one object field, or let the flow own the table with clean_data(); then reset the flow")
	}
	return nil
}

func (c *Custody) sharesDocuments() bool { return c.Shared() && !c.terms.Sink.Tabular() }

// Rewritten says that every row has been written again, so the fields that the
// flow no longer produces are gone, and their names are free for others to use.
func (c *Custody) Rewritten() {
	if table := c.terms.Spec.Table; !table.Open && c.Probe != nil {
		c.entry.Fields, c.entry.Replace = connectors.ColumnNames(table.Columns), false
	}
}
