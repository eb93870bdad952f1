package lookup

import (
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/node"
)

// finder gives the child rows under a join key, as objects in key order.
type finder func(joinKey string) []connectors.Value

// matcher gives those that match a parent's values, which are not yet folded.
type matcher func(key connectors.Key) []connectors.Value

func (l Lookup) matcher(forms *forms, find finder) matcher {
	return func(key connectors.Key) []connectors.Value {
		if folded, ok := forms.fold(l.parentFolders, key); ok {
			return l.match(folded, 0, find)
		}
		return nil
	}
}

// embed walks down path and puts the matches at its end. Each part of the join
// key is read at the level where its path leaves that walk: paths has what is
// left of the unread ones, and key the values of the others.
func (l Lookup) embed(record connectors.Record, path string, paths []string, key connectors.Key, find matcher) (connectors.Record, error) {
	name, rest := node.Cut(record.Names, path)
	paths, key = slices.Clone(paths), slices.Clone(key)
	unread := false
	for i, parentPath := range paths {
		if parentPath == "" {
			continue
		}
		if tail, ok := descend(record.Names, parentPath, name, rest); ok {
			paths[i], unread = tail, true
			continue
		}
		var single bool
		if key[i], single = singleValue(record, parentPath); !single {
			return record, errCrossesArray(l.parentPaths[i])
		}
		paths[i] = ""
	}
	if rest == "" {
		return l.attach(record, name, find(key))
	}
	container := record.Get(name)
	switch kind := container.Kind(); {
	case kind == connectors.KindNull && (unread || record.Index(name) >= 0):
		return record, nil
	case kind == connectors.KindNull:
		container = connectors.Object(connectors.Record{})
	case kind != connectors.KindObject && kind != connectors.KindArray:
		return record, errNotContainer(name, kind)
	}
	container, err := node.MapObjects(container, func(inner connectors.Record) (connectors.Record, error) {
		return l.embed(inner, rest, paths, key, find)
	})
	return record.With(name, container), err
}

// singleValue is [node.Get], but returns false for a path through an array.
func singleValue(record connectors.Record, path string) (connectors.Value, bool) {
	name, rest := node.Cut(record.Names, path)
	switch v := record.Get(name); {
	case rest == "":
		return v, true
	case v.Kind() == connectors.KindObject:
		return singleValue(v.Object(), rest)
	default:
		return connectors.Null(), v.Kind() != connectors.KindArray
	}
}

func (l Lookup) attach(record connectors.Record, name string, matches []connectors.Value) (connectors.Record, error) {
	switch {
	case l.array:
		return record.With(name, connectors.Array(matches)), nil
	case l.path == "" && len(matches) == 0:
		return l.flatten(record, l.blank)
	case l.path == "":
		return l.flatten(record, matches[0].Object())
	case len(matches) == 0:
		return record.With(name, connectors.Null()), nil
	default:
		return record.With(name, matches[0]), nil
	}
}

// flatten adds the child's fields that the parent does not have itself. It
// rejects a row that would lose a value under a name which no schema showed.
func (l Lookup) flatten(parent, child connectors.Record) (connectors.Record, error) {
	merged := connectors.Record{Names: slices.Clip(parent.Names), Values: slices.Clip(parent.Values)}
	for i, name := range child.Names {
		switch own, v := parent.Index(name), child.Values[i]; {
		case own < 0:
			merged.Names, merged.Values = append(merged.Names, name), append(merged.Values, v)
		case !v.IsNull() && !v.Equal(parent.Values[own]) && !slices.Contains(l.childPaths, name):
			return parent, errShadowed("its match", name)
		}
	}
	return merged, nil
}

// childEntry gives a child row's join key, which is empty if it matches nothing,
// and the part of the row that is embedded.
func (l Lookup) childEntry(forms *forms, row connectors.Record) (joinKey string, embedded connectors.Record, err error) {
	key := make(connectors.Key, len(l.childPaths))
	for i, path := range l.childPaths {
		var single bool
		if key[i], single = singleValue(row, path); !single {
			return "", row, connectors.WithRemedy(fmt.Errorf("%s is inside an array, so it has many values", path), "join on a field that each child has once")
		}
	}
	misses := forms.misses
	key, matches := forms.fold(l.childFolders, key)
	if forms.misses != misses {
		return "", row, errUnfolded
	} else if !matches {
		return "", row, nil
	}
	if len(l.includes) > 0 {
		row = connectors.Record{Names: l.includes, Values: row.Key(l.includes)}
	}
	return key.ID(), row, nil
}
