package connectors

import (
	"fmt"
	"slices"
)

// Kind is the type of a value or column. The numbers are part of the stored
// state, so a new kind goes at the end.
type Kind uint8

// The kinds of value. KindAny describes only a column whose values vary in
// kind, such as JSON.
const (
	KindNull Kind = iota
	KindBool
	KindInt
	KindUint // only integers past the range of int64
	KindFloat
	KindDecimal
	KindText
	KindBytes
	KindDate
	KindTime
	KindDateTime // a wall-clock reading with no zone of its own
	KindInstant
	KindObjectID
	KindObject
	KindArray
	KindBSON // any other BSON value, carried as it is
	KindAny
	KindUnreadable // see [Undecodable] and [Ambiguous]
)

var kindNames = [...]string{
	"null", "bool", "int", "uint", "float", "decimal", "text", "bytes", "date",
	"time", "datetime", "instant", "objectid", "object", "array", "bson", "any", "unreadable",
}

func (k Kind) String() string { return kindNames[k] }

// IsNumber reports whether k is an integer, a float or a decimal.
func (k Kind) IsNumber() bool { return k >= KindInt && k <= KindDecimal }

// IsDate reports whether k is a date, a date-time or an instant.
func (k Kind) IsDate() bool { return k == KindDate || k == KindDateTime || k == KindInstant }

// MarshalText gives the kind's name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads a kind's name.
func (k *Kind) UnmarshalText(name []byte) error {
	i := slices.Index(kindNames[:], string(name))
	if i < 0 {
		return fmt.Errorf("unknown kind of value %q", name)
	}
	*k = Kind(i)
	return nil
}
