package e2e

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"tap/internal/expect"
)

// guarded is a source with the table t, behind a secret.
type guarded struct {
	// declaration saves it as Shop, and revoke makes it turn the secret down.
	declaration string
	revoke      func()
}

func guardedMySQL(t *testing.T, secret string) guarded {
	d := newDatabase(t, "mysql")
	user := d.options["database"]
	d.exec(fmt.Sprintf(`CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1); CREATE USER %s IDENTIFIED BY '%s';
		GRANT SELECT ON %[1]s.* TO %[1]s; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %[1]s`, user, secret))
	t.Cleanup(func() { d.exec("DROP USER " + user) })
	d.options["username"], d.options["password"] = user, secret
	return guarded{declare("mysql", "Shop", d.options), func() { d.exec("ALTER USER " + user + " IDENTIFIED BY 'another'") }}
}

func guardedMongoDB(t *testing.T, secret string) guarded {
	d := newDatabase(t, "mongodb")
	d.command(`{"insert": "t", "documents": [{"id": 1}]}`)
	d.command(fmt.Sprintf(`{"createUser": "u", "pwd": %q, "roles": ["read"]}`, secret))
	d.options["uri"] = strings.Replace(d.options["uri"], "://", "://u:"+secret+"@", 1)
	return guarded{declare("mongodb", "Shop", d.options), func() { d.command(`{"dropUser": "u"}`) }}
}

// guardedREST repeats the header in its refusal.
func guardedREST(t *testing.T, secret string) guarded {
	var revoked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if given := r.Header.Get("Authorization"); revoked.Load() || given != "Bearer "+secret {
			http.Error(w, "unknown token "+strings.TrimPrefix(given, "Bearer "), http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, `[{"id": 1}]`)
	}))
	t.Cleanup(server.Close)
	return guarded{
		fmt.Sprintf(`DataSource("rest", "Shop", {"url": %q, "headers": {"Authorization": "Bearer %s"}, "streams": {"t": {"key_properties": ["id"]}}}).save()`, server.URL, secret),
		func() { revoked.Store(true) },
	}
}

// guardedSinger logs its config, and the arguments of itself and its parent, on every run.
func guardedSinger(t *testing.T, secret string) guarded {
	const tap = `cat "$2" >&2; echo >&2
ps -ww -o args= -p $$ -p $PPID >> processes
test -e revoked && exit 1
schema='"stream": "t", "key_properties": ["id"], "schema": {"type": "object", "properties": {"id": {"type": "integer"}}}'
case "$*" in *--discover*) echo "{\"streams\": [{\"tap_stream_id\": \"t\", $schema}]}"; exit; esac
echo "{\"type\": \"SCHEMA\", $schema}"
echo '{"type": "RECORD", "stream": "t", "record": {"id": 1}}'`
	dir := t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "tap.sh"), []byte(tap), 0o600))
	t.Cleanup(func() {
		if listed, err := os.ReadFile(filepath.Join(dir, "processes")); !strings.Contains(string(listed), "--config") || strings.Contains(string(listed), secret) {
			t.Errorf("the tap's processes were %s, %v", listed, err)
		}
	})
	return guarded{
		fmt.Sprintf(`DataSource("singer", "Shop", {"command": ["sh", "tap.sh"], "directory": %q, "config": {"api_key": %q}}).type("source").save()`, dir, secret),
		func() { expect.NoError(t, os.WriteFile(filepath.Join(dir, "revoked"), nil, 0o600)) },
	}
}

// watched is a shell that is fed through a pipe, and must never print the secret.
type watched struct {
	*shell
	secret string
}

func (w watched) expectHidden(place, text string) {
	w.t.Helper()
	if strings.Contains(text, w.secret) {
		w.t.Errorf("the secret is in %s: %.1000s", place, text)
	}
}

func (w watched) pipe(succeeds bool, text string) {
	w.t.Helper()
	cmd := exec.Command(binary, "--home", w.home)
	cmd.Env, cmd.Stdin = w.env, strings.NewReader(text)
	output, err := cmd.CombinedOutput()
	if (err == nil) != succeeds || len(output) == 0 {
		w.t.Fatalf("%s\ngave %v: %s", text, err, output)
	}
	w.expectHidden("the answer to "+text, string(output))
}

// expectPrivateHome also wants the secret in its data source's file alone.
func (w watched) expectPrivateHome() {
	w.t.Helper()
	holders := 0
	for path, content := range filesIn(w.t, w.home) {
		if filepath.Dir(path) == "datasources" {
			holders += strings.Count(content, w.secret)
		} else {
			w.expectHidden(path, content)
		}
	}
	if holders != 1 {
		w.t.Errorf("the data sources have the secret %d times", holders)
	}
	expect.NoError(w.t, filepath.Walk(w.home, func(path string, info fs.FileInfo, err error) error {
		if err == nil && path != w.home && info.Mode()&0o077 != 0 {
			w.t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestASecretStaysInItsDataSourcesFile(t *testing.T) {
	const looks = "show dbs\nshow dbs --json\nshow flows\nshow flows --json\nstatus f\nstatus f --json\nlogs f -n 1000\nprint(Shop)\n"
	for kind, guard := range map[string]func(*testing.T, string) guarded{
		"mysql": guardedMySQL, "mongodb": guardedMongoDB, "rest": guardedREST, "singer": guardedSinger,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			secret := "s" + rand.Text()
			source, target, w := guard(t, secret), newDatabase(t, "sqlite"), watched{newShell(t), secret}
			w.pipe(true, source.declaration+"\n"+declare("sqlite", "Views", target.options)+`
Flow("f").read_from("Shop.t").write_to("Views.t").save().start().wait_synced()`+"\n"+looks)
			expectRows(t, target.query("SELECT id FROM t"), []row{{"id": "1"}})
			arguments, err := exec.Command("ps", "-ww", "-o", "args=", "-p", fmt.Sprint(w.status("f").PID)).Output()
			expect.NoError(t, err)
			w.expectHidden("the flow's arguments", string(arguments))

			source.revoke()
			w.pipe(false, "stop f\nstart f\nwait f")
			w.pipe(false, source.declaration)
			w.pipe(false, "count Shop.t")
			w.pipe(true, looks)
			for _, slip := range [][2]string{{secret, secret + `"`}, {secret, secret + `" "x" 1 "`}, {secret, secret + `\x`}, {secret, `"` + secret + `"`}, {"}).", ")."}} {
				w.pipe(false, strings.Replace(source.declaration, slip[0], slip[1], 1))
			}
			w.expectPrivateHome()
		})
	}
}

func TestARunningFlowPicksUpARotatedPassword(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "sqlite", "mysql")
	source.exec("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)")
	user, holder := target.options["database"], filepath.Join(t.TempDir(), "password")
	target.exec(fmt.Sprintf("CREATE USER %s; GRANT ALL ON %[1]s.* TO %[1]s", user))
	t.Cleanup(func() { target.exec("DROP USER " + user) })
	rotate := func(password string) {
		target.exec(fmt.Sprintf("ALTER USER %s IDENTIFIED BY '%s'", user, password))
		if err := os.WriteFile(holder, []byte(password+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	rotate("first-secret")
	s.eval(fmt.Sprintf(`Views.username(%q).password(file(%q)).save()
Flow("f").read_from("Shop.t").js("record.mark = 'first-secret'.length; return record").write_to("Views.t").start().wait_synced()`, user, holder))
	if script := s.eval("export f"); strings.Contains(script, "first-secret") {
		t.Errorf("exported:\n%s", script)
	}
	rotate("second-secret")
	for _, session := range target.query(fmt.Sprintf("SELECT concat('KILL ', id) AS statement FROM information_schema.processlist WHERE user = '%s'", user)) {
		target.exec(fmt.Sprint(session["statement"]))
	}
	source.exec("INSERT INTO t VALUES (2)")
	s.eval("wait f -t 60")
	target.expect("t", `[{"id": 1, "mark": 12}, {"id": 2, "mark": 12}]`)
}
