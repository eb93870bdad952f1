package postgres

import (
	"context"
	"errors"
	"math"

	"tap/connectors/postgres/internal/wal"
)

// reading is the state of one stream.
type reading struct {
	stream    *wal.Stream
	timeline  int32
	message   wal.Message
	relations map[uint32]*relation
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

// gather waits for a message, and then takes those at hand.
func (l *changeLog) gather(ctx context.Context) error {
	defer l.stream.During(ctx)()
	for first := true; first || l.stream.AtHand() && l.batch.hasRoom(); first = false {
		if l.inTransaction && !l.isVisible {
			if err := l.awaitVisible(ctx); err != nil || !l.isVisible {
				return err
			}
		}
		if err := l.stream.Next(&l.message); errors.Is(err, wal.ErrMalformed) {
			return err
		} else if err != nil {
			return l.explainStream(ctx, classify(err))
		}
		if err := l.take(ctx, &l.message); err != nil {
			return err
		}
	}
	return nil
}

// awaitVisible holds a transaction back until reads see it, so that none is ever
// behind the log. It does not keep earlier changes waiting.
func (l *changeLog) awaitVisible(ctx context.Context) error {
	if l.isVisible = l.visible.sees(l.xid); l.isVisible {
		return nil
	}
	return l.conn.await(ctx, "waiting for a logged commit to become visible; a synchronous standby may be down", func() (_ bool, err error) {
		l.visible, err = l.conn.snapshot(ctx)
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
		if l.events++; l.events > l.delivered {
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
	if l.at.LSN = lsn; !l.resumed {
		return l.resume()
	}
	return nil
}

func (l *changeLog) begin(m *wal.Message) error {
	l.inTransaction, l.xid, l.isVisible, l.events, l.delivered = true, m.XID, false, 0, 0
	last := l.at.Last
	switch {
	case l.expectsLast && m.LSN == last.Commit && m.CommitMicros == last.Micros:
		if l.expectsLast, l.delivered = false, last.Events; last.Commit < l.at.LSN {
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
	if err := l.vet(ctx, rel, m); err != nil || len(l.batch.suspects) > 0 {
		return err
	}
	for _, b := range rel.bindings {
		if err := l.takeRow(b, m); err != nil {
			return err
		}
	}
	l.at.Last.Events = l.events
	return nil
}

func (l *changeLog) takeTruncate(oids []uint32) {
	for _, table := range l.tables {
		for _, oid := range oids {
			if table.note.holds(oid) && l.follows(table) {
				l.batch.suspect(table, causeTruncated)
			}
		}
	}
}

// follows reports whether the present transaction is of interest for a table.
func (l *changeLog) follows(table *followedTable) bool {
	return !table.dropped && l.at.Last.Commit >= table.since
}
