package statement

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"tap/connectors"
)

// Alter applies an ALTER TABLE to a schema. A text column that names no
// character set gets defaultCharset. ok is false where it cannot follow.
func (s *Statement) Alter(table connectors.Table, defaultCharset string) (change connectors.TableChange, ok bool) {
	parsed, _ := s.parse("ALTER TABLE t " + strings.Join(s.alterations, ", "))
	alter, ok := parsed.(*ast.AlterTableStmt)
	if !ok {
		return change, false
	}
	alter.Specs = withoutIdleClauses(alter.Specs, table)
	a := alteration{old: table, defaultCharset: defaultCharset, key: table.Key}
	for i, old := range table.Columns {
		a.columns = append(a.columns, alteredColumn{old, i})
	}
	// As in the server, every clause names a column by its old name, and only
	// then are columns placed, in order and by their new names.
	for _, step := range []func(*ast.AlterTableSpec) bool{a.edit, a.place} {
		for _, spec := range alter.Specs {
			if !step(spec) {
				return change, false
			}
		}
	}
	return a.result()
}

// withoutIdleClauses leaves out what MariaDB's IF EXISTS and IF NOT EXISTS skip.
func withoutIdleClauses(specs []*ast.AlterTableSpec, table connectors.Table) []*ast.AlterTableSpec {
	exists := func(name *ast.ColumnName) bool {
		return slices.ContainsFunc(table.Columns, func(c connectors.Column) bool { return strings.EqualFold(c.Name, name.Name.O) })
	}
	return slices.DeleteFunc(specs, func(spec *ast.AlterTableSpec) bool {
		switch {
		case spec.IfNotExists && len(spec.NewColumns) == 1:
			return exists(spec.NewColumns[0].Name)
		case spec.IfExists && spec.OldColumnName != nil:
			return !exists(spec.OldColumnName)
		default:
			return spec.IfExists && len(spec.NewColumns) == 1 && !exists(spec.NewColumns[0].Name)
		}
	})
}

type alteration struct {
	old            connectors.Table
	defaultCharset string
	columns        []alteredColumn
	// key has old names, and newKey has those of an added primary key.
	key, newKey []string
	refresh     bool
}

type alteredColumn struct {
	connectors.Column
	// origin is its place in the old table, or -1.
	origin int
}

func (a *alteration) find(name string) int {
	return slices.IndexFunc(a.columns, func(c alteredColumn) bool { return strings.EqualFold(c.Name, name) })
}

func (a *alteration) findOld(name string) int {
	return slices.IndexFunc(a.columns, func(c alteredColumn) bool {
		return c.origin >= 0 && strings.EqualFold(a.old.Columns[c.origin].Name, name)
	})
}

func (a *alteration) edit(spec *ast.AlterTableSpec) bool {
	switch spec.Tp {
	case ast.AlterTableDropColumn:
		i := a.findOld(spec.OldColumnName.Name.O)
		if i >= 0 {
			a.columns = slices.Delete(a.columns, i, i+1)
		}
		return i >= 0
	case ast.AlterTableRenameColumn:
		i := a.findOld(spec.OldColumnName.Name.O)
		if i >= 0 {
			a.columns[i].Name = spec.NewColumnName.Name.O
		}
		return i >= 0
	case ast.AlterTableModifyColumn:
		return a.redefine(spec.NewColumns[0].Name.Name.O, spec.NewColumns[0])
	case ast.AlterTableChangeColumn:
		return a.redefine(spec.OldColumnName.Name.O, spec.NewColumns[0])
	case ast.AlterTableDropPrimaryKey:
		a.key = nil
		return true
	case ast.AlterTableAddConstraint:
		for _, part := range spec.Constraint.Keys {
			if spec.Constraint.Tp == ast.ConstraintPrimaryKey && part.Column != nil {
				a.newKey = append(a.newKey, part.Column.Name.O)
			}
		}
		return true
	case ast.AlterTableOption:
		return !slices.ContainsFunc(spec.Options, changesContent)
	case ast.AlterTableAddColumns, ast.AlterTableOrderByColumns, ast.AlterTableWithValidation, ast.AlterTableWithoutValidation,
		ast.AlterTableRebuildPartition, ast.AlterTableReorganizePartition, ast.AlterTableOptimizePartition, ast.AlterTablePartition:
		return true
	default:
		return false
	}
}

func changesContent(option *ast.TableOption) bool {
	return option.Tp == ast.TableOptionCharset && option.UintValue == ast.TableOptionCharsetWithConvertTo ||
		option.Tp == ast.TableOptionEngine && !strings.EqualFold(option.StrValue, "InnoDB") && !strings.EqualFold(option.StrValue, "MyISAM")
}

func (a *alteration) redefine(oldName string, definition *ast.ColumnDef) bool {
	i := a.findOld(oldName)
	defined, ok := a.define(definition)
	if i < 0 || !ok {
		return false
	}
	a.columns[i].Column = defined
	a.refresh = a.refresh || hasOption(definition, ast.ColumnOptionGenerated, ast.ColumnOptionAutoIncrement)
	return true
}

func (a *alteration) define(definition *ast.ColumnDef) (connectors.Column, bool) {
	if hasOption(definition, ast.ColumnOptionPrimaryKey) {
		a.newKey = []string{definition.Name.Name.O}
	}
	return describe(definition, a.defaultCharset)
}

func (a *alteration) place(spec *ast.AlterTableSpec) bool {
	for _, definition := range spec.NewColumns {
		if spec.Tp == ast.AlterTableAddColumns {
			added, ok := a.define(definition)
			if !ok || a.find(added.Name) >= 0 {
				return false
			}
			a.columns = append(a.columns, alteredColumn{added, -1})
		}
		if spec.Position != nil && spec.Position.Tp != ast.ColumnPositionNone && !a.move(definition.Name.Name.O, spec.Position) {
			return false
		}
	}
	return true
}

func (a *alteration) move(name string, position *ast.ColumnPosition) bool {
	from, to := a.find(name), 0
	if from < 0 {
		return false
	}
	moved := a.columns[from]
	a.columns = slices.Delete(a.columns, from, from+1)
	if position.Tp == ast.ColumnPositionAfter {
		to = a.find(position.RelativeColumn.Name.O) + 1
		if to == 0 {
			return false
		}
	}
	a.columns = slices.Insert(a.columns, to, moved)
	return true
}

// keyColumns finds the key among the new columns, and makes it NOT NULL as the server does.
func (a *alteration) keyColumns() (key []string, ok bool) {
	names, find := a.key, a.findOld
	if a.old.KeyDeclared {
		names = a.old.Key
	} else if a.newKey != nil {
		names, find = a.newKey, a.find
	}
	for place, name := range names {
		i := find(name)
		if i < 0 {
			return nil, false
		}
		key = append(key, a.columns[i].Name)
		a.columns[i].Nullable = a.columns[i].Nullable && a.old.KeyDeclared
		a.refresh = a.refresh || len(names) != len(a.old.Key) || i != a.findOld(a.old.Key[place])
	}
	return key, key != nil
}

func (a *alteration) result() (change connectors.TableChange, ok bool) {
	change.Table = connectors.Table{Name: a.old.Name, KeyDeclared: a.old.KeyDeclared}
	if change.Table.Key, ok = a.keyColumns(); !ok {
		return change, false
	}
	for _, c := range a.columns {
		change.Table.Columns = append(change.Table.Columns, c.Column)
		if c.origin < 0 {
			// A new column under an old name looks like one that remained.
			a.refresh = a.refresh || connectors.ColumnIndex(a.old.Columns, c.Name) >= 0
			continue
		}
		old := a.old.Columns[c.origin]
		a.refresh = a.refresh || !keepsValues(old, c.Column)
		if old.Name != c.Name {
			if change.Renamed == nil {
				change.Renamed = map[string]string{}
			}
			change.Renamed[old.Name] = c.Name
		}
	}
	change.Refresh = a.refresh
	return change, true
}
