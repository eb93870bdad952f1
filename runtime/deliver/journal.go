package deliver

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/state"
)

// A journal is the target of mode="history" or mode="changes". It turns the upserts and
// deletes that another table would get into rows of its own, by comparing each with the
// key's last version, which it keeps in the state.
//
// Its rows always go through the outbox. So they are fixed, together with the log's
// position, before any is written, and a write that is repeated after a crash is the very same.

var clockSpace = state.Named("journal clock")

// clock tells a flow's journals which commit they are recording.
type clock struct {
	dataflow.Commit
	// Stamp is its time in microseconds, or just after the last one's if that is no earlier.
	Stamp int64 `json:"stamp"`
	// Open means that it may have more changes. Its rows are then still in the outboxes.
	Open bool `json:"open,omitempty"`
}

// begin goes on with a commit that is open. Rows that were read, and not logged, are one of the present moment with no ID.
func (c *clock) begin(txn *state.Txn, commit dataflow.Commit) {
	if c.Open && (commit.ID == c.ID || commit.ID == "") {
		return
	}
	if commit.Time.IsZero() {
		commit.Time = time.Now()
	}
	*c = clock{Commit: commit, Stamp: max(commit.Time.UnixMicro(), c.Stamp+1), Open: true}
	state.Save(txn, clockSpace, "", c)
}

func (c *clock) end(txn *state.Txn) {
	if c.Open {
		c.Open = false
		state.Save(txn, clockSpace, "", c)
	}
}

// journalProgress is a part of a target's stored progress.
type journalProgress struct {
	// Generation names the journal's spaces, which are new each time that it is read from its table.
	Generation int64 `json:"generation,omitempty"`
	// Sequence is the last that a change was given.
	Sequence int64 `json:"sequence,omitempty"`
}

type journal struct {
	target *Target
	clock  *clock
	// entries has one for the ID of each key. recovered has one for each key that has been
	// read from the table and has not come by since, under the ID of its stored form.
	entries, recovered state.Space
	hasRecovered       bool
	// stored gives rows in the table's form. It is nil while there is no table.
	stored *Versions
	// tick is the least time between two versions that the table tells apart, in microseconds.
	tick int64
}

// rowVersion is what a key had from some moment on.
type rowVersion struct {
	// row is null if the key had none.
	row connectors.Value
	// since is that moment in microseconds or, for a change, its sequence. It is zero if the version was not recorded.
	since int64
	// isStored means that the row is in the table's form.
	isStored bool
}

func (v rowVersion) exists() bool { return !v.row.IsNull() }

// journalEntry is what a journal knows of a key.
type journalEntry struct {
	key     connectors.Key
	current rowVersion
	// commit is the stamp of the one that made current, if that could still change it again. previous is then what it replaced.
	commit   int64
	previous rowVersion
}

func newJournal(t *Target, clock *clock) *journal {
	j := &journal{target: t, clock: clock, tick: 1}
	if !connectors.IsTabular(t.sink) && !t.isFileJournal && !connectors.HasTopics(t.sink) {
		j.tick = time.Millisecond.Microseconds() // as in BSON
	}
	j.entries, j.recovered = j.spaces(t.Journal.Generation)
	return j
}

// spaces begins each name with the number of the entries' format.
func (j *journal) spaces(generation int64) (entries, recovered state.Space) {
	name := fmt.Sprintf("journal 1/%d/", generation)
	return j.target.space(name + "entries"), j.target.space(name + "recovered")
}

func (j *journal) isHistory() bool { return j.target.Write.Mode == graph.ModeHistory }

func (e journalEntry) pack(txn *state.Txn) []byte {
	values := []connectors.Value{connectors.Array(e.key), connectors.Int(e.commit)}
	for _, v := range []rowVersion{e.current, e.previous} {
		values = append(values, connectors.Int(v.since), connectors.Bool(v.isStored), v.row)
	}
	return txn.Pack(values...)
}

func unpackEntry(txn *state.Txn, packed []byte) (e journalEntry) {
	values, ok := txn.Unpack(packed, connectors.KindArray, connectors.KindInt)
	if !ok || len(values) != 8 {
		txn.Expect(nil, connectors.KindArray)
		return e
	}
	versionOf := func(v []connectors.Value) rowVersion {
		return rowVersion{since: v[0].Int(), isStored: v[1].Bool(), row: v[2]}
	}
	return journalEntry{key: values[0].Array(), commit: values[1].Int(), current: versionOf(values[2:]), previous: versionOf(values[5:])}
}

// load gives the entry of a write's key. One that was recovered takes that key, and must be stored under it.
func (j *journal) load(txn *state.Txn, write connectors.Write) (e journalEntry, known bool) {
	packed, known := txn.Get(j.entries, "", write.Key.ID())
	if !known && j.hasRecovered {
		id := write.Key.ID()
		if !write.Stored {
			id = j.stored.StoredKey(write.Key).ID()
		}
		if packed, known = txn.Get(j.recovered, "", id); known {
			txn.Delete(j.recovered, "", id)
		}
	}
	if known {
		e = unpackEntry(txn, packed)
	}
	e.key = write.Key
	return e, known
}

// record gives the journal's writes for those of its rows. goesOn means that the commit may have more.
func (j *journal) record(txn *state.Txn, rows *writeSet, standing Standing) *writeSet {
	t := j.target
	r := recording{journal: j, txn: txn, out: &writeSet{target: t}, loading: standing.Loading}
	for _, row := range rows.earlier {
		if e, known := j.load(txn, row); !known || e.current.isStored {
			txn.Set(j.entries, "", e.key.ID(), journalEntry{key: e.key, current: rowVersion{row: connectors.Object(row.Row)}}.pack(txn))
		}
	}
	// Only a commit's last version is one that the source had, but each change to a source row is a change.
	mayAmend := (standing.InTransaction || standing.Backlog) && (j.isHistory() || t.Stateful)
	for i, write := range rows.writes {
		r.origin = rows.origins[i]
		e, known := j.load(txn, write)
		if known && e.commit == j.clock.Stamp {
			r.takeBack(&e)
		}
		before := e.current
		if j.isHistory() {
			e.current = r.addVersion(e, write)
		} else {
			e.current = r.addChange(e, write, known)
		}
		e.commit, e.previous = 0, rowVersion{}
		if mayAmend && e.current.since != before.since {
			e.commit, e.previous = j.clock.Stamp, before
		}
		if known || e.current.since != 0 {
			txn.Set(j.entries, "", e.key.ID(), e.pack(txn))
		}
	}
	if !j.isHistory() {
		t.save(txn)
	}
	return r.out
}

// recording is a journal's work on one batch.
type recording struct {
	*journal
	txn     *state.Txn
	out     *writeSet
	origin  origin
	loading bool
}

func (r *recording) add(write connectors.Write) {
	r.out.writes, r.out.origins = append(r.out.writes, write), append(r.out.origins, r.origin)
}

// takeBack undoes what this commit has recorded of a key so far.
func (r *recording) takeBack(e *journalEntry) {
	outbox := r.target.outbox
	if !r.isHistory() {
		outbox.remove(r.txn, upserts, outbox.idOf(connectors.Key{connectors.Int(e.current.since)}))
	} else {
		outbox.remove(r.txn, upserts, outbox.idOf(versionKey(e.key, e.current.since)))
		r.setEnd(e.key, e.previous, connectors.Null(), false)
	}
	e.current = e.previous
}

func instant(micros int64) connectors.Value { return connectors.Instant(time.UnixMicro(micros)) }

func versionKey(key connectors.Key, since int64) connectors.Key {
	return append(slices.Clip(key), instant(since))
}

// isUnchanged reports whether a write leaves a key as it is.
func (j *journal) isUnchanged(v rowVersion, write connectors.Write) bool {
	switch {
	case write.Delete || !v.exists():
		return write.Delete && !v.exists()
	case v.isStored:
		return j.isStoredAs(write, v.row.Object())
	default:
		return v.row.Object().Equal(write.Row)
	}
}

func rowOf(write connectors.Write) connectors.Value {
	if write.Delete {
		return connectors.Null()
	}
	return connectors.Object(write.Row)
}

// addVersion closes a key's current version and opens the next, if they differ.
func (r *recording) addVersion(e journalEntry, write connectors.Write) rowVersion {
	if r.isUnchanged(e.current, write) {
		return rowVersion{row: rowOf(write), since: e.current.since}
	}
	since := max(r.clock.Stamp-r.clock.Stamp%r.tick, e.current.since+r.tick)
	r.setEnd(e.key, e.current, instant(since), write.Stored)
	if !write.Delete {
		r.add(versionWrite(write, since))
	}
	return rowVersion{row: rowOf(write), since: since}
}

func versionWrite(write connectors.Write, since int64) connectors.Write {
	own := connectors.Record{Names: []string{connectors.ValidFromField, connectors.ValidToField}, Values: []connectors.Value{instant(since), connectors.Null()}}
	return connectors.Write{Key: versionKey(write.Key, since), Row: concat(write.Row, own), Op: connectors.OpInsert, New: true}
}

func concat(first, second connectors.Record) connectors.Record {
	return connectors.Record{Names: slices.Concat(first.Names, second.Names), Values: slices.Concat(first.Values, second.Values)}
}

// setEnd changes nothing of a version but its end. The rest of the row is for a version that is still held, and for a table that would refuse to insert less.
func (r *recording) setEnd(key connectors.Key, v rowVersion, end connectors.Value, isStoredKey bool) {
	if !v.exists() {
		return
	}
	row := v.row.Object()
	if v.isStored && r.target.Table.Open && !connectors.HasTopics(r.target.sink) {
		row = r.keyRow(key) // its values might not be taken for those that they stand for
	}
	write := versionWrite(connectors.Write{Key: key, Row: row}, v.since)
	write.Row.Values[len(write.Row.Values)-1] = end
	write.Op, write.New, write.Only, write.Stored = connectors.OpUpdate, false, []string{connectors.ValidToField}, isStoredKey
	r.add(write)
}

func (j *journal) keyRow(key connectors.Key) connectors.Record {
	return connectors.Record{Names: j.target.RowKey, Values: key}
}

// addChange records a write, unless it changes nothing and was not logged as a change of this very row.
func (r *recording) addChange(e journalEntry, write connectors.Write, known bool) rowVersion {
	t, logged := r.target, r.clock.ID != ""
	// Of a row that the flow has never seen, all that is known is that no step could have dropped it.
	mayHaveExisted := logged && !known && !t.Selective
	op := connectors.OpInsert
	switch {
	case write.Delete && (e.current.exists() || mayHaveExisted):
		op = connectors.OpDelete
	case r.isUnchanged(e.current, write) && (write.Delete || !logged || t.Stateful):
		return rowVersion{row: rowOf(write), since: e.current.since}
	case e.current.exists() || mayHaveExisted && write.Op == connectors.OpUpdate:
		op = connectors.OpUpdate
	case !logged && r.loading:
		op = connectors.OpRead
	}
	t.Journal.Sequence++
	row, committed := write.Row, r.clock.Time.UnixMicro()
	if write.Delete {
		row = r.keyRow(write.Key)
	}
	r.add(changeWrite(row, change{op, t.Journal.Sequence, committed - committed%r.tick, r.clock.ID, e.current.row}))
	return rowVersion{row: rowOf(write), since: t.Journal.Sequence}
}

// change has the journal's own fields for one. committed is in microseconds.
type change struct {
	op          connectors.Op
	sequence    int64
	committed   int64
	transaction string
	before      connectors.Value
}

func changeWrite(row connectors.Record, c change) connectors.Write {
	transaction := connectors.Null()
	if c.transaction != "" {
		transaction = connectors.Text(c.transaction)
	}
	own := connectors.Record{
		Names:  []string{connectors.OpField, connectors.SequenceField, connectors.CommittedAtField, connectors.TransactionField},
		Values: []connectors.Value{connectors.Text(c.op.String()), connectors.Int(c.sequence), instant(c.committed), transaction},
	}
	row = concat(own, row).With(connectors.BeforeField, c.before)
	return connectors.Write{Key: connectors.Key{connectors.Int(c.sequence)}, Row: row, Op: connectors.OpInsert, New: true}
}

// forget is called when one of the journal's own writes is set aside. If that was a key's
// last, the key goes back to what the table has, so that a retry records the row again.
func (j *journal) forget(txn *state.Txn, write connectors.Write) {
	key, mark := write.Row.Key(j.target.RowKey), write.Key[len(write.Key)-1]
	left := rowVersion{row: write.Row.Get(connectors.BeforeField), since: mark.Int()}
	if j.isHistory() {
		left = rowVersion{row: connectors.Null(), since: mark.UnixMicro()}
	}
	packed, known := txn.Get(j.entries, "", key.ID())
	if known && unpackEntry(txn, packed).current.since == left.since {
		txn.Set(j.entries, "", key.ID(), journalEntry{key: key, current: left}.pack(txn))
	}
}

// isStoredAs compares the fields that the flow has written. A missing one is null, and the order of an object's fields is no difference.
func (j *journal) isStoredAs(write connectors.Write, stored connectors.Record) bool {
	next, err := j.stored.StoredRow(write)
	form := func(v connectors.Value) []byte { return connectors.AppendKey(nil, v.WithSortedFields()) }
	differs := func(name string) bool { return !bytes.Equal(form(next.Get(name)), form(stored.Get(name))) }
	if (j.target.isFileJournal || connectors.HasTopics(j.target.sink)) && slices.ContainsFunc(stored.Names, differs) {
		return false
	}
	return err == nil && !slices.ContainsFunc(next.Names, differs) && !slices.ContainsFunc(j.target.entry.Fields, differs)
}

// keys lists those that have a row, in batches. Every batch so far must have committed.
func (j *journal) keys(emit func([]connectors.Key) error) error {
	emitKeys := func(entries []journalEntry) error { return emit(keysIn(entries)) }
	if err := eachCurrent(j.target.config.Store, j.entries, emitKeys); err != nil {
		return err
	}
	return eachCurrent(j.target.config.Store, j.recovered, emitKeys)
}

// open is called once the table is. With recovers, the journal forgets what it knows, and
// takes each key's last version from the table and the outbox. That takes effect with txn.
func (j *journal) open(ctx context.Context, txn *state.Txn, recovers bool) (err error) {
	t := j.target
	if t.handle == nil {
		return nil
	}
	if recovers {
		txn.ClearIfUsed(j.entries)
		txn.ClearIfUsed(j.recovered)
		t.Journal.Generation++
		j.entries, j.recovered = j.spaces(t.Journal.Generation)
	}
	if j.stored, err = OpenVersions(ctx, t.config.Conns, t.Target, t.footprint.Spec(), t.config.Store, j.recovered); err != nil {
		return err
	}
	if recovers {
		if err := j.recover(ctx); err != nil {
			return err
		}
		t.save(txn)
	}
	j.hasRecovered = !txn.IsEmpty(j.recovered, "")
	return nil
}

func (j *journal) recover(ctx context.Context) error {
	t := j.target
	if err := j.stored.Load(ctx); err != nil {
		return err
	}
	err := t.outbox.eachPage(upserts, func(page []heldWrite) error {
		var rows []connectors.Record
		for _, held := range page {
			if row, err := j.stored.table.StoredRow(held.Write); err == nil {
				rows = append(rows, row)
			}
		}
		return j.stored.add(rows)
	})
	if !j.isHistory() {
		t.Journal.Sequence = max(t.Journal.Sequence, j.stored.last)
	}
	return err
}
