package connectors

import "context"

// ReadBackSink is a sink whose tables can be compared with what a flow would write.
type ReadBackSink interface {
	Sink
	TableManager
	TargetChecker
	// OpenReadBack opens a table as OpenTarget would, but creates and changes
	// nothing. It ignores spec.Resume, and wraps ErrNoTable for a missing table.
	OpenReadBack(ctx context.Context, spec TargetSpec) (ReadBack, error)
}

// ReadBack gives written and stored rows in one form, so that what a table does
// to every value, such as rounding a date, makes no difference between them.
//
// Fields may come in any order. The values of a tabular sink are alike if their
// [AppendKey] forms are, and those of any other if they are [Value.Equal].
type ReadBack interface {
	// The emit of Keys may call Rows.
	KeyLister
	// StoredRow gives the fields that an upsert sets, as Rows would give them
	// back, or the reason why the table cannot hold them.
	StoredRow(write Write) (Record, error)
	// Rows streams the rows that have one of the stored keys, or all rows if keys
	// is nil. It may also give rows whose keys the server only takes for equal,
	// and returns an error from emit as it is.
	Rows(ctx context.Context, keys []Key, emit func(Key, Record) error) error
}
