// Package rest reads the JSON collections of an HTTP API, each as a table.
//
// A pass over a stream asks for one page at a time, and holds only that page.
// The package keeps no bookmark: it passes the caller's on as a query parameter.
//
// Every configured header and query parameter counts as a credential. None goes
// to another origin, and text from the server that may hold one is never quoted.
package rest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"tap/connectors"
)

const driverName = "rest"

// Driver declares the rest data source.
func Driver() connectors.Driver {
	return connectors.Driver{
		Name:    driverName,
		Summary: "An HTTP API that answers in JSON, as a source. Each stream is a table",
		Example: `DataSource("rest", "Desk", {"url": "https://desk.example/v2", "headers": {"X-Api-Key": env("DESK_KEY")},
    "streams": {"tickets": {"records": "items", "key_properties": ["id"], "pagination": {"type": "link"}}}}).save()`,
		Options: sourceOptions(),
		Connect: connect,
	}
}

type conn struct {
	client  *client
	streams map[string]*stream
	zone    *time.Location
	// described keeps each stream's table, so that it costs one request.
	described sync.Map
	warned    sync.Map
}

// connect sends no request, since each may count against a quota.
func connect(_ context.Context, config connectors.Config) (connectors.Conn, error) {
	client, clientErr := newClient(config)
	streams, streamsErr := parseStreams(config.Options["streams"])
	if err := errors.Join(clientErr, streamsErr); err != nil {
		return nil, err
	}
	for _, s := range streams {
		client.credentials.concealParams(s.params)
	}
	return &conn{client: client, streams: streams, zone: config.Options.Zone()}, nil
}

// Ping succeeds once any stream answers, since an account may be denied others.
func (c *conn) Ping(ctx context.Context) error {
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(c.streams)) {
		s := c.streams[name]
		_, err := c.client.get(ctx, s, c.firstAddress(s, nil), briefWait)
		if err == nil {
			return nil
		}
		failures = append(failures, fmt.Errorf("stream %q: %w", name, err))
		if status := statusOf(err); status == 0 || status == http.StatusUnauthorized || connectors.IsTransient(err) {
			break
		}
	}
	return errors.Join(failures...)
}

func (c *conn) Identity(context.Context) (connectors.Identity, error) {
	return connectors.Identity{Database: c.client.base.String()}, nil
}

func (c *conn) Tables(context.Context) ([]string, error) {
	return slices.Sorted(maps.Keys(c.streams)), nil
}

func (c *conn) Zone() *time.Location { return c.zone }

func (c *conn) Close() error {
	c.client.transport.CloseIdleConnections()
	return nil
}

func (c *conn) stream(name string) (*stream, error) {
	if s := c.streams[name]; s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("stream %q: %w", name, connectors.ErrNoTable)
}
