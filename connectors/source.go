package connectors

import "context"

// MaxBatchBytes is the [Record.Size] at which a source ends a batch early.
const MaxBatchBytes = 2 << 20

// Source is a data source whose tables can be read. Reads take no locks, and
// see every commit that this source's log has delivered or that lies before a
// position it has returned. Rows of a table with a schema have every column, in
// order. The caller keeps the slices that it is given.
type Source interface {
	Conn
	// Scan reads one chunk of a table in the server's key order, in batches. It
	// returns the cursor for the next chunk, or nil at the end of the table, and
	// an error from emit as it is. A table with no key, or a declared one, is
	// read whole in one call. emit may block for as long as a target takes, and
	// the source must not keep a lock or a snapshot open for that.
	Scan(ctx context.Context, request ScanRequest, emit func([]Record) error) (Cursor, error)
	// Fetch reads those of the rows with the given keys that exist, in any order.
	// The server compares the keys, so a row's own key may be spelled otherwise.
	Fetch(ctx context.Context, table Table, keys []Key) ([]Record, error)
	// Count counts a table's rows. Unless exact is set, it may estimate a large table.
	Count(ctx context.Context, table string, exact bool) (int64, error)
}

// PeekOnly is a target that is a [Source] only so that its rows can be looked at. Its
// Scan reads a table whole and in no order, and may repeat a row, so no flow may read it.
type PeekOnly interface {
	Source
	PeekOnly()
}

// Cursor is a connector's versioned note of where a scan goes on.
type Cursor []byte

// ScanRequest asks for one chunk.
type ScanRequest struct {
	// Table is the schema that the caller expects. Scan and Fetch wrap
	// ErrSchemaChanged rather than return rows of another.
	Table Table
	// After is nil for the first chunk.
	After Cursor
	// Until is nil, or a cursor from [Splitter.Split] at which the table seems to end.
	Until Cursor
	// ChunkRows and BatchRows are the most rows in the chunk and in each batch.
	ChunkRows int
	BatchRows int
	// Range is nil unless the table is read by a replication key.
	Range *KeyRange
	// CanWait means that the caller scans again soon if the error wraps ErrUnfinished.
	CanWait bool
}

// Splitter is a source that can read one table as several key ranges at once.
type Splitter interface {
	// Split cuts a table into at most that many ranges of about equal size, without
	// reading its rows, and returns the cursors between them in key order. A scan
	// with one as Until and a scan with it as After share no row and miss none,
	// whatever is written later. It returns nothing for a table that Scan reads whole.
	Split(ctx context.Context, table Table, ranges int) ([]Cursor, error)
}

// Querier is a source that runs the user's own SQL, in a read-only transaction.
type Querier interface {
	Source
	// DescribeQuery gives the columns of a query's result, without reading it.
	DescribeQuery(ctx context.Context, query string) ([]Column, error)
	// Query streams the result in batches of at most batchRows. Params fill the
	// query's placeholders.
	Query(ctx context.Context, query string, params []Value, batchRows int, emit func([]Record) error) error
}
