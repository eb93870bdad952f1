package convert

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"tap/connectors"
)

// maxDigits bounds a number's digits and its exponent. It is the range of
// BSON's Decimal128, the widest that a source has.
const maxDigits = 6176

var errNotNumber = errors.New("it is not a number")

// Exact reads a number, a boolean or the text of a number as a finite decimal.
// A float stands for its shortest text, so 0.1 is one tenth.
func Exact(v connectors.Value) (*apd.Decimal, error) {
	var text string
	switch v.Kind() {
	case connectors.KindBool, connectors.KindInt:
		return apd.New(v.Int(), 0), nil
	case connectors.KindFloat:
		text = floatDigits(v.Float())
	default:
		text = strings.TrimSpace(v.String())
	}
	if len(text) > maxDigits {
		return nil, fmt.Errorf("it has more than %d digits", maxDigits)
	}
	d, _, err := apd.NewFromString(text)
	if err != nil || d.Form != apd.Finite || d.Coeff.Sign() < 0 {
		return nil, errNotNumber
	}
	if d.Exponent > maxDigits || d.Exponent < -maxDigits {
		return nil, fmt.Errorf("its exponent is past %d", maxDigits)
	}
	return d, nil
}

// floatDigits keeps every digit of a float in the range of the integers, whose
// shortest text would be another integer.
func floatDigits(f float64) string {
	if f == math.Trunc(f) && math.Abs(f) <= math.MaxUint64 {
		return strconv.FormatFloat(f, 'f', 0, 64)
	}
	return strconv.FormatFloat(f, 'e', -1, 64)
}

// FromExact makes a decimal value, with no exponent unless it is very long.
func FromExact(d *apd.Decimal) connectors.Value {
	const longest = 100
	if d.IsZero() {
		d = apd.New(0, min(d.Exponent, 0))
	}
	if d.Exponent > longest || d.Exponent < -longest {
		return connectors.Decimal(d.Text('E'))
	}
	return connectors.Decimal(d.Text('f'))
}

func toDecimal(v connectors.Value) (connectors.Value, error) {
	if v.Kind() == connectors.KindDecimal {
		return v, nil
	}
	d, err := Exact(v)
	if err != nil {
		return v, err
	}
	return FromExact(d), nil
}

func wholeNumber(v connectors.Value) (int64, error) {
	if v.Kind() == connectors.KindInt {
		return v.Int(), nil
	}
	d, err := Exact(v)
	if err != nil {
		return 0, err
	}
	var fraction apd.Decimal
	d.Modf(nil, &fraction)
	if !fraction.IsZero() {
		return 0, errors.New("it has a fraction")
	}
	n, err := d.Int64()
	if err != nil {
		return 0, errors.New("it does not fit 64 bits")
	}
	return n, nil
}

// toLong gives a date as milliseconds since 1970.
func toLong(v connectors.Value) (connectors.Value, error) {
	if v.Kind().IsDate() {
		if v.UnixMicro()%1000 != 0 {
			return v, errors.New("it has a fraction of a millisecond")
		}
		return connectors.Int(v.UnixMicro() / 1000), nil
	}
	n, err := wholeNumber(v)
	return connectors.Int(n), err
}

func toInteger(v connectors.Value) (connectors.Value, error) {
	n, err := wholeNumber(v)
	if err == nil && (n < math.MinInt32 || n > math.MaxInt32) {
		err = errors.New("it does not fit 32 bits")
	}
	return connectors.Int32(int32(n)), err
}

// toFloat takes a number if the nearest float is that number, or prints as it.
func toFloat(bits int) func(connectors.Value) (connectors.Value, error) {
	return func(v connectors.Value) (connectors.Value, error) {
		if v.Kind() == connectors.KindFloat && (bits == 64 || math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)) {
			return v, nil
		}
		want, err := Exact(v)
		if err != nil {
			return v, err
		}
		if f, err := strconv.ParseFloat(want.String(), bits); err == nil {
			for _, text := range []string{strconv.FormatFloat(f, 'e', -1, bits), floatDigits(f)} {
				if got, _, err := apd.NewFromString(text); err == nil && got.Cmp(want) == 0 {
					f, err = got.Float64()
					return connectors.Float(f), err
				}
			}
		}
		return v, fmt.Errorf("a float of %d bits cannot hold all of its digits", bits)
	}
}
