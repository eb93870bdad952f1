package mongodb

import (
	"cmp"
	"context"

	"golang.org/x/sync/semaphore"

	"tap/connectors"
)

// conn is an open data source: one database of one deployment. It only gathers the
// exported methods of its parts, none of which knows it.
type conn struct {
	*client
	*reader
	*logSource
	*leaser
	*sink
}

// The runtime finds these by type assertion, so only this line notices a lost method.
var _ interface {
	connectors.SortedSource
	connectors.Splitter
	connectors.Matcher
	connectors.LogSource
	connectors.Rewinder
	connectors.Leaser
	connectors.MarkingSink
	connectors.ReadBackSink
	connectors.Pruner
	connectors.Transactor
} = (*conn)(nil)

func connect(ctx context.Context, config connectors.Config) (connectors.Conn, error) {
	c, err := newClient(ctx, config.Options)
	if err != nil {
		return nil, err
	}
	documents := &reader{client: c, readSlots: semaphore.NewWeighted(int64(cmp.Or(config.MaxConnections, connectors.DefaultMaxConnections)))}
	leases := &leaser{client: c}
	leases.unfenced, _ = newFence(c, "", 0)
	return &conn{
		client:    c,
		reader:    documents,
		logSource: &logSource{client: c, oplog: &oplog{client: c}, reader: documents},
		leaser:    leases,
		sink:      &sink{client: c, reader: documents, leaser: leases},
	}, nil
}
