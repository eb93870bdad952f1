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
