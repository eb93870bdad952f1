package postgres

import (
	"context"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"tap/connectors"
	"tap/internal/poll"
)

func (f *fixture) slotColumn(name string) string {
	return f.ask("SELECT " + name + " FROM pg_replication_slots LEFT JOIN pg_stat_replication ON pid = active_pid WHERE database = current_database()")
}

func (f *fixture) retained() int64 {
	f.Helper()
	bytes, holds, err := f.conn.Retained(f.ctx, consumer)
	if !holds || err != nil {
		f.Fatalf("Retained: %t, %v", holds, err)
	}
	return bytes
}

func TestOnlyWhatIsAcknowledgedIsConfirmedWhileTheConsumerIsBlocked(t *testing.T) {
	t.Parallel()
	f := newFixture(t, notesTable)
	log := f.follow("t")
	before, confirmed := log.Position, f.slotColumn("confirmed_flush_lsn")
	log.after("INSERT INTO t VALUES (1)").Expect("t [1 null]")
	for range 2 {
		heard := f.slotColumn("reply_time")
		poll.Until(t, "a report with nobody reading", func() bool { return f.slotColumn("reply_time") != heard })
	}
	log.Stop()
	if f.slotColumn("confirmed_flush_lsn") != confirmed {
		t.Error("the slot has moved with no acknowledgement")
	}
	log.Position = before
	log.Expect("t [1 null]")
}

func TestALiveReaderKeepsItsSlot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, notesTable)
	log := f.follow("t")
	log.Expect()
	second := *log
	second.Log = nil
	f.expectRefusal(second.Open(), "is in use", f.slotColumn("active_pid"))
	f.exec("INSERT INTO t VALUES (1)")
	log.Expect("t [1 null]")
}

// The server learns of a cut connection only after its own timeout.
func TestASilentSessionOfTheSameConsumerIsEnded(t *testing.T) {
	t.Parallel()
	f := newFixture(t, notesTable)
	log, name := f.follow("t"), f.conn.ownName(consumer)
	dead, err := pgconn.Connect(f.ctx, f.db.URL+"&replication=database&application_name="+name)
	f.must(err)
	defer dead.Close(f.ctx)
	f.must(pglogrepl.StartReplication(f.ctx, dead, name, 0, pglogrepl.StartReplicationOptions{PluginArgs: []string{"proto_version '1'", "publication_names '" + name + "'"}}))
	log.after("INSERT INTO t VALUES (1)").Expect("t [1 null]")
}

func TestABlockedReadEndsWithItsConnection(t *testing.T) {
	f := newFixture(t, notesTable)
	log := f.follow("t")
	log.Expect()
	f.exec("SELECT pg_terminate_backend(" + f.slotColumn("active_pid") + ")")
	var err error
	for err == nil {
		err = log.Read(10)
	}
	if !connectors.IsTransient(err) {
		t.Errorf("the error %v is permanent", err)
	}
	log.after("INSERT INTO t VALUES (1)").Expect("t [1 null]")
}

// begin leaves a transaction open, which holds up every new slot on the server.
func (f *fixture) begin(statements string) (commit func() error) {
	f.Helper()
	tx, err := f.db.DB.BeginTx(f.ctx, nil)
	f.must(err)
	_, err = tx.Exec(statements)
	f.must(err)
	return tx.Commit
}

func (f *fixture) awaitAnswer(query, want string) {
	f.Helper()
	poll.Until(f, query+" to give "+want, func() bool { return f.ask(query) == want })
}

func interleavedTransactionsSurviveARestart(f *fixture) {
	log := f.follow("t")
	commit := f.begin("INSERT INTO t VALUES (1, 'first begun')")
	log.after("INSERT INTO t VALUES (2, 'first done')").Expect("t [2 first done]")
	log.acknowledge()
	log.Stop()
	f.must(commit())
	log.Expect("t [1 first begun]")
}

func theSlotAdvancesWhileItsTablesAreIdle(f *fixture) {
	const megabyte = 1 << 20
	log := f.follow("t")
	f.db.Another(f).Exec(f, "CREATE TABLE elsewhere (v text); ALTER TABLE elsewhere ALTER v SET STORAGE EXTERNAL; INSERT INTO elsewhere SELECT repeat('x', 1000000) FROM generate_series(1, 100)")
	if held := f.retained(); held < 100*1000*1000 {
		f.Fatalf("the stopped consumer holds back %d bytes", held)
	}
	poll.Until(f, "the slot to let go", func() bool {
		f.exec("CHECKPOINT") // as the server does every 15 seconds
		f.must(log.Read(10))
		log.acknowledge()
		return f.retained() < megabyte
	})
}

func aTableJoinsOnlyAfterItsEarlierWriters(f *fixture) {
	f.exec("CREATE TABLE late (id int PRIMARY KEY)")
	log := f.follow("t")
	commit, late := f.begin("INSERT INTO late VALUES (1)"), f.describe("late")
	captured := make(chan error, 1)
	var since connectors.Position
	go func() {
		var err error
		since, err = f.conn.Capture(f.ctx, consumer, []connectors.Table{late})
		captured <- err
	}()
	f.awaitPolling(captured)
	if len(captured) > 0 {
		f.Fatal("Capture returned while a row that was never published could still commit")
	}
	f.must(commit())
	f.must(<-captured)
	log.Tables = append(log.Tables, connectors.LogTable{Table: late, Since: since})
	log.after("INSERT INTO late VALUES (2); INSERT INTO t VALUES (3)").Expect("late [2]", "t [3 null]")
}

func anInterruptedStartLeavesNothing(f *fixture) {
	commit, table := f.begin("CREATE TABLE open ()"), f.describe("t")
	ctx, interrupt := context.WithCancel(f.ctx)
	captured := make(chan error)
	go func() {
		_, err := f.conn.Capture(ctx, consumer, []connectors.Table{table})
		captured <- err
	}()
	f.awaitAnswer("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()", "1")
	interrupt()
	if <-captured == nil {
		f.Error("Capture succeeded")
	}
	f.expectNothingLeft()
	f.must(commit())
}
