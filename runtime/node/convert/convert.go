// Package convert turns values into the types that TapFlow names. A conversion
// is exact or it fails: nothing is rounded, cut short or guessed.
package convert

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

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
