package engine

import (
	"tap/runtime/dataflow"
	"tap/runtime/deliver"
	"tap/runtime/ingest"
)

// narrowing is how many times fewer transactions each session takes at once than the last.
const narrowing = 32

// refusals is what a flow has learnt from batches that were not written because of one row.
//
// A batch has many transactions, and those before the row's must still arrive. So the
// next sessions take that stretch of the log in ever smaller batches. Once a batch is one
// transaction, it is held in the outboxes while the row is read again.
type refusals struct {
	// skips means that the flow goes on after such a row, so that it need not be found first.
	skips     bool
	isolation ingest.Isolation
	// cautious is [deliver.Standing.Cautious], and unwritten [ingest.Config.Unwritten].
	cautious, unwritten bool
	// conflicts has the data sources whose loads the next session must hold.
	conflicts map[string]bool
}

// mayNarrow reports whether smaller batches could set the row's transaction apart.
func (r *refusals) mayNarrow(span dataflow.Span) bool {
	return !r.skips && !r.cautious && span.Changes > 1
}

func (r *refusals) note(refused *deliver.RefusedError) {
	r.unwritten = refused.Unwritten
	span := refused.Span
	switch {
	case refused.Conflict != "":
		r.conflicts[refused.Conflict] = true
	case r.skips || span.DataSource == "":
		r.cautious = true
	default:
		transactions := span.Changes
		if r.isolation.DataSource == span.DataSource {
			transactions = min(transactions, r.isolation.Transactions)
		}
		r.isolation = ingest.Isolation{DataSource: span.DataSource, Until: span.End, Transactions: max(1, transactions/narrowing)}
		r.cautious = r.isolation.Transactions == 1
	}
}

// opened is called once a session has committed what it was told.
func (r *refusals) opened() {
	r.unwritten = false
	clear(r.conflicts)
}

func (r *refusals) endIsolation() { r.isolation, r.cautious = ingest.Isolation{}, false }
