package lookup

import (
	"errors"
	"slices"

	"tap/connectors"
	"tap/runtime/node"
)

// errUnmatched means that a required lookup drops a record.
var errUnmatched = errors.New("no match")

// embedder puts one lookup's matches into rows. One goroutine uses it.
type embedder struct {
	matcher
	// shapes lets the results share their names.
	shapes node.ShapeCache[[]string]
	// These are buffers. paths is a stack, with the parent's paths at each level of the walk.
	key          connectors.Key
	paths, names []string
}

func newEmbedder(m matcher) *embedder {
	return &embedder{matcher: m, key: make(connectors.Key, len(m.parentPaths))}
}

// owned copies a record's values, with room for more. Only such a record is changed in place.
func owned(record connectors.Record, room int) connectors.Record {
	record.Values = append(make([]connectors.Value, 0, len(record.Values)+room), record.Values...)
	return record
}

// embedEach replaces [owned] rows by those with their matches, without any that a required lookup drops.
func (e *embedder) embedEach(rows []node.Row) (_ []node.Row, err error) {
	kept := rows[:0]
	for _, row := range rows {
		e.paths = e.paths[:0]
		row.Record, err = e.embed(row.Record, e.path, e.parentPaths)
		if err == nil {
			kept = append(kept, row)
		} else if !errors.Is(err, errUnmatched) {
			return rows, err
		}
	}
	return kept, nil
}

// embed walks down path in an [owned] record, and puts the matches at its end. Each part of the join
// key is read at the level where its path leaves that walk: above has what is left of the unread
// ones, and e.key the values of the others. It may return [errUnmatched].
func (e *embedder) embed(record connectors.Record, path string, above []string) (connectors.Record, error) {
	name, rest := node.Cut(record.Names, path)
	e.paths = append(e.paths, above...)
	paths, unread := e.paths[len(e.paths)-len(above):], false
	for i, parentPath := range paths {
		if parentPath == "" {
			continue
		}
		if tail, ok := descend(record.Names, parentPath, name, rest); ok {
			paths[i], unread = tail, true
			continue
		}
		var single bool
		e.key[i], single = node.GetSingle(record, parentPath)
		if !single {
			return record, errCrossesArray(e.parentPaths[i])
		}
		paths[i] = ""
	}
	if rest == "" {
		return e.attach(record, name, e.match(e.key).rows)
	}
	container := record.Get(name)
	switch kind := container.Kind(); {
	case kind == connectors.KindNull && (unread || record.Index(name) >= 0):
		if e.required && (unread || len(e.match(e.key).rows) == 0) {
			return record, errUnmatched
		}
		return record, nil
	case kind == connectors.KindNull:
		container = connectors.Object(connectors.Record{})
	case kind != connectors.KindObject && kind != connectors.KindArray:
		return record, errNotContainer(name, kind)
	}
	container, err := e.embedInside(container, rest, paths)
	if err != nil {
		return record, err
	}
	return e.set(record, name, container), nil
}

// embedInside is embed for an object, or for each one in an array at any depth. For
// a required lookup an array keeps only the elements that match.
func (e *embedder) embedInside(v connectors.Value, path string, paths []string) (connectors.Value, error) {
	switch {
	case v.Kind() == connectors.KindObject:
		depth := len(e.paths)
		record, err := e.embed(owned(v.Object(), 1), path, paths)
		e.paths = e.paths[:depth]
		return connectors.Object(record), err
	case v.Kind() != connectors.KindArray && e.required:
		return v, errUnmatched
	case v.Kind() != connectors.KindArray:
		return v, nil
	}
	kept := make([]connectors.Value, 0, len(v.Array()))
	for _, element := range v.Array() {
		joined, err := e.embedInside(element, path, paths)
		if err == nil {
			kept = append(kept, joined)
		} else if !errors.Is(err, errUnmatched) {
			return v, err
		}
	}
	return connectors.Array(kept), nil
}

func (e *embedder) attach(record connectors.Record, name string, matches []connectors.Value) (connectors.Record, error) {
	switch {
	case e.required && len(matches) == 0:
		return record, errUnmatched
	case e.array:
		return e.set(record, name, connectors.Array(matches)), nil
	case e.path == "" && len(matches) == 0:
		return e.flatten(record, e.blank)
	case e.path == "":
		return e.flatten(record, matches[0].Object())
	case len(matches) == 0:
		return e.set(record, name, connectors.Null()), nil
	default:
		return e.set(record, name, matches[0]), nil
	}
}

// set is [connectors.Record.With] for an [owned] record.
func (e *embedder) set(record connectors.Record, name string, v connectors.Value) connectors.Record {
	if i := record.Index(name); i >= 0 {
		record.Values[i] = v
		return record
	}
	e.names = append(append(e.names[:0], record.Names...), name)
	return connectors.Record{Names: e.sharedNames(), Values: append(record.Values, v)}
}

func (e *embedder) sharedNames() []string {
	return e.shapes.Get(e.names, func(names []string) []string { return names })
}

// flatten adds the child's fields that the parent does not have itself. It
// rejects a row that would lose a value under a name which no schema showed.
func (e *embedder) flatten(parent, child connectors.Record) (connectors.Record, error) {
	values := parent.Values
	e.names = append(e.names[:0], parent.Names...)
	for i, name := range child.Names {
		switch own, v := parent.Index(name), child.Values[i]; {
		case own < 0:
			e.names, values = append(e.names, name), append(values, v)
		case !v.IsNull() && !v.Equal(parent.Values[own]) && !slices.Contains(e.childPaths, name):
			return parent, errShadowed("its match", name)
		}
	}
	return connectors.Record{Names: e.sharedNames(), Values: values}, nil
}
