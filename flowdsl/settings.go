package flowdsl

import (
	"fmt"
	"math"
	"strings"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/script/stdlib"
)

// The limits of one option. A list that holds itself meets the first, and one
// that holds another many times over the second.
const (
	maxOptionDepth  = 100
	maxOptionValues = 100_000
)

// setting reads the value of a data source's option.
func (c *call) setting(option connectors.Option, v starlark.Value) graph.Setting {
	name := "option " + option.Name
	if variable, ok := v.(envReference); ok {
		return graph.Setting{Env: variable.name}
	}
	if option.Type == connectors.OptionJSON {
		setting := (&nestedReader{call: c, option: name}).read(name, v, 0)
		if setting.List == nil && setting.Dict == nil {
			c.want(name, "a list or a dict", v)
		}
		return setting
	}
	switch v.(type) {
	case starlark.Int, starlark.Float, starlark.Bool:
		return graph.Setting{Text: strings.ToLower(v.String())}
	default:
		return graph.Setting{Text: c.asText(name, v)}
	}
}

// nestedReader reads the lists and dicts of one option.
type nestedReader struct {
	*call
	option string
	count  int
}

func (r *nestedReader) read(path string, v starlark.Value, depth int) graph.Setting {
	if r.count++; r.count > maxOptionValues {
		r.fail("%s holds more than %d values", r.option, maxOptionValues)
	} else if depth > maxOptionDepth {
		r.fail("%s is nested more than %d levels deep", r.option, maxOptionDepth)
	}
	if r.err != nil {
		return graph.Setting{}
	}
	if dict, ok := v.(*starlark.Dict); ok {
		entries := []graph.Entry{}
		for key, item := range dict.Entries() {
			name := r.asText("a key of "+path, key)
			entries = append(entries, graph.Entry{Key: name, Setting: r.read(path+"."+name, item, depth+1)})
		}
		return graph.Setting{Dict: entries}
	}
	if elements, isList := items(v); isList {
		list := make([]graph.Setting, len(elements))
		for i, element := range elements {
			list[i] = r.read(fmt.Sprintf("%s[%d]", path, i), element, depth+1)
		}
		return graph.Setting{List: list}
	}
	return r.scalar(path, v)
}

func (r *nestedReader) scalar(path string, v starlark.Value) graph.Setting {
	switch v := v.(type) {
	case envReference:
		return graph.Setting{Env: v.name}
	case starlark.String:
		return graph.Setting{Text: r.asText(path, v)}
	case starlark.NoneType:
		return graph.Setting{Literal: "null"}
	case starlark.Bool, starlark.Int, stdlib.Decimal:
		return graph.Setting{Literal: strings.ToLower(v.String())}
	case starlark.Float:
		if f := float64(v); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return graph.Setting{Literal: v.String()}
		}
	}
	r.want(path, "text, a finite number, True, False, None, env(), a list or a dict", v)
	return graph.Setting{}
}
