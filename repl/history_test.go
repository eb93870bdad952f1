package repl

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"tap/repl/internal/history"
)

func (f *fixture) historyFile() string { return filepath.Join(f.home.Dir(), "history.jsonl") }

// typeIn runs statements as the prompt would, and gives what Up recalls, and every state of the file.
func (f *fixture) typeIn(statements ...string) (recalled []string, stored string) {
	a := newAssistant(f.parser, f.home, f.Stderr)
	look := func() {
		data, _ := os.ReadFile(f.historyFile()) // there is none at first
		stored += string(data)
	}
	for _, statement := range statements {
		a.remember(statement)
		_, _ = f.eval(statement) // history is the same for one that fails
		look()
	}
	recalled = a.History()
	a.close()
	look()
	return recalled, stored
}

func TestHistoryNeverHoldsASecret(t *testing.T) {
	const open = `DataSource("locked", "A", {"path": "a.db", `
	for _, statements := range [][]string{
		{open + `"password": "hunter2"})`},
		{open + "\n  'password':\n  'hun' + 'hunter2',\n})"},
		{open + `"password": 2468013})`},
		{`DataSource("locked", "A").path("a.db").password("hunter2")`},
		{`DataSource("locked", "A").pasword("hunter2")`},
		{`a = DataSource("locked", "A")`, `a.headers("hunter2")`},
		{open + `"password": hunter2})`},
		{open + `password: "hunter2"})`},
		{open + `"pasword": "hunter2"})`},
		{open + `"password" "hunter2"})`},
		{open + `"password": "hunter2`},
		{open + `"password": "x"}) # hunter2`},
		{open + `"password": os.getenv("X", "hunter2")})`},
		{open + `"headers": {"X-Id": "hunter2"}})`},
		{open + `"streams": {"a": {"params": {"key": "hunter2"}}}})`},
		{open + `"command": ["tap-x", "--token", "hunter2"]})`},
		{open + `"command": ["tap-x", "--api-key=hunter2"]})`},
		{`DataSource("locked", "A", dict(password="hunter2"))`},
		{`DataSource("locked", "A", "hunter2")`},
		{`DataSource("locked", "A", pin="hunter2")`},
		{`DataSource(kind="locked", name="A", config={"password": "hunter2"})`},
		{`DataSource("locked", "mysql://tap:hunter2@db/shop", {})`},
		{`print("postgres://tap:hunter2@db/shop")`},
		{`print("mongodb://tap:" + "hunter2" + "@db")`},
		{`use mysql://tap:hunter2@db/shop`},
		{`mysql -u root --password=hunter2`},
		{`alter user tap identified by 'hunter2'`},
		{`Flow("a").js("rest.get(u, {Authorization: 'Bearer hunter2'}); return record")`},
		{`Flow("a").js("rest.get('https://a.example/x?api_key=hunter2'); return record")`},
		{`password = "hunter2"`},
		{`db_pw = "hunter2"`},
		{`SHOP_PASSWORD=hunter2`},
		{`TOKEN=abc-hunter2`},
		{`export SHOP_PASSWORD=hunter2`},
		{`export MYSQL_PWD="hunter2"`},
		{`os.putenv("SHOP_PASSWORD", "hunter2")`},
		{`x = 1 # the password is hunter2`},
		{`o = {}`, `o["password"] = "hunter2"`},
		{`x = "hunter2"`, open + `"password": x})`},
		{`x = 2468013`, open + `"password": x})`},
		{`a = "hunter2"`, `b = [a]`, `c = b[0]`, open + `"password": c})`},
		{`x = "hunter2"`, `u = f"mongodb://tap:{x}@db"`},
		{`o = {"pin": "hunter2"}`, `DataSource("locked", "A", o)`},
		{"def get():\n  return 'hunter2'", open + `"password": get()})`},
		{"def add(p):\n  " + open + `"password": p})`, `add("hunter2")`},
		{"for p in ['hunter2']:\n  " + open + `"password": p})`},
		{`x = "hunter2"`, open + `"password": x}) #` + strings.Repeat("long ", 20_000)},
		{open + `"password": x})`, `x = "hunter2"`},
	} {
		t.Run("", func(t *testing.T) {
			recalled, stored := newFixture(t).typeIn(statements...)
			if all := strings.Join(recalled, "\n") + stored; strings.Contains(all, "hunter2") || strings.Contains(all, "2468013") {
				t.Errorf("after %q history has:\n%s", statements, all)
			}
		})
	}
}

func TestHistoryHidesWhatALoadedFunctionSavedAsASecret(t *testing.T) {
	f := newFixture(t)
	library := f.script(fmt.Sprintf(`def add(p): DataSource("locked", "A", {"path": %q, "password": p}).save()`, f.path("a.db")))
	if _, stored := f.typeIn(fmt.Sprintf(`load(%q, "add")`, library), `add("hunter2")`); strings.Contains(stored, "hunter2") || !strings.Contains(stored, "add(") {
		t.Errorf("history has:\n%s", stored)
	}
}

func TestWhatDoesNotParseIsRecalledButNotStored(t *testing.T) {
	typed := []string{`x = "hunter2" 1`, "hunter2", "start a hunter2", "mysql -phunter2", "export DSN=hunter2"}
	if recalled, stored := newFixture(t).typeIn(typed...); !slices.Equal(recalled, typed) || stored != "" {
		t.Errorf("recalled %q, and stored %q", recalled, stored)
	}
}

func TestHistoryKeepsAllButTheSecretsInOrder(t *testing.T) {
	f := newFixture(t)
	kept := []string{
		`token = env("TOKEN")`, `password = token`,
		`table = "orders"`, `wait "my tokens" -t 3600`, `Flow("a").read_from("Shop." + table).exclude("password").rename_fields({"token": "t"})`,
		"def f(record):\n    record[\"password\"] = None # gone\n    return record", `Flow("a").filter("password is not null")`,
		`DataSource("locked", "A", {"path": "a.db", "password": env("A_PASSWORD")})`,
		`DataSource("locked", "A").password(file("/run/secrets/a"))`,
	}
	const declared = `DataSource("locked", "A", {"path": "a.db", "password": %s})`
	f.typeIn(append(kept, `x = "hunter2"`, fmt.Sprintf(declared, "x"), fmt.Sprintf(declared, `"hunter2"`))...)
	want := append(kept, "x = <hidden>", fmt.Sprintf(declared, "x"), fmt.Sprintf(declared, "<hidden>"))
	if recalled, _ := f.typeIn(); !slices.Equal(recalled, want) {
		t.Errorf("recalled:\n%s", strings.Join(recalled, "\n"))
	}
	_ = f.fails(want[len(want)-1], "history left out a secret here")
}

func TestShellsShareABoundedPrivateHistory(t *testing.T) {
	f := newFixture(t)
	const shells, each = 4, 30
	statement := func(shell, n int) string { return fmt.Sprintf("h %02d %d %s", n, shell, strings.Repeat("x", 10_000)) }
	f.check(os.WriteFile(f.historyFile(), []byte(`{"version":1,"text":"to`), 0o600))
	var writers sync.WaitGroup
	for shell := range shells {
		h := newAssistant(f.parser, f.home, f.Stderr).history
		writers.Go(func() {
			for n := range each {
				if err := h.Add(statement(shell, n), history.Command); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	recalled, _ := f.typeIn()
	if info, err := os.Stat(f.historyFile()); err != nil || info.Size() > 1<<20 || info.Mode().Perm() != 0o600 || len(recalled) < 50 {
		t.Fatalf("%d statements in %+v, %v", len(recalled), info, err)
	}
	for shell := range shells {
		for n := range each - 1 {
			if slices.Contains(recalled, statement(shell, n)) && !slices.Contains(recalled, statement(shell, n+1)) {
				t.Errorf("statement %d of shell %d is lost, and an older one kept", n+1, shell)
			}
		}
	}
}

func TestAHistoryThatCannotBeWrittenIsOneWarning(t *testing.T) {
	f := newFixture(t)
	f.check(os.Mkdir(f.historyFile(), 0o700))
	if recalled, _ := f.typeIn("1", "2"); len(recalled) != 2 || strings.Count(f.stderr.String(), "history is not being saved") != 1 {
		t.Errorf("recalled %q, and said %q", recalled, f.stderr.String())
	}
}

func TestTheNextShellRecallsAndFindsWholeStatements(t *testing.T) {
	f := newFixture(t)
	first := f.openPrompt()
	first.Paste("def twice(n):\n    return n * 2\n\ntwice(4)\n")
	first.AwaitEnd("8\ntap>")

	s := f.openPrompt()
	s.Type("\x1b[A")
	s.AwaitEnd("tap> twice(4)")
	s.Type("\x15\x12return")
	s.AwaitEnd("tap> def twice(n):\n ...     return n * 2\nsearch history: return")
	s.Type("\r\x7f3\r\rtwice(5)\r")
	s.AwaitEnd("15\ntap>")
}
