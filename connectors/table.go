package connectors

import (
	"maps"
	"reflect"
	"slices"
)

// Table describes a table, view or collection. The engine stores it with the
// log position, so it holds all that a connector needs to decode a row.
type Table struct {
	Name    string   `json:"name"`
	Columns []Column `json:"columns"`
	// Key is the primary key, else a unique index of not-null columns, else empty.
	Key []string `json:"key,omitempty"`
	// KeyDeclared means that the user named Key, and no index backs it.
	KeyDeclared bool `json:"key_declared,omitempty"`
	// Open means that Columns is only a sample: rows may have other fields and types.
	Open bool `json:"open,omitempty"`
	// View means that the table has no change log of its own.
	View bool `json:"view,omitempty"`
	// Sequential means that the table can be read only from end to end, in one
	// call of Scan, and has no Fetch. It may hold a key more than once.
	Sequential bool `json:"sequential,omitempty"`
	// ReplicationKey and Sorted are the data source's own settings for the table.
	ReplicationKey string `json:"replication_key,omitempty"`
	Sorted         bool   `json:"sorted,omitempty"`
	// Storage is the connector's versioned note of how the table is stored, by
	// which a log that carries no DDL notices it. Equal ignores it.
	Storage string `json:"storage,omitempty"`
	// Omit is set by the caller of Scan or Fetch. These top-level columns are left
	// out of the query, and come back null, or missing if the table is Open.
	Omit []string `json:"-"`
	// OmitOthers also lets a source leave out the fields that Columns lacks.
	OmitOthers bool `json:"-"`
}

// Column describes a field. A size of zero means the widest of its kind.
type Column struct {
	Name     string `json:"name"`
	Kind     Kind   `json:"kind"`
	Nullable bool   `json:"nullable,omitempty"`
	// Bits and Unsigned size an integer or a float. Every integer column is KindInt.
	Bits     int  `json:"bits,omitempty"`
	Unsigned bool `json:"unsigned,omitempty"`
	// Length is the most characters of text, or the most bytes.
	Length int64 `json:"length,omitempty"`
	// Precision and Scale size a decimal. For times, Scale is the exact number
	// of fractional digits.
	Precision int `json:"precision,omitempty"`
	Scale     int `json:"scale,omitempty"`
	// Native is the type as the database of Driver spells it. Whatever changes a
	// column's type clears both.
	Native  string `json:"native,omitempty"`
	Driver  string `json:"driver,omitempty"`
	Charset string `json:"charset,omitempty"`
	// Fields describes an object, or the objects in an array, where that is known.
	Fields []Column `json:"fields,omitempty"`
	// Open means that Fields is only a sample.
	Open bool `json:"open,omitempty"`
	// Origin is set by a flow's plan. Equal ignores it.
	Origin Origin `json:"-"`
}

// Origin is where a field was read. A column of a query has only DataSource.
type Origin struct {
	DataSource, Table, Column string
	// Mask is the method that has replaced the field's values since, if any.
	Mask string
}

// Equal reports whether both tables are described alike.
func (t Table) Equal(other Table) bool {
	return t.Name == other.Name && slices.Equal(t.Key, other.Key) && slices.EqualFunc(t.Columns, other.Columns, Column.Equal)
}

// Omits reports whether a read leaves a column out. It never leaves out the key.
func (t Table) Omits(column string) bool {
	return slices.Contains(t.Omit, column) && !slices.Contains(t.Key, column)
}

// Keeping returns the table with a column taken out of Omit.
func (t Table) Keeping(column string) Table {
	t.Omit = slices.DeleteFunc(slices.Clone(t.Omit), func(name string) bool { return name == column })
	return t
}

// Only returns the table with all but its key and one column omitted.
func (t Table) Only(column string) Table {
	if t.Open && ColumnIndex(t.Columns, column) < 0 {
		t.Columns = append(slices.Clip(t.Columns), Column{Name: column, Kind: KindAny, Nullable: true})
	}
	t.Omit = slices.DeleteFunc(ColumnNames(t.Columns), func(name string) bool { return name == column || slices.Contains(t.Key, name) })
	t.OmitOthers = true
	return t
}

// Equal reports whether both columns are described alike.
func (c Column) Equal(other Column) bool {
	fields, otherFields := c.Fields, other.Fields
	c.Fields, other.Fields = nil, nil
	c.Origin = other.Origin
	return reflect.DeepEqual(c, other) && slices.EqualFunc(fields, otherFields, Column.Equal)
}

// ColumnNames lists the names of columns in order.
func ColumnNames(columns []Column) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	return names
}

// ColumnIndex is the position of the named column, or -1.
func ColumnIndex(columns []Column, name string) int {
	return slices.IndexFunc(columns, func(c Column) bool { return c.Name == name })
}

// Successor finds what a column is called among a table's next columns, given
// [TableChange.Renamed]. One whose name another column was renamed to is gone.
func Successor(name string, renamed map[string]string, next []Column) (string, bool) {
	if to, ok := renamed[name]; ok && ColumnIndex(next, to) >= 0 {
		return to, true
	}
	return name, ColumnIndex(next, name) >= 0 && !slices.Contains(slices.Collect(maps.Values(renamed)), name)
}
