package preview_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"tap/connectors"
	"tap/connectors/file"
	"tap/connectors/mongodb"
	"tap/connectors/mysql"
	"tap/connectors/postgres"
	"tap/connectors/sqlite"
	"tap/flowdsl"
	"tap/internal/poll"
	"tap/internal/testserver"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/preview"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

const shopSchema = `
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT, total DECIMAL(10,2), placed DATETIME, tags JSON);
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE items (sku TEXT NOT NULL, order_id INTEGER NOT NULL, qty INTEGER, PRIMARY KEY (sku, order_id));
CREATE TABLE products (sku TEXT NOT NULL PRIMARY KEY, title TEXT);
CREATE TABLE notes (order_id INTEGER, note TEXT);
INSERT INTO orders VALUES (1, 1, 'open', 5, '2026-03-01 08:30:00', '[]'), (2, 1, 'paid', 19.99, '2026-03-02 09:00:00', '["a","b"]'),
	(3, NULL, 'paid', 7, '2026-03-03 10:00:00', NULL), (4, 9, NULL, 120, '2026-03-04 11:00:00', '["c"]');
INSERT INTO customers VALUES (1, 'Ada'), (2, 'Bo');
INSERT INTO items VALUES ('pen', 2, 3), ('ink', 2, 1), ('Pen', 4, 1), ('gone', 1, 2);
INSERT INTO products VALUES ('pen', 'Pen'), ('ink', 'Ink');
INSERT INTO notes VALUES (2, 'z'), (2, 'a'), (2, 'a'), (3, 'm');`

// rig is a home with the data sources Shop, in SQLite, and Files and Out, of JSON Lines.
type rig struct {
	*testing.T
	dir     string
	shop    *sql.DB
	control *control.Controller
	session *flowdsl.Session
	// rowsRead counts the rows that previews have had from SQLite.
	rowsRead atomic.Int64
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, dir: t.TempDir()}
	h, err := home.Open(r.path("home"), []connectors.Driver{sqlite.Driver(), file.JSONL(), mysql.Driver(), mongodb.Driver(), postgres.Driver()})
	r.must(err)
	r.control = control.New(h, local.New(h, ""))
	r.session = flowdsl.NewSession(r.control, flowdsl.Options{})
	r.shop, err = sql.Open("sqlite", r.path("shop.db")+"?_pragma=synchronous(off)&_pragma=busy_timeout(60000)")
	r.must(err)
	t.Cleanup(func() { _ = r.shop.Close() })
	r.exec(shopSchema)
	r.save("sqlite", "Shop", connectors.Options{"path": r.path("shop.db")})
	r.save("jsonl", "Files", connectors.Options{"path": r.path("files")})
	r.save("jsonl", "Out", connectors.Options{"path": r.path("out")})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) exec(statements string) {
	r.Helper()
	_, err := r.shop.Exec(statements)
	r.must(err)
}

func (r *rig) save(driver, name string, options connectors.Options) {
	r.Helper()
	source := graph.DataSource{Name: name, Driver: driver, Settings: map[string]graph.Setting{}}
	for option, value := range options {
		source.Settings[option] = graph.Setting{Text: value}
	}
	_, err := r.control.Home().SaveDataSource(r.Context(), source)
	r.must(err)
}

// build evaluates a chain of methods on a new flow.
func (r *rig) build(chain string) graph.Flow {
	r.Helper()
	r.must(r.session.Eval(r.Context(), "in", 1, fmt.Sprintf(`flow = (Flow("f").%s)`, chain)))
	flow, _ := r.session.Unsaved("flow", true)
	return flow
}

func (r *rig) try(chain string, options preview.Options) (preview.Result, error) {
	r.Helper()
	log := slog.New(slog.DiscardHandler)
	options.Timeout = cmp.Or(options.Timeout, poll.Deadline)
	return preview.Run(r.Context(), r.build(chain), func(ctx context.Context, name string, limit int) (connectors.Conn, error) {
		conn, err := r.control.Home().Reader(log)(ctx, name, limit)
		if name == "Shop" && err == nil {
			conn = counted{conn.(database), &r.rowsRead}
		}
		return conn, err
	}, log, options)
}

func (r *rig) preview(chain string, options preview.Options) preview.Result {
	r.Helper()
	result, err := r.try(chain, options)
	r.must(err)
	return result
}

func (r *rig) shows(chain string, options preview.Options, want string) {
	r.Helper()
	if got := r.preview(chain, options).Text(80); got != strings.TrimPrefix(want, "\n") {
		r.Errorf("%s\nshowed:\n%s\nwant:%s", chain, got, want)
	}
}

type database interface {
	connectors.Matcher
	connectors.Querier
	connectors.Collator
	connectors.LogSource
	connectors.LooselyTyped
}

type counted struct {
	database
	rows *atomic.Int64
}

func (c counted) counting(emit func([]connectors.Record) error) func([]connectors.Record) error {
	return func(rows []connectors.Record) error {
		c.rows.Add(int64(len(rows)))
		return emit(rows)
	}
}

func (c counted) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	return c.database.Scan(ctx, request, c.counting(emit))
}

func (c counted) Match(ctx context.Context, request connectors.MatchRequest, emit func([]connectors.Record) error) error {
	return c.database.Match(ctx, request, c.counting(emit))
}
