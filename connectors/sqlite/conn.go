package sqlite

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/semaphore"

	"tap/connectors"
)

// conn is an open data source: one file. It only gathers the exported methods of
// its parts, none of which knows it.
type conn struct {
	*database
	*catalog
	*reader
	*logSource
	*leaser
	*sequencer
	*writerChecker
	*sink
}

// The runtime finds these by type assertion, so only this line notices a lost method.
var _ interface {
	connectors.CaseFolder
	connectors.Zoned
	connectors.LooselyTyped
	connectors.Collator
	connectors.SortedSource
	connectors.Splitter
	connectors.Matcher
	connectors.Querier
	connectors.LogSource
	connectors.Leaser
	connectors.Sequencer
	connectors.WriterChecker
	connectors.TabularSink
	connectors.Transactor
	connectors.MarkingSink
	connectors.Fitter
	connectors.SchemaSource
	connectors.SchemaBuilder
	connectors.ReadBackSink
	connectors.Pruner
} = (*conn)(nil)

func connect(ctx context.Context, config connectors.Config) (connectors.Conn, error) {
	registerMoment()
	db, err := openDatabase(ctx, config.Options["path"], config.MustExist)
	if err != nil {
		return nil, err
	}
	zone := config.Options.Zone()
	rows := &reader{db: db, zone: zone, slots: semaphore.NewWeighted(int64(cmp.Or(config.MaxConnections, connectors.DefaultMaxConnections)))}
	leases := &leaser{db: db}
	c := &conn{
		database:      db,
		catalog:       &catalog{db: db, zone: zone},
		reader:        rows,
		logSource:     &logSource{db: db, reader: rows},
		sequencer:     &sequencer{db: db},
		writerChecker: &writerChecker{db: db},
		leaser:        leases,
		sink:          newSink(db, leases, &targetSchema{zone: zone}),
	}
	if _, err := c.Tables(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}
