package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
)

// A row follows each statement, to show that the followed schema decodes it.
func TestFollowsDDL(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, note VARCHAR(9), doc JSON) CHARSET latin1")
	log := f.follow("t")
	for i, c := range readCases(t, "alter.txt") {
		f.exec(c[0])
		f.must(log.CatchUp())
		f.expect(c[0]+": "+cmp.Or(strings.Join(log.Told, "; "), "nothing"), c[0]+": "+c[1])
		log.Stop()
		if c[1] != "dropped" {
			if followed, described := log.Tables[0].Table, f.describe("t"); !followed.Equal(described) {
				t.Fatalf("after %s the schema is\n%+v\nnot\n%+v", c[0], followed, described)
			}
			f.exec(fmt.Sprintf("INSERT INTO t (id) VALUES (%d)", i+1))
			log.Told = nil
			f.must(log.CatchUp())
			rows := f.scan("t")
			f.expect(log.Told, fmt.Sprintf("[insert %v]", rows[len(rows)-1]))
		}
		log.Told = nil
	}
}

func TestOldEventsKeepTheirOwnSchema(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)")
	log := f.follow("t")
	f.exec(`INSERT INTO t VALUES (1, 10, 20); ALTER TABLE t MODIFY b INT AFTER id; INSERT INTO t VALUES (2, 21, 11);
		SET sql_mode = 'ANSI_QUOTES'; ALTER TABLE "t" DROP "a"; INSERT INTO t VALUES (3, 22)`)
	log.Expect(`insert {"id":1,"a":10,"b":20}`, "columns", `insert {"id":2,"b":21,"a":11}`, "columns", `insert {"id":3,"b":22}`)
}

func TestDDLIsReadInItsClientsCharacterSet(t *testing.T) {
	f := newFixture(t, twoColumns)
	log := f.follow("t")
	_, err := f.session().ExecContext(f.ctx, "SET NAMES latin1; ALTER TABLE t RENAME COLUMN a TO `\xe9`")
	f.must(err)
	log.Expect("columns a>é")
}

func TestATableSwappedInByRenameIsFollowed(t *testing.T) {
	f := newFixture(t, twoColumns+"; CREATE TABLE shadow (id INT PRIMARY KEY, extra INT)")
	log := f.follow("t")
	f.exec("DELETE FROM t; RENAME TABLE t TO old, shadow TO t; INSERT INTO t VALUES (2, 2); DROP TABLE old; ALTER TABLE t ADD more INT")
	for !slices.Contains(log.Told, "columns refresh") {
		f.must(log.Read(10))
	}
	log.Stop() // the events that the refresh stands in for are still ahead
	f.exec("INSERT INTO t VALUES (3, 3, 3)")
	log.Expect("delete [1]", "columns refresh", `insert {"id":3,"extra":3,"more":3}`)
}

func TestALogAsksAgainWhatItsPredecessorFailedToFindOut(t *testing.T) {
	f := newFixture(t, twoColumns)
	start := f.follow("t")
	request := connectors.LogRequest{Tables: start.Tables, From: start.Position}
	first, err := f.conn.OpenLog(f.ctx, request)
	f.must(err)
	cancelled, cancel := context.WithCancel(f.ctx)
	cancel()
	if log := first.(*changeLog); log.compare(cancelled, log.active("t")) == nil {
		t.Fatal("a cancelled comparison succeeded")
	}
	f.must(first.Close())

	request.Succeeds = first
	second, err := f.conn.OpenLog(f.ctx, request)
	f.must(err)
	f.expect(second.(*changeLog).active("t").engine, "innodb")
	f.must(second.Close())
}

func TestUnloggedDDLIsNoticed(t *testing.T) {
	for _, alter := range []string{"MODIFY a INT UNSIGNED", "MODIFY s CHAR(3) CHARSET latin1", "ADD c INT"} {
		f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, a INT, s CHAR(3))")
		log := f.follow("t")
		log.Expect()
		f.exec("SET sql_log_bin = 0; ALTER TABLE t " + alter + "; SET sql_log_bin = 1; INSERT INTO t (id) VALUES (1)")
		f.must(log.CatchUp())
		// MariaDB logs no signs or character sets, so a row may come before the refresh that mends it.
		if tested().mariaDB && len(log.Told) == 2 {
			log.Told = log.Told[1:]
		}
		log.Expect("columns refresh")
	}
}

func TestASchemaThatTheLogDoesNotExplainIsReplaced(t *testing.T) {
	f := newFixture(t, twoColumns)
	log := f.follow("t")
	f.exec("SET sql_log_bin = 0; ALTER TABLE t RENAME COLUMN a TO c; SET sql_log_bin = 1; CREATE TABLE other (id INT)")
	log.Expect("columns refresh")
}

func TestLosingTheKeyStopsTheLog(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT NOT NULL, UNIQUE KEY only_key (id))")
	log := f.follow("t")
	f.exec("DROP INDEX only_key ON t")
	for len(log.Told) == 0 {
		f.must(log.Read(10))
	}
	log.Expect("columns refresh")
	f.exec("INSERT INTO t VALUES (1)")
	f.expectRefusal(log.CatchUp(), "no primary key")
}

func TestDDLInAnotherDatabaseIsIgnored(t *testing.T) {
	f, other := newFixture(t, twoColumns), newFixture(t, twoColumns)
	log := f.follow("t")
	other.exec("ALTER TABLE t DROP a; INSERT INTO t VALUES (2, 2); ALTER TABLE " + f.db.Name + ".t DROP b")
	f.exec("DROP DATABASE " + other.db.Name)
	log.Expect("columns")
	f.expect(connectors.ColumnNames(log.Tables[0].Table.Columns), "[id a]")
	f.exec("DROP DATABASE " + f.db.Name)
	log.Expect("dropped")
}
