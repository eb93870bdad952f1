package sqlexpr

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/cockroachdb/apd/v3"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"tap/connectors"
	"tap/runtime/node/convert"
)

func numeric(least, most int, apply func(arguments) (connectors.Value, error)) function {
	return function{slices.Repeat([]class{classNumber}, most), most - least, classNumber, apply}
}

func numberFunctions() map[string]function {
	ceiling := numeric(1, 1, rounding(math.Ceil, apd.RoundCeiling))
	modulo, _ := arithmeticFor(opcode.Mod)
	return map[string]function{
		"ABS":         numeric(1, 1, absolute),
		"CEIL":        ceiling,
		"CEILING":     ceiling,
		"FLOOR":       numeric(1, 1, rounding(math.Floor, apd.RoundFloor)),
		"ROUND":       numeric(1, 2, rounding(math.RoundToEven, apd.RoundHalfUp)),
		"MOD":         numeric(2, 2, modulo.apply),
		"JSON_LENGTH": {params: []class{classNested}, result: classNumber, apply: countElements},
	}
}

func negate(args arguments) (connectors.Value, error) {
	switch v := args[0]; {
	case isSmallInteger(v) && v.Int() != math.MinInt64:
		return connectors.Int(-v.Int()), nil
	case isInexact(v):
		return connectors.Float(-toFloat(v)), nil
	}
	d, err := convert.Exact(args[0])
	if err != nil {
		return connectors.Null(), errOutOfRange
	}
	return convert.FromExact(d.Neg(d)), nil
}

func absolute(args arguments) (connectors.Value, error) {
	if order, _ := compareNumbers(args[0], connectors.Int(0)); order < 0 {
		return negate(args)
	}
	return args[0], nil
}

// rounding rounds to as many places as the second argument says, or to none.
func rounding(float func(float64) float64, mode apd.Rounder) func(arguments) (connectors.Value, error) {
	return func(args arguments) (connectors.Value, error) {
		v := args[0]
		places, err := wholeArgument(args[1])
		switch {
		case err != nil:
			return v, err
		case abs(places) > maxDigits:
			return v, fmt.Errorf("want at most %d places", maxDigits)
		case isSmallInteger(v) && places >= 0:
			return v, nil
		case isInexact(v) && places < 0:
			unit := math.Pow10(int(-places))
			return connectors.Float(float(toFloat(v)/unit) * unit), nil
		case isInexact(v):
			if scaled := toFloat(v) * math.Pow10(int(places)); !math.IsInf(scaled, 0) {
				return connectors.Float(float(scaled) / math.Pow10(int(places))), nil
			}
			return v, nil
		}
		return roundExactly(v, int32(places), mode)
	}
}

func roundExactly(v connectors.Value, places int32, mode apd.Rounder) (connectors.Value, error) {
	d, err := convert.Exact(v)
	if err != nil {
		return v, errOutOfRange
	}
	// Quantize ignores the mode when every digit is dropped, so a whole unit is
	// added first, away from zero, and taken off again.
	unit := apd.New(1, -places)
	unit.Negative = d.Negative
	context := apd.BaseContext.WithPrecision(maxResultDigits)
	context.Rounding = mode
	steps := apd.MakeErrDecimal(context)
	steps.Sub(d, steps.Quantize(d, steps.Add(d, d, unit), -places), unit)
	if steps.Err() != nil {
		return v, errOutOfRange
	}
	return convert.FromExact(d), nil
}

// wholeArgument reads a count or a position. One that is left out is zero.
func wholeArgument(v connectors.Value) (int64, error) {
	if v.IsNull() || isSmallInteger(v) {
		return v.Int(), nil
	}
	if d, err := convert.Exact(v); err == nil {
		if n, err := d.Int64(); err == nil {
			return n, nil
		}
	}
	return 0, fmt.Errorf("want a whole number of at most 64 bits, not %s", v)
}

func countElements(args arguments) (connectors.Value, error) {
	if args[0].Kind() == connectors.KindObject {
		return connectors.Int(int64(len(args[0].Object().Names))), nil
	}
	return connectors.Int(int64(len(args[0].Array()))), nil
}

// arithmetic is an operator on two numbers. It is exact, and an integer that
// overflows becomes a decimal, unless one of the numbers is a float.
type arithmetic struct {
	symbol  string
	divides bool
	// integer may be nil, or decline.
	integer func(a, b int64) (int64, bool)
	// float may be nil, to work on a float's digits.
	float   func(a, b float64) float64
	decimal func(result, a, b *apd.Decimal) (apd.Condition, error)
}

func arithmeticFor(op opcode.Op) (arithmetic, bool) {
	exact := &apd.BaseContext
	operator, ok := map[opcode.Op]arithmetic{
		opcode.Plus:   {"+", false, addIntegers, func(a, b float64) float64 { return a + b }, exact.Add},
		opcode.Minus:  {"-", false, subtractIntegers, func(a, b float64) float64 { return a - b }, exact.Sub},
		opcode.Mul:    {"*", false, multiplyIntegers, func(a, b float64) float64 { return a * b }, exact.Mul},
		opcode.Div:    {"/", true, nil, func(a, b float64) float64 { return a / b }, divide},
		opcode.IntDiv: {"DIV", true, func(a, b int64) (int64, bool) { return a / b, b != -1 }, nil, divideWhole},
		opcode.Mod:    {"%", true, func(a, b int64) (int64, bool) { return a % b, true }, math.Mod, remainder},
	}[op]
	return operator, ok
}

func (o arithmetic) apply(args arguments) (connectors.Value, error) {
	a, b := args[0], args[1]
	if o.divides {
		if order, ordered := compareNumbers(b, connectors.Int(0)); ordered && order == 0 {
			return connectors.Null(), nil
		}
	}
	if o.integer != nil && isSmallInteger(a) && isSmallInteger(b) {
		if n, fits := o.integer(a.Int(), b.Int()); fits {
			return connectors.Int(n), nil
		}
	}
	if o.float != nil && (isInexact(a) || isInexact(b)) {
		return connectors.Float(o.float(toFloat(a), toFloat(b))), nil
	}
	x, errX := convert.Exact(a)
	y, errY := convert.Exact(b)
	if err := cmp.Or(errX, errY); err != nil {
		return connectors.Null(), errOutOfRange
	}
	var result apd.Decimal
	if _, err := o.decimal(&result, x, y); err != nil || result.NumDigits() > maxResultDigits || abs(int64(result.Exponent)) > maxResultDigits {
		return connectors.Null(), errOutOfRange
	}
	return convert.FromExact(&result), nil
}

// maxResultDigits keeps repeated multiplication from growing without end.
const maxResultDigits = 1000

var errOutOfRange = errors.New("a number is out of range")

func addIntegers(a, b int64) (int64, bool) { return a + b, (a+b > a) == (b > 0) }

func subtractIntegers(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) }

func multiplyIntegers(a, b int64) (int64, bool) {
	high, low := bits.Mul64(abs(a), abs(b))
	return a * b, high == 0 && low <= math.MaxInt64
}

func abs(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}
	return uint64(n)
}

// quotientScale is where MySQL cuts a quotient off. That counts fractional digits in
// groups of nine, and keeps at least four more than the operands have together.
func quotientScale(a, b int32) int32 {
	groups := func(digits int32) int32 { return (digits + 8) / 9 * 9 }
	return max(groups(a)+groups(b), groups(a+b+4))
}

func divide(result, a, b *apd.Decimal) (apd.Condition, error) {
	return quotient(result, a, b, quotientScale(max(0, -a.Exponent), max(0, -b.Exponent)))
}

// Mean divides an exact sum by a positive count, as / does.
func Mean(sum *apd.Decimal, count int64) (connectors.Value, error) {
	var result apd.Decimal
	if _, err := divide(&result, sum, apd.New(count, 0)); err != nil {
		return connectors.Null(), errOutOfRange
	}
	return convert.FromExact(&result), nil
}

func divideWhole(result, a, b *apd.Decimal) (apd.Condition, error) { return quotient(result, a, b, 0) }

// quotient is a/b cut off after scale fractional digits.
func quotient(result, a, b *apd.Decimal, scale int32) (apd.Condition, error) {
	scaled := new(apd.Decimal).Set(a)
	scaled.Exponent += scale
	condition, err := apd.BaseContext.WithPrecision(maxResultDigits).QuoInteger(result, scaled, b)
	result.Exponent -= scale
	return condition, err
}

func remainder(result, a, b *apd.Decimal) (apd.Condition, error) {
	return apd.BaseContext.WithPrecision(maxResultDigits).Rem(result, a, b)
}
