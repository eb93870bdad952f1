package sqlite_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"tap/connectors"
)

func TestLogFollowsReplacesAndKeyChangesInEveryKindOfTable(t *testing.T) {
	for name, schema := range map[string]string{
		"rowid key":        "(id INTEGER PRIMARY KEY, a, b UNIQUE)",
		"without rowid":    "(id, a, b, PRIMARY KEY (a DESC, id), UNIQUE (b)) WITHOUT ROWID",
		"nocase key":       "(id, a TEXT COLLATE NOCASE PRIMARY KEY, b)",
		"nocase index":     "(id, a TEXT, b, PRIMARY KEY (a COLLATE NOCASE))",
		"binary index":     "(id, a TEXT COLLATE NOCASE, b, PRIMARY KEY (a COLLATE BINARY))",
		"unique as key":    "(id NOT NULL UNIQUE, a, b UNIQUE)",
		"expression index": "(id INTEGER PRIMARY KEY, a, b); CREATE UNIQUE INDEX i ON t (lower([a]) DESC, /* , */ b % 2)",
		"partial index":    "(id INTEGER PRIMARY KEY, a, b); CREATE UNIQUE INDEX i ON t (a) WHERE t.b > 1 OR id = 0 -- note",
		"generated column": "(id INTEGER PRIMARY KEY, a, b, g AS (lower(a) || (b % 2)) UNIQUE)",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFile(t, "CREATE TABLE t "+schema)
			r := f.follow("c", f.describe("t"))
			random := rand.New(rand.NewPCG(1, 2))
			for range 25 {
				for range 1 + random.IntN(3) {
					id, a, b := random.IntN(5), "aAbBc"[random.IntN(5)], random.IntN(5)
					f.exec([]string{
						fmt.Sprintf("REPLACE INTO t (id, a, b) VALUES (%d, '%c', %d)", id, a, b),
						fmt.Sprintf("INSERT OR IGNORE INTO t (id, a, b) VALUES (%d, '%c', %d)", id, a, b),
						fmt.Sprintf("UPDATE OR REPLACE t SET a = '%c' WHERE id = %d", a, id),
						fmt.Sprintf("UPDATE OR REPLACE t SET b = %d WHERE id = %d", b, id),
						fmt.Sprintf("UPDATE OR REPLACE t SET id = %d WHERE b = %d", id, b),
						fmt.Sprintf("DELETE FROM t WHERE id = %d AND b > 2", id),
					}[random.IntN(6)])
				}
				r.catchUp()
				r.expectRows("SELECT json_array(" + strings.Join(connectors.ColumnNames(r.table.Columns), ", ") + ") FROM t")
				if r.altered != nil || t.Failed() {
					t.Fatalf("altered: %v", r.altered)
				}
			}
		})
	}
}

func TestLogSeesAReplaceByRowidAndADeleteOfEverything(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id TEXT PRIMARY KEY)", "INSERT INTO t VALUES ('a'), ('b'), (NULL)")
	r := f.follow("c", f.describe("t"))
	for _, statement := range []string{"REPLACE INTO t (rowid, id) VALUES (1, 'c')", "UPDATE t SET id = 'd' WHERE id IS NULL", "DELETE FROM t"} {
		f.exec(statement)
		r.catchUp()
		r.expectRows("SELECT json_array(id) FROM t")
	}
}

func TestLogFollowsADeclaredKeyWithTwins(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (code, n)", "INSERT INTO t VALUES ('b', 1), ('a', 2)")
	table := f.describe("t")
	table.Key, table.KeyDeclared = []string{"code"}, true
	findings := f.conn.CheckLog(t.Context(), connectors.LogRequest{Tables: []connectors.LogTable{{Table: table}}})
	if findings.Err() != nil || len(findings.Warnings) != 1 {
		t.Errorf("findings = %v, want a warning about the index", findings)
	}
	r := f.follow("c", table)
	f.exec("INSERT INTO t VALUES ('a', 3)", "DELETE FROM t WHERE n = 3", "ALTER TABLE t RENAME code TO sku")
	r.catchUp()
	f.exec("UPDATE t SET sku = 'c' WHERE n = 1")
	r.catchUp()
	r.expectRows("SELECT json_array(sku, n) FROM t")
}

func TestLogReportsDDL(t *testing.T) {
	const rebuild = "CREATE TABLE n (id TEXT PRIMARY KEY, a); INSERT INTO n SELECT 'k' || id, a FROM t; "
	for ddl, want := range map[string]string{
		"ALTER TABLE t ADD c":                                            "[id a b c] map[]",
		"ALTER TABLE t ADD c DEFAULT 5":                                  "[id a b c] map[] refresh",
		"ALTER TABLE t DROP a":                                           "[id b] map[]",
		"ALTER TABLE t RENAME b TO \"on\"":                               "[id a on] map[b:on]",
		"ALTER TABLE t DROP b; ALTER TABLE t ADD c":                      "[id a c] map[]",
		"ALTER TABLE t DROP a; ALTER TABLE t ADD a":                      "[id b a] map[] refresh",
		"ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO a":              "[id a] map[] refresh",
		"ALTER TABLE t RENAME id TO k; ALTER TABLE t ADD id":             "[k a b id] map[id:k]",
		"CREATE UNIQUE INDEX i ON t (a)":                                 "[id a b] map[] refresh",
		"DROP TRIGGER _tap_v1_c_update_t":                                "[id a b] map[] refresh truncated",
		rebuild + "DROP TABLE t; ALTER TABLE n RENAME TO t":              "[id a] map[] refresh truncated",
		rebuild + "ALTER TABLE t RENAME TO o; ALTER TABLE n RENAME TO t": "[id a] map[] refresh truncated",
		"VACUUM; CREATE INDEX i ON t (a); CREATE TABLE other (x)":        "",
	} {
		t.Run(ddl, func(t *testing.T) {
			f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, a, b)", "INSERT INTO t VALUES (1, 'x', 'y')")
			r := f.follow("c", f.describe("t"))
			r.stop()
			f.exec("UPDATE t SET a = 'z'", ddl)
			// The second round is a consumer that crashed before it saved its position.
			at, table := r.at, r.table
			for range 2 {
				r.at, r.table = at, table
				f.must(r.start())
				r.catchUp()
				if describeChanges(r.altered) != want {
					t.Errorf("altered = %s, want %s", describeChanges(r.altered), want)
				}
				r.stop()
			}
			f.must(r.start())
			f.exec("INSERT INTO t (" + r.table.Key[0] + ") VALUES (7)")
			r.catchUp()
			if r.altered != nil {
				t.Errorf("altered again: %s", describeChanges(r.altered))
			}
			r.expectRows(`SELECT json_array("` + strings.Join(connectors.ColumnNames(r.table.Columns), `", "`) + `") FROM t`)
		})
	}
}

func describeChanges(changes []connectors.TableChange) (text string) {
	for _, change := range changes {
		text += fmt.Sprint(connectors.ColumnNames(change.Table.Columns), change.Renamed)
		for i, set := range []bool{change.Refresh, change.Truncated, change.Dropped} {
			if set {
				text += []string{" refresh", " truncated", " dropped"}[i]
			}
		}
	}
	return text
}

func TestLogKeepsRowsOfADroppedTableAndFollowsItsSuccessor(t *testing.T) {
	const create = "CREATE TABLE t (id INTEGER PRIMARY KEY, n)"
	f := newFile(t, create, "INSERT INTO t VALUES (1, 1)")
	r := f.follow("c", f.describe("t"))
	f.exec("UPDATE t SET n = 2", "DROP TABLE t")
	r.catchUp()
	if describeChanges(r.altered) != "[] map[] dropped" || len(r.rows) != 1 {
		t.Errorf("altered = %s, rows = %v", describeChanges(r.altered), r.rows)
	}
	r.stop()
	f.must(r.start())
	f.exec(create, "INSERT INTO t VALUES (2, 2)")
	r.catchUp()
	f.exec("INSERT INTO t VALUES (3, 3)")
	r.catchUp()
	r.expectRows("SELECT json_array(id, n) FROM t")
}

func TestLogReportsDDLBetweenDescribeAndCapture(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
	stale := f.describe("t")
	f.exec("ALTER TABLE t ADD a")
	r := &replica{f: f, consumer: "c", table: stale}
	var err error
	r.at, err = f.conn.Capture(t.Context(), "c", []connectors.Table{stale})
	f.must(err)
	f.must(r.start())
	defer r.stop()
	batch, err := r.log.Read(t.Context(), 10)
	if got := describeChanges(batch.Altered); err != nil || got != "[id a] map[] refresh" {
		t.Errorf("altered = %s, %v", got, err)
	}
}

func TestConsumersPruneAndLeaveIndependently(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, u UNIQUE)")
	fast, slow := f.follow("a", f.describe("t")), f.follow("a1", f.describe("t"))
	f.exec("INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
	fast.catchUp()
	f.must(fast.log.Ack(t.Context(), fast.at))
	f.expect("SELECT count(*) FROM _tap_v1_a_changes", "1")
	if head, err := fast.log.Head(t.Context()); err != nil || !fast.log.Covers(fast.at, head) {
		t.Errorf("pruning moved the head to %s, %v", head, err)
	}
	if tables, err := f.conn.Tables(t.Context()); err != nil || fmt.Sprint(tables) != "[t]" {
		t.Errorf("Tables = %v, %v", tables, err)
	}
	f.must(f.conn.Release(t.Context(), "a"))
	f.exec("DELETE FROM t WHERE id = 2")
	slow.catchUp()
	slow.expectRows("SELECT json_array(id, u) FROM t")
	_, err := fast.log.Read(t.Context(), 1)
	f.expectError(err, "reset")
	f.must(f.conn.Release(t.Context(), "a1"))
	f.expect("SELECT name FROM sqlite_schema WHERE sql IS NOT NULL", "t")
}

func TestAckDoesNotFailWhileTheApplicationWrites(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
	r := f.follow("c", f.describe("t"))
	f.exec("INSERT INTO t VALUES (1), (2)")
	r.catchUp()
	tx, err := f.db.BeginTx(t.Context(), nil)
	f.must(err)
	_, err = tx.ExecContext(t.Context(), "INSERT INTO t VALUES (3)")
	f.must(err)
	f.must(r.log.Ack(t.Context(), r.at))
	f.must(tx.Rollback())
	f.must(r.log.Ack(t.Context(), r.at))
	f.expect("SELECT count(*) FROM _tap_v1_c_changes", "1")
}

func TestLogAsksForAResetInARestoredFile(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
	r := f.follow("c", f.describe("t"))
	backup := f.path + ".backup"
	f.exec("VACUUM INTO '"+backup+"'", "INSERT INTO t VALUES (1)")
	r.catchUp()
	// The copy goes on to have more changes than the original had.
	restored := openFile(t, backup)
	restored.exec("INSERT INTO t VALUES (2), (3)")
	f.must(os.Rename(backup, f.path))
	if _, err := r.log.Read(context.Background(), 1); !connectors.IsTransient(err) {
		t.Errorf("Read = %v, want a transient error, which leads to a new connection", err)
	}
	r.stop()
	f.conn = f.connect(nil)
	f.expectError(r.start(), "restored", "reset")
}

func TestTriggersGoWhenTheirTableIsDropped(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
	r := f.follow("c", f.describe("t"))
	r.catchUp()
	f.exec("DROP TABLE _tap_v1_c_changes")
	_, err := r.log.Read(t.Context(), 1)
	f.expectError(err, "reset")
	f.expect("SELECT name FROM sqlite_schema", "t")
	f.exec("INSERT INTO t VALUES (1)")
}

func TestLogBoundsABatchOfLargeRows(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, v BLOB)")
	r := f.follow("c", f.describe("t"))
	f.exec(fmt.Sprintf("INSERT INTO t (v) VALUES (zeroblob(%d)), (zeroblob(%[1]d)), (NULL)", connectors.MaxBatchBytes*2/3))
	if batch, err := r.log.Read(t.Context(), 100); err != nil || len(batch.Changes) != 2 {
		t.Errorf("the batch has %d changes, %v", len(batch.Changes), err)
	}
}

func TestCheckLogRefusesWhatTriggersCannotGive(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY)", "CREATE TABLE bare (x)", "CREATE VIEW v AS SELECT * FROM t")
	findings := f.conn.CheckLog(t.Context(), connectors.LogRequest{Consumer: "c", Tables: []connectors.LogTable{
		{Table: f.describe("t"), Before: true, Changed: true}, {Table: f.describe("v")},
	}})
	f.expectError(findings.Err(), "enablePreImage", "disable_filling_modified_data", "v is a view")
	f.expect("SELECT count(*) FROM sqlite_schema", "3")
}

func TestAFileCapturedWithNoSealGetsOneAndIsNotReloaded(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
	r := f.follow("c", f.describe("t"))
	r.stop()
	const seal = "_tap_v1_c_seal"
	f.exec("DROP TRIGGER "+seal, "INSERT INTO t VALUES (1)")
	f.must(r.start())
	f.exec("VACUUM", "INSERT INTO t VALUES (2)")
	r.catchUp()
	if r.altered != nil {
		t.Errorf("altered = %s", describeChanges(r.altered))
	}
	r.expectRows("SELECT json_array(id) FROM t")
	f.exec("DROP TRIGGER " + seal)
}
