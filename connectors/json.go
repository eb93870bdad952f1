package connectors

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// MaxDepth is the deepest nesting of objects and arrays that is accepted.
const MaxDepth = 200

// AppendJSON appends v as JSON. Numbers keep every digit, and whatever JSON has
// no type for becomes its canonical text.
func AppendJSON(dst []byte, v Value) []byte {
	switch v.kind {
	case KindObject, KindArray:
		return appendNestedJSON(dst, v)
	case KindNull, KindBool, KindInt, KindUint:
		return append(dst, v.String()...)
	case KindFloat:
		if f := v.Float(); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return append(dst, v.String()...)
		}
	case KindDecimal:
		if !strings.ContainsAny(v.text, "NI") {
			return append(dst, v.text...)
		}
	default:
	}
	return appendJSONString(dst, v.String())
}

// MarshalJSON is [AppendJSON].
func (v Value) MarshalJSON() ([]byte, error) { return AppendJSON(nil, v), nil }

func appendNestedJSON(dst []byte, v Value) []byte {
	brackets := "[]"
	if v.kind == KindObject {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i, element := range v.nested.Values {
		if i > 0 {
			dst = append(dst, ',')
		}
		if v.kind == KindObject {
			dst = append(appendJSONString(dst, v.nested.Names[i]), ':')
		}
		dst = AppendJSON(dst, element)
	}
	return append(dst, brackets[1])
}

func appendJSONString(dst []byte, text string) []byte {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(append(append(dst, '"'), text...), '"')
	}
	out := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// ParseJSON reads one JSON value, keeping the order of fields. A number with a
// fraction or an exponent is a float, and any other is an exact integer. Of two
// fields with one name, the last value counts.
func ParseJSON(text string) (Value, error) { return parseJSONText(text, false) }

// ParseExactJSON is [ParseJSON], except that a number which a float would round
// is a decimal.
func ParseExactJSON(text string) (Value, error) { return parseJSONText(text, true) }

// InJSONColumn takes what was parsed as the whole value of a JSON column, so that null is [JSONNull].
func InJSONColumn(v Value, err error) (Value, error) {
	if err == nil && v.IsNull() {
		return JSONNull(), nil
	}
	return v, err
}

type jsonDecoder struct {
	*json.Decoder
	exact bool
}

func parseJSONText(text string, exact bool) (Value, error) {
	decoder := jsonDecoder{json.NewDecoder(strings.NewReader(text)), exact}
	decoder.UseNumber()
	v, err := parseJSON(decoder, 0)
	if err != nil {
		return Value{}, fmt.Errorf("invalid JSON: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return Value{}, errors.New("invalid JSON: more text follows the value")
	}
	return v, nil
}

func parseJSON(decoder jsonDecoder, depth int) (Value, error) {
	token, err := nextJSONToken(decoder)
	if err != nil {
		return Value{}, err
	}
	switch token := token.(type) {
	case bool:
		return Bool(token), nil
	case string:
		return Text(token), nil
	case json.Number:
		return parseJSONNumber(string(token), decoder.exact)
	case json.Delim:
		if depth >= MaxDepth {
			return Value{}, fmt.Errorf("nested more than %d levels deep", MaxDepth)
		}
		return parseNestedJSON(decoder, token == '{', depth+1)
	default:
		return Null(), nil
	}
}

func parseNestedJSON(decoder jsonDecoder, isObject bool, depth int) (Value, error) {
	var nested Record
	for decoder.More() {
		if isObject {
			name, err := parseJSON(decoder, depth)
			if err != nil {
				return Value{}, err
			}
			nested.Names = append(nested.Names, name.text)
		}
		v, err := parseJSON(decoder, depth)
		if err != nil {
			return Value{}, err
		}
		nested.Values = append(nested.Values, v)
	}
	if _, err := nextJSONToken(decoder); err != nil {
		return Value{}, err
	}
	if isObject {
		return Object(withoutRepeats(nested)), nil
	}
	return Array(nested.Values), nil
}

func nextJSONToken(decoder jsonDecoder) (json.Token, error) {
	token, err := decoder.Token()
	if errors.Is(err, io.EOF) {
		err = errors.New("the text ends too early")
	}
	return token, err
}

// withoutRepeats overwrites r, giving each name its first place and its last value.
func withoutRepeats(r Record) Record {
	places := map[string]int{}
	for i, name := range r.Names {
		place, seen := places[name]
		if !seen {
			place = len(places)
			places[name] = place
		}
		r.Names[place], r.Values[place] = name, r.Values[i]
	}
	return Record{r.Names[:len(places)], r.Values[:len(places)]}
}

func parseJSONNumber(text string, exact bool) (Value, error) {
	if strings.ContainsAny(text, ".eE") {
		if f, err := strconv.ParseFloat(text, 64); err == nil && (!exact || spells(f, text)) {
			return Float(f), nil
		}
	} else if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		if n == int64(int32(n)) {
			return Int32(int32(n)), nil
		}
		return Int(n), nil
	} else if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return Uint(n), nil
	}
	// A key has 16 bits for the position of the decimal point.
	if _, point := significantDigits([]byte(strings.TrimPrefix(text, "-"))); point != int(int16(point)) {
		return Value{}, fmt.Errorf("the number %.20s is out of range", text)
	}
	return Decimal(text), nil
}

// spells reports whether the shortest spelling of f has the value of text.
func spells(f float64, text string) bool {
	return bytes.Equal(appendNumberKey(nil, strconv.AppendFloat(nil, f, 'e', -1, 64)), appendNumberKey(nil, []byte(text)))
}
