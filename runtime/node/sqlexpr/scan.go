package sqlexpr

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"tap/connectors"
)

// The limits on a condition. 65 digits are the most that a MySQL decimal has.
const (
	maxLength  = 256 << 10
	maxNesting = 200
	maxDigits  = 65
)

var errTooDeep = fmt.Errorf("the condition is nested more than %d levels deep", maxNesting)

// token is a piece of the condition, and the text that the parser gets for it.
type token struct {
	kind   tokenKind
	text   string
	offset int
	sql    string
}

type tokenKind int

// The kinds are the groups of tokenPattern, in order.
const (
	tokenSpace tokenKind = iota
	tokenText
	tokenNumber
	tokenName
	tokenSymbol
)

const namePattern = "(?:[\\w$[:^ascii:]]+|`(?:[^`]|``)*`)"

var tokenPattern = sync.OnceValue(func() *regexp.Regexp {
	pattern := regexp.MustCompile(`(?s)^(?:` +
		`(\s+|#[^\n]*|--(?:[ \t\r][^\n]*|\n|$)|/\*(?:[^*]|\*+[^*/])*\*+/)|` +
		`('(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*")|` +
		`((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|` +
		`(` + namePattern + `(?:\.` + namePattern + `)*)|` +
		`(==|/\*|.))`)
	pattern.Longest()
	return pattern
})

var segmentPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(namePattern) })

// scan splits a condition so that the parser sees no comment, no stray bracket
// and no dotted path, of which it takes only three levels.
func scan(text string) ([]token, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("the condition is longer than %d KiB", maxLength>>10)
	}
	if !utf8.ValidString(text) {
		return nil, errors.New("the condition is not valid UTF-8")
	}
	var tokens []token
	for offset := 0; offset < len(text); {
		t := nextToken(text, offset)
		if err := t.check(); err != nil {
			return nil, err
		}
		tokens = append(tokens, t)
		offset += len(t.text)
	}
	return tokens, checkBrackets(tokens)
}

func nextToken(text string, offset int) token {
	groups := tokenPattern().FindStringSubmatchIndex(text[offset:])
	t := token{text: text[offset : offset+groups[1]], offset: offset}
	for groups[2+2*t.kind] < 0 {
		t.kind++
	}
	switch {
	case t.kind == tokenSpace:
		t.sql = " "
	case t.kind == tokenName && strings.Contains(t.text, "."):
		segments := segmentPattern().FindAllString(t.text, -1)
		for i, segment := range segments {
			segments[i] = strings.TrimSuffix(strings.TrimPrefix(segment, "`"), "`")
		}
		t.sql = "`" + strings.Join(segments, ".") + "`"
	default:
		t.sql = t.text
	}
	return t
}

func (t token) check() error {
	switch t.text {
	case "'", `"`, "`", "/*":
		return fmt.Errorf("syntax error: a %s is never closed", t.text)
	case ";":
		return connectors.WithRemedy(errors.New("a condition is one expression, with no further statement"), "remove the ; and what follows it")
	case "==":
		return connectors.WithRemedy(errors.New("syntax error: SQL has no =="), "write =, or use rowFilter for JavaScript")
	}
	if t.kind == tokenSpace && strings.HasPrefix(t.text, "/*!") {
		return errors.New("a comment that MySQL would execute, /*! ... */, is not supported")
	}
	if t.kind == tokenNumber && len(t.text)-strings.Count(t.text, ".") > maxDigits {
		return fmt.Errorf("the number %.20s… has more than %d digits", t.text, maxDigits)
	}
	return nil
}

func checkBrackets(tokens []token) error {
	depth := 0
	for _, t := range tokens {
		switch t.text {
		case "(":
			depth++
		case ")":
			depth--
		}
		if depth < 0 {
			return errors.New("syntax error: a ) closes nothing")
		}
		if depth > maxNesting {
			return errTooDeep
		}
	}
	if depth > 0 {
		return errors.New("syntax error: a ( is never closed")
	}
	return nil
}
