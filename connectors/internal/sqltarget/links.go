package sqltarget

import (
	"fmt"
	"slices"

	"tap/connectors"
)

// Links is what ties a table's rows to each other, and to those of other tables.
type Links struct {
	// SQL is the table's [TableName.SQL].
	SQL string
	// ForeignKeys are the table's own, and Referrers those that refer to it, as far as the account can see.
	ForeignKeys, Referrers []ForeignKey
	// Exclusive has the columns that each unique index depends on, even a partial one or one on an expression.
	Exclusive [][]string
	// Serial means that writes may wait for each other for another reason, such as a trigger.
	Serial bool
}

// Add notes a foreign key, if the table is at either end of it.
func (l *Links) Add(key ForeignKey) {
	if key.Child.SQL == l.SQL {
		l.ForeignKeys = append(l.ForeignKeys, key)
	}
	if key.Parent.SQL == l.SQL {
		l.Referrers = append(l.Referrers, key)
	}
}

// ForeignKey says that Columns of Child refer to ParentColumns of Parent.
type ForeignKey struct {
	Name                   string
	Child, Parent          TableName
	Columns, ParentColumns []string
	// These are empty for NO ACTION and RESTRICT.
	OnDelete, OnUpdate connectors.ReferentialAction
}

// SetDefault is the action of ON DELETE SET DEFAULT.
const SetDefault connectors.ReferentialAction = "SET DEFAULT"

// TableName is one end of a foreign key.
type TableName struct {
	Name string
	// SQL names the table in a FROM clause. Each table has one such spelling.
	SQL string
	// Elsewhere means that the table is not one of the data source's.
	Elsewhere bool
}

// Constraints is [connectors.ConstrainedTarget.Constraints].
func (l *Layout) Constraints() connectors.Constraints {
	var parents []string
	for _, key := range l.ForeignKeys {
		if !key.Parent.Elsewhere && !slices.Contains(parents, key.Parent.Name) {
			parents = append(parents, key.Parent.Name)
		}
	}
	isLinked := len(l.ForeignKeys)+len(l.Referrers) > 0
	hasOtherIndex := len(l.Exclusive) > min(len(l.Key), 1)
	return connectors.Constraints{Parents: parents, Interlocked: l.Serial || isLinked || hasOtherIndex || l.hasLooseKey()}
}

func (l *Layout) hasLooseKey() bool {
	index, _ := l.KeyIndex(l.Spec.Table.Key)
	return len(index.Loose) > 0
}

// isExactKey reports whether columns are the key, and no two keys that a flow tells apart are equal there.
func (l *Layout) isExactKey(columns []string) bool {
	return SameSet(l.positions(columns), l.Key) && !l.hasLooseKey()
}

// positions leaves out a name that is no column's.
func (t Table) positions(names []string) (positions []int) {
	for _, name := range names {
		if position := t.Find(name); position >= 0 {
			positions = append(positions, position)
		}
	}
	return positions
}

// overlaps reports whether any of the named columns is at one of the positions.
func (t Table) overlaps(names []string, positions ...int) bool {
	return slices.ContainsFunc(t.positions(names), func(position int) bool { return slices.Contains(positions, position) })
}

// isInKnownKey reports whether a column is at either end of a foreign key that the account can see.
func (t Table) isInKnownKey(column int) bool {
	return slices.ContainsFunc(t.ForeignKeys, func(key ForeignKey) bool { return t.overlaps(key.Columns, column) }) ||
		slices.ContainsFunc(t.Referrers, func(key ForeignKey) bool { return t.overlaps(key.ParentColumns, column) })
}

// Join is the condition that a row of the child refers to a row of the parent, given the alias of each.
func (k ForeignKey) Join(quote func(string) string, child, parent string) string {
	part := -1
	return List(k.Columns, " AND ", func(column string) string {
		part++
		// SQLite takes the collation of the left side.
		return fmt.Sprintf("%s.%s = %s.%s", quote(parent), quote(k.ParentColumns[part]), quote(child), quote(column))
	})
}

// StoredAlias is what a condition calls the row that it is about.
const StoredAlias = "stored"

// HasChild is the condition that a row refers to the stored one. Unlike
// EXISTS, it is never planned as a join, which could scan the other table for each batch.
func (k ForeignKey) HasChild(quote func(string) string) string {
	return fmt.Sprintf("(SELECT 1 FROM %s AS child WHERE %s LIMIT 1) IS NOT NULL", k.Child.SQL, k.Join(quote, "child", StoredAlias))
}

// LacksParent is the condition that the stored row refers to one that is not there. lock ends the search for that.
func (k ForeignKey) LacksParent(quote func(string) string, lock string) string {
	refers := List(k.Columns, " AND ", func(column string) string { return quote(StoredAlias) + "." + quote(column) + " IS NOT NULL" })
	return fmt.Sprintf("%s AND (SELECT 1 FROM %s AS parent WHERE %s LIMIT 1%s) IS NULL", refers, k.Parent.SQL, k.Join(quote, StoredAlias, "parent"), lock)
}

const (
	duplicateRemedy = "remove the other row, or drop the index"
	referenceRemedy = "have the flow write the rows at both ends of the foreign key, or drop it"
)

// ErrOrphan is for an upsert whose parent is missing.
func (k ForeignKey) ErrOrphan() error {
	return connectors.Conflict(connectors.WithRemedy(
		fmt.Errorf("the foreign key %s needs a row in %s with this row's (%s), and there is none", k.Name, k.Parent.Name, listNames(k.Columns)),
		"have the flow write that row of %s too, or drop the foreign key", k.Parent.Name))
}

// ErrReferredTo is for a write that would take a parent from its children.
func (k ForeignKey) ErrReferredTo() error {
	return connectors.Conflict(connectors.WithRemedy(
		fmt.Errorf("rows of %s still refer to this row's (%s), by the foreign key %s", k.Child.Name, listNames(k.ParentColumns), k.Name),
		"delete or change those rows of %s, or drop the foreign key", k.Child.Name))
}

// ErrDuplicate is for an upsert whose values another row keeps.
func ErrDuplicate(index string) error {
	return connectors.Conflict(connectors.WithRemedy(fmt.Errorf("another row has the same values in the unique index %q", index), duplicateRemedy))
}

// ErrNotCleared is for a table whose rows a foreign key needs, given the database's own error.
func ErrNotCleared(table string, cause error) error {
	return connectors.Conflict(connectors.WithRemedy(fmt.Errorf("%s cannot be emptied while rows refer to it: %w", table, cause),
		"delete those rows first, or have the flow write their table too"))
}

func listNames(names []string) string {
	return List(names, ", ", func(name string) string { return name })
}
