package mysql

import (
	"tap/connectors/mysql/internal/statement"
)

// transaction is the state of the one being read.
type transaction struct {
	// mapped are its followed MyISAM tables. A write through a MERGE table maps each member, and has rows for none.
	mapped []*followed
	// queue[next:] are the changes decoded but not yet delivered.
	queue     []rowChange
	next      int
	delivered rowPlace
	ended     bool
	touched   []*followed

	// xa collects an XA transaction, whose outcome is logged later.
	xa   *preparedChanges
	xaID string
	// settles is the prepared transaction whose outcome this is.
	settles string
}

func (t *transaction) enqueue(change rowChange) {
	if change.place.after(t.delivered) {
		t.queue = append(t.queue, change)
	}
}

// deliverQueued moves changes to the batch, and reports whether it took them all.
func (l *changeLog) deliverQueued() bool {
	t := &l.transaction
	for ; t.next < len(t.queue); t.next++ {
		change := &t.queue[t.next]
		if !l.batch.add(change, l.tables[l.conn.fold(change.Table)]) {
			return false
		}
		t.delivered, l.batch.Committed = change.place, l.stream.Committed()
	}
	clear(t.queue)
	t.queue, t.next = t.queue[:0], 0
	return true
}

// control follows a statement about the transaction itself, at the given event.
func (l *changeLog) control(control statement.Control, xaID string, event int) {
	t := &l.transaction
	switch control {
	case statement.Rollback:
		l.rollBack()
	case statement.XAStart:
		t.xa, t.xaID = new(preparedChanges), xaID
	case statement.XACommit:
		t.settles = xaID
		l.commitPrepared(l.prepared[xaID], event)
	case statement.XARollback:
		t.settles = xaID
	default:
	}
}

// rollBack has a refresh undo rows. The server normally takes rolled-back rows
// out of the log, and writes a rollback only beside statements that it cannot undo.
func (l *changeLog) rollBack() {
	t := &l.transaction
	for _, table := range t.touched {
		if t.xa != nil {
			t.xa.leaveOut(table.name)
		} else {
			l.refresh(table, "a transaction rolled back rows that it had logged")
		}
	}
}

// skipRestOfTransaction has a refresh that began inside a transaction stand in
// for the rest of it. The next log reads the transaction from its start, and would
// otherwise meet the cause and ask for the refresh again, for ever.
func (l *changeLog) skipRestOfTransaction() {
	for _, change := range l.batch.Altered {
		if table := l.active(change.Table.Name); table != nil && change.Refresh {
			inside := l.stream.Point()
			inside.Offset++
			table.skipTo, l.marked[table] = &inside, true
		}
	}
}
