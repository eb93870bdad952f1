package sqltarget

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"tap/connectors"
)

var (
	errRange   = errors.New("it is out of range")
	errRounded = errors.New("it would be rounded")
)

// SameNumber reports whether two numbers have one value, whatever their kinds.
func SameNumber(a, b connectors.Value) bool {
	return bytes.Equal(connectors.AppendKey(nil, a), connectors.AppendKey(nil, b))
}

// exact reads a number as a decimal. A float that is not whole counts as its
// shortest spelling, as it does in a key.
func exact(v connectors.Value) (*apd.Decimal, error) {
	if !v.Kind().IsNumber() {
		return nil, errKind
	}
	text := v.String()
	if v.Kind() == connectors.KindFloat && v.Float() == math.Trunc(v.Float()) {
		text = strconv.FormatFloat(v.Float(), 'f', 0, 64)
	}
	d, _, err := apd.NewFromString(text)
	if err != nil {
		return nil, errRange
	}
	return d, nil
}

func fitInteger(v connectors.Value, column *connectors.Column) (connectors.Value, error) {
	switch v.Kind() {
	case connectors.KindInt, connectors.KindUint:
	case connectors.KindBool:
		v = connectors.Int(v.Int())
	default:
		whole, err := fitDecimal(v, &connectors.Column{Precision: 20})
		if err != nil {
			return v, err
		}
		if n, err := strconv.ParseInt(whole.Text(), 10, 64); err == nil {
			v = connectors.Int(n)
		} else if n, err := strconv.ParseUint(whole.Text(), 10, 64); err == nil {
			v = connectors.Uint(n)
		} else {
			return v, errRange
		}
	}
	magnitude := v.Uint()
	negative := v.Kind() == connectors.KindInt && v.Int() < 0
	if negative {
		magnitude = ^magnitude
	}
	if negative && column.Unsigned || magnitude>>magnitudeBits(column) != 0 {
		return v, errRange
	}
	return v, nil
}

// magnitudeBits is the size of an integer column without its sign.
func magnitudeBits(column *connectors.Column) int {
	if column.Unsigned {
		return cmp.Or(column.Bits, 64)
	}
	return cmp.Or(column.Bits, 64) - 1
}

func fitFloat(v connectors.Value, column *connectors.Column) (connectors.Value, error) {
	if !v.Kind().IsNumber() {
		return v, errKind
	}
	if v.Kind() != connectors.KindFloat {
		f, err := strconv.ParseFloat(v.String(), 64)
		if err != nil || !SameNumber(v, connectors.Float(f)) {
			return v, errRounded
		}
		v = connectors.Float(f)
	}
	if f := v.Float(); column.Bits == 32 && float64(float32(f)) != f && !math.IsNaN(f) {
		// A 32-bit float is read as its shortest spelling, so it does hold 1.1.
		if read, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'g', -1, 32), 64); read != f {
			return v, errRounded
		}
	}
	return v, nil
}

// fitDecimal spells the number with exactly the column's scale, if it has one.
func fitDecimal(v connectors.Value, column *connectors.Column) (connectors.Value, error) {
	if v.Kind() == connectors.KindDecimal && (column.Precision == 0 || isSpelledFor(column, v.Text())) {
		return v, nil
	}
	d, err := exact(v)
	switch {
	case err != nil:
		return v, err
	case column.Precision == 0:
		return connectors.Decimal(d.Text('f')), nil
	case d.Form != apd.Finite:
		return v, errRange
	}
	d.Reduce(d)
	if int(-d.Exponent) > column.Scale {
		return v, fmt.Errorf("it has more than %d decimal places", column.Scale)
	}
	if _, err := apd.BaseContext.WithPrecision(uint32(column.Precision)).Quantize(d, d, int32(-column.Scale)); err != nil {
		return v, errRange
	}
	return connectors.Decimal(d.Text('f')), nil
}

// isSpelledFor reports whether a decimal is already as fitDecimal would spell it,
// as one from a like column is.
func isSpelledFor(column *connectors.Column, text string) bool {
	text = strings.TrimPrefix(text, "-")
	whole := len(text)
	if column.Scale > 0 {
		whole -= column.Scale + 1
	}
	if whole < 1 || whole > column.Precision-column.Scale || whole > 1 && text[0] == '0' {
		return false
	}
	for i := range len(text) {
		if isDigit := text[i]-'0' <= 9; i == whole && text[i] != '.' || i != whole && !isDigit {
			return false
		}
	}
	return true
}

// Shortest spells a number with no trailing zeros, so that equal numbers are
// equal as text.
func Shortest(v connectors.Value) string {
	d, err := exact(v)
	if err != nil {
		return v.String()
	}
	d.Reduce(d)
	return d.Text('f')
}
