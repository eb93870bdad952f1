package sqlexpr

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"tap/connectors"
	"tap/runtime/node/convert"
)

// as reads v, which e gave, as a value of another class if it is text.
func (e *expr) as(want class, v connectors.Value) (connectors.Value, error) {
	if v.Kind() != connectors.KindText || !readsFromText(want) {
		return v, nil
	}
	if want == classDate && !e.date.IsNull() {
		return e.date, nil
	}
	read, err := fromText(v.Text(), want)
	switch {
	case err == nil:
		return read, nil
	case e.constant:
		return v, fmt.Errorf("%s is not %s: %w", e.label, want, err)
	default:
		return v, fmt.Errorf("%s is %s, which is not %s: %w", e.label, convert.Describe(v), want, err)
	}
}

// pair is the two sides of a comparison.
type pair struct{ left, right *expr }

// pair checks as much as is known before there is a row.
func (c *compiler) pair(left, right *expr) pair {
	p := pair{left, right}
	a, b := left.class, right.class
	mixed := a != b && a != classUnknown && b != classUnknown
	spelled := a == classText && readsFromText(b) || b == classText && readsFromText(a)
	if max(a, b) >= classNested || mixed && !spelled {
		c.refuse(p.errMismatch(a, b))
		return p
	}
	_, errLeft := left.as(b, left.value)
	_, errRight := right.as(a, right.value)
	if err := cmp.Or(errLeft, errRight); err != nil {
		c.refuse(err)
	}
	return p
}

func (p pair) errMismatch(a, b class) error {
	err := fmt.Errorf("cannot compare %s, which is %s, with %s, which is %s", p.left.label, a, p.right.label, b)
	if max(a, b) >= classNested {
		return connectors.WithRemedy(err, "compare a field inside it, or test it with IS NULL")
	}
	return connectors.WithRemedy(err, "write text and dates in quotes and numbers without, or convert the field with type_adjust first")
}

func (p pair) eval(row connectors.Record) (a, b connectors.Value, err error) {
	if a, err = p.left.eval(row); err == nil {
		b, err = p.right.eval(row)
	}
	return a, b, err
}

// compare orders the values of the two sides. Null has no order.
func (p pair) compare(a, b connectors.Value) (order int, ordered bool, err error) {
	if a.IsNull() || b.IsNull() {
		return 0, false, nil
	}
	if p.left.padded || p.right.padded {
		a, b = connectors.Unpad(a), connectors.Unpad(b)
	}
	class := classOf(a.Kind())
	if other := classOf(b.Kind()); class != other {
		if a, err = p.left.as(other, a); err == nil {
			b, err = p.right.as(class, b)
		}
		if err == nil && classOf(a.Kind()) != classOf(b.Kind()) {
			err = p.errMismatch(class, other)
		}
		if err != nil {
			return 0, false, err
		}
		class = classOf(a.Kind())
	}
	switch class {
	case classNumber:
		order, ordered = compareNumbers(a, b)
		return order, ordered, nil
	case classText, classBytes, classObjectID:
		return strings.Compare(a.Text(), b.Text()), true, nil
	case classDate:
		return compareDates(a, b), true, nil
	case classTime:
		order, err = compareTimes(a, b)
		return order, err == nil, err
	default:
		return 0, false, p.errMismatch(class, class)
	}
}

// outcomes is an operator's result when its left side is less, equal and greater.
type outcomes [3]truth

func outcomesOf(op opcode.Op) outcomes {
	return outcomes{
		truthOf(op == opcode.LT || op == opcode.LE || op == opcode.NE),
		truthOf(op == opcode.EQ || op == opcode.LE || op == opcode.GE),
		truthOf(op == opcode.GT || op == opcode.GE || op == opcode.NE),
	}
}

// test compares the values of the two sides with an operator.
func (p pair) test(operator outcomes, a, b connectors.Value) (truth, error) {
	order, ordered, err := p.compare(a, b)
	if !ordered {
		return isUnknown, err
	}
	return operator[order+1], nil
}

// matches compares the left side's value with the right side of a row.
func (p pair) matches(operator outcomes, a connectors.Value, row connectors.Record) (truth, error) {
	b, err := p.right.eval(row)
	if err != nil {
		return isUnknown, err
	}
	return p.test(operator, a, b)
}

func (c *compiler) comparison(op opcode.Op, left, right *expr) *expr {
	p, operator := c.pair(left, right), outcomesOf(op)
	return c.predicate([]*expr{left, right}, func(row connectors.Record) (connectors.Value, error) {
		a, err := left.eval(row)
		if err != nil {
			return a, err
		}
		t, err := p.matches(operator, a, row)
		return t.value(), err
	})
}

func (c *compiler) nullSafeEqual(left, right *expr) *expr {
	p := c.pair(left, right)
	return c.predicate([]*expr{left, right}, func(row connectors.Record) (connectors.Value, error) {
		a, b, err := p.eval(row)
		if err != nil {
			return a, err
		}
		order, ordered, err := p.compare(a, b)
		return connectors.Bool(ordered && order == 0 || a.IsNull() && b.IsNull()), err
	})
}

func (c *compiler) between(n *ast.BetweenExpr) *expr {
	operand := c.compile(n.Expr)
	low, high := c.pair(operand, c.compile(n.Left)), c.pair(operand, c.compile(n.Right))
	atLeast, atMost := outcomesOf(opcode.GE), outcomesOf(opcode.LE)
	return c.negatedIf(n.Not, c.predicate([]*expr{operand, low.right, high.right}, func(row connectors.Record) (connectors.Value, error) {
		v, err := operand.eval(row)
		if err != nil {
			return v, err
		}
		above, err := low.matches(atLeast, v, row)
		if err != nil || above == isFalse {
			return above.value(), err
		}
		below, err := high.matches(atMost, v, row)
		if below == isTrue {
			return above.value(), err
		}
		return below.value(), err
	}))
}
