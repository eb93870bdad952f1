package sqltarget

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"tap/connectors"
)

// parkMovers moves stored rows out of the way, before any is written: each that gives up a value
// of a unique index gets a spare value or null in one of its columns. Its own write then undoes
// that. A row that no such value suits stays as it is.
func (a *attempt) parkMovers() error {
	return a.eachBatch(func(b batch) error {
		if b.group == nil && !b.removes() {
			return nil
		}
		if b.group != nil {
			b.rows = slices.DeleteFunc(b.rows, b.isNew)
		}
		for _, index := range b.Exclusive {
			if err := a.parkBy(b, index); err != nil {
				return err
			}
		}
		return nil
	})
}

// parkBy parks those of a batch's rows that give up their values in some columns.
func (a *attempt) parkBy(b batch, names []string) error {
	columns := b.changing(names)
	movers, err := a.movers(b, columns)
	if err != nil || len(movers.rows) == 0 {
		return err
	}
	for _, column := range slices.Backward(columns) {
		used := tableColumn{b.table, column}
		for _, spare := range a.sparesFor(b, column) {
			rows, fits := withSpares(movers, column, spare, a.spares[used])
			if !fits {
				continue
			}
			if err := a.tx.Try(func() error { return a.set(movers, column, rows) }); !a.fault(err).isOfRow() {
				a.spares[used] += int64(len(rows))
				return err
			}
		}
	}
	return nil
}

type tableColumn struct{ table, column int }

// changing gives those of some columns that the batch may change, but for the key's.
func (b batch) changing(names []string) []int {
	return slices.DeleteFunc(b.positions(names), func(column int) bool {
		return slices.Contains(b.Key, column) || b.Columns[column].Generated || b.group != nil && !slices.Contains(b.group.Update, column)
	})
}

// movers gives the batch's rows that are stored, and that give up their values in some columns.
func (a *attempt) movers(b batch, columns []int) (batch, error) {
	if len(columns) == 0 || len(b.rows) == 0 {
		return b.with(nil), nil
	}
	var stored []Row
	err := a.tx.Try(func() (err error) {
		stored, err = a.readGivenUp(b, columns)
		return err
	})
	if a.fault(err).isOfRow() {
		err = nil // the write itself will fail too
	}
	return b.with(Among(b.rows, stored)), err
}

// readGivenUp gives the stored values of some columns, in the rows that the batch deletes or gives others.
func (a *attempt) readGivenUp(b batch, columns []int) ([]Row, error) {
	stored, err := a.read(b, columns, "")
	return slices.DeleteFunc(stored, func(old Row) bool {
		row, _ := find(b.rows, old.Index)
		return b.group != nil && sameSpelling(old.Values, b.after(row, columns, old.Values))
	}), err
}

// set changes one column, with the actions that this has in other tables. Each row is a stored key, and then the value.
func (a *attempt) set(b batch, column int, rows []Row) error {
	group := &Group{Insert: append(slices.Clip(b.Key), column), Update: []int{column}}
	set := func() error { return a.tx.Update(b.table, group, rows) }
	if checker, checks := a.unchecked.(Checker); checks && !b.isInKnownKey(column) {
		return checker.Checked(set)
	}
	return a.carry(b, []int{column}, set)
}

// spare gives the nth of some values that rows are unlikely to have.
type spare func(n int64) connectors.Value

// sparesFor lists the kinds of value that may be put in a column with no harm to any other row.
func (a *attempt) sparesFor(b batch, position int) []spare {
	column := &b.Columns[position]
	spares, mayBeNull := sparesOf(&column.Column), column.Nullable
	if column.AutoIncrement {
		return nil // its counter would follow
	}
	for _, key := range b.Referrers {
		if !b.overlaps(key.ParentColumns, position) || a.unchecked != nil && (b.group == nil || key.OnUpdate == "" || a.isWritten(key.Child)) {
			continue
		}
		// The rows of another table may follow their parent, there and back.
		if b.group == nil || key.OnUpdate != connectors.Cascade || a.isWritten(key.Child) {
			return nil
		}
		mayBeNull = false
	}
	if a.unchecked == nil && slices.ContainsFunc(b.ForeignKeys, func(key ForeignKey) bool { return b.overlaps(key.Columns, position) }) {
		spares = nil
	}
	if mayBeNull {
		spares = append(spares, func(int64) connectors.Value { return connectors.Null() })
	}
	return spares
}

// withSpares gives the rows for [attempt.set], if the column holds a spare value for each.
func withSpares(b batch, column int, spare spare, first int64) (rows []Row, fits bool) {
	for i, key := range b.keys() {
		v := spare(first + int64(i))
		if !v.IsNull() {
			var err error
			if v, err = b.Columns[column].Store(v); err != nil {
				return nil, false
			}
		}
		rows = append(rows, Row{key.Index, append(slices.Clip(key.Values), v)})
	}
	return rows, true
}

// sparesOf gives several kinds where it can, of which a CHECK may allow one.
func sparesOf(column *connectors.Column) []spare {
	const wide = 1 << 52 // which leaves room for an index's arithmetic
	lastTimestamp := time.Date(2038, 1, 1, 0, 0, 0, 0, time.UTC)
	switch column.Kind {
	case connectors.KindBool: // as in the condition of a partial index
		return []spare{func(int64) connectors.Value { return connectors.Bool(false) }}
	case connectors.KindInt:
		if column.Bits == 0 || column.Bits > 32 {
			return spareNumbers(wide)
		}
		return spareNumbers(1<<(column.Bits-1) - 1)
	case connectors.KindFloat, connectors.KindAny:
		return spareNumbers(1 << 24)
	case connectors.KindDecimal:
		if column.Precision == 0 {
			return spareNumbers(wide)
		}
		return spareNumbers(int64(math.Pow10(min(column.Precision-column.Scale, 15))) - 1)
	case connectors.KindDate:
		return []spare{func(n int64) connectors.Value { return connectors.Date(lastTimestamp.AddDate(7000, 0, -int(n))) }}
	case connectors.KindDateTime, connectors.KindInstant:
		return []spare{func(n int64) connectors.Value {
			return connectors.Instant(lastTimestamp.Add(-time.Duration(n) * time.Second))
		}}
	case connectors.KindBytes:
		return []spare{func(n int64) connectors.Value { return connectors.BytesOf(spareText(n, column.Length)) }}
	case connectors.KindText:
		return []spare{
			func(n int64) connectors.Value { return connectors.Text(spareText(n, column.Length)) },
			func(n int64) connectors.Value { return connectors.Text(strings.ToUpper(spareText(n, column.Length))) },
			func(n int64) connectors.Value { return connectors.Text(spareText(n, 5) + "@spare.invalid") },
			func(int64) connectors.Value { return connectors.Text(uuid.NewString()) },
		}
	default:
		return nil
	}
}

// spareNumbers count down from the highest, and from some lower ones.
func spareNumbers(highest int64) (spares []spare) {
	for i, top := range []int64{highest, 999_999, 999, 99} {
		if i == 0 || top < highest {
			spares = append(spares, func(n int64) connectors.Value { return connectors.Int(top - n) })
		}
	}
	return spares
}

// spareText counts down from "zzz", in its first letters, since an index may have only those.
func spareText(n, limit int64) string {
	const usual, letters = 16, 26
	text := make([]byte, min(cmp.Or(limit, usual), usual))
	for i := range text {
		text[i] = 'z' - byte(n%letters)
		n /= letters
	}
	return string(text)
}
