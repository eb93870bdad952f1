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
	forms   *Forms
	parents []connectors.Record
	// matches has an entry for each join key that a parent looks for, which holds
	// the embedded fields by child id.
	matches map[string]map[string]connectors.Value
}

// Sample starts with no child rows. It may return [ErrUnfolded].
func (l Lookup) Sample(forms *Forms, parents []connectors.Record) (*Sample, error) {
	s := &Sample{lookup: l, forms: forms, parents: parents, matches: map[string]map[string]connectors.Value{}}
	misses := forms.misses
	for _, parent := range parents {
		_, _ = s.embedWith(parent, func(joinKey string) []connectors.Value { // Embed gives the error
			s.matches[joinKey] = map[string]connectors.Value{}
			return nil
		})
	}
	if forms.misses != misses {
		return nil, ErrUnfolded
	}
	return s, nil
}

// IsEmpty reports whether no parent can match.
func (s *Sample) IsEmpty() bool { return len(s.matches) == 0 }

// Search is a condition that every child row which a parent embeds meets. No row equals two of its values.
type Search struct {
	connectors.Condition
	// Spell gives the condition's Where for some of its values. It is nil if they are not folded.
	Spell func([]connectors.Value) string
}

// Searches has one for each field of the relation that the child's source can be asked about.
func (s *Sample) Searches() (searches []Search) {
	for i, field := range s.lookup.childPaths {
		search, comparison := Search{Condition: connectors.Condition{Field: field}}, s.lookup.comparisons[i]
		if comparison.Name != "" {
			if search.Spell = comparison.Where; search.Spell == nil {
				continue
			}
		}
		values := map[string]connectors.Value{}
		add := func(v connectors.Value) {
			key, ok := connectors.Key{v}, true
			if search.Spell != nil {
				key, ok = s.forms.fold(s.lookup.parentFolders[i:i+1], key)
			}
			if ok {
				values[key.ID()] = v
			}
		}
		for _, parent := range s.parents {
			visit(connectors.Object(parent), s.lookup.parentPaths[i], func(v connectors.Value) {
				add(v)
				if other, ok := otherSpelling(v, s.lookup.holdsIDs[i]); ok {
					add(other)
				}
			})
		}
		for _, id := range slices.Sorted(maps.Keys(values)) {
			search.Values = append(search.Values, values[id])
		}
		searches = append(searches, search)
	}
	return searches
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

// Put offers a child row. Matches are embedded in the order of their ids. It may return [ErrUnfolded].
func (s *Sample) Put(id string, row connectors.Record) error {
	joinKey, embedded, err := s.lookup.childEntry(s.forms, row)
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
	return l.embed(parent, l.path, l.parentPaths, make(connectors.Key, len(l.parentPaths)), l.matcher(s.forms, find))
}
