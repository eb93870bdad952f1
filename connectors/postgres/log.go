package postgres

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math"
	"sync"
	"time"

	"tap/connectors"
	"tap/connectors/internal/logbatch"
	"tap/connectors/postgres/internal/wal"
)

// changeLog follows tables through a slot. Only the goroutine in Read touches
// it, apart from shared.
type changeLog struct {
	db        *pool
	catalog   *catalog
	reader    *reader
	slots     *slotManager
	publisher *publisher

	consumer     string
	everyVersion bool
	tables       []*followedTable
	stopGuard    func()

	at position
	// returned is the position of the last batch.
	returned connectors.Position
	reading
	batch   batch
	tuples  tupleDecoder
	watch   watch
	visible snapshot

	shared struct {
		sync.Mutex
		// stream is nil from a change of a table, or a batch cut short, until the next Read, which starts over from at.
		stream *wal.Stream
		// resumed means that the stream has shown the history that led to at. Until then nothing is confirmed.
		resumed      bool
		acknowledged wal.LSN
		// head is the newest mark of Head.
		head position
	}
}

func (src *logSource) OpenLog(ctx context.Context, request connectors.LogRequest) (connectors.Log, error) {
	from, err := decodePosition(request.From)
	if err != nil {
		return nil, err
	}
	l := &changeLog{
		db: src.db, catalog: src.catalog, reader: src.reader, slots: src.slots, publisher: src.publisher,
		consumer: request.Consumer, everyVersion: request.EveryVersion, at: from, returned: request.From,
	}
	l.batch.rereadLimit = firstRereadLimit
	l.shared.head.Asked = from.Inspections
	for _, wanted := range request.Tables {
		table, err := newFollowedTable(wanted, from, src.reader.zone)
		if err != nil {
			return nil, err
		}
		l.tables = append(l.tables, table)
	}
	l.stopGuard = src.publisher.guardPublication(ctx, src.slots.ownName(request.Consumer))
	if err := l.start(ctx); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *changeLog) start(ctx context.Context) error {
	if err := l.skipRestore(ctx); err != nil {
		return err
	}
	stream, start, timeline, err := l.slots.openStream(ctx, l.consumer, l.at)
	if err != nil {
		return err
	}
	l.reading = reading{stream: stream, timeline: timeline, relations: map[uint32]*relation{}, expectsLast: start == l.at.Last.Commit}
	l.watch = watch{}
	l.shared.Lock()
	l.shared.stream, l.shared.resumed = stream, false
	l.shared.Unlock()
	return l.detectDDL(ctx)
}

func (l *changeLog) Read(ctx context.Context, maxChanges int) (connectors.LogBatch, error) {
	for ctx.Err() == nil {
		batch, err := l.read(ctx, maxChanges)
		if err != nil && ctx.Err() == nil {
			return batch, err
		}
		if err == nil && (len(batch.Changes) > 0 || len(batch.Altered) > 0 || !bytes.Equal(batch.Position, l.returned)) {
			l.returned = batch.Position
			return batch, nil
		}
	}
	return connectors.LogBatch{}, ctx.Err()
}

// read takes the next messages, completes their rows, and then attends to DDL.
func (l *changeLog) read(ctx context.Context, maxChanges int) (batch connectors.LogBatch, err error) {
	if l.stream == nil {
		if err := l.start(ctx); err != nil {
			return batch, err
		}
	}
	l.batch.reset(maxChanges)
	for _, step := range []func(context.Context) error{l.gather, l.reread, l.watchCatalog} {
		if err := step(ctx); err != nil {
			return batch, err
		}
	}
	if len(l.batch.stale) > 0 {
		if batch.Altered, err = l.alter(ctx); err != nil {
			return batch, err
		}
	}
	maps.DeleteFunc(l.at.RereadWindows, func(_ string, w rereadWindow) bool { return w.Until <= l.at.LSN })
	batch.Changes = l.batch.changes
	batch.Position = l.at.encode()
	batch.Partial = l.at.Last.Partial
	if len(batch.Changes) == 0 {
		return batch, nil
	}
	batch.Committed = time.UnixMicro(l.batch.lastEvent.Micros)
	if l.everyVersion {
		batch.Transaction = l.batch.lastEvent.Commit.String()
	}
	if logbatch.HasReread(batch.Changes) {
		var readAt position
		readAt.LSN, err = readHead(ctx, l.db)
		batch.ReadAt = readAt.encode()
	}
	return batch, err
}

// Head also asks for a look at the catalog, so that a position which covers the
// mark comes after any DDL before it.
func (l *changeLog) Head(ctx context.Context) (connectors.Position, error) {
	lsn, err := readHead(ctx, l.db)
	if err != nil {
		return nil, err
	}
	l.shared.Lock()
	defer l.shared.Unlock()
	head := &l.shared.head
	head.LSN = max(head.LSN, lsn)
	head.Asked++
	if l.shared.stream != nil {
		err = classify(l.shared.stream.Nudge())
	}
	return head.encode(), err
}

func (l *changeLog) Covers(encoded, encodedMark connectors.Position) bool {
	at, err := decodePosition(encoded)
	mark, markErr := decodePosition(encodedMark)
	if err != nil || markErr != nil || at.Inspections < mark.Asked {
		return false
	}
	if at.LSN == mark.LSN && mark.Last.Partial {
		return at.Last.Commit == mark.Last.Commit && at.Last.Events >= mark.Last.Events
	}
	return at.LSN >= mark.LSN
}

func (l *changeLog) Ack(_ context.Context, encoded connectors.Position) error {
	at, err := decodePosition(encoded)
	if err != nil {
		return err
	}
	l.shared.Lock()
	defer l.shared.Unlock()
	l.shared.acknowledged = max(l.shared.acknowledged, at.LSN)
	if l.shared.stream == nil || !l.shared.resumed {
		return nil
	}
	return classify(l.shared.stream.Confirm(l.shared.acknowledged))
}

// resume notes that the stream has reached the log's position, so acknowledgements can be sent.
func (l *changeLog) resume() error {
	l.resumed, l.at.Timeline = true, l.timeline
	l.shared.Lock()
	defer l.shared.Unlock()
	l.shared.resumed = true
	return classify(l.stream.Confirm(l.shared.acknowledged))
}

func (l *changeLog) Close() error {
	l.stopGuard()
	l.closeStream()
	return nil
}

func (l *changeLog) closeStream() {
	l.shared.Lock()
	l.shared.stream = nil
	l.shared.Unlock()
	if l.stream != nil {
		l.stream.Close()
		l.stream = nil
	}
}

// reading is the state of one stream.
type reading struct {
	stream    *wal.Stream
	timeline  int32
	message   wal.Message
	relations map[uint32]*relation
	// isHeld means that message is an event for which the last batch had no room.
	isHeld bool
	// expectsLast means that the position's last transaction is still to come
	// again, and resumed that the stream has reached the position.
	expectsLast, resumed bool

	inTransaction bool
	xid           uint32
	// isVisible means that reads see the transaction.
	isVisible bool
	// events counts the transaction's events so far, of which the first delivered came in an earlier stream.
	events, delivered int
}

// gather waits for a message, and then takes those at hand. It waits for the rest of
// a transaction, which has already committed, and a full batch still takes the commit.
func (l *changeLog) gather(ctx context.Context) error {
	defer l.stream.During(ctx)()
	cut := logbatch.Cut{Limit: l.batch.limit, AfterPartial: l.at.Last.Partial, EveryVersion: l.everyVersion}
	for first := true; first || len(l.batch.stale) == 0 && (l.at.Last.Partial || l.stream.AtHand() && l.batch.hasRoom()); first = false {
		if l.inTransaction && !l.isVisible {
			if err := l.awaitVisible(ctx); err != nil || !l.isVisible {
				return err
			}
		}
		if err := l.receive(ctx); err != nil {
			return err
		}
		l.isHeld = l.message.IsEvent() && !l.batch.hasRoom()
		if l.isHeld {
			return nil
		}
		if err := l.take(ctx, &l.message); err != nil {
			return err
		}
		if l.message.Type == wal.Commit && cut.Here(len(l.batch.changes)) {
			return nil
		}
	}
	return nil
}

func (l *changeLog) receive(ctx context.Context) error {
	if l.isHeld {
		return nil
	}
	err := l.stream.Next(&l.message)
	if err == nil || errors.Is(err, wal.ErrMalformed) {
		return err
	}
	return l.explainStream(ctx, classify(err))
}

// awaitVisible holds a transaction back until reads see it, so that none is ever
// behind the log. It does not keep earlier changes waiting.
func (l *changeLog) awaitVisible(ctx context.Context) error {
	l.isVisible = l.visible.sees(l.xid)
	if l.isVisible {
		return nil
	}
	return l.db.await(ctx, "waiting for a logged commit to become visible; a synchronous standby may be down", func() (_ bool, err error) {
		l.visible, err = takeSnapshot(ctx, l.db)
		l.isVisible = err == nil && l.visible.sees(l.xid)
		return l.isVisible || len(l.batch.changes) > 0, err
	})
}

func (l *changeLog) take(ctx context.Context, m *wal.Message) error {
	switch m.Type {
	case wal.Keepalive:
		if !l.inTransaction {
			return l.advance(m.LSN)
		}
	case wal.Begin:
		return l.begin(m)
	case wal.Commit:
		l.inTransaction = false
		return l.advance(m.LSN)
	case wal.Relation:
		l.relations[m.Layout.RelationID] = &relation{layout: m.Layout}
	case wal.Insert, wal.Update, wal.Delete, wal.Truncate:
		l.events++
		if l.events > l.delivered {
			return l.takeEvent(ctx, m)
		}
	}
	return nil
}

// advance notes that the stream has given every commit before lsn.
func (l *changeLog) advance(lsn wal.LSN) error {
	switch {
	case l.expectsLast && lsn > l.at.Last.Commit:
		return errDiverged(l.at.LSN)
	case l.expectsLast || lsn < l.at.LSN:
		return nil
	}
	l.at.LSN = lsn
	if lsn > l.at.Last.Commit {
		l.at.Last.Partial = false
	}
	if !l.resumed {
		return l.resume()
	}
	return nil
}

func (l *changeLog) begin(m *wal.Message) error {
	l.inTransaction = true
	l.xid = m.XID
	l.isVisible = false
	l.events = 0
	l.delivered = 0
	last := l.at.Last
	switch {
	case l.expectsLast && m.LSN == last.Commit && m.CommitMicros == last.Micros:
		l.expectsLast, l.delivered = false, last.Events
		if last.Commit < l.at.LSN {
			l.delivered = math.MaxInt
		}
	case l.expectsLast || m.LSN < l.at.LSN:
		return errDiverged(l.at.LSN)
	default:
		l.at.Last = transaction{Commit: m.LSN, Micros: m.CommitMicros}
	}
	return l.advance(m.LSN)
}

// takeEvent leaves the position before a row that must wait for a change of its table.
func (l *changeLog) takeEvent(ctx context.Context, m *wal.Message) error {
	if m.Type == wal.Truncate {
		l.takeTruncate(m.Truncated)
		l.at.Last.Events = l.events
		return nil
	}
	rel := l.relations[m.OID]
	if rel == nil {
		return wal.ErrMalformed
	}
	if err := l.checkRelation(ctx, rel, m); err != nil || len(l.batch.stale) > 0 {
		return err
	}
	earlier := len(l.batch.changes)
	for _, b := range rel.bindings {
		if err := l.takeRow(b, m); err != nil {
			return err
		}
	}
	l.at.Last.Partial = l.at.Last.Partial || len(l.batch.changes) > earlier
	l.at.Last.Events = l.events
	return nil
}

func (l *changeLog) takeTruncate(oids []uint32) {
	for _, table := range l.tables {
		for _, oid := range oids {
			if table.note.holds(oid) && l.follows(table) {
				l.batch.markStale(table, causeTruncated)
			}
		}
	}
}

// follows reports whether the present transaction is of interest for a table.
func (l *changeLog) follows(table *followedTable) bool {
	return !table.dropped && l.at.Last.Commit >= table.since
}
