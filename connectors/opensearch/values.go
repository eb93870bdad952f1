package opensearch

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"tap/connectors"
)

// growingMapping is that of an index for rows with no schema, whose fields are mapped ahead of their first
// values. A script may give a column another type, and the server by itself would map no array as nested.
type growingMapping struct {
	sync.Mutex
	known mapping
}

// mapValues maps the fields that the writes are the first to have.
func (t *target) mapValues(ctx context.Context, writes []connectors.Write) error {
	if t.growing == nil {
		return nil
	}
	documents := make([]connectors.Value, len(writes))
	for i := range writes {
		documents[i] = connectors.Object(t.document(writes[i].Row))
	}
	t.growing.Lock()
	defer t.growing.Unlock()
	lacking := func() properties {
		known := &t.growing.known.property
		return known.lacking(new(mapper).mapObjects(documents, t.spec.Table.Columns, known, !t.spec.Typed))
	}
	if len(lacking()) == 0 {
		return nil
	}
	ix, err := t.current(ctx, t.spec.Table.Name)
	if err != nil {
		return err
	}
	t.growing.known = ix.mapping
	if lacks := lacking(); len(lacks) > 0 {
		err = t.putMapping(ctx, t.alias, lacks)
	}
	// The server then refuses only the documents at fault, as those past its limit of fields.
	if statusOf(err) == http.StatusBadRequest {
		return nil
	}
	return t.explainMissing(ctx, err)
}

// mapObjects maps those fields of some objects that known, which may be nil, can still be given.
func (m *mapper) mapObjects(objects []connectors.Value, planned []connectors.Column, known *property, sampled bool) properties {
	values := map[string][]connectors.Value{}
	for _, v := range objects {
		fields := v.Object()
		for i, name := range fields.Names {
			if there := known.at(name); !fields.Values[i].IsNull() && (there == nil || there.holdsFields()) {
				values[name] = append(values[name], fields.Values[i])
			}
		}
	}
	all := properties{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var column connectors.Column
		if i := connectors.ColumnIndex(planned, name); i >= 0 {
			column = planned[i]
		}
		m.add(all, name, m.mapField(values[name], column, known.at(name), sampled))
	}
	return all
}

// mapField keeps the planned type if the values have it. It is nil if they have no one type.
func (m *mapper) mapField(values []connectors.Value, planned connectors.Column, known *property, sampled bool) *property {
	isAny := planned.Kind == connectors.KindAny
	if isAny && known == nil && !isUntyped(planned, true) {
		return m.mapColumn(planned, sampled)
	}
	elements := appendElements(nil, values)
	var inference connectors.Inference
	for _, v := range elements {
		inference.Add(v)
	}
	switch seen := inference.Column(""); {
	case seen.Kind == connectors.KindObject:
		p := &property{Type: "object", Properties: m.mapObjects(elements, planned.Fields, known, sampled || planned.Open)}
		if slices.ContainsFunc(values, func(v connectors.Value) bool { return v.Kind() == connectors.KindArray }) {
			p.Type = "nested"
		}
		return p
	case isAny, len(elements) == 0, slices.ContainsFunc(elements, func(v connectors.Value) bool { return !planned.Suits(v) }):
		return m.mapColumn(seen, true)
	default:
		return m.mapColumn(planned, sampled)
	}
}

// appendElements opens arrays and skips nulls, as the server does.
func appendElements(elements, values []connectors.Value) []connectors.Value {
	for _, v := range values {
		if v.Kind() == connectors.KindArray {
			elements = appendElements(elements, v.Array())
		} else if !v.IsNull() {
			elements = append(elements, v)
		}
	}
	return elements
}

// at gives the field with a dotted name, or nil.
func (p *property) at(name string) *property {
	for part := range strings.SplitSeq(name, ".") {
		if p == nil {
			break
		}
		p = p.Properties[part]
	}
	return p
}
