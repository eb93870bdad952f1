package sqltarget

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/spell"
)

// Check reports why the table cannot hold the spec's rows.
func (t Table) Check(spec connectors.TargetSpec) connectors.Findings {
	var findings connectors.Findings
	if spec.Fitted {
		return findings
	}
	doubt := findings.Refuse
	if spec.Table.Open {
		doubt = func(err error) { findings.Warn("%v", err) }
	}
	findings.Refuse(t.checkKey(spec.Table.Key))
	for _, field := range spec.Table.Columns {
		if t.Find(field.Name) < 0 && !slices.Contains(spec.Table.Key, field.Name) && !spec.Table.Open {
			findings.Refuse(t.missingColumn(spec, field.Name))
		}
	}
	for _, column := range t.Columns {
		field, written := t.source(spec, column)
		switch {
		case column.Generated && written:
			findings.Warn("column %q is generated, so the table computes it and the flow's values are not written", column.Name)
		case column.Generated:
		case !written && !column.Nullable && !column.Automatic:
			doubt(connectors.WithRemedy(fmt.Errorf("column %q is NOT NULL with no default, and the flow has no such field", column.Name),
				"add the field with add_fields, or give the column a default"))
		case written && spec.Table.Open && !spec.Shared && column.Origin.IsOwn(): // it is widened
		case written && !holds(&column.Column, &field):
			doubt(connectors.WithRemedy(fmt.Errorf("column %q is %s, which cannot hold every %s", column.Name, column.Native, typeName(field)),
				"widen the column, convert the field with type_adjust, or let clean_table() make the table again"))
		case written && field.Nullable && !column.Nullable && !IsRequired(spec, field.Name):
			findings.Warn("column %q is NOT NULL, so a row in which it is null will be an error", column.Name)
		}
	}
	t.checkCollations(spec, &findings)
	return findings
}

// source finds the field that is written to a column.
func (t Table) source(spec connectors.TargetSpec, column Column) (connectors.Column, bool) {
	for _, field := range spec.Table.Columns {
		if t.SameName(field.Name, column.Name) {
			return field, true
		}
	}
	isKey := slices.ContainsFunc(spec.Table.Key, func(name string) bool { return t.SameName(name, column.Name) })
	return connectors.Column{Name: column.Name, Kind: connectors.KindAny}, isKey
}

func (t Table) missingColumn(spec connectors.TargetSpec, field string) error {
	if i := t.Find(field); i >= 0 {
		return connectors.WithRemedy(fmt.Errorf("two fields would go into column %q, since column names ignore letter case", t.Columns[i].Name),
			"rename %q with rename_fields, or leave it out with exclude", field)
	}
	var unwritten []string
	for _, column := range t.Columns {
		if _, written := t.source(spec, column); !written {
			unwritten = append(unwritten, column.Name)
		}
	}
	return connectors.WithRemedy(fmt.Errorf("table %q has no column %q%s", t.Name, field, spell.Hint(field, unwritten)),
		"add the column, or leave the field out with exclude")
}

func (t Table) checkKey(key []string) error {
	for _, name := range key {
		if t.Find(name) < 0 {
			return connectors.WithRemedy(fmt.Errorf("table %q has no column %q for the key", t.Name, name), "add the column, or name the table's own key with pk=")
		}
	}
	if _, ok := t.KeyIndex(key); !ok && len(key) > 0 {
		return connectors.WithRemedy(fmt.Errorf("table %q has no unique index on the key (%s)", t.Name, strings.Join(key, ", ")),
			"create one, or name the table's own key with pk=")
	}
	return nil
}

// checkCollations only warns about a column that is like its source, where the
// keys are probably distinct under the same collation.
func (t Table) checkCollations(spec connectors.TargetSpec, findings *connectors.Findings) {
	index, _ := t.KeyIndex(spec.Table.Key)
	for _, column := range t.Columns {
		collation, loose := index.Loose[column.Name]
		field, _ := t.source(spec, column)
		if !loose || field.Kind != connectors.KindText && field.Kind != connectors.KindAny {
			continue
		}
		cause := fmt.Errorf("key column %q has the collation %s, which takes some distinct keys for one", column.Name, collation)
		if sameType(&column.Column, &field) || spec.Table.Open && field.Kind == connectors.KindAny {
			findings.Warn("%v; the second of two such rows will be an error", cause)
		} else {
			findings.Refuse(connectors.WithRemedy(cause, "give it a binary collation that does not pad, or let clean_table() make the table again"))
		}
	}
}

// CheckNames refuses fields that cannot all become columns of a new table.
func CheckNames(fields []connectors.Column, sameName func(a, b string) bool) error {
	for i, field := range fields {
		if j := slices.IndexFunc(fields[:i], func(c connectors.Column) bool { return sameName(c.Name, field.Name) }); j >= 0 {
			return connectors.WithRemedy(fmt.Errorf("the fields %q and %q cannot both be columns, since column names ignore letter case", fields[j].Name, field.Name),
				"rename one with rename_fields")
		}
	}
	return nil
}

// CheckWidth refuses a new table with more columns, or more of them in its key,
// than a server allows.
func CheckWidth(spec connectors.TargetSpec, server string, maxColumns, maxKeyParts int) error {
	if fields := len(NewColumns(spec)); fields > maxColumns {
		return connectors.WithRemedy(fmt.Errorf("the rows have %d fields, and a %s table has at most %d columns", fields, server, maxColumns), "choose some with include")
	}
	if parts := len(spec.Table.Key); parts > maxKeyParts {
		return connectors.WithRemedy(fmt.Errorf("the key has %d fields, and a %s key has at most %d", parts, server, maxKeyParts), "name a shorter key with pk=")
	}
	return nil
}

// NewColumns lists the columns of a table made for the spec. A key field that
// the spec does not describe may be of any kind.
func NewColumns(spec connectors.TargetSpec) []connectors.Column {
	var undescribed []connectors.Column
	for _, name := range spec.Table.Key {
		if connectors.ColumnIndex(spec.Table.Columns, name) < 0 {
			undescribed = append(undescribed, connectors.Column{Name: name, Kind: connectors.KindAny})
		}
	}
	return slices.Concat(undescribed, spec.Table.Columns)
}

// KeyColumns lists those of [NewColumns] that make the key, in its order.
func KeyColumns(spec connectors.TargetSpec) []connectors.Column {
	all, key := NewColumns(spec), make([]connectors.Column, len(spec.Table.Key))
	for i, name := range spec.Table.Key {
		key[i] = all[connectors.ColumnIndex(all, name)]
	}
	return key
}

// CountsByKey reports whether a field starts the key, and is to be an auto-increment.
func CountsByKey(spec connectors.TargetSpec, field string) bool {
	source := spec.Schema.Field(field)
	return source != nil && source == spec.Schema.AutoIncrement() && slices.Index(spec.Table.Key, field) == 0
}

func sameType(column, field *connectors.Column) bool {
	return column.Driver == field.Driver && strings.EqualFold(column.Native, field.Native) && column.Charset == field.Charset
}

func typeName(field connectors.Column) string {
	if field.Native != "" {
		return field.Native
	}
	if size := cmp.Or(int64(field.Bits), field.Length, int64(field.Precision)); size > 0 {
		return fmt.Sprintf("%s of size %d", field.Kind, size)
	}
	return field.Kind.String()
}
