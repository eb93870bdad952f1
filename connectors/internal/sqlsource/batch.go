package sqlsource

import "tap/connectors"

// Batches gathers rows, and emits them whenever there are Limit of them or
// [connectors.MaxBatchBytes]. Emit keeps the slices that it is given.
type Batches struct {
	Limit int
	Emit  func([]connectors.Record) error

	rows  []connectors.Record
	bytes int
}

// Append returns an error from Emit as it is.
func (b *Batches) Append(row connectors.Record) error {
	b.rows, b.bytes = append(b.rows, row), b.bytes+row.Size()
	if len(b.rows) >= b.Limit || b.bytes >= connectors.MaxBatchBytes {
		return b.Flush()
	}
	return nil
}

// Flush emits the rows that are left, if any.
func (b *Batches) Flush() error {
	if len(b.rows) == 0 {
		return nil
	}
	rows := b.rows
	b.rows, b.bytes = make([]connectors.Record, 0, len(rows)), 0
	return b.Emit(rows)
}
