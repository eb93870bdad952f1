package deliver_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/connectors"
	"tap/connectors/mongodb"
	"tap/connectors/mysql"
	"tap/connectors/postgres"
	"tap/connectors/sqlite"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
	"tap/runtime/deliver"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/ingest"
	"tap/runtime/plan"
	"tap/runtime/state"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

const sales = `CREATE TABLE sales (id INTEGER PRIMARY KEY, email TEXT NOT NULL, category TEXT, day INTEGER NOT NULL,
		code TEXT, small DECIMAL(6,2), large DECIMAL(12,2));
	INSERT INTO sales VALUES (1, 'a@x', 'tea', 1, 'one', 1.25, 10.25), (2, 'b@x', 'tea', 2, 'two', 2.25, 20.25), (3, 'c@x', NULL, 2, 'three', 3.25, 30.25)`

// live is a flow from a SQLite file to the table "sold" of some database.
type live struct {
	*testing.T
	kind     string
	src, dst *sql.DB
	drivers  map[string]connectors.Driver
	options  map[string]connectors.Options
	flow     graph.Flow
	revision graph.Revision
	ledger   deliver.MemoryLedger
	store    *state.Store
}

func openFile(t *testing.T) (*sql.DB, connectors.Options) {
	path := filepath.Join(t.TempDir(), "file.db")
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
	expect.NoError(t, err)
	expect.NoError(t, db.Ping())
	t.Cleanup(func() { expect.NoError(t, db.Close()) })
	return db, connectors.Options{"path": path}
}

func newLive(t *testing.T, kind string, driver connectors.Driver, dst *sql.DB, options connectors.Options) *live {
	src, path := openFile(t)
	l := &live{
		T: t, kind: kind, src: src, dst: dst, flow: graph.New("flow"),
		drivers: map[string]connectors.Driver{"Src": sqlite.Driver(), "Dst": driver}, options: map[string]connectors.Options{"Src": path, "Dst": options},
	}
	l.flow.ID = "flow"
	l.exec(src, sales)
	l.openStore()
	return l
}

func onSQLite(t *testing.T) *live {
	db, options := openFile(t)
	return newLive(t, "sqlite", sqlite.Driver(), db, options)
}

func onEachSQLTarget(t *testing.T, test func(*live)) {
	for kind, open := range map[string]func(*testing.T) *live{
		"sqlite": onSQLite,
		"postgres": func(t *testing.T) *live {
			db := testserver.Postgres(t)
			return newLive(t, "postgres", postgres.Driver(), db.DB, db.Options)
		},
		"mysql": func(t *testing.T) *live {
			db := testserver.MySQL(t)
			return newLive(t, "mysql", mysql.Driver(), db.DB, db.Options)
		},
		"mariadb": func(t *testing.T) *live {
			db := testserver.MariaDB(t)
			return newLive(t, "mysql", mysql.Driver(), db.DB, db.Options)
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(open(t))
		})
	}
}

func (l *live) openStore() {
	store, err := state.Open(l.TempDir())
	expect.NoError(l, err)
	l.Cleanup(func() { expect.NoError(l, store.Close()) })
	l.store = store
}

func (l *live) connect(ctx context.Context, name string, _ int) (connectors.Conn, error) {
	options, err := l.drivers[name].Resolve(l.options[name])
	if err != nil {
		return nil, err
	}
	return l.drivers[name].Connect(ctx, connectors.Config{Options: options, Log: slog.New(slog.DiscardHandler)})
}

func (l *live) exec(db *sql.DB, statements ...string) {
	l.Helper()
	for _, statement := range statements {
		_, err := db.Exec(statement)
		expect.NoError(l, err)
	}
}

// tryRun runs the flow until it has caught up.
func (l *live) tryRun() error {
	e := engine.New(engine.Config{
		Flow: l.flow, Revision: l.revision, Store: l.store, Connect: l.connect, Ledger: &l.ledger,
		Log: slog.New(slog.NewTextHandler(l.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	ctx, cancel := context.WithTimeout(l.Context(), poll.Deadline)
	var running sync.WaitGroup
	running.Go(func() { _ = e.Run(ctx) }) // Wait reports it
	err := e.Wait(ctx)
	cancel()
	running.Wait()
	return err
}

func (l *live) run(steps ...graph.Step) {
	l.Helper()
	if steps != nil {
		l.flow = l.with(steps)
	}
	expect.NoError(l, l.tryRun())
}

func (l *live) with(steps []graph.Step) graph.Flow {
	flow := l.flow
	flow.Steps = append([]graph.Step{{Read: &graph.Read{DataSource: "Src", Tables: []string{"sales"}}}}, steps...)
	return flow
}

func (l *live) foresee(steps ...graph.Step) (deliver.Migration, error) {
	conns := plan.NewConnections(l.with(steps), l.connect)
	defer func() { expect.NoError(l, conns.Close()) }()
	before, _ := plan.Build(l.Context(), l.flow, conns)
	after, findings := plan.Build(l.Context(), l.with(steps), conns)
	expect.NoError(l, findings.Err())
	return deliver.Foresee(l.Context(), conns, &l.ledger, before.Targets[0], after.Targets[0], deliver.Terms{Resumes: true, Agrees: func(string) bool { return true }})
}

// revise agrees to the losses, which must be those of the given columns.
func (l *live) revise(losing string, steps ...graph.Step) {
	l.Helper()
	migration, err := l.foresee(steps...)
	expect.NoError(l, err)
	l.Log(strings.Join(migration.Statements, "\n"))
	l.flow, l.revision = l.with(steps), graph.Revision{Number: l.revision.Number + 1}
	for _, loss := range migration.Losses {
		l.revision.Agreed = append(l.revision.Agreed, graph.Loss{Table: migration.Table, Column: loss.Column})
	}
	if got := l.revision.AgreedIn(migration.Table); !slices.Equal(got, strings.Fields(losing)) {
		l.Fatalf("got the losses %v, want those of %q", migration.Losses, losing)
	}
}

func (l *live) change(losing string, steps ...graph.Step) {
	l.Helper()
	l.revise(losing, steps...)
	l.run()
}

func (l *live) expectRefusal(part string, steps ...graph.Step) {
	l.Helper()
	if _, err := l.foresee(steps...); err == nil || !strings.Contains(err.Error(), part) {
		l.Fatalf("got the error %v, want one with %q", err, part)
	}
}

// read gives a query's rows in order, with | between their values and a space between them.
func (l *live) read(query string) (string, error) {
	rows, err := l.dst.Query(query)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	names, err := rows.Columns()
	var lines []string
	for err == nil && rows.Next() {
		cells := make([]any, len(names))
		for i := range cells {
			cells[i] = new(sql.NullString)
		}
		err = rows.Scan(cells...)
		texts := make([]string, len(cells))
		for i, cell := range cells {
			texts[i] = cell.(*sql.NullString).String
		}
		lines = append(lines, strings.Join(texts, "|"))
	}
	slices.Sort(lines)
	return strings.Join(lines, " "), errors.Join(err, rows.Err())
}

func (l *live) expect(query, want string) {
	l.Helper()
	if got, err := l.read(query); got != want || err != nil {
		l.Fatalf("%s\n got: %s %v\nwant: %s", query, got, err, want)
	}
}

// watch reads until the test ends, and fails it on any result but the given ones.
func (l *live) watch(query string, allowed ...string) {
	var reading sync.WaitGroup
	reading.Go(func() {
		for l.Context().Err() == nil {
			got, err := l.read(query)
			// MySQL turns away a statement whose snapshot is from before the table was copied.
			if err != nil && !strings.Contains(err.Error(), "Error 1412") || err == nil && !slices.Contains(allowed, got) {
				l.Errorf("a reader got %q and the error %v from: %s", got, err, query)
				return
			}
		}
	})
	l.Cleanup(reading.Wait)
}

func (l *live) expectTable(columns, indexes string) {
	l.Helper()
	queries := map[string][3]string{
		"sqlite": {
			"SELECT name || iif(pk, '*', '') FROM pragma_table_info('sold')", "SELECT name FROM pragma_index_list('sold') WHERE origin = 'c'",
			"SELECT name FROM sqlite_schema WHERE name LIKE '_tap_next%'",
		},
		"postgres": {
			"SELECT attname || CASE WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = ANY (indkey)) THEN '*' ELSE '' END " +
				"FROM pg_attribute WHERE attrelid = 'sold'::regclass AND attnum > 0 AND NOT attisdropped",
			"SELECT indexname FROM pg_indexes WHERE tablename = 'sold' AND indexdef NOT LIKE '%UNIQUE%'", "SELECT tablename FROM pg_tables WHERE tablename LIKE '_tap_next%'",
		},
		"mysql": {
			"SELECT CONCAT(COLUMN_NAME, IF(COLUMN_KEY = 'PRI', '*', '')) FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 'sold'",
			"SELECT DISTINCT INDEX_NAME FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 'sold' AND NON_UNIQUE", "SHOW TABLES LIKE '_tap_next%'",
		},
	}[l.kind]
	for i, want := range []string{columns, indexes, ""} {
		l.expect(queries[i], want)
	}
}

// fields keeps some, of which each may be renamed, as in "code:value".
func fields(list string, then ...graph.Step) []graph.Step {
	var kept []string
	var renamed [][2]string
	for field := range strings.FieldsSeq(list) {
		from, to, renames := strings.Cut(field, ":")
		kept = append(kept, from)
		if renames {
			renamed = append(renamed, [2]string{from, to})
		}
	}
	steps := []graph.Step{{Include: &graph.Paths{Paths: kept}}}
	if renamed != nil {
		steps = append(steps, graph.Step{Rename: &graph.Rename{Pairs: renamed}})
	}
	return append(steps, then...)
}

func sold(key ...string) graph.Step {
	return graph.Step{Write: &graph.Write{DataSource: "Dst", Tables: []string{"sold"}, Key: key}}
}

func countedBy(names ...string) []graph.Step {
	groups := &graph.Expressions{}
	for _, name := range names {
		groups.Fields = append(groups.Fields, graph.Expression{Name: name, Path: name})
	}
	return []graph.Step{{GroupBy: groups}, {Aggregate: &graph.Expressions{Fields: []graph.Expression{{Name: "n", SQL: "count(*)"}}}}, sold()}
}

func TestColumnsAreFittedUnderAReader(t *testing.T) {
	onEachSQLTarget(t, func(l *live) {
		cleaning := sold()
		cleaning.Write.Existing = graph.CleanTable
		l.run(fields("id day code small:price", cleaning)...)
		l.exec(l.dst, "CREATE INDEX by_day ON sold (day)", "CREATE VIEW days AS SELECT id, day FROM sold", "ALTER TABLE sold ADD COLUMN note INTEGER", "UPDATE sold SET note = 7")
		l.watch("SELECT * FROM days", "1|1 2|2 3|2")

		l.change("", fields("id day code email large:price", cleaning)...)
		l.exec(l.src, "UPDATE sales SET large = 12345.25 WHERE id = 1")
		l.run()
		l.expect("SELECT email, price, note FROM sold", "a@x|12345.25|7 b@x|20.25|7 c@x|30.25|7")

		l.expectRefusal("the view days", fields("id code email large:price", cleaning)...)
		l.revise("code", fields("id day email large:price", cleaning)...)
		l.revision.Agreed = nil
		l.run()
		l.expect("SELECT count(code) FROM sold", "0")

		l.change("price email", fields("id day small:price", cleaning)...)
		l.expectTable("code day id* note price", "by_day")
		l.expect("SELECT price, note FROM sold", "1.25|7 2.25|7 3.25|7")
		if _, err := l.dst.Exec("UPDATE sold SET price = 12345.25"); err == nil && l.kind != "sqlite" {
			l.Fatal("the column has not been narrowed")
		}
	})
}

func TestAChangeThatWaitsForOneReaderLetsOthersGoOn(t *testing.T) {
	onEachSQLTarget(t, func(l *live) {
		waiting, locks := map[string]string{
			"postgres": "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'sold'::regclass",
			"mysql":    "SELECT count(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO LIKE 'ALTER%' AND STATE LIKE 'Waiting%'",
		}[l.kind]
		if !locks {
			l.Skip("readers take no lock")
		}
		l.run(fields("id day", sold())...)
		report, err := l.dst.Begin()
		expect.NoError(l, err)
		defer func() { _ = report.Rollback() }() // it has committed, unless the test has failed
		var count int
		expect.NoError(l, report.QueryRow("SELECT count(*) FROM sold").Scan(&count))

		l.revise("", fields("id day email", sold())...)
		changed := make(chan error, 1)
		go func() { changed <- l.tryRun() }()
		poll.Until(l, "the change to wait for the report", func() bool {
			expect.NoError(l, l.dst.QueryRow(waiting).Scan(&count))
			return count > 0
		})
		// Behind a change that goes on waiting, this would wait for as long as the report does.
		ctx, cancel := context.WithTimeout(l.Context(), 20*time.Second)
		defer cancel()
		expect.NoError(l, l.dst.QueryRowContext(ctx, "SELECT count(*) FROM sold").Scan(&count))
		expect.NoError(l, report.Commit())
		expect.NoError(l, <-changed)
		l.expect("SELECT email FROM sold", "a@x b@x c@x")
	})
}

func TestASummaryGetsAnotherKeyAtOneMoment(t *testing.T) {
	onEachSQLTarget(t, func(l *live) {
		l.run(countedBy("category")...)
		l.exec(l.dst, "CREATE INDEX by_n ON sold (n)", "CREATE VIEW counts AS SELECT n FROM sold")
		if l.kind == "postgres" {
			l.exec(l.dst, "GRANT SELECT ON sold TO PUBLIC")
		}
		l.watch("SELECT * FROM counts", "1 2", "1 1 1")

		l.change("", countedBy("category", "day")...)
		l.expect("SELECT category, day, n FROM sold", "tea|1|1 tea|2|1 |2|1")
		l.change("category", countedBy("day")...)
		l.expectTable("day* n", "by_n")
		l.change("day", countedBy("category")...)
		l.exec(l.src, "UPDATE sales SET category = NULL WHERE id = 1")
		l.run()
		l.expect("SELECT category, n FROM sold", "tea|1 |2")
		l.expectTable("category n", "by_n")
		if l.kind == "postgres" {
			l.expect("SELECT has_table_privilege('public', 'sold', 'SELECT')", "true")
		}
	})
}

func TestRowsGetAnotherKeyAndAnotherType(t *testing.T) {
	onEachSQLTarget(t, func(l *live) {
		l.run(fields("id email code:value", sold())...)
		l.exec(l.dst, "CREATE INDEX by_id ON sold (id)")
		l.watch("SELECT email, concat(value) FROM sold", "a@x|one b@x|two c@x|three", "a@x|1 b@x|2 c@x|2")

		l.change("value", fields("id email day:value", sold())...)
		l.expect("SELECT sum(value) FROM sold", "5")
		l.change("", fields("id email day:value", sold("email"))...)
		l.expectTable("email* id value", "by_id")

		l.exec(l.dst, "ALTER TABLE sold ADD COLUMN note INTEGER", "UPDATE sold SET note = 7")
		l.expectRefusal(`column "note"`, fields("id email day:value", sold())...)
		l.exec(l.dst, "UPDATE sold SET note = NULL")

		expect.NoError(l, ingest.Release(l.Context(), l.flow, l.connect))
		lasting := filepath.Join(l.TempDir(), "state")
		expect.NoError(l, l.store.CopyLasting(lasting))
		store, err := state.Open(lasting)
		expect.NoError(l, err)
		l.Cleanup(func() { expect.NoError(l, store.Close()) })
		l.store = store
		l.run(fields("id email day:value code", sold())...)
		l.expectTable("code email id* note value", "by_id")
	})
}

func TestARetypingThatTheDefinitionsDoNotShowCanBeAgreedTo(t *testing.T) {
	onEachSQLTarget(t, func(l *live) {
		l.run(fields("id day:value", sold())...)
		l.flow = l.with(fields("id code:value", sold())) // stored, and never begun
		l.change("value", fields("id email code:value", sold())...)
		l.expect("SELECT value FROM sold", "one three two")

		l.change("value", fields("id email day:value", sold())...)
		l.change("value", fields("id email code:value", graph.Step{JS: &graph.JS{Code: "return record"}}, sold("email"))...)
		l.expect("SELECT value FROM sold", "one three two")
	})
}

func TestRowsWithNoSchemaGetAnotherKey(t *testing.T) {
	onEachSQLTarget(t, func(l *live) {
		script := func(value string) graph.Step {
			return graph.Step{JS: &graph.JS{Code: fmt.Sprintf("record.made = %s; return record", value)}}
		}
		l.run(fields("id email code", script("record.id * 2"), sold())...)
		l.watch("SELECT count(*) FROM sold", "3")
		l.change("", fields("id email code", script("record.code"), sold("made"))...)
		l.exec(l.src, "UPDATE sales SET code = 'uno' WHERE id = 1")
		l.run()
		l.expect("SELECT id, made FROM sold", "1|uno 2|two 3|three")
		l.expectTable("code email id made*", "")
	})
}

func TestAChangeOfKeyThatFailsAtItsEndIsResumed(t *testing.T) {
	onEachSQLTarget(t, func(l *live) {
		l.run(countedBy("day")...)
		l.exec(l.dst, "CREATE UNIQUE INDEX one_each ON sold (n)")
		l.watch("SELECT n FROM sold", "1 2", "1 1 1", "1 1 2")
		l.revise("", countedBy("day", "email")...)
		if err := l.tryRun(); err == nil {
			l.Fatal("the index has let equal counts in")
		}
		l.expect("SELECT day, n FROM sold", "1|1 2|2")
		l.exec(l.dst, map[bool]string{true: "DROP INDEX one_each ON sold", false: "DROP INDEX one_each"}[l.kind == "mysql"])
		l.exec(l.src, "INSERT INTO sales (id, email, day) VALUES (4, 'a@x', 1)")
		l.run()
		l.expect("SELECT day, email, n FROM sold", "1|a@x|2 2|b@x|1 2|c@x|1")
		l.expectTable("day* email* n", "")
	})
}

func TestAChangeOfKeyThatIsUnderWayCanBeTakenBack(t *testing.T) {
	onEachSQLTarget(t, func(l *live) {
		l.run(fields("id email", sold())...)
		l.watch("SELECT id FROM sold", "1 2 3", "1 2 3 4")
		l.exec(l.src, "INSERT INTO sales (id, email, day) VALUES (4, 'a@x', 1)")
		l.revise("", fields("id email", sold("email"))...)
		if err := l.tryRun(); err == nil {
			l.Fatal("two rows have had one key")
		}
		l.change("", fields("id email", sold())...)
		l.expect("SELECT id FROM sold", "1 2 3 4")
		l.expectTable("email id*", "")
	})
}

func TestAKeyIsKeptWhereRowsWouldBeLost(t *testing.T) {
	l := onSQLite(t)
	keeping := func(key string) graph.Step {
		step := sold(key)
		step.Write.OnDelete = graph.OnDeleteIgnore
		return step
	}
	l.run(keeping("id"))
	l.expectRefusal(`on_delete="ignore"`, keeping("email"))
	l.exec(l.dst, "CREATE TABLE refunds (sale INTEGER REFERENCES sold (id))")
	l.expectRefusal("the foreign key refunds(sale)", sold("email"))
}

func TestAJournalGainsColumnsAndLosesNothing(t *testing.T) {
	l := onSQLite(t)
	history := func(key ...string) graph.Step {
		step := sold(key...)
		step.Write.Mode = graph.ModeHistory
		return step
	}
	l.run(fields("id code", history())...)
	l.expectRefusal(`mode="history"`, fields("id email", history("email"))...)
	l.change("", fields("id email", history())...)
	l.expect("SELECT code, email, _valid_to IS NULL FROM sold WHERE id = 1", "one||0 |a@x|1")
}

func TestDocumentsGetAnotherKeyAndKeepTheirIndexes(t *testing.T) {
	db := testserver.MongoDB(t)
	l, collection := newLive(t, "mongodb", mongodb.Driver(), nil, db.Options), db.DB.Collection("sold")
	l.run(countedBy("category")...)
	_, err := collection.Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: bson.M{"n": 1}})
	expect.NoError(t, err)
	l.change("category", countedBy("day", "email")...)
	for want, filter := range map[int64]bson.M{3: {"n": 1}, 0: {"category": bson.M{"$exists": true}}} {
		if got, err := collection.CountDocuments(t.Context(), filter); got != want || err != nil {
			t.Errorf("%v finds %d documents, want %d: %v", filter, got, want, err)
		}
	}
	indexes, err := collection.Indexes().ListSpecifications(t.Context())
	if err != nil || !slices.ContainsFunc(indexes, func(index mongo.IndexSpecification) bool { return index.Name == "n_1" }) {
		t.Errorf("the index is not among %v: %v", indexes, err)
	}
}
