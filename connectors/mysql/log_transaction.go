package mysql

import (
	"encoding/json"
	"errors"
	"slices"

	"tap/connectors"
	"tap/connectors/mysql/internal/binlog"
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
		if !l.batch.add(change, l.tables[l.db.fold(change.Table)]) {
			return false
		}
		t.delivered = change.place
		l.batch.Committed = l.stream.Committed()
		if l.everyVersion && l.batch.Transaction == "" {
			l.batch.Transaction = l.stream.Transaction()
		}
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
		t.xa = new(preparedChanges)
		t.xaID = xaID
	case statement.XACommit:
		t.settles = xaID
		l.commitPrepared(l.prepared[xaID], event)
	case statement.XARollback:
		t.settles = xaID
	default:
	}
}

// rollBack asks for a refresh of the transaction's tables. The server normally leaves
// rolled-back rows out of the log, and logs a rollback only beside statements that it cannot undo.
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

// skipRestOfTransaction skips a table's remaining events in a transaction that has
// caused its refresh. A reopened log reads the transaction from its start, and would
// otherwise meet the same cause and ask for the refresh again, for ever.
func (l *changeLog) skipRestOfTransaction() {
	for _, change := range l.batch.Altered {
		if table := l.active(change.Table.Name); table != nil && change.Refresh {
			inside := l.stream.Point()
			inside.Offset++
			table.skipTo, l.marked[table] = &inside, true
		}
	}
}

// maxPreparedBytes bounds what a position holds of one XA transaction.
const maxPreparedBytes = 1 << 20

// preparedChanges is an XA transaction, kept in the position from its rows
// until its outcome. The tables whose changes were not kept are refreshed if it commits.
type preparedChanges struct {
	changes []rowChange
	bytes   int
	omitted []string
}

func (p *preparedChanges) keep(change rowChange) {
	p.bytes += change.size()
	if p.bytes > maxPreparedBytes {
		p.leaveOut(change.Table)
		return
	}
	p.changes = append(p.changes, change)
}

func (p *preparedChanges) leaveOut(table string) {
	if !slices.Contains(p.omitted, table) {
		p.omitted = append(p.omitted, table)
	}
}

func (l *changeLog) prepare(event *binlog.Event) {
	t := &l.transaction
	if event.OnePhase {
		l.commitPrepared(t.xa, event.Index)
	} else {
		l.prepared[t.xaID] = t.xa
	}
}

func (l *changeLog) commitPrepared(p *preparedChanges, event int) {
	if p == nil {
		l.refreshAll("an XA transaction that was prepared before the flow started has committed")
		return
	}
	for i, change := range p.changes {
		if l.active(change.Table) != nil {
			change.place = rowPlace{event, i + 1}
			l.transaction.enqueue(change)
		}
	}
	for _, name := range p.omitted {
		if table := l.active(name); table != nil && !l.transaction.delivered.isInside() {
			l.refresh(table, "an XA transaction has committed whose rows were not kept")
		}
	}
}

// storedPrepared has each change as an encoded array of its fields.
type storedPrepared struct {
	Changes [][]byte `json:"changes,omitempty"`
	Omitted []string `json:"unkept,omitempty"`
	// Unchecked has the places of the changes that were made with foreign keys off.
	Unchecked []int `json:"unchecked,omitempty"`
}

func (p *preparedChanges) MarshalJSON() ([]byte, error) {
	stored := storedPrepared{Omitted: p.omitted}
	for i, c := range p.changes {
		if c.unchecked {
			stored.Unchecked = append(stored.Unchecked, i)
		}
		changed := connectors.Null()
		if c.Changed != nil {
			changed = connectors.Object(connectors.Record{Names: c.Changed, Values: make([]connectors.Value, len(c.Changed))})
		}
		stored.Changes = append(stored.Changes, connectors.AppendBinary(nil, connectors.Array([]connectors.Value{
			connectors.Text(c.Table), connectors.Int(int64(c.Op)), connectors.Bool(c.incomplete), connectors.Array(c.Key),
			connectors.Array(c.oldKey), connectors.Object(c.Row), connectors.Object(c.Before), changed,
		})))
	}
	return json.Marshal(stored)
}

func (p *preparedChanges) UnmarshalJSON(text []byte) error {
	var stored storedPrepared
	if err := json.Unmarshal(text, &stored); err != nil {
		return err
	}
	p.omitted = stored.Omitted
	var decoder connectors.Decoder
	for i, encoded := range stored.Changes {
		v, err := decoder.Decode(encoded)
		if err != nil || v.Kind() != connectors.KindArray || !isStoredChange(v.Array()) {
			return errors.New("damaged change")
		}
		change := restoreChange(v.Array())
		_, change.unchecked = slices.BinarySearch(stored.Unchecked, i)
		p.changes = append(p.changes, change)
	}
	return nil
}

func isStoredChange(fields []connectors.Value) bool {
	const array, object = connectors.KindArray, connectors.KindObject
	kinds := []connectors.Kind{connectors.KindText, connectors.KindInt, connectors.KindBool, array, array, object, object}
	return len(fields) == len(kinds)+1 && (fields[7].IsNull() || fields[7].Kind() == object) &&
		slices.EqualFunc(fields[:7], kinds, func(v connectors.Value, kind connectors.Kind) bool { return v.Kind() == kind })
}

func restoreChange(fields []connectors.Value) rowChange {
	c := rowChange{incomplete: fields[2].Bool()}
	c.Table = fields[0].Text()
	c.Op = connectors.Op(fields[1].Int())
	c.Key = fields[3].Array()
	if oldKey := fields[4].Array(); len(oldKey) > 0 {
		c.oldKey = oldKey
	}
	if row := fields[5].Object(); len(row.Values) > 0 {
		c.Row = row
	}
	if before := fields[6].Object(); len(before.Values) > 0 {
		c.Before = before
	}
	if !fields[7].IsNull() {
		c.Changed = append([]string{}, fields[7].Object().Names...)
	}
	return c
}
