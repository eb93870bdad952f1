package stdlib

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.starlark.net/starlark"
)

// maxWidth is the widest padding, as in a format spec.
const maxWidth = 9999

// IsTextMethod reports whether name is a method of Python's str that Starlark
// lacks or has only in part. [WithTextMethods] supplies these.
func IsTextMethod(name string) bool {
	return name == "format" || name == "zfill" || name == "ljust" || name == "rjust"
}

// WithTextMethods gives a string the methods of [IsTextMethod], and leaves any other value alone.
func WithTextMethods(v starlark.Value) starlark.Value {
	if s, ok := v.(starlark.String); ok {
		return textMethods{s}
	}
	return v
}

type textMethods struct{ starlark.Value }

func (textMethods) AttrNames() []string { return nil }

func (t textMethods) Attr(name string) (starlark.Value, error) {
	text := Str(t.Value)
	return builtin(name, func(c call) (starlark.Value, error) {
		if name != "format" {
			return justify(c, text)
		}
		filled, err := (&template{call: c}).fill(text, 0)
		if err != nil {
			return nil, fmt.Errorf("format: %w", err)
		}
		return starlark.String(filled), nil
	}), nil
}

func justify(c call, text string) (starlark.Value, error) {
	s, sign := spec{fill: " ", align: map[string]string{"ljust": "<", "rjust": ">", "zfill": "="}[c.name]}, ""
	params := []any{"width", &s.width, "fillchar?", &s.fill}
	if c.name == "zfill" {
		s.fill, params = "0", params[:2]
		if strings.IndexAny(text, "+-") == 0 {
			sign, text = text[:1], text[1:]
		}
	}
	if err := c.unpack(params...); err != nil {
		return nil, err
	}
	if s.width > maxWidth || utf8.RuneCountInString(s.fill) != 1 {
		return nil, fmt.Errorf("%s: want a width of at most %d, and one character to fill with", c.name, maxWidth)
	}
	return starlark.String(s.pad(sign, text, "")), nil
}

// template is one call of str.format.
type template struct {
	call
	next     int  // the argument for the next {}
	numbered bool // whether a field such as {0} has been seen
}

// fill replaces the fields of text. depth counts the format specs around it.
func (t *template) fill(text string, depth int) (string, error) {
	var out strings.Builder
	for {
		at := strings.IndexAny(text, "{}")
		if at < 0 {
			return out.String() + text, nil
		}
		out.WriteString(text[:at])
		text = text[at:]
		if len(text) > 1 && text[0] == text[1] {
			out.WriteByte(text[0])
			text = text[2:]
			continue
		}
		end := closingBrace(text)
		if end < 0 || depth > 1 {
			return "", errors.New("want {}, {name} or {name:format}; write {{ or }} for a brace")
		}
		field, err := t.field(text[1:end], depth)
		if err != nil {
			return "", err
		}
		out.WriteString(field)
		text = text[end+1:]
	}
}

// closingBrace finds the match of the "{" that starts text, or gives -1.
func closingBrace(text string) int {
	open := 0
	for i := range len(text) {
		switch text[i] {
		case '{':
			open++
		case '}':
			open--
		}
		if open <= 0 {
			return i + open
		}
	}
	return -1
}

func (t *template) field(text string, depth int) (string, error) {
	name, specText, _ := strings.Cut(text, ":")
	name, conversion, converted := strings.Cut(name, "!")
	if converted && conversion != "r" && conversion != "s" {
		return "", fmt.Errorf("unknown conversion !%s; want !r or !s", conversion)
	}
	v, err := t.argument(name)
	if err == nil {
		specText, err = t.fill(specText, depth+1)
	}
	if err == nil {
		v, err = formatValue(convertField(v, conversion), specText)
	}
	if err != nil {
		return "", err
	}
	return Str(v), nil
}

func (t *template) argument(name string) (starlark.Value, error) {
	position, err := strconv.Atoi(name)
	switch {
	case name == "":
		position = t.next
		t.next++
	case err == nil:
		t.numbered = true
	default:
		return t.keyword(name)
	}
	if t.numbered && t.next > 0 {
		return nil, errors.New("number every field or none")
	}
	if position < 0 || position >= len(t.args) {
		return nil, fmt.Errorf("there is no argument for field %d", position)
	}
	return t.args[position], nil
}

func (t *template) keyword(name string) (starlark.Value, error) {
	for _, pair := range t.kwargs {
		if Str(pair[0]) == name {
			return pair[1], nil
		}
	}
	if strings.ContainsAny(name, ".[") {
		return nil, fmt.Errorf("{%s} works only in an f-string", name)
	}
	return nil, fmt.Errorf("there is no argument named %q", name)
}
