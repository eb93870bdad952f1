package sqlexpr

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"

	"tap/connectors"
)

// The words that an operand follows, and those that start another part of a query.
const (
	connectives = "AND OR XOR NOT IS IN LIKE BETWEEN CASE WHEN THEN ELSE DIV"
	clauses     = "GROUP HAVING WINDOW ORDER LIMIT UNION EXCEPT INTERSECT INTO FOR LOCK"
)

// parse reads a condition as the bracketed argument of DO, where the grammar
// allows nothing but an expression.
func parse(text string) (ast.ExprNode, error) {
	tokens, err := scan(text)
	if err != nil {
		return nil, err
	}
	sql := []byte("DO (")
	var words []token
	var ends []int
	for _, t := range tokens {
		sql = append(sql, t.sql...)
		if t.kind != tokenSpace {
			words, ends = append(words, t), append(ends, len(sql))
		}
	}
	if len(words) == 0 {
		return nil, errors.New("the expression is empty")
	}
	statement := string(append(sql, ')'))
	tree, err := parseDo(statement)
	if err == nil {
		return tree, nil
	}
	// The parser's error quotes the statement from the token that it stopped at.
	_, near, found := strings.Cut(err.Error(), ` near "`)
	if !found {
		return nil, fmt.Errorf("syntax error: %w", err)
	}
	near = near[:max(0, strings.LastIndexByte(near, '"'))]
	at, _ := slices.BinarySearch(ends, strings.LastIndex(statement, near)+1)
	return nil, syntaxError(text, words, at)
}

func parseDo(statement string) (tree ast.ExprNode, err error) {
	defer func() {
		// The parser's driver panics on a literal that it cannot hold.
		if recover() != nil {
			err = errors.New("a literal is too long")
		}
	}()
	p := parser.New()
	p.SetSQLMode(mysql.ModeIgnoreSpace) // so that SUM (x) is SUM(x)
	parsed, err := p.ParseOneStmt(statement, "", "")
	if err != nil {
		return nil, err
	}
	tree = parsed.(*ast.DoStmt).Exprs[0]
	if brackets, ok := tree.(*ast.ParenthesesExpr); ok {
		return brackets.Expr, nil
	}
	return tree, nil
}

// syntaxError explains a failure at words[at], or at the end.
func syntaxError(text string, words []token, at int) error {
	err := errors.New("syntax error: the expression ends too early")
	if at < len(words) {
		err = fmt.Errorf("syntax error at %.40q", text[words[at].offset:])
	}
	switch {
	case words[0].isOneOf("WHERE"):
		return connectors.WithRemedy(err, "leave out the word WHERE")
	case at > 0 && at < len(words) && words[at].isOneOf("AS"):
		return connectors.WithRemedy(err, `leave out AS; a result is named as in total="sum(price)"`)
	case at > 0 && at < len(words) && words[at].isOneOf(clauses) && words[at-1].endsOperand():
		return connectors.WithRemedy(err, "write only an expression, with no %s clause", strings.ToUpper(words[at].text))
	}
	for i := max(0, at-1); i <= at && i < len(words); i++ {
		startsOperand := i == 0 || !words[i-1].endsOperand()
		isCall := i+1 < len(words) && words[i+1].text == "("
		if startsOperand && !isCall && words[i].isReserved() {
			return connectors.WithRemedy(err, "%s is a SQL keyword; if it is a field, write `%[1]s`", words[i].text)
		}
	}
	return err
}

func (t token) isOneOf(words string) bool {
	return slices.Contains(strings.Fields(words), strings.ToUpper(t.text))
}

func (t token) endsOperand() bool {
	return t.text == ")" || t.kind != tokenSymbol && !t.isOneOf(connectives)
}

func (t token) isReserved() bool {
	return !t.isOneOf(connectives+" NULL TRUE FALSE") && slices.ContainsFunc(parser.Keywords, func(k parser.KeywordsType) bool {
		return k.Reserved && strings.EqualFold(k.Word, t.text)
	})
}

// The limits on a condition. 65 digits are the most that a MySQL decimal has.
const (
	maxLength  = 256 << 10
	maxNesting = 200
	maxDigits  = 65
)

var errTooDeep = fmt.Errorf("the expression is nested more than %d levels deep", maxNesting)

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
		return nil, fmt.Errorf("the expression is longer than %d KiB", maxLength>>10)
	}
	if !utf8.ValidString(text) {
		return nil, errors.New("the expression is not valid UTF-8")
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
		return connectors.WithRemedy(errors.New("want one expression, with no further statement"), "remove the ; and what follows it")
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
