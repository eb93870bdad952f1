package dialect

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"go.starlark.net/syntax"
)

// literal is a string token taken apart. Its body is the text from start to end.
type literal struct {
	token
	raw, bytes, formatted bool
	start, end            int
}

func newLiteral(t token) literal {
	quoteAt := strings.IndexAny(t.text, `"'`)
	prefix, quote := strings.ToLower(t.text[:quoteAt]), openingQuote(t.text[quoteAt:])
	return literal{
		token: t, start: t.at + quoteAt + len(quote), end: t.end() - len(quote),
		raw: strings.Contains(prefix, "r"), bytes: strings.Contains(prefix, "b"), formatted: strings.Contains(prefix, "f"),
	}
}

// strings rewrites string tokens that stand side by side, which Python joins.
func (r rewriter) strings(tokens []token) ([]token, error) {
	var out []token
	for i, t := range tokens {
		if i > 0 {
			out = append(out, t.makes("+")...)
		}
		var made []token
		var err error
		if l := newLiteral(t); l.formatted {
			made, err = r.fString(l, l.start, l.end, 0)
		} else {
			made, err = r.constant(l, l.start, l.end)
		}
		if err != nil {
			return nil, err
		}
		out = append(out, made...)
	}
	if len(out) > 1 {
		out = append(append(tokens[0].makes("("), out...), tokens[len(tokens)-1].makes(")")...)
	}
	return out, nil
}

// constant reads part of a literal's body as Python does, and quotes it for Starlark.
func (r rewriter) constant(l literal, start, end int) ([]token, error) {
	body := r.text.content[start:end]
	var value []byte
	for i := 0; i < len(body); {
		if body[i] != '\\' || l.raw || i+1 == len(body) {
			value, i = append(value, body[i]), i+1
			continue
		}
		decoded, length, ok := unescape(body[i:], l.bytes)
		if !ok {
			return nil, r.text.errorAt(start+i, `invalid escape \%c; write \\ for a backslash`, body[i+1])
		}
		value, i = append(value, decoded...), i+length
	}
	if !l.bytes && !utf8.Valid(value) {
		return nil, r.text.errorAt(l.at, "this string is not UTF-8; save the script as UTF-8")
	}
	return l.makes(syntax.Quote(string(value), l.bytes)), nil
}

// unescape reads the escape that starts text. An unknown one keeps its backslash.
func unescape(text string, bytes bool) (decoded string, length int, ok bool) {
	const letters, meanings = `abfnrtv\'"`, "\a\b\f\n\r\t\v\\'\""
	if i := strings.IndexByte(letters, text[1]); i >= 0 {
		return meanings[i : i+1], 2, true
	}
	start, base := 2, 16
	switch c := text[1]; {
	case c == '\n':
		return "", 2, true
	case c == 'x':
		length = 4
	case c == 'u' && !bytes:
		length = 6
	case c == 'U' && !bytes:
		length = 10
	case '0' <= c && c <= '7':
		start, base = 1, 8
		length = min(4, len(text)-len(strings.TrimLeft(text[1:], "01234567")))
	default:
		return `\`, 1, true
	}
	if length > len(text) {
		return "", 0, false
	}
	code, err := strconv.ParseUint(text[start:length], base, 31)
	if bytes {
		return string([]byte{byte(code)}), length, err == nil && code <= 0xff
	}
	return string(rune(code)), length, err == nil && utf8.ValidRune(rune(code))
}
