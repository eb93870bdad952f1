package column

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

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
	// InKey keeps apart the stored values that would otherwise be read as one.
	InKey bool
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
	switch {
	case r.Column.Kind == connectors.KindFloat:
		return quoted + " * 1e0"
	case r.NeedsDecoding():
		return "CAST(" + quoted + " AS BINARY)"
	default:
		return quoted
	}
}

// NeedsDecoding reports whether the column is selected as it is stored, for
// [Reader.Decode]. The server would turn what it cannot convert into "?", except
// in latin1, which has one character for every byte.
func (r *Reader) NeedsDecoding() bool {
	charset := r.Column.Charset
	return charset != "" && charset != "latin1" && !IsUTF8(charset) && !r.Type.HasLabels()
}

// Decode reads text in the column's own character set.
func (r *Reader) Decode(ctx context.Context, stored string, charsets *Charsets) (connectors.Value, error) {
	text, fidelity, err := charsets.Decode(ctx, r.Column.Charset, stored)
	switch {
	case fidelity == Invalid:
		return connectors.Undecodable(stored, r.Column.Charset), err
	case fidelity == Ambiguous && r.InKey:
		return connectors.Ambiguous(stored, connectors.Text(text)), nil
	default:
		return connectors.Text(text), nil
	}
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
		t, exists := parseDate(text)
		return r.moment(t, exists, func() string { return text }), nil
	case connectors.KindTime:
		return connectors.Time(withFraction(text, r.Column.Scale)), nil
	default:
	}
	switch {
	case !utf8.ValidString(text): // such as the lone surrogates that the server lets through
		return connectors.Undecodable(text, cmp.Or(r.Column.Charset, "utf8mb4")), nil
	case r.Column.Kind == connectors.KindAny:
		if r.MariaDB {
			return r.fromJSONText(text), nil
		}
		v, err := connectors.InJSONColumn(connectors.ParseJSON(text))
		if err != nil {
			return v, fmt.Errorf("column %q: %w", r.Column.Name, connectors.QuotingAll(err))
		}
		return v, nil
	default:
		return connectors.Text(text), nil
	}
}

// fromJSONText keeps as text what is not JSON. MariaDB's check is lenient and can
// be turned off, and an error would stop a flow at that event for good.
func (r *Reader) fromJSONText(text string) connectors.Value {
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

// moment reads a date. printed gives it as the server prints it.
func (r *Reader) moment(t time.Time, exists bool, printed func() string) connectors.Value {
	switch {
	case !exists:
		return r.noDate(printed())
	case r.Column.Kind == connectors.KindDate:
		return connectors.Date(t)
	case r.Column.Kind == connectors.KindInstant:
		return connectors.Instant(t)
	default:
		return connectors.DateTime(t, r.Zone)
	}
}

// noDate is null. In a key only the zero date is plainly so, or two rows could share one.
func (r *Reader) noDate(printed string) connectors.Value {
	r.warn("zero or impossible dates, which are read as null")
	if r.InKey && strings.ContainsAny(printed, "123456789") {
		return connectors.Ambiguous(withFraction(printed, r.Column.Scale), connectors.Null())
	}
	return connectors.Null()
}

// parseDate reads "YYYY-MM-DD[ hh:mm:ss[.ffffff]]" in UTC, if that day exists.
func parseDate(text string) (time.Time, bool) {
	number := func(from, to int) (n int) {
		for i := from; i < to; i++ {
			n *= 10
			if i < len(text) {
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
