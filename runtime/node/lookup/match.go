package lookup

import (
	"encoding/hex"
	"fmt"
	"slices"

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
