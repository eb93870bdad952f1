package bridge

import (
	"slices"
	"strconv"

	"github.com/dop251/goja"

	"tap/connectors"
)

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
