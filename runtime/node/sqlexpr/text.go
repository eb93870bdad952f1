package sqlexpr

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"tap/connectors"
)

// maxTextBytes keeps nested calls of REPLACE from filling the memory.
const maxTextBytes = 64 << 20

func textFunctions() map[string]function {
	editing := func(edit func(string) string) function {
		return function{params: []class{classText}, result: classText, apply: func(args arguments) (connectors.Value, error) {
			return connectors.Text(edit(args[0].Text())), nil
		}}
	}
	measuring := func(measure func(string) int) function {
		return function{params: []class{classText}, result: classNumber, apply: func(args arguments) (connectors.Value, error) {
			return connectors.Int(int64(measure(args[0].Text()))), nil
		}}
	}
	part := function{[]class{classText, classNumber, classNumber}, 1, classText, substring}
	return map[string]function{
		"LOWER":       editing(strings.ToLower),
		"UPPER":       editing(strings.ToUpper),
		"TRIM":        editing(func(s string) string { return strings.Trim(s, " ") }),
		"LTRIM":       editing(func(s string) string { return strings.TrimLeft(s, " ") }),
		"RTRIM":       editing(func(s string) string { return strings.TrimRight(s, " ") }),
		"LENGTH":      measuring(func(s string) int { return len(s) }),
		"CHAR_LENGTH": measuring(utf8.RuneCountInString),
		"SUBSTRING":   part,
		"SUBSTR":      part,
		"LEFT":        {[]class{classText, classNumber}, 0, classText, leftmost},
		"RIGHT":       {[]class{classText, classNumber}, 0, classText, rightmost},
		"REPLACE":     {[]class{classText, classText, classText}, 0, classText, replace},
	}
}

// cutAt splits text after count characters, or at its nearer end.
func cutAt(text string, count int64) (before, after string) {
	for i := range text {
		if count <= 0 {
			return text[:i], text[i:]
		}
		count--
	}
	return text, ""
}

func leftmost(args arguments) (connectors.Value, error) {
	count, err := wholeArgument(args[1])
	text, _ := cutAt(args[0].Text(), count)
	return connectors.Text(text), err
}

func rightmost(args arguments) (connectors.Value, error) {
	count, err := wholeArgument(args[1])
	_, text := cutAt(args[0].Text(), int64(utf8.RuneCountInString(args[0].Text()))-max(count, 0))
	return connectors.Text(text), err
}

// substring counts from 1, or back from the end if the start is negative.
func substring(args arguments) (connectors.Value, error) {
	text := args[0].Text()
	start, errStart := wholeArgument(args[1])
	count, errCount := wholeArgument(args[2])
	if start < 0 {
		start += int64(utf8.RuneCountInString(text)) + 1
	}
	if start <= 0 {
		text, start = "", 1
	}
	_, text = cutAt(text, start-1)
	if !args[2].IsNull() {
		text, _ = cutAt(text, count)
	}
	return connectors.Text(text), cmp.Or(errStart, errCount)
}

func replace(args arguments) (connectors.Value, error) {
	text, old, replacement := args[0].Text(), args[1].Text(), args[2].Text()
	if old == "" {
		return args[0], nil
	}
	if strings.Count(text, old)*len(replacement) > maxTextBytes {
		return connectors.Null(), fmt.Errorf("the result is longer than %d MiB", maxTextBytes>>20)
	}
	return connectors.Text(strings.ReplaceAll(text, old, replacement)), nil
}

func (c *compiler) concat(name string, args []ast.ExprNode) *expr {
	parts := c.compileAll(args)
	for _, part := range parts {
		c.checkArgument(name, classText, part)
	}
	return c.derive("the result of "+name, classText, parts, func(row connectors.Record) (connectors.Value, error) {
		var joined strings.Builder
		for _, part := range parts {
			v, err := part.argument(name, classText, row)
			if err != nil || v.IsNull() {
				return connectors.Null(), err
			}
			joined.WriteString(v.Text())
		}
		return connectors.Text(joined.String()), nil
	})
}
