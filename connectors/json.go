package connectors

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// AppendJSON appends v as JSON. Numbers keep every digit, and whatever JSON has
// no type for becomes its canonical text.
func AppendJSON(dst []byte, v Value) []byte {
	switch v.kind {
	case KindObject, KindArray:
		return appendNestedJSON(dst, v)
	case KindInt:
		return strconv.AppendInt(dst, v.number, 10)
	case KindNull, KindBool, KindUint:
		return append(dst, v.String()...)
	case KindDate, KindDateTime, KindInstant:
		return append(v.appendMoment(append(dst, '"')), '"')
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
	if isPlain(text) {
		return append(append(append(dst, '"'), text...), '"')
	}
	out := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// isPlain reports whether text is its own spelling in a JSON string.
func isPlain(text string) bool {
	for _, c := range text {
		if c < ' ' || c == '"' || c == '\\' || c >= '\u2028' && (c <= '\u2029' || c == utf8.RuneError) {
			return false
		}
	}
	return true
}
