package sqlite

import (
	"encoding/hex"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cockroachdb/apd/v3"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// codec converts between a column's values and what the file stores, which is
// a null, an integer, a float, text or bytes.
type codec struct {
	connectors.Column
	zone     *time.Location
	affinity affinity
	json     bool
	// key makes the conversion one to one: a stored value takes the declared type
	// only if it is spelled just as it would be written. Two spellings of a date
	// are two rows, and each must be found again by its key.
	key bool
	// spellKey gives the text of a key in a JSON column.
	spellKey func(connectors.Value) string
}

func newCodecs(columns []connectors.Column, key []string, zone *time.Location) []codec {
	codecs := make([]codec, len(columns))
	for i, column := range columns {
		isKey := slices.ContainsFunc(key, func(name string) bool { return sameName(name, column.Name) })
		codecs[i] = codec{
			Column: column, zone: zone, affinity: affinityOf(column.Native), json: isJSON(column.Native),
			key: isKey, spellKey: sqltarget.MixedKeyText,
		}
	}
	return codecs
}

// decode gives a value of the declared type where the stored one fits it
// exactly, and otherwise the stored value.
func (c *codec) decode(stored connectors.Value) connectors.Value {
	switch {
	case stored.Kind() == connectors.KindText && !utf8.ValidString(stored.Text()):
		return connectors.Bytes([]byte(stored.Text()))
	case stored.Kind() == c.Kind || stored.IsNull() || stored.Kind() == connectors.KindBytes:
		return stored
	}
	typed, ok := c.parse(stored)
	if ok && c.key {
		again, err := c.encode(typed)
		ok = err == nil && again.Equal(stored)
	}
	if !ok {
		return stored
	}
	return typed
}

func (c *codec) parse(stored connectors.Value) (connectors.Value, bool) {
	text := stored.Text()
	switch {
	case stored.Kind() != connectors.KindText:
		if c.Kind != connectors.KindBool && c.Kind != connectors.KindDecimal {
			return stored, false
		}
	case c.json && c.key:
		return sqltarget.MixedKey(text), true
	case c.json:
		v, err := connectors.InJSONColumn(connectors.ParseJSON(text))
		return v, err == nil
	case c.Kind.IsDate():
		return c.parseDate(text)
	case c.Kind == connectors.KindObjectID:
		id, err := hex.DecodeString(text)
		if err != nil || len(id) != 12 {
			return stored, false
		}
		return connectors.ObjectID([12]byte(id)), true
	case c.Unsigned:
		n, err := strconv.ParseUint(text, 10, 64)
		return connectors.Uint(n), err == nil
	case c.Kind == connectors.KindDecimal:
		d, _, err := apd.NewFromString(text)
		if err != nil || c.affinity != affinityText || d.String() != text && d.Text('f') != text {
			return stored, false
		}
		stored = connectors.Decimal(text)
	}
	v, err := sqltarget.Fit(stored, &c.Column, c.zone)
	return v, err == nil
}

// parseDate reads ISO 8601. A TIMESTAMP with no zone is in UTC, as
// CURRENT_TIMESTAMP is; a DATETIME with a zone is an instant.
func (c *codec) parseDate(text string) (connectors.Value, bool) {
	text = strings.Replace(text, "T", " ", 1)
	for _, layout := range [...]string{time.DateTime, time.DateOnly, time.DateTime + "Z07:00", "2006-01-02 15:04"} {
		t, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		v := connectors.DateTime(t, c.zone)
		if zoned := len(layout) > len(time.DateTime); zoned || c.Kind == connectors.KindInstant {
			v = connectors.Instant(t)
		}
		if c.Kind == connectors.KindDate {
			v, err = sqltarget.Fit(v, &c.Column, c.zone)
		}
		return v, err == nil && t.Nanosecond()%1000 == 0
	}
	return connectors.Null(), false
}

// encode gives what to store so that decode gives v back.
func (c *codec) encode(v connectors.Value) (connectors.Value, error) {
	v, err := sqltarget.Fit(v, &c.Column, c.zone)
	switch {
	case err != nil || v.Kind() == connectors.KindBytes:
		return v, err
	case c.json && c.affinity != affinityText && v.Kind().IsNumber():
		return c.encodeNumber(v)
	case c.json && c.key:
		return c.keep(connectors.Text(c.spellKey(v)))
	case c.json:
		return connectors.Text(string(connectors.AppendJSON(nil, v))), nil
	case v.Kind().IsNumber():
		return c.encodeNumber(v)
	case c.Kind == connectors.KindAny:
		return c.keep(plain(v))
	default:
		return plain(v), nil
	}
}

func (c *codec) encodeNumber(v connectors.Value) (connectors.Value, error) {
	switch {
	case c.affinity == affinityText && c.key && c.Precision == 0:
		return connectors.Text(sqltarget.Shortest(v)), nil
	case c.affinity == affinityText || c.Unsigned && v.Kind() == connectors.KindUint:
		return connectors.Text(v.String()), nil
	case v.Kind() == connectors.KindInt || v.Kind() == connectors.KindFloat:
		return c.keep(plain(v))
	}
	if whole, err := sqltarget.Fit(v, &connectors.Column{Kind: connectors.KindInt}, nil); err == nil {
		return whole, nil
	}
	float, err := sqltarget.Fit(v, &connectors.Column{Kind: connectors.KindFloat}, nil)
	if err != nil {
		return v, err
	}
	return c.keep(float)
}

// keep refuses a stored value that SQLite would change on the way in.
func (c *codec) keep(stored connectors.Value) (connectors.Value, error) {
	switch {
	case stored.Kind() == connectors.KindFloat && math.IsNaN(stored.Float()):
		return stored, errors.New("SQLite would store it as null")
	case stored.Kind() == connectors.KindText && c.affinity > affinityText && looksNumeric(stored.Text()):
		return stored, errors.New("SQLite would store it as a number")
	case stored.Kind().IsNumber() && c.affinity == affinityText:
		return stored, errors.New("SQLite would store it as text")
	default:
		return stored, nil
	}
}

func looksNumeric(text string) bool {
	text = strings.TrimSpace(text)
	_, err := strconv.ParseFloat(text, 64)
	return !errors.Is(err, strconv.ErrSyntax) && strings.Trim(text, "+-.eE0123456789") == ""
}

// encodeLoosely also takes a value that decode gave as it was stored.
func (c *codec) encodeLoosely(v connectors.Value) (connectors.Value, error) {
	stored, err := c.encode(v)
	if err != nil && plain(v).Kind() == v.Kind() {
		return c.keep(plain(v))
	}
	if err != nil && c.Kind.IsDate() && v.Kind().IsDate() && !c.key {
		return plain(v), nil // finer than the declared type, which SQLite does not enforce
	}
	return stored, err
}

// plain is the nearest thing to v that SQLite has, whatever the column.
func plain(v connectors.Value) connectors.Value {
	switch kind := v.Kind(); {
	case kind == connectors.KindBool || kind == connectors.KindInt:
		return connectors.Int(v.Int())
	case kind == connectors.KindNull || kind == connectors.KindFloat || kind == connectors.KindText || kind == connectors.KindBytes:
		return v
	case kind.IsDate():
		return connectors.Text(sqltarget.DateText(v))
	default:
		return connectors.Text(v.String())
	}
}
