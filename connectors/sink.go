package connectors

import (
	"context"
	"errors"
	"slices"
)

// DeletedAtField is the instant that [TargetSpec.MarkDeleted] sets.
const DeletedAtField = "_deleted_at"

// A store of documents gives each an IDField. A row's own field of that name, unless it is the key, is kept as SourceIDField.
const (
	IDField       = "_id"
	SourceIDField = "_source_id"
)

// The fields of a [TargetSpec.Journal]: the first two for versions, and the rest for changes.
const (
	ValidFromField   = "_valid_from"
	ValidToField     = "_valid_to"
	OpField          = "_op"
	CommittedAtField = "_committed_at"
	TransactionField = "_transaction"
	SequenceField    = "_sequence"
	BeforeField      = "_before"
)

// Sink is a data source whose tables can be written. All else that it can do is
// an optional interface, and the functions of this file stand in for those it lacks.
type Sink interface {
	Conn
	// OpenTarget readies a table for writing, and creates it if it is missing.
	OpenTarget(ctx context.Context, spec TargetSpec) (Target, error)
}

// TableManager is a sink whose tables a flow can own. Unless it only appends, its targets are [KeyLister]s.
type TableManager interface {
	// Inspect says whether a table exists and has rows.
	Inspect(ctx context.Context, table string) (TableState, error)
	// Clear removes a table's rows, and Drop the table. Both accept a missing one.
	Clear(ctx context.Context, table string) error
	Drop(ctx context.Context, table string) error
}

// TargetChecker is a sink that can refuse a flow before it starts.
type TargetChecker interface {
	// CheckTarget reports missing privileges, a name that is not allowed, an
	// existing table that cannot hold the rows, and columns that will lose
	// detail. It changes nothing.
	CheckTarget(ctx context.Context, spec TargetSpec) Findings
}

// TabularSink is a sink whose tables may have fixed columns.
type TabularSink interface {
	// Tabular reports whether they do. If so, every Target is also a [TabularTarget].
	Tabular() bool
}

// MarkingSink is a sink that tells a table which it has created from a later one of the same name.
type MarkingSink interface {
	// Mark is part of the table's [Memoizer.Memo]. It is empty if the table is missing or has none.
	Mark(ctx context.Context, table string) (string, error)
}

// DropChecker is a sink in which something may depend on a table.
type DropChecker interface {
	// CheckDrop says why Drop would fail, and changes nothing. It accepts a missing table,
	// and passes over the foreign keys of the tables in unlinked, which are to be dropped first.
	CheckDrop(ctx context.Context, table string, unlinked []string) error
}

// TableState is what Inspect found. A missing table is Empty.
type TableState struct {
	Exists bool
	Empty  bool
}

// TargetSpec describes the rows that a flow writes to one table.
type TargetSpec struct {
	// Table has the target's name, and the rows' columns and top-level key
	// fields. With no key, rows are only appended. When it is Open, the columns
	// are a guess, and a check refuses nothing on their account alone. A value that
	// its column would store as one of another type is then a Rejection.
	Table Table
	// Typed means that the Native types of an Open table are from schemas, and not from samples.
	Typed bool
	// Shared means that the table may hold rows that others wrote.
	Shared bool
	// Written names the top-level fields that the flow has ever written here, or
	// is about to. An upsert removes those of them that its row lacks, and leaves
	// any other field as it is, since that is somebody else's.
	Written []string
	// Replace makes an upsert remove every field that its row lacks. It is for
	// documents with too many names to list in Written.
	Replace bool
	// MarkDeleted makes a delete set DeletedAtField, where that is null, and
	// keep the row. The field is among the columns.
	MarkDeleted bool
	// Plain tells an [AppendOnlySink] that the flow follows no changes, so that
	// rows are written without their operation.
	Plain bool
	// Partial means that updates come with [Write.Only].
	Partial bool
	// NullKeys means that those of the key's columns which are Nullable may be null, and that
	// null is then a value like any other: a key with one still has exactly one row.
	NullKeys bool
	// Journal means that the table records versions or changes, in the order of its
	// key's last field. A row is only ever added, repeated, or given its ValidToField.
	Journal bool
	// Atomic asks a check whether the server can take a [Transactor]'s transactions.
	Atomic bool
	// Recreate tells a check that the existing table will be dropped first, and
	// Clear that it will be emptied.
	Recreate, Clear bool
	// Fitted tells a check that a [Fitter] will give the existing table the columns and the key that it lacks.
	Fitted bool
	// Schema, unless nil, is what a [SchemaBuilder] is to give the table after its load. New columns get the types that this calls for.
	Schema *TableSchema
	// Memo is the last [Memoizer.Memo] for this table, or nil. Its choices stand
	// for as long as the table has rows.
	Memo []byte
	// Resume means that the flow has progress in this table. If the table is
	// missing, or has the mark of another than the one that Memo was made for,
	// OpenTarget wraps ErrNoTable and creates nothing.
	Resume bool
}

// AllowsNull reports whether a field may be null, if it is part of a key.
func (s TargetSpec) AllowsNull(field string) bool {
	if !s.NullKeys {
		return false
	}
	i := ColumnIndex(s.Table.Columns, field)
	return i >= 0 && s.Table.Columns[i].Nullable
}

// HasNullableKey reports whether some part of the table's key may be null.
func (s TargetSpec) HasNullableKey() bool { return slices.ContainsFunc(s.Table.Key, s.AllowsNull) }

// ForbiddenNull is the first part of a key of these fields that is null and may not be, or -1.
func (s TargetSpec) ForbiddenNull(fields []string, key Key) int {
	for i, v := range key {
		if v.IsNull() && (i >= len(fields) || !s.AllowsNull(fields[i])) {
			return i
		}
	}
	return -1
}

// Target is one open table. It lives as long as its Sink.
type Target interface {
	// Write applies writes, whose keys are distinct, in any order, and returns
	// once they are durable. Repeating a write changes nothing. A row that the
	// table cannot hold exactly is a Rejection, and the others are still
	// written. Calls may overlap, on distinct keys.
	Write(ctx context.Context, writes []Write) ([]Rejection, error)
}

// KeyLister is a table that can list its rows.
type KeyLister interface {
	// StoredKey is key as Keys would give it back. A delete accepts either form.
	StoredKey(key Key) Key
	// Keys streams every row's key in batches. emit may call Write to delete them.
	Keys(ctx context.Context, emit func([]Key) error) error
}

// Finisher is a table that puts work off until the end of a load, such as building indexes.
type Finisher interface {
	// Finish does nothing when that work is already done.
	Finish(ctx context.Context) error
}

// Refresher is a table whose readers see a write only some time after it is durable.
type Refresher interface {
	// Refresh returns once they see every write so far.
	Refresh(ctx context.Context) error
}

// Rebuilder is a sink that can load a table anew while its readers go on seeing the old
// rows. They see the new ones from [Finisher.Finish] on, and the same holds after Clear and Drop.
type Rebuilder interface {
	ReadBackSink
	// Rebuild leaves the table empty and made for spec, with the same mark. It
	// reports false, and changes nothing, if the table is missing or the user has made it.
	Rebuild(ctx context.Context, spec TargetSpec) (bool, error)
	// NeedsRebuild reports whether the table, going by spec.Memo, was made for another key or for
	// other types than spec may have, and Rebuild would mend that. It does while a rebuild is under way.
	NeedsRebuild(ctx context.Context, spec TargetSpec) (bool, error)
}

// Memoizer is a table for which choices were made that later sessions must keep to.
type Memoizer interface {
	// Memo is a versioned note of them, or nil.
	Memo() []byte
}

// TabularTarget is a table with fixed columns. To remove a field is to set it to
// null, and a non-null field with no column is a Rejection.
type TabularTarget interface {
	Target
	// HasColumn reports whether a field of this name has a column.
	HasColumn(name string) bool
	// Alter changes columns, while no Write is under way. It skips a change that
	// is already in place, so that it can be repeated after a crash.
	Alter(ctx context.Context, changes []ColumnChange) error
}

// WideningTarget is a table that can change the type of the columns which a
// connector has made for an Open table, and of no others.
type WideningTarget interface {
	// Widenings gives the columns that would hold the writes' values, and those that
	// are stored, in place of columns that do not. It is quick if there are none.
	// It may be called while a Write is under way, whose values it may miss.
	Widenings(ctx context.Context, writes []Write) ([]Column, error)
	// Widen makes one of those changes, while no Write is under way. Each stored
	// value becomes what a Write of it would now store. A crash leaves the old column or the new.
	Widen(ctx context.Context, wider Column) error
}

// ColumnChange adds a column when From is empty, drops one when To has no name,
// and otherwise renames or retypes one.
type ColumnChange struct {
	From string `json:"from,omitempty"`
	To   Column `json:"to"`
}

// Write is an upsert or a delete by key.
type Write struct {
	Key    Key
	Row    Record
	Delete bool
	// Stored means that Key is in the form that the target gave it, which may have other kinds.
	Stored bool
	// Op is what happened to the row, for a sink that records it.
	Op Op
	// New hints that the key is probably not in the table yet.
	New bool
	// Only, unless nil, limits the update of an existing row to these fields.
	// One that Row lacks is removed.
	Only []string
	// Event is nil unless the sink asks for it; see [TopicSink].
	Event *Event
}

// Rejection says why the write at Index was not applied.
type Rejection struct {
	Index int
	Cause error
}

// IsTabular reports whether a sink's tables have fixed columns.
func IsTabular(sink Sink) bool {
	tabular, ok := sink.(TabularSink)
	return ok && tabular.Tabular()
}

// Inspect is that of a [TableManager]. Any other sink's table is taken to have rows.
func Inspect(ctx context.Context, sink Sink, table string) (TableState, error) {
	if manager, ok := sink.(TableManager); ok {
		return manager.Inspect(ctx, table)
	}
	return TableState{Exists: true}, nil
}

var errCannotClean = WithRemedy(errors.New("its tables cannot be cleared or dropped"), "leave out clean_data() and clean_table()")

// Clear is that of a [TableManager].
func Clear(ctx context.Context, sink Sink, table string) error {
	if manager, ok := sink.(TableManager); ok {
		return manager.Clear(ctx, table)
	}
	return errCannotClean
}

// Drop is that of a [TableManager].
func Drop(ctx context.Context, sink Sink, table string) error {
	if manager, ok := sink.(TableManager); ok {
		return manager.Drop(ctx, table)
	}
	return errCannotClean
}

// CheckTarget is that of a [TargetChecker], after a check that the table can be cleaned if it is to be.
func CheckTarget(ctx context.Context, sink Sink, spec TargetSpec) Findings {
	if _, manages := sink.(TableManager); !manages && (spec.Clear || spec.Recreate) {
		return Problem(errCannotClean)
	}
	if checker, ok := sink.(TargetChecker); ok {
		return checker.CheckTarget(ctx, spec)
	}
	return Findings{}
}

// StoredKey is that of a [KeyLister]. Any other table stores a key as it is.
func StoredKey(target Target, key Key) Key {
	if lister, ok := target.(KeyLister); ok {
		return lister.StoredKey(key)
	}
	return key
}

// Keys is that of a [KeyLister].
func Keys(ctx context.Context, target Target, emit func([]Key) error) error {
	if lister, ok := target.(KeyLister); ok {
		return lister.Keys(ctx, emit)
	}
	return errors.New("the table cannot list its keys")
}

// Finish is that of a [Finisher].
func Finish(ctx context.Context, target Target) error {
	if finisher, ok := target.(Finisher); ok {
		return finisher.Finish(ctx)
	}
	return nil
}

// Memo is that of a [Memoizer].
func Memo(target Target) []byte {
	if memoizer, ok := target.(Memoizer); ok {
		return memoizer.Memo()
	}
	return nil
}
