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
