// Package sqlexpr plans the filter operator, whose condition is a SQL WHERE
// expression. docs/reference/filter.md describes the language.
//
// A condition is parsed as MySQL would parse it, and compiled once to closures
// that goroutines share. Where MySQL would convert a value by guessing, such as
// text compared with a number, the result here is an error: when planning if the
// layout is certain of the types, and otherwise on the row.
package sqlexpr

import (
	"context"
	"errors"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
)

// Filter keeps, or with Discard drops, the rows for which the condition is true.
// A null result is not true.
func Filter(spec graph.Filter, in node.Layout) (node.Op, connectors.Findings) {
	c := compiler{layout: in}
	condition, findings := c.compileCondition(spec.Condition)
	op := node.Op{Out: in, Drops: true, Unpads: c.unpads}
	if err := findings.Err(); err != nil {
		op.NewFunc = func(node.Env) (node.Func, error) { return nil, err }
		return op, findings
	}
	if condition.constant {
		findings.Warn("the condition reads no field, so it treats every row alike; a name is quoted with `, and text with ' or \"")
	}
	op.NewFunc = node.Stateless(func(_ context.Context, _ *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
		result, err := condition.truth(row)
		if err != nil || (result == isTrue) == spec.Discard {
			return out, err
		}
		return append(out, row), nil
	})
	return op, findings
}

// CheckSyntax reports what is wrong with a condition whatever rows it is given.
func CheckSyntax(condition string) error {
	c := compiler{layout: node.Layout{Open: true}}
	_, findings := c.compileCondition(condition)
	return errors.Join(findings.Problems...)
}

func (c *compiler) compileCondition(text string) (*expr, connectors.Findings) {
	tree, err := parse(text)
	if err != nil {
		c.findings.Refuse(err)
		return nil, c.findings
	}
	condition := c.condition(tree)
	return condition, c.findings
}
