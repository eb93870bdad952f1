package storage

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/column"
)

var errNUL = errors.New("PostgreSQL's text cannot have a NUL character")

// Use is how a flow writes a column.
type Use struct {
	// Field is the zero Column if the flow does not describe one.
	Field connectors.Column
	Key   bool
	// Zone is that of the target's zoneless date-times.
	Zone *time.Location
}

// Codec fits values to one column.
type Codec struct {
	connectors.Column
	use  Use
	text textForm
	wire wireType
	// spellKey is set with formMixedKey.
	spellKey func(connectors.Value) string
	// element is nil unless the column is an array.
	element *Codec
	// alike means that the field comes from a column of this very type.
	alike bool
	// holdsItsKind means that no value of the column's kind needs judging.
	holdsItsKind bool
	// wholeZeros is how many zeros end a numeric whose scale is negative.
	wholeZeros int
}

// textForm is what a column that is described as text does to its input.
type textForm uint8

const (
	formPlain textForm = iota
	formPadded
	formUUID
	formMixedKey
	// formParsed is any type that only the server can read, such as inet.
	formParsed
)

// NewCodec takes a column as described by the server, with its comment.
func NewCodec(described connectors.Column, isEnum bool, comment string, use Use) *Codec {
	c := &Codec{Column: described, use: use, alike: OwnType(use.Field) == described.Native}
	switch native := c.Native; {
	case c.Kind == connectors.KindArray:
		if use.Field.Kind == connectors.KindArray {
			use.Field = column.Element(use.Field)
		}
		c.element = NewCodec(column.Element(described), isEnum, "", use)
		c.element.alike = c.alike
	case c.Kind == connectors.KindDecimal:
		_, zeros, _ := strings.Cut(strings.TrimSuffix(native, ")"), ",-")
		c.wholeZeros, _ = strconv.Atoi(zeros) // zero for any other scale
	case c.Kind != connectors.KindText:
	case sqltarget.KeySpelling(comment) != nil && native == "text":
		c.text, c.Kind, c.spellKey = formMixedKey, connectors.KindAny, sqltarget.KeySpelling(comment)
	case isPadded(native):
		c.text = formPadded
	case native == "uuid":
		c.text = formUUID
	case !isPlainText(native) && !isEnum && !isCaseless(native):
		c.text = formParsed
	}
	c.wire = c.chooseWireType()
	c.holdsItsKind = c.Kind == connectors.KindDate || c.Kind.IsDate() && c.Scale == maxFraction || c.Bits == 64
	return c
}

// IsParsed reports whether the server reads the column's text as a value, so
// that it may print it otherwise, or take two spellings for equal.
func (c *Codec) IsParsed() bool {
	return c.text == formParsed || c.element != nil && c.element.IsParsed()
}

// HasEqualSpellings reports whether the column keeps numbers as they are given,
// such as 1.0 and 1.00 or 0 and -0, though they are one key to the server and to a flow.
func (c *Codec) HasEqualSpellings() bool {
	if c.element != nil {
		return c.element.HasEqualSpellings()
	}
	return c.Kind == connectors.KindFloat || c.Kind == connectors.KindDecimal && c.Precision == 0 || c.IsJSON()
}

// NeedsProof reports whether only the server can say that the column holds a value exactly.
func (c *Codec) NeedsProof() bool { return c.IsParsed() && !c.alike }

// IsCaseless reports whether the column's type ignores letter case.
func (c *Codec) IsCaseless() bool { return isCaseless(c.Native) }

// Keeps is [sqltarget.Column.Keeps].
func (c *Codec) Keeps(v *connectors.Value) bool {
	if v.Kind() != c.Kind {
		return false
	}
	switch c.Kind {
	case connectors.KindBool:
		return true
	case connectors.KindInt:
		return c.holdsItsKind || c.Bits == 32 && !c.Unsigned && v.IsInt32()
	case connectors.KindText:
		text := v.Text()
		return c.text == formPlain && (c.Length == 0 || int64(len(text)) <= c.Length) && strings.IndexByte(text, 0) < 0
	default:
		return c.holdsItsKind
	}
}

// Store is [sqltarget.Column.Store].
func (c *Codec) Store(v connectors.Value) (connectors.Value, error) {
	if c.holdsItsKind && v.Kind() == c.Kind {
		return v, nil
	}
	switch c.Kind {
	case connectors.KindText:
		return c.storeText(v)
	case connectors.KindDecimal:
		return c.storeDecimal(v)
	case connectors.KindDate, connectors.KindDateTime, connectors.KindInstant:
		return c.storeMoment(v)
	case connectors.KindTime:
		return c.storeTime(v)
	case connectors.KindArray:
		return c.storeArray(v)
	case connectors.KindAny:
		if c.text == formMixedKey {
			v = connectors.Text(c.spellKey(v))
		}
		if c.Native != "json" && hasNUL(v) {
			return v, errNUL
		}
		return v, nil
	default:
		return sqltarget.Fit(v, &c.Column, c.use.Zone)
	}
}

func (c *Codec) storeText(v connectors.Value) (connectors.Value, error) {
	if v.Kind() == connectors.KindTime && c.text == formParsed {
		v = withoutTrailingZeros(v)
	}
	v, err := sqltarget.Fit(v, &c.Column, c.use.Zone)
	switch text := v.Text(); {
	case err != nil:
		return v, err
	case strings.IndexByte(text, 0) >= 0:
		return v, errNUL
	case c.text == formUUID:
		return c.storeUUID(text)
	case c.text == formPadded && strings.HasSuffix(text, " ") && !isPadded(OwnType(c.use.Field)):
		return v, errors.New("its trailing spaces could not be told from padding")
	default:
		return v, nil
	}
}

func (c *Codec) storeUUID(text string) (connectors.Value, error) {
	lower := strings.ToLower(text)
	switch {
	case len(text) != connectors.UUIDLength || uuid.Validate(text) != nil:
		return connectors.Null(), errors.New("it is not written as a UUID")
	case c.use.Key && lower != text:
		return connectors.Null(), errors.New("keys that differ in letter case would collide, so it must be in lower case")
	default:
		return connectors.Text(lower), nil
	}
}

func (c *Codec) storeDecimal(v connectors.Value) (connectors.Value, error) {
	if v.Kind() == connectors.KindDecimal && v.Text() == "NaN" || v.Kind() == connectors.KindFloat && math.IsNaN(v.Float()) {
		return connectors.Decimal("NaN"), nil
	}
	v, err := sqltarget.Fit(v, &c.Column, c.use.Zone)
	if err == nil && c.wholeZeros > 0 {
		if digits := strings.TrimRight(v.Text(), "0"); len(v.Text())-len(digits) < c.wholeZeros && strings.Trim(digits, "-") != "" {
			return v, errors.New("it would be rounded")
		}
	}
	return v, err
}

// storeMoment takes the text that a PostgreSQL source gives for what no date holds.
func (c *Codec) storeMoment(v connectors.Value) (connectors.Value, error) {
	switch {
	case v.Kind() == connectors.KindText && (v.Text() == "infinity" || v.Text() == "-infinity" || c.alike && isDistant(v.Text())):
		return v, nil
	case v.Kind() == c.Kind && sqltarget.FitsScale(v, c.Scale):
		return v, nil // in any year
	default:
		return sqltarget.Fit(v, &c.Column, c.use.Zone)
	}
}

// isDistant reports whether text starts with a year of six digits or more.
func isDistant(text string) bool { return len(text)-len(strings.TrimLeft(text, "0123456789")) >= 6 }

func (c *Codec) storeTime(v connectors.Value) (connectors.Value, error) {
	v, err := sqltarget.Fit(v, &c.Column, c.use.Zone)
	if err != nil {
		return v, err
	}
	v = withoutTrailingZeros(v)
	if strings.IndexByte(v.Text(), ':') != len("24") || v.Text() > "24:00:00" {
		return v, errors.New("it is not a time of day")
	}
	return v, nil
}

// withoutTrailingZeros spells a time as the server prints it.
func withoutTrailingZeros(v connectors.Value) connectors.Value {
	if !strings.Contains(v.Text(), ".") {
		return v
	}
	return connectors.Time(strings.TrimSuffix(strings.TrimRight(v.Text(), "0"), "."))
}

func hasNUL(v connectors.Value) bool {
	var nested connectors.Record
	switch v.Kind() {
	case connectors.KindText:
		return strings.IndexByte(v.Text(), 0) >= 0
	case connectors.KindObject:
		nested = v.Object()
	case connectors.KindArray:
		nested.Values = v.Array()
	default:
	}
	for i, inner := range nested.Values {
		if hasNUL(inner) || nested.Names != nil && strings.IndexByte(nested.Names[i], 0) >= 0 {
			return true
		}
	}
	return false
}
