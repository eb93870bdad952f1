package rest

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"tap/connectors"
	"tap/internal/expect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// api is a server on loopback that notes what it is asked.
type api struct {
	*httptest.Server
	mu       sync.Mutex
	requests []*http.Request
}

// serve answers the nth request with the nth handler, and later ones with the last.
func serve(t *testing.T, handlers ...http.HandlerFunc) *api {
	a := &api{}
	a.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		a.requests = append(a.requests, r)
		handler := handlers[min(len(a.requests), len(handlers))-1]
		a.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(a.Close)
	return a
}

func (a *api) seen() []*http.Request {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.requests)
}

func (a *api) asked() string {
	var addresses []string
	for _, request := range a.seen() {
		addresses = append(addresses, request.RequestURI)
	}
	return strings.Join(addresses, " ")
}

// reply takes headers as names and values in turn.
func reply(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for header := range slices.Chunk(headers, 2) {
			w.Header().Add(header[0], header[1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func ok(body string, headers ...string) http.HandlerFunc {
	return reply(http.StatusOK, body, headers...)
}

// fixture is a connection with the stream "items". It notes its waits in place of waiting.
type fixture struct {
	*conn
	t     *testing.T
	waits []time.Duration
	log   bytes.Buffer
}

func tryOpen(t *testing.T, given connectors.Options) (*fixture, error) {
	options, err := Driver().Resolve(given)
	if err != nil {
		return nil, err
	}
	f := &fixture{t: t}
	opened, err := Driver().Connect(t.Context(), connectors.Config{Options: options, Log: slog.New(slog.NewTextHandler(&f.log, nil))})
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { expect.NoError(t, opened.Close()) })
	f.conn = opened.(*conn)
	f.client.pause = func(_ context.Context, wait time.Duration) error {
		f.waits = append(f.waits, wait)
		return nil
	}
	return f, nil
}

func open(t *testing.T, url, stream string, more ...connectors.Options) *fixture {
	t.Helper()
	options := connectors.Options{"url": url, "streams": `{"items": ` + stream + `}`}
	for _, others := range more {
		maps.Copy(options, others)
	}
	f, err := tryOpen(t, options)
	expect.NoError(t, err)
	return f
}

func (f *fixture) scanWith(request connectors.ScanRequest) (batches [][]connectors.Record, err error) {
	request.Table.Name = "items"
	_, err = f.Scan(f.t.Context(), request, func(batch []connectors.Record) error {
		batches = append(batches, batch)
		return nil
	})
	return batches, err
}

// ids scans the stream, and lists the ids that came, even before an error.
func (f *fixture) ids() (string, error) {
	batches, err := f.scanWith(connectors.ScanRequest{BatchRows: 100})
	var ids []string
	for _, row := range slices.Concat(batches...) {
		ids = append(ids, row.Get("id").String())
	}
	return strings.Join(ids, " "), err
}

func (f *fixture) expectIDs(want string) {
	f.t.Helper()
	got, err := f.ids()
	expect.NoError(f.t, err)
	expect.Equal(f.t, got, want)
}

func (f *fixture) expectFailure(parts ...string) error {
	f.t.Helper()
	_, err := f.ids()
	expect.Error(f.t, err, parts...)
	return err
}
