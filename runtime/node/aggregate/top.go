package aggregate

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/node"
	"tap/runtime/node/sqlexpr"
	"tap/runtime/state"
)

// top is the summary that keeps the first n rows of each partition.
//
// A row's rank is its order key and then its ID. A row is kept exactly if its rank is at or
// before its partition's boundary. Every seek starts from there, so it passes neither the
// kept rows nor those that a queue has deleted.
type top struct {
	n          int64
	per, order sqlexpr.Order
	spaces     spaces
	// only is the ID of the input, if there is just one.
	only   string
	inputs map[string]*input
	// ranks has every row of each partition. kept has the kept ones in reverse, since a scan
	// only goes forward. The entries of both name the row's input and the ID of its key.
	partitions, ranks, kept state.Space

	// The partitions and keys of the batch in hand, and the maps that find them.
	open       []*partition
	touched    []*touchedKey
	openByID   map[string]*partition
	touchedIDs map[[2]string]*touchedKey
}

type partition struct {
	id         string
	rows, kept int64
	// was is the boundary before the batch.
	boundary, was string
	added         []addition
	level         urgency
}

type addition struct {
	rank  string
	owner []byte
}

// ranked is an entry of an input's index.
type ranked struct {
	key  connectors.Key
	rows []rankedRow
}

type rankedRow struct {
	partition, rank string
	node.Row
}

type touchedKey struct {
	in            *input
	before, after ranked
	level         urgency
}

func newTop(s spaces, n int, per, order sqlexpr.Order, inputs []string) *top {
	t := &top{
		n: int64(n), per: per, order: order, spaces: s, inputs: map[string]*input{},
		partitions: s.named("partitions"), ranks: s.named("ranks"), kept: s.named("kept"),
		openByID: map[string]*partition{}, touchedIDs: map[[2]string]*touchedKey{},
	}
	if len(inputs) == 1 {
		t.only = inputs[0]
	}
	return t
}

func (t *top) input(id string) *input {
	if t.inputs[id] == nil {
		t.inputs[id] = t.spaces.input(id)
	}
	return t.inputs[id]
}

func reversed(rank string) string {
	inverted := []byte(rank)
	for i := range inverted {
		inverted[i] = ^inverted[i]
	}
	return string(inverted)
}

func (t *top) put(txn *state.Txn, in *input, changes []dataflow.Change, levelOf func(*dataflow.Change) urgency) {
	keys := make([]*touchedKey, len(changes))
	dataflow.Spread(txn, dataflow.Workers(len(changes)), len(changes), func(_ int, txn *state.Txn, from, to int) {
		for i := from; i < to; i++ {
			keys[i], changes[i].Err = t.replace(txn, in, &changes[i], levelOf(&changes[i]))
		}
	})
	for i, key := range keys {
		if key != nil {
			t.move(txn, changes[i].ID, key)
		}
	}
}

// replace stores a key's rows, and gives nil if that leaves nothing to do.
func (t *top) replace(txn *state.Txn, in *input, change *dataflow.Change, level urgency) (*touchedKey, error) {
	after, err := t.rank(in, change)
	if err != nil {
		return nil, fmt.Errorf("top: %w", err)
	}
	old, matters := in.replace(txn, change.ID, after.pack(txn), level)
	if !matters {
		return nil, nil //nolint:nilnil // as above
	}
	key := &touchedKey{in: in, after: after, level: level}
	if old != nil {
		key.before = unpackRanked(txn, old)
	}
	if old != nil && change.IsDelete() {
		key.after.key = key.before.key
	}
	return key, nil
}

// move takes a key's old rows out of their partitions, and puts the new ones in.
func (t *top) move(txn *state.Txn, id string, key *touchedKey) {
	for _, row := range key.before.rows {
		p := t.fold(txn, row.partition, -1, key.level)
		txn.Delete(t.ranks, p.id, row.rank)
		if row.rank <= p.boundary {
			txn.Delete(t.kept, p.id, reversed(row.rank))
			p.kept--
		}
	}
	owner := txn.Pack(connectors.Text(key.in.id), connectors.BytesOf(id))
	for _, row := range key.after.rows {
		p := t.fold(txn, row.partition, +1, key.level)
		txn.Set(t.ranks, p.id, row.rank, owner)
		p.added = append(p.added, addition{row.rank, owner})
	}
	t.touch(id, key)
}

func (t *top) rank(in *input, change *dataflow.Change) (ranked, error) {
	entry := ranked{key: change.Key}
	for i, row := range change.Rows {
		partition, err := t.per.AppendKey(make([]byte, 0, 128), row.Record)
		if err != nil {
			return entry, err
		}
		rank, err := t.order.AppendKey(partition[len(partition):], row.Record)
		if err != nil {
			return entry, err
		}
		entry.rows = append(entry.rows, rankedRow{string(partition), string(in.appendRowID(rank, change.ID, i)), row})
	}
	return entry, nil
}

// pack gives nil for a key with no rows.
func (r ranked) pack(txn *state.Txn) []byte {
	if len(r.rows) == 0 {
		return nil
	}
	values := append(make([]connectors.Value, 0, 5), connectors.Array(r.key))
	for _, row := range r.rows {
		values = append(values, connectors.BytesOf(row.partition), connectors.BytesOf(row.rank), connectors.Bool(row.Placeholder), connectors.Object(row.Record))
	}
	return txn.Pack(values...)
}

func unpackRanked(txn *state.Txn, packed []byte) (entry ranked) {
	values, ok := txn.Unpack(packed, connectors.KindArray)
	if !ok {
		return entry
	}
	entry.key = values[0].Array()
	for row := range slices.Chunk(values[1:], 4) {
		if txn.Expect(row, connectors.KindBytes, connectors.KindBytes, connectors.KindBool, connectors.KindObject) {
			entry.rows = append(entry.rows, rankedRow{row[0].Text(), row[1].Text(), node.Row{Placeholder: row[2].Bool(), Record: row[3].Object()}})
		}
	}
	return entry
}

func loadRanked(txn *state.Txn, in *input, id string) ranked {
	if packed, found := txn.Get(in.index, "", id); found {
		return unpackRanked(txn, packed)
	}
	return ranked{}
}

// ownerOf reads an entry of ranks or kept.
func (t *top) ownerOf(txn *state.Txn, owner []byte) (in *input, id string) {
	values, _ := txn.Unpack(owner)
	saved := reader{txn, values}
	return t.input(saved.next().Text()), saved.next().Text()
}

func (t *top) touch(id string, key *touchedKey) {
	t.touchedIDs[[2]string{key.in.id, id}], t.touched = key, append(t.touched, key)
}

func (t *top) loadPartition(txn *state.Txn, id string) *partition {
	p := &partition{id: id}
	if entry, found := txn.GetValues(t.partitions, "", id, connectors.KindInt, connectors.KindInt, connectors.KindBytes); found {
		p.rows, p.kept, p.boundary, p.was = entry[0].Int(), entry[1].Int(), entry[2].Text(), entry[2].Text()
	}
	return p
}

// partition finds one as the batch has it, or else as it is stored.
func (t *top) partition(txn *state.Txn, id string) *partition {
	if p := t.openByID[id]; p != nil {
		return p
	}
	return t.loadPartition(txn, id)
}

// fold counts a row into a partition or out of it, and brings that into the batch.
func (t *top) fold(txn *state.Txn, id string, sign int64, level urgency) *partition {
	p := t.openByID[id]
	if p == nil {
		p = t.loadPartition(txn, id)
		t.openByID[id], t.open = p, append(t.open, p)
	}
	p.rows += sign
	p.level = max(p.level, level)
	return p
}

func (t *top) settle(txn *state.Txn, give func(dataflow.Change)) {
	for _, p := range t.open {
		t.admit(txn, p)
		if p.kept > t.n {
			t.evict(txn, p)
		} else if p.kept < min(t.n, p.rows) {
			t.promote(txn, p)
		}
		if p.rows == 0 {
			txn.Delete(t.partitions, "", p.id)
		} else {
			txn.Set(t.partitions, "", p.id, txn.Pack(connectors.Int(p.rows), connectors.Int(p.kept), connectors.BytesOf(p.boundary)))
		}
	}
	for _, key := range t.touched {
		if key.level == giveNever {
			continue
		}
		before := key.before.keep(func(row *rankedRow) bool { return row.rank <= t.partition(txn, row.partition).was })
		change := t.result(txn, key.in, key.after)
		changed := !slices.EqualFunc(before, change.Rows, isSameRow)
		if key.level.due(&change, len(before) > 0, changed) {
			give(change)
		}
	}
	t.open, t.touched = nil, nil
	clear(t.openByID)
	clear(t.touchedIDs)
}

func isSameRow(a, b node.Row) bool { return a.Placeholder == b.Placeholder && a.Record.Equal(b.Record) }

// admit keeps the added rows that are before the boundary, and those past it if no older row is.
// One that n others of the batch precede is left out, since evict then moves the boundary before it.
func (t *top) admit(txn *state.Txn, p *partition) {
	slices.SortFunc(p.added, func(a, b addition) int { return strings.Compare(a.rank, b.rank) })
	keepsAllOlder := p.rows-int64(len(p.added)) == p.kept
	for i, row := range p.added {
		switch {
		case int64(i) == t.n && p.kept == t.n:
			p.boundary = p.added[i-1].rank
			return
		case int64(i) == t.n, row.rank > p.boundary && (!keepsAllOlder || p.kept >= t.n):
			return
		}
		txn.Set(t.kept, p.id, reversed(row.rank), row.owner)
		p.kept++
		p.boundary = max(p.boundary, row.rank)
	}
}

// evict moves the boundary back to the nth row.
func (t *top) evict(txn *state.Txn, p *partition) {
	for member, owner := range txn.Scan(t.kept, p.id, reversed(p.boundary)) {
		if p.kept == t.n {
			p.boundary = reversed(member)
			return
		}
		txn.Delete(t.kept, p.id, member)
		p.kept--
		t.moved(txn, owner, p.level)
	}
}

// promote moves the boundary on to the nth row, or to the last.
func (t *top) promote(txn *state.Txn, p *partition) {
	for rank, owner := range txn.Scan(t.ranks, p.id, p.boundary+"\x00") {
		txn.Set(t.kept, p.id, reversed(rank), bytes.Clone(owner))
		p.kept++
		p.boundary = rank
		t.moved(txn, owner, p.level)
		if p.kept == min(t.n, p.rows) {
			return
		}
	}
}

// moved notes the key of a row that the boundary has passed.
func (t *top) moved(txn *state.Txn, owner []byte, level urgency) {
	if level == giveNever {
		return
	}
	in, id := t.ownerOf(txn, owner)
	if key := t.touchedIDs[[2]string{in.id, id}]; key != nil {
		key.level = max(key.level, level)
		return
	}
	entry := loadRanked(txn, in, id)
	t.touch(id, &touchedKey{in, entry, entry, level})
}

func (r ranked) keep(isKept func(*rankedRow) bool) (rows []node.Row) {
	for i := range r.rows {
		if isKept(&r.rows[i]) {
			rows = append(rows, r.rows[i].Row)
		}
	}
	return rows
}

func (t *top) isKept(txn *state.Txn, row *rankedRow) bool {
	return row.rank <= t.partition(txn, row.partition).boundary
}

// result is a key's kept rows, or its delete.
func (t *top) result(txn *state.Txn, in *input, entry ranked) dataflow.Change {
	key := entry.key
	if t.only == "" {
		key = slices.Concat(connectors.Key{connectors.Text(in.id)}, key)
	}
	change := dataflow.Delete(key)
	change.Rows = entry.keep(func(row *rankedRow) bool { return t.isKept(txn, row) })
	if !change.IsDelete() {
		change.Event.Op = connectors.OpUpdate
	}
	return change
}

func (t *top) read(txn *state.Txn, key connectors.Key) dataflow.Change {
	id := t.only
	if id == "" {
		id, key = key[0].Text(), key[1:]
	}
	in := t.input(id)
	entry := loadRanked(txn, in, key.ID())
	if entry.key == nil {
		entry.key = key
	}
	return t.result(txn, in, entry)
}

// scan goes through each partition in order, and gives a key at the first of its kept rows.
func (t *top) scan(txn *state.Txn, cursor []byte) iter.Seq2[dataflow.Change, []byte] {
	return func(yield func(dataflow.Change, []byte) bool) {
		var last rankedRow
		if cursor != nil {
			values, _ := txn.Unpack(cursor)
			saved := reader{txn, values}
			last.partition, last.rank = saved.next().Text(), saved.next().Text()
		}
		for id := range txn.Scan(t.partitions, "", last.partition) {
			from, boundary := "", t.loadPartition(txn, id).boundary
			if id == last.partition {
				from = last.rank + "\x00"
			}
			for rank, owner := range txn.Scan(t.ranks, id, from) {
				if rank > boundary {
					break
				}
				in, keyID := t.ownerOf(txn, owner)
				entry := loadRanked(txn, in, keyID)
				earlier := entry.keep(func(row *rankedRow) bool { return row.partition+row.rank < id+rank && t.isKept(txn, row) })
				if len(earlier) == 0 && !yield(t.result(txn, in, entry), state.Pack(connectors.BytesOf(id), connectors.BytesOf(rank))) {
					return
				}
			}
		}
	}
}
