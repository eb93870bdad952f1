package sqlexpr

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/format"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/convert"
)

// Grouping is a compiled group_by and aggregate. Goroutines may share it.
type Grouping struct {
	// Keys and the arguments of Calls are evaluated on an input row. Results are evaluated
	// on a row with no names, whose values are those of Keys and then those of Calls.
	Keys    []Field
	Calls   []Call
	Results []Field
	// Unpads means that it reads a padded column without its padding.
	Unpads bool
}

// Field is a named expression.
type Field struct {
	Column connectors.Column
	// Guessed means that the values may be of other types than Column's.
	Guessed bool
	// Eval gives equal values of a key one spelling.
	Eval func(row connectors.Record) (connectors.Value, error)
}

// The aggregate functions.
const (
	Count        = "COUNT"
	Sum          = "SUM"
	Avg          = "AVG"
	Min          = "MIN"
	Max          = "MAX"
	GroupConcat  = "GROUP_CONCAT"
	JSONArrayAgg = "JSON_ARRAYAGG"
)

var aggregateNames = []string{Count, Sum, Avg, Min, Max, GroupConcat, JSONArrayAgg}

// Call is one use of an aggregate function.
type Call struct {
	Function  string
	Distinct  bool
	Separator string
	// Argument gives what a row contributes, which is null if it is left out. That is a number
	// for Sum and Avg. For GroupConcat and JSONArrayAgg it is an array of the bytes by which it
	// sorts, and the text or the element. With Distinct, equal values have one spelling.
	Argument func(row connectors.Record) (connectors.Value, error)
}

// Group compiles the fields of a group_by and of an aggregate, either of which may be nil.
// The Grouping has its columns even if there are problems.
func Group(groupBy, aggregate *graph.Expressions, in node.Layout) (g Grouping, keyFindings, resultFindings connectors.Findings) {
	scope := &groupScope{Grouping: &g, byPath: map[string]*expr{}, bySQL: map[string]*expr{}}
	keys, results := compiler{layout: in}, compiler{layout: in, groups: scope}
	if groupBy != nil {
		for _, spec := range groupBy.Fields {
			keys.addKey(scope, spec)
		}
	}
	if aggregate != nil {
		for _, spec := range aggregate.Fields {
			results.addResult(spec)
		}
	}
	g.Unpads = keys.unpads || results.unpads
	return g, keys.findings, results.findings
}

// groupScope is what an expression about a group may use.
type groupScope struct {
	*Grouping
	// byPath has the keys by their names and paths. bySQL has the computed keys and the calls.
	byPath, bySQL map[string]*expr
}

// known finds a key or a call that has been compiled already.
func (s *groupScope) known(tree ast.ExprNode) *expr {
	if _, isLiteral := tree.(ast.ValueExpr); s == nil || isLiteral {
		return nil
	}
	return s.bySQL[treeID(tree)]
}

// treeID is the same for two spellings of an expression, and for no others.
func treeID(tree ast.ExprNode) string {
	var text strings.Builder
	_ = tree.Restore(format.NewRestoreCtx(format.DefaultRestoreFlags, &text)) // what cannot be spelled is not compiled either
	return text.String()
}

func hasName(fields []Field, name string) bool {
	return slices.ContainsFunc(fields, func(f Field) bool { return f.Column.Name == name })
}

func (c *compiler) checkName(scope *groupScope, name string) {
	if hasName(scope.Keys, name) || hasName(scope.Results, name) {
		c.refuse(connectors.WithRemedy(fmt.Errorf("the name %q is given twice", name), `give one of them another name, as in other="..."`))
	}
}

// slot reads a key or the result of a call.
func slot(position int, label string, class class, typ resultType) *expr {
	return &expr{label: label, class: class, typ: typ, eval: func(row connectors.Record) (connectors.Value, error) {
		return typ.conform(row.Values[position]), nil
	}}
}

// asStored is eval, but leaves a field that is a UUID as it is.
func (e *expr) asStored() evaluator {
	if e.stored != nil {
		return e.stored
	}
	return e.eval
}

// scalar is asStored for a use that compares values, and so rejects nested ones.
func (e *expr) scalar(use string, spell func(connectors.Value) connectors.Value) evaluator {
	read := e.asStored()
	return func(row connectors.Record) (connectors.Value, error) {
		v, err := read(row)
		if err == nil && classOf(v.Kind()) == classNested {
			err = e.errNested(use)
		}
		return spell(v), err
	}
}

// groupingField is field, but refuses SQL in the place of a name.
func (c *compiler) groupingField(path string) *expr {
	if !strings.ContainsAny(path, "(,") || c.layout.Scripted[path] {
		return c.field(path)
	}
	if _, found := c.layout.Require(path, new(connectors.Findings)); found {
		return c.field(path)
	}
	return c.refuse(connectors.WithRemedy(fmt.Errorf("%s has no column %q", c.layout.Source, path),
		`give each field by itself, and each expression a name, as in group_by("shop", "status", day="date(placed_at)")`))
}

func (c *compiler) addKey(scope *groupScope, spec graph.Expression) {
	c.checkName(scope, spec.Name)
	var e *expr
	var tree ast.ExprNode
	var err error
	if spec.Path != "" {
		e = c.groupingField(spec.Path)
	} else if tree, err = parse(spec.SQL); err != nil {
		e = c.refuse(fmt.Errorf("%s: %w", spec.Name, err))
	} else {
		e = c.compile(tree)
	}
	e = c.comparable("group by", e)
	key := slot(len(scope.Keys), strconv.Quote(spec.Name), e.class, e.typ)
	key.padded = e.padded
	if name, isField := tree.(*ast.ColumnNameExpr); isField {
		spec.Path = pathOf(name.Name)
	} else if tree != nil {
		scope.bySQL[treeID(tree)] = key
	}
	if scope.byPath[spec.Path] == nil {
		scope.byPath[spec.Path] = key
	}
	scope.byPath[spec.Name] = key
	scope.Keys = append(scope.Keys, Field{e.typ.column(spec.Name), e.typ.guessed, e.scalar("group by", e.typ.canonical)})
}

func (c *compiler) addResult(spec graph.Expression) {
	c.checkName(c.groups, spec.Name)
	var e *expr
	if spec.Path != "" {
		e = c.groupField(spec.Path)
	} else if tree, err := parse(spec.SQL); err != nil {
		e = c.refuse(fmt.Errorf("%s: %w", spec.Name, err))
	} else {
		e = c.compile(tree)
	}
	c.groups.Results = append(c.groups.Results, Field{e.typ.column(spec.Name), e.typ.guessed, func(row connectors.Record) (connectors.Value, error) {
		v, err := e.eval(row)
		return e.typ.conform(v), err
	}})
}

func (c *compiler) groupField(path string) *expr {
	if key := c.groups.byPath[path]; key != nil {
		return key
	}
	var findings connectors.Findings
	_, found := c.layout.Require(path, &findings)
	switch {
	case !found && hasName(c.groups.Results, path):
		return c.refuse(connectors.WithRemedy(fmt.Errorf("%q is another result of this aggregate", path), "repeat its expression, which is worked out only once"))
	case findings.Err() != nil:
		return c.refuse(findings.Err())
	}
	return c.refuse(connectors.WithRemedy(fmt.Errorf("%q is neither grouped nor aggregated, so a group has no single value of it", path),
		"add it to group_by, or write max(%s) or another aggregate", path))
}

func (c *compiler) aggregate(n *ast.AggregateFuncExpr) *expr {
	name, scope := strings.ToUpper(n.F), c.groups
	switch {
	case c.within != "":
		return c.refuse(connectors.WithRemedy(fmt.Errorf("%.60s is inside %s, and aggregates do not nest", sqlOf(n), c.within),
			"give the inner one a name, and sum that up in a second aggregate()"))
	case scope == nil:
		return c.refuse(connectors.WithRemedy(fmt.Errorf("%.60s sums up many rows, and only aggregate() can do that", sqlOf(n)),
			`name it there, as in aggregate(total="sum(price)"), and use the name in a later step`))
	case !slices.Contains(aggregateNames, name):
		return c.refuse(c.errUnknownFunction(name))
	}
	c.groups, c.within = nil, name
	defer func() { c.groups, c.within = scope, "" }()

	call := Call{Function: name, Distinct: n.Distinct && name != Min && name != Max}
	args := c.compileAll(n.Args)
	class, typ := args[0].class, args[0].typ
	switch name {
	case Count:
		class, typ, call.Argument = classNumber, exactType(countDigits, 0), counted(args, call.Distinct)
	case Sum, Avg:
		class, typ, call.Argument = classNumber, sumType(name, args[0]), c.summed(call, args[0])
	case Min, Max:
		use := "take the " + name + " of"
		call.Argument = c.comparable(use, args[0]).scalar(use, args[0].typ.conform)
	case GroupConcat:
		parts, separator := args[:len(args)-1], args[len(args)-1]
		call.Separator = separator.value.Text()
		class, typ, call.Argument = classText, typeOfKind(connectors.KindText).from(parts...), concatenated(parts, c.innerOrder(n.Order), call.Distinct)
	case JSONArrayAgg:
		class, typ, call.Argument = classNested, typeOfKind(connectors.KindArray), listed(args[0])
		if element := args[0].typ; element.Kind == connectors.KindObject {
			typ.Fields, typ.Open = element.Fields, element.Open || element.guessed
		}
	}
	typ.Nullable = typ.Nullable || name != Count && len(scope.Keys) == 0
	result := slot(len(scope.Keys)+len(scope.Calls), "the result of "+name, class, typ)
	scope.Calls, scope.bySQL[treeID(n)] = append(scope.Calls, call), result
	return result
}

// counted gives true for a row with no null, or with distinct the bytes that tell its values from others.
func counted(args []*expr, distinct bool) evaluator {
	return func(row connectors.Record) (connectors.Value, error) {
		var key []byte
		for _, arg := range args {
			v, err := arg.eval(row)
			if err != nil || v.IsNull() {
				return connectors.Null(), err
			}
			if distinct {
				key = AppendValueKey(key, arg.typ.conform(v))
			}
		}
		if distinct {
			return connectors.Bytes(key), nil
		}
		return connectors.Bool(true), nil
	}
}

// sumType has room for the sum of any number of rows. As in PostgreSQL, that of
// small integers is a 64-bit one, which two billion rows cannot overflow.
func sumType(name string, arg *expr) resultType {
	const smallDigits = 10
	whole, scale, known := arg.typ.digits()
	t := exactType(whole+countDigits, scale)
	switch {
	case !known:
		t = unsizedNumber([]*expr{arg})
	case name == Avg:
		t = exactType(whole, int(quotientScale(int32(scale), 0)))
	case arg.typ.Kind == connectors.KindDecimal && arg.typ.Precision <= maxDigits:
		t.Kind, t.Precision = connectors.KindDecimal, min(t.Precision, maxDigits) // as in MySQL, which has none wider
	case arg.typ.Kind != connectors.KindDecimal && whole <= smallDigits:
		t.Kind, t.Precision = connectors.KindInt, min(t.Precision, integerDigits+1)
	}
	return t.from(arg)
}

func (c *compiler) summed(call Call, arg *expr) evaluator {
	errNotNumber := func(got class) error {
		return connectors.WithRemedy(arg.errWants(call.Function, classNumber, got), "convert the field with type_adjust first")
	}
	if arg.class != classUnknown && arg.class != classNumber {
		c.refuse(errNotNumber(arg.class))
	}
	return func(row connectors.Record) (connectors.Value, error) {
		const plainlyInRange = 40
		v, err := arg.eval(row)
		switch class := classOf(v.Kind()); {
		case err != nil || v.IsNull():
			return connectors.Null(), err
		case class != classNumber:
			return v, errNotNumber(class)
		case v.Kind() == connectors.KindDecimal && (len(v.Text()) > plainlyInRange || strings.ContainsAny(v.Text(), "Ee")):
			if _, err := convert.Exact(v); err != nil {
				return v, fmt.Errorf("%s cannot add %s: %w", call.Function, arg.label, err)
			}
		}
		if call.Distinct {
			return arg.typ.canonical(asNumber(v)), nil
		}
		return asNumber(arg.typ.conform(v)), nil
	}
}

func (c *compiler) innerOrder(clause *ast.OrderByClause) (order Order) {
	if clause == nil {
		return order
	}
	for _, item := range clause.Items {
		if _, isPosition := item.Expr.(*ast.PositionExpr); isPosition {
			c.refuse(connectors.WithRemedy(errors.New("cannot order by a position"), "name the field"))
			continue
		}
		order.terms = append(order.terms, orderTerm{c.sortable(c.compile(item.Expr)), item.Desc, item.Desc})
	}
	return order
}

func concatenated(parts []*expr, order Order, distinct bool) evaluator {
	return func(row connectors.Record) (connectors.Value, error) {
		key, err := order.AppendKey(nil, row)
		if err != nil {
			return connectors.Null(), err
		}
		var text strings.Builder
		for _, part := range parts {
			v, err := part.eval(row)
			if err != nil || v.IsNull() {
				return connectors.Null(), err
			}
			v = part.typ.conform(v)
			if distinct {
				v = part.typ.canonical(v)
				key = AppendValueKey(key, v)
			}
			text.WriteString(asText(v))
		}
		return connectors.Array([]connectors.Value{connectors.Bytes(key), connectors.Text(text.String())}), nil
	}
}

// asText spells booleans and date-times as MySQL does.
func asText(v connectors.Value) string {
	if v.Kind() == connectors.KindDateTime || v.Kind() == connectors.KindInstant {
		return clock(v).Format("2006-01-02 15:04:05.999999")
	}
	return asNumber(v).String()
}

func listed(arg *expr) evaluator {
	read := arg.asStored()
	return func(row connectors.Record) (connectors.Value, error) {
		v, err := read(row)
		return connectors.Array([]connectors.Value{connectors.BytesOf(""), arg.typ.conform(v)}), err
	}
}
