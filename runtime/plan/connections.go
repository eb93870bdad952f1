package plan

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/graph"
)

// Connect opens a saved data source. Zero for maxConnections takes the default.
type Connect = func(ctx context.Context, dataSource string, maxConnections int) (connectors.Conn, error)

// Connections opens each of a flow's data sources once, and is the [Catalog] of
// their present schemas. It is safe for concurrent use.
type Connections struct {
	flow    graph.Flow
	connect Connect

	mu         sync.Mutex
	open       map[string]connectors.Conn
	identities map[string]connectors.Identity
}

// NewConnections opens nothing yet.
func NewConnections(flow graph.Flow, connect Connect) *Connections {
	return &Connections{flow: flow, connect: connect, open: map[string]connectors.Conn{}, identities: map[string]connectors.Identity{}}
}

// Flow is the one whose data sources these are.
func (c *Connections) Flow() graph.Flow { return c.flow }

// Conn gives the connection to a data source.
func (c *Connections) Conn(ctx context.Context, dataSource string) (connectors.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn, ok := c.open[dataSource]; ok {
		return conn, nil
	}
	conn, err := c.connect(ctx, dataSource, c.flow.MaxConnections(dataSource))
	if err == nil {
		c.open[dataSource] = conn
	}
	return conn, err
}

// Close closes every connection.
func (c *Connections) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, conn := range c.open {
		errs = append(errs, conn.Close())
	}
	clear(c.open)
	return errors.Join(errs...)
}

// as gives a connection that has an ability, or fails with what it lacks.
func as[T any](ctx context.Context, c *Connections, dataSource, lack string) (T, error) {
	conn, err := c.Conn(ctx, dataSource)
	able, ok := conn.(T)
	if err == nil && !ok {
		err = fmt.Errorf("%s %s", dataSource, lack)
	}
	return able, err
}

// Source gives a data source for reading tables.
func (c *Connections) Source(ctx context.Context, dataSource string) (connectors.Source, error) {
	return as[connectors.Source](ctx, c, dataSource, "cannot be read\n  use it only in write_to")
}

// LogSource gives a data source for change data capture.
func (c *Connections) LogSource(ctx context.Context, dataSource string) (connectors.LogSource, error) {
	return as[connectors.LogSource](ctx, c, dataSource, "has no change log\n  call full_sync() on the flow")
}

// PositionAt finds the flow's CDC start time in a data source's log.
func (c *Connections) PositionAt(ctx context.Context, dataSource string, tables []connectors.LogTable) (connectors.Position, error) {
	rewinder, err := as[connectors.Rewinder](ctx, c, dataSource, "keeps no log of the past\n  leave out config_cdc_start_time")
	if err != nil {
		return nil, err
	}
	return rewinder.PositionAt(ctx, c.flow.CDCStart, Schemas(tables))
}

// Schemas lists the tables' descriptions.
func Schemas(tables []connectors.LogTable) []connectors.Table {
	schemas := make([]connectors.Table, len(tables))
	for i, table := range tables {
		schemas[i] = table.Table
	}
	return schemas
}

// Querier gives a data source for running SQL.
func (c *Connections) Querier(ctx context.Context, dataSource string) (connectors.Querier, error) {
	return as[connectors.Querier](ctx, c, dataSource, "does not run SQL\n  use filter= instead of query=")
}

// Streamer gives a data source that keeps its own place.
func (c *Connections) Streamer(ctx context.Context, dataSource string) (connectors.Streamer, error) {
	return as[connectors.Streamer](ctx, c, dataSource, "keeps no state of its own\n  reset the flow")
}

// Sink gives a data source for writing.
func (c *Connections) Sink(ctx context.Context, dataSource string) (connectors.Sink, error) {
	return as[connectors.Sink](ctx, c, dataSource, "cannot be written\n  use it only as a source")
}

// Tables implements [Catalog].
func (c *Connections) Tables(ctx context.Context, dataSource string) ([]string, error) {
	source, err := c.Source(ctx, dataSource)
	if err != nil {
		return nil, err
	}
	return source.Tables(ctx)
}

// Describe implements [Catalog].
func (c *Connections) Describe(ctx context.Context, name TableName, query string) (connectors.Table, error) {
	if query != "" {
		querier, err := c.Querier(ctx, name.DataSource)
		if err != nil {
			return connectors.Table{}, err
		}
		columns, err := querier.DescribeQuery(ctx, query)
		return connectors.Table{Name: name.Table, Columns: columns, Sequential: true}, err
	}
	source, err := c.Source(ctx, name.DataSource)
	if err != nil {
		return connectors.Table{}, err
	}
	table, err := source.Describe(ctx, name.Table)
	if errors.Is(err, connectors.ErrNoTable) {
		tables, _ := source.Tables(ctx) // only for the hint
		err = connectors.WithRemedy(fmt.Errorf("%s: %w%s", name, connectors.ErrNoTable, spell.Hint(name.Table, tables)),
			"list the tables with: use %s, then show tables", name.DataSource)
	}
	return table, err
}

// Ref identifies a table by its database rather than by its data source's name.
func (c *Connections) Ref(ctx context.Context, name TableName) (graph.TableRef, error) {
	identity, err := c.Identity(ctx, name.DataSource)
	return graph.TableRef{Database: identity, Table: name.Table}, err
}

// Identity says which database a data source leads to.
func (c *Connections) Identity(ctx context.Context, dataSource string) (connectors.Identity, error) {
	conn, err := c.Conn(ctx, dataSource)
	if err != nil {
		return connectors.Identity{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	identity, known := c.identities[dataSource]
	if !known {
		if identity, err = conn.Identity(ctx); err != nil {
			return identity, fmt.Errorf("%s: %w", dataSource, err)
		}
		c.identities[dataSource] = identity
	}
	return identity, nil
}

// CheckLoops refuses each target that the flow reads, or would pick up by a
// table_re, under whatever data source's name.
func (c *Connections) CheckLoops(ctx context.Context, p *Plan) connectors.Findings {
	var findings connectors.Findings
	for _, target := range p.Targets {
		findings.Add(target.Label, connectors.Problem(c.checkLoop(ctx, target.Name)))
	}
	return findings
}

func (c *Connections) checkLoop(ctx context.Context, target TableName) error {
	written, err := c.Identity(ctx, target.DataSource)
	if err != nil {
		return err
	}
	for _, step := range c.flow.AllSteps() {
		dataSource, reads := readsTable(step, target.Table)
		if !reads {
			continue
		}
		if read, err := c.Identity(ctx, dataSource); err != nil {
			return err
		} else if read == written {
			return connectors.WithRemedy(fmt.Errorf("the flow would feed its own source: it writes %s, and its %s reads that table", target, step.Method()),
				"write to another table or database")
		}
	}
	return nil
}

func readsTable(step graph.Step, table string) (dataSource string, reads bool) {
	switch {
	case step.Lookup != nil:
		return step.Lookup.DataSource, step.Lookup.Table == table
	case step.Read == nil:
		return "", false
	default:
		return step.Read.DataSource, step.Read.Takes(table)
	}
}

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
