package mysql

import (
	"slices"
	"strings"
	"testing"

	"tap/connectors"
)

func TestPartialImagesAreCompleted(t *testing.T) {
	for _, setting := range []string{"binlog_row_image = MINIMAL", "binlog_row_image = NOBLOB", "binlog_row_value_options = PARTIAL_JSON"} {
		t.Run(setting, func(t *testing.T) {
			if tested().mariaDB && strings.HasSuffix(setting, "JSON") {
				t.Skip("MariaDB logs JSON whole")
			}
			f := newFixture(t, `CREATE TABLE t (id INT PRIMARY KEY, n INT DEFAULT 7, note TEXT, doc JSON);
				INSERT INTO t VALUES (1, 1, 'kept', '{"a": 1, "b": 2, "padding": "long enough for a patch to be the shorter"}'), (2, 2, 'moves', NULL)`)
			log := f.follow("t")
			f.exec("SET " + setting + `; UPDATE t SET doc = JSON_SET(doc, '$.a', 3, '$.b', 4) WHERE id = 1;
				UPDATE t SET n = 5, doc = JSON_SET(doc, '$.a', 3) WHERE id = 1`)
			f.must(log.CatchUp())
			f.expect(log.Changes[1].Row, `{"id":1,"n":5,"note":"kept","doc":{"a":3,"b":4,"padding":"long enough for a patch to be the shorter"}}`)
			f.expect(log.Changes[0].Row.Get("doc").Object().Get("b"), "4")
			if slices.Contains(log.Changes[0].Unchanged, "doc") {
				t.Error("a document that was patched is said to be unchanged")
			}
			log.Told = nil
			f.exec("SET " + setting + "; UPDATE t SET id = 3 WHERE id = 2; INSERT INTO t (id) VALUES (4); DELETE FROM t WHERE id = 1")
			log.Expect("delete [2]", `insert {"id":3,"n":2,"note":"moves","doc":null}`, `insert {"id":4,"n":7,"note":null,"doc":null}`, "delete [1]")
		})
	}
}

const twoColumns = "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t VALUES (1, 10, 20)"

func TestAPartialRowThatHasGoneIsADelete(t *testing.T) {
	f := newFixture(t, twoColumns)
	log := f.follow("t")
	f.exec("SET binlog_row_image = MINIMAL; UPDATE t SET a = 11; DELETE FROM t")
	log.Expect("delete [1]", "delete [1]")
	f.expect(log.Rereads(), "reread logged")
}

func TestOnlyWhatTheLogLacksIsReadAgain(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT DEFAULT 7, note TEXT); INSERT INTO t VALUES (1, 0, 0, 'x'), (2, 0, 0, 'y')`)
	log := f.follow("t")
	f.exec(`SET binlog_row_image = MINIMAL; UPDATE t SET a = 1 WHERE id = 1; UPDATE t SET a = 2, b = 2, note = 'x' WHERE id = 1;
		UPDATE t SET id = 3 WHERE id = 2; INSERT INTO t (id) VALUES (4); SET binlog_row_image = NOBLOB; UPDATE t SET a = 3 WHERE id = 1`)
	log.ReachReadAt()
	log.Expect(`update {"id":1,"a":1,"b":2,"note":"x"}`, `update {"id":1,"a":2,"b":2,"note":"x"}`,
		"delete [2]", `insert {"id":3,"a":0,"b":0,"note":"y"}`, `insert {"id":4,"a":null,"b":7,"note":null}`, `update {"id":1,"a":3,"b":2,"note":"x"}`)
	f.expect(log.Rereads(), tested().either("b+note logged logged reread reread note", "reread logged logged reread reread reread"))
}

func TestUnchangedNeverNamesAColumnThatTheServerSet(t *testing.T) {
	for _, image := range []string{"MINIMAL", "NOBLOB"} {
		f := newFixture(t, `CREATE TABLE t (id INT PRIMARY KEY, a INT, kept TEXT, v TEXT AS (a + 1) VIRTUAL, s TEXT AS (a + 2) STORED, vv TEXT AS (CONCAT(v, s)) VIRTUAL,
				echo TEXT, stamp DATETIME(6) ON UPDATE NOW(6));
			CREATE TRIGGER echo BEFORE UPDATE ON t FOR EACH ROW SET NEW.echo = NEW.a; INSERT INTO t (id, a, kept) VALUES (1, 0, 'x')`)
		log := f.follow("t")
		row := func() connectors.Record { return f.scanFrom(log.Tables[0].Table, nil, 1)[0] }
		for _, write := range []string{"UPDATE t SET a = 1", "INSERT INTO t (id) VALUES (1) ON DUPLICATE KEY UPDATE a = 2", "REPLACE INTO t (id, a) VALUES (1, 3)"} {
			before := row()
			f.exec("SET binlog_row_image = " + image + "; " + write)
			f.must(log.CatchUp())
			change := log.Changes[len(log.Changes)-1]
			f.expect(change.Row, row().String())
			for _, name := range change.Unchanged {
				if !before.Get(name).Equal(change.Row.Get(name)) {
					t.Errorf("%s: %s is said to leave %s alone", image, write, name)
				}
			}
		}
	}
}

func TestAValueThatOnlyAQueryGivesIsUnchangedUntilItIsSet(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, a INT, e ENUM('a','b') CHARSET binary); INSERT INTO t VALUES (1, 0, 'a')")
	log := f.follow("t")
	f.exec("UPDATE t SET a = 1; UPDATE t SET e = 'b'")
	f.must(log.CatchUp())
	f.expect(log.Rereads(), "e reread")
}

func TestAReaderOfEveryVersionIsWarnedOfRereads(t *testing.T) {
	f := newFixture(t, twoColumns+`; CREATE TABLE child (id INT PRIMARY KEY, e ENUM('?'), at TIMESTAMP NULL, day DATE AS (DATE(at)) VIRTUAL,
		CONSTRAINT owner FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)`)
	request := connectors.LogRequest{Tables: []connectors.LogTable{{Table: f.describe("t")}, {Table: f.describe("child")}}}
	f.expect(f.conn.CheckLog(f.ctx, request).Warnings, "[]")
	request.EveryVersion = true
	warnings := f.conn.CheckLog(f.ctx, request).Warnings
	f.expect(len(warnings), "3")
	for _, cause := range []string{"child: the server does not describe some labels", "child: a virtual column", "the foreign key owner"} {
		if !strings.Contains(strings.Join(warnings, "\n"), cause) {
			t.Errorf("no warning says %q: %q", cause, warnings)
		}
	}
}

func TestAnUpdateHasItsOldRowWhereTheLogDoes(t *testing.T) {
	f := newFixture(t, twoColumns)
	log := f.follow("t")
	log.Tables[0].Updated = true
	f.exec("UPDATE t SET a = 11; SET binlog_row_image = MINIMAL; UPDATE t SET a = 12")
	log.readChanges(2)
	f.expect([]connectors.Record{log.Changes[0].Before, log.Changes[1].Before}, `[{"id":1,"a":10,"b":20} {}]`)
}

func TestAPartialRowOfAnOlderSchemaBringsARefresh(t *testing.T) {
	f := newFixture(t, twoColumns)
	log := f.follow("t")
	f.exec("SET binlog_row_image = MINIMAL; UPDATE t SET a = 11; ALTER TABLE t RENAME COLUMN b TO c")
	f.must(log.CatchUp())
	if told := log.Told; len(told) == 1 { // the two may come in one batch
		f.expect(told, "[columns b>c refresh]")
	} else {
		f.expect(told, "[refresh columns b>c]")
	}
}

func TestAPartialOldRowStopsAFlowThatNeedsIt(t *testing.T) {
	f := newFixture(t, twoColumns)
	log := f.follow("t")
	log.Tables[0].Before = true
	f.exec("SET binlog_row_image = MINIMAL; UPDATE t SET a = 11")
	f.expectRefusal(log.CatchUp(), "enablePreImage", "binlog_row_image")
}

func TestADeclaredKeyIdentifiesLoggedRows(t *testing.T) {
	f := newFixture(t, twoColumns+", (2, 5, 0)")
	log := f.follow("t")
	log.Tables[0].Table.Key, log.Tables[0].Table.KeyDeclared = []string{"a"}, true
	f.expect(columnOf(f.scanFrom(log.Tables[0].Table, nil, 1), "a"), "[5 10]")
	f.exec("UPDATE t SET a = 11 WHERE id = 1; UPDATE t SET id = 3 WHERE id = 2; ALTER TABLE t RENAME COLUMN a TO k; DELETE FROM t WHERE id = 1")
	log.Expect("delete [10]", `insert {"id":1,"a":11,"b":20}`, `update {"id":3,"a":5,"b":0}`, "columns a>k refresh", "delete [11]")
	f.exec("SET binlog_row_image = MINIMAL; DELETE FROM t")
	log.Expect("refresh")
}

func TestAnUpdateNamesWhatItChanged(t *testing.T) {
	f := newFixture(t, twoColumns)
	log := f.follow("t")
	log.Tables[0] = connectors.LogTable{Table: log.Tables[0].Table, Changed: true}
	f.exec("UPDATE t SET a = 10, b = NULL; SET binlog_row_image = MINIMAL; UPDATE t SET a = 1")
	log.readChanges(2)
	f.expect(log.Changes[0].Changed, "[b]")
	if log.Changes[1].Changed != nil {
		t.Errorf("a row that was read again may have changed anywhere, not only in %q", log.Changes[1].Changed)
	}
}
