package connectors

import (
	"context"
	"encoding/json"
	"time"
)

// KeyRange limits a scan to the rows at or past a replication key's bookmark.
type KeyRange struct {
	// Field is the replication key, a top-level field.
	Field string
	// From is null to read from the beginning. Rows whose Field is null or
	// missing are read whatever it is.
	From Value
}

// SortedSource is a database that filters and sorts by a replication key
// itself. Given a [ScanRequest.Range], it reads the rows whose key is null first,
// and then the others in the order of the replication key and the table's key.
// It pages on both, also for a view or a declared key. Once a chunk ends within
// the highest value, the scan goes no further than that: a row behind it may
// still get the same value. Any other source may take a range as a hint, or ignore it.
type SortedSource interface {
	Source
	// IsIndexed reports whether an index lets the server start at a value of field.
	IsIndexed(ctx context.Context, table Table, field string) (bool, error)
}

// Zoned is a data source with a timezone option.
type Zoned interface {
	Zone() *time.Location
}

// Versioned is a source, such as a folder of files, that can tell cheaply
// whether a table is worth reading again.
type Versioned interface {
	Source
	// Version differs from every earlier one once the table's rows may have changed.
	Version(ctx context.Context, table string) (string, error)
}

// Streamer is a source that keeps its own place, such as a Singer tap.
type Streamer interface {
	Source
	// ReadStream makes one pass over a table, from where the state left off. It
	// returns an error from emit as it is.
	ReadStream(ctx context.Context, request StreamRequest, emit func(StreamBatch) error) error
	// ExportState turns a StreamBatch's State into the Singer state that users
	// see, and ImportState does the reverse.
	ExportState(state json.RawMessage) (json.RawMessage, error)
	ImportState(singerState json.RawMessage) (json.RawMessage, error)
}

// StreamRequest asks for one pass.
type StreamRequest struct {
	Table Table
	// Method is Singer's name for a replication method, and ReplicationKey and
	// StartDate are the user's. Each may be empty, for the source's own choice.
	Method, ReplicationKey, StartDate string
	// Unselected has the paths of the fields that are not wanted.
	Unselected [][]string
	// State is the last one whose rows are in the targets, or nil.
	State     json.RawMessage
	BatchRows int
	// HadRows means that the targets hold rows of earlier passes, so a source that cannot say whether those still exist must fail.
	HadRows bool
}

// StreamBatch is a run of a pass. A key may come more than once.
type StreamBatch struct {
	// NewVersion says, before Changes, that the table is being sent afresh, so
	// the rows of an interrupted pass no longer count towards Whole.
	NewVersion bool
	Changes    []Change
	// State, unless nil, may be stored once Changes are in the targets.
	State json.RawMessage
	// Whole says that, if the pass ends well, it will have sent every row that
	// exists, together with any interrupted passes just before it.
	Whole bool
}

// AppendOnlySink is a sink, such as a file, that records writes one after another
// and cannot be read back.
type AppendOnlySink interface {
	Sink
	// Flush makes every Write so far durable. Until then, a Write of such a sink
	// need not be. No Write is under way during the call.
	Flush(ctx context.Context) error
	// FlushInterval is how long writes should gather between two flushes.
	FlushInterval() time.Duration
}

// SoftDeleteSink is a sink whose reader may store a delete as it does any other
// row. So a delete's [Write.Row] is the row as last written, where that is known.
type SoftDeleteSink interface {
	AppendOnlySink
	DeletesSoftly()
}

// Pruner is a sink that can delete rows without their keys.
type Pruner interface {
	ReadBackSink
	// DeleteBelow deletes the rows in which a top-level integer field, which the table has, is less than limit.
	DeleteBelow(ctx context.Context, table, field string, limit int64) error
}
