package mysql

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"tap/connectors"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// These share a server of their own, one after another, because starting one is slow.
func TestOnAServerOfItsOwn(t *testing.T) {
	t.Parallel()
	db := testserver.PrivateMySQL(t, "--default-time-zone=+08:00", "--server-id=2", semiSyncFlag())
	for _, check := range []struct {
		name string
		run  func(*testing.T, *fixture)
	}{
		{"XA", checkXA},
		{"Settings", checkSettingsAreVetted},
		{"KeylessTarget", checkKeylessTargetIsExplained},
		{"LoadData", checkLoadDataAsAStatement},
		{"Visibility", checkReadsAwaitLoggedCommits},
		{"VisibilityUnderLoad", checkReadsKeepUpWithABusyServer},
		{"CompressedEvents", checkCompressedEvents},
		{"Restart", checkResumingAfterARestart},
		{"Purge", checkPurging},
		{"AnotherServer", checkAnotherServerIsRefused},
	} {
		t.Run(check.name, func(t *testing.T) { check.run(t, fixtureOn(t, db, "DROP TABLE IF EXISTS t, plain")) })
	}
}

// semiSyncFlag makes a server able to hold a commit between its log and its tables.
func semiSyncFlag() string {
	return tested().either("--plugin-load-add=semisync_source.so", "--rpl-semi-sync-master-wait-point=AFTER_SYNC")
}

func checkCompressedEvents(_ *testing.T, f *fixture) {
	f.exec("CREATE TABLE t (id INT PRIMARY KEY, note TEXT)")
	log, note := f.follow("t"), strings.Repeat("n", 300)
	setting := tested().either("SET binlog_transaction_compression = ", "SET GLOBAL log_bin_compress = ")
	defer f.exec(setting + "OFF")
	f.exec(fmt.Sprintf("%sON; INSERT INTO t VALUES (1, '%s'), (2, '%[2]s'); UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t WHERE id = 2; "+
		"ALTER TABLE t RENAME COLUMN note TO text, COMMENT '%[2]s'", setting, note))
	log.readChanges(1)
	log.Stop()
	inserted := func(id int) string { return fmt.Sprintf(`insert {"id":%d,"note":%q}`, id, note) }
	log.Expect(inserted(1), inserted(2), "delete [1]", inserted(3), "delete [2]", "columns note>text")
}

func checkSettingsAreVetted(_ *testing.T, f *fixture) {
	f.exec(twoColumns + "; SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = MINIMAL")
	findings := f.conn.CheckLog(f.ctx, connectors.LogRequest{Tables: []connectors.LogTable{{Table: f.describe("t"), Before: true}}})
	f.exec("SET GLOBAL binlog_format = ROW, GLOBAL binlog_row_image = FULL")
	f.expectProblems(findings, "binlog_format is MIXED", "binlog_row_image is MINIMAL")
	f.expectProblems(findings, "parameter group", "parameter group")
}

func checkKeylessTargetIsExplained(_ *testing.T, f *fixture) {
	setting := f.conn.keyRequirement()
	f.exec("SET GLOBAL " + setting + " = ON")
	defer f.exec("SET GLOBAL " + setting + " = OFF")
	f.reconnect(nil)
	spec := connectors.TargetSpec{Table: connectors.Table{Name: "t", Columns: []connectors.Column{{Name: "n", Kind: connectors.KindInt}}}}
	f.expectProblems(f.conn.CheckTarget(f.ctx, spec), setting)
	_, err := f.conn.OpenTarget(f.ctx, spec)
	f.expectRefusal(err, setting, "pk=")

	f.exec("CREATE TABLE t (own INT AUTO_INCREMENT PRIMARY KEY, n BIGINT)")
	f.expectProblems(f.conn.CheckTarget(f.ctx, spec))
}

func checkLoadDataAsAStatement(_ *testing.T, f *fixture) {
	driver.RegisterReaderHandler("ids", func() io.Reader { return strings.NewReader("1\n") })
	defer driver.DeregisterReaderHandler("ids")
	f.exec(idOnly + "; SET GLOBAL local_infile = ON")
	log := f.follow("t")
	f.exec("SET binlog_format = STATEMENT; LOAD DATA LOCAL INFILE 'Reader::ids' INTO TABLE t")
	f.expectRefusal(log.CatchUp(), ".t was logged as a statement")
}

// With no replica to acknowledge it, a commit waits in the binlog until semi-sync is turned off.
func checkReadsAwaitLoggedCommits(t *testing.T, f *fixture) {
	f.exec("CREATE TABLE t (id INT PRIMARY KEY)")
	table, log := f.describe("t"), f.follow("t")
	semiSync := "GLOBAL rpl_semi_sync_" + tested().either("source", "master")
	f.exec("SET " + semiSync + "_timeout = 600000, " + semiSync + "_enabled = ON")
	release := func() { f.exec("SET " + semiSync + "_enabled = OFF") }
	defer release()
	committed := make(chan error, 8)
	for id := range cap(committed) {
		go func() {
			_, err := f.db.DB.Exec(fmt.Sprintf("INSERT INTO t VALUES (%d)", id))
			committed <- err
		}()
		if id == 0 {
			log.readChanges(1)
		}
	}
	var visible int
	f.must(f.db.DB.QueryRow("SELECT COUNT(*) FROM t").Scan(&visible))
	f.expect(visible, "0")
	brief, cancel := context.WithTimeout(f.ctx, 300*time.Millisecond)
	defer cancel()
	if rows, err := f.conn.Fetch(brief, table, []connectors.Key{{connectors.Int(0)}}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Fetch did not wait for the commit: %v, %v", rows, err)
	}
	release()
	f.expect(f.scan("t")[0], `{"id":0}`)
	for range cap(committed) {
		f.must(<-committed)
	}
}

// The delay holds each commit between the log and the table, and the writers
// overlap, so some commit is always under way.
func checkReadsKeepUpWithABusyServer(t *testing.T, f *fixture) {
	delay := tested().either("SET GLOBAL binlog_group_commit_sync_delay", "SET GLOBAL binlog_commit_wait_usec = 30000, GLOBAL binlog_commit_wait_count")
	f.exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY); " + delay + " = 30000")
	defer f.exec(delay + " = 0")
	log := f.follow("t")
	var writers sync.WaitGroup
	var done atomic.Bool
	defer writers.Wait()
	defer done.Store(true)
	for range 8 {
		session := f.session()
		writers.Go(func() {
			for !done.Load() {
				if _, err := session.ExecContext(f.ctx, "INSERT INTO t VALUES ()"); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 8 {
		log.readChanges(1)
		f.must(log.CatchUp())
		newest := log.Changes[len(log.Changes)-1].Key
		if rows, err := f.conn.Fetch(f.ctx, log.Tables[0].Table, []connectors.Key{newest}); len(rows) != 1 {
			t.Fatalf("the log delivered %v, but a fetch gave %v, %v", newest, rows, err)
		}
	}
}

func checkResumingAfterARestart(t *testing.T, f *fixture) {
	f.exec(idOnly)
	log := f.follow("t")
	f.exec("INSERT INTO t VALUES (1)")
	log.Expect(`insert {"id":1}`)
	log.Stop()
	// The server would wait for its senders, and one that is idle does not notice that its reader has gone.
	senders, err := f.conn.rows(f.ctx, "SELECT ID FROM information_schema.PROCESSLIST WHERE COMMAND = 'Binlog Dump'")
	f.must(err)
	for _, sender := range senders {
		_, _ = f.db.DB.Exec("KILL " + sender[0]) // it may have ended by now
	}
	f.db.Restart(t)
	if _, err := f.conn.Tables(f.ctx); err != nil && !connectors.IsTransient(err) {
		t.Errorf("a restart gave the permanent error %v", err)
	}
	f.reconnect(nil)
	// Each of these changes what the log looks like from here on.
	f.exec("SET GLOBAL binlog_checksum = NONE, GLOBAL binlog_row_metadata = FULL; INSERT INTO t VALUES (2)")
	f.exec(tested().either("SET binlog_transaction_compression = ON; ", "") + "INSERT INTO t VALUES (3); SET GLOBAL binlog_checksum = CRC32; INSERT INTO t VALUES (4)")
	log.Expect(`insert {"id":2}`, `insert {"id":3}`, `insert {"id":4}`)
}

// purgeOldFiles waits for readers to leave them, since the server keeps a file in use.
func (f *fixture) purgeOldFiles() {
	end, err := f.conn.logSource.serverLog.logEnd(f.ctx)
	f.must(err)
	poll.Until(f, "the old files to be purged", func() bool {
		f.exec("CREATE TABLE wakes_readers (id INT); DROP TABLE wakes_readers; PURGE BINARY LOGS TO " + quoteText(end.File))
		files, err := f.conn.rows(f.ctx, "SHOW BINARY LOGS")
		f.must(err)
		return len(files) == 1
	})
}

func checkPurging(_ *testing.T, f *fixture) {
	f.exec(idOnly)
	idle, stopped := f.follow("t"), f.follow("t")
	f.exec("INSERT INTO plain VALUES (1); FLUSH BINARY LOGS")
	idle.Expect()
	idle.Stop()
	f.purgeOldFiles()
	f.exec("INSERT INTO t VALUES (1)")
	idle.Expect(`insert {"id":1}`)
	f.expectRefusal(stopped.CatchUp(), "no longer has its binary log", "reset the flow", "rds_set_configuration")

	idle.Stop()
	at, err := decodePosition(idle.Position)
	f.must(err)
	at.Created-- // as if the file had been made again under the same name
	idle.Position = at.encode()
	f.expectRefusal(idle.CatchUp(), "started afresh", "reset the flow")
}

func checkAnotherServerIsRefused(t *testing.T, f *fixture) {
	log := newFixture(t, idOnly).follow("t")
	log.f = f
	phrase := "is another server, and lacks transactions"
	if !tested().mariaDB && !f.hasGTIDs() {
		phrase = "is not the server"
	}
	f.expectRefusal(log.CatchUp(), phrase, "reset the flow")
}

func TestResumesOnAPromotedReplicaByGTID(t *testing.T) {
	if tested().mariaDB {
		t.Skip("MariaDB's GTIDs have a test of their own")
	}
	t.Parallel()
	start := func(id string) *testserver.MySQLDatabase {
		return testserver.PrivateMySQL(t, "--gtid-mode=ON", "--enforce-gtid-consistency", "--server-id="+id, "--plugin-load-add=semisync_source.so")
	}
	first, second := start("1"), start("2")
	source, replica := fixtureOn(t, first, ""), fixtureOn(t, second, "")
	t.Run("Visibility", func(t *testing.T) { checkReadsAwaitLoggedCommits(t, fixtureOn(t, first, "")) })
	source.exec("DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY)")
	log := source.follow("t")
	since := log.Position
	source.exec("SET gtid_next = 'AUTOMATIC' /*!80300 ':tagged' */; INSERT INTO t VALUES (1); SET gtid_next = 'AUTOMATIC'; FLUSH BINARY LOGS; INSERT INTO t VALUES (2), (3)")
	log.readChanges(2)
	log.Stop()
	log.f, log.Told, log.Tables[0].Since = replica, nil, since
	replica.expectRefusal(log.CatchUp(), "lacks transactions")

	var executed string
	source.must(first.DB.QueryRow("SELECT @@gtid_executed").Scan(&executed))
	replica.exec(fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1; "+
		"START REPLICA; DO WAIT_FOR_EXECUTED_GTID_SET('%s', 60); STOP REPLICA; INSERT INTO %s.t VALUES (4)", first.Host, first.Port, executed, first.Name))
	replica.reconnect(connectors.Options{"database": first.Name})
	replica.must(log.Read(1))
	log.Stop()
	log.Expect(`insert {"id":2}`, `insert {"id":3}`, `insert {"id":4}`)
	checkABlockedApplierIsNamed(source, replica)
}

func checkABlockedApplierIsNamed(source, replica *fixture) {
	holder := replica.session()
	_, err := holder.ExecContext(replica.ctx, "BEGIN; SELECT id FROM "+source.db.Name+".t WHERE id = 1 FOR UPDATE")
	replica.must(err)
	source.exec("DELETE FROM t WHERE id = 1")
	replica.exec("START REPLICA")
	poll.Until(replica, "the applier to be blocked", func() bool {
		var waits int
		replica.must(replica.db.DB.QueryRow("SELECT COUNT(*) FROM performance_schema.data_lock_waits").Scan(&waits))
		return waits > 0
	})
	var told atomic.Value
	ctx := connectors.WithWaitListener(replica.ctx, func(cause string) func() {
		told.Store(cause)
		_, _ = holder.ExecContext(replica.ctx, "ROLLBACK") // or else the fetch fails
		return func() {}
	})
	rows, err := replica.conn.Fetch(ctx, replica.describe("t"), []connectors.Key{{connectors.Int(1)}})
	if cause, _ := told.Load().(string); err != nil || len(rows) > 0 || !strings.Contains(cause, "its applier") {
		replica.Errorf("the fetch gave %v, %v, and waited for %q", rows, err, cause)
	}
}
