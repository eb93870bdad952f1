package mongodb

import (
	"context"
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/connectors/internal/logbatch"
)

// changeLog is one change stream on the database, for all of a flow's collections.
type changeLog struct {
	client  *client
	oplog   *oplog
	reader  *reader
	server  string
	stream  *stream
	tables  map[string]followedTable
	decoder decoder

	everyVersion bool
	// at and partial are those of the last batch, and queue has the events that the stream has given since.
	at      place
	partial bool
	queue   []event
	// fetchLimit is how many changes of a batch may need their documents read.
	fetchLimit int
}

type followedTable struct {
	connectors.LogTable
	since place
}

func (src *logSource) OpenLog(ctx context.Context, request connectors.LogRequest) (connectors.Log, error) {
	from, err := parsePosition(request.From)
	if err != nil {
		return nil, err
	}
	identity, err := src.client.Identity(ctx)
	if err != nil {
		return nil, err
	}
	if identity.Server != from.Server {
		return nil, connectors.WithRemedy(errors.New("the saved log position belongs to another MongoDB server"),
			"point the data source at the first server again, or reset the flow")
	}
	l := &changeLog{
		client: src.client, oplog: src.oplog, reader: src.reader, server: from.Server, tables: map[string]followedTable{},
		everyVersion: request.EveryVersion, at: from.place, partial: from.Partial, fetchLimit: maxFilterKeys,
	}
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
	if err := src.oplog.checkHistory(ctx, from.place, witness); err != nil {
		return nil, err
	}
	if witness == 0 {
		if witness, err = src.oplog.findWitness(ctx, from.Time); err != nil {
			return nil, err
		}
	}
	if l.stream, err = src.openStream(ctx, from.place, request.Tables); err != nil {
		return nil, err
	}
	l.stream.witness = witness
	return l, nil
}

func (l *changeLog) Read(ctx context.Context, maxChanges int) (connectors.LogBatch, error) {
	for len(l.queue) == 0 && l.stream.at == l.at {
		if err := l.receive(ctx, l.stream.next); err != nil {
			return connectors.LogBatch{}, err
		}
	}
	for {
		batch, err := l.read(ctx, max(maxChanges, 1))
		if !errors.Is(err, errTooMuchToFetch) {
			return batch, err
		}
	}
}

// receive adds the stream's next event to the queue, if it has one.
func (l *changeLog) receive(ctx context.Context, next func(context.Context) (bson.Raw, error)) error {
	raw, err := next(ctx)
	if err != nil || raw == nil {
		return err
	}
	e, err := l.decode(raw)
	l.queue = append(l.queue, e)
	return err
}

// read makes a batch of the first events of the queue, and takes them out of it.
func (l *changeLog) read(ctx context.Context, maxChanges int) (batch connectors.LogBatch, err error) {
	count, partial, err := l.gather(ctx, maxChanges)
	if err != nil {
		return connectors.LogBatch{}, err
	}
	events := l.queue[:count]
	if batch.Changes, err = l.changesOf(ctx, events); err == nil && l.client.sharded {
		err = l.reader.checkWritten(ctx, events)
	}
	if err == nil && logbatch.HasReread(batch.Changes) {
		batch.ReadAt, err = l.Head(ctx)
	}
	if err != nil {
		return connectors.LogBatch{}, err
	}
	for i := range events {
		e := &events[i]
		l.at, batch.Altered = e.at, e.altered
		if e.hasChange() {
			batch.Committed = e.committed
		}
		if e.hasChange() && l.everyVersion && batch.Transaction == "" {
			batch.Transaction = e.transactionName()
		}
	}
	l.queue = slices.Delete(l.queue, 0, count)
	if len(l.queue) == 0 {
		l.at = l.stream.at
	}
	l.partial, batch.Partial = partial, partial
	batch.Position = position{Server: l.server, place: l.at, Witness: l.stream.witness, Partial: partial}.encode()
	return batch, nil
}

// gather queues the events at hand, as far as one batch goes, and gives their number.
func (l *changeLog) gather(ctx context.Context, maxChanges int) (count int, partial bool, err error) {
	cut := logbatch.Cut{Limit: maxChanges, AfterPartial: l.partial, EveryVersion: l.everyVersion}
	changes, bytes, fetches := 0, 0, 0
	partial = l.partial && len(l.queue) > 0
	for count < len(l.queue) {
		isLastAtHand := count+1 == len(l.queue) && !l.stream.buffered()
		ends, err := l.endsTransaction(ctx, count)
		if err != nil {
			return 0, false, err
		}
		e := &l.queue[count]
		count++
		bytes += e.bytes
		if e.hasChange() {
			changes++
		}
		if e.needsDocument {
			fetches++
		}
		partial = !ends && (partial || e.hasChange())
		isFull := changes >= maxChanges || bytes >= connectors.MaxBatchBytes || fetches >= l.fetchLimit
		if isFull || e.altered != nil || ends && (isLastAtHand || cut.Here(changes)) {
			break
		}
	}
	return count, partial, nil
}

// endsTransaction looks past a queued event, as none is marked as the last of its transaction.
// For a plain write it looks only at what has already arrived.
func (l *changeLog) endsTransaction(ctx context.Context, index int) (bool, error) {
	for index+1 == len(l.queue) {
		e := &l.queue[index]
		if !l.stream.buffered() && (e.transaction == "" || l.stream.at.covers(place{Time: e.at.Time})) {
			return true, nil
		}
		if err := l.receive(ctx, l.stream.nextSoon); err != nil {
			return false, err
		}
	}
	return !l.queue[index].goesWith(&l.queue[index+1]), nil
}

func (l *changeLog) Head(ctx context.Context) (connectors.Position, error) {
	head, err := l.oplog.head(ctx)
	if err == nil {
		l.stream.await(head.Time)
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
