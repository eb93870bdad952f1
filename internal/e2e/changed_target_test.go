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

func TestATargetThatIsRestoredFromADumpIsLoadedAgain(t *testing.T) {
	onEveryTarget(t, func(t *testing.T, s *shell, source, target *database) {
		s.eval(copyT)
		outliveARestore(t, s, source, target, func() func() { return target.dump(t) })
	})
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
				return func() { target.exec("BEGIN; DELETE FROM t; INSERT INTO t SELECT * FROM backup; COMMIT") }
			})
		})
	}
}
