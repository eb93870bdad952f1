package connectors

import (
	"fmt"
	"slices"
	"strings"
)

// An unreadable value stands for a stored one that no other kind could hold
// without loss. It may be a row's own field or a part of a key, which Fetch then
// finds by what is stored, but it is never nested. No sink gets one: whoever reads
// the source rejects the row, unless it has no use for that field.

// Undecodable makes the unreadable value of bytes that are no text in their encoding.
func Undecodable(stored, encoding string) Value {
	return Value{kind: KindUnreadable, number: int64(len(stored)), text: stored + encoding}
}

// Ambiguous makes the unreadable value of a part of a key whose reading, which is
// text or null, other stored values have too. It keeps their rows apart.
func Ambiguous(stored string, reading Value) Value {
	return Value{kind: KindUnreadable, special: true, narrow: !reading.IsNull(), number: int64(len(stored)), text: stored + reading.text}
}

// IsUnreadable reports whether v is [Undecodable] or [Ambiguous].
func (v Value) IsUnreadable() bool { return v.kind == KindUnreadable }

// Reading gives the reading of v, if it is [Ambiguous].
func (v Value) Reading() (reading Value, ok bool) {
	if ok = v.kind == KindUnreadable && v.special; ok && v.narrow {
		reading = Text(v.text[v.number:])
	}
	return reading, ok
}

// Stored reads the source's own form of an unreadable value.
func (v Value) Stored() string { return v.text[:v.number] }

// escapedStored writes each byte past printable ASCII as \xNN.
func (v Value) escapedStored() string {
	var text strings.Builder
	for _, b := range []byte(v.Stored()) {
		if b < ' ' || b > '~' {
			fmt.Fprintf(&text, `\x%02X`, b)
		} else {
			text.WriteByte(b)
		}
	}
	return text.String()
}

// HasUnreadable reports whether a part of the key is unreadable.
func (k Key) HasUnreadable() bool { return slices.ContainsFunc(k, Value.IsUnreadable) }

// CheckReadable names the first unreadable value among the fields that needs picks.
// A nil needs picks them all.
func (r Record) CheckReadable(needs func(field string) bool) error {
	for i := range r.Values {
		switch v := &r.Values[i]; {
		case v.kind != KindUnreadable || needs != nil && !needs(r.Names[i]):
		case v.special:
			return fmt.Errorf("the key column %q holds a value that would be read as another one is", r.Names[i])
		default:
			return fmt.Errorf("column %q holds bytes that are not valid %s", r.Names[i], v.text[v.number:])
		}
	}
	return nil
}
