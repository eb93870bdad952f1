package flowdsl

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/script/stdlib"
)

func maskMethod() declaration {
	return declaration{
		name: "mask", summary: "Hides fields of the tables that the flow reads and looks up, as they are read, also in tables and columns that come later. " +
			"A name that matches nothing is an error.",
		params: []param{
			required("fields", `A dict from "column" or "table.column", with * for any characters, to a method: "hash" is HMAC-SHA-256 in hex, so equal values still join; `+
				`"partial" keeps the last four characters of a longer value; "null"; or {"value": x}`),
			optional("key", starlark.None, "The key for hash, as env(...) or file(...)"),
		},
		example: `flow.mask({"orders.status": "partial", "*.total": {"value": 0}})`,
		run:     addNode("fields masked", func(c *call) graph.Step { return graph.Step{Mask: c.mask()} }),
	}
}

func (c *call) mask() *graph.Mask {
	spec := &graph.Mask{}
	if held, isReference := c.values["key"].(reference); isReference {
		spec.Key = held.setting()
	} else if c.given("key") {
		c.check(connectors.WithRemedy(errors.New("key: it would be stored with the flow, so it must come from env() or file()"), `give key=env("MASK_KEY")`))
	}
	fields, isDict := c.values["fields"].(*starlark.Dict)
	if !isDict {
		c.want("fields", `a dict such as {"customers.email": "hash"}`, c.values["fields"])
		return spec
	}
	for name, method := range fields.Entries() {
		spec.Rules = append(spec.Rules, c.maskRule(c.asWord("fields: a name", name), method))
	}
	c.check(spec.Validate())
	return spec
}

func (c *call) maskRule(name string, method starlark.Value) graph.MaskRule {
	label := fmt.Sprintf("the method of %q", name)
	dict, isDict := method.(*starlark.Dict)
	if !isDict {
		choices := []string{string(graph.MaskHash), string(graph.MaskPartial), string(graph.MaskNull)}
		if _, isText := method.(starlark.String); !isText {
			c.want(label, `"hash", "partial", "null" or {"value": x}`, method)
		}
		return graph.MaskRule{Name: name, Method: graph.MaskMethod(c.asChoice(label, method, choices))}
	}
	rule := graph.MaskRule{Name: name, Method: graph.MaskValue}
	value, found, _ := dict.Get(starlark.String("value")) // text is hashable
	switch {
	case !found || dict.Len() > 1:
		c.fail(`%s: a dict has just the key "value"`, label)
	case value == starlark.None:
		rule.Method = graph.MaskNull
	case value.Type() == "string" || value.Type() == "bool" || isNumber(value):
		rule.Value = (&nestedReader{call: c}).scalar(label, value)
	default:
		c.want(label+": value", "text, a number, True or False", value)
	}
	return rule
}

func isNumber(v starlark.Value) bool {
	switch v.(type) {
	case starlark.Int, starlark.Float, stdlib.Decimal:
		return true
	}
	return false
}
