package graph

import "time"

// Union ends a branch and merges it with those before.
type Union struct{}

// Lookup is a live join.
type Lookup struct {
	DataSource string `json:"data_source"`
	Table      string `json:"table"`
	// Relation pairs a path in the parent with a field of the child.
	Relation [][2]string `json:"relation"`
	// Path is where the match goes. Empty flattens an object into its parent, and
	// puts an array under the table's name.
	Path  string `json:"path,omitempty"`
	Array bool   `json:"array,omitempty"`
	// Includes lists the child's fields to embed. Empty means all.
	Includes []string `json:"includes,omitempty"`
	// Filter is a SQL condition on the child.
	Filter string `json:"filter,omitempty"`
	// Required drops a parent with no match.
	Required bool `json:"required,omitempty"`
	// OrderBy is SQL on the child, as in "placed_at desc". Limit is the most matches in an array, or zero.
	OrderBy string `json:"order_by,omitempty"`
	Limit   int    `json:"limit,omitempty"`
	// Chain, unless nil, is the flow whose rows are the child. DataSource and Table are then those of its first read_from.
	Chain *Chain `json:"chain,omitempty"`
	// Stream and Tuning come from a Source given as the child.
	Stream Stream     `json:"stream,omitzero"`
	Tuning ReadTuning `json:"tuning,omitzero"`
}

// Chain is the steps of a flow with no write_to.
type Chain struct {
	Name  string `json:"name"`
	Steps []Step `json:"steps"`
}

// Flow gives the chain as one, with no settings.
func (c Chain) Flow() Flow { return Flow{Name: c.Name, Steps: c.Steps} }

// Filter keeps, or with Discard drops, the rows for which a condition is true.
type Filter struct {
	Condition string `json:"condition"`
	Discard   bool   `json:"discard,omitempty"`
}

// JS is a JavaScript function body.
type JS struct {
	Code     string `json:"code"`
	Enhanced bool   `json:"enhanced,omitempty"`
}

// Py is a Starlark module that needs nothing else, and the function in it to call.
type Py struct {
	Source   string `json:"source"`
	Function string `json:"function"`
	// Origins gives each line of Source its place in the user's text, as in
	// "orders.star:7", for errors. It is no part of the flow's logic.
	Origins []string `json:"origins,omitempty"`
}

// AddFields sets fields from JavaScript expressions, in order.
type AddFields struct {
	Fields []AddedField `json:"fields"`
}

// AddedField is one field of an AddFields. Type is one of TapFlow's type names.
type AddedField struct {
	Path       string `json:"path"`
	Type       string `json:"type"`
	Expression string `json:"js"`
}

// Rename gives fields new names, all at once. Each pair is an old path and its new name.
// A nested field stays in its object, unless the new name starts with [TopLevel].
type Rename struct {
	Pairs [][2]string `json:"pairs"`
}

// Paths lists the dotted paths of an include or exclude.
type Paths struct {
	Paths []string `json:"paths"`
}

// ExcludeType removes fields by TapFlow's type names.
type ExcludeType struct {
	Types []string `json:"types"`
}

// AdjustTime shifts date-times. With no Paths it shifts every one.
type AdjustTime struct {
	Hours float64  `json:"hours"`
	Paths []string `json:"paths,omitempty"`
}

// AddDate sets a field to the time at which the row is processed.
type AddDate struct {
	Path string `json:"path"`
}

// TypeAdjust converts fields. Each pair is a path and one of TapFlow's type names.
type TypeAdjust struct {
	Pairs [][2]string `json:"pairs"`
}

// RenameTable changes the table name of each write_to after it.
type RenameTable struct {
	Prefix string `json:"prefix,omitempty"`
	Suffix string `json:"suffix,omitempty"`
}

// Unwind makes a row from each element of an array.
type Unwind struct {
	Path string `json:"path"`
	// Flat is flat_unwind rather than embedded_unwind.
	Flat bool `json:"flat,omitempty"`
	// IndexName is the field for the element's position. Empty adds none.
	IndexName string `json:"index_name,omitempty"`
	// Objects spreads each element's fields as Path + Joiner + name.
	Objects  bool   `json:"objects,omitempty"`
	Joiner   string `json:"joiner,omitempty"`
	KeepNull bool   `json:"keep_null,omitempty"`
}

// Expressions is the fields that a group_by or an aggregate gives, in order. An aggregate
// straight after a group_by sums up its groups, and any other all rows.
type Expressions struct {
	Fields []Expression `json:"fields"`
}

// Expression is one of them. It has a Path if it is just that field, and otherwise SQL.
type Expression struct {
	Name string `json:"name"`
	Path string `json:"path,omitempty"`
	SQL  string `json:"sql,omitempty"`
}

// Top keeps the first rows, or those of each value of the Per paths. OrderBy is SQL, as in "total desc, name".
type Top struct {
	Rows    int      `json:"n"`
	OrderBy string   `json:"order_by"`
	Per     []string `json:"per,omitempty"`
}

// Read is a read_from: some tables of one data source.
type Read struct {
	DataSource string `json:"data_source"`
	// Tables lists names, or else Pattern matches whole names.
	Tables  []string `json:"tables,omitempty"`
	Pattern string   `json:"table_re,omitempty"`
	// Excluded has patterns for whole names, which win over Pattern.
	Excluded []string `json:"exclude_tables,omitempty"`
	// Query is SQL whose result stands in for the one table.
	Query string `json:"query,omitempty"`
	// DDL carries column changes to the targets.
	DDL bool `json:"ddl,omitempty"`
	// PreImage gives scripts the row as it was before an update.
	PreImage bool `json:"pre_image,omitempty"`
	// ChangedOnly makes an update write only the fields that it changed.
	ChangedOnly bool `json:"changed_only,omitempty"`
	// Stream applies to each table that a catalog has not put in Streams.
	Stream  Stream            `json:"stream,omitzero"`
	Streams map[string]Stream `json:"streams,omitempty"`
	Tuning  ReadTuning        `json:"tuning,omitzero"`
}

// ReadTuning holds the settings that leave a flow's result alone. Zero means automatic.
type ReadTuning struct {
	LoadBatch        int `json:"initial_read_size,omitempty"`
	LogBatch         int `json:"increase_read_size,omitempty"`
	MaxRowsPerSecond int `json:"max_rows_per_second,omitempty"`
	MaxConnections   int `json:"max_connections,omitempty"`
	// PollInterval is the pause between two reads of a table that has no log.
	PollInterval time.Duration `json:"poll_interval,omitempty"`
}

// Write is a write_to. Rows also pass on to any steps after it.
type Write struct {
	DataSource string `json:"data_source"`
	// Tables pairs in order with the source's tables. Empty keeps their names.
	Tables   []string  `json:"tables,omitempty"`
	Key      []string  `json:"pk,omitempty"`
	OnDelete OnDelete  `json:"on_delete,omitempty"`
	Shared   bool      `json:"shared,omitempty"`
	Mode     WriteMode `json:"mode,omitempty"`
	// Atomic asks a target that does not do so by default to take whole transactions.
	Atomic   bool        `json:"atomic,omitempty"`
	Existing Existing    `json:"existing,omitempty"`
	Tuning   WriteTuning `json:"tuning,omitzero"`
	// CopySchema is nil unless new tables get what their sources declare.
	CopySchema *CopySchema `json:"copy_schema,omitempty"`
}

// CopySchema is a copy_schema().
type CopySchema struct {
	// Skip has the source's names of what to leave out, each as "table.name".
	Skip []string `json:"skip,omitempty"`
}

// WriteTuning holds the settings that leave a flow's result alone. Zero means automatic.
type WriteTuning struct {
	LoadThreads int `json:"init_threads,omitempty"`
	CDCThreads  int `json:"cdc_threads,omitempty"`
	Batch       int `json:"write_batch,omitempty"`
	WaitMillis  int `json:"write_wait,omitempty"`
}

// WriteMode says what the rows of a target stand for.
type WriteMode string

// The choices of mode. The last two make the target a journal.
const (
	ModeCurrent WriteMode = ""
	ModeHistory WriteMode = "history"
	ModeChanges WriteMode = "changes"
)

// OnDelete says what becomes of a target row that is no longer produced.
type OnDelete string

// The choices of on_delete.
const (
	OnDeleteRemove OnDelete = ""
	OnDeleteIgnore OnDelete = "ignore"
	OnDeleteMark   OnDelete = "mark"
)

// Existing says what a first start does with a table that is already there.
type Existing string

// The choices, by the names of their Sink methods.
const (
	KeepData   Existing = ""
	CleanData  Existing = "clean_data"
	CleanTable Existing = "clean_table"
)

// Method is how a table is kept up to date, by Singer's names.
type Method string

// The replication methods. MethodDefault is a replication key where there is
// one, else the source's log, else reading the table again.
const (
	MethodDefault     Method = ""
	MethodFullTable   Method = "FULL_TABLE"
	MethodIncremental Method = "INCREMENTAL"
	MethodLogBased    Method = "LOG_BASED"
)

// Stream is how one table is replicated, and which of its fields.
type Stream struct {
	Method         Method `json:"method,omitempty"`
	ReplicationKey string `json:"replication_key,omitempty"`
	// Sorted is nil for the source's default.
	Sorted *bool `json:"is_sorted,omitempty"`
	// StartDate is an ISO 8601 date or date-time, as the user gave it.
	StartDate string        `json:"start_date,omitempty"`
	Lookback  time.Duration `json:"lookback,omitempty"`
	// DetectDeletes has a table that is read by its replication key searched for deleted rows.
	DetectDeletes bool `json:"detect_deletes,omitempty"`
	// KeyProperties takes the place of the table's own key.
	KeyProperties []string `json:"key_properties,omitempty"`
	// Unselected has the paths of the fields that a catalog leaves out.
	Unselected [][]string `json:"unselected,omitempty"`
}

// StreamOf says how one of the read's tables is replicated.
func (r Read) StreamOf(table string) Stream {
	if stream, ok := r.Streams[table]; ok {
		return stream
	}
	return r.Stream
}
