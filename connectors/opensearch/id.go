package opensearch

import (
	"fmt"
	"strconv"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/astext"
)

const maxIDBytes = 512

// keying has the kind of each field of a key, and turns keys into ids and back.
//
// The id of one field is its text, if that reads back as the same value. Any other is a
// JSON array, in which a value that its field's kind would misread is an object, as in {"text":"7"}.
type keying []connectors.Kind

func (k keying) id(key connectors.Key) (id string, err error) {
	if len(key) == 1 {
		v := key[0]
		id = textOf(v)
		// A shorter key is the id of a document that somebody else wrote.
		if len(k) > 1 || id != "" && isReadAs(k[0], id, v) && k.parseArray(id) == nil {
			return id, checkLength(id)
		}
	}
	parts := make([]connectors.Value, len(key))
	for i, v := range key {
		if parts[i], err = toPart(k[i], v); err != nil {
			return "", err
		}
	}
	id = connectors.Array(parts).String()
	return id, checkLength(id)
}

func checkLength(id string) error {
	if len(id) > maxIDBytes {
		return connectors.WithRemedy(fmt.Errorf("the key takes %d bytes, and an _id at most %d", len(id), maxIDBytes), "name a shorter key with pk=[...]")
	}
	return nil
}

func (k keying) key(id string) connectors.Key {
	if key := k.parseArray(id); key != nil {
		return key
	}
	if len(k) == 1 {
		return connectors.Key{read(k[0], id)}
	}
	return connectors.Key{connectors.Text(id)}
}

// parseArray is nil unless id is just as an array of a key's parts is written.
func (k keying) parseArray(id string) connectors.Key {
	if !strings.HasPrefix(id, "[") {
		return nil
	}
	parts, err := astext.ParseJSON([]byte(id))
	if err != nil || len(parts.Array()) != len(k) {
		return nil
	}
	key, again := make(connectors.Key, len(k)), make([]connectors.Value, len(k))
	for i, part := range parts.Array() {
		key[i] = fromPart(k[i], part)
		again[i], _ = toPart(k[i], key[i]) // a failure makes the text differ
	}
	if connectors.Array(again).String() != id {
		return nil
	}
	return key
}

// textOf gives equal numbers one text.
func textOf(v connectors.Value) string {
	if number, finite := connectors.PlainNumber(v); finite {
		return number
	}
	return v.String()
}

func isReadAs(kind connectors.Kind, text string, v connectors.Value) bool {
	got := read(kind, text).Kind()
	return got == v.Kind() || got.IsNumber() && v.Kind().IsNumber()
}

// read gives the value of a field of this kind that has just this text, or else the text.
func read(kind connectors.Kind, text string) connectors.Value {
	v := connectors.Text(text)
	switch {
	case kind == connectors.KindText:
		return v
	case kind == connectors.KindAny || kind == connectors.KindNull:
		if id := read(connectors.KindObjectID, text); id.Kind() != connectors.KindText {
			return id
		}
		return read(connectors.KindInt, text)
	case kind.IsNumber():
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			v = connectors.Int(n)
		} else if number, err := astext.ParseJSON([]byte(text)); err == nil && number.Kind().IsNumber() && !strings.ContainsAny(text, "eE") {
			v = number
		}
	case kind == connectors.KindBool:
		v = connectors.Bool(text == "true")
	default:
		v = astext.Parse(kind, text)
	}
	if textOf(v) != text {
		return connectors.Text(text)
	}
	return v
}

func tagged(kind connectors.Kind, v connectors.Value) connectors.Value {
	return connectors.Object(connectors.Record{Names: []string{kind.String()}, Values: []connectors.Value{v}})
}

func toPart(kind connectors.Kind, v connectors.Value) (part connectors.Value, err error) {
	text := textOf(v)
	switch own := v.Kind(); {
	case v.IsJSONNull():
		return tagged(own, v), nil
	case own == connectors.KindNull, own == connectors.KindBool:
		return v, nil
	case own == connectors.KindObject, own == connectors.KindArray:
		inner := mapElements(v, func(element connectors.Value) connectors.Value {
			part, unfit := toPart(connectors.KindText, element)
			if unfit != nil {
				err = unfit
			}
			return part
		})
		return tagged(own, inner), err
	case !isReadAs(own, text, v):
		return part, connectors.WithRemedy(fmt.Errorf("the key's value %.100s cannot be part of an _id", text), "name another key with pk=[...]")
	case own.IsNumber():
		return connectors.Decimal(text), nil
	case isReadAs(kind, text, v):
		return connectors.Text(text), nil
	default:
		return tagged(own, connectors.Text(text)), nil
	}
}

func fromPart(kind connectors.Kind, part connectors.Value) connectors.Value {
	if part.Kind() == connectors.KindText {
		return read(kind, part.Text())
	}
	if part.Kind() != connectors.KindObject || len(part.Object().Names) != 1 || kind.UnmarshalText([]byte(part.Object().Names[0])) != nil {
		return part
	}
	switch inner := part.Object().Values[0]; inner.Kind() {
	case connectors.KindNull:
		return connectors.JSONNull()
	case connectors.KindObject, connectors.KindArray:
		return mapElements(inner, func(element connectors.Value) connectors.Value { return fromPart(connectors.KindText, element) })
	default:
		return read(kind, inner.Text())
	}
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
