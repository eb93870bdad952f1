// Package sqlexpr compiles SQL expressions: the condition of a filter, an ORDER BY
// list, and the fields of a grouping. docs/reference/filter.md describes the language.
//
// An expression is parsed as MySQL would parse it, and compiled once to closures
// that goroutines share. Where MySQL would convert a value by guessing, such as
// text compared with a number, the result here is an error: when planning if the
// layout is certain of the types, and otherwise on the row.
package sqlexpr

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/format"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/opcode"
	"github.com/pingcap/tidb/pkg/parser/test_driver" // the parser's standalone literals, despite the name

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

// maxProblems is about as many as are reported for one condition.
const maxProblems = 20

// compiler turns a syntax tree into closures. It goes on after a problem, so
// that they are reported together.
type compiler struct {
	layout   node.Layout
	findings connectors.Findings
	depth    int
	// unpads means that the condition reads a padded column.
	unpads bool
	// groups is nil unless the expression is about a group. It is then outside any aggregate.
	groups *groupScope
	// within names the aggregate whose argument is being compiled.
	within string
}

// refuse records a problem once, and gives a stand-in that causes no others.
func (c *compiler) refuse(err error) *expr {
	if !slices.ContainsFunc(c.findings.Problems, func(known error) bool { return known.Error() == err.Error() }) {
		c.findings.Refuse(err)
	}
	return &expr{label: "an invalid expression"}
}

func (c *compiler) compile(tree ast.ExprNode) *expr {
	if len(c.findings.Problems) >= maxProblems {
		return c.refuse(errors.New("the rest of the expression was not checked"))
	}
	if c.depth > maxNesting {
		return c.refuse(errTooDeep)
	}
	c.depth++
	defer func() { c.depth-- }()
	if e := c.groups.known(tree); e != nil {
		return e
	}
	switch n := tree.(type) {
	case *test_driver.ValueExpr:
		return c.literal(n)
	case *ast.ColumnNameExpr:
		if c.groups != nil {
			return c.groupField(pathOf(n.Name))
		}
		return c.field(pathOf(n.Name))
	case *ast.AggregateFuncExpr:
		return c.aggregate(n)
	case *ast.ParenthesesExpr:
		return c.compile(n.Expr)
	case *ast.UnaryOperationExpr:
		return c.unary(n)
	case *ast.BinaryOperationExpr:
		return c.binary(n)
	case *ast.IsNullExpr:
		return c.isNull(n)
	case *ast.IsTruthExpr:
		return c.isTruth(n)
	case *ast.BetweenExpr:
		return c.between(n)
	case *ast.PatternInExpr:
		return c.in(n)
	case *ast.PatternLikeOrIlikeExpr:
		return c.like(n)
	case *ast.CaseExpr:
		return c.caseWhen(n)
	case *ast.FuncCallExpr:
		return c.call(n)
	default:
		return c.unsupported(tree)
	}
}

func (c *compiler) compileAll(trees []ast.ExprNode) []*expr {
	compiled := make([]*expr, len(trees))
	for i, tree := range trees {
		compiled[i] = c.compile(tree)
	}
	return compiled
}

// derive makes an expression from operands, and works it out now if they are constant.
func (c *compiler) derive(label string, class class, typ resultType, operands []*expr, eval evaluator) *expr {
	if slices.ContainsFunc(operands, func(e *expr) bool { return !e.constant }) {
		return &expr{eval: eval, class: class, typ: typ, label: label}
	}
	v, err := eval(connectors.Record{})
	if err != nil {
		return c.refuse(err)
	}
	return constant(v)
}

func (c *compiler) literal(n *test_driver.ValueExpr) *expr {
	switch v := n.GetValue().(type) {
	case nil:
		return constant(connectors.Null())
	case int64:
		if mysql.HasIsBooleanFlag(n.Type.GetFlag()) {
			return constant(connectors.Bool(v != 0))
		}
		return constant(connectors.Int(v))
	case uint64:
		return constant(connectors.Uint(v))
	case float64:
		return constant(connectors.Float(v))
	case *test_driver.MyDecimal:
		return constant(connectors.Decimal(v.String()))
	case test_driver.BinaryLiteral:
		return constant(connectors.Bytes(v))
	case string:
		if n.Type.GetFlag()&mysql.UnderScoreCharsetFlag == 0 {
			return constant(connectors.Text(v))
		}
	}
	return c.unsupported(n)
}

func (c *compiler) unary(n *ast.UnaryOperationExpr) *expr {
	switch n.Op {
	case opcode.Not, opcode.Not2:
		return c.not(n.V)
	case opcode.Minus:
		return c.apply("-", numeric(1, 1, negate), c.compile(n.V))
	case opcode.Plus:
		return c.compile(n.V)
	default:
		return c.unsupported(n)
	}
}

func (c *compiler) binary(n *ast.BinaryOperationExpr) *expr {
	switch n.Op {
	case opcode.LogicAnd, opcode.LogicOr:
		return c.chain(n)
	case opcode.LogicXor:
		return c.xor(n)
	case opcode.EQ, opcode.NE, opcode.LT, opcode.LE, opcode.GT, opcode.GE:
		return c.comparison(n.Op, c.compile(n.L), c.compile(n.R))
	case opcode.NullEQ:
		return c.nullSafeEqual(c.compile(n.L), c.compile(n.R))
	default:
		if operator, ok := arithmeticFor(n.Op); ok {
			return c.apply(operator.symbol, numeric(2, 2, operator.apply), c.compile(n.L), c.compile(n.R))
		}
		return c.unsupported(n)
	}
}

var errSubquery = connectors.WithRemedy(errors.New("a subquery is not supported, since an expression sees one row at a time"),
	"bring the other table in with lookup(), and use its fields")

func (c *compiler) unsupported(tree ast.ExprNode) *expr {
	remedy := "use rowFilter or js for what SQL expressions lack"
	switch tree.(type) {
	case *ast.SubqueryExpr, *ast.ExistsSubqueryExpr, *ast.CompareSubqueryExpr:
		return c.refuse(errSubquery)
	case *ast.FuncCastExpr:
		remedy = "convert the field with type_adjust first"
	case *ast.WindowFuncExpr:
		remedy = "use group_by() and aggregate(), or top() for the first rows of each group"
	case *ast.DefaultExpr:
		remedy = "if it is a field, write `default`"
	}
	return c.refuse(connectors.WithRemedy(fmt.Errorf("%.60s is not supported in an expression", sqlOf(tree)), "%s", remedy))
}

// sqlOf spells a tree for a message.
func sqlOf(tree ast.ExprNode) string {
	var text strings.Builder
	_ = tree.Restore(format.NewRestoreCtx(format.RestoreStringSingleQuotes|format.RestoreKeyWordUppercase|format.RestoreStringWithoutDefaultCharset, &text)) // a part is enough
	return text.String()
}

func pathOf(name *ast.ColumnName) string {
	// The parser splits only a path with spaces around its dots.
	return strings.Join(slices.DeleteFunc([]string{name.Schema.O, name.Table.O, name.Name.O}, func(part string) bool { return part == "" }), ".")
}

func (c *compiler) field(path string) *expr {
	read := fieldReader(path, connectors.ColumnIndex(c.layout.Columns, path))
	e := &expr{label: strconv.Quote(path), stored: read, eval: func(row connectors.Record) (connectors.Value, error) {
		v, err := read(row)
		return uuidAsText(v), err
	}}
	var findings connectors.Findings
	column, found := c.layout.Require(path, &findings)
	for _, problem := range findings.Problems {
		c.refuse(problem)
	}
	for _, warning := range findings.Warnings {
		if !slices.Contains(c.findings.Warnings, warning) {
			c.findings.Warn("%s", warning)
		}
	}
	if column.IsPadded() {
		c.unpads, e.padded, e.stored = true, true, nil
		e.eval = func(row connectors.Record) (connectors.Value, error) {
			v, err := read(row)
			return connectors.Unpad(v), err
		}
	}
	trail, certain := c.layout.Trail(path)
	e.typ = typeOfField(column, trail, certain)
	if !certain {
		return e
	}
	if found {
		e.class, trail = classOf(column.Kind), trail[:len(trail)-1]
	}
	if i := slices.IndexFunc(trail, func(c connectors.Column) bool { return c.Kind == connectors.KindArray }); i >= 0 {
		return c.refuse(errThroughArray(path, trail[i].Name))
	}
	return e
}

// fieldReader looks first at the position where the layout has the field.
func fieldReader(path string, position int) evaluator {
	return func(row connectors.Record) (connectors.Value, error) {
		if position >= 0 && position < len(row.Names) && row.Names[position] == path {
			return row.Values[position], nil
		}
		for rest := path; ; {
			var name string
			name, rest = node.Cut(row.Names, rest)
			switch v := row.Get(name); {
			case rest == "":
				return v, nil
			case v.Kind() == connectors.KindObject:
				row = v.Object()
			case v.Kind() == connectors.KindArray:
				return connectors.Null(), errThroughArray(path, name)
			default:
				return connectors.Null(), nil
			}
		}
	}
}

// uuidAsText lets a condition name a UUID, for which SQL has no literal.
func uuidAsText(v connectors.Value) connectors.Value {
	if _, ok := v.UUID(); ok {
		return connectors.Text(v.String())
	}
	return v
}

func errThroughArray(path, array string) error {
	return connectors.WithRemedy(fmt.Errorf("%q has no single value, because %q is an array", path, array),
		"unwind the array first, or use rowFilter")
}
