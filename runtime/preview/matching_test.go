package preview_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/poll"
	"tap/internal/testserver"
	"tap/runtime/deliver"
	"tap/runtime/engine"
	"tap/runtime/preflight"
	"tap/runtime/preview"
	"tap/runtime/state"
)

// liveFlow follows changes in an engine of the test's own.
type liveFlow struct {
	*rig
	engine.Config
	engine *engine.Engine
}

func (r *rig) newLiveFlow(chain string) *liveFlow {
	store, err := state.Open(r.path("state"))
	r.must(err)
	r.Cleanup(func() { r.must(store.Close()) })
	log, flow := slog.New(slog.DiscardHandler), r.build(chain)
	flow.ID = "j" + strconv.FormatUint(rand.Uint64(), 36)
	return &liveFlow{rig: r, Config: engine.Config{Flow: flow, Store: store, Log: log, Connect: r.control.Home().Connector(log), Ledger: new(deliver.MemoryLedger)}}
}

func (f *liveFlow) start() (stop func()) {
	f.engine = engine.New(f.Config)
	ctx, cancel := context.WithCancel(f.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = f.engine.Run(ctx) // Wait reports it
	}()
	return func() {
		cancel()
		<-ended
	}
}

func (f *liveFlow) tryWait() error {
	ctx, cancel := context.WithTimeout(f.Context(), 3*poll.Deadline)
	defer cancel()
	return f.engine.Wait(ctx)
}

func (f *liveFlow) wait() {
	f.Helper()
	f.must(f.tryWait())
}

// holds waits, and compares the one value of a query on the rig's SQLite file.
func (f *liveFlow) holds(query, want string) {
	f.Helper()
	f.wait()
	var got sql.NullString
	f.must(f.shop.QueryRow(query).Scan(&got))
	if got.String != want {
		f.Errorf("%s gives %q, want %q", query, got.String, want)
	}
}

func (r *rig) previews(chain, want string) {
	r.Helper()
	if got := fmt.Sprint(lines(r.preview(chain, preview.Options{Rows: preview.MaxRows}).Tables[0])); got != want {
		r.Errorf("%s\n got: %s\nwant: %s", chain, got, want)
	}
}

func (r *rig) saveRefuses(chain string, phrases ...string) {
	r.Helper()
	report := preflight.Check(r.Context(), r.build(chain), r.control.Home().Reader(slog.New(slog.DiscardHandler)))
	if (report.Err() == nil) != (phrases == nil) {
		r.Fatalf("%s\ngave the problems %v, want %q", chain, report.Err(), phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(report.Err().Error(), phrase) {
			r.Errorf("the refusal does not say %q: %v", phrase, report.Err())
		}
	}
}

const currencies = `CREATE TABLE currencies (code VARCHAR(3) COLLATE utf8mb4_general_ci PRIMARY KEY, name TEXT);
	CREATE TABLE prices (id INT PRIMARY KEY, currency VARCHAR(3) COLLATE utf8mb4_general_ci);
	INSERT INTO currencies VALUES ('SEK', 'krona'); INSERT INTO prices VALUES (1, 'sek'), (2, 'SEK'), (3, 'sék');`

func TestOnlyColumnsOfOneDatabaseMatchByItsCollation(t *testing.T) {
	r := newRig(t)
	db, other := testserver.MySQL(t), testserver.MySQL(t)
	db.Exec(t, currencies)
	other.Exec(t, currencies)
	r.save("mysql", "DB", db.Options)
	r.save("mysql", "SameServer", other.Options)
	r.exec(`CREATE TABLE prices (id INTEGER PRIMARY KEY, currency TEXT); INSERT INTO prices VALUES (1, 'sek'), (2, 'SEK')`)
	const found, all = `.lookup("DB.currencies", relation=[["currency", "code"]]).filter("name IS NOT NULL").include("id")`, `[{"id":1} {"id":2} {"id":3}]`
	r.previews(`read_from("DB.prices")`+found, all)
	r.previews(`read_from("SameServer.prices")`+found, all)
	r.previews(`read_from("DB.prices").rename("currency", "c").rename("c", "currency").js("record.n = 1; return record")`+found, all)
	r.previews(`read_from("DB.prices").lookup("DB.prices", relation=[["id", "id"]], path="own", type="array").flat_unwind("own", array_elem="OBJECT")`+
		`.lookup("DB.currencies", relation=[["own_currency", "code"]]).filter("name = 'krona' AND id = 1").include("id").write_to("Out.t", pk=["id"])`, `[{"id":1}]`)
	r.previews(`read_from("DB.q", query="SELECT * FROM prices")`+found, all)
	r.previews(`read_from("DB.prices").type_adjust([("currency", "String")])`+found, `[{"id":2}]`)
	r.previews(`read_from("Shop.prices")`+found, `[{"id":2}]`)
}

func TestALookupFollowsAChangeOfCollation(t *testing.T) {
	r := newRig(t)
	db := testserver.MySQL(t)
	db.Exec(t, currencies)
	r.save("mysql", "DB", db.Options)
	const chain = `read_from("DB.prices").lookup("DB.currencies", relation=[["currency", "code"]]).write_to("Shop.t")`
	const found = "SELECT group_concat(id) FROM t WHERE name IS NOT NULL"
	flow := r.newLiveFlow(chain)
	defer flow.start()()
	flow.holds(found, "1,2,3")
	db.Exec(t, "ALTER TABLE prices MODIFY currency VARCHAR(3) COLLATE utf8mb4_bin")
	flow.holds(found, "2")

	db.Exec(t, "ALTER TABLE prices MODIFY currency VARCHAR(3) COLLATE utf8mb4_unicode_ci")
	const mix = "refuses to mix utf8mb4_unicode_ci and utf8mb4_general_ci"
	if err := flow.tryWait(); err == nil || !strings.Contains(err.Error(), mix) {
		t.Errorf("got the error %v, want one with %q", err, mix)
	}
	r.saveRefuses(chain, mix, `type_adjust([("currency", "String")])`)
}

func TestThePaddingOfACharDoesNotCount(t *testing.T) {
	r := newRig(t)
	db := testserver.Postgres(t)
	db.Exec(t, `CREATE TABLE t (id int PRIMARY KEY, code char(6), name varchar(6)); INSERT INTO t VALUES (1, 'ab', 'ab'), (2, 'AB', 'ab '), (3, 'abc', 'abc ')`)
	r.save("postgres", "DB", db.Options)
	for _, condition := range []string{
		"code = 'ab'", "code = 'ab  '", "'ab' <> code", "code = name", "code IN ('ab ', 'x')", "name IN (code)", "code BETWEEN 'ab' AND 'ab'",
		"CASE code WHEN 'ab ' THEN TRUE END", "NULLIF(code, 'ab') IS NULL", "LOWER(code) = 'ab'", "CHAR_LENGTH(code) = 2", "name = 'ab'",
	} {
		var want string
		r.must(db.DB.QueryRow(`SELECT '[' || string_agg('{"id":' || id || '}', ' ' ORDER BY id) || ']' FROM t WHERE ` + condition).Scan(&want))
		r.previews(fmt.Sprintf(`read_from("DB.t").filter(%q).include("id")`, condition), want)
	}
	r.exec(`INSERT INTO products VALUES ('ab', 'Ab')`)
	r.previews(`read_from("DB.t").lookup("Shop.products", relation=[["code", "sku"]]).filter("title = 'Ab'").include("id")`, `[{"id":1}]`)
	r.previews(`read_from("Shop.products").lookup("DB.t", relation=[["sku", "code"]]).filter("id = 1").include("sku")`, `[{"sku":"ab"}]`)

	// An earlier version's filter is played by one that also misses the row.
	flow := r.newLiveFlow(`read_from("DB.t").filter("code = 'abc'").write_to("Shop.t")`)
	stop := flow.start()
	flow.holds("SELECT group_concat(id) FROM t", "3")
	stop()
	flow.Flow.Steps[1].Filter.Condition = "code IN ('ab', 'abc')"
	r.must(flow.Store.Update(func(txn *state.Txn) error {
		for id := range txn.Scan(state.Named("inputs"), "", "") {
			progress, _ := state.Load[map[string]json.RawMessage](txn, state.Named("inputs"), id)
			delete(progress, "matched")
			state.Save(txn, state.Named("inputs"), id, progress)
		}
		return nil
	}))
	defer flow.start()()
	flow.holds("SELECT group_concat(id) FROM t", "1,3")
}

func TestSaveRefusesAFlattenedLookupThatWouldLoseAField(t *testing.T) {
	r := newRig(t)
	r.exec("ALTER TABLE orders ADD updated_at; ALTER TABLE customers ADD updated_at")
	const orders, customers, out = `read_from("Shop.orders")`, `.lookup("Shop.customers", relation=[["customer_id", "id"]]`, `).write_to("Shop.t")`
	r.saveRefuses(orders+customers+out, `both the row and Shop.customers have a field "updated_at"`, `rename("updated_at", "NEW_NAME") or exclude("updated_at")`)
	r.saveRefuses(orders + `.rename("updated_at", "ordered_at")` + customers + out)
	r.saveRefuses(orders + `.exclude("updated_at")` + customers + out)
	r.saveRefuses(orders + customers + `, includes="name"` + out)
	r.saveRefuses(orders + customers + `, path="customer"` + out)
	r.saveRefuses(orders+`.rename("tags", "customers")`+customers+`, type="array"`+out, `would replace the row's own field "customers"`)
}

func TestSaveNamesEveryKeylessTableOfAPattern(t *testing.T) {
	r := newRig(t)
	r.exec("CREATE TABLE visits (page TEXT)")
	r.save("sqlite", "Copy", connectors.Options{"path": r.path("copy.db")})
	r.saveRefuses(`read_from(Source("Shop", table_re=".*")).write_to("Copy")`, "no primary key", "Shop.notes, Shop.visits", "exclude_tables")
}
