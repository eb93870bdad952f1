package unwind

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
)

// unwinder makes the rows, for one goroutine.
type unwinder struct {
	spec    graph.Unwind
	absent  connectors.Record
	parents node.ShapeCache[*parentShape]
	indexed node.ShapeCache[newNames]
}

// parentShape is the fields of the object that holds the array.
type parentShape struct {
	names    []string
	elements node.ShapeCache[newNames]
}

// newNames is the names of a result, unless two of them clash.
type newNames struct {
	names []string
	clash error
}

func (u *unwinder) unwind(_ context.Context, event *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
	elements, err := u.elements(row, u.spec.Path)
	if err != nil {
		return out, err
	}
	if len(elements) == 0 && u.spec.KeepNull {
		result, err := u.result(row, connectors.Null(), connectors.Null())
		if err != nil {
			return out, err
		}
		event.Placeholder = true
		return append(out, result), nil
	}
	start := len(out)
	for i, element := range elements {
		result, err := u.result(row, element, connectors.Int(int64(i)))
		if err != nil {
			return out[:start], fmt.Errorf("element %d of %q: %w", i, u.spec.Path, err)
		}
		out = append(out, result)
	}
	return out, nil
}

// elements reads the array. A null or missing one has none.
func (u *unwinder) elements(parent connectors.Record, path string) ([]connectors.Value, error) {
	name, rest := node.Cut(parent.Names, path)
	switch v := parent.Get(name); {
	case v.Kind() == connectors.KindArray && rest == "":
		return v.Array(), nil
	case v.Kind() == connectors.KindArray:
		return nil, errWithinArray(u.spec.Path, name)
	case !v.IsNull() && rest == "":
		return nil, errNotArray(u.spec.Path, v.Kind())
	case v.Kind() == connectors.KindObject:
		return u.elements(v.Object(), rest)
	default:
		return nil, nil
	}
}

func (u *unwinder) result(row connectors.Record, element, index connectors.Value) (connectors.Record, error) {
	row, err := u.place(row, u.spec.Path, element)
	if err != nil || u.spec.IndexName == "" {
		return row, err
	}
	indexed := u.indexed.Get(row.Names, u.withIndex)
	return connectors.Record{Names: indexed.names, Values: append(row.Values, index)}, indexed.clash
}

func (u *unwinder) withIndex(names []string) newNames {
	if slices.Contains(names, u.spec.IndexName) {
		return newNames{clash: errIndexClash(u.spec.IndexName)}
	}
	return newNames{names: slices.Clip(append(names, u.spec.IndexName))}
}

// place puts an element where its array was. The result's values may be appended to.
func (u *unwinder) place(parent connectors.Record, path string, element connectors.Value) (connectors.Record, error) {
	name, rest := node.Cut(parent.Names, path)
	at := parent.Index(name)
	switch {
	case at < 0 || rest != "" && parent.Values[at].Kind() != connectors.KindObject:
		return connectors.Record{Names: parent.Names, Values: slices.Clip(parent.Values)}, nil
	case rest != "":
		inner, err := u.place(parent.Values[at].Object(), rest, element)
		return connectors.Record{Names: parent.Names, Values: splice(parent.Values, at, connectors.Object(inner))}, err
	case u.spec.Objects:
		return u.spread(parent, at, element)
	default:
		return connectors.Record{Names: parent.Names, Values: splice(parent.Values, at, element)}, nil
	}
}

func (u *unwinder) spread(parent connectors.Record, at int, element connectors.Value) (connectors.Record, error) {
	fields := u.absent
	if element.Kind() == connectors.KindObject {
		fields = element.Object()
	} else if !element.IsNull() {
		return parent, connectors.WithRemedy(fmt.Errorf("it is of type %s, not an object", element.Kind()),
			`use array_elem="BASIC" to keep each element whole`)
	}
	shape := u.parents.Get(parent.Names, func(names []string) *parentShape { return &parentShape{names: names} })
	spread := shape.elements.Get(fields.Names, func(names []string) newNames { return u.spreadNames(shape.names, at, names) })
	return connectors.Record{Names: spread.names, Values: splice(parent.Values, at, fields.Values...)}, spread.clash
}

func (u *unwinder) spreadNames(parent []string, at int, fields []string) newNames {
	joined := make([]string, len(fields))
	for i, field := range fields {
		joined[i] = parent[at] + u.spec.Joiner + field
		if twin := slices.Index(parent, joined[i]); twin >= 0 && twin != at {
			return newNames{clash: errSpreadClash(joined[i])}
		}
	}
	return newNames{names: slices.Clip(splice(parent, at, joined...))}
}

// splice copies list with one item replaced, and leaves room for the index.
func splice[T any](list []T, at int, items ...T) []T {
	spliced := make([]T, 0, len(list)+len(items))
	return append(append(append(spliced, list[:at]...), items...), list[at+1:]...)
}
