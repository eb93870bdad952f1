package connectors

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"time"
)

// Value is one immutable, typed value. The zero Value is null. An accessor
// called on the wrong kind returns a meaningless result, so check Kind first.
type Value struct {
	kind    Kind
	narrow  bool  // an integer from a type of at most 32 bits
	special bool  // JSON's null, or a date-time that its zone skips when the clocks go forward
	offset  int32 // a date-time's zone, in seconds east of UTC
	number  int64
	text    string
	nested  *Record // an array has no names
}

// Null is the null value.
func Null() Value { return Value{} }

// JSONNull is a JSON column's value null, as opposed to its having no value. It
// is null like any other, except to a target's JSON column and inside a key.
func JSONNull() Value { return Value{special: true} }

// Bool makes a boolean.
func Bool(b bool) Value {
	if b {
		return Value{kind: KindBool, number: 1}
	}
	return Value{kind: KindBool}
}

// Int makes a 64-bit integer.
func Int(n int64) Value { return Value{kind: KindInt, number: n} }

// Int32 makes an integer that a target may store in 32 bits.
func Int32(n int32) Value { return Value{kind: KindInt, narrow: true, number: int64(n)} }

// Uint makes a KindInt where n fits int64, and a KindUint past that.
func Uint(n uint64) Value {
	if n <= math.MaxInt64 {
		return Int(int64(n))
	}
	return Value{kind: KindUint, number: int64(n)}
}

// Float makes a double.
func Float(f float64) Value { return Value{kind: KindFloat, number: int64(math.Float64bits(f))} }

// Decimal makes an exact number from valid decimal text, such as "-12.50",
// "1E+3", "NaN" or "Infinity". Trailing zeros are kept.
func Decimal(digits string) Value { return Value{kind: KindDecimal, text: digits} }

// Text makes text, which must be UTF-8.
func Text(s string) Value { return Value{kind: KindText, text: s} }

// Bytes makes a binary value from a copy of b.
func Bytes(b []byte) Value { return Value{kind: KindBytes, text: string(b)} }

// BytesOf makes a binary value of a string's bytes.
func BytesOf(s string) Value { return Value{kind: KindBytes, text: s} }

// Date makes a calendar date from the day that t shows in its own location.
func Date(t time.Time) Value {
	year, month, day := t.Date()
	return Value{kind: KindDate, number: time.Date(year, month, day, 0, 0, 0, 0, time.UTC).UnixMicro()}
}

// Time makes a time of day or a duration, as its source prints it.
func Time(s string) Value { return Value{kind: KindTime, text: s} }

// DateTime makes a zoneless date-time from the clock reading of wall. The
// reading is kept exactly; zone only says which instant it stands for.
func DateTime(wall time.Time, zone *time.Location) Value {
	_, own := wall.Zone()
	v := Value{kind: KindDateTime, number: wall.UnixMicro() + int64(own)*1e6}
	if zone != time.UTC {
		year, month, day := wall.Date()
		hour, minute, second := wall.Clock()
		instant := time.Date(year, month, day, hour, minute, second, 0, zone)
		v.offset = int32(wall.Unix() + int64(own) - instant.Unix())
		_, actual := instant.Zone()
		v.special = actual != int(v.offset)
	}
	return v
}

// Instant makes a point in time, to the microsecond.
func Instant(t time.Time) Value { return Value{kind: KindInstant, number: t.UnixMicro()} }

// ObjectID makes a MongoDB ObjectId.
func ObjectID(id [12]byte) Value { return Value{kind: KindObjectID, text: string(id[:])} }

// Object makes a nested record.
func Object(r Record) Value { return Value{kind: KindObject, nested: &r} }

// Array makes an array, and keeps elements.
func Array(elements []Value) Value { return Value{kind: KindArray, nested: &Record{Values: elements}} }

// BSON carries a BSON value that has no kind of its own.
func BSON(bsonType byte, data []byte) Value {
	return Value{kind: KindBSON, number: int64(bsonType), text: string(data)}
}

// Kind is the value's type.
func (v Value) Kind() Kind { return v.kind }

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v.kind == KindNull }

// IsJSONNull reports whether v is [JSONNull].
func (v Value) IsJSONNull() bool { return v.kind == KindNull && v.special }

// IsSQLNull reports whether v is null, and not [JSONNull].
func (v Value) IsSQLNull() bool { return v.kind == KindNull && !v.special }

// Bool reads a KindBool.
func (v Value) Bool() bool { return v.number != 0 }

// Int reads a KindInt.
func (v Value) Int() int64 { return v.number }

// IsInt32 reports whether v was made by Int32.
func (v Value) IsInt32() bool { return v.narrow }

// Uint reads a KindUint.
func (v Value) Uint() uint64 { return uint64(v.number) }

// Float reads a KindFloat.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.number)) }

// Text reads text, a decimal or a time, and the raw bytes of a KindBytes,
// KindObjectID or KindBSON.
func (v Value) Text() string { return v.text }

// BSONType reads the type byte of a KindBSON.
func (v Value) BSONType() byte { return byte(v.number) }

// Time reads a date as midnight UTC, an instant in UTC, and a date-time in its
// zone, so the result has both the right clock reading and the right instant.
func (v Value) Time() time.Time {
	if v.offset == 0 {
		return time.UnixMicro(v.number).UTC()
	}
	return time.UnixMicro(v.UnixMicro()).In(time.FixedZone("", int(v.offset)))
}

// UnixMicro is the instant of a date, a date-time or an instant.
func (v Value) UnixMicro() int64 { return v.number - int64(v.offset)*1e6 }

// ClockMicro is the clock reading of a date or a date-time, as if it were in
// UTC. For an instant it is the same as [Value.UnixMicro].
func (v Value) ClockMicro() int64 { return v.number }

// Object reads a KindObject.
func (v Value) Object() Record { return *v.nested }

// Array reads a KindArray. The caller must not change the elements.
func (v Value) Array() []Value { return v.nested.Values }

// Equal reports whether v and other are the same in type and content. To
// compare numbers by value, compare their [AppendKey] forms.
func (v Value) Equal(other Value) bool {
	if v.nested == nil || other.nested == nil {
		return v == other
	}
	return v.kind == other.kind && v.nested.Equal(*other.nested)
}

// Size estimates the bytes that v holds, for bounding batches.
func (v Value) Size() int {
	const header = 40
	if v.nested != nil {
		return header + v.nested.Size()
	}
	return header + len(v.text)
}

// String is the value's canonical text, unquoted: ISO 8601 for dates, base64
// for bytes, hex for an ObjectId, JSON for nested values, a UUID's usual text
// and Extended JSON for other BSON values.
func (v Value) String() string {
	switch v.kind {
	case KindNull:
		return "null"
	case KindBool:
		return strconv.FormatBool(v.Bool())
	case KindInt:
		return strconv.FormatInt(v.number, 10)
	case KindUint:
		return strconv.FormatUint(v.Uint(), 10)
	case KindFloat:
		return formatFloat(v.Float())
	case KindBSON:
		return v.bsonText()
	case KindUnreadable:
		return v.escapedStored()
	case KindBytes:
		return base64.StdEncoding.EncodeToString([]byte(v.text))
	case KindObjectID:
		return hex.EncodeToString([]byte(v.text))
	case KindDate, KindDateTime, KindInstant:
		return string(v.appendMoment(make([]byte, 0, 32)))
	case KindObject, KindArray:
		return string(AppendJSON(nil, v))
	default:
		return v.text
	}
}

// appendMoment cuts a date or a date-time from RFC 3339, which Go formats several times faster than other layouts.
func (v Value) appendMoment(dst []byte) []byte {
	dst = time.UnixMicro(v.number).UTC().AppendFormat(dst, time.RFC3339Nano)
	switch v.kind {
	case KindDate:
		return dst[:bytes.LastIndexByte(dst, 'T')]
	case KindDateTime:
		return dst[:len(dst)-len("Z")]
	default:
		return dst
	}
}

// formatFloat keeps a fraction or an exponent, so the text reads back as a float.
func formatFloat(f float64) string {
	if size := math.Abs(f); size != 0 && !(size >= 1e-6 && size < 1e21) {
		return strconv.FormatFloat(f, 'g', -1, 64)
	}
	text := strconv.AppendFloat(nil, f, 'f', -1, 64)
	if !slices.Contains(text, '.') {
		text = append(text, ".0"...)
	}
	return string(text)
}
