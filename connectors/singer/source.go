package singer

import (
	"context"
	"errors"
	"slices"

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

// ReadStream runs the tap once. All that it printed before a failure is emitted.
func (c *conn) ReadStream(ctx context.Context, request connectors.StreamRequest, emit func(connectors.StreamBatch) error) error {
	from, err := decodePlace(request.State)
	if err != nil {
		return err
	}
	catalog, names, err := c.catalogFor(ctx, request)
	if err != nil {
		return err
	}
	out, err := c.startTap(ctx, invocation{files: map[string][]byte{"catalog": catalog, "state": from.State}, startDate: request.StartDate})
	if err != nil {
		return err
	}
	defer out.Close()
	request.Unselected = slices.DeleteFunc(slices.Clone(request.Unselected), func(path []string) bool {
		return len(path) == 0 || slices.Contains(request.Table.Key, path[0]) || path[0] == request.ReplicationKey
	})
	p := &pass{program: c.program, request: request, emit: emit, versions: beginVersions(from), stored: request.State}
	return p.run(ctx, out, names)
}

// catalogFor gives no catalog to a tap that has none of its own.
func (c *conn) catalogFor(ctx context.Context, request connectors.StreamRequest) (catalog []byte, streamNames []string, err error) {
	found, err := c.streams(ctx)
	switch {
	case err != nil:
		return nil, nil, err
	case found.catalog != nil:
		return found.catalog.Request(request)
	case request.Method != "" || request.ReplicationKey != "":
		return nil, nil, connectors.WithRemedy(errors.New(c.name+" has no catalog, so it cannot be told how to replicate"),
			"leave out the replication key and the method")
	default:
		return nil, []string{request.Table.Name}, nil
	}
}
