package rest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"tap/connectors"
)

// statusError is an answer that is no success.
type statusError struct {
	status     int
	excerpt    string
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	message := strings.TrimSpace(fmt.Sprintf("the server answered %d %s", e.status, http.StatusText(e.status)))
	if e.excerpt != "" {
		message += ": " + e.excerpt
	}
	return message
}

// statusOf is the HTTP status behind an error, or 0.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return refusal.status
	}
	return 0
}

func (c *client) explainStatus(address *url.URL, answer *http.Response) error {
	start, _ := io.ReadAll(io.LimitReader(answer.Body, 2*excerptBytes)) // the status says enough without it
	err := &statusError{answer.StatusCode, c.credentials.excerpt(string(start)), retryAfter(answer.Header)}
	switch status := answer.StatusCode; {
	case status == http.StatusTooManyRequests, status == http.StatusRequestTimeout, status >= 500:
		return connectors.Transient(err)
	case status == http.StatusForbidden && answer.Header.Get("Retry-After") != "": // a rate limit
		return connectors.Transient(err)
	case !c.credentials.belongAt(address):
		return connectors.WithRemedy(err, "the API pointed to %s, another host, port or scheme, which gets no credentials; if you trust that address, make it the url",
			c.credentials.excerpt(address.Scheme+"://"+address.Host))
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return connectors.WithRemedy(err, "check the credentials in headers and params, and what they may read")
	default:
		return connectors.WithRemedy(err, "check url and the stream's path and parameters; if the API answers so past its last page, set end_status in pagination")
	}
}

// explainNetwork words a failure to get a whole answer. ctx is the request's own.
func (c *client) explainNetwork(ctx context.Context, err error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return connectors.WithRemedy(untrusted, "if the server's certificate has a private issuer, name its PEM file in tls_ca")
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return connectors.WithRemedy(errors.New("the server does not speak TLS"), "check the scheme and the port in url")
	}
	network, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case ctx.Err() != nil:
		err = fmt.Errorf("no complete answer within the timeout of %s", c.timeout)
	case isNetwork:
		err = network
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the connection was cut before the answer was complete")
	default: // it may quote the server
		err = fmt.Errorf("the request failed: %s", c.credentials.excerpt(err.Error()))
	}
	return connectors.Transient(err)
}
