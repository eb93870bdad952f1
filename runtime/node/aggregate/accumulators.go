package aggregate

import (
	"encoding/binary"
	"fmt"
	"strings"

	"tap/connectors"
	"tap/runtime/node/sqlexpr"
	"tap/runtime/state"
)

// The limits on the result of group_concat and of json_arrayagg, which is built anew at each change.
const (
	maxListValues = 100_000
	maxListBytes  = 4 << 20
)

// accumulator is the state of one call in one group.
type accumulator interface {
	// fold adds an argument that is not null, or with a sign of -1 takes it out. rowID tells equal ones apart.
	fold(txn *state.Txn, arg connectors.Value, rowID []byte, sign int64)
	result(txn *state.Txn) (connectors.Value, error)
	// save appends the values that restore reads.
	save(txn *state.Txn, entry []connectors.Value) []connectors.Value
	restore(saved *reader)
}

// reader gives the values of an entry in turn. If it runs out, it spoils the transaction.
type reader struct {
	txn    *state.Txn
	values []connectors.Value
}

func (r *reader) next() connectors.Value {
	if len(r.values) == 0 {
		r.txn.Expect(nil, connectors.KindInt)
		return connectors.Null()
	}
	v := r.values[0]
	r.values = r.values[1:]
	return v
}

// shelf is where one call of one group keeps an ordered entry for each value.
type shelf struct {
	space state.Space
	group string
}

func (s shelf) fold(txn *state.Txn, member string, v connectors.Value, sign int64) {
	if sign > 0 {
		txn.Set(s.space, s.group, member, txn.Pack(v))
	} else {
		txn.Delete(s.space, s.group, member)
	}
}

func unpackOne(txn *state.Txn, packed []byte) connectors.Value {
	values, _ := txn.Unpack(packed)
	return (&reader{txn, values}).next()
}

func (gs *groups) newAccumulator(id string, place int) (a accumulator) {
	call := &gs.Calls[place]
	shelfIn := func(space state.Space) shelf {
		return shelf{space, string(binary.AppendUvarint([]byte(id), uint64(place)))}
	}
	switch call.Function {
	case sqlexpr.Count:
		a = new(counter)
	case sqlexpr.Sum, sqlexpr.Avg:
		a = &sum{mean: call.Function == sqlexpr.Avg}
	case sqlexpr.Min:
		a = &extreme{shelf: shelfIn(gs.members), appendKey: sqlexpr.AppendValueKey}
	case sqlexpr.Max:
		a = &extreme{shelf: shelfIn(gs.members), appendKey: sqlexpr.AppendDescendingKey}
	default:
		a = &list{shelf: shelfIn(gs.members), call: call}
	}
	if call.Distinct {
		return distinct{a, shelfIn(gs.seen)}
	}
	return a
}

type counter struct{ count int64 }

func (c *counter) fold(_ *state.Txn, _ connectors.Value, _ []byte, sign int64) { c.count += sign }

func (c *counter) result(*state.Txn) (connectors.Value, error) { return connectors.Int(c.count), nil }

func (c *counter) save(_ *state.Txn, entry []connectors.Value) []connectors.Value {
	return append(entry, connectors.Int(c.count))
}

func (c *counter) restore(saved *reader) { c.count = saved.next().Int() }

// distinct counts the rows that have each value, and passes on the first to come and the last to go.
type distinct struct {
	accumulator
	seen shelf
}

func (d distinct) fold(txn *state.Txn, arg connectors.Value, _ []byte, sign int64) {
	key := sqlexpr.AppendValueKey(nil, arg)
	rows := sign
	entry, known := txn.GetValues(d.seen.space, d.seen.group, string(key), connectors.KindInt)
	if known {
		// What goes is spelled as it came, even if the column's type has changed since.
		saved := reader{txn, entry}
		rows += saved.next().Int()
		arg = saved.next()
	}
	if !known || rows == 0 {
		d.accumulator.fold(txn, arg, key, sign)
	}
	if rows == 0 {
		txn.Delete(d.seen.space, d.seen.group, string(key))
	} else {
		txn.Set(d.seen.space, d.seen.group, string(key), txn.Pack(connectors.Int(rows), arg))
	}
}

// extreme is a minimum or a maximum. Of equal values, it takes the spelling whose stored form is least.
type extreme struct {
	shelf
	appendKey func([]byte, connectors.Value) []byte
	count     int64
	// first is the member of value. If that is lost, the next is sought from there, and
	// not from the start, where a queue leaves a run of deleted entries.
	first string
	value connectors.Value
	lost  bool
}

func (e *extreme) fold(txn *state.Txn, arg connectors.Value, rowID []byte, sign int64) {
	key := e.appendKey(make([]byte, 0, 128), arg)
	if arg.Kind() != connectors.KindText && arg.Kind() != connectors.KindBytes {
		key = connectors.AppendBinary(key, arg)
	}
	member := string(append(key, rowID...))
	e.shelf.fold(txn, member, arg, sign)
	switch {
	case sign > 0 && (e.count == 0 || member <= e.first):
		e.first, e.value, e.lost = member, arg, false
	case sign < 0 && member == e.first:
		e.value, e.lost = connectors.Null(), true
	}
	e.count += sign
}

func (e *extreme) seek(txn *state.Txn) {
	if !e.lost || e.count == 0 {
		return
	}
	for member, packed := range txn.Scan(e.space, e.group, e.first) {
		e.first, e.value, e.lost = member, unpackOne(txn, packed), false
		return
	}
}

func (e *extreme) result(txn *state.Txn) (connectors.Value, error) {
	e.seek(txn)
	return e.value, nil
}

func (e *extreme) save(txn *state.Txn, entry []connectors.Value) []connectors.Value {
	e.seek(txn)
	return append(entry, connectors.Int(e.count), connectors.BytesOf(e.first), e.value)
}

func (e *extreme) restore(saved *reader) {
	e.count, e.first, e.value = saved.next().Int(), saved.next().Text(), saved.next()
}

// list is a group_concat or a json_arrayagg.
type list struct {
	shelf
	call         *sqlexpr.Call
	count, bytes int64
	// from is at or before the first member, and past those that a queue has deleted.
	from string
}

func (l *list) fold(txn *state.Txn, arg connectors.Value, rowID []byte, sign int64) {
	member, v := arg.Array()[0].Text()+string(rowID), arg.Array()[1]
	l.shelf.fold(txn, member, v, sign)
	if sign > 0 && (l.count == 0 || member < l.from) {
		l.from = member
	}
	l.count += sign
	l.bytes += sign * int64(len(v.String())+len(l.call.Separator))
}

func (l *list) result(txn *state.Txn) (connectors.Value, error) {
	if l.count == 0 {
		return connectors.Null(), nil
	}
	if l.count > maxListValues || l.bytes > maxListBytes {
		return connectors.Null(), connectors.WithRemedy(
			fmt.Errorf("%s has more than %d values or %d MiB in this group", l.call.Function, maxListValues, maxListBytes>>20),
			"make the groups smaller, or keep fewer rows with filter() or top() first")
	}
	values := make([]connectors.Value, 0, l.count)
	for member, packed := range txn.Scan(l.space, l.group, l.from) {
		if len(values) == 0 {
			l.from = member
		}
		values = append(values, unpackOne(txn, packed))
		if int64(len(values)) == l.count {
			break
		}
	}
	if l.call.Function == sqlexpr.JSONArrayAgg {
		return connectors.Array(values), nil
	}
	return l.join(values), nil
}

// join drops the repeats that come of ordering distinct values by something else.
func (l *list) join(values []connectors.Value) connectors.Value {
	texts, seen := make([]string, 0, len(values)), map[string]bool{}
	for _, v := range values {
		if !seen[v.Text()] {
			texts = append(texts, v.Text())
		}
		if l.call.Distinct {
			seen[v.Text()] = true
		}
	}
	return connectors.Text(strings.Join(texts, l.call.Separator))
}

func (l *list) save(_ *state.Txn, entry []connectors.Value) []connectors.Value {
	return append(entry, connectors.Int(l.count), connectors.Int(l.bytes), connectors.BytesOf(l.from))
}

func (l *list) restore(saved *reader) {
	l.count, l.bytes, l.from = saved.next().Int(), saved.next().Int(), saved.next().Text()
}
