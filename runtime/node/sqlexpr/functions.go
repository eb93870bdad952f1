package sqlexpr

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/node/convert"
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
		return c.refuse(errUnknownFunction(name))
	case name == "TRIM" && len(n.Args) > 1:
		return c.unsupported(n)
	case len(n.Args) < f.least:
		return c.refuse(fmt.Errorf("%s has %d arguments, and needs at least %d", name, len(n.Args), f.least))
	case len(n.Args) > f.most:
		return c.refuse(fmt.Errorf("%s has %d arguments, and takes at most %d", name, len(n.Args), f.most))
	}
	return f.compile(c, name, n.Args)
}

func errUnknownFunction(name string) error {
	if slices.Contains(strings.Fields(unsteady), name) {
		return connectors.WithRemedy(fmt.Errorf("%s depends on the clock or on chance, so the target would go out of date with no change to a row", name),
			"compare with a fixed value such as '2025-01-01'; a field of this name goes in backquotes")
	}
	return connectors.WithRemedy(fmt.Errorf("unknown function %s%s", name, spell.Hint(name, functionNames())),
		"the functions are %s", strings.Join(functionNames(), ", "))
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
	return c.derive("the result of "+name, f.result, operands, func(row connectors.Record) (connectors.Value, error) {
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
	return c.derive("the result of "+name, classText, parts, func(row connectors.Record) (connectors.Value, error) {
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

const secondsPerDay = 24 * 60 * 60

// clock is a date-time's own reading, or an instant's in UTC.
func clock(v connectors.Value) time.Time { return time.UnixMicro(v.ClockMicro()).UTC() }

func dateFunctions() map[string]function {
	part := func(read func(time.Time) int) function {
		return function{params: []class{classDate}, result: classNumber, apply: func(args arguments) (connectors.Value, error) {
			return connectors.Int(int64(read(clock(args[0])))), nil
		}}
	}
	return map[string]function{
		"YEAR":   part(time.Time.Year),
		"MONTH":  part(func(t time.Time) int { return int(t.Month()) }),
		"DAY":    part(time.Time.Day),
		"HOUR":   part(time.Time.Hour),
		"MINUTE": part(time.Time.Minute),
		"SECOND": part(time.Time.Second),
		"DATE": {params: []class{classDate}, result: classDate, apply: func(args arguments) (connectors.Value, error) {
			return connectors.Date(clock(args[0])), nil
		}},
		"DATEDIFF": {params: []class{classDate, classDate}, result: classNumber, apply: func(args arguments) (connectors.Value, error) {
			end, start := connectors.Date(clock(args[0])), connectors.Date(clock(args[1]))
			return connectors.Int((end.UnixMicro() - start.UnixMicro()) / (secondsPerDay * 1e6)), nil
		}},
	}
}

// typedLiteral compiles DATE '...' and its like.
func (c *compiler) typedLiteral(class class, text ast.ExprNode) *expr {
	value, ok := text.(ast.ValueExpr)
	if !ok {
		return c.unsupported(text)
	}
	literal := constant(connectors.Text(value.GetString()))
	v, err := literal.as(class, literal.value)
	if err != nil {
		return c.refuse(err)
	}
	return constant(v)
}

// interval is a length of time on the calendar.
type interval struct{ months, seconds int64 }

// addInterval compiles DATE_ADD and DATE_SUB, which is also how the parser
// gives a date plus or minus an INTERVAL.
func (c *compiler) addInterval(name string, args []ast.ExprNode) *expr {
	var step interval
	if unit, ok := args[2].(*ast.TimeUnitExpr); ok {
		step = map[ast.TimeUnitType]interval{
			ast.TimeUnitSecond: {seconds: 1}, ast.TimeUnitMinute: {seconds: 60}, ast.TimeUnitHour: {seconds: 3600},
			ast.TimeUnitDay: {seconds: secondsPerDay}, ast.TimeUnitWeek: {seconds: 7 * secondsPerDay},
			ast.TimeUnitMonth: {months: 1}, ast.TimeUnitYear: {months: 12},
		}[unit.Unit]
	}
	if step == (interval{}) {
		return c.refuse(fmt.Errorf("%s takes an INTERVAL in SECOND, MINUTE, HOUR, DAY, WEEK, MONTH or YEAR", name))
	}
	if name == "DATE_SUB" {
		step = interval{-step.months, -step.seconds}
	}
	return c.apply(name, function{params: []class{classDate, classNumber}, result: classDate, apply: step.add}, c.compileAll(args[:2])...)
}

// add keeps within the month that it lands in, and gives null past the year 9999.
func (step interval) add(args arguments) (connectors.Value, error) {
	const years = 10_000
	count, err := wholeArgument(args[1])
	if err != nil || abs(count) > years*366*secondsPerDay/(abs(step.seconds)+abs(step.months)*28*secondsPerDay)*2 {
		return connectors.Null(), err
	}
	t := args[0].Time()
	moved := convert.AddMonths(t, count*step.months)
	moved = time.UnixMicro(moved.UnixMicro() + count*step.seconds*1e6).In(t.Location())
	switch {
	case moved.Year() < 0 || moved.Year() >= years:
		return connectors.Null(), nil
	case args[0].Kind() == connectors.KindInstant:
		return connectors.Instant(moved), nil
	default:
		return connectors.DateTime(moved, moved.Location()), nil
	}
}
