package sqlschema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// check is one with its condition in the target's SQL.
type check struct {
	name, skippedAs, condition string
	columns                    []*column
}

// foreignKey is one with the target's names, but for its own.
type foreignKey struct {
	connectors.Reference
	parent  *table
	columns []*column
}

var errUnverified = errors.New("the source does not hold its own rows to it")

func (tb *table) planChecks() {
	for _, source := range tb.Checks {
		condition, used, err := tb.carry(source.Condition, source.NeedsObjects, true)
		if source.Unverified {
			err = errUnverified // it would refuse such a row in a reload
		}
		if !tb.leaveOut("the check "+source.Name, cmp.Or(tb.skips(source.Name), err)) {
			tb.checks = append(tb.checks, check{name: source.Name, skippedAs: source.Name, condition: condition, columns: used})
		}
	}
	tb.checks = slices.DeleteFunc(tb.checks, func(k check) bool { return tb.leaveOut("the check "+k.name, tb.checkChecked(k.columns)) })
}

// checkChecked refuses the columns that MySQL lets no check name.
func (tb *table) checkChecked(columns []*column) error {
	for _, c := range columns {
		isActedOn := slices.ContainsFunc(tb.foreignKeys, func(key foreignKey) bool {
			return slices.Contains(key.Columns, c.Field) && (key.OnDelete == connectors.SetNull || key.OnUpdate == connectors.SetNull || key.OnUpdate == connectors.Cascade)
		})
		if tb.server.Dialect.IsMySQL() && (c.rules.AutoIncrement || isActedOn) {
			return fmt.Errorf("%s allows none on the column %s, which an auto-increment or a foreign key's action sets", tb.server.Dialect, c.Name)
		}
	}
	return nil
}

func (tb *table) planForeignKeys(tables []*table) {
	for _, source := range tb.ForeignKeys {
		key, err := tb.carryForeignKey(source, tables)
		if tb.leaveOut("the foreign key "+source.Name, cmp.Or(tb.skips(source.Name), err)) {
			continue
		}
		if key.Deferral != source.Deferral {
			tb.note("the foreign key %s is not deferrable", source.Name)
		}
		if key.MatchFull != source.MatchFull && len(key.Columns) > 1 {
			tb.note("the foreign key %s lacks MATCH FULL, and so takes a key that is partly null", source.Name)
		}
		tb.foreignKeys = append(tb.foreignKeys, key)
	}
}

func (tb *table) carryForeignKey(source connectors.Reference, tables []*table) (foreignKey, error) {
	target := tb.server.Dialect
	key := foreignKey{Reference: source}
	i := slices.IndexFunc(tables, func(other *table) bool { return other.Target == source.Target })
	switch {
	case source.Target == "":
		return key, errors.New(source.Unbuilt)
	case i < 0:
		return key, fmt.Errorf("the flow has not made the table %s", source.Target)
	case source.Unverified:
		return key, errUnverified
	case target.IsMySQL() && (source.OnDelete == sqltarget.SetDefault || source.OnUpdate == sqltarget.SetDefault):
		return key, fmt.Errorf("%s has no SET DEFAULT", target)
	case source.Cleared != nil && target != Postgres:
		return key, fmt.Errorf("%s has no action on only some of its columns", target)
	case len(source.Columns) != len(source.ParentColumns):
		return key, errors.New("its columns do not pair with the parent's")
	}
	key.parent, key.Parent = tables[i], source.Target
	key.MatchFull = source.MatchFull && target == Postgres
	if target.IsMySQL() {
		key.Deferral = ""
	}
	return key, tb.pairColumns(&key, source)
}

// pairColumns puts them in the order of the parent's unique index, as MySQL needs.
func (tb *table) pairColumns(key *foreignKey, source connectors.Reference) error {
	childOf := map[string]string{}
	var referred []string
	key.Columns, key.Cleared = nil, nil
	for i, name := range source.Columns {
		child, err := tb.keyed(name)
		parent, parentErr := key.parent.keyed(source.ParentColumns[i])
		if err := cmp.Or(err, parentErr); err != nil {
			return err
		}
		if err := tb.checkPair(*key, child, parent); err != nil {
			return err
		}
		if slices.Contains(source.Cleared, name) {
			key.Cleared = append(key.Cleared, child.Field)
		}
		childOf[parent.Field], referred, key.columns = child.Field, append(referred, parent.Field), append(key.columns, child, parent)
	}
	key.ParentColumns = key.parent.uniqueOn(referred)
	if key.ParentColumns == nil {
		return fmt.Errorf("the target's %s has no unique index on just the columns that it refers to", key.Parent)
	}
	for _, field := range key.ParentColumns {
		key.Columns = append(key.Columns, childOf[field])
	}
	return nil
}

func (tb *table) checkPair(key foreignKey, child, parent *column) error {
	from, to := child.declared, parent.declared
	isString := from.Kind == connectors.KindText || from.Kind == connectors.KindBytes
	fits := from.Kind == to.Kind
	switch target := tb.server.Dialect; {
	case child.Hash != parent.Hash:
		return fmt.Errorf("%s.%s and %s.%s are not hashed alike", tb.Name, child.Name, key.parent.Name, parent.Name)
	case target == SQLite, tb.isAlike() && !from.IsTailored && !to.IsTailored:
		fits = true
	case target == Postgres:
		fits = fits && (from.Native == "uuid") == (to.Native == "uuid") || from.Kind == connectors.KindInt && to.Kind == connectors.KindDecimal
	case child.rules.NotNull && (key.OnDelete == connectors.SetNull || key.OnUpdate == connectors.SetNull):
		return fmt.Errorf("%s allows no SET NULL on a column that is NOT NULL", target)
	case isString:
		fits = fits && !isLarge(from.Column) && !isLarge(to.Column)
	default:
		fits = fits && from.Bits == to.Bits && from.Unsigned == to.Unsigned && from.Precision == to.Precision && from.Scale == to.Scale
	}
	if !fits {
		return fmt.Errorf("%s cannot refer from %s to %s", tb.server.Dialect, from.Native, to.Native)
	}
	return nil
}

// uniqueOn gives the order of some fields in a unique index that a foreign key can refer to, or nil.
func (tb *table) uniqueOn(fields []string) []string {
	if sqltarget.SameSet(fields, tb.spec.Table.Key) {
		return tb.spec.Table.Key
	}
	for _, x := range tb.indexes {
		if x.Unique && x.isPlain() && x.Deferral == "" && sqltarget.SameSet(fields, columnsOf(x.Index)) {
			return columnsOf(x.Index)
		}
	}
	return nil
}

// spellForeignKey gives a clause of a table's definition.
func (tb *table) spellForeignKey(key foreignKey, name string) string {
	list := func(names []string) string { return "(" + sqltarget.List(names, ", ", tb.quote) + ")" }
	clause := Words("CONSTRAINT", tb.quote(name), "FOREIGN KEY", list(key.Columns), "REFERENCES", key.parent.sql(), list(key.ParentColumns))
	if key.MatchFull {
		clause += " MATCH FULL"
	}
	if key.OnUpdate != "" {
		clause += " ON UPDATE " + string(key.OnUpdate)
	}
	if key.OnDelete != "" {
		clause += " ON DELETE " + string(key.OnDelete)
	}
	if key.Cleared != nil {
		clause += " " + list(key.Cleared)
	}
	return Words(clause, key.Deferral)
}

// footing describes what a foreign key stands on, none of which the target lets change beneath it.
func (tb *table) footing(key foreignKey) []string {
	footing := append(typesOf(key.columns), key.parent.spec.Table.Key...)
	for _, c := range key.columns {
		footing = append(footing, fmt.Sprint(c.rules))
	}
	for _, x := range slices.Concat(tb.indexes, key.parent.indexes) {
		if first := x.Parts[0].Column; first == key.Columns[0] || first == key.ParentColumns[0] && x.Unique {
			footing = append(footing, fmt.Sprint(x.Index, typesOf(x.columns)))
		}
	}
	return footing
}

// ErrOrphans is for a foreign key that rows of its table break.
func ErrOrphans(part connectors.SchemaPart) error {
	return connectors.Conflict(fmt.Errorf("some row's (%s) is not in %s", strings.Join(part.Key.Columns, ", "), part.Parent))
}
