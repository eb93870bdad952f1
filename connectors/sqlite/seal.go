package sqlite

import (
	"context"
	"database/sql"
)

// A dump has the triggers too, and makes them after the rows, so a table that
// was dropped and restored between two looks would seem untouched. The seal is
// an idle trigger that is made again after every change to the others. One that
// comes later than it in sqlite_schema was made by somebody else.

func (c capture) seal() string { return string(c) + "seal" }

func (c capture) reseal(ctx context.Context, tx *sql.Tx) error {
	return execAll(ctx, tx, "DROP TRIGGER IF EXISTS "+c.seal(),
		"CREATE TRIGGER "+c.seal()+" AFTER UPDATE ON "+c.schemas()+" BEGIN SELECT 0; END")
}

// sealedAt is the seal's row, or zero in a file that an earlier version captured.
func (c capture) sealedAt(ctx context.Context, tx *sql.Tx) (row int64, err error) {
	err = tx.QueryRowContext(ctx, "SELECT coalesce(max(rowid), 0) FROM sqlite_schema WHERE name = ?", c.seal()).Scan(&row)
	return row, err
}
