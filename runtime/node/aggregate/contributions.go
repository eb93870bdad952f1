package aggregate

import (
	"fmt"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/state"
)

func (gs *groups) put(txn *state.Txn, in *input, changes []dataflow.Change, levelOf func(*dataflow.Change) urgency) {
	made := make([][]contribution, dataflow.Workers(len(changes)))
	dataflow.Spread(txn, len(made), len(changes), func(worker int, txn *state.Txn, from, to int) {
		e := evaluator{groups: gs, txn: txn, in: in, made: make([]contribution, 0, to-from)}
		e.values = make([]connectors.Value, 0, (to-from)*(2+len(gs.Calls)+len(gs.Keys)))
		for i := from; i < to; i++ {
			changes[i].Err = e.put(&changes[i], levelOf(&changes[i]))
		}
		made[worker] = e.made
	})
	gs.pending = append(gs.pending, made...)
}

// contribution is a row that joins a group, or with a sign of -1 leaves it. With a sign of 0 it only makes the group due.
type contribution struct {
	group string
	// key is needed only if the group may be new.
	key   connectors.Key
	args  []connectors.Value
	sign  int8
	level urgency
	// These tell the row from all others.
	row int32
	in  *input
	id  string
}

// evaluator is one goroutine's part in a put.
type evaluator struct {
	*groups
	txn  *state.Txn
	in   *input
	made []contribution
	// values is what the contributions' keys and arguments are cut from.
	values []connectors.Value
	id     []byte
}

func (e *evaluator) put(change *dataflow.Change, level urgency) error {
	keys, entry, err := e.evaluate(change)
	if err != nil {
		return err
	}
	var packed []byte
	if !change.IsDelete() {
		packed = e.txn.Pack(entry...)
	}
	if level == giveAlways && e.isTotal() {
		e.made = append(e.made, contribution{group: totalKey.ID(), level: level})
	}
	old, matters := e.in.replace(e.txn, change.ID, packed, level)
	if old != nil {
		if stored, ok := e.txn.Unpack(old, connectors.KindArray); ok {
			e.contribute(contribution{sign: -1, level: level, in: e.in, id: change.ID}, stored[1:], nil)
		}
	}
	if matters {
		e.contribute(contribution{sign: +1, level: level, in: e.in, id: change.ID}, entry[1:], keys)
	}
	return nil
}

// evaluate gives the keys of the groups of a change's rows, and its entry in the index.
func (e *evaluator) evaluate(change *dataflow.Change) (keys, entry []connectors.Value, err error) {
	keyValues, start := len(change.Rows)*len(e.Keys), len(e.values)
	e.values = append(e.values, make([]connectors.Value, keyValues+1+len(change.Rows)*(1+len(e.Calls)))...)
	keys, entry = e.values[start:start], append(e.values[start+keyValues:][:0], connectors.Array(change.Key))
	for _, row := range change.Rows {
		e.id = e.id[:0]
		if e.isTotal() {
			e.id = totalKey.AppendID(e.id)
		}
		for i := range e.Keys {
			v, err := e.Keys[i].Eval(row.Record)
			if err != nil {
				return nil, nil, fmt.Errorf("group_by: %w", err)
			}
			keys, e.id = append(keys, v), connectors.AppendKey(e.id, v)
		}
		entry = append(entry, connectors.Bytes(e.id))
		for i := range e.Calls {
			v, err := e.Calls[i].Argument(row.Record)
			if err != nil {
				return nil, nil, fmt.Errorf("aggregate: %w", err)
			}
			entry = append(entry, v)
		}
	}
	return keys, entry, nil
}

// contribute adds one like c for each row of an entry. Stored rows have no keys.
func (e *evaluator) contribute(c contribution, rows, keys []connectors.Value) {
	for width := 1 + len(e.Calls); len(rows) >= width; rows = rows[width:] {
		c.group, c.args = rows[0].Text(), rows[1:width]
		if keys != nil {
			c.key, keys = keys[:len(e.Keys)], keys[len(e.Keys):]
		}
		e.made = append(e.made, c)
		c.row++
	}
}
