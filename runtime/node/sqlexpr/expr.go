package sqlexpr

import (
	"fmt"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"tap/connectors"
	"tap/runtime/node/convert"
)

// class groups the kinds of value that the language treats alike.
type class uint8

// classUnknown is the class of null, and of an expression whose class only a row shows.
const (
	classUnknown class = iota
	classNumber        // booleans too, as 1 and 0
	classText
	classDate
	classTime
	classBytes
	classObjectID
	classNested
	classOther
)

func (c class) String() string {
	return [...]string{"a value", "a number", "text", "a date", "a time", "bytes", "an ObjectId", "an object or array", "a BSON value"}[c]
}

func classOf(k connectors.Kind) class {
	switch k {
	case connectors.KindNull, connectors.KindAny:
		return classUnknown
	case connectors.KindBool, connectors.KindInt, connectors.KindUint, connectors.KindFloat, connectors.KindDecimal:
		return classNumber
	case connectors.KindText:
		return classText
	case connectors.KindDate, connectors.KindDateTime, connectors.KindInstant:
		return classDate
	case connectors.KindTime:
		return classTime
	case connectors.KindBytes:
		return classBytes
	case connectors.KindObjectID:
		return classObjectID
	case connectors.KindObject, connectors.KindArray:
		return classNested
	default:
		return classOther
	}
}

type evaluator func(row connectors.Record) (connectors.Value, error)

// expr is a compiled expression.
type expr struct {
	eval  evaluator
	class class
	// typ can hold every result.
	typ resultType
	// stored, unless nil, reads a field as it is, where eval gives a UUID as text.
	stored evaluator
	// label names the expression in messages.
	label string
	// constant means that eval gives value for every row.
	constant bool
	value    connectors.Value
	// padded means that it is a padded column, beside which no trailing spaces count.
	padded bool
	// date is what constant text reads as beside a date, or null.
	date connectors.Value
}

func constant(v connectors.Value) *expr {
	e := &expr{
		eval:  func(connectors.Record) (connectors.Value, error) { return v, nil },
		class: classOf(v.Kind()), typ: typeOfValue(v), label: fmt.Sprintf("%.60s", connectors.AppendJSON(nil, v)), constant: true, value: v,
	}
	if e.class == classText {
		e.label = fmt.Sprintf("'%.60s'", v.Text())
		e.date, _ = convert.ParseDate(v.Text()) // text that is no date gives null
	}
	return e
}

// errWants is the error for an operand of the wrong class.
func (e *expr) errWants(user string, want, got class) error {
	return fmt.Errorf("%s needs %s, but %s is %s", user, want, e.label, got)
}

// truth is a result in SQL's three-valued logic.
type truth uint8

const (
	isFalse truth = iota
	isTrue
	isUnknown
)

func truthOf(b bool) truth {
	if b {
		return isTrue
	}
	return isFalse
}

// negatedIf swaps true and false, and leaves unknown as it is.
func (t truth) negatedIf(not bool) truth {
	if not && t != isUnknown {
		return 1 - t
	}
	return t
}

func (t truth) value() connectors.Value {
	if t == isUnknown {
		return connectors.Null()
	}
	return connectors.Bool(t == isTrue)
}

// truth evaluates e as a condition, where any number but zero is true.
func (e *expr) truth(row connectors.Record) (truth, error) {
	v, err := e.eval(row)
	switch class := classOf(v.Kind()); {
	case err != nil || v.IsNull():
		return isUnknown, err
	case v.Kind() == connectors.KindBool:
		return truthOf(v.Bool()), nil
	case class != classNumber:
		return isUnknown, e.errNotCondition(class)
	}
	order, ordered := compareNumbers(v, connectors.Int(0))
	if !ordered {
		return isUnknown, nil
	}
	return truthOf(order != 0), nil
}

func (e *expr) errNotCondition(got class) error {
	return connectors.WithRemedy(fmt.Errorf("%s is %s, which is neither true nor false", e.label, got), "compare it with something, or test it with IS NULL")
}

// condition compiles an expression that is used as true or false.
func (c *compiler) condition(tree ast.ExprNode) *expr {
	e := c.compile(tree)
	if e.class != classUnknown && e.class != classNumber {
		return c.refuse(e.errNotCondition(e.class))
	}
	return e
}

func (c *compiler) predicate(operands []*expr, eval evaluator) *expr {
	typ := resultType{Column: connectors.Column{Kind: connectors.KindBool}}.from(operands...)
	typ.Nullable = typ.Nullable || slices.ContainsFunc(operands, (*expr).mayBeNaN)
	return c.derive("a condition", classNumber, typ, operands, eval)
}

// definite is a predicate that is never null.
func (c *compiler) definite(operands []*expr, eval evaluator) *expr {
	e := c.predicate(operands, eval)
	e.typ.Nullable = false
	return e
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
	return c.definite([]*expr{operand}, func(row connectors.Record) (connectors.Value, error) {
		v, err := operand.eval(row)
		return connectors.Bool(v.IsNull() != not), err
	})
}

func (c *compiler) isTruth(n *ast.IsTruthExpr) *expr {
	operand, want, not := c.condition(n.Expr), truthOf(n.True != 0), n.Not
	return c.definite([]*expr{operand}, func(row connectors.Record) (connectors.Value, error) {
		t, err := operand.truth(row)
		return connectors.Bool((t == want) != not), err
	})
}
