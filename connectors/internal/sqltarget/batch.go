package sqltarget

import (
	"cmp"
	"slices"

	"tap/connectors"
)

// batch is writes that one statement can serve. Each row's Index is that of a [place].
type batch struct {
	*Layout
	table int
	// group is nil for deletes.
	group *Group
	rows  []Row
	// isNew gives a row's hint.
	isNew func(Row) bool
}

func (b batch) with(rows []Row) batch {
	b.rows = rows
	return b
}

func (b batch) place(row Row) place { return place{b.table, row.Index, b.group == nil} }

// removes reports whether the batch takes rows out of the table.
func (b batch) removes() bool { return b.group == nil && b.DeletedAt < 0 }

func (b batch) keys() []Row {
	keys := make([]Row, len(b.rows))
	for i, row := range b.rows {
		keys[i] = Row{row.Index, row.Values[:len(b.Key)]}
	}
	return keys
}

// find gives the row with an index, among rows that are in the order of their indexes.
func find(rows []Row, index int) (Row, bool) {
	i, found := slices.BinarySearchFunc(rows, index, func(row Row, index int) int { return cmp.Compare(row.Index, index) })
	if !found {
		return Row{}, false
	}
	return rows[i], true
}

// split parts the batch's rows by whether some has their index.
func (b batch) split(some []Row) (among, others batch) {
	among, others = b.with(nil), b.with(nil)
	for _, row := range b.rows {
		if _, found := find(some, row.Index); found {
			among.rows = append(among.rows, row)
		} else {
			others.rows = append(others.rows, row)
		}
	}
	return among, others
}

// Among gives those of the rows whose indexes some has. Both are in the order of their indexes.
func Among(rows, some []Row) []Row {
	among, _ := batch{rows: rows}.split(some)
	return among.rows
}

// after gives what an upsert leaves in some columns. stored has their present values, or is nil for a new row.
func (b batch) after(row Row, columns []int, stored []connectors.Value) []connectors.Value {
	values := make([]connectors.Value, len(columns))
	copy(values, stored)
	for i, column := range columns {
		if field := slices.Index(b.group.Insert, column); field >= 0 && (stored == nil || field < len(b.Key) || slices.Contains(b.group.Update, column)) {
			values[i] = row.Values[field]
		}
	}
	return values
}

// spelling is the same for values that are certainly equal, and is empty if one is null.
func spelling(values []connectors.Value) string {
	texts := make(connectors.Key, len(values))
	for i, v := range values {
		if v.IsSQLNull() {
			return ""
		}
		texts[i] = connectors.Text(v.String())
	}
	return texts.ID()
}

func sameSpelling(a, b []connectors.Value) bool {
	return slices.EqualFunc(a, b, func(a, b connectors.Value) bool { return a.IsSQLNull() == b.IsSQLNull() && a.String() == b.String() })
}

// read is [Tx.Read] for a batch.
func (a *attempt) read(b batch, columns []int, condition string) ([]Row, error) {
	if len(b.Key) == 0 || len(b.rows) == 0 {
		return nil, nil
	}
	return a.tx.Read(b.table, b.keys(), columns, condition)
}

// eachBatch goes through the tables in order, with the upserts of each before its deletes.
func (a *attempt) eachBatch(each func(batch) error) error {
	for table := range a.tables {
		if err := a.eachUpsert(table, each); err != nil {
			return err
		}
		if err := a.eachDelete(table, each); err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) eachUpsert(table int, each func(batch) error) error {
	return a.plan(table, a.tables[table].Upserts, each)
}

func (a *attempt) eachDelete(table int, each func(batch) error) error {
	return a.plan(table, a.tables[table].Deletes, each)
}

// plan fits writes to their table. It leaves out those that are dropped, and those that do not fit.
func (a *attempt) plan(table int, pages connectors.Batches, each func(batch) error) error {
	if pages == nil {
		return nil
	}
	l, next := a.tx.Layout(table), 0
	for writes, err := range pages {
		if err != nil {
			return batchesError{err}
		}
		first, plan := next, l.Plan(writes)
		next += len(writes)
		for _, rejection := range plan.Rejections {
			at := place{table: table, index: first + rejection.Index}
			if a.lenient {
				a.dropped[at] = rejection.Cause
			} else if err := a.refuse(at, rejection.Cause); err != nil {
				return err
			}
		}
		isNew := func(row Row) bool { return !a.noHints && writes[row.Index-first].New }
		batches := []batch{{l, table, nil, plan.Deletes, isNew}}
		for _, group := range plan.Groups {
			batches = append(batches, batch{l, table, group, group.Rows, isNew})
		}
		for _, b := range batches {
			for _, rows := range l.ByNulls(a.number(b, first)) {
				if err := each(b.with(rows)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// number counts a page's rows from first, and leaves out those that are dropped.
func (a *attempt) number(b batch, first int) []Row {
	for i := range b.rows {
		b.rows[i].Index += first
	}
	if len(a.dropped) == 0 {
		return b.rows
	}
	return slices.DeleteFunc(b.rows, func(row Row) bool {
		_, dropped := a.dropped[b.place(row)]
		return dropped
	})
}
