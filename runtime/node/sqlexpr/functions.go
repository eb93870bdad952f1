package sqlexpr

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"tap/connectors"
	"tap/internal/spell"
)

// arguments is an array, so that a call allocates nothing. An optional argument
// that is left out is null.
type arguments [3]connectors.Value

// function gives null if an argument is null, and otherwise calls apply.
type function struct {
	params   []class
	optional int
	result   class
	apply    func(arguments) (connectors.Value, error)
}

// form is a function that compiles its own arguments.
type form struct {
	least, most int
	compile     func(c *compiler, name string, args []ast.ExprNode) *expr
}

// unsteady lists the functions whose result is not decided by the row.
const unsteady = "NOW SYSDATE CURDATE CURTIME CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP LOCALTIME LOCALTIMESTAMP " +
	"UTC_DATE UTC_TIME UTC_TIMESTAMP UNIX_TIMESTAMP RAND UUID"

var functions = sync.OnceValue(func() map[string]function {
	all := numberFunctions()
	maps.Copy(all, textFunctions())
	maps.Copy(all, dateFunctions())
	return all
})

func forms() map[string]form {
	return map[string]form{
		"IF":       {3, 3, (*compiler).ifThen},
		"IFNULL":   {2, 2, (*compiler).coalesce},
		"COALESCE": {1, math.MaxInt, (*compiler).coalesce},
		"NULLIF":   {2, 2, (*compiler).nullIf},
		"GREATEST": {2, math.MaxInt, (*compiler).extreme},
		"LEAST":    {2, math.MaxInt, (*compiler).extreme},
		"CONCAT":   {1, math.MaxInt, (*compiler).concat},
		"DATE_ADD": {3, 3, (*compiler).addInterval},
		"DATE_SUB": {3, 3, (*compiler).addInterval},
	}
}

func functionNames() []string {
	return slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(functions())), maps.Keys(forms()))))
}

func (c *compiler) call(n *ast.FuncCallExpr) *expr {
	switch n.FnName.L {
	case ast.DateLiteral, ast.TimestampLiteral:
		return c.typedLiteral(classDate, n.Args[0])
	case ast.TimeLiteral:
		return c.typedLiteral(classTime, n.Args[0])
	}
	name := strings.ToUpper(n.FnName.L)
	f, known := forms()[name]
	if plain, ok := functions()[name]; ok {
		f, known = plain.form(), true
	}
	switch {
	case !known:
		return c.refuse(c.errUnknownFunction(name))
	case name == "TRIM" && len(n.Args) > 1:
		return c.unsupported(n)
	case len(n.Args) < f.least:
		return c.refuse(fmt.Errorf("%s has %d arguments, and needs at least %d", name, len(n.Args), f.least))
	case len(n.Args) > f.most:
		return c.refuse(fmt.Errorf("%s has %d arguments, and takes at most %d", name, len(n.Args), f.most))
	}
	return f.compile(c, name, n.Args)
}

func (c *compiler) errUnknownFunction(name string) error {
	if slices.Contains(strings.Fields(unsteady), name) {
		return connectors.WithRemedy(fmt.Errorf("%s depends on the clock or on chance, so the target would go out of date with no change to a row", name),
			"compare with a fixed value such as '2025-01-01'; a field of this name goes in backquotes")
	}
	names := functionNames()
	if c.groups != nil {
		names = slices.Concat(aggregateNames, names)
	}
	return connectors.WithRemedy(fmt.Errorf("unknown function %s%s", name, spell.Hint(name, names)), "the functions are %s", strings.Join(names, ", "))
}

func (f function) form() form {
	return form{len(f.params) - f.optional, len(f.params), func(c *compiler, name string, args []ast.ExprNode) *expr {
		return c.apply(name, f, c.compileAll(args)...)
	}}
}

func (c *compiler) apply(name string, f function, operands ...*expr) *expr {
	for i, operand := range operands {
		c.checkArgument(name, f.params[i], operand)
	}
	return c.derive("the result of "+name, f.result, typeOfCall(name, f.result, operands), operands, func(row connectors.Record) (connectors.Value, error) {
		var args arguments
		for i, operand := range operands {
			v, err := operand.argument(name, f.params[i], row)
			if err != nil || v.IsNull() {
				return connectors.Null(), err
			}
			args[i] = v
		}
		v, err := f.apply(args)
		if err != nil {
			return v, fmt.Errorf("%s: %w", name, err)
		}
		return v, nil
	})
}

func (c *compiler) checkArgument(name string, want class, operand *expr) {
	if _, err := operand.as(want, operand.value); err != nil {
		c.refuse(err)
	}
	if got := operand.class; got != want && got != classUnknown && (got != classText || !readsFromText(want)) {
		c.refuse(operand.errWants(name, want, got))
	}
}

// argument evaluates e to null, or to a value of the class that a function wants.
func (e *expr) argument(name string, want class, row connectors.Record) (connectors.Value, error) {
	v, err := e.evalAs(want, row)
	if got := classOf(v.Kind()); err == nil && got != want && !v.IsNull() {
		err = e.errWants(name, want, got)
	}
	return v, err
}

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
	return c.derive("the result of "+name, class, commonType(class, results), slices.Concat(conditions, results), func(row connectors.Record) (connectors.Value, error) {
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
	return c.derive("the result of CASE", class, commonType(class, results), slices.Concat([]*expr{subject}, whens, results), func(row connectors.Record) (connectors.Value, error) {
		v, err := subject.eval(row)
		for i := 0; err == nil && i < len(whens); i++ {
			var t truth
			t, err = (pair{subject, whens[i]}).matches(equal, v, row)
			if t == isTrue {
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
	typ := commonType(class, results)
	typ.Nullable = !slices.ContainsFunc(results, func(e *expr) bool { return !e.typ.Nullable })
	return c.derive("the result of "+name, class, typ, results, func(row connectors.Record) (connectors.Value, error) {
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
	typ := commonType(p.left.class, []*expr{p.left})
	typ.Nullable = true
	return c.derive("the result of "+name, p.left.class, typ, []*expr{p.left, p.right}, func(row connectors.Record) (connectors.Value, error) {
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

// extreme compiles GREATEST and LEAST.
func (c *compiler) extreme(name string, args []ast.ExprNode) *expr {
	operands := c.compileAll(args)
	for _, operand := range operands[1:] {
		c.pair(operands[0], operand)
	}
	class, better := c.commonClass(name, operands), 1
	typ := commonType(class, operands)
	typ.Nullable = typ.Nullable || slices.ContainsFunc(operands, (*expr).mayBeNaN)
	if name == "LEAST" {
		better = -1
	}
	return c.derive("the result of "+name, class, typ, operands, func(row connectors.Record) (connectors.Value, error) {
		var best connectors.Value
		var holder *expr
		for _, operand := range operands {
			v, err := operand.evalAs(class, row)
			if err != nil || v.IsNull() {
				return connectors.Null(), err
			}
			order, ordered := better, true
			if holder != nil {
				order, ordered, err = pair{operand, holder}.compare(v, best)
			}
			if !ordered {
				return connectors.Null(), err
			}
			if order == better {
				best, holder = v, operand
			}
		}
		return best, nil
	})
}

// maxTextBytes keeps nested calls of REPLACE from filling the memory.
const maxTextBytes = 64 << 20

func textFunctions() map[string]function {
	editing := func(edit func(string) string) function {
		return function{params: []class{classText}, result: classText, apply: func(args arguments) (connectors.Value, error) {
			return connectors.Text(edit(args[0].Text())), nil
		}}
	}
	measuring := func(measure func(string) int) function {
		return function{params: []class{classText}, result: classNumber, apply: func(args arguments) (connectors.Value, error) {
			return connectors.Int(int64(measure(args[0].Text()))), nil
		}}
	}
	part := function{[]class{classText, classNumber, classNumber}, 1, classText, substring}
	return map[string]function{
		"LOWER":       editing(strings.ToLower),
		"UPPER":       editing(strings.ToUpper),
		"TRIM":        editing(func(s string) string { return strings.Trim(s, " ") }),
		"LTRIM":       editing(func(s string) string { return strings.TrimLeft(s, " ") }),
		"RTRIM":       editing(func(s string) string { return strings.TrimRight(s, " ") }),
		"LENGTH":      measuring(func(s string) int { return len(s) }),
		"CHAR_LENGTH": measuring(utf8.RuneCountInString),
		"SUBSTRING":   part,
		"SUBSTR":      part,
		"LEFT":        {[]class{classText, classNumber}, 0, classText, leftmost},
		"RIGHT":       {[]class{classText, classNumber}, 0, classText, rightmost},
		"REPLACE":     {[]class{classText, classText, classText}, 0, classText, replace},
	}
}

// cutAt splits text after count characters, or at its nearer end.
func cutAt(text string, count int64) (before, after string) {
	for i := range text {
		if count <= 0 {
			return text[:i], text[i:]
		}
		count--
	}
	return text, ""
}

func leftmost(args arguments) (connectors.Value, error) {
	count, err := wholeArgument(args[1])
	text, _ := cutAt(args[0].Text(), count)
	return connectors.Text(text), err
}

func rightmost(args arguments) (connectors.Value, error) {
	count, err := wholeArgument(args[1])
	_, text := cutAt(args[0].Text(), int64(utf8.RuneCountInString(args[0].Text()))-max(count, 0))
	return connectors.Text(text), err
}

// substring counts from 1, or back from the end if the start is negative.
func substring(args arguments) (connectors.Value, error) {
	text := args[0].Text()
	start, errStart := wholeArgument(args[1])
	count, errCount := wholeArgument(args[2])
	if start < 0 {
		start += int64(utf8.RuneCountInString(text)) + 1
	}
	if start <= 0 {
		text, start = "", 1
	}
	_, text = cutAt(text, start-1)
	if !args[2].IsNull() {
		text, _ = cutAt(text, count)
	}
	return connectors.Text(text), cmp.Or(errStart, errCount)
}

func replace(args arguments) (connectors.Value, error) {
	text, old, replacement := args[0].Text(), args[1].Text(), args[2].Text()
	if old == "" {
		return args[0], nil
	}
	if strings.Count(text, old)*len(replacement) > maxTextBytes {
		return connectors.Null(), fmt.Errorf("the result is longer than %d MiB", maxTextBytes>>20)
	}
	return connectors.Text(strings.ReplaceAll(text, old, replacement)), nil
}

func (c *compiler) concat(name string, args []ast.ExprNode) *expr {
	parts := c.compileAll(args)
	for _, part := range parts {
		c.checkArgument(name, classText, part)
	}
	return c.derive("the result of "+name, classText, typeOfCall(name, classText, parts), parts, func(row connectors.Record) (connectors.Value, error) {
		var joined strings.Builder
		for _, part := range parts {
			v, err := part.argument(name, classText, row)
			if err != nil || v.IsNull() {
				return connectors.Null(), err
			}
			joined.WriteString(v.Text())
		}
		return connectors.Text(joined.String()), nil
	})
}
