package node

import (
	"slices"
	"strings"

	"tap/connectors"
)

// Cut splits a dotted path after its first field. A name may itself hold dots,
// so the longest of names that starts the path wins.
func Cut(names []string, path string) (name, rest string) {
	for name = path; ; {
		dot := strings.LastIndexByte(name, '.')
		if dot < 0 || slices.Contains(names, name) {
			return name, path[min(len(name)+1, len(path)):]
		}
		name = name[:dot]
	}
}

// Get reads the value at a dotted path through objects. A missing one is null.
func Get(record connectors.Record, path string) connectors.Value {
	name, rest := Cut(record.Names, path)
	v := record.Get(name)
	switch {
	case rest == "":
		return v
	case v.Kind() == connectors.KindObject:
		return Get(v.Object(), rest)
	default:
		return connectors.Null()
	}
}

// MapObjects applies change to v if it is an object, or to each object in it if
// it is an array, at any depth of arrays. Other values stay as they are.
func MapObjects(v connectors.Value, change func(connectors.Record) (connectors.Record, error)) (connectors.Value, error) {
	switch v.Kind() {
	case connectors.KindObject:
		changed, err := change(v.Object())
		return connectors.Object(changed), err
	case connectors.KindArray:
		elements := make([]connectors.Value, len(v.Array()))
		for i, element := range v.Array() {
			var err error
			if elements[i], err = MapObjects(element, change); err != nil {
				return v, err
			}
		}
		return connectors.Array(elements), nil
	default:
		return v, nil
	}
}
