package lookup

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"tap/connectors"
)

// checkComparable reports two sides of a relation whose values are never equal.
func checkComparable(pair [2]string, left, right connectors.Column) error {
	switch parent, child := left.Kind, right.Kind; {
	case parent == child, parent == connectors.KindAny, child == connectors.KindAny,
		parent.IsNumber() && child.IsNumber(), parent.IsDate() && child.IsDate(),
		min(parent, child) == connectors.KindText && (max(parent, child) == connectors.KindTime || isID(left) || isID(right)):
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("%q is %s and %q is %s, so they never match", pair[0], typeName(left), pair[1], typeName(right)),
		"convert the parent's field first, with type_adjust")
}

func isUUID(c connectors.Column) bool {
	return c.Kind == connectors.KindBSON && c.Length == connectors.UUIDLength
}

func isID(c connectors.Column) bool { return isUUID(c) || c.Kind == connectors.KindObjectID }

func typeName(c connectors.Column) string {
	if isUUID(c) {
		return "uuid"
	}
	return c.Kind.String()
}

// arrayMeaning is what an array stands for in a parent's field of the relation.
type arrayMeaning int

const (
	// arrayIsValue compares it whole, with a child's field that holds arrays too.
	arrayIsValue arrayMeaning = iota
	// arrayIsIDs looks up each element.
	arrayIsIDs
	// arrayIsEither does that unless some child has the whole array.
	arrayIsEither
)

// meaningOfArrays goes by the child's field, whose kind is certain or a guess.
func meaningOfArrays(child connectors.Column, certain bool) arrayMeaning {
	switch {
	case child.Kind == connectors.KindArray, certain && child.Kind == connectors.KindAny:
		return arrayIsValue
	case certain:
		return arrayIsIDs
	default:
		return arrayIsEither
	}
}

// matches is some child rows as objects, in order. They may be shared, and so are never changed.
type matches struct {
	rows []connectors.Value
	// ranks sort as the rows do. Only a ranked lookup has them.
	ranks []string
}

// matcher finds the rows that a lookup embeds.
type matcher struct {
	*Lookup
	forms *formsUser
	// find gives the first rows under a folded key, up to the lookup's limit.
	find func(connectors.Key) matches
}

// match takes a parent's values, which are not yet folded.
func (m matcher) match(key connectors.Key) matches {
	elements, whole := m.elementsIn(key)
	var found matches
	if whole {
		if folded, ok := m.forms.fold(m.parentFolders, key); ok {
			found = m.matchSpellings(folded, 0)
		}
	}
	if elements == 0 || len(found.rows) > 0 {
		return found
	}
	for i := 0; i < elements && !m.isFull(found); i++ {
		found.add(m.match(m.elementKey(key, i)))
	}
	return m.first(found)
}

func (l *Lookup) isIDs(key connectors.Key, part int) bool {
	return key[part].Kind() == connectors.KindArray && l.arrays[part] != arrayIsValue
}

// elementsIn gives the length of a key's longest array of ids, and whether a child may have the key as it is.
func (l *Lookup) elementsIn(key connectors.Key) (elements int, whole bool) {
	whole = true
	for part := range key {
		if l.isIDs(key, part) {
			elements = max(elements, len(key[part].Array()))
			whole = whole && l.arrays[part] == arrayIsEither
		}
	}
	return elements, whole
}

// elementKey puts the element at i in the place of each array of ids, or null if it has none.
func (l *Lookup) elementKey(key connectors.Key, i int) connectors.Key {
	element := make(connectors.Key, len(key))
	for part, v := range key {
		if !l.isIDs(key, part) {
			element[part] = v
		} else if i < len(v.Array()) {
			element[part] = v.Array()[i]
		}
	}
	return element
}

// matchSpellings finds a folded key's rows, trying both spellings of each id in the
// parts from from on. With no order, rows with the parent's own spelling come first.
func (m matcher) matchSpellings(key connectors.Key, from int) matches {
	if from == len(key) {
		return m.find(key)
	}
	own := m.matchSpellings(key, from+1)
	if m.isFull(own) {
		return own
	}
	other, ok := otherSpelling(key[from], m.holdsIDs[from])
	if !ok {
		return own
	}
	key = slices.Clone(key)
	key[from] = other
	var both matches
	both.add(own)
	both.add(m.matchSpellings(key, from+1))
	return m.first(both)
}

// add is for matches that are still being gathered.
func (m *matches) add(more matches) {
	m.rows = append(m.rows, more.rows...)
	m.ranks = append(m.ranks, more.ranks...)
}

// isFull reports whether no row that is found later could be embedded.
func (l *Lookup) isFull(found matches) bool { return l.order == nil && len(found.rows) >= l.limit }

// first orders the rows of several join keys, and applies the limit.
func (l *Lookup) first(all matches) matches {
	count := min(len(all.rows), l.limit)
	if l.order == nil {
		return matches{rows: all.rows[:count]}
	}
	places := make([]int, len(all.rows))
	for i := range places {
		places[i] = i
	}
	slices.SortFunc(places, func(a, b int) int { return strings.Compare(all.ranks[a], all.ranks[b]) })
	var kept matches
	for _, i := range places[:count] {
		kept.rows = append(kept.rows, all.rows[i])
		kept.ranks = append(kept.ranks, all.ranks[i])
	}
	return kept
}

// otherSpelling gives the text of a UUID or an ObjectId, which is all that other
// databases have of it. If toID is set, it also gives the id of just that text.
func otherSpelling(v connectors.Value, toID bool) (connectors.Value, bool) {
	if _, ok := v.UUID(); ok || v.Kind() == connectors.KindObjectID {
		return connectors.Text(v.String()), true
	}
	const objectIDBytes = 12
	var id connectors.Value
	switch text := v.Text(); {
	case !toID || v.Kind() != connectors.KindText:
		return v, false
	case len(text) == connectors.UUIDLength:
		parsed, _ := uuid.Parse(text) // what fails to parse fails the comparison below
		id = connectors.UUID(parsed)
	case len(text) == hex.EncodedLen(objectIDBytes):
		var parsed [objectIDBytes]byte
		_, _ = hex.Decode(parsed[:], []byte(text)) // likewise
		id = connectors.ObjectID(parsed)
	default:
		return v, false
	}
	return id, id.String() == v.Text()
}

const (
	// maxFormBytes is about the most that [forms] carries from one batch to the next.
	maxFormBytes = 16 << 20
	formOverhead = 100
)

// errUnfolded means that a call has changed nothing, because it needs text that
// only the source can fold. The caller has [forms.resolve] fetch it, and calls again.
var errUnfolded = errors.New("a join key has not been folded yet")

// forms turns values into the form in which their database compares them. It
// notes those that need the server, and remembers its answers. The zero value is ready for use.
type forms struct {
	known map[foldedText]connectors.Value
	bytes int
	// wanting guards wanted, while several goroutines fold.
	wanting sync.Mutex
	wanted  map[*connectors.Folder]map[string]bool
}

// formsUser is one goroutine's use of forms.
type formsUser struct {
	*forms
	// misses counts the times that it has wanted a value.
	misses int
}

type foldedText struct {
	folder *connectors.Folder
	text   string
}

// fold gives the folded form of a key, or false if it matches nothing or a part of it is wanted.
func (f *formsUser) fold(folders []connectors.Folder, key connectors.Key) (connectors.Key, bool) {
	if folders == nil || key.HasNull() {
		return key, !key.HasNull()
	}
	folded := make(connectors.Key, len(key))
	for i, v := range key {
		var done bool
		folded[i], done = folders[i].Try(v)
		if !done {
			folded[i] = f.recall(foldedText{&folders[i], v.Text()})
		}
	}
	return folded, !folded.HasNull()
}

// recall gives null for text that is not known yet.
func (f *formsUser) recall(of foldedText) connectors.Value {
	v, known := f.known[of]
	if known {
		return v
	}
	f.wanting.Lock()
	defer f.wanting.Unlock()
	if f.wanted == nil {
		f.wanted = map[*connectors.Folder]map[string]bool{}
	}
	if f.wanted[of.folder] == nil {
		f.wanted[of.folder] = map[string]bool{}
	}
	f.wanted[of.folder][of.text] = true
	f.misses++
	return v
}

// resolve asks the sources for all that is wanted. It is this package's only I/O.
func (f *forms) resolve(ctx context.Context) error {
	if f.known == nil {
		f.known = map[foldedText]connectors.Value{}
	}
	for folder, wanted := range f.wanted {
		texts := slices.Collect(maps.Keys(wanted))
		folded, err := folder.Remote(ctx, texts)
		if err != nil {
			return err
		}
		for i, text := range texts {
			// A row's text may share its memory with many others.
			f.known[foldedText{folder, strings.Clone(text)}] = folded[i]
			f.bytes += formOverhead + len(text) + folded[i].Size()
		}
		delete(f.wanted, folder)
	}
	return nil
}

// trim bounds what is remembered. It is called between batches.
func (f *forms) trim() {
	if f.bytes > maxFormBytes {
		f.known, f.bytes = nil, 0
	}
}
