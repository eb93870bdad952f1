package mysql

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/expect"
)

func TestKeepsTheLeaseContract(t *testing.T) { connectortest.Leases(t, newHarness) }

func leaseOf(epoch int64) connectors.Lease {
	if epoch == 0 {
		return connectors.Lease{}
	}
	return connectors.Lease{Epoch: epoch, Nonce: fmt.Sprint("n", epoch)}
}

// account makes a user with the given grants, in which %s is the database.
func (f *fixture) account(grants ...string) connectors.Options {
	f.exec("CREATE USER " + f.db.Name + " IDENTIFIED BY 'secret'")
	f.Cleanup(func() { f.exec("DROP USER " + f.db.Name) })
	for _, grant := range grants {
		f.exec("GRANT " + strings.ReplaceAll(grant, "%s", f.db.Name) + " TO " + f.db.Name)
	}
	return connectors.Options{"username": f.db.Name, "password": "secret"}
}

// leased is a new connection that has begun a flow's next epoch.
func (f *fixture) leased(account connectors.Options, flow string, epoch int64) *conn {
	f.Helper()
	c, err := f.connect(account)
	f.must(err)
	f.must(c.SwapLease(f.ctx, flow, leaseOf(epoch-1), leaseOf(epoch)))
	return c
}

// frozen is a session that has stopped in a transaction, after it met the fence.
func (f *fixture) frozen(c *conn) (*session, error) {
	f.Helper()
	s, err := c.dial(f.ctx)
	f.must(err)
	f.Cleanup(s.close)
	if err := s.joinFence(c.fence.Load()); err != nil {
		return s, err
	}
	f.must(s.exec("BEGIN"))
	return s, s.passFence()
}

func (f *fixture) value(query string) (text string) {
	f.Helper()
	f.must(f.db.DB.QueryRowContext(f.ctx, query).Scan(&text))
	return text
}

func TestANewEpochEndsOnlyItsOwnFlowsTransactions(t *testing.T) {
	f := newFixture(t, idOnly)
	account := f.account("SELECT, INSERT, UPDATE, DELETE, CREATE ON %s.*")
	var open []*session
	for i, flow := range []string{"one", "two"} {
		s, err := f.frozen(f.leased(account, flow, 1))
		f.must(err)
		f.must(s.exec(fmt.Sprintf("INSERT INTO t VALUES (%d)", i+1)))
		open = append(open, s)
	}

	// A copy that has missed an epoch ends nothing.
	stale, err := f.connect(account)
	f.must(err)
	expect.Equal(t, errors.Is(stale.SwapLease(f.ctx, "two", leaseOf(0), leaseOf(1)), connectors.ErrLeaseLost), true)

	f.leased(account, "one", 2)
	expect.Equal(t, connectors.IsTransient(open[0].exec("COMMIT")), true)
	f.must(open[1].exec("COMMIT"))
	f.expect(f.value("SELECT GROUP_CONCAT(id) FROM t FOR UPDATE"), "2")
}

func TestLateDDLOfAnEarlierEpochNeverRuns(t *testing.T) {
	f := newFixture(t, idOnly+"; INSERT INTO t VALUES (1)")
	late, err := f.frozen(f.leased(nil, "one", 1))
	f.must(err)
	f.must(late.exec("COMMIT"))
	f.leased(nil, "one", 2)
	expect.Equal(t, connectors.IsTransient(late.exec("TRUNCATE t")), true)
	f.expect(f.value("SELECT COUNT(*) FROM t"), "1")
}

func TestAWriterWithoutItsLeaseHoldsNobodyUp(t *testing.T) {
	f := newFixture(t, "")
	removed, replaced := f.leased(nil, "b", 1), f.leased(nil, "y", 1)
	f.exec("DELETE FROM _tap_leases WHERE flow = 'b'")
	successor := f.leased(nil, "y", 2)
	for _, c := range []*conn{removed, replaced} {
		_, err := f.frozen(c)
		expect.Equal(t, errors.Is(err, connectors.ErrLeaseLost), true)
	}
	f.must(successor.SwapLease(f.ctx, "y", leaseOf(2), connectors.Lease{Epoch: 2, Sequence: 1, Nonce: "next"}))
	_, err := f.frozen(successor)
	f.must(err)
	for _, neighbour := range []string{"a", "c", "x", "z"} {
		f.leased(nil, neighbour, 1)
	}
}

func TestAConnectionWritesOnAfterItsOwnNewEpoch(t *testing.T) {
	f := newFixture(t, idOnly)
	c := f.leased(nil, "one", 1)
	f.must(c.Clear(f.ctx, "t"))
	f.must(c.SwapLease(f.ctx, "one", leaseOf(1), leaseOf(2)))
	f.must(c.Clear(f.ctx, "t"))
}

func TestAnAccountThatCannotKeepALeaseIsToldTheGrant(t *testing.T) {
	for _, grant := range []string{"ALL ON %s.t", "SELECT, INSERT, UPDATE, DELETE ON %s.*", "SELECT, INSERT, CREATE ON %s.*"} {
		t.Run(grant, func(t *testing.T) {
			f := newFixture(t, idOnly)
			f.reconnect(f.account(grant))
			err := f.conn.SwapLease(f.ctx, "one", leaseOf(0), leaseOf(1))
			expect.Equal(t, errors.Is(err, connectors.ErrNoLeases), true)
			f.expectRefusal(err, "GRANT")

			_, remedy, _ := strings.Cut(err.Error(), "\n  run ")
			f.exec(remedy)
			f.reconnect(connectors.Options{"username": f.db.Name, "password": "secret"})
			f.must(f.conn.SwapLease(f.ctx, "one", leaseOf(0), leaseOf(1)))
		})
	}
}

func TestLeasesAreNotInTheLogOfTheirDatabase(t *testing.T) {
	f := newFixture(t, idOnly)
	log := f.follow("t")
	f.leased(nil, "one", 1)
	f.leased(nil, "one", 2)
	f.exec("INSERT INTO t VALUES (1)")
	log.expectIDsUpTo(1)
	f.expect(f.logged, "")
}
