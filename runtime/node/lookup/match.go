package lookup

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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

// match finds a key's rows, trying both spellings of each id in the parts from
// from on. Rows with the parent's own spelling come first.
func (l Lookup) match(key connectors.Key, from int, find finder) []connectors.Value {
	if from == len(key) {
		return find(key.ID())
	}
	matches := l.match(key, from+1, find)
	if len(matches) > 0 && !l.array {
		return matches
	}
	other, ok := otherSpelling(key[from], l.holdsIDs[from])
	if !ok {
		return matches
	}
	key = slices.Clone(key)
	key[from] = other
	return slices.Concat(matches, l.match(key, from+1, find))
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

// maxFormBytes is about the most that [forms] carries from one batch to the next.
const maxFormBytes = 16 << 20

// errUnfolded means that a call has changed nothing, because it needs text that
// only the source can fold. The caller has [forms.resolve] fetch it, and calls again.
var errUnfolded = errors.New("a join key has not been folded yet")

// forms turns values into the form in which their database compares them. It
// notes those that need the server, and remembers its answers. The zero value is ready for use.
type forms struct {
	known  map[foldedText]connectors.Value
	bytes  int
	wanted map[*connectors.Folder]map[string]bool
	// misses counts the times that a value has been wanted.
	misses int
}

type foldedText struct {
	folder *connectors.Folder
	text   string
}

// fold gives the folded form of a key, or false if it matches nothing or a part of it is wanted.
func (f *forms) fold(folders []connectors.Folder, key connectors.Key) (connectors.Key, bool) {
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
func (f *forms) recall(of foldedText) connectors.Value {
	v, known := f.known[of]
	if known {
		return v
	}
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
			f.bytes += entryOverhead + len(text) + folded[i].Size()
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
