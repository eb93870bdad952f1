package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tap/connectors"
)

// withOrigins notes on each of an input's columns where it was read.
func withOrigins(in Input) []connectors.Column {
	columns := slices.Clone(in.Table.Columns)
	for i := range columns {
		origin := &columns[i].Origin
		origin.DataSource = in.Name.DataSource
		if in.Read.Query == "" {
			origin.Table, origin.Column = in.Name.Table, cmp.Or(origin.Column, columns[i].Name)
		}
	}
	return columns
}

// noteTexts remembers the text columns of a table, for [builder.asRead].
func (b *builder) noteTexts(in Input) {
	for _, column := range withOrigins(in) {
		if column.Kind == connectors.KindText && column.Origin.Table != "" {
			b.texts[column.Origin] = column
		}
	}
}

// asRead gives text the native type back that a group_by takes from it. Text that was converted has no origin.
func (b *builder) asRead(column connectors.Column) connectors.Column {
	if read, known := b.texts[column.Origin]; known && column.Kind == connectors.KindText && column.Driver == "" {
		column.Native, column.Driver, column.Charset = read.Native, read.Driver, read.Charset
	}
	return column
}

// comparison says when a lookup takes two fields for equal. Two columns of one
// database are compared as it does, and any others by value, without a char's padding.
func (b *builder) comparison(ctx context.Context, left, right connectors.Column) (connectors.Comparison, error) {
	left, right = b.asRead(left), b.asRead(right)
	collator, err := b.commonDatabase(ctx, left, right)
	switch {
	case err != nil:
		return connectors.Comparison{}, err
	case collator == nil && (left.IsPadded() || right.IsPadded()):
		return connectors.IgnoringPadding(), nil
	case collator == nil:
		return connectors.Comparison{}, nil
	}
	operands := []connectors.Operand{{Column: left}, {Column: right}}
	for i, of := range operands {
		if of.Origin.Table == "" || of.Kind != connectors.KindText && of.Kind != connectors.KindAny {
			continue
		}
		collations, err := collationsOf(ctx, b.catalog, TableName{of.Origin.DataSource, of.Origin.Table})
		if err != nil {
			return connectors.Comparison{}, err
		}
		operands[i].Collation = collations[of.Origin.Column]
		b.plan.collations[of.Origin] = operands[i].Collation
	}
	return collator.Comparison(ctx, operands[0], operands[1])
}

// commonDatabase gives the right column's source if one query there could read both, and neither has been converted.
func (b *builder) commonDatabase(ctx context.Context, left, right connectors.Column) (connectors.Collator, error) {
	if left.Driver == "" || left.Driver != right.Driver || left.Origin.DataSource == "" || right.Origin.DataSource == "" {
		return nil, nil
	}
	source, err := b.catalog.Source(ctx, right.Origin.DataSource)
	collator, _ := source.(connectors.Collator)
	if collator == nil || left.Origin.DataSource == right.Origin.DataSource {
		return collator, err
	}
	here, err := b.reachOf(ctx, right.Origin.DataSource)
	if err != nil {
		return nil, err
	}
	if there, err := b.reachOf(ctx, left.Origin.DataSource); err != nil || there != here {
		return nil, err
	}
	return collator, nil
}

// reachOf identifies all that a data source's queries can join: its database
// if that has schemas or is a file, and otherwise its server.
func (b *builder) reachOf(ctx context.Context, dataSource string) (connectors.Identity, error) {
	source, err := b.catalog.Source(ctx, dataSource)
	if err != nil {
		return connectors.Identity{}, err
	}
	identity, err := source.Identity(ctx)
	if inSchema, ok := source.(connectors.InSchema); ok {
		identity.Database = strings.TrimSuffix(identity.Database, "."+inSchema.Schema())
	} else if identity.Server != "" {
		identity.Database = ""
	}
	return identity, err
}

// collationsOf finds none in a table that is gone, which its log has yet to say.
func collationsOf(ctx context.Context, catalog Catalog, name TableName) (map[string]string, error) {
	source, err := catalog.Source(ctx, name.DataSource)
	collator, ok := source.(connectors.Collator)
	if !ok {
		return nil, err
	}
	collations, err := collator.Collations(ctx, name.Table)
	if err != nil && !errors.Is(err, connectors.ErrNoTable) {
		return nil, fmt.Errorf("read the collations of %s: %w", name, err)
	}
	return collations, nil
}

// Outdated says what has changed that no log reports, and that the flow would now be planned otherwise for:
// the collation of a column that it joins on, or the key of a table that it leaves out. It is empty if nothing has.
func (p *Plan) Outdated(ctx context.Context, live *Connections) (string, error) {
	tables := map[TableName]map[string]string{}
	for column, planned := range p.collations {
		name := TableName{column.DataSource, column.Table}
		if _, read := tables[name]; !read {
			var err error
			if tables[name], err = collationsOf(ctx, live, name); err != nil {
				return "", err
			}
		}
		if now, exists := tables[name][column.Column]; exists && now != planned {
			return fmt.Sprintf("the collation of %s.%s has changed", name, column.Column), nil
		}
	}
	for _, in := range p.Keyless {
		if in.Table.Sequential { // its key is a setting
			continue
		}
		table, err := live.Describe(ctx, in.Name, "")
		switch {
		case errors.Is(err, connectors.ErrNoTable):
			return in.Name.String() + " has gone", nil
		case err != nil:
			return "", err
		case len(table.Key) > 0 || !table.Open && !table.Equal(in.Table):
			return in.Name.String() + " has changed", nil
		}
	}
	return "", nil
}

// CheckKeyless refuses, for save(), the tables that a running flow would leave out.
func (p *Plan) CheckKeyless() (findings connectors.Findings) {
	keyless := map[string][]string{}
	for _, in := range p.Keyless {
		keyless[in.Label] = append(keyless[in.Label], in.Name.String())
	}
	for _, label := range slices.Sorted(maps.Keys(keyless)) {
		findings.Add(label, connectors.Problem(connectors.WithRemedy(
			fmt.Errorf("table_re takes tables with no primary key, so a change cannot be matched to its row: %s", strings.Join(keyless[label], ", ")),
			"add a primary key to each; or leave them out with exclude_tables, and read them in flows of their own, with write_to(..., pk=[...]) or full_sync()")))
	}
	return findings
}
