package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"tap/connectors"
)

const positionFormat = "sqlite1 %d %d %d"

// position is the last note delivered, with its stamp, and the last schema.
type position struct{ note, stamp, schema int64 }

func (p position) encode() connectors.Position {
	return fmt.Appendf(nil, positionFormat, p.note, p.stamp, p.schema)
}

func parsePosition(encoded connectors.Position) (p position, err error) {
	if _, err := fmt.Sscanf(string(encoded), positionFormat, &p.note, &p.stamp, &p.schema); err != nil {
		return p, needsReset(errors.New("the saved position is not one in a SQLite file, or is from another version of tap"))
	}
	return p, nil
}

func (c capture) end(ctx context.Context, tx *sql.Tx) (p position, err error) {
	err = tx.QueryRowContext(ctx, fmt.Sprintf("SELECT seq, stamp, (SELECT coalesce(max(seq), 0) FROM %s) FROM %s ORDER BY seq DESC LIMIT 1", c.schemas(), c.changes())).
		Scan(&p.note, &p.stamp, &p.schema)
	if errors.Is(err, sql.ErrNoRows) {
		return p, errLogLost()
	}
	return p, err
}

// checkHolds makes sure that p is a position in this very log.
func (c capture) checkHolds(ctx context.Context, tx *sql.Tx, p position) error {
	var holds bool
	err := tx.QueryRowContext(ctx, fmt.Sprintf("SELECT count(*) AND ? <= (SELECT coalesce(max(seq), 0) FROM %s) FROM %s WHERE seq = ? AND stamp = ?", c.schemas(), c.changes()),
		p.schema, p.note, p.stamp).Scan(&holds)
	if err == nil && !holds {
		return errLogLost()
	}
	return err
}

func errLogLost() error {
	return needsReset(errors.New("the file no longer holds the flow's place in its changes: it was replaced or restored, or the flow's hidden tables were changed"))
}
