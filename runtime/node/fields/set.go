package fields

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
)

// Set returns a copy of record with value at a dotted path. It sets the field in
// each object of an array, and puts a new object in place of any other value on
// the way; [CheckSet] tells beforehand whether that would lose one.
func Set(record connectors.Record, path string, value connectors.Value) connectors.Record {
	name, rest := node.Cut(record.Names, path)
	if rest == "" {
		return record.With(name, value)
	}
	parent := record.Get(name)
	if !nests(parent.Kind()) {
		parent = connectors.Object(connectors.Record{})
	}
	parent, _ = node.MapObjects(parent, func(inner connectors.Record) (connectors.Record, error) {
		return Set(inner, rest, value), nil
	})
	return record.With(name, parent)
}

// CheckSet fails if a path leads through a value that [Set] would overwrite.
func CheckSet(record connectors.Record, path string) error {
	name, rest := node.Cut(record.Names, path)
	if rest == "" {
		return nil
	}
	parent := record.Get(name)
	if !nests(parent.Kind()) && !parent.IsNull() {
		return errHoldsNoFields(name, parent.Kind(), rest)
	}
	_, err := node.MapObjects(parent, func(inner connectors.Record) (connectors.Record, error) {
		return inner, CheckSet(inner, rest)
	})
	return err
}

// SetColumn is the layout of rows after [Set].
func SetColumn(layout node.Layout, path string, column connectors.Column) node.Layout {
	layout.Columns = setColumn(layout.Columns, path, column, layout.Open)
	return layout
}

func setColumn(columns []connectors.Column, path string, column connectors.Column, open bool) []connectors.Column {
	name, rest := node.Cut(connectors.ColumnNames(columns), path)
	columns = slices.Clone(columns)
	i := connectors.ColumnIndex(columns, name)
	if i < 0 {
		i, columns = len(columns), append(columns, connectors.Column{})
	}
	if rest != "" {
		column = withField(columns[i], rest, column, open)
	}
	column.Name = name
	columns[i] = column
	return columns
}

// withField is parent after a field is set in it.
func withField(parent connectors.Column, path string, field connectors.Column, open bool) connectors.Column {
	switch {
	case parent.Kind != connectors.KindAny && !nests(parent.Kind):
		parent = connectors.Column{Kind: connectors.KindObject, Open: open}
	case parent.Fields == nil:
		return parent
	case parent.Nullable:
		// The object that replaces a null has only the new field.
		parent.Fields = slices.Clone(parent.Fields)
		for i := range parent.Fields {
			parent.Fields[i].Nullable = true
		}
	}
	parent.Fields = setColumn(parent.Fields, path, field, open || parent.Open)
	return parent
}

func nests(k connectors.Kind) bool { return k == connectors.KindObject || k == connectors.KindArray }

func errHoldsNoFields(name string, kind connectors.Kind, field string) error {
	return fmt.Errorf("%q is of type %s, so it cannot hold a field %q", name, kind, field)
}

// AddDate sets a field to the time at which the row is processed. That is cut
// to the millisecond, which every target holds.
func AddDate(spec graph.AddDate, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	findings.Refuse(checkPath(in, spec.Path))
	findings.Refuse(protectKey(in, spec.Path))
	trail, certain := in.Trail(spec.Path)
	rest := spec.Path
	for _, column := range trail {
		rest = strings.TrimPrefix(rest[len(column.Name):], ".")
		if rest != "" && column.Kind != connectors.KindAny && !nests(column.Kind) {
			findings.RefuseIfCertain(certain, errHoldsNoFields(column.Name, column.Kind, rest))
		}
	}
	stamped := topField(in, spec.Path)
	return node.Op{
		Out: SetColumn(in, spec.Path, connectors.Column{Kind: connectors.KindInstant, Scale: 3}),
		NewFunc: node.Stateless(oneForOne(func(row connectors.Record) (connectors.Record, error) {
			return Set(row, spec.Path, connectors.Instant(time.Now().Truncate(time.Millisecond))), CheckSet(row, spec.Path)
		})),
		ChangedFields: func(changed []string) []string {
			if changed == nil || slices.Contains(changed, stamped) {
				return changed
			}
			return append(slices.Clip(changed), stamped)
		},
	}, findings
}
