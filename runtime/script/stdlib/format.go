package stdlib

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/cockroachdb/apd/v3"
	"github.com/ncruces/go-strftime"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

var specPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(.)?([<>^=]))?([-+ ])?(0)?(\d{1,4})?([,_])?(?:\.(\d{1,3}))?([sdboxXeEfFgG%])?$`)
})

// spec is a Python format spec, such as ">12,.2f". A precision of -1 is none.
type spec struct {
	fill, align, sign, grouping, verb string
	zeros                             bool
	width, precision                  int
}

// formatField is one {value!conversion:spec} of an f-string.
func formatField(c call) (starlark.Value, error) {
	var v starlark.Value
	var conversion, text string
	if err := c.unpack("value", &v, "conversion", &conversion, "spec", &text); err != nil {
		return nil, err
	}
	if conversion == "=" && text == "" {
		conversion = "r"
	}
	return formatValue(convertField(v, conversion), text)
}

func convertField(v starlark.Value, conversion string) starlark.Value {
	switch conversion {
	case "r":
		return starlark.String(v.String())
	case "s":
		return starlark.String(Str(v))
	default:
		return v
	}
}

func format(c call) (starlark.Value, error) {
	var v starlark.Value
	var text string
	if err := c.unpack("value", &v, "spec?", &text); err != nil {
		return nil, err
	}
	return formatValue(v, text)
}

func formatValue(v starlark.Value, text string) (starlark.Value, error) {
	if text == "" {
		return starlark.String(Str(v)), nil
	}
	if d, ok := v.(DateTime); ok {
		return starlark.String(strftime.Format(text, d.time())), nil
	}
	parts := specPattern().FindStringSubmatch(text)
	if parts == nil {
		return nil, fmt.Errorf("%q is not a format such as .2f, >10 or ,d", text)
	}
	s := spec{fill: parts[1], align: parts[2], sign: parts[3], zeros: parts[4] != "", grouping: parts[6], verb: parts[8]}
	s.width, _ = strconv.Atoi(parts[5])
	s.precision, _ = strconv.Atoi(cmp.Or(parts[7], "-1"))
	if s.zeros {
		s.fill = cmp.Or(s.fill, "0")
	}
	write := s.text
	if _, ok := asDecimal(v); ok {
		write = s.number
	}
	result, err := write(v)
	if err != nil {
		return nil, fmt.Errorf("format %q does not fit %s: %w", text, v.Type(), err)
	}
	return starlark.String(result), nil
}

func (s spec) text(v starlark.Value) (string, error) {
	if s.verb != "" && s.verb != "s" || s.sign != "" || s.grouping != "" || s.align == "=" {
		return "", errors.New("it is for a number")
	}
	text := Str(v)
	if s.precision >= 0 {
		text = fmt.Sprintf("%.*s", s.precision, text)
	}
	return s.pad("", text, "<"), nil
}

func (s spec) number(v starlark.Value) (string, error) {
	digits, err := s.digits(v)
	digits, negative := strings.CutPrefix(digits, "-")
	sign := strings.Trim(s.sign, "-")
	if negative {
		sign = "-"
	}
	align := ">"
	if s.zeros {
		align = "="
	}
	grouped := s.group(digits)
	for s.grouping != "" && s.fill == "0" && cmp.Or(s.align, align) == "=" && len(sign+grouped) < s.width {
		digits = "0" + digits
		grouped = s.group(digits)
	}
	return s.pad(sign, grouped, align), err
}

func (s spec) digits(v starlark.Value) (string, error) {
	n, isInt := v.(starlark.Int)
	base := map[string]int{"d": 10, "b": 2, "o": 8, "x": 16, "X": 16}[s.verb]
	d, _ := exactDecimal(v)
	f := float64(d.float())
	switch {
	case s.verb == "s" || base != 0 && (!isInt || s.precision >= 0 || s.grouping != "" && base != 10):
		return "", errors.New("use f for a fraction, and d for an int")
	case s.verb == "X":
		return strings.ToUpper(n.BigInt().Text(base)), nil
	case base != 0:
		return n.BigInt().Text(base), nil
	case d.value.Form != apd.Finite:
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(f), "+")), nil
	case s.verb == "" && s.precision < 0:
		return Str(v), nil
	}
	precision := s.precision
	if precision < 0 {
		precision = 6
	}
	switch s.verb {
	case "%":
		if isDecimal(v) {
			d = Decimal{value: new(apd.Decimal).Set(d.value)}
			d.value.Exponent += 2
		} else {
			d, _ = exactDecimal(starlark.Float(f * 100))
		}
		rounded, err := d.rounded(precision, apd.RoundHalfEven)
		return rounded.String() + "%", err
	case "f", "F":
		rounded, err := d.rounded(precision, apd.RoundHalfEven)
		return rounded.String(), err
	default:
		text := strconv.FormatFloat(f, cmp.Or(s.verb, "g")[0], precision, 64)
		if s.verb == "" && !strings.ContainsAny(text, ".e") {
			text += ".0"
		}
		return text, nil
	}
}

// group separates the thousands of the digits that start text.
func (s spec) group(text string) string {
	whole := len(text) - len(strings.TrimLeft(text, "0123456789"))
	var out strings.Builder
	for i := range whole {
		if i > 0 && (whole-i)%3 == 0 {
			out.WriteString(s.grouping)
		}
		out.WriteByte(text[i])
	}
	return out.String() + text[whole:]
}

func (s spec) pad(sign, text, defaultAlign string) string {
	missing := max(s.width-utf8.RuneCountInString(sign+text), 0)
	fill := func(n int) string { return strings.Repeat(cmp.Or(s.fill, " "), n) }
	switch cmp.Or(s.align, defaultAlign) {
	case "<":
		return sign + text + fill(missing)
	case "^":
		return fill(missing/2) + sign + text + fill(missing-missing/2)
	case "=":
		return sign + fill(missing) + text
	default:
		return fill(missing) + sign + text
	}
}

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
