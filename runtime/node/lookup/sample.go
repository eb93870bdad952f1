package lookup

import (
	"maps"
	"slices"

	"tap/connectors"
	"tap/runtime/node"
)

// Sample runs a lookup for a few parents, in memory. It is given child rows,
// and keeps only those that the parents embed.
type Sample struct {
	lookup  Lookup
	parents []connectors.Record
	// matches has an entry for each join key that a parent looks for, which holds
	// the embedded fields by child id.
	matches map[string]map[string]connectors.Value
}

// Sample starts with no child rows.
func (l Lookup) Sample(parents []connectors.Record) *Sample {
	s := &Sample{lookup: l, parents: parents, matches: map[string]map[string]connectors.Value{}}
	for _, parent := range parents {
		_, _ = s.embedWith(parent, func(joinKey string) []connectors.Value { // Embed gives the error
			s.matches[joinKey] = map[string]connectors.Value{}
			return nil
		})
	}
	return s
}

// Conditions has one for each field of the relation, and every child row that
// a parent embeds meets them all. It is empty if no parent can match.
func (s *Sample) Conditions() []connectors.Condition {
	if len(s.matches) == 0 {
		return nil
	}
	conditions := make([]connectors.Condition, len(s.lookup.childPaths))
	for i, field := range s.lookup.childPaths {
		values := map[string]connectors.Value{}
		add := func(v connectors.Value) { values[connectors.Key{v}.ID()] = v }
		for _, parent := range s.parents {
			visit(connectors.Object(parent), s.lookup.parentPaths[i], func(v connectors.Value) {
				add(v)
				if other, ok := otherSpelling(v, s.lookup.holdsIDs[i]); ok {
					add(other)
				}
			})
		}
		conditions[i].Field = field
		for _, id := range slices.Sorted(maps.Keys(values)) {
			conditions[i].Values = append(conditions[i].Values, values[id])
		}
	}
	return conditions
}

// visit finds the values at a path, through objects and arrays. It skips nulls.
func visit(v connectors.Value, path string, found func(connectors.Value)) {
	switch {
	case v.IsNull():
	case path == "":
		found(v)
	case v.Kind() == connectors.KindObject:
		name, rest := node.Cut(v.Object().Names, path)
		visit(v.Object().Get(name), rest, found)
	case v.Kind() == connectors.KindArray:
		for _, element := range v.Array() {
			visit(element, path, found)
		}
	}
}

// Put offers a child row. Matches are embedded in the order of their ids.
func (s *Sample) Put(id string, row connectors.Record) error {
	joinKey, embedded, err := s.lookup.childEntry(row)
	if group, wanted := s.matches[joinKey]; wanted {
		group[id] = connectors.Object(embedded)
	}
	return err
}

// Embed gives one of the parents with its matches.
func (s *Sample) Embed(parent connectors.Record) (connectors.Record, error) {
	return s.embedWith(parent, func(joinKey string) (matches []connectors.Value) {
		for _, id := range slices.Sorted(maps.Keys(s.matches[joinKey])) {
			matches = append(matches, s.matches[joinKey][id])
		}
		return matches
	})
}

func (s *Sample) embedWith(parent connectors.Record, find finder) (connectors.Record, error) {
	l := s.lookup
	return l.embed(parent, l.path, l.parentPaths, make(connectors.Key, len(l.parentPaths)), find)
}
