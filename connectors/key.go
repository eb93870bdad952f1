package connectors

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Key is the values that identify a row, in the order of the key's columns.
type Key []Value

// ID is the key's [AppendKey] form, for use in maps and in the state store.
func (k Key) ID() string { return string(k.AppendID(make([]byte, 0, 64))) }

// AppendID appends the key's ID.
func (k Key) AppendID(dst []byte) []byte {
	for _, v := range k {
		dst = AppendKey(dst, v)
	}
	return dst
}

// HasNull reports whether a part of the key is null.
func (k Key) HasNull() bool { return slices.ContainsFunc(k, Value.IsNull) }

// Describe spells the key for a message, as in `id=7, region="eu"`.
func (k Key) Describe(names []string) string {
	parts := make([]string, len(k))
	for i, v := range k {
		parts[i] = string(AppendJSON(nil, v))
		if i < len(names) {
			parts[i] = names[i] + "=" + parts[i]
		}
	}
	return strings.Join(parts, ", ")
}

// The first byte of an encoded value, in sort order. These are stored.
const (
	tagEnd byte = iota
	tagNull
	tagNaN
	tagMinusInfinity
	tagNegative
	tagZero
	tagPositive
	tagInfinity
	tagText
	tagObject
	tagArray
	tagBytes
	tagObjectID
	tagBool
	tagDate
	tagBSON
	tagJSONNull
	tagUnreadable
)

// AppendKey appends a form of v whose bytes sort in value order and are never a
// prefix of another value's. Numbers are equal by value across types, dates by
// instant, and text by its exact bytes. [JSONNull] is apart from null, and last.
func AppendKey(dst []byte, v Value) []byte {
	var digits [32]byte
	switch v.kind {
	case KindBool:
		return append(dst, tagBool, byte(v.number))
	case KindInt:
		return appendNumberKey(dst, strconv.AppendInt(digits[:0], v.number, 10))
	case KindUint:
		return appendNumberKey(dst, strconv.AppendUint(digits[:0], v.Uint(), 10))
	case KindFloat:
		// The shortest form makes 1.1 equal to the decimal 1.1, but would round a large integer.
		if f := v.Float(); f == math.Trunc(f) {
			return appendNumberKey(dst, strconv.AppendFloat(digits[:0], f, 'f', 0, 64))
		}
		return appendNumberKey(dst, strconv.AppendFloat(digits[:0], v.Float(), 'e', -1, 64))
	case KindDecimal:
		return appendNumberKey(dst, append(digits[:0], v.text...))
	case KindText, KindTime:
		return appendTextKey(append(dst, tagText), v.text)
	case KindBytes:
		return appendTextKey(append(dst, tagBytes), v.text)
	case KindObjectID:
		return append(append(dst, tagObjectID), v.text...)
	case KindDate, KindDateTime, KindInstant:
		return appendDateKey(dst, v)
	case KindObject, KindArray:
		return append(dst, nestedKey(v)...)
	case KindBSON:
		return appendTextKey(append(dst, tagBSON, v.BSONType()), v.text)
	case KindUnreadable:
		return appendTextKey(append(dst, tagUnreadable), v.Stored())
	default:
		if v.special {
			return append(dst, tagJSONNull)
		}
		return append(dst, tagNull)
	}
}

// appendDateKey sets apart a clock reading that its zone skips, which shares
// its instant with a reading that exists.
func appendDateKey(dst []byte, v Value) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, tagDate), uint64(v.UnixMicro())^1<<63)
	if v.special {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// nestedKey has a buffer of its own, because passing the caller's through the
// recursion would move it to the heap for every kind of value.
func nestedKey(v Value) string {
	key := []byte{tagObject}
	if v.kind == KindArray {
		key[0] = tagArray
	}
	for i, element := range v.nested.Values {
		if v.kind == KindObject {
			key = appendTextKey(append(key, tagText), v.nested.Names[i])
		}
		key = AppendKey(key, element)
	}
	return string(append(key, tagEnd))
}

// appendTextKey escapes zero bytes as 00 FF, and ends with 00 01.
func appendTextKey(dst []byte, text string) []byte {
	return append(append(dst, strings.ReplaceAll(text, "\x00", "\x00\xff")...), 0, 1)
}

// appendNumberKey writes the sign, the position of the decimal point, and the
// significant digits. A negative number has those inverted, to sort in reverse.
func appendNumberKey(dst, text []byte) []byte {
	negative := len(text) > 0 && text[0] == '-'
	text = bytes.TrimLeft(text, "+-")
	switch {
	case len(text) == 0 || text[0] == 'N':
		return append(dst, tagNaN)
	case text[0] == 'I' && negative:
		return append(dst, tagMinusInfinity)
	case text[0] == 'I':
		return append(dst, tagInfinity)
	}
	digits, point := significantDigits(text)
	if len(digits) == 0 {
		return append(dst, tagZero)
	}
	start := len(dst)
	dst = binary.BigEndian.AppendUint16(append(dst, tagPositive), uint16(point+1<<15))
	dst = append(append(dst, digits...), tagEnd)
	if negative {
		dst[start] = tagNegative
		for i := start + 1; i < len(dst); i++ {
			dst[i] = ^dst[i]
		}
	}
	return dst
}

// significantDigits reads unsigned decimal text, which it overwrites, as
// 0.digits × 10^point.
func significantDigits(text []byte) (digits []byte, point int) {
	if e := bytes.IndexAny(text, "eE"); e >= 0 {
		point, _ = strconv.Atoi(string(text[e+1:]))
		text = text[:e]
	}
	if dot := bytes.IndexByte(text, '.'); dot >= 0 {
		point -= len(text) - dot - 1
		text = slices.Delete(text, dot, dot+1)
	}
	text = bytes.TrimLeft(text, "0")
	return bytes.TrimRight(text, "0"), point + len(text)
}
