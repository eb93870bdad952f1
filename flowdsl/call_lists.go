package flowdsl

import (
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"
)

func items(v starlark.Value) (elements []starlark.Value, isList bool) {
	switch v := v.(type) {
	case *starlark.List:
		return slices.Collect(v.Elements()), true
	case starlark.Tuple:
		return v, true
	default:
		return nil, false
	}
}

// flattened reads one value, a list of them, or several arguments of either sort.
func (c *call) flattened(name string) []starlark.Value {
	outer, isList := items(c.values[name])
	if !isList {
		return []starlark.Value{c.values[name]}
	}
	var all []starlark.Value
	for _, v := range outer {
		inner, isList := items(v)
		if !isList {
			inner = []starlark.Value{v}
		}
		all = append(all, inner...)
	}
	if len(all) == 0 {
		c.fail("%s: the list is empty", name)
	}
	return all
}

// words reads one name or more.
func (c *call) words(name string) []string {
	var words []string
	for _, v := range c.flattened(name) {
		words = append(words, c.asWord(name, v))
	}
	return words
}

func (c *call) optionalWords(name string) []string {
	if !c.given(name) {
		return nil
	}
	return c.words(name)
}

// rows reads a list of lists of names, each as long as shape. A dict gives pairs.
func (c *call) rows(name string, shape ...string) [][]string {
	list, isList := items(c.values[name])
	if dict, ok := c.values[name].(*starlark.Dict); ok {
		for _, pair := range dict.Items() {
			list, isList = append(list, pair), true
		}
	}
	wrong := fmt.Errorf("%s: want a list such as [[%s], ...]", name, strings.Join(shape, ", "))
	if !isList || len(list) == 0 {
		c.check(wrong)
	}
	var rows [][]string
	for _, v := range list {
		cells, _ := items(v)
		if len(cells) != len(shape) {
			c.check(wrong)
			return nil
		}
		row := make([]string, len(shape))
		for i, cell := range cells {
			row[i] = c.asWord(name+": "+shape[i], cell)
		}
		rows = append(rows, row)
	}
	return rows
}

func (c *call) pairs(name, first, second string) [][2]string {
	var pairs [][2]string
	for _, row := range c.rows(name, first, second) {
		pairs = append(pairs, [2]string(row))
	}
	return pairs
}
