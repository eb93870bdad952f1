package connectors

import (
	"context"
	"time"
)

// Position is a connector's versioned note of a place in its change log: the
// start of a transaction, and how many of its changes have been delivered.
type Position []byte

// LogSource is a source with change data capture.
type LogSource interface {
	Source
	// CheckLog reports the settings, privileges, tables and options that keep
	// the request from working. It changes nothing, and needs no positions, though
	// it may refuse a From that OpenLog would.
	// A table with no key is for the caller to refuse.
	CheckLog(ctx context.Context, request LogRequest) Findings
	// Capture makes sure that the tables' changes are kept for the consumer from
	// now on, and returns the end of the log. Calling it again, with more tables
	// or the same, loses nothing that the consumer has not acknowledged.
	Capture(ctx context.Context, consumer string, tables []Table) (Position, error)
	// OpenLog reads on from request.From. It fails, asking for a reset, if the
	// log no longer reaches back that far or is another server's.
	OpenLog(ctx context.Context, request LogRequest) (Log, error)
	// Release removes whatever Capture made for the consumer, if anything.
	Release(ctx context.Context, consumer string) error
}

// Rewinder is a log that can be read from a past time.
type Rewinder interface {
	// PositionAt finds the first commit at or after start. It fails if the log
	// does not reach back that far, or if the tables' rows since then cannot be
	// decoded with the given schemas.
	PositionAt(ctx context.Context, start time.Time, tables []Table) (Position, error)
}

// Retainer is a log that its server keeps until each consumer has acknowledged it.
type Retainer interface {
	// Retained gives the size of the log that is kept for a consumer. holds is
	// false if nothing was captured for it.
	Retained(ctx context.Context, consumer string) (bytes int64, holds bool, err error)
	// SharedHold names, uniquely on its server, what keeps the log if every consumer
	// would get the same one, which only one of them may use. Otherwise it is empty.
	SharedHold() string
	// OwnHold describes what Capture makes to keep the log for a consumer. It is
	// the zero Hold if that is somebody else's.
	OwnHold(consumer string) Hold
}

// Hold is what keeps a log on a server, told so that a user could remove it by hand.
type Hold struct {
	Address string `json:"address"`
	// Name is a phrase such as "the replication slot x", and Removal an instruction.
	Name    string `json:"name"`
	Removal string `json:"removal"`
}

// LogRequest says what to read from a log.
type LogRequest struct {
	// Consumer identifies the flow, in lower-case letters and digits.
	Consumer string
	From     Position
	Tables   []LogTable
	// EveryVersion asks for each transaction in batches of its own, with its
	// [LogBatch.Transaction], and for every row as that transaction left it. CheckLog
	// then warns of the versions that the log may not give, and says what would mend that.
	EveryVersion bool
	// Succeeds, unless nil, is a log of this connection that has just been closed at or past From, to be
	// opened again with more tables. What it has found out about the others need not be asked again.
	Succeeds Log
}

// LogTable is one table that a log follows.
type LogTable struct {
	// Table is the schema as of the later of Since and the request's From.
	Table Table
	// Since is where the table joined the flow. Anything before it is skipped.
	Since Position
	// Before and Changed ask for those fields of a [Change].
	Before  bool
	Changed bool
	// Deleted asks for a delete's Before, where the log happens to hold the whole row, and Updated for an update's.
	Deleted, Updated bool
	// Edits asks a [Cascader] for the table's [LogBatch.Edits].
	Edits bool
}

// Log is an open change log. One goroutine calls Read, and Close is called
// after it has returned; the other methods may be called at any time.
type Log interface {
	// Read waits until there are changes or the position has moved, and returns
	// what is at hand, in commit order: at most maxChanges, though both halves of
	// a key change stay together, and about MaxBatchBytes. It never waits to fill
	// a batch. One that follows a Partial batch ends with that transaction at the
	// latest. After an error the log is only closed.
	Read(ctx context.Context, maxChanges int) (LogBatch, error)
	// Head marks the present end of the log. Read soon returns a position that
	// covers the mark, even if nothing more is written, unless From or the last
	// position returned already does.
	Head(ctx context.Context) (Position, error)
	// Covers reports whether all that was committed before a mark has been delivered
	// by the time of position. A mark is from Head, a ReadAt, or an earlier Position.
	Covers(position, mark Position) bool
	// Ack says that the consumer will never resume from before position.
	Ack(ctx context.Context, position Position) error
	Close() error
}

// LogBatch is a run of changes, and the position that follows them.
type LogBatch struct {
	Changes []Change
	// Edits tells the same changes again, for the tables that ask for it.
	Edits []Edit
	// Altered takes effect after Changes. Later batches have the new schemas.
	Altered  []TableChange
	Position Position
	// Committed is when the last change was committed, or zero if unknown.
	Committed time.Time
	// Partial means that some changes of a transaction have been delivered, and
	// that more may follow. Read soon returns its end, even if that has no change.
	// A log that cannot tell transactions apart takes all that it has yet to read for one.
	Partial bool
	// ReadAt is nil unless a change is [Change.Reread]. It is a mark that no commit which
	// those reads saw is later than, and Read soon returns a position that covers it.
	ReadAt Position
	// Transaction names that of the changes, as the server's own tools do. It is set where [LogRequest.EveryVersion] asks.
	Transaction string
}

// Op is what happened to a row.
type Op uint8

// The operations. OpRead is a row that a refresh read, and is never in a log.
const (
	OpRead Op = iota
	OpInsert
	OpUpdate
	OpDelete
)

// String is the operation's name in change files and journals.
func (o Op) String() string {
	return [...]string{OpRead: "read", OpInsert: "insert", OpUpdate: "update", OpDelete: "delete"}[o]
}

// Change is a whole row or a delete. A change of key is a delete followed by an
// insert. Row may be newer than the change: it is then Reread, or else as of the end of
// a transaction that is no later than that of the batch's last change.
type Change struct {
	Table string
	Op    Op
	Key   Key
	Row   Record
	// Before is the row before an update or a delete, where asked for.
	Before Record
	// Changed names the top-level fields that an update set or removed, where
	// asked for. Nil means all of them.
	Changed []string
	// Reread means that the log did not hold the row, so that it, or its absence, was read from the table.
	Reread bool
	// Unchanged, unless nil, names the only fields that were read. The change left them as they were.
	Unchanged []string
}

// TableChange is DDL on a followed table.
type TableChange struct {
	// Table is the new schema. Only its Name is set when Dropped.
	Table Table
	// Renamed maps old column names to new ones.
	Renamed map[string]string
	// Refresh means that rows, or values in the columns that remain, may have
	// changed with no row events, or that row events were skipped.
	Refresh bool
	// Truncated means that rows were removed wholesale. It comes with Refresh.
	Truncated bool
	// Dropped means that no table has this name now. If one is made again, a log
	// that still follows the name reports it with Refresh.
	Dropped bool
}
