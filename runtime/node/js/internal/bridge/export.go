package bridge

import (
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/dop251/goja"

	"tap/connectors"
)

// maxValues bounds the values that a script may build into one result.
const maxValues = 4_000_000

var errTooDeep = fmt.Errorf("objects and arrays are nested more than %d levels deep", connectors.MaxDepth)

// exporter turns one result into values.
type exporter struct {
	bridge *Bridge
	open   []*goja.Object // the objects and arrays around the present value
	values int
}

// fieldError says where in a result the trouble lies.
type fieldError struct {
	path  []string // innermost first
	cause error
}

func (e *fieldError) Error() string {
	const mostShown = 8
	path := slices.Clone(e.path[max(0, len(e.path)-mostShown):])
	slices.Reverse(path)
	return fmt.Sprintf("field %q: %v", strings.Join(path, "."), e.cause)
}

func inField(name string, err error) error {
	var located *fieldError
	if !errors.As(err, &located) {
		located = &fieldError{cause: err}
	}
	located.path = append(located.path, name)
	return located
}

// Export gives the value of what a script made or read. Undefined is null.
func (b *Bridge) Export(js goja.Value) (connectors.Value, error) {
	e := exporter{bridge: b}
	return e.export(js, field{})
}

// ExportRows appends the rows in a script's result for the given row.
func (b *Bridge) ExportRows(out []connectors.Record, result goja.Value, row connectors.Record, columns []connectors.Column) ([]connectors.Record, error) {
	e := exporter{bridge: b}
	input := func() field { return field{connectors.Object(row), &connectors.Column{Fields: columns}} }
	object, _ := result.(*goja.Object)
	if object == nil || object.ClassName() != "Array" {
		return e.appendRow(out, result, input)
	}
	length, err := e.lengthOf(object)
	for i := 0; i < length && err == nil; i++ {
		if out, err = e.appendRow(out, object.GetIdx(int64(i)), input); err != nil {
			err = fmt.Errorf("element %d of the result: %w", i, err)
		}
	}
	return out, err
}

func (e *exporter) appendRow(out []connectors.Record, js goja.Value, input func() field) ([]connectors.Record, error) {
	if IsNothing(js) {
		return out, nil
	}
	if lazy, ok := handlerOf[*lazyObject](js); ok {
		e.open = append(e.open[:0], js.(*goja.Object))
		record, _, err := e.lazyRecord(lazy)
		e.open = e.open[:0]
		return append(out, record), err
	}
	v, err := e.export(js, input())
	if err != nil {
		return out, err
	}
	if v.Kind() != connectors.KindObject {
		return out, connectors.WithRemedy(fmt.Errorf("the script returned a value of type %s, which is not a row", v.Kind()),
			"return an object, an array of objects, or null to drop the row")
	}
	return append(out, v.Object()), nil
}

// IsNothing reports whether js is missing, undefined or null.
func IsNothing(js goja.Value) bool { return js == nil || goja.IsUndefined(js) || goja.IsNull(js) }

// handlerOf finds the Go side of a dynamic object, without the deep copy that
// Export makes of any other.
func handlerOf[T any](js goja.Value) (handler T, ok bool) {
	if js.ExportType() == reflect.TypeFor[T]() {
		handler, ok = js.Export().(T)
	}
	return handler, ok
}

func (e *exporter) export(js goja.Value, place field) (connectors.Value, error) {
	if IsNothing(js) {
		if place.value.IsJSONNull() {
			return place.value, nil
		}
		return connectors.Null(), nil
	}
	if object, ok := js.(*goja.Object); ok {
		return e.object(object, place)
	}
	if origin := e.bridge.origins.find(js); !origin.IsNull() {
		return origin, nil
	}
	switch {
	case goja.IsNumber(js):
		return fitNumber(js.ToFloat(), place.example()), nil
	case goja.IsString(js):
		if text := js.String(); place.value.Kind() != connectors.KindTime || place.value.Text() != text {
			return connectors.Text(text), nil
		}
		return place.value, nil
	case goja.IsBigInt(js):
		return fitExact(bigInteger(js.Export().(*big.Int)), place.example()), nil
	}
	if truth, ok := js.Export().(bool); ok {
		return connectors.Bool(truth), nil
	}
	return connectors.Null(), unstorable("Symbol")
}

func unstorable(what string) error {
	err := fmt.Errorf("a value of type %s cannot be stored", what)
	if what == "Promise" {
		return connectors.WithRemedy(err, "scripts and their helpers are synchronous, so leave out async and await")
	}
	return err
}

func (e *exporter) object(object *goja.Object, place field) (connectors.Value, error) {
	if object.ClassName() == "Date" {
		return e.date(object, place)
	}
	if handler, ok := handlerOf[opaque](object); ok {
		return handler.value, nil
	}
	if slices.Contains(e.open, object) {
		return connectors.Null(), errors.New("an object or array contains itself")
	}
	if len(e.open) >= connectors.MaxDepth {
		return connectors.Null(), errTooDeep
	}
	e.open = append(e.open, object)
	v, err := e.container(object, place)
	e.open = e.open[:len(e.open)-1]
	return v, err
}

func (e *exporter) date(object *goja.Object, place field) (connectors.Value, error) {
	t, ok := object.Export().(time.Time)
	if !ok {
		return connectors.Null(), errors.New("the date is invalid")
	}
	origin := e.bridge.origins.find(object)
	switch {
	case origin.IsNull():
		return fitDate(t, place.example()), nil
	case origin.Time().UnixMilli() == t.UnixMilli():
		return origin, nil
	default:
		return fitDate(t, origin), nil
	}
}

// count charges values against the limit of one result.
func (e *exporter) count(values int64) error {
	if values > int64(maxValues-e.values) {
		return fmt.Errorf("the result holds more than %d values", maxValues)
	}
	e.values += int(values)
	return nil
}

func (e *exporter) lengthOf(array *goja.Object) (int, error) {
	length := array.Get("length").ToInteger()
	return int(length), e.count(length)
}
