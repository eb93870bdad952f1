package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tap/internal/expect"
)

func TestLinksActAsATapAndATargetOnAPipe(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mysql", "mysql")
	source.exec(`CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(30,10), at DATETIME(6));
		INSERT INTO t VALUES (1, 12345678901234567890.0123456789, '2025-03-01 08:00:00.000001'), (2, NULL, NULL)`)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"shop.json":    `{"datasource": "Shop"}`,
		"views.json":   `{"datasource": "Views"}`,
		"catalog.json": `{"streams": [{"tap_stream_id": "t", "metadata": [{"breadcrumb": [], "metadata": {"selected": true, "replication-method": "LOG_BASED"}}]}]}`,
		"state.json":   `{}`,
	} {
		expect.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	expect.NoError(t, os.Symlink(binary, filepath.Join(dir, "tap-shop")))
	expect.NoError(t, os.Symlink(binary, filepath.Join(dir, "target-views")))
	run := func(script string) string {
		t.Helper()
		cmd := exec.Command("sh", "-c", script)
		cmd.Dir, cmd.Env = dir, append(s.env, "TAP_HOME="+s.home)
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, output)
		}
		return string(output)
	}
	const pipeline = `./tap-shop --config shop.json --catalog catalog.json --state state.json | ./target-views --config views.json > states && tail -n 1 states > state.json`
	run(pipeline)
	expectRows(t, target.table("t"), source.table("t"))
	source.exec("DELETE FROM t WHERE id = 2; UPDATE t SET price = price + 0.0000000001")
	run(pipeline)
	expectRows(t, target.table("t"), source.table("t"))

	if catalog := run("./tap-shop --config shop.json --discover"); !json.Valid([]byte(catalog)) || catalog != s.eval("discover Shop") {
		t.Errorf("the link discovered %s", catalog)
	}
	if help := run("./tap-shop --help"); !strings.Contains(help, "--catalog") {
		t.Errorf("the link's help is %s", help)
	}
}

func TestBookmarksAreShownAndReplaced(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "sqlite", "sqlite")
	source.exec("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
	path := filepath.Join(t.TempDir(), "state.json")
	set := func(state string) string {
		expect.NoError(t, os.WriteFile(path, []byte(state), 0o600))
		return "state f --set " + path
	}
	at := func(value string) string {
		return `{"bookmarks":{"t":{"replication_key":"id","replication_key_value":` + value + `}}}`
	}
	expectState := func(want string) {
		t.Helper()
		if got := strings.TrimSpace(s.eval("state f --json")); got != want {
			t.Errorf("the state is %s, want %s", got, want)
		}
	}
	s.eval(`Flow("f").read_from(Source(Shop.t, replication_key="id")).write_to(Views.t).save()`)
	expectState(`{"bookmarks":{}}`)
	s.eval(set(at("2")) + "\nstart f; wait f")
	target.expect("t", `[{"id": 2}, {"id": 3}]`)
	expectState(at("3"))
	s.fails(set(at("1")), "state f: the flow is running", "first run: stop f")

	s.eval("stop f")
	s.fails(set("{\n\"bookmarks\": }"), "state.json, line 2: invalid JSON")
	s.fails(set(at(`"soon"`)), `the bookmark of t is "soon"`, "state.json")
	expectState(at("3"))
	s.eval(set(at("1")) + "\nstart f; wait f")
	expectRows(t, target.table("t"), source.table("t"))
}
