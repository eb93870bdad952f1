package postgres

import (
	"cmp"
	"context"
	"errors"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
)

// conn is an open data source: one schema of one database. It only gathers the
// exported methods of its parts, none of which knows it.
type conn struct {
	*pool
	*catalog
	*comparer
	*reader
	*slotManager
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
	connectors.InSchema
	connectors.Zoned
	connectors.Collator
	connectors.SortedSource
	connectors.Splitter
	connectors.Matcher
	connectors.Querier
	connectors.LogSource
	connectors.Rewinder
	connectors.Retainer
	CaptureOnly(ctx context.Context, consumer string, tables []connectors.Table) error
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
	options := config.Options
	if options["slot"] != "" && options["publication"] == "" {
		return nil, connectors.WithRemedy(errors.New("slot is set without publication, and a slot cannot read a publication that is younger than its changes"),
			"name the publication that was made for the slot, or remove slot")
	}
	db, err := newPool(ctx, options, config.Log)
	if err != nil {
		return nil, err
	}
	zone := options.Zone()
	tables := &catalog{db: db, ownRowsOnly: options.Bool("own_rows_only")}
	rows := &reader{
		db:      db,
		catalog: tables,
		zone:    zone,
		scans:   make(sqlsource.Tokens, cmp.Or(config.MaxConnections, connectors.DefaultMaxConnections)),
		fetches: make(sqlsource.Tokens, 1),
	}
	slots := &slotManager{db: db, name: config.Name, givenSlot: options["slot"], givenPublication: options["publication"]}
	publications := &publisher{db: db, catalog: tables, givenPublication: options["publication"]}
	return &conn{
		pool:          db,
		catalog:       tables,
		comparer:      &comparer{db: db, zone: zone},
		reader:        rows,
		slotManager:   slots,
		logSource:     &logSource{db: db, catalog: tables, reader: rows, slots: slots, publisher: publications},
		sequencer:     &sequencer{db: db},
		writerChecker: &writerChecker{db: db},
		leaser:        &leaser{db: db},
		schemaReader:  &schemaReader{db: db, catalog: tables, zone: zone},
		sink:          newSink(db, &targetSchema{db: db, catalog: tables, zone: zone}),
	}, nil
}
