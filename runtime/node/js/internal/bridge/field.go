package bridge

import (
	"strings"
	"time"

	"tap/connectors"
)

// field is what one place in the input held. A number or date that the script
// puts in the same place takes its type from it.
type field struct {
	value  connectors.Value
	column *connectors.Column // nil where it is unknown
}

// findColumn tries the field's own position first.
func findColumn(columns []connectors.Column, name string, position int) *connectors.Column {
	if position >= len(columns) || columns[position].Name != name {
		if position = connectors.ColumnIndex(columns, name); position < 0 {
			return nil
		}
	}
	return &columns[position]
}

// columns describes the object, or the objects in the array, that f holds.
func (f field) columns() []connectors.Column {
	if f.column == nil || f.column.Open {
		return nil
	}
	return f.column.Fields
}

// element is the place of an array's ith element.
func (f field) element(i int) field {
	if f.value.Kind() != connectors.KindArray || i >= len(f.value.Array()) {
		return field{}
	}
	return field{f.value.Array()[i], f.column}
}

// example is a value of the field's type, or null if the type is unknown.
func (f field) example() connectors.Value {
	if !f.value.IsNull() || f.column == nil {
		return f.value
	}
	switch c := f.column; c.Kind {
	case connectors.KindInt:
		if c.Bits > 0 && (c.Bits < 32 || c.Bits == 32 && !c.Unsigned) {
			return connectors.Int32(0)
		}
		return connectors.Int(0)
	case connectors.KindFloat:
		return connectors.Float(0)
	case connectors.KindDecimal:
		return connectors.Decimal(withScale("0", c.Scale))
	case connectors.KindDate:
		return connectors.Date(time.Time{})
	default:
		return f.value
	}
}

// scaleOf counts the fractional digits of decimal text.
func scaleOf(decimal string) int {
	if strings.ContainsAny(decimal, "eE") {
		return 0
	}
	_, fraction, _ := strings.Cut(decimal, ".")
	return len(fraction)
}

// withScale pads plain decimal text with zeros to at least scale fractional digits.
func withScale(decimal string, scale int) string {
	missing := scale - scaleOf(decimal)
	if missing <= 0 {
		return decimal
	}
	if !strings.Contains(decimal, ".") {
		decimal += "."
	}
	return decimal + strings.Repeat("0", missing)
}
