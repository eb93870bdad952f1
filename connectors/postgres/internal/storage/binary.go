package storage

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/column"
)

// wireType is a type whose binary form the server reads in about half the time
// of its text. The zero wireType means that a column takes only text.
type wireType struct{ element, array uint32 }

var textOnTheWire = wireType{pgtype.TextOID, pgtype.TextArrayOID}

func (c *Codec) chooseWireType() wireType {
	switch name, _, _ := strings.Cut(c.Native, "("); {
	case c.Kind == connectors.KindArray || c.Kind == connectors.KindTime || c.text == formParsed || name == "oid":
		return wireType{}
	case c.Kind == connectors.KindBool:
		return wireType{pgtype.BoolOID, pgtype.BoolArrayOID}
	case name == "smallint":
		return wireType{pgtype.Int2OID, pgtype.Int2ArrayOID}
	case name == "integer":
		return wireType{pgtype.Int4OID, pgtype.Int4ArrayOID}
	case name == "bigint":
		return wireType{pgtype.Int8OID, pgtype.Int8ArrayOID}
	case name == "real":
		return wireType{pgtype.Float4OID, pgtype.Float4ArrayOID}
	case c.Kind == connectors.KindFloat:
		return wireType{pgtype.Float8OID, pgtype.Float8ArrayOID}
	case c.Kind == connectors.KindDecimal:
		return wireType{pgtype.NumericOID, pgtype.NumericArrayOID}
	case c.Kind == connectors.KindBytes:
		return wireType{pgtype.ByteaOID, pgtype.ByteaArrayOID}
	case c.Kind == connectors.KindDate:
		return wireType{pgtype.DateOID, pgtype.DateArrayOID}
	case c.Kind == connectors.KindDateTime:
		return wireType{pgtype.TimestampOID, pgtype.TimestampArrayOID}
	case c.Kind == connectors.KindInstant:
		return wireType{pgtype.TimestamptzOID, pgtype.TimestamptzArrayOID}
	case name == "jsonb":
		return wireType{pgtype.JSONBOID, pgtype.JSONBArrayOID}
	case name == "uuid":
		return wireType{pgtype.UUIDOID, pgtype.UUIDArrayOID}
	default: // the binary form of text, json and an enum is their text
		return textOnTheWire
	}
}

// isWireTypeOf reports whether a column of that type reads the codec's binary form as it is meant.
func (c *Codec) isWireTypeOf(oid uint32) bool {
	const firstUserOID = 16384
	switch {
	case c.wire != textOnTheWire:
		return c.wire.element == oid
	case oid >= firstUserOID: // an enum, or citext
		return !column.IsBuiltIn(c.Native)
	default:
		return slices.Contains([]uint32{pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.NameOID, pgtype.JSONOID}, oid)
	}
}

// appendField appends a stored value behind its length, in the form of a wire
// type. It reports false for a rare value that is left to text, such as infinity.
func (c *Codec) appendField(dst []byte, as wireType, v *connectors.Value) (_ []byte, ok bool) {
	dst = binary.BigEndian.AppendUint32(dst, math.MaxUint32)
	if v.IsSQLNull() {
		return dst, true
	}
	start, ok := len(dst), true
	switch as.element {
	case pgtype.BoolOID:
		dst = append(dst, byte(v.Int()))
	case pgtype.Int2OID:
		dst = binary.BigEndian.AppendUint16(dst, uint16(v.Int()))
	case pgtype.Int4OID:
		dst = binary.BigEndian.AppendUint32(dst, uint32(v.Int()))
	case pgtype.Int8OID:
		dst = binary.BigEndian.AppendUint64(dst, uint64(v.Int()))
	case pgtype.Float8OID:
		dst = binary.BigEndian.AppendUint64(dst, math.Float64bits(v.Float()))
	case pgtype.Float4OID:
		dst = binary.BigEndian.AppendUint32(dst, math.Float32bits(float32(v.Float())))
	case pgtype.NumericOID:
		dst, ok = appendNumeric(dst, v.Text())
	case pgtype.ByteaOID:
		dst = append(dst, v.Text()...)
	case pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		dst, ok = appendBinaryMoment(dst, v)
	case pgtype.UUIDOID:
		id, err := uuid.Parse(v.Text())
		dst, ok = append(dst, id[:]...), err == nil
	case pgtype.JSONBOID:
		const version = 1
		dst = c.appendText(append(dst, version), *v)
	default:
		dst = c.appendText(dst, *v)
	}
	binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst, ok
}

// appendBinaryMoment counts from the year 2000.
func appendBinaryMoment(dst []byte, v *connectors.Value) (_ []byte, ok bool) {
	const epoch, microsPerDay = column.EpochMicros, 86_400e6
	micros := v.UnixMicro()
	switch v.Kind() {
	case connectors.KindDate:
		return binary.BigEndian.AppendUint32(dst, uint32(micros/microsPerDay-epoch/microsPerDay)), true
	case connectors.KindDateTime:
		micros = sqltarget.ClockMicros(*v)
	default:
	}
	return binary.BigEndian.AppendUint64(dst, uint64(micros-epoch)), v.Kind().IsDate() && micros > math.MinInt64+epoch
}

// appendNumeric takes digits with a sign and a point, and writes them in groups of four.
func appendNumeric(dst []byte, text string) (_ []byte, ok bool) {
	const group, minus, maxDigits = 4, 0x4000, 2000
	text, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(text, ".")
	wholeGroups, fractionGroups := (len(whole)+group-1)/group, (len(fraction)+group-1)/group
	header := [...]int{wholeGroups + fractionGroups, wholeGroups - 1, 0, len(fraction)}
	if negative {
		header[2] = minus
	}
	for _, n := range header {
		dst = binary.BigEndian.AppendUint16(dst, uint16(n))
	}
	ok = len(text) <= maxDigits
	appendGroups := func(digits string, from, to int) {
		for n, i := uint16(0), from; i < to; i++ {
			n *= 10
			if i >= 0 && i < len(digits) {
				n, ok = n+uint16(digits[i]-'0'), ok && digits[i]-'0' <= 9
			}
			if (i-from)%group == group-1 {
				dst, n = binary.BigEndian.AppendUint16(dst, n), 0
			}
		}
	}
	appendGroups(whole, len(whole)-wholeGroups*group, len(whole))
	appendGroups(fraction, 0, fractionGroups*group)
	return dst, ok
}
