package postgres

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/internal/testserver"
)

var (
	noLease     connectors.Lease
	firstLease  = connectors.Lease{Epoch: 1, Nonce: "A"}
	secondLease = connectors.Lease{Epoch: 2, Nonce: "B"}
)

func (f *fixture) expectNoLeases(err error, words ...string) {
	f.Helper()
	if !errors.Is(err, connectors.ErrNoLeases) {
		f.Fatalf("got %v, want no leases", err)
	}
	f.expectRefusal(err, words...)
}

// stallWrite leaves a write open on the server, until commit lets its COMMIT through.
func (f *fixture) stallWrite(c *conn, statement string) (commit func() error) {
	written, result := make(chan error), make(chan error, 1)
	stalled, resume := context.WithCancel(f.ctx)
	f.Cleanup(resume)
	go func() {
		result <- c.transact(f.ctx, func(s *pgx.Conn) error {
			written <- execute(f.ctx, s, statement)
			<-stalled.Done()
			return nil
		})
	}()
	f.must(<-written)
	return func() error {
		resume()
		return <-result
	}
}

// These hold transactions open, which would keep other tests from making slots.
func TestAFlowEndsItsOwnOpenTransactionAndNoOther(t *testing.T) {
	t.Parallel()
	server := testserver.PrivatePostgres(t)
	for name, schemaGrant := range map[string]string{"WithALease": "USAGE, CREATE", "WithoutALease": "USAGE"} {
		t.Run(name, func(t *testing.T) {
			f := fixtureOn(t, server.Another(t), "CREATE TABLE t (id int PRIMARY KEY, v text); REVOKE CREATE ON SCHEMA public FROM PUBLIC")
			role := f.asNewRole("")
			f.exec("GRANT SELECT, INSERT, UPDATE, DELETE ON t TO " + role + "; GRANT " + schemaGrant + " ON SCHEMA public TO " + role)
			session := func(flow string, old, next connectors.Lease) *conn {
				c := f.connect(connectors.Options{"username": role, "password": "reader"})
				err := c.SwapLease(f.ctx, flow, old, next)
				if name == "WithALease" {
					f.must(err)
				} else {
					f.expectNoLeases(err, "CREATE TABLE", "GRANT SELECT, INSERT, UPDATE, DELETE")
				}
				return c
			}
			commitOwn := f.stallWrite(session("one", noLease, firstLease), "INSERT INTO t VALUES (1, 'old'), (2, 'old')")
			commitOtherFlows := f.stallWrite(session("two", noLease, firstLease), "INSERT INTO t VALUES (3, 'flow')")
			commitApplications := f.begin("SET LOCAL ROLE " + role + "; INSERT INTO t VALUES (4, 'application')")

			if name == "WithALease" {
				f.conn = session("one", firstLease, secondLease)
			} else {
				f.conn = session("one", noLease, firstLease)
			}
			f.apply(f.openTarget(f.specLike("t", "t")), upsertsOf(false, numberedRows(1, 2, "new")...))
			if commitOwn() == nil {
				t.Error("the old transaction has committed")
			}
			f.must(commitOtherFlows())
			f.must(commitApplications())
			f.expectTable("(1,new)", "(3,flow)", "(4,application)")
		})
	}
}

func TestASecondRoleIsToldWhichGrantGivesItALease(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	f.must(f.conn.SwapLease(f.ctx, "one", noLease, firstLease))
	role := f.asNewRole("")
	f.exec("GRANT USAGE, CREATE ON SCHEMA public TO " + role)
	f.expectAnswer("SELECT has_table_privilege('"+role+"', '_tap_leases', 'SELECT')", "true")
	f.expectNoLeases(f.conn.SwapLease(f.ctx, "two", noLease, firstLease), f.conn.leaseGrant())
	f.apply(f.openTarget(looseSpec("id", "v")), upsertsOf(true, numberedRows(1, 2, "x")...))
	f.exec(f.conn.leaseGrant())
	f.must(f.conn.SwapLease(f.ctx, "two", noLease, firstLease))
}

func TestADroppedLeaseTableIsALostLease(t *testing.T) {
	t.Parallel()
	f := newFixture(t, notesTable)
	f.must(f.conn.SwapLease(f.ctx, "one", noLease, firstLease))
	f.exec("DROP TABLE _tap_leases")
	for _, err := range []error{f.conn.Clear(f.ctx, "t"), f.conn.SwapLease(f.ctx, "one", firstLease, secondLease)} {
		if !errors.Is(err, connectors.ErrLeaseLost) {
			t.Errorf("got %v, want a lost lease", err)
		}
	}
}

func TestTheLeaseTableBreaksNoPublication(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE PUBLICATION everything FOR ALL TABLES")
	f.exec("SELECT pg_create_logical_replication_slot('" + f.db.Name + "', 'pgoutput')")
	f.expectNoLeases(f.conn.SwapLease(f.ctx, "one", noLease, firstLease), "on each subscriber", f.conn.leaseTableDefinition())
	f.expectAnswer("SELECT count(*) FROM pg_publication_tables", "0")
	f.exec(f.conn.leaseTableDefinition())
	f.must(f.conn.SwapLease(f.ctx, "one", noLease, firstLease))
	f.must(f.conn.SwapLease(f.ctx, "one", firstLease, secondLease))
	f.must(f.conn.SwapLease(f.ctx, "one", secondLease, noLease))
}
