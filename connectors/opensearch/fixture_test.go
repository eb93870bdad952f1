package opensearch_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/opensearch"
	"tap/internal/expect"
	"tap/internal/testserver"
)

type sink interface {
	connectors.Rebuilder
	connectors.Leaser
	connectors.Source
}

// fixture is one test's part of a server. Its table is t, whose key is id.
type fixture struct {
	*testing.T
	database
	ctx     context.Context
	options connectors.Options
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	return fixtureOn(t, testserver.OpenSearch(t))
}

func fixtureOn(t *testing.T, server *testserver.OpenSearchServer) fixture {
	return fixture{t, database{server}, t.Context(), server.Options()}
}

func (f fixture) try(options ...connectors.Options) (sink, error) {
	conn, err := connectortest.Connect(f.ctx, f, opensearch.Driver(), f.Output(), slices.Insert(options, 0, f.options)...)
	if err != nil {
		return nil, err
	}
	return conn.(sink), nil
}

func (f fixture) connect(options ...connectors.Options) sink {
	f.Helper()
	conn, err := f.try(options...)
	expect.NoError(f, err)
	return conn
}

// epoch connects, and takes the lease over.
func (f fixture) epoch(number int64) sink {
	f.Helper()
	conn := f.connect()
	old, err := conn.Lease(f.ctx, "flow")
	expect.NoError(f, err)
	expect.NoError(f, conn.SwapLease(f.ctx, "flow", old, connectors.Lease{Epoch: number, Nonce: "A"}))
	return conn
}

// gate may answer a request in the server's place, and then reports true.
type gate func(w http.ResponseWriter, r *http.Request, body []byte) bool

func (f fixture) proxy(before gate) http.Handler {
	address, err := url.Parse(f.URL)
	expect.NoError(f, err)
	server := httputil.NewSingleHostReverseProxy(address)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !before(w, r, body) {
			server.ServeHTTP(w, r)
		}
	})
}

// behind gives a fixture whose connections pass the gate.
func (f fixture) behind(before gate) fixture {
	proxy := httptest.NewServer(f.proxy(before))
	f.Cleanup(proxy.Close)
	f.options = connectors.Options{"url": proxy.URL, "index_prefix": f.Prefix}
	return f
}

func isBulk(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/_bulk") }

func column(name string, kind connectors.Kind, fields ...connectors.Column) connectors.Column {
	return connectors.Column{Name: name, Kind: kind, Nullable: true, Fields: fields}
}

func specOf(columns ...connectors.Column) connectors.TargetSpec {
	columns = slices.Insert(columns, 0, column("id", connectors.KindInt))
	return connectors.TargetSpec{Table: connectors.Table{Name: "t", Key: []string{"id"}, Columns: columns}}
}

func textSpec() connectors.TargetSpec { return specOf(column("v", connectors.KindText)) }

func (f fixture) check(conn sink, spec connectors.TargetSpec) error {
	findings := conn.CheckTarget(f.ctx, spec)
	return findings.Err()
}

func (f fixture) open(conn sink, spec connectors.TargetSpec) connectors.Target {
	f.Helper()
	expect.NoError(f, f.check(conn, spec))
	target, err := conn.OpenTarget(f.ctx, spec)
	expect.NoError(f, err)
	return target
}

// writesOf upserts each JSON document, and deletes the key of one that has only its id.
func (f fixture) writesOf(documents ...string) (writes []connectors.Write) {
	for _, text := range documents {
		row := document{Source: json.RawMessage(text)}.row(f)
		writes = append(writes, connectors.Write{Key: row.Key([]string{"id"}), Row: row, Delete: len(row.Names) == 1})
	}
	return writes
}

func (f fixture) write(target connectors.Target, documents ...string) {
	f.Helper()
	rejections, err := target.Write(f.ctx, f.writesOf(documents...))
	if err != nil || rejections != nil {
		f.Fatalf("Write = %v, %v", rejections, err)
	}
}

// ask is Do with the prefix in place of each @.
func (f fixture) ask(request, body string) string {
	f.Helper()
	return string(f.Do(f, strings.ReplaceAll(request, "@", f.Prefix), strings.ReplaceAll(body, "@", f.Prefix)))
}

// expectFound wants a search of t to give just these sources, which are in order.
func (f fixture) expectFound(want ...string) {
	f.Helper()
	f.ask("POST /@t/_refresh", "")
	var got []string
	for _, found := range f.searched(f, "t") {
		got = append(got, string(found.Source))
	}
	slices.Sort(got)
	expect.Equal(f, got, want)
}

func (f fixture) expectMatches(query string, want int) {
	f.Helper()
	f.ask("POST /@t/_refresh", "")
	var answer struct{ Count int }
	expect.NoError(f, json.Unmarshal([]byte(f.ask("POST /@t/_count", `{"query":`+query+`}`)), &answer))
	if answer.Count != want {
		f.Errorf("%s matches %d documents, want %d", query, answer.Count, want)
	}
}

// indexes counts those behind t.
func (f fixture) indexes() int {
	return strings.Count(f.ask("GET /_cat/indices/@tap-t-*?h=index", ""), "\n")
}
