package sqlexpr

import (
	"fmt"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"tap/connectors"
)

// commonClass is the class of an expression that gives one of several results.
// Text among dates, for instance, is then read as a date.
func (c *compiler) commonClass(name string, results []*expr) class {
	common, known := classUnknown, true
	for _, result := range results {
		switch class := result.class; {
		case class == classUnknown:
			known = known && result.constant
		case common == classUnknown, common == classText && readsFromText(class):
			common = class
		case class != common && (class != classText || !readsFromText(common)):
			c.refuse(fmt.Errorf("%s gives %s in one case and %s in another", name, common, class))
		}
	}
	for _, result := range results {
		if _, err := result.as(common, result.value); err != nil {
			c.refuse(err)
		}
	}
	if !known {
		return classUnknown
	}
	return common
}

func (e *expr) evalAs(want class, row connectors.Record) (connectors.Value, error) {
	v, err := e.eval(row)
	if err != nil {
		return v, err
	}
	return e.as(want, v)
}

// choose gives the result of the first true condition, or else the last result.
func (c *compiler) choose(name string, conditions, results []*expr) *expr {
	class := c.commonClass(name, results)
	return c.derive("the result of "+name, class, slices.Concat(conditions, results), func(row connectors.Record) (connectors.Value, error) {
		for i, condition := range conditions {
			t, err := condition.truth(row)
			if err != nil {
				return connectors.Null(), err
			}
			if t == isTrue {
				return results[i].evalAs(class, row)
			}
		}
		return results[len(conditions)].evalAs(class, row)
	})
}

func (c *compiler) caseWhen(n *ast.CaseExpr) *expr {
	var results, whens []*expr
	for _, clause := range n.WhenClauses {
		if n.Value == nil {
			whens = append(whens, c.condition(clause.Expr))
		} else {
			whens = append(whens, c.compile(clause.Expr))
		}
		results = append(results, c.compile(clause.Result))
	}
	otherwise := constant(connectors.Null())
	if n.ElseClause != nil {
		otherwise = c.compile(n.ElseClause)
	}
	if n.Value == nil {
		return c.choose("CASE", whens, append(results, otherwise))
	}
	return c.chooseEqual(c.compile(n.Value), whens, append(results, otherwise))
}

// chooseEqual is the CASE that compares one subject, which it evaluates once.
func (c *compiler) chooseEqual(subject *expr, whens, results []*expr) *expr {
	for _, when := range whens {
		c.pair(subject, when)
	}
	class, equal := c.commonClass("CASE", results), outcomesOf(opcode.EQ)
	return c.derive("the result of CASE", class, slices.Concat([]*expr{subject}, whens, results), func(row connectors.Record) (connectors.Value, error) {
		v, err := subject.eval(row)
		for i := 0; err == nil && i < len(whens); i++ {
			var t truth
			if t, err = (pair{subject, whens[i]}).matches(equal, v, row); t == isTrue {
				return results[i].evalAs(class, row)
			}
		}
		if err != nil {
			return v, err
		}
		return results[len(whens)].evalAs(class, row)
	})
}

func (c *compiler) ifThen(name string, args []ast.ExprNode) *expr {
	return c.choose(name, []*expr{c.condition(args[0])}, c.compileAll(args[1:]))
}

func (c *compiler) coalesce(name string, args []ast.ExprNode) *expr {
	results := c.compileAll(args)
	class := c.commonClass(name, results)
	return c.derive("the result of "+name, class, results, func(row connectors.Record) (connectors.Value, error) {
		for _, result := range results {
			if v, err := result.evalAs(class, row); err != nil || !v.IsNull() {
				return v, err
			}
		}
		return connectors.Null(), nil
	})
}

func (c *compiler) nullIf(name string, args []ast.ExprNode) *expr {
	p, equal := c.pair(c.compile(args[0]), c.compile(args[1])), outcomesOf(opcode.EQ)
	return c.derive("the result of "+name, p.left.class, []*expr{p.left, p.right}, func(row connectors.Record) (connectors.Value, error) {
		v, err := p.left.eval(row)
		if err != nil {
			return v, err
		}
		if t, err := p.matches(equal, v, row); err != nil || t == isTrue {
			return connectors.Null(), err
		}
		return v, nil
	})
}
