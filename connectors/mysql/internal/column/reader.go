package column

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
)

// Reader makes the values of one column.
type Reader struct {
	Column connectors.Column
	Type   Type
	// Zone is that of date-times.
	Zone *time.Location
	// MariaDB says that JSON is stored as the text that it was given.
	MariaDB bool
	// Warn is told of the first value that cannot be read as its type.
	Warn func(problem string)

	warned bool
}

func (r *Reader) warn(problem string) {
	if !r.warned {
		r.warned = true
		r.Warn(problem)
	}
}

// Select is the expression that reads the quoted column exactly. The server
// prints a FLOAT with six digits, but a product with a double in full.
func (r *Reader) Select(quoted string) string {
	if r.Column.Kind == connectors.KindFloat {
		return quoted + " * 1e0"
	}
	return quoted
}

// WantsText reports whether FromCell needs a cell's bytes as a string.
func (r *Reader) WantsText(cell *wire.FieldValue) bool {
	return cell.Type == wire.FieldValueTypeString && r.Column.Kind != connectors.KindBytes
}

// FromCell reads a cell of a query's result. The caller supplies its text, so
// that one allocation can serve a whole row.
func (r *Reader) FromCell(cell *wire.FieldValue, text string) (connectors.Value, error) {
	switch {
	case cell.Type == wire.FieldValueTypeNull:
		return connectors.Null(), nil
	case cell.Type == wire.FieldValueTypeFloat:
		return r.float(cell.AsFloat64()), nil
	case cell.Type != wire.FieldValueTypeString:
		return r.integer(cell.AsUint64()), nil
	case r.Column.Kind == connectors.KindBytes:
		return connectors.Bytes(cell.AsString()), nil
	case r.Column.Kind == connectors.KindInt:
		return r.integer(wire.BFixedLengthInt(cell.AsString())), nil // a BIT
	default:
		return r.fromText(text)
	}
}

// fromText reads a value as MySQL prints it.
func (r *Reader) fromText(text string) (connectors.Value, error) {
	switch r.Column.Kind {
	case connectors.KindDecimal:
		for len(text) > 1 && text[0] == '0' && text[1] != '.' { // ZEROFILL
			text = text[1:]
		}
		return connectors.Decimal(text), nil
	case connectors.KindDate, connectors.KindDateTime, connectors.KindInstant:
		return r.moment(parseDate(text)), nil
	case connectors.KindTime:
		return connectors.Time(withFraction(text, r.Column.Scale)), nil
	case connectors.KindAny:
		if r.MariaDB {
			return r.fromJSONText(text), nil
		}
		v, err := connectors.InJSONColumn(connectors.ParseJSON(text))
		if err != nil {
			return v, fmt.Errorf("column %q: %w", r.Column.Name, err)
		}
		return v, nil
	default:
		return connectors.Text(validUTF8(text)), nil
	}
}

// fromJSONText keeps as text what is not JSON. MariaDB's check is lenient and can
// be turned off, and an error would stop a flow at that event for good.
func (r *Reader) fromJSONText(text string) connectors.Value {
	text = validUTF8(text)
	v, err := connectors.InJSONColumn(connectors.ParseExactJSON(text))
	if err != nil {
		r.warn("invalid JSON, which is read as text")
		return connectors.Text(text)
	}
	return v
}

// integer takes a signed number in two's complement.
func (r *Reader) integer(n uint64) connectors.Value {
	switch c := &r.Column; {
	case c.Bits < 32 || c.Bits == 32 && !c.Unsigned:
		return connectors.Int32(int32(n))
	case c.Unsigned:
		return connectors.Uint(n)
	default:
		return connectors.Int(int64(n))
	}
}

// float widens a FLOAT by way of its shortest digits, so that 1.1 stays 1.1.
func (r *Reader) float(f float64) connectors.Value {
	if r.Column.Bits == 32 {
		var digits [32]byte
		f, _ = strconv.ParseFloat(string(strconv.AppendFloat(digits[:0], f, 'e', -1, 32)), 64)
	}
	return connectors.Float(f)
}

func (r *Reader) moment(t time.Time, exists bool) connectors.Value {
	switch {
	case !exists:
		r.warn("zero or impossible dates, which are read as null")
		return connectors.Null()
	case r.Column.Kind == connectors.KindDate:
		return connectors.Date(t)
	case r.Column.Kind == connectors.KindInstant:
		return connectors.Instant(t)
	default:
		return connectors.DateTime(t, r.Zone)
	}
}

// parseDate reads "YYYY-MM-DD[ hh:mm:ss[.ffffff]]" in UTC, if that day exists.
func parseDate(text string) (time.Time, bool) {
	number := func(from, to int) (n int) {
		for i := from; i < to; i++ {
			if n *= 10; i < len(text) {
				n += int(text[i] - '0')
			}
		}
		return n
	}
	return existingDate(number(0, 4), number(5, 7), number(8, 10), number(11, 13), number(14, 16), number(17, 19), number(20, 29))
}

func existingDate(year, month, day, hour, minute, second, nanos int) (time.Time, bool) {
	t := time.Date(year, time.Month(month), day, hour, minute, second, nanos, time.UTC)
	return t, month > 0 && day > 0 && (day <= 28 || t.Day() == day)
}

// withFraction gives a time exactly the column's number of fractional digits.
func withFraction(text string, digits int) string {
	clock, fraction, _ := strings.Cut(text, ".")
	switch {
	case len(fraction) == digits:
		return text
	case digits == 0:
		return clock
	default:
		return clock + "." + (fraction + "000000")[:digits]
	}
}
