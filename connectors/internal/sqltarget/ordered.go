package sqltarget

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

const (
	// MinInsertRows is the fewest new rows that are worth an Insert, which may fail.
	MinInsertRows = 50
	// distrustedBatches is how many batches of new rows do without Insert after one has failed,
	// since a replay or a shared table that has some of the keys probably has more.
	distrustedBatches = 8
)

var errWrongHint = errors.New("a row that was hinted to be new is not")

// writeInOrder is the quick way, with a statement or two for each batch.
func (a *attempt) writeInOrder() error {
	return a.inOrder(func(b batch) error {
		if len(a.refused) > 0 {
			return nil // it only looks for more writes that do not fit
		}
		return a.writeGuarded(b)
	})
}

// inOrder gives the upserts with parents first, and then the deletes with children first.
// Where nothing refers to a table its deletes come before its upserts, since they free unique values.
func (a *attempt) inOrder(each func(batch) error) error {
	var late []int
	for table := range a.tables {
		l := a.tx.Layout(table)
		var err error
		switch {
		case l.DeletedAt >= 0:
			if err = a.eachUpsert(table, each); err == nil {
				err = a.eachDelete(table, each)
			}
		case len(l.Referrers) > 0:
			late = append(late, table)
			err = a.eachUpsert(table, each)
		default:
			if err = a.eachDelete(table, each); err == nil {
				err = a.eachUpsert(table, each)
			}
		}
		if err != nil {
			return err
		}
	}
	for _, table := range slices.Backward(late) {
		if err := a.eachDelete(table, each); err != nil {
			return err
		}
	}
	return nil
}

// writeGuarded fails if a referential action could change a row of the transaction's own tables.
func (a *attempt) writeGuarded(b batch) error {
	var keys []ForeignKey
	for _, key := range b.Referrers {
		acts := b.removes() && key.OnDelete != "" || b.group != nil && key.OnUpdate != "" && b.overlaps(key.ParentColumns, b.group.Update...)
		if acts && a.isWritten(key.Child) {
			keys = append(keys, key)
		}
	}
	if b.group != nil {
		write := func() error { return a.upsert(b) }
		return a.watch(b, keys, write, func(key ForeignKey, _, _ []connectors.Value) error { return key.ErrReferredTo() })
	}
	for _, key := range keys {
		parents, err := a.read(b, nil, key.HasChild(a.tx.Quote))
		if err != nil {
			return err
		}
		if len(parents) > 0 {
			return key.ErrReferredTo()
		}
	}
	return a.remove(b)
}

func (a *attempt) remove(b batch) error {
	if b.removes() {
		return a.tx.Delete(b.table, b.rows)
	}
	now, err := b.DeletionTime()
	if err != nil {
		return err
	}
	return a.tx.Mark(b.table, b.rows, now)
}

// watch calls changed for each parent in which write changes the values that its children refer to.
func (a *attempt) watch(b batch, keys []ForeignKey, write func() error, changed func(key ForeignKey, old, next []connectors.Value) error) error {
	before := make([][]Row, len(keys))
	for i, key := range keys {
		isParent := key.HasChild(a.tx.Quote)
		if key.Child.SQL == key.Parent.SQL {
			isParent = "" // the write itself may give it children
		}
		var err error
		if before[i], err = a.read(b, b.positions(key.ParentColumns), isParent); err != nil {
			return err
		}
	}
	if err := write(); err != nil {
		return err
	}
	for i, key := range keys {
		watched, _ := b.split(before[i])
		after, err := a.read(watched, b.positions(key.ParentColumns), "")
		if err != nil {
			return err
		}
		for _, row := range after {
			if old, _ := find(before[i], row.Index); !sameSpelling(old.Values, row.Values) {
				if err := changed(key, old.Values, row.Values); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// upsert inserts the rows that are probably new, if there are enough of them.
func (a *attempt) upsert(b batch) error {
	if len(b.Key) == 0 {
		return a.tx.Insert(b.table, b.group, b.rows)
	}
	count := 0
	for _, row := range b.rows {
		if b.isNew(row) {
			count++
		}
	}
	// Rows that refer to each other are best left in their order.
	keepsOrder := count < len(b.rows) && slices.ContainsFunc(b.ForeignKeys, func(key ForeignKey) bool { return key.Parent.SQL == b.SQL })
	// With a null in their keys, the insert of rows that are there would not fail.
	if count < MinInsertRows || keepsOrder || b.NullParts(b.rows) != nil || b.distrust.Add(-1) >= 0 {
		return a.put(b)
	}
	fresh := b.rows
	if count < len(b.rows) {
		fresh = slices.DeleteFunc(slices.Clone(b.rows), func(row Row) bool { return !b.isNew(row) })
		if err := a.tx.Upsert(b.table, b.group, slices.DeleteFunc(slices.Clone(b.rows), b.isNew)); err != nil {
			return err
		}
	}
	err := a.tx.Insert(b.table, b.group, fresh)
	if a.fault(err) == Duplicate {
		b.distrust.Store(distrustedBatches)
		return errWrongHint
	}
	return err
}

// sift writes as much of a batch as it can, and gives failed each row that is left.
// It leaves out a whole part whose error is not worth looking into.
func (a *attempt) sift(b batch, write func(batch) error, isWorth func(error) bool, failed func(Row, error) error) error {
	const rowByRow = 16 // halving so few would take more statements, if most of them fail
	if len(b.rows) == 0 {
		return nil
	}
	err := a.tx.Try(func() error { return write(b) })
	switch {
	case !a.fault(err).isOfRow():
		return err
	case !isWorth(err):
		return nil
	case len(b.rows) == 1:
		return failed(b.rows[0], err)
	}
	size := (len(b.rows) + 1) / 2
	if len(b.rows) <= rowByRow {
		size = 1
	}
	for rows := range slices.Chunk(b.rows, size) {
		if err := a.sift(b.with(rows), write, isWorth, failed); err != nil {
			return err
		}
	}
	return nil
}

func always(error) bool { return true }

// reject refuses a row for the database's error. The delete of a key that the table cannot spell is only dropped.
func (a *attempt) reject(b batch, row Row, err error) error {
	fault, cause := a.judge(err)
	if fault == Unspellable && b.group == nil {
		a.dropped[b.place(row)] = nil
		return nil
	}
	return a.refuse(b.place(row), cause)
}

// blame finds the writes behind an error that names none, by writing them in order in ever smaller
// parts. Conflicts of other kinds may only be due to that order, so they are the last to be blamed.
func (t *transaction) blame(failure error) error {
	fault, explained := t.judge(failure)
	if fault != Denied {
		isCause := func(err error) bool { return !t.fault(err).isConflict() || err.Error() == failure.Error() }
		dropped := len(t.dropped)
		err := t.siftInOrder(isCause, func(*attempt) error { return errNoneBlamed })
		if !errors.Is(err, errNoneBlamed) {
			return err
		}
		if len(t.dropped) > dropped {
			return errAgain
		}
	}
	err := t.siftInOrder(always, func(*attempt) error { return nil })
	if fault == Denied {
		for at, cause := range t.refused {
			t.refused[at] = fmt.Errorf("%w\n  or, if other writes would have made way: %s", cause, strings.ReplaceAll(explained.Error(), "\n  ", "; "))
		}
	}
	return err
}

var errNoneBlamed = errors.New("no write was found to be the cause")

// siftInOrder refuses the writes that fail for some causes, and leaves out those that fail for others.
func (t *transaction) siftInOrder(isCause func(error) bool, last func(*attempt) error) error {
	// A duplicate may hide a later row's error. A foreign key is checked last.
	isWorth := func(err error) bool { return isCause(err) || t.fault(err) == Duplicate }
	t.noHints = true
	return t.attempt(Immediate, (*attempt).parkMovers, func(a *attempt) error {
		return a.inOrder(func(b batch) error {
			return a.sift(b, a.writeGuarded, isWorth, func(row Row, err error) error {
				if !isCause(err) {
					return nil
				}
				return a.reject(b, row, err)
			})
		})
	}, last)
}
