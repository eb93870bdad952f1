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
	l := &j.children[0].Lookup
	forms := &formsUser{forms: &j.forms}
	e := newEmbedder(matcher{l, forms, func(connectors.Key) matches {
		mayMatch = true
		return matches{}
	}})
	err = j.untilFolded(ctx, func(bool) {
		for _, parent := range parents {
			_, _ = e.embedEach([]node.Row{{Record: owned(parent, 1)}}) // Apply gives the error
		}
	})
	if err != nil || !mayMatch {
		return nil, false, err
	}
	return l.searches(forms, parents), true, nil
}

func (l *Lookup) searches(forms *formsUser, parents []connectors.Record) (searches []Search) {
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
			visit(connectors.Object(parent), l.parentPaths[i], l.arrays[i], func(v connectors.Value) {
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

// visit finds the values to look up at a path, through objects and arrays. It skips nulls.
func visit(v connectors.Value, path string, meaning arrayMeaning, found func(connectors.Value)) {
	switch {
	case v.IsNull():
	case v.Kind() == connectors.KindArray && (path != "" || meaning != arrayIsValue):
		if path == "" && meaning == arrayIsEither {
			found(v)
		}
		for _, element := range v.Array() {
			visit(element, path, meaning, found)
		}
	case path == "":
		found(v)
	case v.Kind() == connectors.KindObject:
		name, rest := node.Cut(v.Object().Names, path)
		visit(v.Object().Get(name), rest, meaning, found)
	}
}
