package sqltarget

import (
	"crypto/rand"
	"math"
	"slices"
	"strconv"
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
	columns := slices.DeleteFunc(b.positions(names), func(column int) bool {
		return slices.Contains(b.Key, column) || b.Columns[column].Generated || b.group != nil && !slices.Contains(b.group.Update, column)
	})
	if len(columns) == 0 || len(b.rows) == 0 {
		return nil
	}
	var stored []Row
	err := a.tx.Try(func() (err error) {
		stored, err = a.read(b, columns, "")
		return err
	})
	if err != nil && !a.fault(err).isOfRow() {
		return err
	}
	movers, _ := b.split(slices.DeleteFunc(stored, func(old Row) bool {
		row, _ := find(b.rows, old.Index)
		return b.group != nil && sameSpelling(old.Values, b.after(row, columns, old.Values))
	}))
	if len(movers.rows) == 0 {
		return nil
	}
	for _, column := range slices.Backward(columns) {
		for _, spare := range a.sparesFor(b, column) {
			rows, fits := a.withSpares(movers, column, spare)
			if !fits {
				continue
			}
			set := func() error { return a.tx.Set(b.table, column, rows) }
			if err := a.tx.Try(func() error { return a.carry(movers, []int{column}, set) }); !a.fault(err).isOfRow() {
				return err
			}
		}
	}
	return nil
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

// withSpares gives the rows for [Tx.Set], if the column holds a spare value for each.
func (a *attempt) withSpares(b batch, column int, spare spare) (rows []Row, fits bool) {
	for i, key := range b.keys() {
		v := spare(a.spares + int64(i))
		if !v.IsNull() {
			var err error
			if v, err = b.Columns[column].Store(v); err != nil {
				return nil, false
			}
		}
		rows = append(rows, Row{key.Index, append(slices.Clip(key.Values), v)})
	}
	a.spares += int64(len(rows))
	return rows, true
}

func sparesOf(column *connectors.Column) []spare {
	countDown := func(top int64) []spare {
		return []spare{func(n int64) connectors.Value { return connectors.Int(top - n) }}
	}
	lastTimestamp := time.Date(2038, 1, 1, 0, 0, 0, 0, time.UTC)
	switch column.Kind {
	case connectors.KindBool: // as in the condition of a partial index
		return []spare{func(int64) connectors.Value { return connectors.Bool(false) }}
	case connectors.KindInt:
		if column.Bits == 0 || column.Bits > 32 {
			return countDown(1 << 52) // which leaves room for an index's arithmetic
		}
		return countDown(1<<(column.Bits-1) - 1)
	case connectors.KindFloat, connectors.KindAny:
		return countDown(1 << 24)
	case connectors.KindDecimal:
		if column.Precision == 0 {
			return countDown(1 << 52)
		}
		return countDown(int64(math.Pow10(min(column.Precision-column.Scale, 15))) - 1)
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
			func(int64) connectors.Value { return connectors.Text(uuid.NewString()) },
			// Of unique columns with a CHECK, most are addresses.
			func(n int64) connectors.Value { return connectors.Text(spareText(n, 0) + "@spare.invalid") },
		}
	default:
		return nil
	}
}

// spareText is random but for its end, and has no more characters than limit unless n needs them.
func spareText(n, limit int64) string {
	const usual = 16
	if limit == 0 || limit > usual {
		limit = usual
	}
	end := "_" + strconv.FormatInt(n, 36)
	return strings.ToLower(rand.Text()[:max(0, int(limit)-len(end))]) + end
}
