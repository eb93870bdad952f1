package mysql

import (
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
