package file

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cockroachdb/apd/v3"
	"golang.org/x/text/width"

	"tap/connectors"
)

// maxNumberBytes bounds a number's text and its exponent.
const maxNumberBytes = 1000

// parseNumber reads a number whose fraction follows mark, and gives it as plain
// decimal text.
func parseNumber(text, mark string) (digits string, t traits, ok bool) {
	if len(text) > maxNumberBytes {
		return "", 0, false
	}
	if !isDigits(text) {
		text, t = cutSign(text)
	}
	exponent := ""
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		text, exponent = text[:i], text[i:]
	}
	whole, fraction, hasMark := strings.Cut(text, mark)
	whole, grouping, ok := ungroup(whole, mark)
	if !ok || hasMark && !isDigits(fraction) || whole == "" && !hasMark {
		return "", 0, false
	}
	t |= grouping
	if t&(accounting|plus) == 0 {
		t |= ordinary
	}
	// 007 is a code, and so is 12E3.
	if len(whole) > 1 && whole[0] == '0' || exponent != "" && !hasMark && isDigits(exponent[1:]) {
		t |= code
	}
	digits = strings.TrimLeft(whole, "0")
	if digits == "" {
		digits = "0"
	}
	if hasMark {
		digits, t = digits+"."+fraction, t|fractional
	}
	if t&negative != 0 {
		digits = "-" + digits
	}
	if exponent != "" {
		digits, ok = expand(digits, exponent)
		t |= fractional
	}
	return digits, t, ok
}

// cutSign takes off a sign in any of its spellings, and a currency symbol.
func cutSign(text string) (_ string, t traits) {
	if strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		text = strings.ReplaceAll(width.Narrow.String(text), "\u2212", "-")
	}
	cutSymbol := func() {
		if bare := strings.TrimFunc(text, func(r rune) bool { return unicode.Is(unicode.Sc, r) }); bare != text {
			text, t = strings.TrimSpace(bare), t|currency
		}
	}
	cutSymbol()
	switch last := len(text) - 1; {
	case last < 1:
	case text[0] == '-':
		text, t = text[1:], t|negative
	case text[0] == '+':
		text, t = text[1:], t|plus
	case text[0] == '(' && text[last] == ')':
		text, t = text[1:last], t|negative|accounting
	case text[last] == '-':
		text, t = text[:last], t|negative|accounting
	}
	cutSymbol()
	return text, t
}

// ungroup takes the separators out of 1,234,567, 1 234 567 or 12,34,567.
func ungroup(whole, mark string) (string, traits, bool) {
	i := strings.IndexFunc(whole, func(r rune) bool { return r < '0' || r > '9' })
	if i < 0 {
		return whole, 0, true
	}
	separator := string([]rune(whole[i:])[0])
	if i == 0 || i > 3 || whole[0] == '0' || separator == mark || !strings.Contains(",. '\u2019\u00a0\u202f\u2009", separator) {
		return "", 0, false
	}
	groups := strings.Split(whole, separator)
	for k, group := range groups[1:] {
		isLakh := len(group) == 2 && i <= 2 && separator == "," && k < len(groups)-2
		if !isDigits(group) || len(group) != 3 && !isLakh {
			return "", 0, false
		}
	}
	if separator == "." && len(groups) == 4 && !slices.ContainsFunc(groups, func(group string) bool { return smallNumber(group, 3) > 255 }) {
		return strings.Join(groups, ""), address, true
	}
	return strings.Join(groups, ""), map[string]traits{" ": spaced, ".": dotted}[separator], true
}

func expand(digits, exponent string) (string, bool) {
	if power, err := strconv.Atoi(exponent[1:]); err != nil || power > maxNumberBytes || power < -maxNumberBytes {
		return "", false
	}
	d, _, err := apd.NewFromString(digits + exponent)
	if err != nil {
		return "", false
	}
	if d.IsZero() {
		d.Exponent = min(d.Exponent, 0)
	}
	return d.Text('f'), true
}

func isDigits(text string) bool {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return text != ""
}

// readNumber gives a number as an integer, a float or a decimal.
func readNumber(text, mark string, kind connectors.Kind) (connectors.Value, traits, bool) {
	digits, t, ok := parseNumber(text, mark)
	switch {
	case kind == connectors.KindFloat && !ok:
		f, err := strconv.ParseFloat(text, 64) // for NaN and the infinities
		return connectors.Float(f), 0, err == nil && !strings.ContainsAny(text, "0123456789")
	case !ok:
		return connectors.Null(), 0, false
	case kind == connectors.KindFloat:
		f, err := strconv.ParseFloat(digits, 64)
		return connectors.Float(f), t, err == nil
	}
	whole, fraction, _ := strings.Cut(digits, ".")
	n, err := strconv.ParseInt(whole, 10, 64)
	if kind == connectors.KindInt {
		return connectors.Int(n), t, err == nil && strings.Trim(fraction, "0") == ""
	}
	if err != nil {
		t |= long
	}
	return connectors.Decimal(digits), t, true
}
