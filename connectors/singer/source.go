package singer

import (
	"context"
	"errors"
	"fmt"

	"tap/connectors"
)

var (
	_ connectors.Streamer = (*conn)(nil)
	_ connectors.Pinger   = (*conn)(nil)
)

// Scan runs the tap from the beginning, and leaves out its deletes.
func (c *conn) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	return nil, c.ReadStream(ctx, connectors.StreamRequest{Table: request.Table, BatchRows: request.BatchRows}, func(batch connectors.StreamBatch) error {
		var rows []connectors.Record
		for _, change := range batch.Changes {
			if change.Op != connectors.OpDelete {
				rows = append(rows, change.Row)
			}
		}
		if rows == nil {
			return nil
		}
		return emit(rows)
	})
}

func (c *conn) Fetch(context.Context, connectors.Table, []connectors.Key) ([]connectors.Record, error) {
	return nil, errors.New("a Singer tap cannot be asked for single rows")
}

// Count has to read the whole stream.
func (c *conn) Count(ctx context.Context, name string, _ bool) (count int64, err error) {
	table, err := c.Describe(ctx, name)
	if err != nil {
		return 0, err
	}
	_, err = c.Scan(ctx, connectors.ScanRequest{Table: table}, func(rows []connectors.Record) error {
		count += int64(len(rows))
		return nil
	})
	return count, err
}

// ReadStream runs the tap. All that it printed before a failure is emitted.
func (c *conn) ReadStream(ctx context.Context, request connectors.StreamRequest, emit func(connectors.StreamBatch) error) error {
	o, err := c.orderFor(ctx, request)
	if err != nil {
		return err
	}
	p, err := c.runWithCatalog(ctx, o, emit)
	if err != nil {
		return err
	}
	if err := c.reportDropped(p); err != nil {
		return err
	}
	return p.end(ctx)
}

// runWithCatalog learns how the tap takes its catalog. One that reads only
// --properties may refuse --catalog, fail for want of the other, or send no rows.
func (c *conn) runWithCatalog(ctx context.Context, o *order, emit func(connectors.StreamBatch) error) (*pass, error) {
	if known := c.catalogFlags.Load(); known != nil {
		return c.runPass(ctx, o, *known, emit)
	}
	usual := []string{"catalog"}
	first, err := c.runPass(ctx, o, usual, emit)
	switch {
	case err != nil, o.catalog == nil:
		return first, err
	case first.sawRecord:
		c.catalogFlags.Store(&usual)
		return first, nil
	case first.failure != nil && (first.sawStream || !errors.As(first.failure, new(*exitError))):
		return first, nil
	}
	flags := []string{"catalog", "properties"}
	if refusesFlag(first.failure, "catalog") {
		flags = []string{"properties"}
	}
	second, err := c.runPass(ctx, o, flags, emit)
	switch {
	case err != nil:
		return nil, err
	case second.sawRecord, second.failure == nil:
		c.catalogFlags.Store(&flags)
	case refusesFlag(second.failure, "properties"):
		if first.failure == nil {
			c.catalogFlags.Store(&usual)
		}
		return first, nil
	}
	return second, nil
}

// reportDropped accounts for the records of other streams. If they came in place
// of the one that was asked for, it fails, and the state that covers them is not stored.
func (c *conn) reportDropped(p *pass) error {
	table := p.request.Table.Name
	for _, name := range p.dropped {
		if !p.sawStream && p.catalog != nil && !p.catalog.Lists(name) {
			return c.conceal(connectors.WithRemedy(
				fmt.Errorf("%s was asked for the stream %q, and sent records of %.100q, which its catalog does not have", c.name, table, name),
				`if stream_maps renames it, give the new name in the data source's config, as {%q: {"__alias__": %.100q}}`, table, name))
		}
		c.warnOnce(fmt.Sprintf("%s was asked for the stream %q, and also sends records of %.100q, which are left out of that table", c.name, table, name))
	}
	if !p.sawStream && p.failure == nil && p.versions.Rereading {
		if p.request.HadRows {
			return connectors.WithRemedy(fmt.Errorf("%s sent no message for the stream %q, which had rows, so it is unknown whether they still exist", c.name, table),
				"look in the flow's log for the tap's reason, and start the flow again; if the stream is empty now, run: reset FLOW --table %s", table)
		}
		c.warnOnce(fmt.Sprintf("%s sent no message for the stream %q", c.name, table))
	}
	return nil
}

func (c *conn) warnOnce(message string) {
	if _, repeated := c.warned.LoadOrStore(message, true); !repeated {
		c.log.Warn(c.secrets.Replace(message))
	}
}
