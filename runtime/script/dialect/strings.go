package dialect

import (
	"slices"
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

// fString turns part of an f-string's body into a sum of constants and formatted
// fields. depth counts the format specs around it.
func (r rewriter) fString(l literal, start, end, depth int) ([]token, error) {
	content := r.text.content[:end]
	var out []token
	for {
		brace := end
		if i := strings.IndexAny(content[start:], "{}"); i >= 0 {
			brace = start + i
		}
		doubled := brace+1 < end && content[brace] == content[brace+1]
		if doubled {
			brace++
		}
		constant, err := r.constant(l, start, brace)
		out = append(out, constant...)
		if err != nil || brace == end {
			return out, err
		}
		out = append(out, l.makes("+")...)
		if doubled {
			start = brace + 1
			continue
		}
		field, after, err := r.field(l, brace, end, depth)
		if err != nil {
			return nil, err
		}
		out, start = append(append(out, field...), l.makes("+")...), after
	}
}

// field rewrites {expression=!conversion:spec}, and gives the offset after it.
func (r rewriter) field(l literal, open, end, depth int) (made []token, after int, err error) {
	content := r.text.content[:end]
	brace := token{symbol, "{", open}
	if content[open] == '}' {
		return nil, 0, r.text.errorAt(open, "a lone } in an f-string; write }} for a brace")
	}
	expression, at := fieldExpression(content, open+1)
	var label []token
	conversion := ""
	if n := len(expression); n > 1 && expression[n-1].is("=") {
		expression, label, conversion = expression[:n-1], brace.makes(strconv.Quote(content[open+1:at]), "+"), "="
	}
	if rest := content[at:]; strings.HasPrefix(rest, "!r") || strings.HasPrefix(rest, "!s") {
		conversion, at = rest[1:2], at+2
	}
	specEnd := fieldEnd(content, at)
	if len(expression) == 0 || specEnd < 0 || depth > 1 {
		return nil, 0, r.text.errorAt(open, "want {expression} or {expression:format} in an f-string; write {{ for a brace")
	}
	if expression, err = r.tokens(expression); err != nil {
		return nil, 0, err
	}
	spec, err := r.fString(l, min(at+1, specEnd), specEnd, depth+1)
	return slices.Concat(label, brace.makes(FormatFunc, "(", "("), expression,
		brace.makes(")", ",", strconv.Quote(conversion), ","), spec, brace.makes(")")), specEnd + 1, err
}

// fieldExpression reads tokens up to a "!", ":" or "}" outside brackets, and gives that one's offset.
func fieldExpression(content string, at int) (tokens []token, stop int) {
	for depth := 0; ; {
		at = len(content) - len(strings.TrimLeftFunc(content[at:], func(r rune) bool { return isBlank(r) || r == '\n' }))
		if at == len(content) {
			return nil, at
		}
		t, complete := nextToken(content, at)
		if depth == 0 && t.is("!", ":", "}") {
			return tokens, at
		}
		depth += t.nesting()
		if !complete || depth < 0 || depth > maxNesting || t.is("#", `\`, ";", "\x00") {
			return nil, at
		}
		tokens, at = append(tokens, t), t.end()
	}
}

// fieldEnd is the offset of the "}" at, or after the spec that starts at, an offset; or -1.
func fieldEnd(content string, at int) int {
	if at == len(content) || content[at] != ':' && content[at] != '}' {
		return -1
	}
	for depth := 0; at < len(content); at++ {
		switch content[at] {
		case '{':
			depth++
		case '}':
			depth--
			if depth < 0 {
				return at
			}
		}
	}
	return -1
}
