package sqlexpr

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"tap/connectors"
	"tap/runtime/node"
)

// Order is a compiled ORDER BY list. Goroutines may share it.
type Order struct {
	// Unpads means that it reads a padded column without its padding.
	Unpads bool
	terms  []orderTerm
}

type orderTerm struct {
	*expr
	descending, nullsLast bool
}

// OrderBy compiles a list such as "total desc, lower(name) nulls last". As in
// MySQL, null is the least value. The Order is of no use if there are problems.
func OrderBy(text string, in node.Layout) (Order, connectors.Findings) {
	tokens, err := scan(text)
	if err != nil {
		return Order{}, connectors.Problem(err)
	}
	c := compiler{layout: in}
	var order Order
	for _, words := range splitList(tokens) {
		order.terms = append(order.terms, c.orderTerm(text, words))
	}
	order.Unpads = c.unpads
	return order, c.findings
}

// OrderByPaths is [OrderBy] for fields, in ascending order.
func OrderByPaths(paths []string, in node.Layout) (Order, connectors.Findings) {
	c := compiler{layout: in}
	var order Order
	for _, path := range paths {
		order.terms = append(order.terms, orderTerm{expr: c.comparable("group by", c.field(path))})
	}
	order.Unpads = c.unpads
	return order, c.findings
}

// splitList gives the words between the commas that are outside brackets.
func splitList(tokens []token) [][]token {
	items, depth := [][]token{nil}, 0
	for _, t := range tokens {
		switch t.text {
		case "(":
			depth++
		case ")":
			depth--
		}
		if t.text == "," && depth == 0 {
			items = append(items, nil)
		} else if t.kind != tokenSpace {
			items[len(items)-1] = append(items[len(items)-1], t)
		}
	}
	return items
}

func (c *compiler) orderTerm(text string, words []token) (term orderTerm) {
	var nulls token
	if n := len(words); n > 2 && words[n-2].isOneOf("NULLS") && words[n-1].isOneOf("FIRST LAST") {
		nulls, words = words[n-1], words[:n-2]
	}
	if n := len(words); n > 1 && words[n-1].isOneOf("ASC DESC") {
		term.descending, words = words[n-1].isOneOf("DESC"), words[:n-1]
	}
	term.nullsLast = nulls.isOneOf("LAST") || term.descending && !nulls.isOneOf("FIRST")
	switch {
	case len(words) == 0:
		term.expr = c.refuse(connectors.WithRemedy(errors.New("the order lacks a field"), `write it as in "total desc, name"`))
	case len(words) > 1 && words[0].isOneOf("ORDER") && words[1].isOneOf("BY"):
		term.expr = c.refuse(connectors.WithRemedy(fmt.Errorf("syntax error at %.40q", text), "leave out the words ORDER BY"))
	default:
		last := words[len(words)-1]
		term.expr = c.sortable(c.compileText(text[words[0].offset : last.offset+len(last.text)]))
	}
	return term
}

func (c *compiler) compileText(text string) *expr {
	tree, err := parse(text)
	if err != nil {
		return c.refuse(err)
	}
	return c.compile(tree)
}

func (c *compiler) sortable(e *expr) *expr {
	if e.constant {
		return c.refuse(connectors.WithRemedy(fmt.Errorf("cannot order by %s, which is the same for every row", e.label),
			"name a field; a name is quoted with `, and text with ' or \""))
	}
	return c.comparable("order by", e)
}

func (c *compiler) comparable(use string, e *expr) *expr {
	if e.class == classNested {
		return c.refuse(e.errNested(use))
	}
	return e
}

func (e *expr) errNested(use string) error {
	return connectors.WithRemedy(fmt.Errorf("cannot %s %s, which is %s", use, e.label, classNested), "name a field inside it, or unwind the array first")
}

// AppendKey appends bytes that sort as the rows do, and are never a prefix of another row's.
func (o Order) AppendKey(dst []byte, row connectors.Record) ([]byte, error) {
	for _, term := range o.terms {
		v, err := term.eval(row)
		switch {
		case err != nil:
			return dst, err
		case v.IsNull() && term.nullsLast:
			dst = append(dst, ^rankNull)
		case v.IsNull() || !term.descending:
			dst = AppendValueKey(dst, v)
		default:
			dst = AppendDescendingKey(dst, v)
		}
	}
	return dst, nil
}

// The first byte of a value's key, in sort order. These are stored.
const (
	rankNull byte = iota
	rankNumber
	rankNaN
	rankOther
	rankDate
	rankTime
)

// AppendValueKey appends bytes that are equal and sort as values do in a condition, and are
// never a prefix of another value's. Null is least, and NaN follows the numbers, as in PostgreSQL.
func AppendValueKey(dst []byte, v connectors.Value) []byte {
	switch classOf(v.Kind()) {
	case classUnknown:
		return append(dst, rankNull)
	case classNumber:
		if isInexact(v) && math.IsNaN(toFloat(v)) {
			return append(dst, rankNaN)
		}
		return connectors.AppendKey(append(dst, rankNumber), asNumber(v))
	case classDate:
		return binary.BigEndian.AppendUint64(append(dst, rankDate), uint64(v.ClockMicro())^1<<63)
	case classTime:
		if d, err := parseTime(v.Text()); err == nil {
			return binary.BigEndian.AppendUint64(append(dst, rankTime), uint64(d)^1<<63)
		}
	}
	return connectors.AppendKey(append(dst, rankOther), v)
}

// AppendDescendingKey is [AppendValueKey] for the opposite order.
func AppendDescendingKey(dst []byte, v connectors.Value) []byte {
	start := len(dst)
	dst = AppendValueKey(dst, v)
	for i := start; i < len(dst); i++ {
		dst[i] = ^dst[i]
	}
	return dst
}
