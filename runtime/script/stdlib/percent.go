package stdlib

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

var directivePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^%(\([^)]*\))?([-+ 0]*)(\d{0,4})(?:\.(\d{1,3}))?([srcdioxXeEfFgG])`)
})

// Percent is x % y, with Python's flags, widths and precisions where x is a string.
func Percent(x, y starlark.Value) (starlark.Value, error) {
	format, ok := x.(starlark.String)
	if !ok {
		return starlark.Binary(syntax.PERCENT, x, y)
	}
	operands := percentOperands{all: y}
	if operands.unused, ok = y.(starlark.Tuple); !ok {
		operands.unused = starlark.Tuple{y}
	}
	var out strings.Builder
	for rest := string(format); rest != ""; {
		text, used, err := operands.next(rest)
		if err != nil {
			return nil, err
		}
		out.WriteString(text)
		rest = rest[used:]
	}
	if _, named := y.(starlark.Mapping); !named && len(operands.unused) > 0 {
		return nil, errors.New("too many arguments for format string")
	}
	return starlark.String(out.String()), nil
}

type percentOperands struct {
	all    starlark.Value
	unused starlark.Tuple
}

// next formats the start of rest, and says how many bytes that took.
func (p *percentOperands) next(rest string) (text string, used int, err error) {
	if plain, _, _ := strings.Cut(rest, "%"); plain != "" {
		return plain, len(plain), nil
	}
	if strings.HasPrefix(rest, "%%") {
		return "%", 2, nil
	}
	parts := directivePattern().FindStringSubmatch(rest)
	if parts == nil {
		return "", 0, fmt.Errorf("%.8q does not start a format such as %%s or %%.2f; write %%%% for a percent sign", rest)
	}
	v, err := p.take(parts[1])
	if err != nil {
		return "", 0, err
	}
	if text, err = percentSpec(parts[2], parts[3], parts[4], parts[5]).directive(v); err != nil {
		return "", 0, fmt.Errorf("format %s does not fit %s: %w", parts[0], v.Type(), err)
	}
	return text, len(parts[0]), nil
}

// take gives the value for a key in parentheses, or the next one for no key.
func (p *percentOperands) take(key string) (v starlark.Value, err error) {
	if key == "" {
		if len(p.unused) == 0 {
			return nil, errors.New("not enough arguments for format string")
		}
		v, p.unused = p.unused[0], p.unused[1:]
		return v, nil
	}
	if mapping, ok := p.all.(starlark.Mapping); ok {
		if v, found, err := mapping.Get(starlark.String(key[1 : len(key)-1])); found || err != nil {
			return v, err
		}
	}
	return nil, fmt.Errorf("format %%%s needs a dict with that key", key)
}

func percentSpec(flags, width, precision, verb string) spec {
	s := spec{align: ">", verb: verb}
	s.width, _ = strconv.Atoi(width)
	s.precision, _ = strconv.Atoi(cmp.Or(precision, "-1"))
	if strings.Contains(flags, "-") {
		s.align = "<"
	}
	if strings.Contains("src", verb) {
		return s
	}
	if strings.Contains(flags, "0") && s.align == ">" {
		s.fill, s.align = "0", "="
	}
	if strings.Contains(flags, "+") {
		s.sign = "+"
	} else if strings.Contains(flags, " ") {
		s.sign = " "
	}
	return s
}

func (s spec) directive(v starlark.Value) (text string, err error) {
	switch s.verb {
	case "c":
		if v, err = starlark.Binary(syntax.PERCENT, starlark.String("%c"), starlark.Tuple{v}); err != nil {
			return "", err
		}
		fallthrough
	case "s", "r":
		v, s.verb = convertField(v, s.verb), "s"
		return s.text(v)
	}
	if _, ok := asDecimal(v); !ok {
		return "", errors.New("it is for a number")
	}
	if s.verb == "d" || s.verb == "i" {
		s.verb = "d"
		if v, err = starlark.Call(new(starlark.Thread), Builtins()["int"], starlark.Tuple{v}, nil); err != nil {
			return "", err
		}
	}
	return s.number(v)
}
