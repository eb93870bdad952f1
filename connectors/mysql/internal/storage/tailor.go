package storage

import (
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/mysql/internal/column"
)

// Tailor changes a field's plain declaration so that it can take what the spec's Schema has, and compares as its source does.
func (s Server) Tailor(plain Declaration, field connectors.Column, spec connectors.TargetSpec) Declaration {
	source := spec.Schema.Field(field.Name)
	if source == nil {
		return plain
	}
	d := plain
	isKey := slices.Contains(spec.Table.Key, field.Name)
	switch {
	case field.Driver == column.Driver:
		if _, charset := s.spelling(field); charset != "" && charset == column.CharsetOf(source.Collation) && s.hasCollation(source.Collation) && (!isKey || !source.Changed) {
			if d.Bounded > 0 || s.isIndexed(field, spec) {
				d.Native = field.Native
			}
			d = Declaration{Native: d.Native, Charset: charset, Collation: source.Collation, HasCollation: true}
		}
	case field.Kind == connectors.KindInt:
		for _, joined := range source.Joined {
			if joined.Kind == connectors.KindInt && field.Bits != 0 && (joined.Bits == 0 || joined.Bits > field.Bits) {
				field.Bits = joined.Bits
			}
		}
		d.Native = integerType(field)
	case source.Labels != nil && field.Kind == connectors.KindText && !source.Changed && !isKey && source.Joined == nil && !slices.ContainsFunc(source.Labels, isUnfitLabel):
		d = Declaration{Native: Enum(source.Labels), Charset: "utf8mb4", Collation: "utf8mb4_bin"}
	case field.Kind == connectors.KindText || field.Kind == connectors.KindBytes:
		d = s.boundIndexed(d, field, spec)
	}
	if d.Charset == "utf8mb4" && d.Collation == "" {
		d.Collation = s.ExactCollation()
	}
	d.IsTailored = d.String() != plain.String()
	return d
}

// hasCollation goes by the families that only one of the two servers has.
func (s Server) hasCollation(collation string) bool {
	foreign := []string{"_uca1400_", "_nopad_", "_w2"}
	if s.MariaDB {
		foreign = []string{"_0900_"}
	}
	return !slices.ContainsFunc(foreign, func(family string) bool { return strings.Contains(collation, family) })
}

// isUnfitLabel is true of one that the server would trim, or would not print as it is.
func isUnfitLabel(label string) bool {
	return strings.HasSuffix(label, " ") || strings.ContainsFunc(label, func(r rune) bool { return r < ' ' || r > 0xFFFF || r == '\\' || r == '?' })
}

// Enum spells the type as the server prints it. No label has a backslash.
func Enum(labels []string) string {
	return "enum(" + sqltarget.List(labels, ",", func(label string) string { return "'" + strings.ReplaceAll(label, "'", "''") + "'" }) + ")"
}

// wholeIndexes lists the fields of each index that must hold all of its values: the key, the unique ones, and those of foreign keys.
func wholeIndexes(spec connectors.TargetSpec) [][]connectors.Column {
	indexes := [][]connectors.Column{sqltarget.KeyColumns(spec)}
	add := func(name string, columns []string) {
		var fields []connectors.Column
		for _, name := range columns {
			source := spec.Schema.Column(name)
			if source == nil || source.Field == "" || source.Changed {
				return
			}
			fields = append(fields, spec.Table.Columns[connectors.ColumnIndex(spec.Table.Columns, source.Field)])
		}
		if !slices.Contains(spec.Schema.Skipped, name) {
			indexes = append(indexes, fields)
		}
	}
	for _, index := range spec.Schema.Indexes {
		var columns []string
		for _, part := range index.Parts {
			columns = append(columns, part.Column)
		}
		if index.Unique && index.Where == "" && spec.Schema.KeepsStale == "" {
			add(index.Name, columns)
		}
	}
	for _, key := range spec.Schema.ForeignKeys {
		if key.Target != "" {
			add(key.Name, key.Columns)
		}
	}
	return indexes
}

func (Server) isIndexed(field connectors.Column, spec connectors.TargetSpec) bool {
	return slices.ContainsFunc(wholeIndexes(spec), func(fields []connectors.Column) bool { return connectors.ColumnIndex(fields, field.Name) >= 0 })
}

// boundIndexed gives text or bytes the least room that any of those indexes has for them.
func (s Server) boundIndexed(d Declaration, field connectors.Column, spec connectors.TargetSpec) Declaration {
	shortest := 0
	for _, fields := range wholeIndexes(spec) {
		part := connectors.ColumnIndex(fields, field.Name)
		if part < 0 {
			continue
		}
		bounded := s.DeclareKey(fields)[part]
		if length := column.Parse(bounded.Native).Size; shortest == 0 || length < shortest {
			d, shortest = bounded, length
		}
	}
	return d
}

// Restate is the type of a column that exists, with what [Server.Tailor] has changed in the wanted one. It keeps
// a type that the limit on a row has called for, and labels that rows may still have.
func Restate(present, wanted Declaration) string {
	has, wants := column.Parse(present.Native), column.Parse(wanted.Native)
	switch {
	case !wanted.IsTailored:
		return present.String()
	case has.Name == "enum" && wants.Name == "enum" && present.Native != wanted.Native:
		stale := slices.DeleteFunc(has.Labels, func(label string) bool { return slices.Contains(wants.Labels, label) })
		wanted.Native = Enum(append(wants.Labels, stale...))
	case strings.HasSuffix(has.Name, "text") && wants.Name == "varchar" && wanted.Bounded == 0 && int64(wants.Size) > maxIndexBytes/4:
		wanted.Native = present.Native
	}
	return wanted.String()
}
