package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// searchable is a shell whose data source Search is OpenSearch, behind a proxy that can turn writes away.
type searchable struct {
	*shell
	shop   *database
	server *testserver.OpenSearchServer
	// bulks is how many more bulk requests the proxy lets through, and refused counts the others.
	bulks, refused atomic.Int64
}

const everyBulk = 1 << 40

func newSearchable(t *testing.T, sourceKind string) *searchable {
	t.Parallel()
	s := &searchable{server: testserver.OpenSearch(t), shop: newDatabase(t, sourceKind)}
	s.bulks.Store(everyBulk)
	address, err := url.Parse(s.server.URL)
	expect.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(address)
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "tap-writer-") && strings.HasSuffix(r.URL.Path, "/_bulk") && s.bulks.Add(-1) < 0 {
			_, _ = io.Copy(io.Discard, r.Body)
			s.refused.Add(1)
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	s.shell = newShell(t)
	options := s.server.Options()
	options["url"] = proxy.URL
	s.eval(declare(s.shop.driver(), "Shop", s.shop.options) + "\n" + declare("opensearch", "Search", options))
	return s
}

// ask puts the test's prefix in place of each @.
func (s *searchable) ask(request, body string) string {
	s.t.Helper()
	return string(s.server.Do(s.t, strings.ReplaceAll(request, "@", s.server.Prefix), strings.ReplaceAll(body, "@", s.server.Prefix)))
}

// searchAll gives what a search finds, with no refresh.
func searchAll(t testing.TB, server *testserver.OpenSearchServer, table string) (rows []row) {
	t.Helper()
	var answer struct {
		Hits struct {
			Hits []struct {
				Source row `json:"_source"`
			}
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(server.Do(t, "GET /"+server.Prefix+table+"/_search?size=10000", "")))
	decoder.UseNumber()
	expect.NoError(t, decoder.Decode(&answer))
	for _, hit := range answer.Hits.Hits {
		rows = append(rows, plain(hit.Source).(row))
	}
	return rows
}

func (s *searchable) found(table string) []row { return searchAll(s.t, s.server, table) }

func (s *searchable) expectFound(table, query string) {
	s.t.Helper()
	expectRows(s.t, s.found(table), s.shop.query(query))
}

// indexes names those behind the table t.
func (s *searchable) indexes() []string {
	return strings.Fields(s.ask("GET /_cat/indices/@tap-t-*?h=index", ""))
}

// stall lets so many bulk requests through, runs the commands, and returns once the flow is turned away.
func (s *searchable) stall(bulks int64, commands string) {
	s.t.Helper()
	s.bulks.Store(bulks)
	s.refused.Store(0)
	s.eval(commands)
	poll.Until(s.t, "the flow to be turned away", func() bool { return s.refused.Load() > 0 })
}

func (s *searchable) expectOutput(command string, parts ...string) {
	s.t.Helper()
	got := s.eval(command)
	for _, part := range parts {
		if !strings.Contains(got, part) {
			s.t.Errorf("%s gave %s\nwant %q", command, got, part)
		}
	}
}

const (
	threeRows  = "CREATE TABLE t (id INTEGER PRIMARY KEY, v VARCHAR(20), n INTEGER); INSERT INTO t VALUES (1, 'a', 10), (2, 'a', 20), (3, NULL, 30)"
	searchFlow = `Flow("f").read_from("Shop.t")%s.write_to(%s)`
)

func (s *searchable) start(steps, sink string) {
	s.t.Helper()
	s.eval(fmt.Sprintf(searchFlow, steps, sink) + ".start()\nwait f")
}

func TestOpenSearchShowsChangesOnceWaitReturns(t *testing.T) {
	s := newSearchable(t, "sqlite")
	s.shop.exec(threeRows)
	s.start("", `"Search.t"`)
	s.expectFound("t", "SELECT * FROM t")
	s.ask("PUT /@t/_settings", `{"refresh_interval": -1}`)
	s.shop.exec("UPDATE t SET id = 4 WHERE id = 1; UPDATE t SET v = 'b' WHERE id = 2; DELETE FROM t WHERE id = 3")
	s.eval("wait f")
	s.expectFound("t", "SELECT * FROM t")
}

func TestOpenSearchIsReadBackAndRepaired(t *testing.T) {
	s := newSearchable(t, "sqlite")
	s.shop.exec(threeRows)
	s.start("", `"Search.t"`)
	s.expectOutput("count Search.t\nshow tables Search\npeek Search.t\nverify f", "has 3 records", "30", "3 rows checked, no differences")
	s.expectOutput("peek Search.t --key 2", "20")
	s.fails(`Flow("r").read_from("Search.t").write_to("Shop.r").save()`, "Search cannot be read by a flow")
	s.fails("peek Search.tt", `did you mean "t"`)

	s.eval("stop f")
	s.ask("POST /@t/_bulk", `{"delete":{"_id":"1"}}
{"update":{"_id":"2"}}
{"doc":{"n":21}}
{"index":{"_id":"9"}}
{"id":9}
{"index":{"_id":"stray"}}
{"v":"x"}
`)
	if report, _, err := s.try("-e", "verify f"); err == nil || !strings.Contains(report, "1 missing, 2 extra, 1 different") {
		t.Errorf("verify gave %v:\n%s", err, report)
	}
	s.eval("start f\nverify f --repair")
	s.expectFound("t", "SELECT * FROM t")

	s.ask("POST /@t/_delete_by_query?refresh=true", `{"query":{"match_all":{}}}`)
	s.eval("wait f")
	s.expectFound("t", "SELECT * FROM t")
	s.eval("stop f")
	s.ask("DELETE /@tap-t-*", "")
	s.fails("start f\nwait f", "dropped or replaced", "reset f")
}

func TestOpenSearchMappingConflictsAreRowErrors(t *testing.T) {
	s := newSearchable(t, "sqlite")
	s.shop.exec(threeRows + "; UPDATE t SET v = '10.0.0.1' WHERE id = 1")
	s.ask("PUT /@t", `{"mappings":{"properties":{"v":{"type":"ip"}}}}`)
	s.ask("PUT /@t/_doc/theirs", `{"note":"not the flow's"}`)
	s.fails(fmt.Sprintf(searchFlow, "", `"Search.t"`)+".start()\nwait f", "id=2", "field [v] of type [ip]")

	s.shop.exec("UPDATE t SET v = '10.0.0.2' WHERE id = 2")
	s.eval("start f\nwait f\nstop f\nreset f\nstart f\nwait f")
	expectRows(t, s.found("t"), append(s.shop.table("t"), row{"note": "not the flow's"}))
}

func TestOpenSearchIsRebuiltBehindItsAliasThroughAKill(t *testing.T) {
	for name, sink := range map[string]string{"kept": `Sink("Search.t")`, "clean_data": `Sink("Search.t").clean_data()`, "clean_table": `Sink("Search.t").clean_table()`} {
		t.Run(name, func(t *testing.T) {
			s := newSearchable(t, "sqlite")
			// The rows make several batches.
			s.shop.exec(`CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, pad TEXT);
				WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2500) INSERT INTO t SELECT i, i, '' FROM n`)
			s.start("", sink)
			old, first := s.shop.table("t"), s.indexes()
			s.eval("stop f")
			s.shop.exec("DELETE FROM t WHERE id % 5 = 0; UPDATE t SET n = -n, pad = printf('%3000s', '')")

			s.stall(1, "reset f\nstart f")
			poll.Until(t, "a part of the new index", func() bool { return len(s.found("tap-next-t")) > 0 })
			s.kill("f")
			expectRows(t, s.found("t"), old)
			s.stall(0, "start f")
			expectRows(t, s.found("t"), old)

			s.bulks.Store(everyBulk)
			s.eval("wait f")
			s.expectFound("t", "SELECT * FROM t")
			if now := s.indexes(); len(now) != 1 || now[0] == first[0] {
				t.Errorf("the indexes were %v, and are %v", first, now)
			}
		})
	}
}

func TestOpenSearchIsChangedInPlaceUnlessATypeOrTheKeyChanges(t *testing.T) {
	s := newSearchable(t, "sqlite")
	s.shop.exec(threeRows)
	s.start("", `"Search.t"`)
	first := s.indexes()
	change := func(steps, sink string) string { return fmt.Sprintf(searchFlow, steps, sink) + ".save(reload=True)" }

	s.eval(change(`.filter("n > 10").add_fields([["more", "Integer", "2 * record.n"]])`, `"Search.t"`) + "\nwait f")
	const doubled = "SELECT *, 2 * n AS more FROM t WHERE n > 10"
	s.expectFound("t", doubled)
	expect.Equal(t, s.indexes(), first)

	const worded = `.add_fields([["more", "String", "'no. ' + record.n"]])`
	s.stall(0, change(worded, `"Search.t"`))
	s.kill("f")
	s.expectFound("t", doubled)
	s.bulks.Store(everyBulk)
	s.eval("start f\nwait f")
	s.expectFound("t", "SELECT *, 'no. ' || n AS more FROM t")

	s.eval(change(worded, `"Search.t", pk=["n"]`) + "\nwait f\nverify f")
	s.expectFound("t", "SELECT *, 'no. ' || n AS more FROM t")
	expect.Equal(t, strings.Contains(s.ask("GET /@t/_source/30", ""), "no. 30"), true)
	expect.Equal(t, len(s.indexes()), 1)
}

func TestOpenSearchFollowsAColumnToAnotherType(t *testing.T) {
	s := newSearchable(t, "mysql")
	s.shop.exec(threeRows)
	s.eval(`Flow("f").read_from(Source("Shop.t").enableDDL()).write_to("Search.t").start()` + "\nwait f")
	s.shop.exec("ALTER TABLE t MODIFY n VARCHAR(10), ADD price DECIMAL(30,10); UPDATE t SET n = 'many', price = 12345678901234567890.0123456789 WHERE id = 1")
	s.eval("wait f\nverify f")
	s.expectFound("t", "SELECT * FROM t")
}

func TestOpenSearchHoldsSummariesAndHistory(t *testing.T) {
	s := newSearchable(t, "mysql")
	s.shop.exec(threeRows)
	s.start(`.group_by("v").aggregate(total="sum(n)")`, `"Search.t"`)
	s.eval(`Flow("h").read_from("Shop.t").write_to("Search.history", mode="history").start()
Flow("c").read_from("Shop.t").write_to("Search.changes", mode="changes").start()
wait h
wait c`)
	s.shop.exec("UPDATE t SET n = 11 WHERE id = 1; UPDATE t SET n = 12, v = 'b' WHERE id = 1; DELETE FROM t WHERE id = 2")
	// A reset loses no version, and adds none.
	s.eval("wait h\nwait c\nstop h\nreset h\nstart h\nwait h\nwait f\nverify f\nverify h")

	s.expectFound("t", "SELECT v, SUM(n) AS total FROM t GROUP BY v")
	expect.Equal(t, s.ask("GET /@t/_count?q=total:>20&filter_path=count", ""), `{"count":1}`)
	expectHistory(t, s.journal("history"), "n", "1: 10, 11, 12", "2: 20, gone", "3: 30")
	expectChanges(t, s.journal("changes"), "n", "read 1 10", "read 2 20", "read 3 30", "update 1 10>11", "update 1 11>12", "delete 2 20>")
}

// journal spells the times of versions as a SQL driver's rows have them.
func (s *searchable) journal(table string) []row {
	rows := s.found(table)
	for _, r := range rows {
		for _, field := range []string{"_valid_from", "_valid_to", "_committed_at"} {
			if text, isSet := r[field].(string); isSet {
				r[field] = plain(strings.NewReplacer("T", " ", "Z", "").Replace(text))
			}
		}
	}
	return rows
}

func TestOpenSearchRefusesAWrongPasswordAtSaveAndNeverShowsIt(t *testing.T) {
	t.Parallel()
	locked := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer locked.Close()
	s := newShell(t)
	said := s.fails(fmt.Sprintf(`DataSource("opensearch", "Search", {"url": "http://tap:s3cret@%s"}).save()`, locked.Listener.Addr()), "401", "check username and password")
	expect.Equal(t, strings.Contains(said, "s3cret"), false)
}

func TestTheSearchIndexHowTo(t *testing.T) {
	t.Parallel()
	// The page's names have no prefix.
	server := &testserver.OpenSearchServer{URL: testserver.OpenSearch(t).URL}
	t.Cleanup(func() {
		server.Do(t, "DELETE /tap-products-*", "")
		server.Do(t, "DELETE /_index_template/products*", "")
	})
	w := newWorld(t)
	w.env = append(w.env, "SEARCH_URL="+server.URL)
	w.follow(t, manual("how-to/search-index.md"))
	expectRows(t, searchAll(t, server, "products"), []row{{
		"id": "10", "brand_id": "1", "title": "Steel kettle", "listed": "1",
		"brand": row{"name": "Alpina"}, "variants": []row{{"color": "blue", "price": "29.9"}},
	}})
}
