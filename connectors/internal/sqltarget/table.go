// Package sqltarget is what the targets with fixed columns share: fitting a
// value to a column exactly, turning writes into rows of a table, checking
// that an existing table can hold a flow's rows, choosing wider columns, and finding
// a way for a transaction through the tables' constraints. It runs no SQL itself.
package sqltarget

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"tap/connectors"
)

// Table is a target table as it stands in its database.
type Table struct {
	Name    string
	Columns []Column
	// Unique lists the unique indexes that cover every row and whole columns.
	Unique []Index
	// Mark is the [NewMark] that the table was created with, if any.
	Mark string
	// SameName reports whether the database takes two column names for one.
	SameName func(a, b string) bool
	// Zone is that of its zoneless date-times.
	Zone *time.Location
	Links
}

// Column is one column of a [Table].
type Column struct {
	connectors.Column
	// Automatic means that the database supplies a value when an insert gives none.
	Automatic bool
	// AutoIncrement means that a large value moves the counter behind that.
	AutoIncrement bool
	// Generated means that the column cannot be written.
	Generated bool
	// JSON means that the column keeps [connectors.JSONNull] apart from SQL's null.
	JSON bool
	// MixedKey means that the column holds [MixedKeyText].
	MixedKey bool
	// Boolean means that an integer column is also the server's type for booleans.
	Boolean bool
	// Element is the kind of an array's elements.
	Element connectors.Kind
	Origin  Origin
	// Definition is its type, collation and comment, for a database that must be told them again to change anything else.
	Definition string
	// Store gives the form in which the column holds a value that is not SQL's null,
	// or says why it cannot hold it exactly.
	Store func(connectors.Value) (connectors.Value, error)
	// Keeps, unless nil, is a quick test that Store would give a value back as it is. False says nothing.
	Keeps func(*connectors.Value) bool
}

// Index is a unique index.
type Index struct {
	Name    string
	Columns []string
	Primary bool
	// Loose names, by column, the collations that take distinct text for equal.
	Loose map[string]string
}

// Find is the position of the column that takes a field, or -1.
func (t Table) Find(field string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return t.SameName(c.Name, field) })
}

// KeyIndex finds the unique index on exactly the key's columns.
func (t Table) KeyIndex(key []string) (Index, bool) {
	for _, index := range t.Unique {
		lacks := func(field string) bool {
			return !slices.ContainsFunc(index.Columns, func(name string) bool { return t.SameName(name, field) })
		}
		if len(index.Columns) == len(key) && !slices.ContainsFunc(key, lacks) {
			return index, true
		}
	}
	return Index{}, false
}

// Names lists the names of the columns at the given positions.
func (t Table) Names(positions []int) []string {
	names := make([]string, len(positions))
	for i, position := range positions {
		names[i] = t.Columns[position].Name
	}
	return names
}

// SameSet reports whether two lists have the same items, in any order.
func SameSet[T cmp.Ordered](a, b []T) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// List spells each item and joins the results.
func List[T any](items []T, separator string, spell func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = spell(item)
	}
	return strings.Join(parts, separator)
}

var markPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`tap table [A-Z2-7]{26}`) })

// NewMark makes a comment for a new table, which tells it from a later table of
// the same name.
func NewMark() string { return "tap table " + rand.Text()[:26] }

// FindMark picks the mark out of a table's comment or definition, if it has one.
func FindMark(text string) string { return markPattern().FindString(text) }

// WithMark is a table's comment with its mark at the end.
func WithMark(comment, mark string) string {
	if mark == "" {
		return comment
	}
	return comment + " [" + mark + "]"
}

// WithoutMark undoes [WithMark], and is empty for a comment that is only a mark.
func WithoutMark(comment string) string {
	if mark := FindMark(comment); mark != "" {
		return strings.NewReplacer(WithMark("", mark), "", mark, "").Replace(comment)
	}
	return comment
}

// ErrDependents is for a table that clean_table() cannot drop. It is nil if nothing depends on it.
func ErrDependents(table string, dependents []string) error {
	if len(dependents) == 0 {
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("clean_table() cannot drop %s, which is needed by %s", table, strings.Join(dependents, ", ")),
		"use clean_data(), which keeps the table; or drop what depends on it first")
}

// Memo is the table's [connectors.Target.Memo].
func (t Table) Memo() []byte { return []byte("1:" + t.Mark) }
