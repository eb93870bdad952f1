package bridge

import (
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strconv"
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

// container exports an object that holds other values.
func (e *exporter) container(object *goja.Object, place field) (connectors.Value, error) {
	if lazy, ok := handlerOf[*lazyObject](object); ok {
		record, changed, err := e.lazyRecord(lazy)
		if changed || lazy.whole.IsNull() {
			return connectors.Object(record), err
		}
		return lazy.whole, err
	}
	if lazy, ok := handlerOf[*lazyArray](object); ok {
		return e.lazyArray(lazy)
	}
	switch class := classOf(object); class {
	case "Object":
		return e.record(object.Keys(), object.Get, place)
	case "Array":
		return e.array(object, place)
	case "Set":
		return e.array(e.bridge.arrayFrom(object), place)
	case "Map":
		return e.entries(object, place)
	case "Uint8Array", "ArrayBuffer":
		var data []byte
		err := e.bridge.VM.ExportTo(object, &data)
		return connectors.Bytes(data), err
	default:
		return connectors.Null(), unstorable(class)
	}
}

func classOf(object *goja.Object) string {
	if _, ok := handlerOf[goja.Proxy](object); ok {
		return "Proxy"
	}
	if tag := object.GetSymbol(goja.SymToStringTag); tag != nil && goja.IsString(tag) {
		return tag.String()
	}
	return object.ClassName()
}

func (b *Bridge) arrayFrom(iterable *goja.Object) *goja.Object {
	return b.Call(b.builtins.Get("Array").ToObject(b.VM).Get("from"), iterable).ToObject(b.VM)
}

// entries exports a Map, with its keys as text.
func (e *exporter) entries(object *goja.Object, place field) (connectors.Value, error) {
	fields := &lazyObject{bridge: e.bridge}
	e.bridge.VM.ForOf(object, func(entry goja.Value) bool {
		pair := entry.ToObject(e.bridge.VM)
		return fields.Set(pair.GetIdx(0).String(), pair.GetIdx(1))
	})
	return e.record(fields.Keys(), fields.Get, place)
}

// record exports an object that the script made.
func (e *exporter) record(names []string, get func(string) goja.Value, place field) (connectors.Value, error) {
	if err := e.count(int64(len(names))); err != nil {
		return connectors.Null(), err
	}
	before := lazyObject{columns: place.columns()}
	if place.value.Kind() == connectors.KindObject {
		before.source = place.value.Object()
	}
	values := make([]connectors.Value, len(names))
	for i, name := range names {
		var was field
		if position := before.find(name); position >= 0 {
			was = before.field(position)
		}
		var err error
		if values[i], err = e.export(get(name), was); err != nil {
			return connectors.Null(), inField(name, err)
		}
	}
	return connectors.Object(connectors.Record{Names: e.bridge.share(names), Values: values}), nil
}

func (e *exporter) array(array *goja.Object, place field) (connectors.Value, error) {
	length, err := e.lengthOf(array)
	if err != nil {
		return connectors.Null(), err
	}
	elements := make([]connectors.Value, length)
	for i := range elements {
		if elements[i], err = e.export(array.GetIdx(int64(i)), place.element(i)); err != nil {
			return connectors.Null(), inField(strconv.Itoa(i), err)
		}
	}
	return connectors.Array(elements), nil
}

// share returns a list equal to names that other rows have too, and does not keep names itself.
func (b *Bridge) share(names []string) []string { return b.names.Get(names, slices.Clip[[]string]) }

// usualFields sizes scratch space so that it stays on the stack.
const usualFields = 32

// lazyRecord exports a view, which is its source itself unless something changed.
func (e *exporter) lazyRecord(o *lazyObject) (record connectors.Record, changed bool, err error) {
	if err := e.checkMoved(o.source.Values, o.depth); err != nil || o.cells == nil {
		return o.source, false, err
	}
	if err := e.count(int64(o.len())); err != nil {
		return o.source, false, err
	}
	// A getter may change the view while it is read, so names and values come from one state of it.
	names := o.appendKeys(make([]string, 0, usualFields))
	cells := append(make([]cell, 0, usualFields), o.cells...)
	sameNames := len(o.added) == 0 && len(names) == len(cells)
	var values []connectors.Value // nil while the result is a prefix of the source
	for i, c := range cells {
		v, err := e.cell(o, i, c)
		if err != nil {
			return o.source, false, inField(o.name(i), err)
		}
		if values == nil && (c.deleted || i >= len(o.source.Values) || v != o.source.Values[i]) {
			values = append(make([]connectors.Value, 0, len(names)), o.source.Values[:i]...)
		}
		if values != nil && !c.deleted {
			values = append(values, v)
		}
	}
	switch {
	case values == nil:
		return o.source, false, nil
	case sameNames:
		return connectors.Record{Names: o.source.Names, Values: values}, true, nil
	default:
		return connectors.Record{Names: e.bridge.share(names), Values: values}, true, nil
	}
}

func (e *exporter) cell(o *lazyObject, i int, c cell) (connectors.Value, error) {
	switch {
	case c.deleted:
		return connectors.Null(), nil
	case c.js == nil:
		return o.source.Values[i], nil
	}
	place := o.field(i)
	v, err := e.export(c.js, place)
	if v != place.value && v.Kind().IsNumber() {
		// Even a number moved from elsewhere takes the type of the field that it overwrites.
		v = fitExact(v, place.example())
	}
	return v, err
}

func (e *exporter) lazyArray(a *lazyArray) (connectors.Value, error) {
	if err := e.checkMoved(a.elements(), a.depth); err != nil || a.cells == nil {
		return a.source.value, err
	}
	if err := e.count(int64(a.length)); err != nil {
		return a.source.value, err
	}
	elements := make([]connectors.Value, a.length)
	for i, js := range a.cells {
		if js == nil {
			elements[i] = a.elements()[i]
			continue
		}
		var err error
		if elements[i], err = e.export(js, a.source.element(i)); err != nil {
			return a.source.value, inField(strconv.Itoa(i), err)
		}
	}
	if slices.Equal(elements, a.elements()) {
		return a.source.value, nil
	}
	return connectors.Array(elements), nil
}

// checkMoved applies the limit on nesting to the contents of a view that now
// lies deeper than where it was read.
func (e *exporter) checkMoved(contents []connectors.Value, depthWhenRead int) error {
	if len(e.open) > depthWhenRead+1 && len(e.open)+nesting(contents) > connectors.MaxDepth {
		return errTooDeep
	}
	return nil
}

func nesting(values []connectors.Value) int {
	deepest := 0
	for _, v := range values {
		switch v.Kind() {
		case connectors.KindObject:
			deepest = max(deepest, 1+nesting(v.Object().Values))
		case connectors.KindArray:
			deepest = max(deepest, 1+nesting(v.Array()))
		default:
		}
	}
	return deepest
}
