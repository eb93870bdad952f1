package mongodb

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

const (
	maxDocumentBytes = 16 << 20
	// maxDepth is the deepest document that a server stores.
	maxDepth = 180
)

// encoder appends BSON. The first value that BSON cannot hold sets err.
type encoder struct {
	buf []byte
	err error
	// zeroTimestamp says that one was written, which a server takes to mean "now".
	zeroTimestamp bool
}

func (e *encoder) reset() { *e = encoder{buf: e.buf[:0]} }

func (e *encoder) header(kind bson.Type, name string) {
	if strings.IndexByte(name, 0) >= 0 {
		e.err = fmt.Errorf("the field name %q holds a zero byte, which MongoDB does not allow", name)
	}
	e.buf = append(append(append(e.buf, byte(kind)), name...), 0)
}

// begin starts a document, and returns what end needs to finish it.
func (e *encoder) begin() int {
	e.buf = append(e.buf, 0, 0, 0, 0)
	return len(e.buf) - 4
}

func (e *encoder) beginDocument(name string) int {
	e.header(bson.TypeEmbeddedDocument, name)
	return e.begin()
}

func (e *encoder) beginArray(name string) int {
	e.header(bson.TypeArray, name)
	return e.begin()
}

func (e *encoder) end(start int) {
	e.buf = append(e.buf, 0)
	binary.LittleEndian.PutUint32(e.buf[start:], uint32(len(e.buf)-start))
}

func (e *encoder) fixed64(kind bson.Type, name string, bits uint64) {
	e.header(kind, name)
	e.buf = binary.LittleEndian.AppendUint64(e.buf, bits)
}

func (e *encoder) int32(name string, n int32) {
	e.header(bson.TypeInt32, name)
	e.buf = binary.LittleEndian.AppendUint32(e.buf, uint32(n))
}

func (e *encoder) bool(name string, b bool) {
	e.header(bson.TypeBoolean, name)
	e.buf = append(e.buf, 0)
	if b {
		e.buf[len(e.buf)-1] = 1
	}
}

func (e *encoder) text(name, text string) {
	e.header(bson.TypeString, name)
	e.buf = append(append(binary.LittleEndian.AppendUint32(e.buf, uint32(len(text)+1)), text...), 0)
}

func (e *encoder) binary(name string, subtype byte, data string) {
	e.header(bson.TypeBinary, name)
	e.buf = append(append(binary.LittleEndian.AppendUint32(e.buf, uint32(len(data))), subtype), data...)
}

func (e *encoder) decimal(name, digits string) {
	number, ok := toDecimal128(digits)
	if !ok {
		e.text(name, digits)
		return
	}
	high, low := number.GetBytes()
	e.fixed64(bson.TypeDecimal128, name, low)
	e.buf = binary.LittleEndian.AppendUint64(e.buf, high)
}

// value appends a field of a top-level document.
func (e *encoder) value(name string, v connectors.Value) { e.valueAt(1, name, v) }

func (e *encoder) valueAt(depth int, name string, v connectors.Value) {
	switch v.Kind() {
	case connectors.KindInt:
		if v.IsInt32() {
			e.int32(name, int32(v.Int()))
		} else {
			e.fixed64(bson.TypeInt64, name, uint64(v.Int()))
		}
	case connectors.KindText, connectors.KindTime:
		e.text(name, v.Text())
	case connectors.KindFloat:
		e.fixed64(bson.TypeDouble, name, math.Float64bits(v.Float()))
	case connectors.KindDecimal, connectors.KindUint:
		e.decimal(name, v.String())
	case connectors.KindBool:
		e.bool(name, v.Bool())
	case connectors.KindDate, connectors.KindDateTime, connectors.KindInstant:
		e.fixed64(bson.TypeDateTime, name, uint64(v.Time().UnixMilli()))
	case connectors.KindBytes:
		e.binary(name, bson.TypeBinaryGeneric, v.Text())
	case connectors.KindObjectID:
		e.header(bson.TypeObjectID, name)
		e.buf = append(e.buf, v.Text()...)
	case connectors.KindBSON:
		kind := bson.Type(v.BSONType())
		e.header(kind, name)
		e.buf = append(e.buf, v.Text()...)
		e.zeroTimestamp = e.zeroTimestamp || depth == 1 && kind == bson.TypeTimestamp && strings.Trim(v.Text(), "\x00") == ""
	case connectors.KindObject, connectors.KindArray:
		e.nested(depth+1, name, v)
	default:
		e.header(bson.TypeNull, name)
	}
}

func (e *encoder) nested(depth int, name string, v connectors.Value) {
	if depth > maxDepth {
		e.err = fmt.Errorf("the document is nested more than %d levels deep, which is MongoDB's limit", maxDepth)
		return
	}
	if v.Kind() == connectors.KindArray {
		start := e.beginArray(name)
		for i, element := range v.Array() {
			e.valueAt(depth, strconv.Itoa(i), element)
		}
		e.end(start)
		return
	}
	start, object := e.beginDocument(name), v.Object()
	for i, field := range object.Names {
		e.valueAt(depth, field, object.Values[i])
	}
	e.end(start)
}

// toDecimal128 converts decimal text exactly, or reports that it cannot. Plain
// numbers that fit 64 bits skip the driver's parser, which is many times slower.
func toDecimal128(text string) (bson.Decimal128, bool) {
	const maxPlainDigits, exponentShift = 19, 49
	unsigned, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(unsigned, ".")
	if len(whole)+len(fraction) <= maxPlainDigits {
		if significand, err := strconv.ParseUint(whole+fraction, 10, 64); err == nil {
			high := uint64(-len(fraction)-bson.MinDecimal128Exp) << exponentShift
			if negative {
				high |= 1 << 63
			}
			return bson.NewDecimal128(high, significand), true
		}
	}
	number, err := bson.ParseDecimal128(text)
	return number, err == nil
}
