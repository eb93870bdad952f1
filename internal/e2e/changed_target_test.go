package e2e

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

func (d *database) empty(table string) {
	d.t.Helper()
	statement := "TRUNCATE " + table
	if d.kind == "sqlite" {
		statement = "DELETE FROM " + table
	}
	d.change(statement, fmt.Sprintf(`{"delete": %q, "deletes": [{"q": {}, "limit": 0}]}`, table))
}

func TestAnEmptiedTargetIsLoadedAgain(t *testing.T) {
	onEveryTarget(t, func(t *testing.T, s *shell, source, target *database) {
		s.eval(copyT)
		target.empty("t")
		s.eval("wait f")
		target.expectIDs("t", 1, 2, 3)

		target.empty("t")
		poll.Until(t, "a reload that nobody waits for", func() bool { return len(target.table("t")) == 3 })

		s.eval("wait f\nstop f")
		target.empty("t")
		source.exec("INSERT INTO t VALUES (4, 0); UPDATE t SET v = 1 WHERE id < 3")
		s.eval("start f\nwait f")
		expectRows(t, target.table("t"), source.table("t"))

		s.kill("f")
		target.empty("t")
		source.exec("UPDATE t SET v = 2 WHERE id > 1")
		s.eval("start f\nwait f")
		expectRows(t, target.table("t"), source.table("t"))
	})
}

func TestAnEmptiedTargetStopsAFlowThatCannotLoad(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "sqlite", "postgres")
	source.exec(createT)
	s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t").only_cdc().save().start().wait_synced()`)
	source.exec("INSERT INTO t VALUES (1, 0), (2, 0)")
	s.eval("wait f")
	target.empty("t")
	s.fails("wait f", "Views.t", "has been emptied", "only_cdc()", "reset f")
}

func TestAnEmptiedFileIsWrittenAgainOrStopsTheFlow(t *testing.T) {
	t.Parallel()
	s, source, folder := newShell(t), newDatabase(t, "sqlite"), t.TempDir()
	source.exec(createT + "; INSERT INTO t VALUES (1, 0)")
	s.eval(declare("sqlite", "Shop", source.options) + "\n" + declare("jsonl", "Views", connectors.Options{"path": folder}) + "\n" + copyT + "\nstop f")
	expect.NoError(t, os.Truncate(filepath.Join(folder, "t.jsonl"), 0))
	source.exec("INSERT INTO t VALUES (2, 0)")
	s.fails("start f\nwait f", "reset f")
}

// outliveARestore changes the source after a backup of the target, and restores that.
func outliveARestore(t *testing.T, s *shell, source, target *database, backUp func() (restore func())) {
	restore := backUp()
	for i, around := range []struct{ before, after string }{{"wait f", "wait f"}, {"wait f\nstop f", "start f\nwait f"}} {
		source.exec("DELETE FROM t WHERE id = ?; UPDATE t SET v = v + 1 WHERE id = 3", i+1)
		source.addRow("t", 10+i, 0)
		s.eval(around.before)
		restore()
		s.eval(around.after)
		expectRows(t, target.table("t"), source.table("t"))
	}
}

func TestATargetThatIsRestoredFromADumpIsLoadedAgainOrStops(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"mysql", "postgres", "mongodb"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "sqlite", kind)
			source.exec(createT + "; INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
			s.eval(copyT)
			restore := target.dump()
			for _, command := range []string{"stop f", "wait f"} {
				source.exec("DELETE FROM t WHERE id = (SELECT min(id) FROM t); UPDATE t SET v = v + 1")
				s.eval("wait f\n" + command)
				restore()
				// A running flow may meet the table while it is dropped, and MongoDB's comes back as another.
				if _, refusal, err := s.try("-e", "start f\nwait f"); err != nil {
					if !strings.Contains(refusal, "Views") || kind != "mongodb" && command == "stop f" {
						t.Fatalf("the flow stopped with %s", refusal)
					}
					s.eval("reset f\nstart f\nwait f")
				}
				expectRows(t, target.table("t"), source.table("t"))
			}
		})
	}
}

// A restore takes its tables one by one, so the flow's reload may be over before its table's turn.
func TestATableThatIsRestoredLongAfterTheLeaseIsLoadedAgain(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"mysql", "postgres", "sqlite"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "sqlite", kind)
			source.exec(createT + "; WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM s WHERE i < 100) INSERT INTO t SELECT i, 0 FROM s")
			s.eval(`Flow("f").read_from(Source("Shop.t").initial_read_size(20)).write_to("Views.t").save().start().wait_synced()`)
			target.exec("CREATE TABLE old_t AS SELECT * FROM t; CREATE TABLE old_tap_leases AS SELECT * FROM _tap_leases")
			source.exec("DELETE FROM t WHERE id = 50; UPDATE t SET v = 1 WHERE id = 70")
			s.eval("wait f")
			target.restoreTable("_tap_leases", "old_tap_leases")
			s.eval("wait f")
			target.restoreTable("t", "old_t")
			s.eval("wait f")
			expectRows(t, target.table("t"), source.table("t"))
		})
	}
}

func (d *database) restoreTable(table, from string) {
	d.exec(fmt.Sprintf("BEGIN; DELETE FROM %s; INSERT INTO %[1]s SELECT * FROM %s; COMMIT", table, from))
}

func TestATargetWhoseLaggingStandbyIsPromotedIsLoadedAgain(t *testing.T) {
	t.Parallel()
	server := testserver.PrivatePostgres(t)
	s, source, target := newShell(t), newDatabase(t, "sqlite"), newPostgresDatabase(t, server)
	target.sql.SetMaxIdleConns(0)
	source.exec(createT + "; INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
	s.eval(declare("sqlite", "Shop", source.options) + "\n" + declare("postgres", "Views", target.options) + "\n" + copyT)
	outliveARestore(t, s, source, target, func() func() {
		restore := server.Backup(t)
		return func() {
			restore(true)
			server.Exec(t, "SELECT pg_promote()")
		}
	})
}

// Such an account can keep no lease, and a restore of one table leaves a lease as it is.
func TestAnAccountWithOnlyItsTableNoticesThatItHasChanged(t *testing.T) {
	t.Parallel()
	for kind, grant := range map[string]string{
		"postgres": "CREATE ROLE %[1]s LOGIN PASSWORD '%[2]s'; GRANT SELECT, INSERT, UPDATE, DELETE ON t TO %[1]s",
		"mysql":    "CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT SELECT, INSERT, UPDATE, DELETE ON t TO %[1]s",
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := newShell(t), newDatabase(t, "sqlite"), newDatabase(t, kind)
			account := maps.Clone(target.options)
			account["username"], account["password"] = "u"+strings.ToLower(rand.Text()), accountPassword
			target.exec(createT + "; " + fmt.Sprintf(grant, account["username"], accountPassword))
			source.exec(createT + "; INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
			s.eval(declare("sqlite", "Shop", source.options) + "\n" + declare(kind, "Views", account) +
				"\n" + `Flow("f").read_from("Shop.t").write_to(Sink("Views.t").clean_data()).save().start().wait_synced()`)
			if log := s.eval("logs f"); !strings.Contains(log, "no lease") {
				t.Fatalf("the account has kept a lease:\n%s", log)
			}
			target.empty("t")
			s.eval("wait f")
			target.expectIDs("t", 1, 2, 3)
			outliveARestore(t, s, source, target, func() func() {
				target.exec("CREATE TABLE backup AS SELECT * FROM t")
				return func() { target.restoreTable("t", "backup") }
			})
		})
	}
}
