package column

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"tap/connectors"
)

const (
	// slabRows is how many rows share one allocation of values, and slabBytes the
	// size of one allocation of text.
	slabRows  = 64
	slabBytes = 16 << 10
)

// Decoder reads the rows of one table or query, from the text that a session
// with ISO dates, the zone UTC and hex bytes prints. A value that its column's
// kind cannot hold, such as an infinite date, is kept as that text. A Decoder is
// not safe for concurrent use.
type Decoder struct {
	names []string
	forms []form
	zone  *time.Location

	values  []connectors.Value
	text    strings.Builder
	scratch []byte
}

// form is how a column's text, or that of its elements, is read.
type form struct {
	kind   connectors.Kind
	narrow bool
	array  bool
	binary bool
}

// NewDecoder reads date-times that have no zone in zone.
func NewDecoder(columns []connectors.Column, zone *time.Location) *Decoder {
	d := &Decoder{names: connectors.ColumnNames(columns), zone: zone}
	for _, c := range columns {
		array := c.Kind == connectors.KindArray
		if array {
			c = Element(c)
		}
		d.forms = append(d.forms, form{kind: c.Kind, narrow: c.Bits <= 32 && !c.Unsigned, array: array})
	}
	return d
}

// UseBinary makes the decoder expect timestamps in binary form, which is far
// cheaper at both ends, except in the columns that needsText picks. It gives the
// format code to ask for in each column.
func (d *Decoder) UseBinary(needsText func(index int) bool) []int16 {
	formats := make([]int16, len(d.forms))
	for i := range d.forms {
		f := &d.forms[i]
		f.binary = !f.array && (f.kind == connectors.KindDateTime || f.kind == connectors.KindInstant) && !needsText(i)
		if f.binary {
			formats[i] = pgtype.BinaryFormatCode
		}
	}
	return formats
}

// Row reads one cell for each column. A nil cell is null, and none is kept.
func (d *Decoder) Row(cells [][]byte) (row connectors.Record, err error) {
	width := len(d.forms)
	if len(d.values) < width {
		d.values = make([]connectors.Value, width*slabRows)
	}
	row = connectors.Record{Names: d.names, Values: d.values[:width:width]}
	d.values = d.values[width:]
	for i := range row.Values {
		if cells[i] != nil {
			if err = d.read(&row.Values[i], i, cells[i]); err != nil {
				return connectors.Record{}, err
			}
		}
	}
	return row, nil
}

// Value reads a cell of the column at index.
func (d *Decoder) Value(index int, cell []byte) (v connectors.Value, err error) {
	if cell != nil {
		err = d.read(&v, index, cell)
	}
	return v, err
}

// read fills v in place, since passing a value back costs about as much as decoding it.
func (d *Decoder) read(v *connectors.Value, index int, cell []byte) (err error) {
	switch f := d.forms[index]; {
	case f.binary:
		*v, err = binaryTimestamp(f.kind, cell, d.zone)
	case (f.array || f.kind == connectors.KindText || f.kind == connectors.KindAny) && !utf8.Valid(cell):
		*v = connectors.Undecodable(string(cell), "UTF-8")
	case f.array:
		*v, err = d.array(f, cell)
	default:
		*v, err = d.scalar(f, cell)
	}
	if err != nil {
		return fmt.Errorf("column %q: %w", d.names[index], connectors.QuotingAll(err))
	}
	return nil
}

func (d *Decoder) scalar(f form, cell []byte) (connectors.Value, error) {
	switch f.kind {
	case connectors.KindBool:
		return connectors.Bool(string(cell) == "t"), nil
	case connectors.KindInt:
		n, err := strconv.ParseInt(string(cell), 10, 64)
		if f.narrow {
			return connectors.Int32(int32(n)), err
		}
		return connectors.Int(n), err
	case connectors.KindFloat:
		n, err := strconv.ParseFloat(string(cell), 64)
		return connectors.Float(n), err
	case connectors.KindDecimal:
		return connectors.Decimal(d.keep(cell)), nil
	case connectors.KindTime:
		return connectors.Time(d.keep(cell)), nil
	case connectors.KindBytes:
		var err error
		d.scratch, err = hex.AppendDecode(d.scratch[:0], cell[min(len(`\x`), len(cell)):])
		return connectors.Bytes(d.scratch), err
	case connectors.KindDate, connectors.KindDateTime, connectors.KindInstant:
		if t, finite := parseMoment(cell); finite {
			return MomentAs(f.kind, t, d.zone), nil
		}
	case connectors.KindAny:
		return connectors.InJSONColumn(connectors.ParseExactJSON(d.keep(cell)))
	default:
	}
	return connectors.Text(d.keep(cell)), nil
}

// keep copies text into the slab.
func (d *Decoder) keep(cell []byte) string {
	if len(cell) > slabBytes/8 {
		return string(cell)
	}
	if d.text.Cap()-d.text.Len() < len(cell) {
		d.text.Reset()
		d.text.Grow(slabBytes)
	}
	start := d.text.Len()
	d.text.Write(cell)
	return d.text.String()[start:]
}
