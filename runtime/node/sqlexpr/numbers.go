package sqlexpr

import (
	"fmt"
	"math"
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
