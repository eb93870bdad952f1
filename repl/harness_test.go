package repl

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"tap/connectors"
	"tap/connectors/sqlite"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/home"
)

// TestMain lets the test binary stand in for tap, as a flow's process
// (--home DIR run FLOW...) or as a shell (--home DIR [FILE]).
func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "--home" {
		_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
		os.Exit(m.Run())
	}
	if err := standIn(os.Args[2], os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func standIn(dir string, args []string) error {
	c, err := openController(dir)
	if err != nil {
		return err
	}
	shell := New(c, Options{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
	switch len(args) {
	case 0:
		return shell.Interact(context.Background())
	case 1:
		return shell.ExecFile(context.Background(), args[0])
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	backend := local.New(c.Home(), os.Args[0])
	if args[len(args)-1] == "--quiet" {
		return backend.Run(ctx, args[1:2], io.Discard)
	}
	return backend.Run(ctx, args[1:], os.Stderr)
}

func openController(dir string) (*control.Controller, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	h, err := home.Open(dir, []connectors.Driver{sqlite.Driver(), hangingDriver(), lockedDriver()})
	if err != nil {
		return nil, err
	}
	return control.New(h, local.New(h, executable)), nil
}

// lockedDriver is SQLite with options that hold secrets.
func lockedDriver() connectors.Driver {
	driver := sqlite.Driver()
	driver.Name = "locked"
	driver.Options = append(driver.Options,
		connectors.Option{Name: "password", Secret: true}, connectors.Option{Name: "headers", Secret: true}, connectors.Option{Name: "params", Secret: true},
		connectors.Option{Name: "streams"}, connectors.Option{Name: "command"})
	return driver
}

// hangingDriver is SQLite, until its file is removed; then it never answers.
func hangingDriver() connectors.Driver {
	driver := sqlite.Driver()
	driver.Name = "hanging"
	driver.Connect = func(ctx context.Context, config connectors.Config) (connectors.Conn, error) {
		if _, err := os.Stat(config.Options["path"]); err != nil {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return sqlite.Driver().Connect(ctx, config)
	}
	return driver
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// fixture is a shell on a home of its own.
type fixture struct {
	*Shell
	t              *testing.T
	dir            string
	stdout, stderr syncBuffer
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t, dir: t.TempDir()}
	c, err := openController(filepath.Join(f.dir, "home"))
	f.check(err)
	f.Shell = New(c, Options{Stdout: &f.stdout, Stderr: &f.stderr})
	f.begin(nil)
	t.Cleanup(func() {
		flows, _ := f.home.Flows()
		for _, flow := range flows {
			f.check(c.Stop(context.Background(), flow.Name))
		}
	})
	return f
}

// newShop also has the data sources Shop and Views, and a flow orders between them.
func newShop(t *testing.T) *fixture {
	f := newFixture(t)
	_, err := f.database("shop.db").Exec(`
		CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT, total REAL);
		INSERT INTO orders VALUES (1, 'paid', 10.5), (2, 'open', 200), (3, NULL, 3);
		CREATE TABLE "old.no key" (n INTEGER);
		INSERT INTO "old.no key" VALUES (1), (1), (2);`)
	f.check(err)
	f.output(fmt.Sprintf(`DataSource("sqlite", "Shop", {"path": %q}).save()
DataSource("sqlite", "Views", {"path": %q}).save()
Flow("orders").read_from("Shop.orders").write_to("Views.orders").save()`, f.path("shop.db"), f.path("views.db")))
	return f
}

func (f *fixture) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) database(name string) *sql.DB {
	db, err := sql.Open("sqlite", f.path(name)+"?_pragma=busy_timeout(30000)")
	f.check(err)
	f.t.Cleanup(func() { _ = db.Close() })
	return db
}

func (f *fixture) script(text string) string {
	f.check(os.WriteFile(f.path("script.star"), []byte(text), 0o600))
	return f.path("script.star")
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// eval gives what text prints.
func (f *fixture) eval(text string) (string, error) {
	before := len(f.stdout.String())
	err := f.Eval(f.t.Context(), text)
	return f.stdout.String()[before:], err
}

func (f *fixture) output(text string) string {
	f.t.Helper()
	out, err := f.eval(text)
	f.check(err)
	return out
}

func (f *fixture) prints(text, want string) {
	f.t.Helper()
	if got := f.output(text); got != want {
		f.t.Errorf("%s\nprinted:\n%s\nwant:\n%s", text, got, want)
	}
}

func (f *fixture) fails(text, want string) error {
	f.t.Helper()
	_, err := f.eval(text)
	if err == nil || !strings.Contains(err.Error(), want) {
		f.t.Errorf("%s\nfailed with: %v\nwant: %s", text, err, want)
	}
	return err
}

func (f *fixture) hasFlow(name string) bool {
	_, err := f.home.Flow(name)
	return err == nil
}
