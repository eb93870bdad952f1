package flowdsl

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/script/stdlib"
)

// call is one use of a declaration. Its readers keep the first failure and give
// a zero value, so a method reads all that it needs and then checks once.
// They name a wrong value's type and never the value, which may be a secret.
type call struct {
	session  *Session
	thread   *starlark.Thread
	receiver starlark.Value
	values   starlark.StringDict
	// label goes before err.
	label string
	err   error
}

func (c *call) ctx() context.Context { return stdlib.Context(c.thread) }

// origin is the call's place in the user's text.
func (c *call) origin() string {
	if caller := c.position(); caller.IsValid() {
		return caller.String()
	}
	return ""
}

func (c *call) position() syntax.Position {
	for _, frame := range slices.Backward(c.thread.CallStack()) {
		if frame.Pos.Line > 0 {
			return frame.Pos
		}
	}
	return syntax.Position{}
}

// check keeps err if it is the first, and reports whether all is still well.
func (c *call) check(err error) bool {
	if c.err == nil {
		c.err = err
	}
	return c.err == nil
}

// checkLabelled is check for an error that already says what was being done.
func (c *call) checkLabelled(err error) bool {
	if c.err == nil && err != nil {
		c.label = ""
	}
	return c.check(err)
}

func (c *call) fail(format string, args ...any) { c.check(fmt.Errorf(format, args...)) }

func (c *call) want(name, what string, got starlark.Value) {
	c.fail("%s: got %s, want %s", name, got.Type(), what)
}

func (c *call) given(name string) bool { return c.values[name] != starlark.None }

// text reads text, for which None is empty.
func (c *call) text(name string) string {
	if !c.given(name) {
		return ""
	}
	return c.asText(name, c.values[name])
}

func (c *call) asText(name string, v starlark.Value) string {
	text, ok := v.(starlark.String)
	if !ok {
		c.want(name, "text", v)
	} else if !utf8.ValidString(string(text)) {
		c.fail("%s: the text is cut inside a character", name)
	}
	return string(text)
}

// word reads text that is not blank.
func (c *call) word(name string) string { return c.asWord(name, c.values[name]) }

func (c *call) asWord(name string, v starlark.Value) string {
	text := c.asText(name, v)
	if strings.TrimSpace(text) == "" {
		c.fail("%s: the text is empty", name)
	}
	return text
}

// optionalWord reads text that is not blank, or None.
func (c *call) optionalWord(name string) string {
	if !c.given(name) {
		return ""
	}
	return c.word(name)
}

func (c *call) flag(name string) bool {
	flag, ok := c.values[name].(starlark.Bool)
	if !ok {
		c.want(name, "True or False", c.values[name])
	}
	return bool(flag)
}

// count reads a whole number from 1 to most.
func (c *call) count(name string, most int) int { return c.between(name, 1, most) }

// between reads a whole number from least to most.
func (c *call) between(name string, least, most int) int {
	n, ok := c.values[name].(starlark.Int)
	if !ok {
		c.want(name, "a whole number", c.values[name])
		return 0
	}
	count, fits := n.Int64()
	if !fits || count < int64(least) || count > int64(most) {
		c.fail("%s is %v; want from %d to %d", name, n, least, most)
	}
	return int(count)
}

func (c *call) number(name string) float64 {
	n, ok := starlark.AsFloat(c.values[name])
	if !ok || math.IsNaN(n) || math.IsInf(n, 0) {
		c.want(name, "a finite number", c.values[name])
	}
	return n
}

// choice reads one of choices, in any letter case.
func (c *call) choice(name string, choices ...string) string {
	return c.asChoice(name, c.values[name], choices)
}

func (c *call) asChoice(name string, v starlark.Value, choices []string) string {
	text := c.asText(name, v)
	for _, choice := range choices {
		if strings.EqualFold(text, choice) {
			return choice
		}
	}
	unknown := fmt.Errorf("%s cannot be %q%s", name, text, spell.Hint(text, choices))
	c.check(connectors.WithRemedy(unknown, "the choices are %s", strings.Join(choices, ", ")))
	return ""
}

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
