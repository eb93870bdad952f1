// Package convert turns values into the types that TapFlow names. A conversion
// is exact or it fails: nothing is rounded, cut short or guessed.
package convert

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cockroachdb/apd/v3"

	"tap/connectors"
	"tap/internal/spell"
)

// Type is one of TapFlow's types, as returned by [Lookup].
type Type struct {
	name    string
	column  connectors.Column
	accepts func(connectors.Kind) bool // besides null and text
	convert func(connectors.Value) (connectors.Value, error)
}

func types() []Type {
	type column = connectors.Column
	anything := func(connectors.Kind) bool { return true }
	numeric := func(k connectors.Kind) bool { return k.IsNumber() || k == connectors.KindBool }
	numericOrDate := func(k connectors.Kind) bool { return numeric(k) || k.IsDate() }
	dateOrMillis := func(k connectors.Kind) bool { return k.IsDate() || k.IsNumber() }
	return []Type{
		{"String", column{Kind: connectors.KindText}, anything, toText},
		{"Double", column{Kind: connectors.KindFloat, Bits: 64}, numeric, toFloat(64)},
		{"Float", column{Kind: connectors.KindFloat, Bits: 32}, numeric, toFloat(32)},
		{"Long", column{Kind: connectors.KindInt, Bits: 64}, numericOrDate, toLong},
		{"Integer", column{Kind: connectors.KindInt, Bits: 32}, numeric, toInteger},
		{"BigDecimal", column{Kind: connectors.KindDecimal}, numeric, toDecimal},
		{"Boolean", column{Kind: connectors.KindBool}, numeric, toBool},
		{"Date", column{Kind: connectors.KindDate}, dateOrMillis, toDate},
		{"DateTime", column{Kind: connectors.KindInstant, Scale: 6}, dateOrMillis, toInstant},
		nestedType("Map", connectors.KindObject),
		nestedType("Array", connectors.KindArray),
	}
}

// Names lists the types that Lookup knows.
func Names() []string {
	var names []string
	for _, t := range types() {
		names = append(names, t.name)
	}
	return names
}

// Lookup finds a type by name, in any letter case.
func Lookup(name string) (Type, error) {
	for _, t := range types() {
		if strings.EqualFold(t.name, name) {
			return t, nil
		}
	}
	unknown := fmt.Errorf("unknown type %q%s", name, spell.Hint(name, Names()))
	return Type{}, connectors.WithRemedy(unknown, "the types are %s", strings.Join(Names(), ", "))
}

func (t Type) String() string { return t.name }

// Column describes a nullable field of this type.
func (t Type) Column(name string) connectors.Column {
	column := t.column
	column.Name, column.Nullable = name, true
	return column
}

// Accepts reports whether any value of a kind converts to this type.
func (t Type) Accepts(k connectors.Kind) bool {
	return k == connectors.KindNull || k == connectors.KindAny || k == connectors.KindText || t.accepts(k)
}

// Convert gives v in this type. Null stays null.
func (t Type) Convert(v connectors.Value) (connectors.Value, error) {
	if v.IsNull() {
		return v, nil
	}
	if !t.Accepts(v.Kind()) {
		return connectors.Null(), fmt.Errorf("cannot convert %s to %s", Describe(v), t.name)
	}
	converted, err := t.convert(v)
	if err != nil {
		return connectors.Null(), fmt.Errorf("cannot convert %s to %s: %w", Describe(v), t.name, err)
	}
	return converted, nil
}

// Describe spells a value for a message, with its kind, and shortens a long one.
func Describe(v connectors.Value) string {
	const most = 60
	text := string(connectors.AppendJSON(nil, v))
	if utf8.RuneCountInString(text) > most {
		return fmt.Sprintf("the %s %.*s…", v.Kind(), most, text)
	}
	return fmt.Sprintf("the %s %s", v.Kind(), text)
}

func toText(v connectors.Value) (connectors.Value, error) {
	if v.Kind() != connectors.KindBytes {
		return connectors.Text(v.String()), nil
	}
	if !utf8.ValidString(v.Text()) {
		return v, errors.New("the bytes are not UTF-8")
	}
	return connectors.Text(v.Text()), nil
}

func toBool(v connectors.Value) (connectors.Value, error) {
	if word := strings.ToLower(strings.TrimSpace(v.String())); word == "true" || word == "false" {
		return connectors.Bool(word == "true"), nil
	}
	if n, err := wholeNumber(v); err == nil && (n == 0 || n == 1) {
		return connectors.Bool(n == 1), nil
	}
	return v, errors.New("want true, false, 1 or 0")
}

// nestedType takes values of its own kind, and their JSON text.
func nestedType(name string, kind connectors.Kind) Type {
	convert := func(v connectors.Value) (connectors.Value, error) {
		if v.Kind() == kind {
			return v, nil
		}
		parsed, err := connectors.ParseJSON(v.Text())
		if err == nil && parsed.Kind() != kind && !parsed.IsNull() {
			err = fmt.Errorf("the JSON is not an %s", kind)
		}
		return parsed, err
	}
	return Type{name, connectors.Column{Kind: kind}, func(k connectors.Kind) bool { return k == kind }, convert}
}

// maxDigits bounds a number's digits and its exponent. It is the range of
// BSON's Decimal128, the widest that a source has.
const maxDigits = 6176

var errNotNumber = errors.New("it is not a number")

// Exact reads a number, a boolean or the text of a number as a finite decimal.
// A float stands for its shortest text, so 0.1 is one tenth.
func Exact(v connectors.Value) (*apd.Decimal, error) {
	var text string
	switch v.Kind() {
	case connectors.KindBool, connectors.KindInt:
		return apd.New(v.Int(), 0), nil
	case connectors.KindFloat:
		text = floatDigits(v.Float())
	default:
		text = strings.TrimSpace(v.String())
	}
	if len(text) > maxDigits {
		return nil, fmt.Errorf("it has more than %d digits", maxDigits)
	}
	d, _, err := apd.NewFromString(text)
	if err != nil || d.Form != apd.Finite || d.Coeff.Sign() < 0 {
		return nil, errNotNumber
	}
	if d.Exponent > maxDigits || d.Exponent < -maxDigits {
		return nil, fmt.Errorf("its exponent is past %d", maxDigits)
	}
	return d, nil
}

// floatDigits keeps every digit of a float in the range of the integers, whose
// shortest text would be another integer.
func floatDigits(f float64) string {
	if f == math.Trunc(f) && math.Abs(f) <= math.MaxUint64 {
		return strconv.FormatFloat(f, 'f', 0, 64)
	}
	return strconv.FormatFloat(f, 'e', -1, 64)
}

// FromExact makes a decimal value, with no exponent unless it is very long.
func FromExact(d *apd.Decimal) connectors.Value {
	const longest = 100
	if d.IsZero() {
		d = apd.New(0, min(d.Exponent, 0))
	}
	if d.Exponent > longest || d.Exponent < -longest {
		return connectors.Decimal(d.Text('E'))
	}
	return connectors.Decimal(d.Text('f'))
}

func toDecimal(v connectors.Value) (connectors.Value, error) {
	if v.Kind() == connectors.KindDecimal {
		return v, nil
	}
	d, err := Exact(v)
	if err != nil {
		return v, err
	}
	return FromExact(d), nil
}

func wholeNumber(v connectors.Value) (int64, error) {
	if v.Kind() == connectors.KindInt {
		return v.Int(), nil
	}
	d, err := Exact(v)
	if err != nil {
		return 0, err
	}
	var fraction apd.Decimal
	d.Modf(nil, &fraction)
	if !fraction.IsZero() {
		return 0, errors.New("it has a fraction")
	}
	n, err := d.Int64()
	if err != nil {
		return 0, errors.New("it does not fit 64 bits")
	}
	return n, nil
}

// toLong gives a date as milliseconds since 1970.
func toLong(v connectors.Value) (connectors.Value, error) {
	if v.Kind().IsDate() {
		if v.UnixMicro()%1000 != 0 {
			return v, errors.New("it has a fraction of a millisecond")
		}
		return connectors.Int(v.UnixMicro() / 1000), nil
	}
	n, err := wholeNumber(v)
	return connectors.Int(n), err
}

func toInteger(v connectors.Value) (connectors.Value, error) {
	n, err := wholeNumber(v)
	if err == nil && (n < math.MinInt32 || n > math.MaxInt32) {
		err = errors.New("it does not fit 32 bits")
	}
	return connectors.Int32(int32(n)), err
}

// toFloat takes a number if the nearest float is that number, or prints as it.
func toFloat(bits int) func(connectors.Value) (connectors.Value, error) {
	return func(v connectors.Value) (connectors.Value, error) {
		if v.Kind() == connectors.KindFloat && (bits == 64 || math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)) {
			return v, nil
		}
		want, err := Exact(v)
		if err != nil {
			return v, err
		}
		if f, err := strconv.ParseFloat(want.String(), bits); err == nil {
			for _, text := range []string{strconv.FormatFloat(f, 'e', -1, bits), floatDigits(f)} {
				if got, _, err := apd.NewFromString(text); err == nil && got.Cmp(want) == 0 {
					f, err = got.Float64()
					return connectors.Float(f), err
				}
			}
		}
		return v, fmt.Errorf("a float of %d bits cannot hold all of its digits", bits)
	}
}

// The milliseconds since 1970 that fall in the years 1 to 9999.
const (
	firstMilli = -62135596800000
	lastMilli  = 253402300799999
)

// ParseDate reads text that starts with the year, so that the day and the month
// cannot be confused. The result is a date, a date-time in UTC, or an instant if
// the text has a zone.
func ParseDate(text string) (connectors.Value, error) {
	text = strings.Replace(strings.ReplaceAll(strings.TrimSpace(text), "/", "-"), "T", " ", 1)
	if t, err := time.Parse("2006-1-2", text); err == nil {
		return connectors.Date(t), nil
	}
	for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
		for _, clock := range []string{"2006-1-2 15:04:05", "2006-1-2 15:04"} {
			t, err := time.Parse(clock+zone, text)
			switch {
			case err != nil:
			case t.Nanosecond()%1000 != 0:
				return connectors.Null(), errors.New("it has a fraction of a microsecond")
			case zone == "":
				return connectors.DateTime(t, time.UTC), nil
			default:
				return connectors.Instant(t), nil
			}
		}
	}
	return connectors.Null(), errors.New("want a real date with the year first, such as 2024-01-31 or 2024-01-31 08:30:00")
}

// AddMonths stops at the end of a shorter month, as SQL and Java do.
func AddMonths(t time.Time, months int64) time.Time {
	moved := t.AddDate(0, int(months), 0)
	if moved.Day() != t.Day() {
		return moved.AddDate(0, 0, -moved.Day())
	}
	return moved
}

// readTime reads a date, its text, or milliseconds since 1970.
func readTime(v connectors.Value) (time.Time, error) {
	switch {
	case v.Kind().IsDate():
		return v.Time(), nil
	case v.Kind() == connectors.KindText:
		parsed, err := ParseDate(v.Text())
		return parsed.Time(), err
	}
	millis, err := wholeNumber(v)
	if err == nil && (millis < firstMilli || millis > lastMilli) {
		err = errors.New("as milliseconds since 1970 it is outside the years 1 to 9999")
	}
	return time.UnixMilli(millis).UTC(), err
}

func toInstant(v connectors.Value) (connectors.Value, error) {
	t, err := readTime(v)
	return connectors.Instant(t), err
}

func toDate(v connectors.Value) (connectors.Value, error) {
	t, err := readTime(v)
	if hour, minute, second := t.Clock(); err == nil && hour+minute+second+t.Nanosecond() != 0 {
		err = connectors.WithRemedy(errors.New("it has a time of day"), "use the type DateTime to keep the time")
	}
	return connectors.Date(t), err
}
