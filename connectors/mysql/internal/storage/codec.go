package storage

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/mysql/internal/column"
)

// Codec fits values to one column.
type Codec struct {
	connectors.Column
	native column.Type
	zone   *time.Location
	// spellKey is nil unless the column holds keys of mixed types.
	spellKey func(connectors.Value) string
	server   Server
}

// NewCodec takes a column as described by the server, with its comment.
func (s Server) NewCodec(described connectors.Column, comment string, zone *time.Location) *Codec {
	c := &Codec{Column: described, native: column.Parse(described.Native), zone: zone, server: s}
	if spell := sqltarget.KeySpelling(comment); spell != nil && c.Kind == connectors.KindText {
		c.Kind, c.spellKey = connectors.KindAny, spell
	}
	return c
}

// Store is [sqltarget.Column.Store]. For MySQL's JSON it gives a [Document].
func (c *Codec) Store(v connectors.Value) (connectors.Value, error) {
	if c.IsMixedKey() {
		return sqltarget.Fit(connectors.Text(c.spellKey(v)), &connectors.Column{Kind: connectors.KindText, Length: c.Length}, c.zone)
	}
	v, err := sqltarget.Fit(v, &c.Column, c.zone)
	if err != nil {
		return v, err
	}
	switch c.Kind {
	case connectors.KindAny:
		if c.server.MariaDB { // which keeps the text as it is
			return connectors.Text(string(connectors.AppendJSON(nil, v))), nil
		}
		return Document(v), checkLoneNumber(v)
	case connectors.KindInt:
		if c.native.Name == "year" && v.Int() != 0 && (v.Int() < 1901 || v.Int() > 2155) {
			return v, errors.New("it is not between 1901 and 2155")
		}
	case connectors.KindFloat:
		return c.storeFloat(v)
	case connectors.KindText, connectors.KindBytes:
		return v, c.checkString(v.Text())
	case connectors.KindTime:
		whole, fraction, _ := strings.Cut(v.Text(), ".")
		return connectors.Time(strings.TrimSuffix(whole+"."+(fraction + "000000")[:c.Scale], ".")), nil
	case connectors.KindDateTime:
		return connectors.DateTime(v.Time(), c.zone), nil
	default:
	}
	return v, nil
}

func (c *Codec) storeFloat(v connectors.Value) (connectors.Value, error) {
	f := v.Float()
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return v, errors.New("MySQL has no such number")
	}
	if c.native.Size > 0 {
		_, fraction, _ := strings.Cut(strconv.FormatFloat(f, 'f', -1, c.Bits), ".")
		if len(fraction) > c.native.Scale {
			return v, fmt.Errorf("it has more than %d decimal places", c.native.Scale)
		}
	}
	if c.Bits == 32 {
		f = float64(float32(f)) // the only spelling that the server finds equal to what it stores
	}
	return connectors.Float(f), nil
}

func (c *Codec) checkString(text string) error {
	switch name := c.native.Name; {
	case c.native.HasLabels():
		return c.checkLabels(text)
	case c.native.IsPacked() && (text == "" || c.native.Respell(text) != text):
		return fmt.Errorf("it is not spelled as the server prints a %s", strings.ToUpper(name))
	case name == "char" && strings.HasSuffix(text, " "):
		return errors.New("its trailing spaces would be lost")
	case name == "binary" && int64(len(text)) != c.Length:
		return fmt.Errorf("it would be padded to %d bytes", c.Length)
	case strings.HasSuffix(name, "text") && c.Length > 0 && c.mayOverflow(text):
		return fmt.Errorf("it has more than %d bytes", c.Length)
	default:
		return nil
	}
}

// mayOverflow matters for trailing spaces, which the server cuts off in silence.
func (c *Codec) mayOverflow(text string) bool {
	if column.IsUTF8(c.Charset) {
		return int64(len(text)) > c.Length
	}
	return c.Charset != "latin1" && strings.HasSuffix(text, " ") && int64(4*utf8.RuneCountInString(text)) > c.Length
}

// checkLabels stops the server from taking a label in another case, a number for
// a position, or a set in another order.
func (c *Codec) checkLabels(text string) error {
	members := []string{text}
	if c.native.Name == "set" {
		if text == "" {
			return nil
		}
		members = strings.Split(text, ",")
	}
	labels := c.native.Labels
	for _, member := range members {
		printed := strings.Map(func(r rune) rune {
			if r > 0xFFFF {
				return '?'
			}
			return r
		}, member)
		i := slices.Index(labels, printed)
		if i < 0 {
			return errors.New("it does not match the column's labels")
		}
		labels = labels[i+1:]
	}
	return nil
}

// SelectKey is the expression whose text ParseKey reads, given the quoted column.
func (c *Codec) SelectKey(quoted string) string {
	switch c.Kind {
	case connectors.KindFloat:
		return "CAST(" + quoted + " AS DOUBLE)"
	case connectors.KindInt, connectors.KindDecimal:
		return quoted + " + 0" // BIT as a number, and no ZEROFILL
	default:
		return quoted
	}
}

// ParseKey gives the stored value that the server printed. A date that is not
// in the calendar stays text.
func (c *Codec) ParseKey(text string) connectors.Value {
	switch c.Kind {
	case connectors.KindInt:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return connectors.Int(n)
		}
		n, _ := strconv.ParseUint(text, 10, 64)
		return connectors.Uint(n)
	case connectors.KindFloat:
		f, _ := strconv.ParseFloat(text, 64)
		return connectors.Float(f)
	case connectors.KindDecimal:
		return connectors.Decimal(text)
	case connectors.KindBytes:
		return connectors.Bytes([]byte(text))
	case connectors.KindTime:
		return connectors.Time(text)
	case connectors.KindDate, connectors.KindDateTime, connectors.KindInstant:
		return c.parseDate(text)
	default:
		return connectors.Text(text)
	}
}

func (c *Codec) parseDate(text string) connectors.Value {
	t, err := time.Parse(time.DateTime[:min(len(text), len(time.DateTime))], text)
	switch {
	case err != nil:
		return connectors.Text(text)
	case c.Kind == connectors.KindDate:
		return connectors.Date(t)
	case c.Kind == connectors.KindInstant:
		return connectors.Instant(t)
	default:
		return connectors.DateTime(t, c.zone)
	}
}

// Key is the part of a key that a stored value stands for.
func (c *Codec) Key(stored connectors.Value) connectors.Value {
	if c.IsMixedKey() {
		return sqltarget.MixedKey(stored.Text())
	}
	return stored
}
