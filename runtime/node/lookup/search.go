package lookup

import (
	"context"
	"maps"
	"slices"

	"tap/connectors"
	"tap/runtime/node"
)

// Search is a condition that every child row which a parent embeds meets. No row equals two of its values.
type Search struct {
	connectors.Condition
	// Spell gives the condition's Where for some of its values. It is nil if they are not folded.
	Spell func([]connectors.Value) string
}

// Searches says which rows of the first lookup's table some parents may embed, so that
// a preview need read only those. It has a search for each field of the relation that the
// table's source can be asked about. mayMatch is false if no row can match at all.
func (j *Join) Searches(ctx context.Context, parents []connectors.Record) (searches []Search, mayMatch bool, err error) {
	l := j.children[0].Lookup
	j.forms.trim()
	find := l.matcher(&j.forms, func(string) []connectors.Value {
		mayMatch = true
		return nil
	})
	_, err = j.folding(ctx, func() error {
		misses := j.forms.misses
		for _, parent := range parents {
			_, _ = l.embed(parent, l.path, l.parentPaths, make(connectors.Key, len(l.parentPaths)), find) // Apply gives the error
		}
		if j.forms.misses != misses {
			return errUnfolded
		}
		return nil
	}, func() {})
	if err != nil || !mayMatch {
		return nil, false, err
	}
	return l.searches(&j.forms, parents), true, nil
}

func (l Lookup) searches(forms *forms, parents []connectors.Record) (searches []Search) {
	for i, field := range l.childPaths {
		search, comparison := Search{Condition: connectors.Condition{Field: field}}, l.comparisons[i]
		if comparison.Name != "" {
			search.Spell = comparison.Where
			if search.Spell == nil {
				continue
			}
		}
		values := map[string]connectors.Value{}
		add := func(v connectors.Value) {
			key, ok := connectors.Key{v}, true
			if search.Spell != nil {
				key, ok = forms.fold(l.parentFolders[i:i+1], key)
			}
			if ok {
				values[key.ID()] = v
			}
		}
		for _, parent := range parents {
			visit(connectors.Object(parent), l.parentPaths[i], func(v connectors.Value) {
				add(v)
				if other, ok := otherSpelling(v, l.holdsIDs[i]); ok {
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
