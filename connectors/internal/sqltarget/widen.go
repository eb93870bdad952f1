package sqltarget

import (
	"fmt"
	"slices"

	"tap/connectors"
)

// The digits that every target's widest decimal has, before and after the point.
const (
	DecimalWhole = 35
	DecimalScale = 30
)

// Search reports whether a table has a row that meets a condition, in SQL that
// every target speaks.
type Search func(condition string) (bool, error)

// IsOutgrown reports whether [Layout.Widenings] may find anything.
func (l *Layout) IsOutgrown(writes []connectors.Write) bool { return l.outgrown(writes) != nil }

// Widenings is [connectors.WideningTarget.Widenings].
func (l *Layout) Widenings(writes []connectors.Write, quote func(string) string, search Search) ([]connectors.Column, error) {
	var wider []connectors.Column
	for _, position := range l.outgrown(writes) {
		var values connectors.Inference
		l.eachOwnValue(writes, func(at int, v *connectors.Value) {
			if at == position {
				values.Add(*v)
			}
		})
		column, ok, err := l.widening(position, values, quote(l.Columns[position].Name), search)
		if err != nil {
			return nil, err
		}
		if ok {
			wider = append(wider, column)
		}
	}
	return wider, nil
}

// outgrown lists the columns that may be widened, and that do not take one of the values.
func (l *Layout) outgrown(writes []connectors.Write) (positions []int) {
	l.eachOwnValue(writes, func(position int, v *connectors.Value) {
		if !slices.Contains(positions, position) && !l.takes(position, v) {
			positions = append(positions, position)
		}
	})
	return positions
}

// eachOwnValue visits the values, but for nulls and stored keys, that go to columns which may be widened.
func (l *Layout) eachOwnValue(writes []connectors.Write, visit func(position int, v *connectors.Value)) {
	if !l.Spec.Table.Open {
		return
	}
	var names []string
	var positions []int
	places := map[string]int{}
	for i := range writes {
		row := &writes[i].Row
		if writes[i].Delete {
			continue
		}
		if !slices.Equal(row.Names, names) {
			names, positions = row.Names, positions[:0]
			for _, name := range names {
				position, known := places[name]
				if !known {
					position = l.place(name)
					places[name] = position
				}
				positions = append(positions, position)
			}
		}
		for field, position := range positions {
			isStored := writes[i].Stored && slices.Contains(l.Key, position)
			if position >= 0 && l.Columns[position].Origin.IsOwn() && !row.Values[field].IsNull() && !isStored {
				visit(position, &row.Values[field])
			}
		}
	}
}

func (l *Layout) takes(position int, v *connectors.Value) bool {
	column := &l.Columns[position]
	switch held := &l.uses[position].held; {
	case column.Kind == connectors.KindAny:
		return true
	case held.Suits(*v):
		if !column.Origin.Planned || !isSized(held) {
			return true
		}
	case !l.uses[position].isCopy || l.coerces(position, *v):
		return false
	}
	_, err := column.Store(*v)
	return err == nil
}

func isSized(c *connectors.Column) bool {
	hasFraction := c.Kind == connectors.KindDateTime || c.Kind == connectors.KindInstant
	return c.Bits%64 != 0 || c.Unsigned || c.Length > 0 || c.Precision > 0 || hasFraction && c.Scale < 6
}

// widening gives the column for new values along with those that are stored. It
// gives none where some stored value would not come out as a fresh write of it does.
func (l *Layout) widening(position int, values connectors.Inference, quoted string, search Search) (_ connectors.Column, ok bool, err error) {
	has := func(condition string) (found bool) {
		if err == nil {
			found, err = search(condition)
		}
		return found
	}
	held := l.uses[position].held
	if !has(quoted + " IS NOT NULL") {
		return values.Column(held.Name), true, err
	}
	isInteger, isFloat := held.Kind == connectors.KindInt, held.Kind == connectors.KindFloat
	extreme := (isInteger || isFloat) && has(fmt.Sprintf("%s > %d OR %[1]s < -%[2]d OR %[1]s <> 0 AND %[1]s < %[3]g AND %[1]s > -%[3]g",
		quoted, int64(connectors.MaxPlainNumber), connectors.MinPlainNumber))
	if isInteger && held.Unsigned && extreme {
		held.Kind = connectors.KindUint
	}
	values.AddColumn(&held, extreme)
	wider := values.Column(held.Name)
	switch becomesMixed := wider.Kind == connectors.KindAny && slices.Contains(l.Key, position); {
	case held.Kind == connectors.KindTime, isFloat && held.Bits == 32:
		// The column has not kept their spelling.
	case wider.Kind == connectors.KindDecimal && (held.Scale > DecimalScale || held.Precision-held.Scale > DecimalWhole):
	case becomesMixed && isFloat && extreme:
	case becomesMixed && held.Kind == connectors.KindText:
		// SQL cannot tell which of these [MixedKeyText] would quote.
		ok = !has(fmt.Sprintf(`substr(%s, 1, 1) IN ('"', '[') OR substr(%[1]s, 1, 2) IN ('{"', '{}')`, quoted))
	default:
		ok = true
	}
	return wider, ok, err
}

// Own finds a column that may be widened.
func (l *Layout) Own(name string) (position int, err error) {
	position = l.Find(name)
	if position < 0 || !l.Columns[position].Origin.IsOwn() {
		return -1, connectors.Transient(fmt.Errorf("%s: %w", l.Name, connectors.ErrSchemaChanged))
	}
	return position, nil
}

// ErrNotWidened is for a widening that the server has refused.
func ErrNotWidened(old *Column, native string, cause error) error {
	if connectors.IsTransient(cause) {
		return cause
	}
	return connectors.WithRemedy(fmt.Errorf("widen column %q from %s to %s: %w", old.Name, old.Native, native, cause),
		"remove what stands in the way, such as a view or an index, and start the flow; or give the field one type with type_adjust")
}
