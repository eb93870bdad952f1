package connectors

import (
	"context"
	"slices"
	"strings"
	"time"
)

// SchemaSource is a source that can tell all that its tables declare, for copy_schema().
type SchemaSource interface {
	// ReadSchema may wrap ErrNoTable. A view declares nothing.
	ReadSchema(ctx context.Context, table string) (TableSchema, error)
	// OtherObjects names what the database has besides tables, as in "the view totals".
	OtherObjects(ctx context.Context) ([]string, error)
}

// TableSchema is what a source table declares. Its names are the source's, and its SQL is in the source's Dialect.
type TableSchema struct {
	Name, Dialect, Comment string
	// FoldsNames means that its SQL, and a foreign key to it, may spell a column in another letter case.
	FoldsNames bool
	// Zone is that of its zoneless date-times.
	Zone        *time.Location
	Columns     []ColumnSchema
	Indexes     []Index
	Checks      []Check
	ForeignKeys []Reference
	// Others names what is never copied, as in "the trigger audit".
	Others []string

	// Target is the name of the copy. Like every field that follows a blank line in these types, it is set by a flow's plan.
	Target string
	// Skipped has the names that the user has asked to leave out.
	Skipped []string
	// KeepsStale, unless empty, says why the copy may have rows that the source no longer has.
	KeepsStale string
}

// ColumnSchema is what a column declares.
type ColumnSchema struct {
	Column
	// Default is SQL, or empty. DefaultNeedsObjects is [Check.NeedsObjects] for it.
	Default             string
	DefaultNeedsObjects bool
	// OnUpdate is MySQL's value for a row that is changed.
	OnUpdate                 string
	AutoIncrement, Generated bool
	Comment                  string
	// Expression is the SQL of a generated column.
	Expression string
	// Collation is empty for the default of PostgreSQL or SQLite. Folds says which distinct
	// values are equal, as in "ignores letter case", and is empty if none are.
	Collation, Folds string
	// Labels are the values of an enum, in order. Enum names their type, if that has a name.
	Labels []string
	Enum   string

	// Field is its name in the copy, or is empty if it is not there. Changed means that it may have other values there.
	Field   string
	Changed bool
	// KeepsNotNull means that the change makes no value null. Hash, unless empty, names
	// a change under which values are equal exactly if they were before.
	KeepsNotNull bool
	Hash         string
	// ChangedInside means that it is not Changed, but for the fields within its values.
	ChangedInside bool
	// Joined has the other columns that foreign keys tie it to, directly or not.
	Joined []Column
}

// Index is an index, or the one behind a key.
type Index struct {
	Name            string
	Primary, Unique bool
	// Constraint means that it was declared as one, and not with CREATE INDEX.
	Constraint bool
	Parts      []IndexPart
	// Method is in lower case, and empty for a B-tree.
	Method string
	// Where is the condition of a partial index. Options is the rest of its definition, which only its own dialect knows.
	Where, Options string
	Include        []string
	NullsEqual     bool
	// Deferral is empty, DEFERRABLE, or DEFERRABLE INITIALLY DEFERRED.
	Deferral     string
	NeedsObjects bool
}

// IndexPart is a Column, or else an Expression.
type IndexPart struct {
	Column, Expression string
	// Prefix is how many characters or bytes of the column are indexed, or zero for all.
	Prefix     int
	Descending bool
	// Options is a collation or an operator class, and Nulls is NULLS FIRST or NULLS LAST.
	Options, Nulls string
}

// Check is a check constraint.
type Check struct {
	Name, Condition string
	// NeedsObjects means that it uses a function, a type or the like that not every server of its dialect has.
	NeedsObjects bool
	// Unverified means that the source's own rows may break it.
	Unverified bool
}

// Reference is a foreign key with all that it declares. Its actions may also be RESTRICT and SET DEFAULT.
type Reference struct {
	ForeignKey
	// Elsewhere means that Parent is in another database or schema.
	Elsewhere bool
	MatchFull bool
	// Deferral is that of an [Index], and Unverified that of a [Check].
	Deferral   string
	Unverified bool
	// Cleared has the columns that ON DELETE sets, if not all.
	Cleared []string

	// Target is the name of the parent's copy. If that is empty, Unbuilt says why the key cannot be built.
	Target, Unbuilt string
}

// Column finds a column by its name at the source. It is nil if there is none.
func (s *TableSchema) Column(name string) *ColumnSchema {
	if i := slices.IndexFunc(s.Columns, func(c ColumnSchema) bool { return c.Name == name || s.FoldsNames && strings.EqualFold(c.Name, name) }); i >= 0 {
		return &s.Columns[i]
	}
	return nil
}

// Field finds a column by its name in the copy. It is nil if there is none, or s is nil.
func (s *TableSchema) Field(name string) *ColumnSchema {
	if s == nil || name == "" {
		return nil
	}
	if i := slices.IndexFunc(s.Columns, func(c ColumnSchema) bool { return c.Field == name }); i >= 0 {
		return &s.Columns[i]
	}
	return nil
}

// Names lists those that can be skipped.
func (s *TableSchema) Names() (names []string) {
	for _, column := range s.Columns {
		names = append(names, column.Name)
	}
	for _, index := range s.Indexes {
		names = append(names, index.Name)
	}
	for _, check := range s.Checks {
		names = append(names, check.Name)
	}
	for _, key := range s.ForeignKeys {
		names = append(names, key.Name)
	}
	return names
}

// AutoIncrement is the first column that is copied as it is and that counts, or nil.
func (s *TableSchema) AutoIncrement() *ColumnSchema {
	for i, c := range s.Columns {
		if c.AutoIncrement && c.Field != "" && !c.Changed && !c.Nullable && c.Kind == KindInt && !slices.Contains(s.Skipped, c.Name) {
			return &s.Columns[i]
		}
	}
	return nil
}

// SchemaBuilder is a sink that can give its tables a [TargetSpec.Schema]. No write is under way during a call,
// and each may be repeated after a crash. Calls for different tables may overlap, and so may those for [SchemaPart.Concurrent] parts.
type SchemaBuilder interface {
	MarkingSink
	// PlanSchema says what the tables are to have, whether they exist yet or not. It changes nothing.
	// A foreign key is planned only if both of its tables are among them.
	PlanSchema(ctx context.Context, specs []TargetSpec) (SchemaPlan, error)
	// BuildParts takes one part, or several of [PartColumn]. Its error wraps [ErrConflict] if the table's rows are the cause.
	BuildParts(ctx context.Context, spec TargetSpec, parts []SchemaPart) error
	// DropPart takes from a table what a part has made it refuse or fill in. It accepts one that is gone.
	DropPart(ctx context.Context, table string, kind PartKind, name string) error
}

// SchemaPlan is what some tables are to have, and what they will lack.
type SchemaPlan struct {
	Parts []SchemaPart
	Notes []SchemaNote
}

// SchemaNote tells of something that a table's copy lacks, or in which it behaves otherwise.
type SchemaNote struct{ Table, Text string }

// PartKind says what a [SchemaPart] is. The values are stored.
type PartKind string

// The kinds of part. Labels are those that a column takes, and are built before the table is written.
const (
	PartLabels     PartKind = "labels"
	PartColumn     PartKind = "column"
	PartComment    PartKind = "comment"
	PartIndex      PartKind = "index"
	PartUnique     PartKind = "unique constraint"
	PartCheck      PartKind = "check"
	PartForeignKey PartKind = "foreign key"
)

// IsNamed reports whether parts of this kind have names of their own, by which [SchemaPart.Exists] is known.
func (k PartKind) IsNamed() bool { return k != PartLabels && k != PartColumn && k != PartComment }

// SchemaPart is one thing that a table is to have.
type SchemaPart struct {
	Table string
	Kind  PartKind
	// Name is the target's name for it, and SourceName the one that skips it.
	Name, SourceName string
	// Parent is the table that a foreign key refers to.
	Parent string
	// Definition is the sink's own text for it.
	Definition string
	// Rules is for a column, and Key, by the target's names, for a foreign key.
	Rules ColumnRules
	Key   Reference
	// Signature is short, and changes whenever the part must be built again.
	Signature string
	// Exists means that the table has an index or a constraint of this kind and name.
	Exists bool
	// Concurrent means that it can be built while others of its table that are so too are being built.
	Concurrent bool
}

// ColumnRules is what a column is to declare. Default and OnUpdate are in the target's SQL.
type ColumnRules struct {
	NotNull, AutoIncrement     bool
	Default, OnUpdate, Comment string
}
