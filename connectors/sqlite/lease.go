package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"tap/connectors"
)

const createLeaseTable = "CREATE TABLE IF NOT EXISTS " + connectors.LeaseTable +
	" (flow TEXT PRIMARY KEY, epoch INTEGER NOT NULL, sequence INTEGER NOT NULL, nonce TEXT NOT NULL) WITHOUT ROWID"

// leaser keeps each flow's lease in the file, and refuses the writes of an earlier epoch.
type leaser struct {
	db *database
	// fence is nil until a lease has been swapped.
	fence atomic.Pointer[fence]
}

// fence is the epoch that a connection's writes belong to.
type fence struct {
	flow  string
	epoch int64
}

func (l *leaser) Lease(ctx context.Context, flow string) (lease connectors.Lease, err error) {
	err = l.db.read(ctx, func(tx *sql.Tx) error {
		lease, err = readLease(ctx, tx, flow)
		return err
	})
	return lease, err
}

func readLease(ctx context.Context, tx *sql.Tx, flow string) (lease connectors.Lease, err error) {
	var exists bool
	err = tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM pragma_table_info(?))", connectors.LeaseTable).Scan(&exists)
	if err != nil || !exists {
		return lease, err
	}
	entry := tx.QueryRowContext(ctx, "SELECT epoch, sequence, nonce FROM "+connectors.LeaseTable+" WHERE flow = ?", flow)
	err = entry.Scan(&lease.Epoch, &lease.Sequence, &lease.Nonce)
	if errors.Is(err, sql.ErrNoRows) {
		return lease, nil
	}
	return lease, err
}

// SwapLease has no transaction to end: one that is open holds the file's write
// lock, which only its own process can give up, so it commits before the swap.
func (l *leaser) SwapLease(ctx context.Context, flow string, old, next connectors.Lease) error {
	var none connectors.Lease
	err := l.db.write(ctx, func(tx *sql.Tx) error {
		found, err := readLease(ctx, tx, flow)
		switch {
		case err != nil:
			return err
		case found != old:
			return connectors.ErrLeaseLost
		case next == old:
			return nil
		case next == none:
			_, err = tx.ExecContext(ctx, "DELETE FROM "+connectors.LeaseTable+" WHERE flow = ?", flow)
			return err
		}
		if err := execAll(ctx, tx, createLeaseTable); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, "REPLACE INTO "+connectors.LeaseTable+" (flow, epoch, sequence, nonce) VALUES (?, ?, ?, ?)",
			flow, next.Epoch, next.Sequence, next.Nonce)
		return err
	})
	switch {
	case err != nil:
		return err
	case next == none:
		l.fence.Store(nil)
	default:
		l.fence.Store(&fence{flow, next.Epoch})
	}
	return nil
}

// writeTarget is write, unless the connection's epoch is over.
func (l *leaser) writeTarget(ctx context.Context, work func(*sql.Tx) error) error {
	return l.writeRows(ctx, ignored, work)
}

// writeRows is writeTarget, with a choice about foreign keys.
func (l *leaser) writeRows(ctx context.Context, keys foreignKeys, work func(*sql.Tx) error) error {
	return l.db.writeWith(ctx, keys, func(tx *sql.Tx) error {
		if f := l.fence.Load(); f != nil {
			lease, err := readLease(ctx, tx, f.flow)
			if err != nil {
				return err
			}
			if lease.Epoch != f.epoch {
				return connectors.ErrLeaseLost
			}
		}
		return work(tx)
	})
}
