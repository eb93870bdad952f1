package stdlib

import (
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"tap/connectors"
)

var errTooDeep = fmt.Errorf("a value holds itself, or is nested more than %d levels deep", connectors.MaxDepth)

// opaque carries an ObjectId or another BSON value through a script.
type opaque struct{ value connectors.Value }

func (o opaque) String() string        { return o.value.String() }
func (o opaque) Type() string          { return o.value.Kind().String() }
func (o opaque) Freeze()               {}
func (o opaque) Truth() starlark.Bool  { return true }
func (o opaque) Hash() (uint32, error) { return starlark.String(o.value.Text()).Hash() }

func (o opaque) CompareSameType(op syntax.Token, other starlark.Value, _ int) (bool, error) {
	return starlark.Compare(op, starlark.String(o.value.Text()), starlark.String(other.(opaque).value.Text()))
}

// FromValue gives a script its own copy of a value from a row.
func FromValue(v connectors.Value) (starlark.Value, error) {
	switch v.Kind() {
	case connectors.KindNull:
		return starlark.None, nil
	case connectors.KindBool:
		return starlark.Bool(v.Bool()), nil
	case connectors.KindInt:
		return starlark.MakeInt64(v.Int()), nil
	case connectors.KindUint:
		return starlark.MakeUint64(v.Uint()), nil
	case connectors.KindFloat:
		return starlark.Float(v.Float()), nil
	case connectors.KindDecimal:
		d, err := parseDecimal(v.Text())
		d.text = v.Text()
		return d, err
	case connectors.KindText, connectors.KindTime:
		return starlark.String(v.Text()), nil
	case connectors.KindBytes:
		return starlark.Bytes(v.Text()), nil
	case connectors.KindDate, connectors.KindDateTime:
		return DateTime{value: v, floating: v.Kind() == connectors.KindDate}, nil
	case connectors.KindInstant:
		return DateTime{value: v, zone: time.UTC}, nil
	case connectors.KindObject:
		return fromRecord(v.Object())
	case connectors.KindArray:
		return fromArray(v.Array())
	default:
		return opaque{v}, nil
	}
}

func fromRecord(record connectors.Record) (starlark.Value, error) {
	dict := starlark.NewDict(len(record.Names))
	for i, name := range record.Names {
		v, err := FromValue(record.Values[i])
		if err == nil {
			err = dict.SetKey(starlark.String(name), v)
		}
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", name, err)
		}
	}
	return dict, nil
}

func fromArray(values []connectors.Value) (starlark.Value, error) {
	elements := make([]starlark.Value, len(values))
	for i, v := range values {
		var err error
		if elements[i], err = FromValue(v); err != nil {
			return nil, err
		}
	}
	return starlark.NewList(elements), nil
}

// ToValue takes a value back from a script. was is the value that stood in its
// place before, which supplies what Starlark does not keep: an integer's width,
// that a text is a time of day, and that a null is JSON's.
func ToValue(v starlark.Value, was connectors.Value) (connectors.Value, error) {
	return toValue(v, was, 0)
}

func toValue(v starlark.Value, was connectors.Value, depth int) (connectors.Value, error) {
	if depth > connectors.MaxDepth {
		return was, errTooDeep
	}
	switch v := v.(type) {
	case starlark.NoneType:
		if was.IsJSONNull() {
			return was, nil
		}
		return connectors.Null(), nil
	case starlark.Bool:
		return connectors.Bool(bool(v)), nil
	case starlark.Int:
		return toInteger(v, was), nil
	case starlark.Float:
		return connectors.Float(float64(v)), nil
	case Decimal:
		return connectors.Decimal(v.String()), nil
	case starlark.String:
		return toText(string(v), was)
	case starlark.Bytes:
		return connectors.Bytes([]byte(v)), nil
	case DateTime:
		return v.value, nil
	case opaque:
		return v.value, nil
	case *starlark.Dict:
		return toObject(v, was, depth+1)
	case *starlark.List, starlark.Tuple:
		return toArray(v.(starlark.Indexable), was, depth+1)
	default:
		return was, fmt.Errorf("a %s cannot be stored; convert it to a number, a text, a list or a dict", v.Type())
	}
}

func toInteger(v starlark.Int, was connectors.Value) connectors.Value {
	if n, ok := v.Int64(); ok {
		if was.IsInt32() && n == int64(int32(n)) {
			return connectors.Int32(int32(n))
		}
		return connectors.Int(n)
	}
	if n, ok := v.Uint64(); ok {
		return connectors.Uint(n)
	}
	return connectors.Decimal(v.String())
}

func toText(text string, was connectors.Value) (connectors.Value, error) {
	if (was.Kind() == connectors.KindText || was.Kind() == connectors.KindTime) && was.Text() == text {
		return was, nil
	}
	if !utf8.ValidString(text) {
		return was, connectors.WithRemedy(errors.New("a text was cut inside a character"),
			`indexes count bytes; for the first 3 characters, write f"{text:.3}"`)
	}
	return connectors.Text(text), nil
}

func toObject(dict *starlark.Dict, was connectors.Value, depth int) (connectors.Value, error) {
	var before connectors.Record
	if was.Kind() == connectors.KindObject {
		before = was.Object()
	}
	record := connectors.Record{Names: make([]string, 0, dict.Len()), Values: make([]connectors.Value, 0, dict.Len())}
	for key, item := range dict.Entries() {
		name, ok := key.(starlark.String)
		if !ok || !utf8.ValidString(string(name)) {
			return was, fmt.Errorf("the key %v is not text; convert it with str()", key)
		}
		var old connectors.Value
		if i := len(record.Names); i < len(before.Names) && before.Names[i] == string(name) {
			old = before.Values[i]
		} else {
			old = before.Get(string(name))
		}
		v, err := toValue(item, old, depth)
		if errors.Is(err, errTooDeep) && depth > 1 {
			return was, err
		} else if err != nil {
			return was, fmt.Errorf("field %s: %w", name, err)
		}
		record.Names, record.Values = append(record.Names, string(name)), append(record.Values, v)
	}
	if slices.Equal(record.Names, before.Names) {
		record.Names = before.Names
	}
	return connectors.Object(record), nil
}

func toArray(items starlark.Indexable, was connectors.Value, depth int) (connectors.Value, error) {
	elements := make([]connectors.Value, items.Len())
	if was.Kind() == connectors.KindArray {
		copy(elements, was.Array())
	}
	for i := range elements {
		var err error
		if elements[i], err = toValue(items.Index(i), elements[i], depth); err != nil {
			return was, err
		}
	}
	return connectors.Array(elements), nil
}

// Spell is the expression for a decimal, a date, a timedelta or a timezone.
func Spell(v starlark.Value) (expression string, ok bool) {
	switch v := v.(type) {
	case Decimal:
		return fmt.Sprintf("Decimal(%q)", v), true
	case timeDelta:
		return fmt.Sprintf("timedelta(days=%d, microseconds=%d)", v.days(), v.rest()), true
	case timeZone:
		_, offset := time.Unix(0, 0).In(v.Location).Zone()
		return fmt.Sprintf("timezone(timedelta(seconds=%d))", offset), true
	case DateTime:
		if v.isDate() {
			return fmt.Sprintf("date(%d, %d, %d)", v.time().Year(), v.time().Month(), v.time().Day()), true
		}
		if !v.floating {
			v = dateTimeAt(v.time(), v.time().Location())
		}
		return fmt.Sprintf("datetime.fromisoformat(%q)", v), true
	default:
		return "", false
	}
}
