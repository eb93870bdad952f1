package connectors

import "context"

// Cascader is a source whose foreign keys change rows and leave no trace of
// that in the log. Its log gives [LogBatch.Edits], from which those rows follow.
// It reports a new key of that kind as a refresh of its table, and to a reader
// of edits a dropped key as a [TableChange] that changes nothing else. Its
// Capture only finds the end of the log.
type Cascader interface {
	LogSource
	Matcher
	Collator
	// Cascades lists those of a table's present foreign keys that change its rows. It may wrap ErrNoTable.
	Cascades(ctx context.Context, table string) ([]ForeignKey, error)
	// HasVirtualColumns reports whether a cascade into a table may change other columns than those of its key.
	HasVirtualColumns(ctx context.Context, table string) (bool, error)
	// LogsCascades reports whether the server now logs what foreign keys do. One that then seems to be missing may not have happened.
	LogsCascades(ctx context.Context) (bool, error)
	// Converter turns a value at one end of a foreign key into the same value at the other, whose type may differ.
	Converter(from, to Column) func(Value) Value
}

// ForeignKey says that the Columns of a table refer to ParentColumns of Parent.
// The names of columns are in any letter case.
type ForeignKey struct {
	Name          string            `json:"name"`
	Columns       []string          `json:"columns"`
	Parent        string            `json:"parent"`
	ParentColumns []string          `json:"parent_columns"`
	OnDelete      ReferentialAction `json:"on_delete,omitempty"`
	OnUpdate      ReferentialAction `json:"on_update,omitempty"`
}

// ReferentialAction is what becomes of the rows that refer to a changed one. If it is empty, they stay as they are.
type ReferentialAction string

// The actions that change rows.
const (
	Cascade ReferentialAction = "CASCADE"
	SetNull ReferentialAction = "SET NULL"
)

// ChangesRows reports whether the key has an action.
func (k ForeignKey) ChangesRows() bool { return k.OnDelete != "" || k.OnUpdate != "" }

// Edit is what one statement did to one row, exactly as the log tells it.
// Unlike a [Change], it is never newer than its place in the log.
type Edit struct {
	Table string
	// Old is nil for an insert, and New for a delete.
	Old, New Key
	// Row has the columns that the log holds. An update left the others as they were.
	Row Record
	// Unchecked means that foreign keys were switched off.
	Unchecked bool
}
