package sqlexpr

import (
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"tap/connectors"
)

func (c *compiler) in(n *ast.PatternInExpr) *expr {
	if n.Sel != nil {
		return c.refuse(errSubquery)
	}
	operand, list := c.compile(n.Expr), c.compileAll(n.List)
	pairs := make([]pair, len(list))
	for i, item := range list {
		pairs[i] = c.pair(operand, item)
	}
	set, setKind := setOf(list)
	equal := outcomesOf(opcode.EQ)
	return c.negatedIf(n.Not, c.predicate(append(list, operand), func(row connectors.Record) (connectors.Value, error) {
		v, err := operand.eval(row)
		if err != nil || v.IsNull() {
			return connectors.Null(), err
		}
		if v.Kind() == setKind && !operand.padded {
			return connectors.Bool(set[member{v.Int(), v.Text()}]), nil
		}
		result := isFalse
		for _, p := range pairs {
			t, err := p.matches(equal, v, row)
			if err != nil || t == isTrue {
				return t.value(), err
			}
			result = max(result, t)
		}
		return result.value(), nil
	}))
}

// member is an integer or text.
type member struct {
	number int64
	text   string
}

// setOf indexes a list of only constant integers, or of only constant text. For
// any other list the kind is null.
func setOf(list []*expr) (map[member]bool, connectors.Kind) {
	kind := list[0].value.Kind()
	set := make(map[member]bool, len(list))
	for _, item := range list {
		if item.value.Kind() != kind || kind != connectors.KindInt && kind != connectors.KindText {
			return nil, connectors.KindNull
		}
		set[member{item.value.Int(), item.value.Text()}] = true
	}
	return set, kind
}
