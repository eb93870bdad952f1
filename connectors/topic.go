package connectors

import (
	"context"
	"time"
)

// TopicSink is a sink whose tables are logs of messages, in which a key's last message is its row.
//
// A write replaces the whole row, whatever [Write.Only] says, and one that is repeated is seen twice.
// To read a few rows is to read them all, so a flow does not probe the tables. Each Target is a [Topic] instead.
type TopicSink interface {
	ReadBackSink
	// TakesEvents reports whether messages describe changes. A flow then remembers each row
	// that it writes, gives each write the [Write.Op] of what it does to the table, and sets [Write.Event].
	TakesEvents() bool
}

// Topic is an open table of a [TopicSink].
type Topic interface {
	// CheckEnds says what the table has lost since the call whose [Claim.Note] is last, or nothing if that is nil.
	// No write is under way. It reads no message, and wraps ErrNoTable if the table has been dropped or replaced.
	CheckEnds(ctx context.Context, last []byte) (Claim, error)
}

// Event is what a flow knows of the change behind a write. Each field is zero where it is not known.
type Event struct {
	// Before is the row that the write replaces or deletes.
	Before Record
	// DataSource and Table are where the row is from.
	DataSource, Table string
	// Committed is when the source committed the oldest of the changes that are written together.
	Committed time.Time
}

// HasTopics reports whether a sink is a [TopicSink].
func HasTopics(sink Sink) bool {
	_, ok := sink.(TopicSink)
	return ok
}

// TakesEvents is that of a [TopicSink].
func TakesEvents(sink Sink) bool {
	topics, ok := sink.(TopicSink)
	return ok && topics.TakesEvents()
}
