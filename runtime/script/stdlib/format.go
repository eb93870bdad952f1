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
