package protocol

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"tap/connectors"
)

// decoder types a tap's records.
type decoder struct {
	// hasCutTime means that a date-time has had digits past microseconds.
	hasCutTime bool
}

// decode types a value from [parseExact], which it overwrites. Null is allowed
// anywhere, and so is a field that the schema lacks: s is then nil.
func (d *decoder) decode(s *shape, v connectors.Value, depth int) (connectors.Value, error) {
	if s == nil {
		s = &shape{anything: true}
	}
	switch kind := v.Kind(); {
	case kind == connectors.KindNull:
		return v, nil
	case kind != connectors.KindObject && kind != connectors.KindArray:
		if typed, ok := s.decodeScalar(v); ok {
			if typed.Kind().IsDate() && !d.hasCutTime && isFinerThanMicroseconds(v.Text()) {
				d.hasCutTime = true
			}
			return typed, nil
		}
	case depth >= connectors.MaxDepth:
		return v, connectors.ErrTooDeep
	case kind == connectors.KindObject && (s.isObject || s.anything):
		return v, d.decodeFields(s, v.Object(), depth+1)
	case kind == connectors.KindArray && (s.isArray || s.anything):
		return v, d.decodeItems(s, v.Array(), depth+1)
	}
	return v, connectors.Quoting(fmt.Errorf("%s is not %s, as the schema says", excerpt(v), s.wanted()), excerpt(v))
}

func (d *decoder) decodeFields(s *shape, r connectors.Record, depth int) (err error) {
	for i, name := range r.Names {
		if r.Values[i], err = d.decode(s.fields[name], r.Values[i], depth); err != nil {
			if err == connectors.ErrTooDeep && depth > 1 { //nolint:errorlint // only the outermost field is named
				return err
			}
			return fmt.Errorf("field %q: %w", name, err)
		}
	}
	return nil
}

func (d *decoder) decodeItems(s *shape, items []connectors.Value, depth int) (err error) {
	for i := range items {
		if items[i], err = d.decode(s.items, items[i], depth); err != nil {
			return err
		}
	}
	return nil
}

// decodeScalar prefers a form of the value's own JSON type, and then takes one
// that holds it all the same, such as an integer for "12".
func (s *shape) decodeScalar(v connectors.Value) (connectors.Value, bool) {
	if v.Kind() == connectors.KindText {
		for i := range s.scalars {
			if typed, ok := fromString(v.Text(), &s.scalars[i]); ok {
				return typed, true
			}
		}
	} else if s.anything || len(s.scalars) > 1 {
		if natural := naturalValue(v); s.anything || s.form(natural.Kind()) >= 0 {
			return natural, true
		}
	}
	if s.anything {
		return v, true
	}
	// The most exact kind comes first.
	for _, kind := range [...]connectors.Kind{connectors.KindDecimal, connectors.KindInt, connectors.KindUint, connectors.KindFloat, connectors.KindBool} {
		if i := s.form(kind); i >= 0 {
			if typed, ok := toNumberOrBool(v, &s.scalars[i]); ok {
				return typed, true
			}
		}
	}
	if s.form(connectors.KindText) >= 0 {
		return connectors.Text(v.String()), true
	}
	return v, false
}

// naturalValue types a number that has no schema. It is a float only if that
// prints as the same text.
func naturalValue(v connectors.Value) connectors.Value {
	switch v.Kind() {
	case connectors.KindInt:
		if narrow := int32(v.Int()); int64(narrow) == v.Int() {
			return connectors.Int32(narrow)
		}
	case connectors.KindDecimal:
		if f, err := strconv.ParseFloat(v.Text(), 64); err == nil && connectors.Float(f).String() == v.Text() {
			return connectors.Float(f)
		}
	default:
	}
	return v
}

func toNumberOrBool(v connectors.Value, column *connectors.Column) (connectors.Value, bool) {
	if column.Kind == connectors.KindBool {
		text := v.String()
		return connectors.Bool(text == "true" || text == "1"), slices.Contains([]string{"true", "false", "1", "0"}, text)
	}
	if v.Kind() == connectors.KindText && isJSONNumber(v.Text()) {
		v, _ = exactNumber(v.Text()) // null if out of range
	}
	if !v.Kind().IsNumber() {
		return v, false
	}
	switch column.Kind {
	case connectors.KindInt, connectors.KindUint:
		return toInteger(v, column)
	case connectors.KindFloat:
		f, err := strconv.ParseFloat(v.String(), 64)
		return connectors.Float(f), err == nil
	default:
		return connectors.Decimal(v.String()), column.Kind == connectors.KindDecimal
	}
}

// toInteger takes 7.0 as 7, and leaves an integer past 64 bits a decimal.
func toInteger(v connectors.Value, column *connectors.Column) (connectors.Value, bool) {
	if v.Kind() == connectors.KindDecimal {
		number, _, err := apd.NewFromString(v.Text())
		if err != nil {
			return v, false
		}
		number.Reduce(number)
		if number.Exponent < 0 {
			return v, false
		}
		if v, err = exactNumber(number.Text('f')); err != nil {
			return v, false
		}
	}
	if column.Bits > 0 && (column.Bits < 32 || column.Bits == 32 && !column.Unsigned) && v.Kind() == connectors.KindInt {
		return naturalValue(v), true
	}
	return v, true
}

func (s *shape) wanted() string {
	var names []string
	for _, column := range s.scalars {
		switch name := jsonType(column.Kind); {
		case column.Kind == connectors.KindInstant || column.Kind == connectors.KindDateTime:
			names = append(names, "a date-time")
		case column.Kind == connectors.KindBytes:
			names = append(names, "base64")
		case name == "integer":
			names = append(names, "an integer")
		case name == "string" && column.Kind != connectors.KindText:
			names = append(names, "a valid "+column.Kind.String())
		default:
			names = append(names, "a "+name)
		}
	}
	if s.isObject {
		names = append(names, "an object")
	}
	if s.isArray {
		names = append(names, "an array")
	}
	if names == nil {
		return "null"
	}
	return strings.Join(names, " or ")
}
