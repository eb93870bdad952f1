package connectors

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
)

// Flags beside the kind in a value's first byte.
const (
	flagNarrow  = 0x80
	flagSpecial = 0x40
)

// maxSharedNames bounds a Decoder's memory when documents vary in shape.
const maxSharedNames = 1024

// maxStoredDepth is past what any source gives, and keeps damaged data from exhausting the stack.
const maxStoredDepth = 20_000

var errDamaged = errors.New("a stored value is damaged")

// AppendBinary appends the exact, stored form of v, which a [Decoder] reads.
// Whatever stores it carries the format's version.
func AppendBinary(dst []byte, v Value) []byte {
	first := byte(v.kind)
	if v.narrow {
		first |= flagNarrow
	}
	if v.special {
		first |= flagSpecial
	}
	dst = append(dst, first)
	switch v.kind {
	case KindNull:
		return dst
	case KindDecimal, KindText, KindBytes, KindTime, KindObjectID:
		return appendSized(dst, v.text)
	case KindBSON, KindUnreadable:
		return appendSized(binary.AppendVarint(dst, v.number), v.text)
	case KindDateTime:
		return binary.AppendVarint(binary.AppendVarint(dst, v.number), int64(v.offset))
	case KindObject:
		return appendValues(appendNames(dst, v.nested.Names), v.nested.Values)
	case KindArray:
		return appendValues(dst, v.nested.Values)
	default:
		return binary.AppendVarint(dst, v.number)
	}
}

// AppendList is [AppendBinary] for an array of the values.
func AppendList(dst []byte, values []Value) []byte {
	return appendValues(append(dst, byte(KindArray)), values)
}

func appendSized(dst []byte, text string) []byte {
	return append(binary.AppendVarint(dst, int64(len(text))), text...)
}

func appendNames(dst []byte, names []string) []byte {
	packed := make([]byte, 0, 256)
	for _, name := range names {
		packed = appendSized(packed, name)
	}
	return append(binary.AppendVarint(dst, int64(len(packed))), packed...)
}

func appendValues(dst []byte, values []Value) []byte {
	dst = binary.AppendVarint(dst, int64(len(values)))
	for _, v := range values {
		dst = AppendBinary(dst, v)
	}
	return dst
}

// Decoder reads what [AppendBinary] wrote. Records of one shape come back
// sharing their names. The zero Decoder is ready for use by one goroutine.
type Decoder struct {
	names   map[string][]string
	rest    string
	damaged bool
	// room is how many more values the data could hold, so that damaged counts
	// cannot ask for more memory than it has bytes to fill.
	room  int
	depth int
}

// Decode reads one value, and keeps no reference to data.
func (d *Decoder) Decode(data []byte) (Value, error) {
	return decodeAll(d, string(data), (*Decoder).value)
}

// DecodeList reads the elements of an array, whose text is a part of data.
func (d *Decoder) DecodeList(data string) ([]Value, error) {
	if data == "" || data[0] != byte(KindArray) {
		return nil, errDamaged
	}
	return decodeAll(d, data[1:], (*Decoder).values)
}

// decodeAll fails unless read takes the whole of data.
func decodeAll[T any](d *Decoder, data string, read func(*Decoder) T) (none T, err error) {
	d.rest, d.damaged, d.room = data, false, len(data)
	decoded := read(d)
	if d.damaged || d.rest != "" {
		return none, errDamaged
	}
	return decoded, nil
}

func (d *Decoder) value() Value {
	if d.rest == "" {
		d.damaged = true
		return Value{}
	}
	first := d.rest[0]
	d.rest = d.rest[1:]
	v := Value{kind: Kind(first &^ (flagNarrow | flagSpecial)), narrow: first&flagNarrow != 0, special: first&flagSpecial != 0}
	switch v.kind {
	case KindNull:
	case KindBool, KindInt, KindUint, KindFloat, KindDate, KindInstant:
		v.number = d.number()
	case KindDecimal, KindText, KindBytes, KindTime, KindObjectID:
		v.text = d.sized()
		d.damaged = d.damaged || v.kind == KindObjectID && len(v.text) != 12
	case KindBSON:
		v.number, v.text = d.number(), d.sized()
	case KindUnreadable:
		v.number, v.text = d.number(), d.sized()
		d.damaged = d.damaged || v.number < 0 || v.number > int64(len(v.text))
	case KindDateTime:
		v.number, v.offset = d.number(), int32(d.number())
	case KindObject:
		v.nested = &Record{Names: d.sharedNames(), Values: d.values()}
		d.damaged = d.damaged || len(v.nested.Names) != len(v.nested.Values)
	case KindArray:
		v.nested = &Record{Values: d.values()}
	default:
		d.damaged = true
	}
	return v
}

func (d *Decoder) number() int64 {
	n, size := binary.Varint([]byte(d.rest[:min(len(d.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		d.damaged, d.rest = true, ""
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// length reads a count of things that each take at least one byte.
func (d *Decoder) length() int {
	n := d.number()
	if n < 0 || n > int64(len(d.rest)) {
		d.damaged, d.rest = true, ""
		return 0
	}
	return int(n)
}

func (d *Decoder) sized() string {
	n := d.length()
	text := d.rest[:n]
	d.rest = d.rest[n:]
	return text
}

func (d *Decoder) values() []Value {
	n := d.length()
	d.room -= n
	if d.room < 0 || d.depth == maxStoredDepth {
		d.damaged, d.rest = true, ""
		return nil
	}
	values := make([]Value, n)
	d.depth++
	for i := range values {
		values[i] = d.value()
	}
	d.depth--
	return values
}

func (d *Decoder) sharedNames() []string {
	packed := d.sized()
	if names, ok := d.names[packed]; ok {
		return names
	}
	// A copy, so that the cache does not keep the whole row alive.
	packed = strings.Clone(packed)
	var names []string
	list := Decoder{rest: packed}
	for list.rest != "" {
		names = append(names, list.sized())
	}
	if list.damaged {
		d.damaged = true
		return nil
	}
	if d.names == nil || len(d.names) >= maxSharedNames {
		d.names = map[string][]string{}
	}
	d.names[packed] = slices.Clip(names)
	return d.names[packed]
}
