package mysql

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/internal/await"
)

const createLeaseTable = "CREATE TABLE IF NOT EXISTS " + connectors.LeaseTable +
	" (flow VARCHAR(190) PRIMARY KEY, epoch BIGINT NOT NULL, sequence BIGINT NOT NULL, nonce VARCHAR(32) NOT NULL)" +
	" ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"

// leaser keeps each flow's lease in the target, and fences off the flow's earlier writers.
type leaser struct {
	db *pool
	// fence is nil until a lease has been swapped.
	fence atomic.Pointer[fence]
}

func (l *leaser) Lease(ctx context.Context, flow string) (lease connectors.Lease, err error) {
	err = l.db.withSession(ctx, func(s *session) error {
		lease, err = s.lease(flow)
		return err
	})
	return lease, l.explainLease(err)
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
func (l *leaser) SwapLease(ctx context.Context, flow string, old, next connectors.Lease) error {
	held := l.newFence(flow, next.Epoch)
	if next.Epoch != old.Epoch && l.fence.Load() != nil {
		l.db.closeIdle() // its own are among those sessions
	}
	err := l.db.withSession(ctx, func(s *session) error {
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
		return l.explainLease(err)
	}
	if next == (connectors.Lease{}) {
		held = nil
	}
	l.fence.Store(held)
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

func (l *leaser) explainLease(err error) error {
	const privileges = writePrivileges + ", CREATE"
	switch errorCode(err) {
	case 0:
		return err
	case wire.ER_TABLEACCESS_DENIED_ERROR, wire.ER_COLUMNACCESS_DENIED_ERROR, wire.ER_DBACCESS_DENIED_ERROR:
		return l.db.explainWrite(connectors.LeaseTable, privileges, fmt.Errorf("%w: %w", connectors.ErrNoLeases, err))
	case wire.ER_LOCK_WAIT_TIMEOUT:
		return connectors.WithRemedy(fmt.Errorf("another account's transaction keeps %s locked: %w", connectors.LeaseTable, err),
			"find it in information_schema.INNODB_TRX, and end it with KILL")
	default:
		return l.db.explainWrite(connectors.LeaseTable, privileges, fmt.Errorf("table %s: %w", connectors.LeaseTable, err))
	}
}

// fence keeps the writes of a connection from outliving its lease, in two ways.
//
// A transaction holds a shared lock on the flow's entry, so it commits before a
// later epoch begins or not at all. DDL cannot hold that lock, and a client that
// is gone never gives it up. So each session that writes also takes a named lock,
// by which a later epoch finds and kills it. An account needs no privilege to see
// and kill its own sessions.
type fence struct {
	flow  string
	epoch int64
	// tag is the SQL for the start of the named locks, each of which ends in its session's id.
	tag string
}

func (l *leaser) newFence(flow string, epoch int64) *fence {
	digest := sha256.Sum256([]byte(l.db.fold(l.db.database) + "\x00" + flow))
	return &fence{flow: flow, epoch: epoch, tag: fmt.Sprintf("'tap:%x:'", digest[:16])}
}

// joinFence makes a session one of the fence's writers, unless the epoch is over. It
// locks no row, so a writer without a lease holds up neither its successor nor a
// flow whose entry would go into the same gap of the index.
func (s *session) joinFence(f *fence) error {
	// Some clusters refuse named locks, and are left with the entry's.
	if err := s.exec("DO GET_LOCK(CONCAT(" + f.tag + ", CONNECTION_ID()), 0)"); connectors.IsTransient(err) {
		return err
	}
	if err := s.checkEpoch(f, ""); err != nil {
		s.broken = true // so that the named lock goes
		return err
	}
	s.fence = f
	return nil
}

// passFence fails if the session's epoch is over. Else it lasts until the end of the transaction.
func (s *session) passFence() error {
	if s.fence == nil {
		return nil
	}
	return s.checkEpoch(s.fence, " LOCK IN SHARE MODE")
}

func (s *session) checkEpoch(f *fence, locking string) error {
	rows, err := s.rows(fmt.Sprintf("SELECT 1 FROM %s WHERE flow = %s AND epoch = %d%s", connectors.LeaseTable, quoteText(f.flow), f.epoch, locking))
	if err == nil && len(rows) == 0 || errorCode(err) == wire.ER_NO_SUCH_TABLE {
		return connectors.ErrLeaseLost
	}
	return err
}

// writing is [pool.withSession] for a use that changes a target, which must first call passFence.
func (l *leaser) writing(ctx context.Context, use func(*session) error) error {
	connected := false
	err := l.db.withSession(ctx, func(s *session) error {
		connected = true
		f := l.fence.Load()
		if f == nil {
			s.fence = nil
		} else if s.fence == nil || *s.fence != *f {
			if err := s.joinFence(f); err != nil {
				return err
			}
		}
		return use(s)
	})
	if !connected || errorCode(err) == wire.ER_LOCK_DEADLOCK {
		return err
	}
	return l.explainKilled(ctx, err)
}

// explainKilled returns ErrLeaseLost if a later epoch has killed the session, and otherwise the cause.
func (l *leaser) explainKilled(ctx context.Context, cause error) error {
	f := l.fence.Load()
	if f == nil || !connectors.IsTransient(cause) {
		return cause
	}
	l.db.closeIdle() // they were killed too
	if now, err := l.Lease(ctx, f.flow); err == nil && now.Epoch != f.epoch {
		return connectors.ErrLeaseLost
	}
	return cause
}

// endWriters kills the sessions that have written for a flow, and waits until they
// are gone. It lists them before it checks the lease, so none is of a later epoch.
func (s *session) endWriters(ctx context.Context, f *fence, current connectors.Lease) error {
	writers := "SELECT ID FROM information_schema.PROCESSLIST WHERE ID <> CONNECTION_ID() AND IS_USED_LOCK(CONCAT(" + f.tag + ", ID)) = ID"
	found, err := s.rows(writers)
	if connectors.IsTransient(err) {
		return err
	}
	if len(found) == 0 {
		return nil
	}
	if err := s.expectLease(f.flow, current); err != nil {
		return err
	}
	var killed []string
	for _, row := range found {
		switch err := s.exec("KILL " + row[0]); {
		case err == nil:
			killed = append(killed, row[0])
		case errorCode(err) != wire.ER_NO_SUCH_THREAD && errorCode(err) != wire.ER_KILL_DENIED_ERROR:
			return err
		}
	}
	if killed == nil {
		return nil
	}
	return await.Doubling(ctx, time.Millisecond, maxPollInterval, func() (bool, error) {
		left, err := s.rows(writers + " AND ID IN (" + strings.Join(killed, ", ") + ")")
		return len(left) == 0, err
	})
}
