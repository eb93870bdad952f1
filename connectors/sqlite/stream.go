package sqlite

import (
	"context"
	"database/sql"

	"tap/connectors/internal/sqlsource"
)

// stream emits the rows of one query, which cannot be paged. In WAL mode an open
// read only keeps the log from being checkpointed. In any other it blocks every
// writer, perhaps emit's own, so it must be over before emit begins.
func (c *conn) stream(ctx context.Context, d *decoder, batchRows int, emit sqlsource.Emit, query func(context.Context, *sql.Tx) *result) error {
	var mode string
	err := c.read(ctx, func(tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, "SELECT journal_mode FROM pragma_journal_mode, pragma_schema_version").Scan(&mode)
	})
	if err != nil {
		return err
	}
	relay := sqlsource.ReadFirst
	if mode == "wal" {
		relay = sqlsource.ReadAhead
	}
	return relay(ctx, emit, func(ctx context.Context, emit sqlsource.Emit) error {
		return c.readTable(ctx, func(tx *sql.Tx) error {
			rows := query(ctx, tx)
			for batch := d.batch(rows, batchRows); len(batch) > 0; batch = d.batch(rows, batchRows) {
				if err := emit(batch); err != nil {
					return err // ending the transaction closes the rows
				}
			}
			return rows.close()
		})
	})
}
