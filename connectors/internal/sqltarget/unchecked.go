package sqltarget

import (
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/spool"
)

// UncheckedTx is a transaction in which foreign keys check nothing, and have no actions.
type UncheckedTx interface {
	Tx
	// LacksParent is the key's own, and keeps a parent that it finds from being deleted.
	LacksParent(key ForeignKey) string
	// Stranded gives those values of a key by which some row refers to a parent that is not there.
	Stranded(key ForeignKey, values []Row) ([]Row, error)
	// Act applies an action to the rows that refer to old, and what follows from that to any others.
	// next is nil if the parent was deleted.
	Act(key ForeignKey, action connectors.ReferentialAction, old, next []connectors.Value) error
}

// Checker is an [UncheckedTx] whose foreign keys can be on for a while, those too that the account cannot see.
type Checker interface {
	Checked(work func() error) error
}

// uncheckedWrite does the work of the foreign keys itself.
type uncheckedWrite struct {
	*attempt
	// released has the values that stored rows give up, and that others may refer to. Its
	// labels are a table, the place of a key in its Referrers, and 1 for deletes.
	released shelf
	// waiting has whole rows, which are out of their tables until others have made way.
	// Its labels are a table and the rows' columns.
	waiting shelf
	// marks has the waiting keys of the tables that mark deleted rows, and whether each is deleted.
	marks map[tableKey]bool
}

type tableKey struct {
	table int
	id    string
}

func (a *attempt) writeUnchecked() error {
	u := &uncheckedWrite{attempt: a, marks: map[tableKey]bool{}}
	defer u.released.Close()
	defer u.waiting.Close()
	eachUpsert := func(each func(batch) error) func() error {
		return func() (err error) {
			for table := 0; table < len(a.tables) && err == nil; table++ {
				err = a.eachUpsert(table, each)
			}
			return err
		}
	}
	for _, step := range []func() error{
		func() error { return a.eachBatch(u.noteReleased) },
		a.parkMovers,
		eachUpsert(u.moveChecked),
		eachUpsert(u.upsertOrLift),
		u.deleteAll,
		func() error { return u.waiting.replay(u.insertWaiting) },
		func() error { return u.released.replay(u.settle) },
		eachUpsert(u.checkParents),
	} {
		if err := a.outcome(step()); err != nil {
			return err
		}
	}
	return nil
}

func (u *uncheckedWrite) noteReleased(b batch) error {
	for i, key := range b.Referrers {
		if !b.removes() && (b.group == nil || !b.overlaps(key.ParentColumns, b.group.Update...)) {
			continue
		}
		stored, err := u.readGivenUp(b, b.positions(key.ParentColumns))
		if err != nil {
			return err
		}
		isDelete := 0
		if b.removes() {
			isDelete = 1
		}
		if err := u.released.add([]int{b.table, i, isDelete}, stored); err != nil {
			return err
		}
	}
	return nil
}

// carry runs an update of some columns. Where foreign keys are off, it carries out their actions in other tables.
func (a *attempt) carry(b batch, columns []int, update func() error) error {
	if a.unchecked == nil || b.group == nil {
		return update()
	}
	keys := slices.DeleteFunc(slices.Clone(b.Referrers), func(key ForeignKey) bool {
		return key.OnUpdate == "" || a.isWritten(key.Child) || !b.overlaps(key.ParentColumns, columns...)
	})
	return a.watch(b, keys, update, func(key ForeignKey, old, next []connectors.Value) error {
		return a.unchecked.Act(key, key.OnUpdate, old, next)
	})
}

// moveChecked changes unique values with foreign keys on, for the sake of any that the account cannot see.
func (u *uncheckedWrite) moveChecked(b batch) error {
	if _, checks := u.tx.(Checker); !checks {
		return nil
	}
	for _, column := range slices.Compact(slices.Sorted(slices.Values(b.changing(slices.Concat(b.Exclusive...))))) {
		if b.isInKnownKey(column) || b.Columns[column].Kind == connectors.KindAny {
			continue
		}
		movers, err := u.movers(b, []int{column})
		if err != nil {
			return err
		}
		move := func(b batch) error {
			rows := b.keys()
			for i, row := range b.rows {
				rows[i].Values = append(slices.Clip(rows[i].Values), row.Values[slices.Index(b.group.Insert, column)])
			}
			return u.set(b, column, rows)
		}
		err = u.sift(movers, move, always, func(row Row, err error) error {
			if u.fault(err) != Reference {
				return nil // the whole row may still do
			}
			return u.reject(b, row, err)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// upsertOrLift takes a row out of its table if another is in its way.
func (u *uncheckedWrite) upsertOrLift(b batch) error {
	var blocked []Row
	upsert := func(b batch) error {
		return u.carry(b, b.group.Update, func() error { return u.put(b) })
	}
	err := u.sift(b, upsert, always, func(row Row, err error) error {
		if u.fault(err) != Duplicate {
			return u.reject(b, row, err)
		}
		blocked = append(blocked, row)
		return nil
	})
	if err != nil || len(blocked) == 0 {
		return err
	}
	return u.lift(b.with(blocked))
}

// lift makes upserts wait, with the values of the columns that they do not write.
func (u *uncheckedWrite) lift(b batch) error {
	columns := slices.Clone(b.Key)
	for i, column := range b.Columns {
		if !column.Generated && !slices.Contains(b.Key, i) {
			columns = append(columns, i)
		}
	}
	stored, err := u.read(b, columns, "")
	if err != nil {
		return err
	}
	present, absent := b.split(stored)
	for i, row := range present.rows {
		stored[i].Values = b.after(row, columns, stored[i].Values)
	}
	if b.DeletedAt >= 0 {
		for _, key := range b.keys() {
			u.marks[tableKey{b.table, connectors.Key(key.Values).ID()}] = false
		}
	}
	if err := u.waiting.add(append([]int{b.table}, b.group.Insert...), absent.rows); err != nil || len(stored) == 0 {
		return err
	}
	if err := u.waiting.add(append([]int{b.table}, columns...), stored); err != nil {
		return err
	}
	return u.tx.Delete(b.table, present.keys())
}

func (u *uncheckedWrite) insertWaiting(label []int, rows []Row) error {
	b := batch{Layout: u.tx.Layout(label[0]), table: label[0], group: &Group{Insert: label[1:]}, rows: rows}
	for _, row := range rows {
		if b.DeletedAt >= 0 && u.marks[tableKey{b.table, connectors.Key(row.Values[:len(b.Key)]).ID()}] {
			var err error
			if row.Values[slices.Index(b.group.Insert, b.DeletedAt)], err = b.DeletionTime(); err != nil {
				return err
			}
		}
	}
	return u.siftAll(b, func(b batch) error { return u.tx.Insert(b.table, b.group, b.rows) })
}

func (u *uncheckedWrite) siftAll(b batch, write func(batch) error) error {
	return u.sift(b, write, always, func(row Row, err error) error { return u.reject(b, row, err) })
}

func (u *uncheckedWrite) deleteAll() (err error) {
	if _, checks := u.tx.(Checker); checks {
		for table := 0; table < len(u.tables) && err == nil; table++ {
			err = u.eachDelete(table, u.detach)
		}
	}
	for table := len(u.tables) - 1; table >= 0 && err == nil; table-- {
		err = u.eachDelete(table, u.deleteBatch)
	}
	return err
}

// detach parts rows that are about to be deleted from the parents that may be deleted before them.
func (u *uncheckedWrite) detach(b batch) error {
	for _, key := range b.ForeignKeys {
		if parent := u.placeOf(key.Parent); b.removes() && parent >= b.table && u.tables[parent].Deletes != nil {
			if err := u.parkBy(b, key.Columns); err != nil {
				return err
			}
		}
	}
	return nil
}

// deleteBatch has foreign keys on where it can, unless they could change a row that must stay.
func (u *uncheckedWrite) deleteBatch(b batch) error {
	checker, checks := u.tx.(Checker)
	if !b.removes() {
		for _, row := range b.rows {
			key := tableKey{b.table, connectors.Key(row.Values).ID()}
			if _, waits := u.marks[key]; waits {
				u.marks[key] = true
			}
		}
	}
	if !b.removes() || !checks {
		return u.siftAll(b, u.remove)
	}
	conditions := []string{"FALSE"}
	for _, key := range b.Referrers {
		if u.isWritten(key.Child) || !b.isExactKey(key.ParentColumns) {
			conditions = append(conditions, key.HasChild(u.tx.Quote))
		}
	}
	parents, err := u.read(b, nil, strings.Join(conditions, " OR "))
	if err != nil {
		return err
	}
	needed, free := b.split(parents)
	if err := u.siftAll(needed, u.remove); err != nil {
		return err
	}
	return checker.Checked(func() error { return u.siftAll(free, u.remove) })
}

// settle deals with the rows that refer to values which no row has any more.
func (u *uncheckedWrite) settle(label []int, values []Row) error {
	b, isDelete := batch{Layout: u.tx.Layout(label[0]), table: label[0]}, label[2] == 1
	key := b.Referrers[label[1]]
	action := key.OnDelete
	if !isDelete {
		b.group, action = new(Group), key.OnUpdate
	}
	stranded, err := u.unchecked.Stranded(key, values)
	if err != nil {
		return err
	}
	if action != "" && !u.isWritten(key.Child) && (isDelete || action != connectors.Cascade) {
		return u.siftAll(b.with(stranded), func(b batch) (err error) {
			for i := 0; i < len(b.rows) && err == nil; i++ {
				err = u.unchecked.Act(key, action, b.rows[i].Values, nil)
			}
			return err
		})
	}
	return u.refuseAll(b.with(stranded), key.ErrReferredTo())
}

func (u *uncheckedWrite) checkParents(b batch) error {
	for _, key := range b.ForeignKeys {
		orphans, err := u.findOrphans(b, key)
		if err == nil {
			err = u.refuseAll(b.with(orphans), key.ErrOrphan())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findOrphans goes by the values of rows that have no key.
func (u *uncheckedWrite) findOrphans(b batch, key ForeignKey) ([]Row, error) {
	if len(b.Key) > 0 {
		return u.read(b, nil, u.unchecked.LacksParent(key))
	}
	columns, values := b.positions(key.Columns), make([]Row, len(b.rows))
	for i, row := range b.rows {
		values[i] = Row{row.Index, b.after(row, columns, nil)}
	}
	return u.unchecked.Stranded(key, values)
}

func (u *uncheckedWrite) refuseAll(b batch, cause error) error {
	for _, row := range b.rows {
		if err := u.refuse(b.place(row), cause); err != nil {
			return err
		}
	}
	return nil
}

// shelf keeps lists of rows on disk, each under a label.
type shelf struct{ spool.Spool }

func (s *shelf) add(label []int, rows []Row) error {
	if len(rows) == 0 {
		return nil
	}
	records := make([]connectors.Record, 1, 1+len(rows))
	for _, n := range label {
		records[0].Values = append(records[0].Values, connectors.Int(int64(n)))
	}
	for _, row := range rows {
		records = append(records, connectors.Record{Values: append(slices.Clip(row.Values), connectors.Int(int64(row.Index)))})
	}
	return s.Add(records)
}

func (s *shelf) replay(each func(label []int, rows []Row) error) error {
	return s.Replay(func(records []connectors.Record) error {
		var label []int
		for _, v := range records[0].Values {
			label = append(label, int(v.Int()))
		}
		var rows []Row
		for _, record := range records[1:] {
			last := len(record.Values) - 1
			rows = append(rows, Row{int(record.Values[last].Int()), record.Values[:last]})
		}
		return each(label, rows)
	})
}
