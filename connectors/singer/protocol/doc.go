// Package protocol speaks the Singer protocol, for the connector, the language and
// the commands alike.
//
// A [Reader] takes what any tap writes, and types each record by its stream's
// schema. A [Writer] writes only what every target understands, and keeps each
// record valid under the last SCHEMA. What JSON Schema cannot say of a column,
// such as a decimal's precision, travels in an "x-tap" annotation, so that a
// Reader gets back the columns and values that a Writer was given.
//
// [Discover] writes a source's catalog, [Catalog.Select] applies the rules of
// field selection to one, and [ParseState] reads bookmarks.
package protocol

// The replication methods.
const (
	FullTable   = "FULL_TABLE"
	Incremental = "INCREMENTAL"
	LogBased    = "LOG_BASED"
)

// DeletedAtField, unless it is null, makes a record a delete.
const DeletedAtField = "_sdc_deleted_at"

// MaxBytes is the longest message, catalog or state that is read. A record may
// be nested connectors.MaxDepth levels deep.
const MaxBytes = 128 << 20
