package e2e

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"tap/internal/poll"
	"tap/internal/testserver"
)

func runTool(t testing.TB, input []byte, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return output
}

// dump saves a database with its own tools, and gives what restores it in place.
func (d *database) dump() (restore func()) {
	t, o := d.t, d.options
	switch d.kind {
	case "mysql":
		login := []string{"-h", o["host"], "-P", o["port"], "-u", "root", o["database"]}
		dump := runTool(t, nil, testserver.Program(t, "mysql", "mysqldump"), append(login, "--set-gtid-purged=OFF")...)
		return func() { runTool(t, dump, testserver.Program(t, "mysql", "mysql"), login...) }
	case "postgres":
		url := fmt.Sprintf("postgres://%s:%s@%s:%s/%s", o["username"], o["password"], o["host"], o["port"], o["database"])
		dump := runTool(t, nil, testserver.PostgresProgram(t, "pg_dump"), "--format=custom", url)
		return func() {
			runTool(t, dump, testserver.PostgresProgram(t, "pg_restore"), "--clean", "--exit-on-error", "-d", url)
		}
	case "mongodb":
		dump := runTool(t, nil, testserver.Program(t, "mongodb", "mongodump"), "--archive", "--uri", o["uri"])
		return func() {
			runTool(t, dump, testserver.Program(t, "mongodb", "mongorestore"), "--archive", "--drop", "--uri", o["uri"])
		}
	default:
		if _, err := exec.LookPath("sqlite3"); err != nil {
			t.Skip(err)
		}
		dump := string(runTool(t, nil, "sqlite3", o["path"], ".dump t u"))
		dump = strings.Replace(dump, "BEGIN TRANSACTION;", "BEGIN IMMEDIATE; DROP TABLE t; DROP TABLE u;", 1)
		return func() { runTool(t, []byte(dump), "sqlite3", "-bail", "-cmd", ".timeout 60000", o["path"]) }
	}
}

func (d *database) insertInBoth(id int) {
	for _, table := range []string{"t", "u"} {
		if d.mongo != nil {
			d.command(fmt.Sprintf(`{"insert": %q, "documents": [{"_id": %d, "id": %[2]d}]}`, table, id))
		} else {
			d.exec(fmt.Sprintf("INSERT INTO %s VALUES (%d)", table, id))
		}
	}
}

func TestARestoredDumpIsLoadedAgain(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"mysql", "postgres", "mongodb", "sqlite"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, kind, "mongodb")
			if source.sql != nil {
				source.exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE u (id INT PRIMARY KEY)")
			}
			source.insertInBoth(1)
			s.eval(`Flow("f").read_from(Source("Shop", ["t", "u"])).write_to("Views").save().start().wait_synced()`)
			restore := source.dump()
			for i, c := range []struct{ before, after string }{{"wait f", "wait f"}, {"wait f", "wait f"}, {"stop f", "start f\nwait f"}} {
				id := i + 2
				source.insertInBoth(id)
				s.eval("wait f")
				target.expect("u", fmt.Sprintf(`[{"id": 1}, {"id": %d}]`, id))
				s.eval(c.before)
				restore()
				s.eval(c.after)
				target.expect("t", `[{"id": 1}]`)
				target.expect("u", `[{"id": 1}]`)
			}
		})
	}
}

// These are the steps of a restore, with the flow left to see each.
func TestAFlowSaysWhatItWaitsForDuringARestore(t *testing.T) {
	t.Parallel()
	type step struct{ statement, reason string }
	const missing = "Shop.t has been dropped or renamed, and the flow waits for a table of that name"
	for name, c := range map[string]struct {
		kind, source string
		steps        []step
		last         string
	}{
		"mariadb": {"mariadb", `"Shop.t"`, []step{{"DROP TABLE t", missing}, {"CREATE TABLE t (id INT PRIMARY KEY)", "to be filled"}}, "INSERT INTO t VALUES (5)"},
		"postgres": {"postgres", `"Shop.t"`, []step{
			{"DROP TABLE t", missing}, {"CREATE TABLE t (id INT NOT NULL); INSERT INTO t VALUES (5)", `to have the key ["id"]`},
		}, "ALTER TABLE t ADD PRIMARY KEY (id)"},
		"renamed back": {"postgres", `"Shop.t"`, []step{
			{"ALTER TABLE t RENAME TO away; UPDATE away SET id = 4", missing},
		}, "UPDATE away SET id = 5; ALTER TABLE away RENAME TO t"},
		"pattern": {"postgres", `Source("Shop", table_re="t")`, []step{
			{"DROP TABLE t; CREATE TABLE t (id INT NOT NULL); INSERT INTO t VALUES (5)", `to have the key ["id"]`},
		}, "ALTER TABLE t ADD PRIMARY KEY (id)"},
		"publication": {"postgres", `"Shop.t"`, []step{
			{"DROP PUBLICATION tap_ID; DROP TABLE t; CREATE TABLE t (id INT NOT NULL); INSERT INTO t VALUES (5)", "waits for a restore"},
		}, "ALTER TABLE t ADD PRIMARY KEY (id); CREATE PUBLICATION tap_ID FOR TABLE t"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, c.kind, "mongodb")
			source.exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
			s.eval(`Flow("f").read_from(` + c.source + `).write_to("Views").save().start().wait_synced()`)
			names := strings.NewReplacer()
			if c.kind == "postgres" {
				names = strings.NewReplacer("tap_ID", fmt.Sprint(source.query("SELECT pubname FROM pg_publication")[0]["pubname"]))
			}
			for _, step := range c.steps {
				source.exec(names.Replace(step.statement))
				poll.Until(t, step.reason, func() bool { return strings.Contains(s.status("f").Error, step.reason) })
				target.expect("t", `[{"id": 1}]`)
			}
			s.fails("wait f -t 0.2", "timed out")
			source.exec(names.Replace(c.last))
			s.eval("wait f")
			target.expect("t", `[{"id": 5}]`)
			source.exec("INSERT INTO t VALUES (6)")
			s.eval("wait f")
			target.expect("t", `[{"id": 5}, {"id": 6}]`)
		})
	}
}
