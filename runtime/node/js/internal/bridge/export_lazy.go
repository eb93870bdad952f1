package bridge

import (
	"slices"
	"strconv"

	"tap/connectors"
)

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
