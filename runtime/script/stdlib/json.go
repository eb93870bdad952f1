package stdlib

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"go.starlark.net/starlark"

	"tap/connectors"
)

const maxIndent = 100

func loadJSON(c call) (starlark.Value, error) {
	var text string
	if err := c.unpack("text", &text); err != nil {
		return nil, err
	}
	v, err := connectors.ParseJSON(text)
	if err != nil {
		return nil, fmt.Errorf("json.loads: %w", err)
	}
	return FromValue(v)
}

// dumpJSON spaces and escapes as Python does. Decimals are numbers, and dates are text.
func dumpJSON(c call) (starlark.Value, error) {
	var given starlark.Value
	indent, w := -1, jsonWriter{ascii: true}
	if err := c.unpack("value", &given, "indent??", &indent, "sort_keys?", &w.sorted, "ensure_ascii?", &w.ascii); err != nil {
		return nil, err
	}
	v, err := ToValue(given, connectors.Null())
	if err != nil {
		return nil, fmt.Errorf("json.dumps: %w", err)
	}
	w.write(v)
	if indent < 0 {
		return starlark.String(w.out.String()), nil
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, w.out.Bytes(), "", strings.Repeat(" ", min(indent, maxIndent)))
	return starlark.String(indented.String()), err
}

type jsonWriter struct {
	out           bytes.Buffer
	sorted, ascii bool
}

func (w *jsonWriter) write(v connectors.Value) {
	switch v.Kind() {
	case connectors.KindObject:
		names := v.Object().Names
		if w.sorted {
			names = slices.Sorted(slices.Values(names))
		}
		w.list("{}", len(names), func(i int) {
			w.write(connectors.Text(names[i]))
			w.out.WriteString(": ")
			w.write(v.Object().Get(names[i]))
		})
	case connectors.KindArray:
		w.list("[]", len(v.Array()), func(i int) { w.write(v.Array()[i]) })
	default:
		for _, r := range string(connectors.AppendJSON(nil, v)) {
			if r < utf8.RuneSelf || !w.ascii {
				w.out.WriteRune(r)
				continue
			}
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&w.out, `\u%04x`, unit)
			}
		}
	}
}

func (w *jsonWriter) list(brackets string, n int, item func(i int)) {
	w.out.WriteByte(brackets[0])
	for i := range n {
		if i > 0 {
			w.out.WriteString(", ")
		}
		item(i)
	}
	w.out.WriteByte(brackets[1])
}
