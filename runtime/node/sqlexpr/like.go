package sqlexpr

import (
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"tap/connectors"
)

func (c *compiler) like(n *ast.PatternLikeOrIlikeExpr) *expr {
	if !n.IsLike {
		return c.unsupported(n)
	}
	escape := n.Escape
	match := function{params: []class{classText, classText}, result: classNumber, apply: func(args arguments) (connectors.Value, error) {
		return connectors.Bool(matchLike(args[0].Text(), args[1].Text(), escape)), nil
	}}
	return c.negatedIf(n.Not, c.apply("LIKE", match, c.compile(n.Expr), c.compile(n.Pattern)))
}

// matchLike goes back only as far as the last %, so its time is at worst the
// product of the lengths. An escape of zero means none.
func matchLike(text, pattern string, escape byte) bool {
	var retryText, retryPattern string
	canRetry := false
	for text != "" || pattern != "" {
		want, size := nextWildcardOrRune(pattern, escape)
		got, width := utf8.DecodeRuneInString(text)
		switch {
		case want == anyRun:
			pattern = pattern[size:]
			retryText, retryPattern, canRetry = text, pattern, true
		case size > 0 && width > 0 && (want == anyOne || want == got):
			text, pattern = text[width:], pattern[size:]
		case canRetry && retryText != "":
			_, width = utf8.DecodeRuneInString(retryText)
			retryText = retryText[width:]
			text, pattern = retryText, retryPattern
		default:
			return false
		}
	}
	return true
}

// The wildcards % and _, as values that no character has.
const (
	anyRun rune = -1
	anyOne rune = -2
)

func nextWildcardOrRune(pattern string, escape byte) (r rune, size int) {
	r, size = utf8.DecodeRuneInString(pattern)
	switch {
	case escape != 0 && r == rune(escape) && len(pattern) > 1:
		r, size = utf8.DecodeRuneInString(pattern[1:])
		return r, size + 1
	case r == '%':
		return anyRun, size
	case r == '_':
		return anyOne, size
	default:
		return r, size
	}
}
