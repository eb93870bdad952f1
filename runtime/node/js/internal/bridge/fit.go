package bridge

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"tap/connectors"
)

// fitNumber types a number that the script made for a place that held example.
func fitNumber(f float64, example connectors.Value) connectors.Value {
	switch example.Kind() {
	case connectors.KindFloat:
		return connectors.Float(f)
	case connectors.KindDecimal:
		if decimalAsNumber(example) == f {
			return example
		}
		if !math.IsNaN(f) && !math.IsInf(f, 0) {
			return connectors.Decimal(decimalText(f, scaleOf(example.Text())))
		}
	default:
	}
	if f != math.Trunc(f) || math.Abs(f) > maxSafeInteger {
		return connectors.Float(f)
	}
	isWide := example.Kind() == connectors.KindUint || example.Kind() == connectors.KindInt && !example.IsInt32()
	return integer(int64(f), !isWide)
}

func integer(n int64, preferInt32 bool) connectors.Value {
	if preferInt32 && n == int64(int32(n)) {
		return connectors.Int32(int32(n))
	}
	return connectors.Int(n)
}

// decimalText writes f with at least scale fractional digits. It drops further
// digits only where they are the noise of binary arithmetic, as in 0.1 + 0.2.
func decimalText(f float64, scale int) string {
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if scaleOf(text) > scale {
		rounded := strconv.FormatFloat(f, 'f', scale, 64)
		if noise := min(1e-9, math.Pow10(-scale-4)); math.Abs(decimalAsNumber(connectors.Decimal(rounded))-f) < noise {
			text = rounded
		}
	}
	if strings.Trim(text, "-0.") == "" {
		text = "0"
	}
	return withScale(text, scale)
}

func bigInteger(n *big.Int) connectors.Value {
	switch {
	case n.IsInt64():
		return connectors.Int(n.Int64())
	case n.IsUint64():
		return connectors.Uint(n.Uint64())
	default:
		return connectors.Decimal(n.String())
	}
}

// fitExact gives an exact number the type of example, if that loses nothing.
func fitExact(v, example connectors.Value) connectors.Value {
	switch {
	case !example.Kind().IsNumber():
		return v
	case example.Kind() == connectors.KindDecimal && v.Kind() == connectors.KindDecimal:
		return v
	case example.Kind() == connectors.KindDecimal && v.Kind() != connectors.KindFloat:
		return connectors.Decimal(withScale(v.String(), scaleOf(example.Text())))
	}
	f, _ := strconv.ParseFloat(v.String(), 64) // a rounded result fails the comparison below
	fitted := fitNumber(f, example)
	if fitted.Kind() == example.Kind() && bytes.Equal(connectors.AppendKey(nil, fitted), connectors.AppendKey(nil, v)) {
		return fitted
	}
	return v
}

// fitDate types a Date for a place that held example.
func fitDate(t time.Time, example connectors.Value) connectors.Value {
	switch kind := example.Kind(); {
	case kind == connectors.KindDate && t.Equal(t.Truncate(24*time.Hour)):
		return connectors.Date(t.UTC())
	case kind == connectors.KindDateTime:
		zone := example.Time().Location()
		return connectors.DateTime(t.In(zone), zone)
	default:
		return connectors.Instant(t)
	}
}

// field is what one place in the input held. A number or date that the script
// puts in the same place takes its type from it.
type field struct {
	value  connectors.Value
	column *connectors.Column // nil where it is unknown
}

// findColumn tries the field's own position first.
func findColumn(columns []connectors.Column, name string, position int) *connectors.Column {
	if position >= len(columns) || columns[position].Name != name {
		position = connectors.ColumnIndex(columns, name)
		if position < 0 {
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
