package astext

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"tap/connectors"
)

// KeyText gives equal numbers one text.
func KeyText(v connectors.Value) string {
	if number, finite := connectors.PlainNumber(v); finite {
		return number
	}
	return v.String()
}

// IsReadAs reports whether [ReadKey] gives back a value like v.
func IsReadAs(kind connectors.Kind, text string, v connectors.Value) bool {
	got := ReadKey(kind, text).Kind()
	return got == v.Kind() || got.IsNumber() && v.Kind().IsNumber()
}

// ReadKey gives the value of a field of this kind that has just this text, or else the text.
func ReadKey(kind connectors.Kind, text string) connectors.Value {
	v := connectors.Text(text)
	switch {
	case kind == connectors.KindText:
		return v
	case kind == connectors.KindAny || kind == connectors.KindNull:
		if id := ReadKey(connectors.KindObjectID, text); id.Kind() != connectors.KindText {
			return id
		}
		return ReadKey(connectors.KindInt, text)
	case kind.IsNumber():
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			v = connectors.Int(n)
		} else if number, err := ParseJSON([]byte(text)); err == nil && number.Kind().IsNumber() && !strings.ContainsAny(text, "eE") {
			v = number
		}
	case kind == connectors.KindBool:
		v = connectors.Bool(text == "true")
	default:
		v = Parse(kind, text)
	}
	if KeyText(v) != text {
		return connectors.Text(text)
	}
	return v
}

func tagged(kind connectors.Kind, v connectors.Value) connectors.Value {
	return connectors.Object(connectors.Record{Names: []string{kind.String()}, Values: []connectors.Value{v}})
}

// ToPart spells a part of a key in JSON's own types. A value that its field's kind would misread becomes an object, as in {"text":"7"}.
func ToPart(kind connectors.Kind, v connectors.Value) (connectors.Value, error) {
	text := KeyText(v)
	switch own := v.Kind(); {
	case v.IsJSONNull():
		return tagged(own, v), nil
	case own == connectors.KindNull, own == connectors.KindBool:
		return v, nil
	case own == connectors.KindObject, own == connectors.KindArray:
		inner, err := TagElements(v)
		return tagged(own, inner), err
	case !IsReadAs(own, text, v):
		return v, connectors.WithRemedy(fmt.Errorf("the key's value %.100s cannot be part of an id", text), "name another key with pk=[...]")
	case own.IsNumber():
		return connectors.Decimal(text), nil
	case IsReadAs(kind, text, v):
		return connectors.Text(text), nil
	default:
		return tagged(own, connectors.Text(text)), nil
	}
}

// FromPart is the inverse of [ToPart].
func FromPart(kind connectors.Kind, part connectors.Value) connectors.Value {
	if part.Kind() == connectors.KindText {
		return ReadKey(kind, part.Text())
	}
	if part.Kind() != connectors.KindObject || len(part.Object().Names) != 1 || kind.UnmarshalText([]byte(part.Object().Names[0])) != nil {
		return part
	}
	switch inner := part.Object().Values[0]; inner.Kind() {
	case connectors.KindNull:
		return connectors.JSONNull()
	case connectors.KindObject, connectors.KindArray:
		return UntagElements(inner)
	default:
		return ReadKey(kind, inner.Text())
	}
}

// TagElements is [ToPart] for each value in an object or an array.
func TagElements(v connectors.Value) (_ connectors.Value, err error) {
	inner := mapElements(v, func(element connectors.Value) connectors.Value {
		part, unfit := ToPart(connectors.KindText, element)
		err = cmp.Or(err, unfit)
		return part
	})
	return inner, err
}

// UntagElements is the inverse of [TagElements].
func UntagElements(v connectors.Value) connectors.Value {
	return mapElements(v, func(element connectors.Value) connectors.Value { return FromPart(connectors.KindText, element) })
}

// mapElements changes each value in an object or an array.
func mapElements(v connectors.Value, change func(connectors.Value) connectors.Value) connectors.Value {
	elements := make([]connectors.Value, len(v.Object().Values))
	for i, element := range v.Object().Values {
		elements[i] = change(element)
	}
	if v.Kind() == connectors.KindArray {
		return connectors.Array(elements)
	}
	return connectors.Object(connectors.Record{Names: v.Object().Names, Values: elements})
}
