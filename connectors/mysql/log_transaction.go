package mysql

import (
	"slices"

	"tap/connectors"
	"tap/connectors/mysql/internal/binlog"
	"tap/connectors/mysql/internal/statement"
)

// transaction is the state of the one being read.
type transaction struct {
	// queue[next:] are the changes decoded but not yet delivered.
	queue     []rowChange
	next      int
	delivered rowPlace
	ended     bool
	touched   []*followed

	// The server logs rows that were rolled back to a savepoint if the transaction
	// also wrote to a table with no transactions. So the changes after the event
	// holdFrom stay queued until the end, or until there are too many.
	savepoints map[string]int
	holdFrom   int
	heldBytes  int

	// xa collects an XA transaction, whose outcome is logged later.
	xa   *preparedChanges
	xaID string
	// settles is the prepared transaction whose outcome this is.
	settles string
}

func (t *transaction) enqueue(change rowChange) {
	if !change.place.after(t.delivered) {
		return
	}
	t.queue = append(t.queue, change)
	if t.holdFrom > 0 {
		if t.heldBytes += change.size(); t.heldBytes > connectors.MaxBatchBytes {
			t.holdFrom, t.heldBytes = 0, 0
		}
	}
}

// deliverQueued moves changes to the batch, and reports whether it took all that were due.
func (l *changeLog) deliverQueued() bool {
	t := &l.transaction
	for ; t.next < len(t.queue); t.next++ {
		change := &t.queue[t.next]
		if t.holdFrom > 0 && change.place.Event > t.holdFrom && !t.ended {
			return true
		}
		if !l.batch.add(change, l.tables[l.conn.fold(change.Table)].layout) {
			return false
		}
		t.delivered, l.batch.Committed = change.place, l.stream.Committed()
	}
	clear(t.queue)
	t.queue, t.next = t.queue[:0], 0
	return true
}

func (l *changeLog) control(event *binlog.Event, control statement.Control, label string) {
	t := &l.transaction
	switch control {
	case statement.Savepoint:
		if t.savepoints == nil {
			t.savepoints = map[string]int{}
		}
		if t.savepoints[label] = event.Index; t.holdFrom == 0 {
			t.holdFrom = event.Index
		}
	case statement.RollbackTo:
		l.rollBack(t.savepoints[label], event.Index)
	case statement.Rollback:
		l.rollBack(0, event.Index)
	case statement.XAStart:
		t.xa, t.xaID = new(preparedChanges), label
	case statement.XACommit:
		t.settles = label
		l.commitPrepared(l.prepared[label], event.Index)
	case statement.XARollback:
		t.settles = label
	default:
	}
}

// rollBack undoes the changes between two events. Those already delivered take a refresh.
func (l *changeLog) rollBack(savepoint, now int) {
	t := &l.transaction
	if t.xa != nil {
		t.xa.rollBack(savepoint)
		return
	}
	t.queue = t.queue[:t.next+len(slices.DeleteFunc(t.queue[t.next:], func(c rowChange) bool { return c.place.Event > savepoint }))]
	if savepoint < t.delivered.Event && t.delivered.Event < now {
		for _, table := range t.touched {
			l.refresh(table, "a transaction rolled back rows that it had logged")
		}
	}
}
