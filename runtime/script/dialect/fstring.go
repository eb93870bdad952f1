package dialect

import (
	"slices"
	"strconv"
	"strings"
)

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
