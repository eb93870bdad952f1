package flowdsl

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/script/stdlib"
)

const (
	// diffContext is how many equal rows are shown on each side of a difference.
	diffContext = 2
	// maxDiffLines bounds a diff.
	maxDiffLines = 60
)

func assertFunctions() []declaration {
	return []declaration{{
		name: "assert_eq", summary: "Fails, and shows the difference, unless two values are equal. Numbers are compared by value whatever their types, and the order of a dict's fields does not count.",
		params: []param{
			required("got", "The value to check, such as a target's rows", "actual"),
			required("want", "What it should be", "expected"),
			optional("message", starlark.None, "Text to show if they differ", "msg"),
		},
		example: `assert_eq([{"id": 1, "total": Decimal("2.50")}], [{"total": 2.5, "id": 1}])`,
		run:     assertEqual,
	}}
}

func assertEqual(c *call) starlark.Value {
	message := c.text("message")
	got, want := c.compared("got"), c.compared("want")
	if c.err != nil || got.identity == want.identity {
		return starlark.None
	}
	lines := describeDifference(got, want)
	if message != "" {
		lines[0] = message + ": " + lines[0]
	}
	// The error is placed at this call, which in a helper does not say which of a test's lines failed.
	stack := c.thread.CallStack()
	for _, frame := range slices.Backward(stack[:max(len(stack)-2, 0)]) {
		if frame.Pos.Line > 0 {
			lines = append(lines, "called from "+frame.Pos.String())
		}
	}
	c.check(errors.New(strings.Join(lines, "\n  ")))
	return nil
}

// compared is a value as assert_eq sees it.
type compared struct {
	// identity is the same for equal values, and text is the value as a script would write it.
	identity, text string
	isList, isDict bool
	// parts are a list's items or a dict's values, and names that dict's keys.
	parts []compared
	names []string
}

func (c *call) compared(name string) compared {
	v, err := newCompared(c.values[name], 0)
	if err != nil {
		c.fail("%s: %w", name, err)
	}
	return v
}

func newCompared(v starlark.Value, depth int) (c compared, err error) {
	if depth > connectors.MaxDepth {
		return c, fmt.Errorf("a value holds itself, or is nested more than %d levels deep", connectors.MaxDepth)
	}
	values, isList := items(v)
	dict, isDict := v.(*starlark.Dict)
	if isDict {
		for key, item := range dict.Entries() {
			c.names, values = append(c.names, key.String()), append(values, item)
		}
	} else if !isList {
		return comparedScalar(v), nil
	}
	c.isList, c.isDict, c.parts = isList, isDict, make([]compared, len(values))
	identities, texts := make([]string, len(values)), make([]string, len(values))
	for i, item := range values {
		if c.parts[i], err = newCompared(item, depth+1); err != nil {
			return c, err
		}
		identities[i], texts[i] = c.parts[i].identity, c.parts[i].text
		if isDict {
			identities[i], texts[i] = c.names[i]+":"+identities[i], c.names[i]+": "+texts[i]
		}
	}
	open, end := "[", "]"
	if isDict {
		open, end = "{", "}"
		slices.Sort(identities)
	}
	c.identity, c.text = open+strings.Join(identities, ",")+end, open+strings.Join(texts, ", ")+end
	return c, nil
}

// comparedScalar takes values for equal as a key does.
func comparedScalar(v starlark.Value) compared {
	text, spelled := stdlib.Spell(v)
	if !spelled {
		text = v.String()
	}
	if set, ok := v.(*starlark.Set); ok {
		var members []string
		for member := range set.Elements() {
			members = append(members, comparedScalar(member).identity)
		}
		slices.Sort(members)
		return compared{identity: "set(" + strings.Join(members, ",") + ")", text: text}
	}
	if value, err := stdlib.ToValue(v, connectors.Null()); err == nil {
		return compared{identity: strconv.Quote(connectors.Key{value}.ID()), text: text}
	}
	return compared{identity: v.Type() + strconv.Quote(text), text: text}
}

// describeDifference gives a heading, and then the lines that go under it.
func describeDifference(got, want compared) []string {
	switch {
	case got.isDict && want.isDict:
		return append([]string{"the values differ (- want, + got)"}, changedRow(got, want)...)
	case !got.isList || !want.isList:
		return []string{fmt.Sprintf("got %s, want %s", got.text, want.text)}
	}
	heading := "the rows differ (- want, + got)"
	if len(got.parts) != len(want.parts) {
		heading = fmt.Sprintf("the rows differ: got %d, want %d (- want, + got)", len(got.parts), len(want.parts))
	}
	lines := abridged(diffRows(got.parts, want.parts))
	if len(lines) > maxDiffLines {
		lines = append(lines[:maxDiffLines], fmt.Sprintf("and %d more lines", len(lines)-maxDiffLines))
	}
	return append([]string{heading}, lines...)
}

// diffRows starts each line with "- ", "+ ", "? " or, for a row that both have there, two spaces.
func diffRows(got, want []compared) (lines []string) {
	gotLeft, wantLeft := countRows(got), countRows(want)
	for len(got) > 0 || len(want) > 0 {
		both := len(got) > 0 && len(want) > 0
		unwanted := len(got) > 0 && wantLeft[got[0].identity] == 0
		takesGot, takesWant := true, true
		switch {
		case both && got[0].identity == want[0].identity:
			lines = append(lines, "  "+got[0].text)
		case both && unwanted && gotLeft[want[0].identity] == 0:
			lines = append(lines, changedRow(got[0], want[0])...)
		case unwanted:
			lines, takesWant = append(lines, "+ "+got[0].text), false
		default:
			lines, takesGot = append(lines, "- "+want[0].text), false
		}
		if takesGot {
			gotLeft[got[0].identity]--
			got = got[1:]
		}
		if takesWant {
			wantLeft[want[0].identity]--
			want = want[1:]
		}
	}
	return lines
}

func countRows(rows []compared) map[string]int {
	counts := map[string]int{}
	for _, row := range rows {
		counts[row.identity]++
	}
	return counts
}

func changedRow(got, want compared) []string {
	lines := []string{"- " + want.text, "+ " + got.text}
	if paths := differingPaths("", got, want); got.isDict && want.isDict {
		lines = append(lines, "? differs in "+strings.Join(paths, ", "))
	}
	return lines
}

// differingPaths names the innermost fields in which two values differ.
func differingPaths(path string, got, want compared) (paths []string) {
	switch {
	case got.identity == want.identity:
	case got.isDict && want.isDict:
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(got.names, want.names)))) {
			inner := strings.TrimPrefix(path+"."+strings.Trim(name, `"`), ".")
			paths = append(paths, differingPaths(inner, got.field(name), want.field(name))...)
		}
	case got.isList && want.isList && len(got.parts) == len(want.parts):
		for i := range got.parts {
			paths = append(paths, differingPaths(fmt.Sprintf("%s[%d]", path, i), got.parts[i], want.parts[i])...)
		}
	default:
		paths = []string{path}
	}
	return paths
}

// field gives a value that is equal to no other if the dict lacks the name.
func (c compared) field(name string) compared {
	if i := slices.Index(c.names, name); i >= 0 {
		return c.parts[i]
	}
	return compared{}
}

// abridged leaves out the equal rows that are far from a difference.
func abridged(lines []string) (kept []string) {
	const gap = "  ..."
	differs := func(line string) bool { return line[0] != ' ' }
	for i, line := range lines {
		if slices.ContainsFunc(lines[max(i-diffContext, 0):min(i+diffContext+1, len(lines))], differs) {
			kept = append(kept, line)
		} else if len(kept) == 0 || kept[len(kept)-1] != gap {
			kept = append(kept, gap)
		}
	}
	return kept
}
