package graph

import "time"

// Read is a read_from: some tables of one data source.
type Read struct {
	DataSource string `json:"data_source"`
	// Tables lists names, or else Pattern matches whole names.
	Tables  []string `json:"tables,omitempty"`
	Pattern string   `json:"table_re,omitempty"`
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
	Tables   []string    `json:"tables,omitempty"`
	Key      []string    `json:"pk,omitempty"`
	OnDelete OnDelete    `json:"on_delete,omitempty"`
	Shared   bool        `json:"shared,omitempty"`
	Existing Existing    `json:"existing,omitempty"`
	Tuning   WriteTuning `json:"tuning,omitzero"`
}

// WriteTuning holds the settings that leave a flow's result alone. Zero means automatic.
type WriteTuning struct {
	LoadThreads int `json:"init_threads,omitempty"`
	CDCThreads  int `json:"cdc_threads,omitempty"`
	Batch       int `json:"write_batch,omitempty"`
	WaitMillis  int `json:"write_wait,omitempty"`
}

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
