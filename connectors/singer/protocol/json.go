package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"tap/connectors"
)

const (
	// maxJSONDepth leaves room for a schema, which takes several levels for each of a record's.
	maxJSONDepth = 4*connectors.MaxDepth + 10
	// maxDigits bounds a number's length and its exponent, so that it can be a key.
	maxDigits = 10_000
)

// parseExact reads JSON in which a number is an integer or else a decimal with
// its very digits, where [connectors.ParseJSON] would round it to a float.
func parseExact(data []byte) (connectors.Value, error) { return parseWithin(data, 0) }

// parseWithin is [parseExact] for at most so many fields and elements.
func parseWithin(data []byte, maxValues int) (connectors.Value, error) {
	return connectors.JSONRules{Number: exactNumber, MaxDepth: maxJSONDepth, MaxValues: maxValues, Strict: true}.Parse(data)
}

// explainNonFinite names the field, if a line stops being JSON at a NaN or an
// Infinity, which Python writes bare.
func explainNonFinite(line []byte, err error) error {
	fault, ok := errors.AsType[*connectors.JSONError](err)
	if !ok || fault.Path == nil {
		return err
	}
	value := line[len(bytes.TrimSuffix(line[:fault.Offset], []byte("-"))):]
	for _, word := range []string{"NaN", "Infinity", "-Infinity"} {
		if bytes.HasPrefix(value, []byte(word)) {
			field := strings.TrimPrefix(dotted(fault.Path), "record.")
			return connectors.WithRemedy(fmt.Errorf("field %.200q is a bare %s, which JSON does not allow", field, word),
				"have the tap send null or text there, or leave the field unselected")
		}
	}
	return err
}

// exactNumber reads a valid JSON number.
func exactNumber(text string) (connectors.Value, error) {
	exponent := "0"
	if e := strings.IndexAny(text, "eE"); e >= 0 {
		exponent = text[e+1:]
	} else if !strings.Contains(text, ".") {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return connectors.Int(n), nil
		}
		if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return connectors.Uint(n), nil
		}
	}
	if power, err := strconv.Atoi(exponent); err != nil || power > maxDigits || power < -maxDigits || len(text) > maxDigits {
		return connectors.Null(), fmt.Errorf("the number %.20s is out of range", text)
	}
	return connectors.Decimal(text), nil
}

func isJSONNumber(text string) bool {
	return text != "" && strings.Trim(text, "0123456789+-.eE") == "" && json.Valid([]byte(text))
}

// member reads a field of what may not be an object.
func member(v connectors.Value, name string) connectors.Value {
	if v.Kind() != connectors.KindObject {
		return connectors.Null()
	}
	return v.Object().Get(name)
}

// elements reads an array, a lone value as an array of one, and null as none.
func elements(v connectors.Value) []connectors.Value {
	switch v.Kind() {
	case connectors.KindNull:
		return nil
	case connectors.KindArray:
		return v.Array()
	default:
		return []connectors.Value{v}
	}
}

func textArray(texts []string) connectors.Value {
	values := make([]connectors.Value, len(texts))
	for i, text := range texts {
		values[i] = connectors.Text(text)
	}
	return connectors.Array(values)
}

// object builds a JSON object whose fields keep their order.
type object connectors.Record

func (o *object) add(name string, v connectors.Value) *object {
	o.Names, o.Values = append(o.Names, name), append(o.Values, v)
	return o
}

func (o *object) text(name, text string) *object { return o.add(name, connectors.Text(text)) }

func (o *object) value() connectors.Value { return connectors.Object(connectors.Record(*o)) }

// excerpt shows a value in a message.
func excerpt(v connectors.Value) string { return fmt.Sprintf("%.60s", connectors.AppendJSON(nil, v)) }
