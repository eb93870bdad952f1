package sqltarget

import (
	"errors"
	"maps"
	"math"
	"slices"

	"tap/connectors"
)

// Write is [connectors.Target.Write]: a transaction of one table, which is repeated without the writes that it refuses.
func Write(db Database, writes []connectors.Write) ([]connectors.Rejection, error) {
	if len(writes) == 0 {
		return nil, nil
	}
	table, indexOf := splitWrites(writes)
	t := &transaction{db: db, tables: []connectors.TableWrites{table}, limit: math.MaxInt, lenient: true, dropped: map[place]error{}}
	var needs *dependencies
	for round := 0; ; round++ {
		err := t.run()
		if err == nil {
			break
		}
		if !errors.Is(err, errRefused) {
			return nil, err
		}
		maps.Copy(t.dropped, t.refused)
		// Refusals that keep coming are probably those of a chain, of which each round finds one link.
		if round == 1 {
			if needs, err = readDependencies(*t); err != nil {
				return nil, err
			}
		}
		if needs != nil {
			needs.spread(t.dropped)
		}
	}
	var rejections []connectors.Rejection
	for at, cause := range t.dropped {
		if cause != nil {
			rejections = append(rejections, connectors.Rejection{Index: indexOf(at), Cause: cause})
		}
	}
	slices.SortFunc(rejections, func(a, b connectors.Rejection) int { return a.Index - b.Index })
	return rejections, nil
}

// splitWrites also gives the way from a place back to its index in writes.
func splitWrites(writes []connectors.Write) (connectors.TableWrites, func(place) int) {
	page := func(writes []connectors.Write) connectors.Batches {
		if len(writes) == 0 {
			return nil
		}
		return func(yield func([]connectors.Write, error) bool) { yield(writes, nil) }
	}
	if !slices.ContainsFunc(writes, func(write connectors.Write) bool { return write.Delete }) {
		return connectors.TableWrites{Upserts: page(writes)}, func(at place) int { return at.index }
	}
	var upserts, deletes []connectors.Write
	var upsertIndexes, deleteIndexes []int
	for i, write := range writes {
		if write.Delete {
			deletes, deleteIndexes = append(deletes, write), append(deleteIndexes, i)
		} else {
			upserts, upsertIndexes = append(upserts, write), append(upsertIndexes, i)
		}
	}
	return connectors.TableWrites{Upserts: page(upserts), Deletes: page(deletes)}, func(at place) int {
		if at.delete {
			return deleteIndexes[at.index]
		}
		return upsertIndexes[at.index]
	}
}

// dependencies says which of a table's writes certainly fail without which others.
type dependencies struct {
	gives map[place][]need
	wants map[need][]place
}

// need is what one write does for another about some values: it frees them in a unique index, adds
// the parent that has them, or stops referring to them. cause is the error of doing without.
type need struct {
	cause  error
	values string
}

var errOnlyRead = errors.New("the transaction only reads")

func readDependencies(t transaction) (*dependencies, error) {
	d := &dependencies{map[place][]need{}, map[need][]place{}}
	t.dropped = map[place]error{}
	err := t.attempt(Ordered, func(a *attempt) error {
		l := a.tx.Layout(0)
		for _, index := range l.Unique {
			duplicate := ErrDuplicate(index.Name)
			err := a.eachChange(index.Columns, func(at place, old, next string) {
				d.add(at, need{duplicate, old}, need{duplicate, next})
			})
			if err != nil {
				return err
			}
		}
		for _, key := range l.ForeignKeys {
			if key.Parent.SQL == l.SQL && l.isExactKey(key.ParentColumns) {
				if err := d.readKey(a, key); err != nil {
					return err
				}
			}
		}
		return errOnlyRead
	})
	if errors.Is(err, errOnlyRead) || t.fault(err).isOfRow() {
		return d, nil
	}
	return nil, err
}

func (d *dependencies) readKey(a *attempt, key ForeignKey) error {
	orphan, referredTo := key.ErrOrphan(), key.ErrReferredTo()
	err := a.eachChange(key.Columns, func(at place, old, next string) { d.add(at, need{referredTo, old}, need{orphan, next}) })
	if err != nil {
		return err
	}
	return a.eachChange(key.ParentColumns, func(at place, old, next string) { d.add(at, need{orphan, next}, need{referredTo, old}) })
}

// eachChange gives the [spelling] of some columns before and after each write that changes it.
func (a *attempt) eachChange(names []string, each func(at place, old, next string)) error {
	return a.eachBatch(func(b batch) error {
		if b.group == nil && !b.removes() {
			return nil
		}
		columns := b.positions(names)
		stored, err := a.read(b, columns, "")
		if err != nil {
			return err
		}
		for _, row := range b.rows {
			before, _ := find(stored, row.Index)
			old, next := spelling(before.Values), ""
			if b.group != nil {
				next = spelling(b.after(row, columns, before.Values))
			}
			if old != next {
				each(b.place(row), old, next)
			}
		}
		return nil
	})
}

func (d *dependencies) add(at place, gives, wants need) {
	if gives.values != "" {
		d.gives[at] = append(d.gives[at], gives)
	}
	if wants.values != "" {
		d.wants[wants] = append(d.wants[wants], at)
	}
}

// spread drops the writes that need one which is dropped.
func (d *dependencies) spread(dropped map[place]error) {
	for queue := slices.Collect(maps.Keys(dropped)); len(queue) > 0; queue = queue[1:] {
		for _, given := range d.gives[queue[0]] {
			for _, at := range d.wants[given] {
				if _, known := dropped[at]; !known {
					dropped[at] = given.cause
					queue = append(queue, at)
				}
			}
			delete(d.wants, given)
		}
	}
}
