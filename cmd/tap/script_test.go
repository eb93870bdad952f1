package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"tap/internal/poll"
	"tap/internal/testserver"
	"tap/runtime/control"
	"tap/runtime/home"
)

// quickExit keeps a binary with the race detector from lingering for a second.
const quickExit = "GORACE=atexit_sleep_ms=0"

type withServers struct{ *testing.M }

func (m withServers) Run() int { return testserver.Main(m.M) }

func TestMain(m *testing.M) { testscript.Main(withServers{m}, map[string]func(){"tap": main}) }

// sourcesScript is in every scenario's folder as sources.star. Its shop.db has
// the tables items and tags, and views.db is empty.
const sourcesScript = `DataSource("sqlite", "Shop", {"path": "shop.db"}).save()
DataSource("sqlite", "Views", {"path": "views.db"}).save()
`

const shopTables = `CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, qty INTEGER);
INSERT INTO items VALUES (1, 'bolt', 5), (2, 'nut', 0);
CREATE TABLE tags (id INTEGER PRIMARY KEY, label TEXT);
INSERT INTO tags VALUES (1, 'metal')`

func TestScenarios(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, quickExit, "TAP_HOME="+filepath.Join(env.WorkDir, "home"))
			env.Defer(func() { stopFlowsUnder(t, env.WorkDir) })
			_, err := query(filepath.Join(env.WorkDir, "shop.db"), shopTables)
			return errors.Join(err, os.WriteFile(filepath.Join(env.WorkDir, "sources.star"), []byte(sourcesScript), 0o600))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"sql": sqlCommand, "exits": exitsCommand, "flow": flowCommand, "signal": signalCommand, "private": privateCommand,
			"await": func(ts *testscript.TestScript, _ bool, args []string) { awaitCommand(scenario{t, ts}, ts, args) },
		},
	})
}

// scenario makes a failed poll fail its own script.
type scenario struct {
	testing.TB
	script *testscript.TestScript
}

func (s scenario) Fatalf(format string, args ...any) { s.script.Fatalf(format, args...) }

// stopFlowsUnder stops what a test has left running, in any home below dir.
func stopFlowsUnder(t *testing.T, dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != "home.json" {
			return nil
		}
		if controller, err := controllerOf(filepath.Dir(path)); err == nil {
			flows, _ := controller.Home().Flows()
			for _, flow := range flows {
				if err := controller.Stop(context.Background(), flow.ID); err != nil {
					t.Error(err)
				}
			}
		}
		return nil
	})
}

// query runs SQL on a SQLite file, and gives a line of values for each row.
func query(path, statements string) (string, error) {
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(30000)&_pragma=synchronous(off)")
	if err != nil {
		return "", err
	}
	defer db.Close()
	if !strings.HasPrefix(statements, "SELECT") {
		_, err := db.Exec(statements)
		return "", err
	}
	rows, err := db.Query(statements)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var text strings.Builder
	columns, err := rows.Columns()
	for err == nil && rows.Next() {
		values, into := make([]any, len(columns)), make([]any, len(columns))
		for i := range values {
			into[i] = &values[i]
		}
		err = rows.Scan(into...)
		fmt.Fprintln(&text, values...)
	}
	return text.String(), errors.Join(err, rows.Err())
}

// sql FILE STATEMENTS prints the rows of a SELECT.
func sqlCommand(ts *testscript.TestScript, _ bool, args []string) {
	rows, err := query(ts.MkAbs(args[0]), args[1])
	ts.Check(err)
	fmt.Fprint(ts.Stdout(), rows)
}

// exits STATUS ARGS... runs tap, and wants that exit status.
func exitsCommand(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec("tap", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("want exit status %s, got %v", args[0], err)
	}
}

func statusOf(ts *testscript.TestScript, name string) (control.Status, error) {
	controller, err := controllerOf(ts.Getenv("TAP_HOME"))
	ts.Check(err)
	return controller.Status(context.Background(), name)
}

// flow NAME sets $ID, $PID and $DIR.
func flowCommand(ts *testscript.TestScript, _ bool, args []string) {
	status, err := statusOf(ts, args[0])
	ts.Check(err)
	ts.Setenv("ID", status.ID)
	ts.Setenv("PID", strconv.Itoa(status.PID))
	ts.Setenv("DIR", filepath.Join(ts.Getenv("TAP_HOME"), "flows", status.ID))
}

// await NAME PATTERN polls until "STATUS PHASE" matches, also for a flow that is yet to be saved.
func awaitCommand(t testing.TB, ts *testscript.TestScript, args []string) {
	pattern := regexp.MustCompile(args[1])
	poll.Until(t, "the status "+args[1], func() bool {
		status, err := statusOf(ts, args[0])
		if !errors.Is(err, home.ErrNotFound) {
			ts.Check(err)
		}
		return pattern.MatchString(status.Status + " " + status.Phase)
	})
}

// signal NAME SIGNAL signals the process of a running flow.
func signalCommand(ts *testscript.TestScript, _ bool, args []string) {
	status, err := statusOf(ts, args[0])
	ts.Check(err)
	if status.PID == 0 {
		ts.Fatalf("%s is not running", args[0])
	}
	signals := map[string]syscall.Signal{"KILL": syscall.SIGKILL, "TERM": syscall.SIGTERM, "QUIT": syscall.SIGQUIT}
	ts.Check(syscall.Kill(status.PID, signals[args[1]]))
}

// private DIR wants DIR and all below it closed to other users.
func privateCommand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(filepath.Walk(ts.MkAbs(args[0]), func(path string, file fs.FileInfo, err error) error {
		if err == nil && file.Mode().Perm()&0o077 != 0 {
			return fmt.Errorf("%s has mode %v", path, file.Mode())
		}
		if errors.Is(err, fs.ErrNotExist) { // a running flow replaces files
			return nil
		}
		return err
	}))
}

func controllerOf(dir string) (*control.Controller, error) {
	backend, err := localAt(dir)
	if err != nil {
		return nil, err
	}
	return control.New(backend.Home(), backend), nil
}
