package sqlexpr

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"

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
		return nil, errors.New("the condition is empty")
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
	parsed, err := parser.New().ParseOneStmt(statement, "", "")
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
	err := errors.New("syntax error: the condition ends too early")
	if at < len(words) {
		err = fmt.Errorf("syntax error at %.40q", text[words[at].offset:])
	}
	switch {
	case words[0].isOneOf("WHERE"):
		return connectors.WithRemedy(err, "leave out the word WHERE")
	case at > 0 && at < len(words) && words[at].isOneOf(clauses) && words[at-1].endsOperand():
		return connectors.WithRemedy(err, "a condition is only what follows WHERE, with no %s clause", strings.ToUpper(words[at].text))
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
