package mysql

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/internal/await"
)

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

func (c *conn) newFence(flow string, epoch int64) *fence {
	digest := sha256.Sum256([]byte(c.fold(c.database) + "\x00" + flow))
	return &fence{flow: flow, epoch: epoch, tag: fmt.Sprintf("'tap:%x:'", digest[:16])}
}

// enlist makes a session one of the fence's writers, unless the epoch is over. It
// locks no row, so a writer without a lease holds up neither its successor nor a
// flow whose entry would go into the same gap of the index.
func (s *session) enlist(f *fence) error {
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

// writing is [conn.with] for a use that changes a target, which must first call passFence.
func (c *conn) writing(ctx context.Context, use func(*session) error) error {
	connected := false
	err := c.with(ctx, func(s *session) error {
		connected = true
		f := c.fence.Load()
		if f == nil {
			s.fence = nil
		} else if s.fence == nil || *s.fence != *f {
			if err := s.enlist(f); err != nil {
				return err
			}
		}
		return use(s)
	})
	if !connected || errorCode(err) == wire.ER_LOCK_DEADLOCK {
		return err
	}
	return c.explainKilled(ctx, err)
}

// explainKilled tells a session that a later epoch ended from one that was merely lost.
func (c *conn) explainKilled(ctx context.Context, cause error) error {
	f := c.fence.Load()
	if f == nil || !connectors.IsTransient(cause) {
		return cause
	}
	c.pool.closeIdle() // they were killed too
	if now, err := c.Lease(ctx, f.flow); err == nil && now.Epoch != f.epoch {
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
	return await.Doubling(ctx, time.Millisecond, longestCommitPoll, func() (bool, error) {
		left, err := s.rows(writers + " AND ID IN (" + strings.Join(killed, ", ") + ")")
		return len(left) == 0, err
	})
}
