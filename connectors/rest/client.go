package rest

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"tap/connectors"
	"tap/internal/await"
)

const (
	// maxResponseBytes bounds a body once it is decompressed.
	maxResponseBytes = 64 << 20
	maxRedirects     = 10
	connectTimeout   = 10 * time.Second
)

// client sends requests. It uses a bare transport, because http.Client would
// pass headers and a Referer on to a redirect's host, and put the query in its errors.
type client struct {
	transport          *http.Transport
	base               *url.URL
	credentials        *credentials
	log                *slog.Logger
	timeout, retryWait time.Duration
	retries            int
	pause              func(context.Context, time.Duration) error
	// reached is set once the server has answered.
	reached atomic.Bool
}

// response is a successful answer, read whole, so that a slow target never makes a request time out.
type response struct {
	// address is the one that answered, after any redirects.
	address   *url.URL
	header    http.Header
	body      []byte
	noContent bool
}

func newClient(config connectors.Config) (*client, error) {
	given := &settings{values: config.Options}
	c := &client{transport: http.DefaultTransport.(*http.Transport).Clone(), log: config.Log, pause: await.Sleep}
	c.credentials, c.base = parseCredentials(given)
	c.timeout, c.retryWait, c.retries = given.duration("timeout"), given.duration("retry_wait"), given.number("retries", 0, 100, 0)
	c.transport.DialContext = (&net.Dialer{Timeout: connectTimeout}).DialContext
	c.transport.MaxConnsPerHost = cmp.Or(config.MaxConnections, connectors.DefaultMaxConnections)
	if path := config.Options["tls_ca"]; path != "" {
		given.Refuse(c.trust(path))
	}
	return c, given.Err()
}

func (c *client) trust(path string) error {
	issuers, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf(`option "tls_ca": %w`, err)
	}
	c.transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	if !c.transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(issuers) {
		return fmt.Errorf(`option "tls_ca": %s holds no PEM certificate`, path)
	}
	return nil
}

// attempt makes one try at an address, with its redirects.
func (c *client) attempt(ctx context.Context, s *stream, address *url.URL) (*response, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	for range maxRedirects + 1 {
		answer, err := c.transport.RoundTrip(c.request(ctx, address))
		if err != nil {
			return nil, c.explainNetwork(ctx, err)
		}
		c.reached.Store(true)
		location := answer.Header.Get("Location")
		if answer.StatusCode/100 != 3 || location == "" {
			return c.receive(ctx, address, answer)
		}
		_ = answer.Body.Close()
		if address, err = c.resolve(s, address, location); err != nil {
			return nil, fmt.Errorf("the redirect %w", err)
		}
	}
	return nil, connectors.WithRemedy(fmt.Errorf("more than %d redirects in a row", maxRedirects), "check url, the stream's path and the credentials")
}

func (c *client) request(ctx context.Context, address *url.URL) *http.Request {
	header := http.Header{"Accept": {"application/json"}, "User-Agent": {"tap"}}
	if c.credentials.belongAt(address) {
		maps.Copy(header, c.credentials.header)
	}
	return (&http.Request{Method: http.MethodGet, URL: address, Header: header}).WithContext(ctx)
}

func (c *client) receive(ctx context.Context, address *url.URL, answer *http.Response) (*response, error) {
	defer answer.Body.Close()
	if answer.StatusCode/100 != 2 {
		return nil, c.explainStatus(address, answer)
	}
	if answer.ContentLength > maxResponseBytes {
		return nil, errTooLarge()
	}
	body, err := io.ReadAll(io.LimitReader(answer.Body, maxResponseBytes+1))
	switch {
	case len(body) > maxResponseBytes:
		return nil, errTooLarge()
	case err != nil:
		return nil, c.explainNetwork(ctx, err)
	}
	return &response{address: address, header: answer.Header, body: body, noContent: answer.StatusCode == http.StatusNoContent}, nil
}

func errTooLarge() error {
	return connectors.WithRemedy(fmt.Errorf("the response is larger than the limit of %d MiB", maxResponseBytes>>20), "ask for smaller pages, with size in pagination")
}
