package mysql

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
)

const createLeaseTable = "CREATE TABLE IF NOT EXISTS " + connectors.LeaseTable +
	" (flow VARCHAR(190) PRIMARY KEY, epoch BIGINT NOT NULL, sequence BIGINT NOT NULL, nonce VARCHAR(32) NOT NULL)" +
	" ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"

var _ connectors.Leaser = (*conn)(nil)

func (c *conn) Lease(ctx context.Context, flow string) (lease connectors.Lease, err error) {
	err = c.with(ctx, func(s *session) error {
		lease, err = s.lease(flow)
		return err
	})
	return lease, c.explainLease(err)
}

func (s *session) lease(flow string) (connectors.Lease, error) {
	rows, err := s.rows("SELECT epoch, sequence, nonce FROM " + connectors.LeaseTable + " WHERE flow = " + quoteText(flow))
	if errorCode(err) == wire.ER_NO_SUCH_TABLE {
		return connectors.Lease{}, nil
	}
	if err != nil || len(rows) == 0 {
		return connectors.Lease{}, err
	}
	epoch, epochErr := strconv.ParseInt(rows[0][0], 10, 64)
	sequence, sequenceErr := strconv.ParseInt(rows[0][1], 10, 64)
	return connectors.Lease{Epoch: epoch, Sequence: sequence, Nonce: rows[0][2]}, errors.Join(epochErr, sequenceErr)
}

// SwapLease ends the earlier epochs' sessions twice: before the swap, which their
// locks would hold up, and after it, since they could connect again until then.
func (c *conn) SwapLease(ctx context.Context, flow string, old, next connectors.Lease) error {
	held := c.newFence(flow, next.Epoch)
	if next.Epoch != old.Epoch && c.fence.Load() != nil {
		c.pool.closeIdle() // its own are among those sessions
	}
	err := c.with(ctx, func(s *session) error {
		if next.Epoch == old.Epoch {
			return s.swapLease(flow, old, next)
		}
		if err := s.endWriters(ctx, held, old); err != nil {
			return err
		}
		if err := s.swapLease(flow, old, next); err != nil {
			return err
		}
		return s.endWriters(ctx, held, next)
	})
	if err != nil {
		return c.explainLease(err)
	}
	if next == (connectors.Lease{}) {
		held = nil
	}
	c.fence.Store(held)
	return nil
}

// swapLease is one statement that commits by itself, so no client can keep the entry locked.
func (s *session) swapLease(flow string, old, next connectors.Lease) error {
	var none connectors.Lease
	if old == next {
		return s.expectLease(flow, old)
	}
	statement := swapStatement(flow, old, next)
	changed, err := s.change(statement)
	if errorCode(err) == wire.ER_NO_SUCH_TABLE {
		if old != none {
			return connectors.ErrLeaseLost
		}
		if err := s.exec(createLeaseTable); err != nil {
			return err
		}
		changed, err = s.change(statement)
	}
	if err == nil && changed == 0 {
		return connectors.ErrLeaseLost
	}
	return err
}

func (s *session) expectLease(flow string, want connectors.Lease) error {
	found, err := s.lease(flow)
	if err == nil && found != want {
		return connectors.ErrLeaseLost
	}
	return err
}

// swapStatement changes no row unless the lease is old.
func swapStatement(flow string, old, next connectors.Lease) string {
	var none connectors.Lease
	where := fmt.Sprintf("flow = %s AND epoch = %d AND sequence = %d AND nonce = %s", quoteText(flow), old.Epoch, old.Sequence, quoteText(old.Nonce))
	switch {
	case old == none:
		// The idle update refuses an account that could begin a lease but not renew it.
		return fmt.Sprintf("INSERT INTO %s (flow, epoch, sequence, nonce) VALUES (%s, %d, %d, %s) ON DUPLICATE KEY UPDATE epoch = epoch",
			connectors.LeaseTable, quoteText(flow), next.Epoch, next.Sequence, quoteText(next.Nonce))
	case next == none:
		return fmt.Sprintf("DELETE FROM %s WHERE %s", connectors.LeaseTable, where)
	default:
		return fmt.Sprintf("UPDATE %s SET epoch = %d, sequence = %d, nonce = %s WHERE %s",
			connectors.LeaseTable, next.Epoch, next.Sequence, quoteText(next.Nonce), where)
	}
}

func (c *conn) explainLease(err error) error {
	const privileges = writePrivileges + ", CREATE"
	switch errorCode(err) {
	case 0:
		return err
	case wire.ER_TABLEACCESS_DENIED_ERROR, wire.ER_COLUMNACCESS_DENIED_ERROR, wire.ER_DBACCESS_DENIED_ERROR:
		return c.explainWrite(connectors.LeaseTable, privileges, fmt.Errorf("%w: %w", connectors.ErrNoLeases, err))
	case wire.ER_LOCK_WAIT_TIMEOUT:
		return connectors.WithRemedy(fmt.Errorf("another account's transaction keeps %s locked: %w", connectors.LeaseTable, err),
			"find it in information_schema.INNODB_TRX, and end it with KILL")
	default:
		return c.explainWrite(connectors.LeaseTable, privileges, fmt.Errorf("table %s: %w", connectors.LeaseTable, err))
	}
}
