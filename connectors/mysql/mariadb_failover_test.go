package mysql

import (
	"fmt"
	"testing"

	"tap/connectors"
	"tap/internal/poll"
	"tap/internal/testserver"
)

func followStatement(source *testserver.MySQLDatabase, from string) string {
	return fmt.Sprintf("CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %s, MASTER_USER = 'root', MASTER_USE_GTID = %s; ", source.Host, source.Port, from)
}

func TestResumesOnAPromotedMariaDBReplica(t *testing.T) {
	requireMariaDB(t)
	t.Parallel()
	first, second := testserver.PrivateMariaDB(t), testserver.PrivateMariaDB(t, "--server-id=2", "--log-slave-updates", "--gtid-domain-id=9")
	source, replica := fixtureOn(t, first, "CREATE TABLE t (id INT PRIMARY KEY)"), fixtureOn(t, second, "")
	insert := func(domain int, values string) string {
		return fmt.Sprintf("SET gtid_domain_id = %d; INSERT INTO %s.t VALUES %s; ", domain, first.Name, values)
	}
	log := source.follow("t")
	since := log.Position
	source.exec(insert(1, "(1)") + "FLUSH BINARY LOGS; " + insert(0, "(2)") + insert(1, "(3)") + insert(0, "(4), (5)"))
	log.readChanges(4)
	log.Stop()
	log.f, log.Told, log.Tables[0].Since = replica, nil, since
	replica.expectRefusal(log.CatchUp(), "lacks transactions")

	// The replica's own rows come between transactions that the flow has read.
	replayTo := func(gtids string) string {
		return fmt.Sprintf("START SLAVE UNTIL master_gtid_pos = '%s'; DO MASTER_GTID_WAIT('%[1]s', 60); STOP SLAVE; ", gtids)
	}
	replica.exec(followStatement(first, "slave_pos") + replayTo("0-1-3,1-1-1") + insert(9, "(10)") + insert(9, "(11)") + replayTo("0-1-5,1-1-2") + insert(9, "(12)"))
	replica.reconnect(connectors.Options{"database": first.Name})
	for range 2 {
		log.readChanges(1)
		replica.expect(log.Last.Partial, "true") // the rest of the transaction with 4 is still to come
		log.Stop()
	}
	log.Expect(`insert {"id":10}`, `insert {"id":11}`, `insert {"id":4}`, `insert {"id":5}`, `insert {"id":12}`)

	// Sequence numbers may go backwards in a domain.
	replica.exec("SET gtid_domain_id = 9, gtid_seq_no = 1; INSERT INTO " + first.Name + ".t VALUES (13)")
	log.Expect(`insert {"id":13}`)

	source.exec(followStatement(second, "current_pos") + "START SLAVE")
	poll.Until(t, "the old source to be refused as a replica", func() bool { return source.checkLog("t").Problems != nil })
	source.expectProblems(source.checkLog("t"), "log_slave_updates=ON")
}

func TestAnUnrelatedMariaDBWithTheSameIDIsRefused(t *testing.T) {
	requireMariaDB(t)
	t.Parallel()
	log := newFixture(t, idOnly).follow("t")
	nextMoment(t) // files are told apart by the second in which they were begun
	other := fixtureOn(t, testserver.PrivateMariaDB(t), idOnly)
	own, err := log.f.conn.Identity(other.ctx)
	other.must(err)
	if identity, err := other.conn.Identity(other.ctx); err != nil || identity.Server == own.Server {
		t.Errorf("both servers are %q, %v", own.Server, err)
	}
	log.f = other
	other.expectRefusal(log.CatchUp(), "reset the flow")
}
