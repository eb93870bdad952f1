package engine_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"tap/connectors"
	"tap/connectors/sqlite"
	"tap/internal/poll"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/ingest"
	"tap/runtime/plan"
	"tap/runtime/state"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig runs one flow between SQLite files, each a data source named after its file.
type rig struct {
	t        *testing.T
	dir      string
	src, dst *sql.DB
	flow     graph.Flow
	revision graph.Revision
	spy      *spy
	ledger   *memoryLedger
	store    *state.Store
	// fakes has the data sources that are not SQLite files.
	fakes map[string]connectors.Conn
	// dial, unless nil, opens the data source Dst.
	dial func(context.Context) (connectors.Conn, error)
	// noReadBack makes the target an [unreadableSink].
	noReadBack bool
	// noTransactions makes it one that takes each write by itself.
	noTransactions bool
	// othersWrite means that another flow writes the table out.
	othersWrite bool
	portable    *engine.Portable
	samples     memoryLedger
	// confirmPeriod is next to nothing, unless it is set.
	confirmPeriod time.Duration
	auditInterval time.Duration

	engine *engine.Engine
	cancel context.CancelFunc
	result chan error
}

func newRig(t *testing.T, schema string, steps ...graph.Step) *rig {
	t.Helper()
	return newRigIn(t, t.TempDir(), "flow", schema, steps...)
}

func newRigIn(t *testing.T, dir, id, schema string, steps ...graph.Step) *rig {
	t.Helper()
	r := &rig{t: t, dir: dir, flow: graph.New(id), spy: &spy{}, ledger: &memoryLedger{}, fakes: map[string]connectors.Conn{}}
	r.flow.ID, r.flow.Steps = id, steps
	r.src, r.dst = r.openDB("Src"), r.openDB("Dst")
	r.change(schema)
	r.openStore()
	t.Cleanup(func() {
		_ = r.stop() // a test that cares has asked
		r.must(r.store.Close())
	})
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) openDB(name string) *sql.DB {
	db, err := sql.Open("sqlite", filepath.Join(r.dir, name)+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)&_txlock=immediate")
	r.must(err)
	r.t.Cleanup(func() { r.must(db.Close()) })
	return db
}

func (r *rig) stateDir() string { return filepath.Join(r.dir, r.flow.ID+".state") }

func (r *rig) openStore() {
	var err error
	r.store, err = state.Open(r.stateDir())
	r.must(err)
}

func (r *rig) connect(ctx context.Context, name string, _ int) (connectors.Conn, error) {
	if fake := r.fakes[name]; fake != nil {
		return fake, nil
	}
	if name == "Dst" && r.dial != nil {
		return r.dial(ctx)
	}
	driver := sqlite.Driver()
	options, err := driver.Resolve(connectors.Options{"path": filepath.Join(r.dir, r.spy.fileOf(name))})
	if err != nil {
		return nil, err
	}
	conn, err := driver.Connect(ctx, connectors.Config{Options: options, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	spied := spiedConn{conn.(database), r.spy}
	if name == "Dst" && r.noReadBack {
		return struct{ unreadableSink }{spied}, nil
	}
	if r.noTransactions {
		return spied, nil
	}
	return transactingConn{spied}, nil
}

// change runs statements at the source, as one transaction.
func (r *rig) change(statements string) {
	r.t.Helper()
	r.exec(r.src, statements)
}

// changeBeforeScan lets the next scan run ahead of the log.
func (r *rig) changeBeforeScan(statement string) {
	r.spy.locked(func() {
		r.spy.beforeScan = func() error {
			_, err := r.src.Exec(statement)
			return err
		}
	})
}

func (r *rig) exec(db *sql.DB, statements string) {
	r.t.Helper()
	txn, err := db.Begin()
	r.must(err)
	if _, err = txn.Exec(statements); err != nil {
		r.t.Fatalf("%s: %v", statements, errors.Join(err, txn.Rollback()))
	}
	r.must(txn.Commit())
}

// start returns once the flow is ready or has ended.
func (r *rig) start() {
	r.t.Helper()
	r.must(r.flow.Validate())
	r.engine = engine.New(engine.Config{
		Flow: r.flow, Revision: r.revision, Store: r.store, Connect: r.connect, Ledger: r.ledger, Log: slog.New(slog.NewTextHandler(r.t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
		Peers:         r,
		Portable:      r.portable,
		Samples:       &r.samples,
		ConfirmPeriod: cmp.Or(r.confirmPeriod, time.Nanosecond),
		AuditInterval: r.auditInterval,
	})
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	r.cancel, r.result = cancel, make(chan error, 1)
	go func() {
		r.result <- r.engine.Run(ctx)
		close(ended)
	}()
	select {
	case <-r.engine.Ready():
	case <-ended:
	}
}

func (r *rig) Tables() ([]graph.TableRef, error) {
	if !r.othersWrite {
		return nil, nil
	}
	conns := plan.NewConnections(r.flow, r.connect)
	ref, err := conns.Ref(context.Background(), plan.TableName{DataSource: "Dst", Table: "out"})
	return []graph.TableRef{ref}, errors.Join(err, conns.Close())
}

func (r *rig) Share(context.Context, graph.TableRef, connectors.Sink) (bool, error) { return true, nil }

// stop ends the flow, if it runs, and gives its error.
func (r *rig) stop() (err error) {
	if r.cancel != nil {
		r.cancel()
		r.cancel, err = nil, <-r.result
	}
	return err
}

func (r *rig) reset() {
	r.t.Helper()
	_ = r.stop() // the flow may have failed, which is what a reset is for
	r.must(ingest.Release(r.t.Context(), r.flow, r.connect))
	r.must(r.store.CopyLasting(r.stateDir() + ".new"))
	r.must(r.store.Close())
	r.must(os.RemoveAll(r.stateDir()))
	r.must(os.Rename(r.stateDir()+".new", r.stateDir()))
	r.openStore()
}

// tryWait starts the flow if it is stopped, and waits until it has caught up.
func (r *rig) tryWait() error {
	r.t.Helper()
	if r.cancel == nil {
		r.start()
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), poll.Deadline)
	defer cancel()
	err := r.engine.Wait(ctx)
	if err != nil || !r.flow.FollowsChanges() {
		_ = r.stop() // Wait has reported it
	}
	return err
}

func (r *rig) wait() {
	r.t.Helper()
	r.must(r.tryWait())
}

// expect waits, and compares the result of a query on the target, in any order.
func (r *rig) expect(query string, want ...string) {
	r.t.Helper()
	r.wait()
	r.expectNow(query, want...)
}

func (r *rig) expectNow(query string, want ...string) {
	r.t.Helper()
	slices.Sort(want)
	if got := r.rows(r.dst, query); !slices.Equal(got, want) {
		r.t.Fatalf("%s\n got: %q\nwant: %q", query, got, want)
	}
}

// awaitRow returns once a query on the target has a result, with no call of Wait.
func (r *rig) awaitRow(query string) {
	r.t.Helper()
	poll.Until(r.t, query, func() bool { return len(r.rows(r.dst, query)) > 0 })
}

// expectWrites waits, and counts the rows written since the spy was last asked.
func (r *rig) expectWrites(want int) {
	r.t.Helper()
	r.wait()
	if batches, _, _ := r.spy.take(); len(slices.Concat(batches...)) != want {
		r.t.Fatalf("got the writes %v, want %d", batches, want)
	}
}

func (r *rig) expectFailure(parts ...string) {
	r.t.Helper()
	err := r.tryWait()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			r.t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

// rows gives a query's rows as sorted lines, with | between the values.
func (r *rig) rows(db *sql.DB, query string) []string {
	r.t.Helper()
	rows, err := db.Query(query)
	r.must(err)
	defer func() { r.must(rows.Close()) }()
	columns, err := rows.Columns()
	r.must(err)
	var lines []string
	for rows.Next() {
		cells, pointers := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range cells {
			pointers[i] = &cells[i]
		}
		r.must(rows.Scan(pointers...))
		texts := make([]string, len(cells))
		for i, cell := range cells {
			texts[i] = cell.String
			if !cell.Valid {
				texts[i] = "null"
			}
		}
		lines = append(lines, strings.Join(texts, "|"))
	}
	r.must(rows.Err())
	slices.Sort(lines)
	return lines
}

type memoryLedger struct{ content []byte }

func (l *memoryLedger) Load() ([]byte, error) { return l.content, nil }

func (l *memoryLedger) Save(content []byte) error {
	l.content = content
	return nil
}

func read(tables ...string) graph.Step {
	return graph.Step{Read: &graph.Read{DataSource: "Src", Tables: tables}}
}

func write(table string, key ...string) graph.Step {
	return graph.Step{Write: &graph.Write{DataSource: "Dst", Tables: strings.Fields(table), Key: key}}
}

func filter(condition string) graph.Step {
	return graph.Step{Filter: &graph.Filter{Condition: condition}}
}

func script(code string) graph.Step { return graph.Step{JS: &graph.JS{Code: code}} }

func union() graph.Step { return graph.Step{Union: &graph.Union{}} }

func exclude(paths ...string) graph.Step { return graph.Step{Exclude: &graph.Paths{Paths: paths}} }

func embed(table, path, parent, child string, includes ...string) graph.Step {
	return graph.Step{Lookup: &graph.Lookup{DataSource: "Src", Table: table, Path: path, Relation: [][2]string{{parent, child}}, Includes: includes}}
}

func embedAll(table, path, parent, child string, includes ...string) graph.Step {
	step := embed(table, path, parent, child, includes...)
	step.Lookup.Array = true
	return step
}

// through gives a lookup a chain for its child: a read of its table, and then steps.
func through(step graph.Step, steps ...graph.Step) graph.Step {
	step.Lookup.Chain = &graph.Chain{Name: "child", Steps: append([]graph.Step{read(step.Lookup.Table)}, steps...)}
	return step
}

// countedBy gives each value of a field, and as "rows" how many have it.
func countedBy(field string) []graph.Step {
	return []graph.Step{
		{GroupBy: &graph.Expressions{Fields: []graph.Expression{{Name: field, Path: field}}}},
		{Aggregate: &graph.Expressions{Fields: []graph.Expression{{Name: "rows", SQL: "count(*)"}}}},
	}
}

func required(step graph.Step) graph.Step {
	step.Lookup.Required = true
	return step
}

func ranked(step graph.Step, order string, limit int) graph.Step {
	step.Lookup.OrderBy, step.Lookup.Limit = order, limit
	return step
}

// numbered fills a table with the rows 1 to n, whose columns are expressions over i.
func numbered(table string, n int, columns string) string {
	return fmt.Sprintf("WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM s WHERE i < %d) INSERT INTO %s SELECT %s FROM s;", n, table, columns)
}

// swapped replaces a table by one of the given columns and rows, with no row events.
func swapped(table, columns, rows string) string {
	return fmt.Sprintf("CREATE TABLE shadow (%s); INSERT INTO shadow %s; DROP TABLE %s; ALTER TABLE shadow RENAME TO %[3]s;", columns, rows, table)
}
