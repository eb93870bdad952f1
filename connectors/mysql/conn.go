package mysql

import (
	"cmp"
	"context"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
)

// conn is an open data source: one database on one server. It only gathers the
// exported methods of its parts, none of which knows it.
type conn struct {
	*pool
	*catalog
	*comparer
	*reader
	*logSource
	*leaser
	*sequencer
	*writerChecker
	*sink
	*schemaReader
}

// The runtime finds these by type assertion, so only this line notices a lost method.
var _ interface {
	connectors.TLSReporter
	connectors.CaseFolder
	connectors.Zoned
	connectors.Collator
	connectors.SortedSource
	connectors.Splitter
	connectors.Matcher
	connectors.Querier
	connectors.LogSource
	connectors.Rewinder
	connectors.Cascader
	connectors.Leaser
	connectors.Sequencer
	connectors.WriterChecker
	connectors.TabularSink
	connectors.Transactor
	connectors.MarkingSink
	connectors.Fitter
	connectors.SchemaSource
	connectors.SchemaBuilder
	connectors.DropChecker
	connectors.ReadBackSink
	connectors.Pruner
} = (*conn)(nil)

func connect(ctx context.Context, config connectors.Config) (connectors.Conn, error) {
	db, err := newPool(ctx, config.Options, config.Log)
	if err != nil {
		return nil, err
	}
	zone := config.Options.Zone()
	log := &serverLog{db: db, readTimeout: defaultReadTimeout}
	tables := &catalog{db: db, serverLog: log}
	values := &decoder{db: db, zone: zone}
	rows := &reader{
		db:        db,
		serverLog: log,
		decoder:   values,
		zone:      zone,
		scans:     make(sqlsource.Tokens, cmp.Or(config.MaxConnections, connectors.DefaultMaxConnections)),
		fetches:   make(sqlsource.Tokens, 1),
	}
	leases := &leaser{db: db}
	return &conn{
		pool:          db,
		catalog:       tables,
		comparer:      &comparer{db: db, zone: zone},
		reader:        rows,
		logSource:     &logSource{db: db, catalog: tables, serverLog: log, decoder: values, reader: rows},
		sequencer:     &sequencer{db: db},
		writerChecker: &writerChecker{db: db},
		leaser:        leases,
		schemaReader:  &schemaReader{db: db, zone: zone},
		sink:          newSink(db, &targetSchema{db: db, leaser: leases, zone: zone}),
	}, nil
}
