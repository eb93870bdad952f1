package storage

import (
	"cmp"
	"encoding/binary"
	"slices"

	"tap/connectors/internal/sqltarget"
)

// AppendCopyRows appends rows of stored values, one for each codec, as the data
// of a COPY. It names the format, which is binary where every value allows it,
// and types, the OIDs of the columns' base types, are still what the codecs expect.
func AppendCopyRows(dst []byte, codecs []*Codec, types []uint32, rows []sqltarget.Row) (data []byte, format string) {
	data, ok := dst, slices.EqualFunc(codecs, types, (*Codec).isWireTypeOf)
	if ok {
		data, ok = appendBinaryRows(dst, codecs, rows)
	}
	if ok {
		return data, "binary"
	}
	return appendTextRows(data[:len(dst)], codecs, rows), "text"
}

func appendBinaryRows(dst []byte, codecs []*Codec, rows []sqltarget.Row) (_ []byte, ok bool) {
	const header, trailer = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00", "\xff\xff"
	dst = append(dst, header...)
	for _, row := range rows {
		dst = binary.BigEndian.AppendUint16(dst, uint16(len(codecs)))
		for i, codec := range codecs {
			if dst, ok = codec.appendField(dst, codec.wire, &row.Values[i]); !ok {
				return dst, false
			}
		}
	}
	return append(dst, trailer...), true
}

func appendTextRows(dst []byte, codecs []*Codec, rows []sqltarget.Row) []byte {
	for _, row := range rows {
		for i, v := range row.Values {
			if i > 0 {
				dst = append(dst, '\t')
			}
			start := len(dst)
			if v.IsSQLNull() {
				dst = append(dst, `\N`...)
			} else {
				dst = escape(codecs[i].appendText(dst, v), start, &copyEscapes)
			}
		}
		dst = append(dst, '\n')
	}
	return dst
}

// Parameters are arrays in binary form, each with one column of some rows. An
// array is of its column's type where every value allows it, and else of text.
type Parameters struct {
	Arrays [][]byte
	Types  []uint32
}

// AppendParameters encodes the rows' values, one for each codec, after dst.
func AppendParameters(dst []byte, codecs []*Codec, rows []sqltarget.Row) ([]byte, Parameters) {
	p := Parameters{make([][]byte, len(codecs)), make([]uint32, len(codecs))}
	for i, codec := range codecs {
		start, as := len(dst), cmp.Or(codec.wire, textOnTheWire)
		var ok bool
		if dst, ok = codec.appendColumn(dst, as, rows, i); !ok {
			as = textOnTheWire
			dst, _ = codec.appendColumn(dst[:start], as, rows, i)
		}
		p.Arrays[i], p.Types[i] = dst[start:], as.array
	}
	return dst, p
}

func (c *Codec) appendColumn(dst []byte, as wireType, rows []sqltarget.Row, position int) (_ []byte, ok bool) {
	const dimensions, mayHaveNulls, lowerBound = 1, 1, 1
	for _, n := range [...]uint32{dimensions, mayHaveNulls, as.element, uint32(len(rows)), lowerBound} {
		dst = binary.BigEndian.AppendUint32(dst, n)
	}
	for _, row := range rows {
		if dst, ok = c.appendField(dst, as, &row.Values[position]); !ok {
			return dst, false
		}
	}
	return dst, true
}
