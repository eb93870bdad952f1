package flowdsl_test

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tap/connectors"
	"tap/connectors/mongodb"
	"tap/connectors/sqlite"
	"tap/flowdsl"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// TestMain also serves as the process of a started flow: --home DIR run ID.
func TestMain(m *testing.M) {
	if len(os.Args) < 5 || os.Args[1] != "--home" {
		// Under the race detector, each flow's process would otherwise linger for a second.
		_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
		m.Run()
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	c, err := newController(os.Args[2])
	if err == nil {
		err = local.New(c.Home(), os.Args[0]).Run(ctx, os.Args[4:5], io.Discard)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func newController(dir string) (*control.Controller, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	h, err := home.Open(dir, []connectors.Driver{sqlite.Driver(), mongodb.Driver()})
	return control.New(h, local.New(h, executable)), err
}

const shopSchema = `
CREATE TABLE orders (order_id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT, total DECIMAL(10,2), placed_at DATETIME, notes JSON);
CREATE TABLE old_orders (order_id INTEGER PRIMARY KEY, status TEXT);
CREATE TABLE customers (customer_id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE items (item_id INTEGER PRIMARY KEY, order_id INTEGER, sku TEXT);
CREATE TABLE products (sku TEXT NOT NULL PRIMARY KEY, title TEXT);
INSERT INTO orders VALUES (1, 1, 'paid', 19.99, '2026-03-01 08:30:00', '[]'), (2, 1, 'void', 5, '2026-03-02 09:00:00', '[]');`

// shop is a session whose home has the data sources Shop, with a few tables, and Views, with none.
type shop struct {
	*flowdsl.Session
	t              *testing.T
	dir            string
	control        *control.Controller
	stdout, stderr strings.Builder
}

func newShop(t *testing.T, options flowdsl.Options) *shop {
	t.Helper()
	s := &shop{t: t, dir: t.TempDir()}
	var err error
	s.control, err = newController(filepath.Join(s.dir, "home"))
	s.must(err)
	options.Stdout, options.Stderr = &s.stdout, &s.stderr
	s.Session = flowdsl.NewSession(s.control, options)
	_, err = s.database("shop.db").Exec(shopSchema)
	s.must(err)
	for name, file := range map[string]string{"Shop": "shop.db", "Views": "views.db"} {
		s.eval(fmt.Sprintf(`DataSource("sqlite", %q, {"path": %q}).save()`, name, filepath.Join(s.dir, file)))
	}
	t.Cleanup(func() {
		flows, _ := s.control.Home().Flows()
		for _, flow := range flows {
			s.must(s.control.Stop(context.Background(), flow.ID))
		}
	})
	return s
}

func (s *shop) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *shop) database(file string) *sql.DB {
	db, err := sql.Open("sqlite", filepath.Join(s.dir, file)+"?_pragma=busy_timeout(30000)&_pragma=synchronous(off)")
	s.must(err)
	s.t.Cleanup(func() { _ = db.Close() })
	return db
}

// try gives what text shows at the prompt.
func (s *shop) try(text string) (string, error) {
	s.stdout.Reset()
	err := s.Eval(s.t.Context(), "in", 1, text)
	return s.stdout.String(), err
}

func (s *shop) eval(text string) string {
	s.t.Helper()
	shown, err := s.try(text)
	if err != nil {
		s.t.Fatalf("%s\n%v", text, err)
	}
	return shown
}

func (s *shop) expect(text, want string) {
	s.t.Helper()
	if got := s.eval(text); got != want {
		s.t.Errorf("%s\n got: %q\nwant: %q", text, got, want)
	}
}

// refuses checks how the error of text starts.
func (s *shop) refuses(text, want string) {
	s.t.Helper()
	if _, err := s.try(text); err == nil || !strings.HasPrefix(err.Error(), want) {
		s.t.Errorf("%s\n got: %v\nwant: %s", text, err, want)
	}
}

func (s *shop) writeFile(name, text string) string {
	path := filepath.Join(s.dir, name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s *shop) savedFlow(name string) graph.Flow {
	s.t.Helper()
	flow, err := s.control.Home().Flow(name)
	s.must(err)
	return flow
}
