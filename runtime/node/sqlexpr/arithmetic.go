package sqlexpr

import (
	"cmp"
	"errors"
	"math"
	"math/bits"

	"github.com/cockroachdb/apd/v3"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"tap/connectors"
	"tap/runtime/node/convert"
)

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

// divide cuts a quotient off where MySQL does. That counts fractional digits in
// groups of nine, and keeps at least four more than the operands have together.
func divide(result, a, b *apd.Decimal) (apd.Condition, error) {
	groups := func(digits int32) int32 { return (digits + 8) / 9 * 9 }
	x, y := max(0, -a.Exponent), max(0, -b.Exponent)
	return quotient(result, a, b, max(groups(x)+groups(y), groups(x+y+4)))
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
