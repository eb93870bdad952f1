package sqlexpr

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"tap/connectors"
)

// condition compiles an expression that is used as true or false.
func (c *compiler) condition(tree ast.ExprNode) *expr {
	e := c.compile(tree)
	if e.class != classUnknown && e.class != classNumber {
		return c.refuse(e.errNotCondition(e.class))
	}
	return e
}

func (c *compiler) predicate(operands []*expr, eval evaluator) *expr {
	return c.derive("a condition", classNumber, operands, eval)
}

// chain compiles a run of ANDs or of ORs as one level, however long it is.
func (c *compiler) chain(n *ast.BinaryOperationExpr) *expr {
	var trees []ast.ExprNode
	for {
		trees = append(trees, n.R)
		left, ok := n.L.(*ast.BinaryOperationExpr)
		if !ok || left.Op != n.Op {
			break
		}
		n = left
	}
	terms := []*expr{c.condition(n.L)}
	for _, tree := range slices.Backward(trees) {
		terms = append(terms, c.condition(tree))
	}
	return c.junction(truthOf(n.Op == opcode.LogicOr), terms...)
}

// junction evaluates terms in order until one has the truth that decides: true
// for OR, and false for AND.
func (c *compiler) junction(decides truth, terms ...*expr) *expr {
	return c.predicate(terms, func(row connectors.Record) (connectors.Value, error) {
		result := decides.negatedIf(true)
		for _, term := range terms {
			t, err := term.truth(row)
			if err != nil || t == decides {
				return t.value(), err
			}
			if t == isUnknown {
				result = isUnknown
			}
		}
		return result.value(), nil
	})
}

func (c *compiler) not(tree ast.ExprNode) *expr { return c.negatedIf(true, c.condition(tree)) }

func (c *compiler) negatedIf(not bool, operand *expr) *expr {
	if !not {
		return operand
	}
	return c.predicate([]*expr{operand}, func(row connectors.Record) (connectors.Value, error) {
		t, err := operand.truth(row)
		return t.negatedIf(true).value(), err
	})
}

func (c *compiler) xor(n *ast.BinaryOperationExpr) *expr {
	left, right := c.condition(n.L), c.condition(n.R)
	return c.predicate([]*expr{left, right}, func(row connectors.Record) (connectors.Value, error) {
		first, err := left.truth(row)
		if err != nil || first == isUnknown {
			return connectors.Null(), err
		}
		second, err := right.truth(row)
		return second.negatedIf(first == isTrue).value(), err
	})
}

func (c *compiler) isNull(n *ast.IsNullExpr) *expr {
	operand, not := c.compile(n.Expr), n.Not
	return c.predicate([]*expr{operand}, func(row connectors.Record) (connectors.Value, error) {
		v, err := operand.eval(row)
		return connectors.Bool(v.IsNull() != not), err
	})
}

func (c *compiler) isTruth(n *ast.IsTruthExpr) *expr {
	operand, want, not := c.condition(n.Expr), truthOf(n.True != 0), n.Not
	return c.predicate([]*expr{operand}, func(row connectors.Record) (connectors.Value, error) {
		t, err := operand.truth(row)
		return connectors.Bool((t == want) != not), err
	})
}
