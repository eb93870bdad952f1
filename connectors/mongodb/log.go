package mongodb

import (
	"context"
	"errors"

	"tap/connectors"
)

// changeLog is one change stream on the database, for all of a flow's collections.
type changeLog struct {
	conn    *conn
	server  string
	stream  *stream
	tables  map[string]followedTable
	decoder decoder
	// unconfirmed counts those of the batch's changes; see isUnconfirmed.
	unconfirmed int
}

type followedTable struct {
	connectors.LogTable
	since place
}

func (c *conn) OpenLog(ctx context.Context, request connectors.LogRequest) (connectors.Log, error) {
	from, err := parsePosition(request.From)
	if err != nil {
		return nil, err
	}
	identity, err := c.Identity(ctx)
	if err != nil {
		return nil, err
	}
	if identity.Server != from.Server {
		return nil, connectors.WithRemedy(errors.New("the saved log position belongs to another MongoDB server"),
			"point the data source at the first server again, or reset the flow")
	}
	l := &changeLog{conn: c, server: from.Server, tables: map[string]followedTable{}}
	witness := from.Witness
	for _, table := range request.Tables {
		since := from
		if table.Since != nil {
			if since, err = parsePosition(table.Since); err != nil {
				return nil, err
			}
		}
		l.tables[table.Table.Name] = followedTable{table, since.place}
		witness = max(witness, since.Witness)
	}
	if err := c.checkHistory(ctx, from.place, witness); err != nil {
		return nil, err
	}
	if witness == 0 {
		if witness, err = c.findWitness(ctx, from.Time); err != nil {
			return nil, err
		}
	}
	if l.stream, err = c.openStream(ctx, from.place, request.Tables); err != nil {
		return nil, err
	}
	l.stream.witness = witness
	return l, nil
}

func (l *changeLog) Read(ctx context.Context, maxChanges int) (connectors.LogBatch, error) {
	var batch connectors.LogBatch
	start, size := l.stream.at, 0
	l.unconfirmed = 0
	for l.stream.at == start || l.stream.buffered() {
		event, err := l.stream.next(ctx)
		if err == nil && event != nil {
			size += len(event)
			err = l.addEvent(&batch, event)
		}
		if err != nil {
			return connectors.LogBatch{}, err
		}
		if len(batch.Changes) >= max(maxChanges, 1) || len(batch.Altered) > 0 || size >= connectors.MaxBatchBytes || l.unconfirmed >= maxUnconfirmed {
			break
		}
	}
	if l.conn.sharded && len(batch.Changes) > 0 {
		var err error
		if batch.Changes, err = l.conn.confirm(ctx, batch.Changes); err != nil {
			return connectors.LogBatch{}, err
		}
	}
	batch.Position = l.stream.at.position(l.server, l.stream.witness)
	return batch, nil
}

func (l *changeLog) Head(ctx context.Context) (connectors.Position, error) {
	head, err := l.conn.head(ctx)
	if err == nil {
		l.stream.awaited.Store(uint64(head.Time))
	}
	return head.position(l.server, 0), err
}

func (l *changeLog) Covers(position, mark connectors.Position) bool {
	reached, err := parsePosition(position)
	wanted, markErr := parsePosition(mark)
	return err == nil && markErr == nil && reached.covers(wanted.place)
}

// Ack does nothing, since the oplog is trimmed by size and age alone.
func (l *changeLog) Ack(context.Context, connectors.Position) error { return nil }

func (l *changeLog) Close() error {
	l.stream.close()
	return nil
}
