package helpers

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cockroachdb/apd/v3"
	"github.com/dop251/goja"

	"tap/connectors"
	"tap/runtime/node/js/internal/bridge"
)

const (
	// exactDigits holds any sum or product of values from a database.
	exactDigits = 2000
	mostPlaces  = 1000
)

// decimals is the Decimal helper. Its methods have the names of Java's BigDecimal, which TapData's scripts use.
type decimals struct {
	*Set
	prototype *goja.Object
}

func (s *Set) newDecimalHelper() goja.Value {
	d := decimals{s, s.Bridge.VM.NewObject()}
	for name, method := range d.methods() {
		bridge.Must(d.prototype.DefineDataProperty(name, s.wrap(name, onDecimal(method)), goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_FALSE))
	}
	convert := s.wrap("Decimal", func(args arguments) (any, error) { return d.result(args.decimal(0)) })
	// A constructor can be called with or without new.
	helper := s.Bridge.VM.ToValue(func(call goja.ConstructorCall) *goja.Object {
		return s.Bridge.Call(convert, call.Arguments...).ToObject(s.Bridge.VM)
	}).ToObject(s.Bridge.VM)
	bridge.Must(helper.Set("sum", s.wrap("Decimal.sum", d.sum)))
	return helper
}

type decimalMethod func(x *apd.Decimal, args arguments) (any, error)

func onDecimal(method decimalMethod) function {
	return func(args arguments) (any, error) {
		x, err := args.asDecimal(args.This)
		if err != nil {
			return nil, err
		}
		return method(x, args)
	}
}

func (d decimals) methods() map[string]decimalMethod {
	return map[string]decimalMethod{
		"add":      d.arithmetic((*apd.Context).Add),
		"subtract": d.arithmetic((*apd.Context).Sub),
		"multiply": d.arithmetic((*apd.Context).Mul),
		"divide":   d.divide,
		"round":    d.round,
		"compareTo": func(x *apd.Decimal, args arguments) (any, error) {
			y, err := args.decimal(0)
			if err != nil {
				return nil, err
			}
			return x.Cmp(y), nil
		},
		"valueOf":  func(x *apd.Decimal, _ arguments) (any, error) { return x.Float64() },
		"toString": func(x *apd.Decimal, _ arguments) (any, error) { return x.Text('f'), nil },
		"toJSON": func(x *apd.Decimal, _ arguments) (any, error) {
			rawJSON := d.Bridge.Builtin("JSON").ToObject(d.Bridge.VM).Get("rawJSON")
			return d.Bridge.Call(rawJSON, d.Bridge.VM.ToValue(x.Text('f'))), nil
		},
	}
}

func (d decimals) result(x *apd.Decimal, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	x.Negative = x.Negative && !x.IsZero()
	return d.Bridge.Opaque(connectors.Decimal(x.Text('f')), d.prototype), nil
}

type operation func(c *apd.Context, result, x, y *apd.Decimal) (apd.Condition, error)

// exactly puts the result in x.
func exactly(op operation, x, y *apd.Decimal) error {
	condition, err := op(apd.BaseContext.WithPrecision(exactDigits), x, x, y)
	if err == nil && condition.Inexact() {
		return fmt.Errorf("the result has more than %d digits", exactDigits)
	}
	return err
}

func (d decimals) arithmetic(op operation) decimalMethod {
	return func(x *apd.Decimal, args arguments) (any, error) {
		y, err := args.decimal(0)
		if err != nil {
			return nil, err
		}
		return d.result(x, exactly(op, x, y))
	}
}

// sum skips nulls, as SQL does.
func (d decimals) sum(args arguments) (any, error) {
	list, err := args.value(0, connectors.KindArray)
	if err != nil {
		return nil, err
	}
	total := new(apd.Decimal)
	for i, element := range list.Array() {
		if element.IsNull() {
			continue
		}
		x, err := toDecimal(element)
		if err == nil {
			err = exactly((*apd.Context).Add, total, x)
		}
		if err != nil {
			return nil, fmt.Errorf("element %d: %w", i, err)
		}
	}
	return d.result(total, nil)
}

func (d decimals) divide(x *apd.Decimal, args arguments) (any, error) {
	y, err := args.decimal(0)
	if err != nil {
		return nil, err
	}
	places, err := args.number(1, 0, mostPlaces)
	if err != nil {
		return nil, connectors.WithRemedy(err, "say how many places to keep, as in divide(3, 2)")
	}
	// The quotient is cut off past the digit that decides its rounding.
	whole := x.NumDigits() + int64(x.Exponent) - y.NumDigits() - int64(y.Exponent) + 1
	context := apd.BaseContext.WithPrecision(uint32(max(whole, 0) + int64(places) + 1))
	context.Rounding = apd.RoundDown
	if _, err := context.Quo(x, x, y); err != nil {
		return nil, err
	}
	return d.result(x, roundTo(x, places))
}

func (d decimals) round(x *apd.Decimal, args arguments) (any, error) {
	if args.isAbsent(0) {
		return d.result(x, roundTo(x, 0))
	}
	places, err := args.number(0, 0, mostPlaces)
	if err != nil {
		return nil, err
	}
	return d.result(x, roundTo(x, places))
}

// roundTo takes a half away from zero, as SQL does.
func roundTo(x *apd.Decimal, places float64) error {
	context := apd.BaseContext.WithPrecision(exactDigits)
	context.Rounding = apd.RoundHalfUp
	_, err := context.Quantize(x, x, -int32(places))
	return err
}

func (a arguments) decimal(i int) (*apd.Decimal, error) { return a.asDecimal(a.Argument(i)) }

func (a arguments) asDecimal(js goja.Value) (*apd.Decimal, error) {
	v, err := a.bridge.Export(js)
	if err != nil {
		return nil, err
	}
	return toDecimal(v)
}

// toDecimal takes a float for the digits that it prints as.
func toDecimal(v connectors.Value) (*apd.Decimal, error) {
	var text string
	switch {
	case v.IsNull():
		return nil, connectors.WithRemedy(errors.New("the value is null or missing"), "give a default, as in record.price ?? 0")
	case v.Kind() == connectors.KindText:
		text = strings.TrimSpace(v.Text())
	case v.Kind().IsNumber():
		text = v.String()
	default:
		return nil, fmt.Errorf("got a value of type %s, want a number or its text", v.Kind())
	}
	x, _, err := apd.NewFromString(text)
	if err != nil || x.Form != apd.Finite {
		return nil, fmt.Errorf("%.40q is not a finite number", text)
	}
	return x, nil
}
