package postgres

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
)

// leaser keeps each flow's lease in the target, and fences off the flow's earlier writers.
type leaser struct{ db *pool }

func (l *leaser) Lease(ctx context.Context, flow string) (connectors.Lease, error) {
	var lease connectors.Lease
	err := l.db.queryRow(ctx, "SELECT epoch, sequence, nonce FROM "+l.db.leaseTable()+" WHERE flow = $1::text", []any{flow}, &lease.Epoch, &lease.Sequence, &lease.Nonce)
	if errors.Is(err, pgx.ErrNoRows) || errorCode(err) == codeNoTable {
		return lease, nil
	}
	return lease, l.explainLease(err)
}

// SwapLease ends the flow's old transactions for a role with no lease too, as
// its writes would wait for their locks just the same.
func (l *leaser) SwapLease(ctx context.Context, flow string, old, next connectors.Lease) error {
	swapErr := l.swapLease(ctx, flow, old, next)
	raised := newFence(l.db.schema, flow, next.Epoch)
	if errors.Is(swapErr, connectors.ErrNoLeases) {
		raised.epoch = 0
	} else if swapErr != nil {
		return swapErr
	}
	if present := l.db.fence.Load(); present != nil && *present == raised {
		return swapErr
	}
	if err := l.endTransactions(ctx, raised); err != nil {
		return err
	}
	l.db.fence.Store(&raised)
	return swapErr
}

func (l *leaser) swapLease(ctx context.Context, flow string, old, next connectors.Lease) error {
	statement := l.swapStatement(flow, old, next)
	swapped, err := l.db.exec(ctx, asRoleAllows, statement)
	if errorCode(err) == codeNoTable {
		if old != (connectors.Lease{}) {
			return connectors.ErrLeaseLost
		}
		if next == old {
			return nil
		}
		if err := l.createLeaseTable(ctx); err != nil {
			return err
		}
		swapped, err = l.db.exec(ctx, asRoleAllows, statement)
	}
	if err == nil && swapped == 0 {
		return connectors.ErrLeaseLost
	}
	return l.explainLease(err)
}

// swapStatement counts one row if it finds the old lease.
func (l *leaser) swapStatement(flow string, old, next connectors.Lease) string {
	var none connectors.Lease
	values := func(lease connectors.Lease) string {
		return fmt.Sprintf("(%s, %d, %d, %s)", quoteText(flow), lease.Epoch, lease.Sequence, quoteText(lease.Nonce))
	}
	const columns = "(flow, epoch, sequence, nonce)"
	switch {
	case old == none && next == none:
		return fmt.Sprintf("SELECT WHERE NOT EXISTS (SELECT FROM %s WHERE flow = %s)", l.db.leaseTable(), quoteText(flow))
	case old == none:
		return fmt.Sprintf("INSERT INTO %s %s VALUES %s ON CONFLICT DO NOTHING", l.db.leaseTable(), columns, values(next))
	case next == none:
		return fmt.Sprintf("DELETE FROM %s WHERE %s = %s", l.db.leaseTable(), columns, values(old))
	default:
		return fmt.Sprintf("UPDATE %s SET %s = %s WHERE %[2]s = %[4]s", l.db.leaseTable(), columns, values(next), values(old))
	}
}

// leaseTableDefinition has a primary key, without which a publication of all
// tables would refuse its updates. Anyone may read it, or it would fail their pg_dump.
func (l *leaser) leaseTableDefinition() string {
	return fmt.Sprintf("CREATE TABLE %s (flow text PRIMARY KEY, epoch bigint NOT NULL, sequence bigint NOT NULL, nonce text NOT NULL); GRANT SELECT ON %[1]s TO PUBLIC", l.db.leaseTable())
}

func (l *leaser) leaseGrant() string {
	return l.db.grant("SELECT, INSERT, UPDATE, DELETE", l.db.leaseTable())
}

// createLeaseTable accepts a table that another flow has created meanwhile.
func (l *leaser) createLeaseTable(ctx context.Context) error {
	subscribed, err := l.hasSubscriberToNewTables(ctx)
	if err != nil {
		return err
	}
	if subscribed {
		return connectors.WithRemedy(fmt.Errorf("%w: a new table in the schema %q would be published, and stop a subscriber that lacks it", connectors.ErrNoLeases, l.db.schema),
			"on each subscriber and then here, run %s; here, also run %s", l.leaseTableDefinition(), l.leaseGrant())
	}
	_, err = l.db.exec(ctx, asRoleAllows, l.leaseTableDefinition())
	switch errorCode(err) {
	case codeTableExists, codeObjectExists, codeDuplicateKey:
		return nil
	case codeNoPrivilege, codeRaisedByScript: // an event trigger may forbid DDL
		return connectors.WithRemedy(fmt.Errorf("%w: %w", connectors.ErrNoLeases, err), "run %s; %s", l.leaseTableDefinition(), l.leaseGrant())
	default:
		return l.explainLease(err)
	}
}

// hasSubscriberToNewTables reports whether a publication takes in every new table
// of the schema, while a slot that no flow made may be reading it.
func (l *leaser) hasSubscriberToNewTables(ctx context.Context) (subscribed bool, err error) {
	published := "EXISTS (SELECT FROM pg_publication WHERE puballtables)"
	if l.db.version >= versionWithSchemaPublications {
		published += " OR EXISTS (SELECT FROM pg_publication_namespace JOIN pg_namespace n ON n.oid = pnnspid WHERE nspname = " + quoteText(l.db.schema) + ")"
	}
	err = l.db.queryRow(ctx, "SELECT ("+published+`) AND EXISTS (SELECT FROM pg_replication_slots
		WHERE database = current_database() AND plugin = 'pgoutput' AND slot_name !~ '^tap_.*_[0-9a-f]{8}$')`, nil, &subscribed)
	return subscribed, err
}

func (l *leaser) explainLease(err error) error {
	switch errorCode(err) {
	case codeNoPrivilege:
		return connectors.WithRemedy(fmt.Errorf("%w: %w", connectors.ErrNoLeases, err), "run %s", l.leaseGrant())
	case codeReadOnly:
		return connectors.Transient(withPrimaryRemedy(err))
	default:
		return err
	}
}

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
func (db *pool) beginWrite(ctx context.Context, s *pgx.Conn) error {
	f := db.fence.Load()
	begin := f.mark(append(db.begin(asRoleAllows), byIndex))
	if f == nil || f.epoch == 0 {
		return execute(ctx, s, begin...)
	}
	results, err := resultsOf(ctx, s, append(begin, fmt.Sprintf("SELECT FROM %s WHERE flow = %s AND epoch = %d", db.leaseTable(), quoteText(f.flow), f.epoch)))
	switch code := errorCode(err); {
	case code == codeNoTable || err == nil && results[len(results)-1].CommandTag.RowsAffected() == 0:
		return connectors.ErrLeaseLost
	case code == codeNoPrivilege: // the next session does without a lease
		return connectors.Transient(fmt.Errorf("%s may no longer read %s", db.username, db.label(connectors.LeaseTable)))
	default:
		return err
	}
}

// lockHolders is the rows of pg_locks for the advisory lock $1.
const lockHolders = `pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::int8 << 32 | objid::int8) = $1::int8
	AND mode = 'ShareLock' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`

// endTransactions returns once the transactions that are past the fence have ended.
func (l *leaser) endTransactions(ctx context.Context, f fence) error {
	var open []string
	err := l.db.queryRow(ctx, "SELECT array(SELECT virtualtransaction FROM "+lockHolders+")", []any{f.lock}, &open)
	if err != nil || len(open) == 0 {
		return err
	}
	deadline := time.Now().Add(transactionGrace)
	err = l.db.await(ctx, "waiting for the flow's earlier transactions in the target to end", func() (bool, error) {
		var left int
		err := l.db.queryRow(ctx, "SELECT pg_catalog.count(CASE WHEN $3::bool THEN pg_terminate_backend(pid) ELSE false END) FROM "+lockHolders+" AND virtualtransaction = ANY ($2::text[])",
			[]any{f.lock, open, time.Now().After(deadline)}, &left)
		return left == 0, err
	})
	if errorCode(err) == codeNoPrivilege {
		return connectors.Transient(connectors.WithRemedy(fmt.Errorf("the flow has left a transaction open, which %s may not end: %w", l.db.username, err),
			"as a superuser, run SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND (classid, objid) = (%d, %d)", f.lock>>32, uint32(f.lock)))
	}
	return err
}
