package mysql

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"

	"tap/connectors"
	"tap/connectors/mysql/internal/binlog"
)

const idOnly = "CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE plain (id INT) ENGINE MyISAM"

// insertMany is one statement that adds the ids 1 to 1000 × thousands, in order.
func insertMany(thousands int, extra string) string {
	return fmt.Sprintf(`INSERT INTO t WITH RECURSIVE i (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM i WHERE n < 999)
		SELECT a.n * 1000 + b.n + 1 AS id%s FROM i a, i b WHERE a.n < %d ORDER BY id`, extra, thousands)
}

func (r *follower) expectIDsUpTo(last int) {
	r.f.Helper()
	r.f.must(r.CatchUp())
	for i, change := range r.Changes {
		if change.Key[0].Int() != int64(i+1) {
			r.f.Fatalf("change %d has the key %v", i+1, change.Key)
		}
	}
	r.f.expect(len(r.Changes), fmt.Sprint(last))
}

func TestALargeTransactionResumesAnywhere(t *testing.T) {
	for _, compression := range []string{"OFF", "ON"} {
		t.Run("compression "+compression, func(t *testing.T) {
			f := newFixture(t, idOnly)
			log := f.follow("t")
			if tested().mariaDB && compression == "ON" {
				t.Skip("MariaDB compresses single events, which checkCompressedEvents covers")
			}
			f.exec(tested().either("SET binlog_transaction_compression = "+compression+"; ", "") + insertMany(5, "") + "; INSERT INTO t VALUES (5001)")
			for _, n := range []int{1, 2500, 2498, 1, 1} {
				log.readChanges(n)
				f.expect(log.Last.Partial, fmt.Sprint(len(log.Changes) < 5000))
				log.Stop()
			}
			log.expectIDsUpTo(5001)
		})
	}
}

func TestATransactionResumesWithAnotherListOfTables(t *testing.T) {
	f := newFixture(t, idOnly+"; CREATE TABLE other LIKE t")
	log := f.follow("t", "other")
	f.exec("BEGIN; INSERT INTO other VALUES (8), (9); INSERT INTO t VALUES (1), (2), (3); COMMIT")
	log.readChanges(3)
	log.Stop()
	log.Tables, log.Told = log.Tables[:1], nil
	log.Expect(`insert {"id":2}`, `insert {"id":3}`)
}

func TestATransactionIsNamedAsTheServerNamesIt(t *testing.T) {
	f := newFixture(t, idOnly)
	log := f.follow("t")
	log.EveryVersion = true
	f.exec("INSERT INTO t VALUES (1)")
	log.readChanges(1)
	form := tested().either(`^[\w.-]+\.\d+:\d+$`, `^\d+-\d+-\d+$`)
	if !tested().mariaDB && f.hasGTIDs() {
		form = `^[0-9a-f-]{36}:\d+$`
	}
	if name := log.Last.Transaction; !regexp.MustCompile(form).MatchString(name) {
		t.Errorf("the transaction is %q", name)
	}
}

func TestASavepointDoesNotEndATransaction(t *testing.T) {
	f := newFixture(t, idOnly)
	log := f.follow("t")
	f.exec("BEGIN; INSERT INTO t VALUES (1); SAVEPOINT s; INSERT INTO t VALUES (2); COMMIT")
	log.readChanges(1)
	log.Stop()
	log.Expect(`insert {"id":1}`, `insert {"id":2}`)
}

func TestRowsRolledBackToASavepointDoNotLast(t *testing.T) {
	f := newFixture(t, idOnly)
	if f.hasGTIDs() {
		t.Skip("with GTIDs on, a transaction may not write to a MyISAM table")
	}
	log := f.follow("t")
	f.exec(`BEGIN; INSERT INTO t VALUES (1); SAVEPOINT a; INSERT INTO t VALUES (2); SAVEPOINT B; INSERT INTO t VALUES (9);
		INSERT INTO plain VALUES (1); ROLLBACK TO b; INSERT INTO t VALUES (3), (4); COMMIT`)
	if tested().mariaDB { // which leaves the row in the log, since the other table's write cannot be undone
		log.Expect(`insert {"id":1}`, `insert {"id":2}`, `insert {"id":9}`, "refresh")
		return
	}
	log.readChanges(3)
	log.Stop()
	log.Expect(`insert {"id":1}`, `insert {"id":2}`, `insert {"id":3}`, `insert {"id":4}`)
}

// MySQL 8.4 takes such rows out of the log, so the statement is slipped in here.
func TestALoggedRollbackBringsARefresh(t *testing.T) {
	f := newFixture(t, idOnly+"; CREATE TABLE untouched LIKE t")
	log := f.follow("t", "untouched")
	f.exec("INSERT INTO t VALUES (1), (2)")
	log.readChanges(1)
	reader := log.Log.(*changeLog)
	rollback := binlog.Event{Kind: binlog.Statement, Query: &replication.QueryEvent{Query: []byte("ROLLBACK TO `a`")}}
	f.must(reader.handle(f.ctx, &rollback))
	if altered := reader.batch.Altered; len(altered) != 1 || altered[0].Table.Name != "t" || !altered[0].Refresh {
		t.Errorf("altered = %+v", altered)
	}
}

// prepareXA leaves a prepared transaction behind, and returns its id.
func (f *fixture) prepareXA(name, statements string) string {
	f.Helper()
	id := quoteText(f.db.Name + name)
	// Otherwise MariaDB lets go of the transaction only some time after its session has ended.
	detach := tested().either("", "SET pseudo_slave_mode = 1; ")
	f.exec(detach + "XA START " + id + "; " + statements + "; XA END " + id + "; XA PREPARE " + id)
	f.Cleanup(func() { _, _ = f.db.DB.Exec("XA ROLLBACK " + id) })
	return id
}

// An XA COMMIT that a log has not seen prepared refreshes its tables, in any
// database, so these tests stay off the shared server.
func checkXA(t *testing.T, f *fixture) {
	f.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT, data LONGBLOB); INSERT INTO t (id) VALUES (1)")
	early := f.prepareXA("early", "INSERT INTO t (id) VALUES (9)")
	log := f.follow("t")
	log.Tables[0].Before = true
	kept := f.prepareXA("kept", "UPDATE t SET n = 5 WHERE id = 1; UPDATE t SET id = 2 WHERE id = 1; INSERT INTO t (id) VALUES (3)")
	undone := f.prepareXA("undone", "INSERT INTO t (id) VALUES (4)")
	log.Expect()
	log.Stop()
	f.exec("XA ROLLBACK " + undone + "; XA COMMIT " + kept)
	log.readChanges(1)
	f.expect(log.Last.Partial, "true")
	log.Stop()
	log.readChanges(3)
	f.expect(log.Last.Partial, "false")
	log.Expect(`update {"id":1,"n":5,"data":null}`, "delete [1]", `insert {"id":2,"n":5,"data":null}`, `insert {"id":3,"n":null,"data":null}`)
	f.expect(log.Changes[0].Before, `{"id":1,"n":null,"data":null}`)
	f.exec("XA START 'one'; DELETE FROM t WHERE id = 3; XA END 'one'; XA COMMIT 'one' ONE PHASE")
	log.Expect("delete [3]")
	f.exec("XA COMMIT " + early)
	log.Expect("refresh")
	f.exec("XA COMMIT " + f.prepareXA("large", "INSERT INTO t VALUES (5, 0, REPEAT('x', 2000000))"))
	log.Expect("refresh")
	if at, err := decodePosition(log.Position); err != nil || len(at.Prepared) > 0 {
		t.Errorf("the position still holds transactions: %.300s", log.Position)
	}
}

func TestAWriteLoggedAsAStatementStopsTheLog(t *testing.T) {
	for _, write := range []string{
		"UPDATE t SET id = id + 5", "INSERT IGNORE INTO `t` VALUES (5)", "DELETE x FROM plain JOIN t x", "UPDATE v SET id = id + 5",
	} {
		t.Run(write, func(t *testing.T) {
			f := newFixture(t, idOnly+"; CREATE VIEW v AS SELECT id FROM t")
			log := f.follow("t")
			f.exec("INSERT INTO t VALUES (1); INSERT INTO plain SELECT id FROM t; INSERT INTO t VALUES (2)")
			f.exec("SET binlog_format = STATEMENT; " + write + " /* the last */")
			f.expectRefusal(log.CatchUp(), "logged as a statement", "binlog_format = 'ROW'")
			f.expect(log.Told, `[insert {"id":1} insert {"id":2}]`)
			log.Stop()
			f.expectRefusal(log.CatchUp(), "logged as a statement")
		})
	}
}

func TestAStatementWhoseTriggersMayHaveWrittenBringsARefresh(t *testing.T) {
	const tables = "CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE plain LIKE t"
	f, other := newFixture(t, tables+"; CREATE TRIGGER echo AFTER INSERT ON plain FOR EACH ROW INSERT INTO t VALUES (NEW.id)"), newFixture(t, tables)
	log := f.follow("t")
	f.exec("SET binlog_format = STATEMENT; INSERT INTO plain VALUES (1)")
	log.Expect("refresh")
	other.exec("SET binlog_format = STATEMENT; INSERT INTO t VALUES (7); INSERT INTO t SELECT id FROM " + f.db.Name + ".t")
	log.Expect()
	if !tested().mariaDB {
		other.exec("CREATE TRIGGER echo AFTER INSERT ON plain FOR EACH ROW INSERT INTO " + f.db.Name + ".t VALUES (NEW.id)")
		other.exec("SET binlog_format = STATEMENT; INSERT INTO plain VALUES (2)")
		log.Expect("refresh")
	}
}

func TestARefreshInsideATransactionIsAskedForOnce(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE plain LIKE t")
	log := f.follow("t")
	f.exec("SET binlog_format = STATEMENT; BEGIN; INSERT INTO plain VALUES (1); INSERT INTO plain VALUES (2); COMMIT; SET binlog_format = ROW; INSERT INTO t VALUES (3)")
	for len(log.Told) == 0 {
		f.must(log.Read(9))
	}
	log.Stop()
	log.Expect("refresh", `insert {"id":3}`)
}

func TestAMergeTableIsRefusedAndAWriteThroughOneBringsARefresh(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id INT PRIMARY KEY) ENGINE = MyISAM; CREATE TABLE plain LIKE t;
		CREATE TABLE merged (id INT PRIMARY KEY) ENGINE = MERGE UNION = (t) INSERT_METHOD = LAST`)
	f.expectProblems(f.checkLog("t", "merged"), "merged is a MERGE table")
	log := f.follow("t")
	f.exec("INSERT INTO t VALUES (1); INSERT INTO plain VALUES (1); DELETE t, plain FROM t JOIN plain; TRUNCATE plain")
	log.Expect(`insert {"id":1}`, "delete [1]")
	for _, write := range []string{"INSERT INTO merged VALUES (2)", "TRUNCATE merged"} {
		f.exec(write)
		log.Expect("refresh")
	}
}

func TestABatchEndsAtItsSizeInBytes(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, data LONGBLOB)")
	log := f.follow("t")
	f.exec(fmt.Sprintf("SET @d = REPEAT('x', %d); INSERT INTO t VALUES (1, @d), (2, @d), (3, @d)", connectors.MaxBatchBytes/2))
	for len(log.Changes) == 0 {
		f.must(log.Read(1000))
	}
	if len(log.Changes) > 2 {
		t.Errorf("one batch has %d rows", len(log.Changes))
	}
	log.expectIDsUpTo(3)
}
