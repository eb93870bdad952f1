package postgres

import (
	"context"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
)

// transactionGrace lets a transaction whose client is alive end by itself. Behind
// a pooler, its server process may be another client's a moment later.
const transactionGrace = 200 * time.Millisecond

// fence keeps a flow's earlier epochs from writing.
//
// A write takes a shared advisory lock that names the flow, and then reads the
// epoch. A swap commits the new epoch, and then ends the transactions that hold
// the lock. So either the write sees the new epoch, or the swap sees the write.
// The lock blocks nobody, and lasts for one transaction, as a pooler requires.
type fence struct {
	flow string
	lock int64
	// epoch is zero where the flow has no lease.
	epoch int64
}

func newFence(schema, flow string, epoch int64) fence {
	hash := fnv.New64a()
	fmt.Fprintf(hash, "tap %q %q", schema, flow)
	return fence{flow: flow, lock: int64(hash.Sum64() >> 1), epoch: epoch}
}

// mark adds the taking of the lock to the statements that begin a transaction. f may be nil.
func (f *fence) mark(begin []string) []string {
	if f == nil {
		return begin
	}
	return append(begin, fmt.Sprintf("SELECT pg_advisory_xact_lock_shared(%d)", f.lock))
}

// beginWrite begins a transaction, and passes the fence in the same round trip.
func (c *conn) beginWrite(ctx context.Context, s *pgx.Conn) error {
	f := c.fence.Load()
	begin := f.mark(append(c.begin(asRoleAllows), byIndex))
	if f == nil || f.epoch == 0 {
		return execute(ctx, s, begin...)
	}
	results, err := resultsOf(ctx, s, append(begin, fmt.Sprintf("SELECT FROM %s WHERE flow = %s AND epoch = %d", c.leaseTable(), quoteText(f.flow), f.epoch)))
	switch code := errorCode(err); {
	case code == codeNoTable || err == nil && results[len(results)-1].CommandTag.RowsAffected() == 0:
		return connectors.ErrLeaseLost
	case code == codeNoPrivilege: // the next session does without a lease
		return connectors.Transient(fmt.Errorf("%s may no longer read %s", c.username, c.label(connectors.LeaseTable)))
	default:
		return err
	}
}

// lockHolders is the rows of pg_locks for the advisory lock $1.
const lockHolders = `pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::int8 << 32 | objid::int8) = $1::int8
	AND mode = 'ShareLock' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`

// endTransactions returns once the transactions that are past the fence have ended.
func (c *conn) endTransactions(ctx context.Context, f fence) error {
	var open []string
	err := c.queryRow(ctx, "SELECT array(SELECT virtualtransaction FROM "+lockHolders+")", []any{f.lock}, &open)
	if err != nil || len(open) == 0 {
		return err
	}
	deadline := time.Now().Add(transactionGrace)
	err = c.await(ctx, "waiting for the flow's earlier transactions in the target to end", func() (bool, error) {
		var left int
		err := c.queryRow(ctx, "SELECT pg_catalog.count(CASE WHEN $3::bool THEN pg_terminate_backend(pid) ELSE false END) FROM "+lockHolders+" AND virtualtransaction = ANY ($2::text[])",
			[]any{f.lock, open, time.Now().After(deadline)}, &left)
		return left == 0, err
	})
	if errorCode(err) == codeNoPrivilege {
		return connectors.Transient(connectors.WithRemedy(fmt.Errorf("the flow has left a transaction open, which %s may not end: %w", c.username, err),
			"as a superuser, run SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND (classid, objid) = (%d, %d)", f.lock>>32, uint32(f.lock)))
	}
	return err
}
