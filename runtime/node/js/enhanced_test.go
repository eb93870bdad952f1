package js_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/js"
)

const smallResponseBytes = 2000

func enhanced(t *testing.T, code string, conn connectors.Conn) node.Func {
	t.Helper()
	limits := js.DefaultLimits()
	limits.ResponseBytes = smallResponseBytes
	op, findings := limits.Script(graph.JS{Code: code, Enhanced: true}, node.Layout{Open: true})
	return start(t, op, findings, node.Env{Connect: func(_ context.Context, name string) (connectors.Conn, error) {
		if name != "Shop" {
			return nil, errors.New("no such data source")
		}
		return conn, nil
	}})
}

// serve starts a server, and gives a row with its address and the count of its requests.
func serve(t *testing.T) (connectors.Record, *atomic.Int32) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch r.URL.Path {
		case "/echo":
			fmt.Fprintf(w, `{"method":%q,"token":%q,"id":9007199254740993}`, r.Method, r.Header.Get("X-Token"))
		case "/large":
			fmt.Fprint(w, strings.Repeat("x", smallResponseBytes+1))
		case "/broken":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"a":`)
		case "/empty":
		case "/stalled":
			<-r.Context().Done()
		case "/cut":
			panic(http.ErrAbortHandler)
		default:
			http.Error(w, "gone", http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	return record("url", connectors.Text(server.URL)), &requests
}

func TestRestGetGivesCodeAndData(t *testing.T) {
	row, _ := serve(t)
	for args, want := range map[string]string{
		`"/echo", {"X-Token": 7}`:          `{"code":200,"data":{"method":"GET","token":"7","id":9007199254740993}}`,
		`"/other"`:                         `{"code":404,"data":"gone\n"}`,
		`"/empty", null, 20000, 20000`:     `{"code":200,"data":null}`,
		`"/broken", new HashMap, "string"`: `{"code":200,"data":"{\"a\":"}`,
	} {
		if got := only(t, enhanced(t, `return rest.get(record.url + `+args+`)`, nil), row).String(); got != want {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
}

func TestRestGetFailuresHideTheAddress(t *testing.T) {
	row, _ := serve(t)
	for _, c := range []struct {
		args, want string
		transient  bool
	}{
		{`record.url + "/large?key=secret"`, "larger than the limit of 2000 bytes", false},
		{`record.url + "/broken?key=secret"`, "invalid JSON", false},
		{`record.url + "/stalled?key=secret", {}, 10, 20`, "no answer within 30ms", true},
		{`record.url + "/cut?key=secret"`, "EOF", true},
		{`record.url, {Token: "secret\n"}`, `the header "Token"`, false},
		{`record.url, {}, "xml"`, "return type", false},
		{`"file://` + t.TempDir() + `/secret"`, "starts with http://", false},
	} {
		_, err := apply(t, enhanced(t, `return rest.get(`+c.args+`)`, nil), row)
		expect.Error(t, err, "line 1: rest.get: ", c.want)
		if connectors.IsTransient(err) != c.transient || strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%s: got %v (transient: %t)", c.args, err, connectors.IsTransient(err))
		}
	}
}

func TestUntrustedCertificateIsNotRetried(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_, err := apply(t, enhanced(t, `return rest.get(record.url)`, nil), record("url", connectors.Text(server.URL)))
	expect.Error(t, err, "certificate")
	if connectors.IsTransient(err) {
		t.Errorf("%v is transient", err)
	}
}

func TestRefusalsThatPlanningCannotSeeStopTheRow(t *testing.T) {
	row, requests := serve(t)
	attempt := func(call string) string { return "try { " + call + " } catch (e) {}\nreturn record" }
	for want, f := range map[string]node.Func{
		"enhanced=True":                  script(t, attempt(`rest["get"](record.url)`)),
		"line 1: rest.post is refused":   enhanced(t, attempt(`rest["post"](record.url)`), nil),
		"mongo.update is refused":        enhanced(t, attempt(`mongo["update"]()`), nil),
		"ScriptExecutor.call is refused": enhanced(t, attempt(`ScriptExecutorsManager.getScriptExecutor("Shop")["call"]("p")`), nil),
	} {
		_, err := apply(t, f, row)
		expect.Error(t, err, want)
	}
	if requests.Load() != 0 {
		t.Error("a refused request was sent")
	}
}

// querier answers every query with a function.
type querier struct {
	connectors.Querier
	answer func(ctx context.Context, sql string, params []connectors.Value) ([]connectors.Record, error)
}

func (q querier) Query(ctx context.Context, sql string, params []connectors.Value, _ int, emit func([]connectors.Record) error) error {
	rows, err := q.answer(ctx, sql, params)
	if err != nil {
		return err
	}
	return emit(rows)
}

func answering(rows []connectors.Record, err error) querier {
	return querier{answer: func(context.Context, string, []connectors.Value) ([]connectors.Record, error) { return rows, err }}
}

const shop = `ScriptExecutorsManager.getScriptExecutor("Shop")`

func TestExecuteQueryPassesExactValuesBothWays(t *testing.T) {
	echo := querier{answer: func(_ context.Context, sql string, params []connectors.Value) ([]connectors.Record, error) {
		return []connectors.Record{record("sql", connectors.Text(sql), "params", array(params...))}, nil
	}}
	got := only(t, enhanced(t, `return `+shop+`.executeQuery({sql: "SELECT ?", params: record.array})`, echo), everyKind())
	wantValue(t, connectors.Object(got), object("sql", connectors.Text("SELECT ?"), "params", everyKind().Get("array")))
}

func TestExecuteQueryFailures(t *testing.T) {
	large := []connectors.Record{record("a", connectors.Text(strings.Repeat("x", smallResponseBytes)))}
	for _, c := range []struct {
		code string
		conn connectors.Conn
		want string
	}{
		{shop + `.executeQuery({sql: "q"})`, answering(nil, errors.New("bad SQL")), "line 1: ScriptExecutor.executeQuery: Shop: bad SQL"},
		{shop + `.executeQuery({sql: "q"})`, answering(large, nil), "larger than the limit"},
		{shop + `.executeQuery({sql: "q"})`, struct{ connectors.Conn }{}, "does not run SQL"},
		{shop + `.executeQuery({collection: "c"})`, nil, `unknown option "collection"`},
		{shop + `.executeQuery({sql: "q", params: 1})`, nil, "params an array"},
		{`ScriptExecutorsManager.getScriptExecutor("Other").executeQuery({sql: "q"})`, nil, "Other: no such data source"},
	} {
		_, err := apply(t, enhanced(t, "return "+c.code, c.conn), connectors.Record{})
		expect.Error(t, err, c.want)
		if connectors.IsTransient(err) {
			t.Errorf("%v is transient", err)
		}
	}
}

func TestTransientQueryErrorCannotBeCaught(t *testing.T) {
	lost := answering(nil, connectors.Transient(errors.New("connection lost")))
	_, err := apply(t, enhanced(t, `try { `+shop+`.executeQuery({sql: "q"}) } catch (e) {} return record`, lost), connectors.Record{})
	expect.Error(t, err, "Shop: connection lost")
	if !connectors.IsTransient(err) {
		t.Errorf("%v is not transient", err)
	}
}

func TestStalledQueryEndsAtTheLimitOnWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalled := querier{answer: func(ctx context.Context, _ string, _ []connectors.Value) ([]connectors.Record, error) {
			<-ctx.Done()
			return nil, connectors.Transient(ctx.Err())
		}}
		_, err := apply(t, enhanced(t, `return `+shop+`.executeQuery({sql: "q"})`, stalled), connectors.Record{})
		if !errors.Is(err, node.ErrTimeout) || connectors.IsTransient(err) {
			t.Errorf("got %v, want a timeout", err)
		}
	})
}
