package script

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"unicode/utf8"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/script/stdlib"
)

const (
	maxCapturedSize  = 4 << 20
	maxCapturedDepth = 50
)

var errTooLarge = connectors.WithRemedy(fmt.Errorf("the values pass %d MB", maxCapturedSize>>20), "keep them in a table, and join it with lookup")

// expression spells a value, after writing the functions that it holds.
func (c *capture) expression(v starlark.Value, depth int) (text string, err error) {
	switch {
	case depth > maxCapturedDepth:
		return "", fmt.Errorf("it holds itself, or is nested more than %d levels deep", maxCapturedDepth)
	case c.size > maxCapturedSize:
		return "", errTooLarge
	}
	c.size += len(", ")
	switch v := v.(type) {
	case *starlark.Function:
		return c.function(v, "")
	case *starlark.List:
		return c.sequence("[", v.Elements(), "]", depth)
	case *starlark.Set:
		return c.sequence("set([", v.Elements(), "])", depth)
	case starlark.Tuple:
		if len(v) == 1 {
			return c.sequence("(", v.Elements(), ",)", depth)
		}
		return c.sequence("(", v.Elements(), ")", depth)
	case *starlark.Dict:
		return c.dict(v, depth)
	default:
		text, err = scalar(v)
		c.size += len(text)
		return text, err
	}
}

func (c *capture) sequence(open string, elements iter.Seq[starlark.Value], closing string, depth int) (string, error) {
	var texts []string
	for element := range elements {
		text, err := c.expression(element, depth+1)
		if err != nil {
			return "", err
		}
		texts = append(texts, text)
	}
	return open + strings.Join(texts, ", ") + closing, nil
}

func (c *capture) dict(dict *starlark.Dict, depth int) (string, error) {
	var texts []string
	for key, value := range dict.Entries() {
		keyText, err := c.expression(key, depth+1)
		if err != nil {
			return "", err
		}
		valueText, err := c.expression(value, depth+1)
		if err != nil {
			return "", err
		}
		texts = append(texts, keyText+": "+valueText)
	}
	return "{" + strings.Join(texts, ", ") + "}", nil
}

func scalar(v starlark.Value) (string, error) {
	switch v := v.(type) {
	case starlark.NoneType, starlark.Bool, starlark.Int, starlark.Bytes:
		return v.String(), nil
	case starlark.String:
		if !utf8.ValidString(string(v)) {
			return "", errors.New("it holds text that is cut inside a character")
		}
		return v.String(), nil
	case starlark.Float:
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return fmt.Sprintf("float(%q)", v), nil
		}
		return v.String(), nil
	}
	if v.Type() == "range" {
		return v.String(), nil
	}
	if text, ok := stdlib.Path(v); ok {
		return text, nil
	}
	if text, ok := stdlib.Spell(v); ok {
		return text, nil
	}
	return "", connectors.WithRemedy(fmt.Errorf("%s is not a plain value", v),
		"the function runs in the flow's own process, so it can use only numbers, text, dates, lists, dicts, modules and other functions")
}
