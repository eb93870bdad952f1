package stdlib

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

const (
	// exactDigits holds any sum or product of values from a database.
	exactDigits = 2000
	// quotientDigits is Python's default precision.
	quotientDigits = 28
)

// Decimal is an exact number. With an int or a float it gives a decimal, and
// a float counts as the digits that it prints as.
type Decimal struct {
	value *apd.Decimal
	// text is the spelling that it came with, if any.
	text string
}

func parseDecimal(text string) (Decimal, error) {
	value, _, err := apd.NewFromString(text)
	if err != nil {
		return Decimal{}, fmt.Errorf("%q is not a decimal number", text)
	}
	return Decimal{value: value}, nil
}

func newDecimal(c call) (starlark.Value, error) {
	var v starlark.Value
	if err := c.unpack("value", &v); err != nil {
		return nil, err
	}
	if text, ok := v.(starlark.String); ok {
		return parseDecimal(strings.TrimSpace(string(text)))
	}
	if d, ok := asDecimal(v); ok {
		return d, nil
	}
	return nil, fmt.Errorf("%s: got %s, want a number", c.name, v.Type())
}

func isDecimal(v starlark.Value) bool {
	_, ok := v.(Decimal)
	return ok
}

func asDecimal(v starlark.Value) (d Decimal, ok bool) {
	switch v := v.(type) {
	case Decimal:
		return v, true
	case starlark.Int:
		return Decimal{value: apd.NewWithBigInt(new(apd.BigInt).SetMathBigInt(v.BigInt()), 0)}, true
	case starlark.Float:
		d, err := parseDecimal(strconv.FormatFloat(float64(v), 'g', -1, 64))
		return d, err == nil
	default:
		return Decimal{}, false
	}
}

// exactDecimal takes a float at its binary value, which decides how it rounds.
func exactDecimal(v starlark.Value) (Decimal, bool) {
	if f, ok := v.(starlark.Float); ok {
		d, err := parseDecimal(strconv.FormatFloat(float64(f), 'g', 100, 64))
		return d, err == nil
	}
	return asDecimal(v)
}

// withoutDecimals prepares a call for a function that knows only ints and floats.
func withoutDecimals(c call, function string) call {
	rounding, whole := map[string]apd.Rounder{"int": apd.RoundDown, "floor": apd.RoundFloor, "ceil": apd.RoundCeiling}[function]
	c.args = slices.Clone(c.args)
	for i, arg := range c.args {
		if d, ok := arg.(Decimal); ok {
			c.args[i] = d.float()
			if n, err := d.integer(rounding); whole && err == nil {
				c.args[i] = n
			}
		}
	}
	return c
}

func (d Decimal) Type() string         { return "Decimal" }
func (d Decimal) Freeze()              {}
func (d Decimal) Truth() starlark.Bool { return starlark.Bool(!d.value.IsZero()) }

func (d Decimal) String() string {
	if d.text != "" {
		return d.text
	}
	return d.value.Text('f')
}

// Hash fails because a dict would not find the int or float that d equals.
func (d Decimal) Hash() (uint32, error) {
	return 0, errors.New("a Decimal cannot be a key; convert it with int() or str()")
}

func (d Decimal) Cmp(other starlark.Value, _ int) (int, error) {
	if y := other.(Decimal).value; d.value.Form < apd.NaNSignaling && y.Form < apd.NaNSignaling {
		return d.value.Cmp(y), nil
	}
	return d.value.CmpTotal(other.(Decimal).value), nil
}

func (d Decimal) Unary(op syntax.Token) (starlark.Value, error) {
	switch op {
	case syntax.MINUS:
		return Decimal{value: new(apd.Decimal).Neg(d.value)}, nil
	case syntax.PLUS:
		return d, nil
	default:
		return nil, nil
	}
}

func (d Decimal) Binary(op syntax.Token, operand starlark.Value, side starlark.Side) (starlark.Value, error) {
	other, ok := asDecimal(operand)
	if !ok {
		return nil, nil
	}
	x, y, result := d.value, other.value, new(apd.Decimal)
	if side == starlark.Right {
		x, y = y, x
	}
	exact := apd.BaseContext.WithPrecision(exactDigits)
	var err error
	switch op {
	case syntax.PLUS:
		_, err = exact.Add(result, x, y)
	case syntax.MINUS:
		_, err = exact.Sub(result, x, y)
	case syntax.STAR:
		_, err = exact.Mul(result, x, y)
	case syntax.SLASH:
		err = divide(result, x, y)
	case syntax.SLASHSLASH:
		_, err = exact.QuoInteger(result, x, y)
	case syntax.PERCENT:
		_, err = exact.Rem(result, x, y)
	default:
		return nil, nil
	}
	return Decimal{value: result}, err
}

// divide keeps only the trailing zeros that the operands call for: 10.00 / 4 is 2.50.
func divide(result, x, y *apd.Decimal) error {
	context := apd.BaseContext.WithPrecision(uint32(max(quotientDigits, x.NumDigits())))
	context.Rounding = apd.RoundHalfEven
	condition, err := context.Quo(result, x, y)
	if err != nil || condition.Inexact() || result.Form != apd.Finite {
		return err
	}
	result.Reduce(result)
	_, err = apd.BaseContext.WithPrecision(exactDigits).Quantize(result, result, min(result.Exponent, x.Exponent-y.Exponent))
	return err
}

func (d Decimal) float() starlark.Float {
	f, _ := d.value.Float64() // out of range gives an infinity
	return starlark.Float(f)
}

func (d Decimal) rounded(places int, rounding apd.Rounder) (Decimal, error) {
	if d.value.Form != apd.Finite {
		return d, nil
	}
	context := apd.BaseContext.WithPrecision(exactDigits)
	context.Rounding = rounding
	// Quantize takes a value that is wholly below the last place for zero, whatever the rounding.
	x := d.value
	if !x.IsZero() && x.NumDigits()+int64(x.Exponent) < int64(-places) {
		x = apd.New(int64(x.Sign()), int32(-places-1))
	}
	result := new(apd.Decimal)
	if _, err := context.Quantize(result, x, int32(-places)); err != nil {
		return d, fmt.Errorf("cannot round to %d places: %w", places, err)
	}
	return Decimal{value: result}, nil
}

func (d Decimal) integer(rounding apd.Rounder) (starlark.Value, error) {
	whole, err := d.rounded(0, rounding)
	if err != nil || d.value.Form != apd.Finite {
		return nil, fmt.Errorf("%s has no integer value", d)
	}
	n := whole.value.Coeff.MathBigInt()
	if whole.value.Negative {
		n.Neg(n)
	}
	return starlark.MakeBigInt(n), nil
}

// Compare is Starlark's comparison or "in", except that a decimal compares by
// value with the other numbers.
func Compare(op syntax.Token, x, y starlark.Value) (starlark.Value, error) {
	if op == syntax.IN || op == syntax.NOT_IN {
		return compareMembers(op, x, y)
	}
	if isDecimal(x) != isDecimal(y) {
		left, leftOK := asDecimal(x)
		if right, ok := asDecimal(y); ok && leftOK {
			x, y = left, right
		}
	}
	result, err := starlark.Compare(op, x, y)
	return starlark.Bool(result), err
}

func compareMembers(op syntax.Token, x, container starlark.Value) (starlark.Value, error) {
	switch container.(type) {
	case *starlark.List, starlark.Tuple:
	case *starlark.Dict, *starlark.Set:
		if !isDecimal(x) {
			return starlark.Binary(op, x, container)
		}
	default:
		return starlark.Binary(op, x, container)
	}
	members := starlark.Iterate(container)
	defer members.Done()
	for member := starlark.Value(nil); members.Next(&member); {
		if equal, err := Compare(syntax.EQL, x, member); err != nil || equal == starlark.True {
			return starlark.Bool(op == syntax.IN), err
		}
	}
	return starlark.Bool(op == syntax.NOT_IN), nil
}
