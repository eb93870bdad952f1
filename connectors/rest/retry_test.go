package rest

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/await"
	"tap/internal/expect"
)

func cutMidway(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(w, `[{"id":"lost"},`)
	w.(http.Flusher).Flush()
	panic(http.ErrAbortHandler)
}

func hangMidway(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, "[")
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

func TestFailuresAreRetriedWithGrowingWaitsAndNoRowTwice(t *testing.T) {
	server := serve(t, ok(`[{"id":1}]`), reply(500, ""), reply(429, ""), cutMidway, reply(503, "", "Retry-After", "soon"), reply(408, ""), ok(`[{"id":2}]`), reply(502, ""), ok(`[]`))
	f := open(t, server.URL, `{"pagination": {"type": "page"}}`, connectors.Options{"retry_wait": "1"})
	f.expectIDs("1 2")
	want := []int{1, 2, 4, 8, 16, 1}
	expect.Equal(t, len(f.waits), len(want))
	for i, wait := range f.waits {
		if middle := time.Duration(want[i]) * time.Second; (wait - middle).Abs() > middle/4+1 {
			t.Errorf("wait %d is %s, want about %s", i, wait, middle)
		}
	}
}

func TestRetryAfterIsHonouredAsSecondsOrAsADate(t *testing.T) {
	f := open(t, serve(t,
		reply(429, "", "Retry-After", "90"),
		reply(503, "", "Date", "Mon, 01 Jan 2001 10:00:00 GMT", "Retry-After", "Mon, 01 Jan 2001 10:05:00 GMT"),
		ok(`[{"id":1}]`)).URL, `{}`)
	f.expectIDs("1")
	expect.Equal(t, fmt.Sprint(f.waits), "[1m30s 5m0s]")
}

func TestUsedUpRetriesAreTransientAndStillWaitAsAsked(t *testing.T) {
	server := serve(t, reply(429, "slow\ndown", "Retry-After", "7"))
	f := open(t, server.URL, `{}`, connectors.Options{"retries": "2"})
	err := f.expectFailure(`stream "items", page 1: attempt 3 of 3: the server answered 429 Too Many Requests: slow down`)
	expect.Equal(t, connectors.IsTransient(err), true)
	expect.Equal(t, len(server.seen()), 3)
	expect.Equal(t, fmt.Sprint(f.waits), "[7s 7s 7s]")
}

func TestALookAtAStreamDoesNotWaitForLong(t *testing.T) {
	f := open(t, serve(t, reply(429, "", "Retry-After", "600")).URL, `{}`)
	_, err := f.Describe(t.Context(), "items")
	expect.Error(t, err, "asks for a wait of 10m0s")
	expect.Equal(t, connectors.IsTransient(err), true)
	expect.Equal(t, len(f.waits), 0)
}

func TestALookAtAStreamAddsUpItsWaits(t *testing.T) {
	f := open(t, serve(t, reply(429, "", "Retry-After", "25")).URL, `{}`)
	_, err := f.Describe(t.Context(), "items")
	expect.Error(t, err, "asks for a wait of 25s")
	expect.Equal(t, fmt.Sprint(f.waits), "[25s 25s]")
}

func TestOtherStatusesAreNotRetried(t *testing.T) {
	for status, remedy := range map[int]string{400: "end_status", 401: "credentials", 403: "credentials", 404: "path", 304: "path"} {
		server := serve(t, ok(`[{"id":1}]`), reply(status, ""))
		err := open(t, server.URL, `{"pagination": {"type": "page"}}`).expectFailure(fmt.Sprintf(`stream "items", page 2: the server answered %d`, status), remedy)
		expect.Equal(t, connectors.IsTransient(err), false)
		expect.Equal(t, len(server.seen()), 2)
	}
}

func TestTheTimeoutCoversTheWholeResponse(t *testing.T) {
	silent := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	for _, handler := range []http.HandlerFunc{silent, hangMidway} {
		f := open(t, serve(t, handler).URL, `{}`, connectors.Options{"timeout": "30ms", "retries": "1"})
		expect.Equal(t, connectors.IsTransient(f.expectFailure("attempt 2 of 2: no complete answer within the timeout of 30ms")), true)
	}
}

func TestCancellingEndsARequestOrAWait(t *testing.T) {
	for _, duringWait := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		f := open(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if duringWait {
				reply(429, "", "Retry-After", "3600")(w, r)
				return
			}
			cancel()
			hangMidway(w, r)
		}).URL, `{}`)
		f.client.pause = func(ctx context.Context, wait time.Duration) error {
			cancel()
			return await.Sleep(ctx, wait)
		}
		_, err := f.Count(ctx, "items", true)
		expect.Equal(t, errors.Is(err, context.Canceled), true)
	}
}

func TestARefusedConnectionIsRetriedOnlyOnceTheServerHasAnswered(t *testing.T) {
	f := open(t, serve(t, ok(`[]`, "Connection", "close")).URL, `{}`)
	working := f.client.transport.DialContext
	refusing := func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	f.client.transport.DialContext = refusing
	expect.Equal(t, connectors.IsTransient(f.expectFailure("connection refused", "check url")), true)
	expect.Equal(t, len(f.waits), 0)
	f.client.transport.DialContext = working
	f.expectIDs("")
	f.client.transport.DialContext = refusing
	_ = f.expectFailure("attempt 6 of 6", "connection refused")
}

func TestACertificateNeedsATrustedIssuer(t *testing.T) {
	server := httptest.NewUnstartedServer(ok(`[{"id":1}]`))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	expect.Equal(t, connectors.IsTransient(open(t, server.URL, `{}`).expectFailure("certificate", "tls_ca")), false)
	issuer := filepath.Join(t.TempDir(), "ca.pem")
	expect.NoError(t, os.WriteFile(issuer, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	open(t, server.URL, `{}`, connectors.Options{"tls_ca": issuer}).expectIDs("1")
}

func TestPingNeedsOneStreamThatAnswers(t *testing.T) {
	ping := func(pages ...http.HandlerFunc) error {
		return open(t, serve(t, pages...).URL, `{}, "notes": {}`).Ping(t.Context())
	}
	expect.NoError(t, ping(reply(403, ""), ok(`[]`)))
	expect.Error(t, ping(reply(404, "")), `stream "items": the server answered 404`, `stream "notes"`)
	expect.Error(t, ping(reply(401, ""), ok(`[]`)), "401 Unauthorized")
}

func TestA403IsWaitedOutOnlyWithRetryAfter(t *testing.T) {
	limited := reply(403, "", "Retry-After", "40")
	f := open(t, serve(t, limited, ok(`[{"id":1}]`), reply(403, "")).URL, `{}`)
	f.expectIDs("1")
	expect.Equal(t, connectors.IsTransient(f.expectFailure("403", "check the credentials")), false)
	expect.Equal(t, fmt.Sprint(f.waits), "[40s]")

	f = open(t, serve(t, ok(`[{"id":1}]`), limited).URL, `{"pagination": {"type": "page", "end_status": 403}}`)
	expect.Equal(t, connectors.IsTransient(f.expectFailure("page 2", "403")), true)
}
