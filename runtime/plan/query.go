package plan

import (
	"context"
	"time"

	"tap/connectors"
)

// queried is a data source on which a query stands in for every table.
type queried struct {
	connectors.Source
	querier connectors.Querier
	query   string
}

// Scan runs the whole query. A replication key is applied to its result by the caller.
func (q queried) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	return nil, q.querier.Query(ctx, q.query, nil, request.BatchRows, emit)
}

// Zone is the data source's.
func (q queried) Zone() *time.Location {
	if zoned, ok := q.Source.(connectors.Zoned); ok {
		return zoned.Zone()
	}
	return time.UTC
}

// SourceOf gives what an input's rows are read from.
func (c *Connections) SourceOf(ctx context.Context, in Input) (connectors.Source, error) {
	if in.Read.Query == "" {
		return c.Source(ctx, in.Name.DataSource)
	}
	querier, err := c.Querier(ctx, in.Name.DataSource)
	return queried{Source: querier, querier: querier, query: in.Read.Query}, err
}
