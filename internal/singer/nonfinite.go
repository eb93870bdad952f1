package singer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"tap/connectors"
)

// explainNonFinite names the field, if a line stops being JSON at a NaN or an
// Infinity, which Python writes bare. Otherwise it gives nil.
func explainNonFinite(line []byte, offset int) error {
	for _, word := range []string{"NaN", "Infinity"} {
		if !bytes.HasPrefix(line[offset:], []byte(word)) {
			continue
		}
		before, negative := bytes.CutSuffix(line[:offset], []byte("-"))
		if negative {
			word = "-" + word
		}
		if path := openFields(before); path != nil {
			field := strings.TrimPrefix(dotted(path), "record.")
			return connectors.WithRemedy(fmt.Errorf("field %.200q is a bare %s, which JSON does not allow", field, word),
				"have the tap send null or text there, or leave the field unselected")
		}
	}
	return nil
}

// openFields is the path of the value that would follow the start of a JSON text.
func openFields(start []byte) (path []string) {
	type level struct {
		isObject, inValue bool
		field             string
	}
	levels := []level{{}}
	decoder := json.NewDecoder(bytes.NewReader(start))
	decoder.UseNumber()
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		switch top := &levels[len(levels)-1]; {
		case token == json.Delim('{'), token == json.Delim('['):
			levels = append(levels, level{isObject: token == json.Delim('{')})
		case token == json.Delim('}'), token == json.Delim(']'):
			levels = levels[:len(levels)-1]
			levels[len(levels)-1].inValue = false
		case top.isObject && !top.inValue:
			top.field, top.inValue = token.(string)
		default:
			top.inValue = false
		}
	}
	for _, open := range levels {
		if open.inValue {
			path = append(path, open.field)
		}
	}
	return path
}
