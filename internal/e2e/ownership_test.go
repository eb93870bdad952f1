package e2e

import (
	"fmt"
	"strings"
	"testing"

	"tap/internal/poll"
)

const (
	createT = "CREATE TABLE t (id INT PRIMARY KEY, v INT)"
	copyT   = `Flow("f").read_from("Shop.t").write_to("Views.t").save().start().wait_synced()`
)

// onEveryTarget runs a test with the rows 1 to 3 in a SQLite table Shop.t, each with v = 0.
func onEveryTarget(t *testing.T, test func(t *testing.T, s *shell, source, target *database)) {
	t.Parallel()
	for _, kind := range []string{"mysql", "postgres", "mongodb", "sqlite"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "sqlite", kind)
			source.exec(createT + "; INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
			test(t, s, source, target)
		})
	}
}

// addRow inserts a row as an application would.
func (d *database) addRow(table string, id, v int) {
	d.t.Helper()
	d.change(fmt.Sprintf("INSERT INTO %s (id, v) VALUES (%d, %d)", table, id, v),
		fmt.Sprintf(`{"insert": %q, "documents": [{"id": %d, "v": %d}]}`, table, id, v))
}

func (d *database) expectIDs(table string, ids ...int) {
	d.t.Helper()
	var got, want []row
	for _, r := range d.table(table) {
		got = append(got, row{"id": r["id"]})
	}
	for _, id := range ids {
		want = append(want, row{"id": plain(id)})
	}
	expectRows(d.t, got, want)
}

func TestAnApplicationsTableThatWasEmptyKeepsItsRows(t *testing.T) {
	onEveryTarget(t, func(_ *testing.T, s *shell, source, target *database) {
		target.change(createT, `{"create": "t"}`)
		s.eval(copyT)
		target.addRow("t", 500, 1)
		s.eval("stop f\nreset f")
		source.exec("DELETE FROM t WHERE id = 1")
		s.eval("start f\nwait f")
		target.expectIDs("t", 2, 3, 500)

		source.exec("DROP TABLE t; " + createT + "; INSERT INTO t VALUES (4, 0)")
		s.eval("wait f")
		target.expectIDs("t", 4, 500)
	})
}

func TestAnApplicationsColumnKeepsItsValues(t *testing.T) {
	onEveryTarget(t, func(_ *testing.T, s *shell, source, target *database) {
		s.eval(copyT)
		target.change("ALTER TABLE t ADD note VARCHAR(9); UPDATE t SET note = 'mine'",
			`{"update": "t", "updates": [{"q": {}, "u": {"$set": {"note": "mine"}}, "multi": true}]}`)
		const want = `[{"id": 1, "v": 5, "note": "mine"}, {"id": 2, "v": 5, "note": "mine"}]`
		source.exec("UPDATE t SET v = 5; DELETE FROM t WHERE id = 3")
		s.eval("wait f")
		target.expect("t", want)
		s.eval("stop f\nreset f\nstart f\nwait f\nverify f --repair")
		target.expect("t", want)
	})
}

func TestAFlowThatIsMadeAgainTakesItsTableBack(t *testing.T) {
	onEveryTarget(t, func(_ *testing.T, s *shell, source, target *database) {
		s.eval(copyT + "\ndelete f -y")
		source.exec("DELETE FROM t WHERE id = 1; CREATE TABLE u (id INT PRIMARY KEY, v INT); INSERT INTO u VALUES (7, 0)")
		s.eval(copyT + "\ndelete f -y")
		target.expectIDs("t", 2, 3)

		const another = `Flow("g").read_from("Shop.u").write_to(%s).save().start().wait_synced()`
		s.fails(fmt.Sprintf(another, `"Views.t"`), `the deleted flow "f"`, "clean_data()", "shared=True")
		s.eval(fmt.Sprintf(another, `"Views.t", shared=True`))
		target.expectIDs("t", 2, 3, 7)
	})
}

func TestATableThatBecomesSharedLosesTheRowsThatAreNoLongerProduced(t *testing.T) {
	const second = `Flow("g").read_from("Shop.u").write_to("Views.t").save().start().wait_synced()`
	onEveryTarget(t, func(_ *testing.T, s *shell, source, target *database) {
		source.exec("CREATE TABLE u (id INT PRIMARY KEY, v INT); INSERT INTO u VALUES (7, 0)")
		s.eval(copyT + "\nstop f\nreset f")
		source.exec("DELETE FROM t WHERE id = 1")
		s.eval(second + "\nstart f\nwait f")
		target.expectIDs("t", 2, 3, 7)

		source.exec("CREATE TABLE shadow (id INT PRIMARY KEY, v INT); INSERT INTO shadow VALUES (3, 1), (4, 1); DROP TABLE t; ALTER TABLE shadow RENAME TO t")
		s.eval("wait f")
		target.expectIDs("t", 3, 4, 7)
	})
}

func TestASecondFlowSharesATableInTheMiddleOfItsReload(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mysql", "postgres")
	source.exec(createT + "; CREATE TABLE u LIKE t; INSERT INTO u VALUES (7000, 0); INSERT INTO t WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM s WHERE i < 40) SELECT i, 0 FROM s")
	s.eval(`Flow("f").read_from(Source("Shop.t").initial_read_size(1)).write_to(Sink("Views.t").set_write_wait(100)).save().start().wait_synced()`)
	source.exec("CREATE TABLE shadow LIKE t; INSERT INTO shadow SELECT id, 1 FROM t WHERE id < 40; RENAME TABLE t TO old, shadow TO t")
	poll.Until(t, "the reload to begin", func() bool { return len(target.query("SELECT 1 FROM t WHERE v = 1")) > 0 })
	s.eval(`Flow("g").read_from("Shop.u").write_to("Views.t").save().start().wait_synced()` + "\nwait f")
	expectRows(t, target.table("t"), source.query("SELECT * FROM t UNION ALL SELECT * FROM u"))
}

func TestATableThatAPatternFindsLaterIsShared(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mysql", "postgres")
	source.exec(createT + "; INSERT INTO t VALUES (1, 0), (2, 0); CREATE TABLE found_early LIKE t")
	s.eval(`Flow("all").read_from(Source("Shop", table_re="found_.*")).write_to("Views").save().start().wait_synced()
Flow("f").read_from("Shop.t").write_to("Views.found_late").save().start().wait_synced()`)
	source.exec("CREATE TABLE found_late LIKE t; INSERT INTO found_late VALUES (7, 0), (8, 0)")
	s.eval("wait all\nstop f\nreset f")
	source.exec("DELETE FROM t WHERE id = 1; TRUNCATE found_late; INSERT INTO found_late VALUES (8, 0)")
	s.eval("start f\nwait f\nwait all")
	target.expectIDs("found_late", 2, 8)
}

func TestATablesCommentIsItsOwners(t *testing.T) {
	t.Parallel()
	for kind, statements := range map[string][2]string{
		"postgres": {"COMMENT ON TABLE t IS 'ours'", "SELECT obj_description('t'::regclass) AS comment"},
		"mysql":    {"ALTER TABLE t COMMENT = 'ours'", "SELECT table_comment AS comment FROM information_schema.tables WHERE table_schema = database() AND table_name = 't'"},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "sqlite", kind)
			source.exec(createT + "; INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
			s.eval(copyT + "\nstop f")
			target.exec(statements[0])
			source.exec("DELETE FROM t WHERE id = 1")
			s.eval("start f\nwait f\nstop f\nreset f")
			source.exec("DELETE FROM t WHERE id = 2")
			s.eval("start f\nwait f")
			target.expectIDs("t", 3)
			expectRows(t, target.query(statements[1]), []row{{"comment": "ours"}})
			if log := s.eval("logs f -n 99"); strings.Contains(log, "shared") {
				t.Errorf("the flow no longer owns its table:\n%s", log)
			}
		})
	}
}

func TestATableThatCannotBeDroppedCostsNoProgress(t *testing.T) {
	t.Parallel()
	for kind, dependent := range map[string]string{
		"postgres": "CREATE VIEW report AS SELECT * FROM t",
		"mysql":    "CREATE TABLE report (id BIGINT PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id))",
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "sqlite", kind)
			const flow = `Flow("f").read_from("Shop.t").write_to(Sink("Views.t").clean_table())`
			source.exec(createT + "; INSERT INTO t VALUES (1, 0)")
			s.eval(flow + ".save().start().wait_synced()\nstop f")
			target.exec(dependent)
			s.fails("reset f", "report", "clean_data()")
			s.fails(flow+".save(reset=True)", "report", "clean_data()")
			source.exec("INSERT INTO t VALUES (2, 0)")
			s.eval("start f\nwait f")
			target.expectIDs("t", 1, 2)
		})
	}
}

func TestTooManyFieldNamesStopAFlowThatSharesItsCollection(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mongodb", "mongodb")
	source.command(`{"insert": "t", "documents": [{"_id": 1, "v": 1}]}`)
	s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t", shared=True).save().start().wait_synced()`)
	var fields strings.Builder
	for n := range 2000 {
		fmt.Fprintf(&fields, `, "f%d": 1`, n)
	}
	source.command(`{"insert": "t", "documents": [{"_id": 2` + fields.String() + `}]}`)
	s.fails("wait f", "more than 2000 names", "clean_data()")
	s.fails("start f\nwait f", "more than 2000 names")
	target.expect("t", `[{"v": 1}]`)
}
