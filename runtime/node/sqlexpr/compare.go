package sqlexpr

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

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
	return c.definite([]*expr{left, right}, func(row connectors.Record) (connectors.Value, error) {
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

// compareNumbers is exact unless one side is a float, and then compares as
// floats do. NaN has no order.
func compareNumbers(a, b connectors.Value) (order int, ordered bool) {
	switch {
	case isSmallInteger(a) && isSmallInteger(b):
		return cmp.Compare(a.Int(), b.Int()), true
	case isInexact(a) || isInexact(b):
		x, y := toFloat(a), toFloat(b)
		return cmp.Compare(x, y), !math.IsNaN(x) && !math.IsNaN(y)
	}
	var left, right [48]byte
	return bytes.Compare(connectors.AppendKey(left[:0], asNumber(a)), connectors.AppendKey(right[:0], asNumber(b))), true
}

func isSmallInteger(v connectors.Value) bool {
	return v.Kind() == connectors.KindInt || v.Kind() == connectors.KindBool
}

// isInexact is true of floats, and of the decimals NaN and Infinity.
func isInexact(v connectors.Value) bool {
	return v.Kind() == connectors.KindFloat || v.Kind() == connectors.KindDecimal && strings.ContainsAny(v.Text(), "NI")
}

func asNumber(v connectors.Value) connectors.Value {
	if v.Kind() == connectors.KindBool {
		return connectors.Int(v.Int())
	}
	return v
}

func toFloat(v connectors.Value) float64 {
	switch v.Kind() {
	case connectors.KindFloat:
		return v.Float()
	case connectors.KindUint:
		return float64(v.Uint())
	case connectors.KindDecimal:
		f, _ := strconv.ParseFloat(v.Text(), 64) // out of range, it gives an infinity
		return f
	default:
		return float64(v.Int())
	}
}

// compareDates goes by the clock, unless one side is an instant.
func compareDates(a, b connectors.Value) int {
	if a.Kind() == connectors.KindInstant || b.Kind() == connectors.KindInstant {
		return cmp.Compare(a.UnixMicro(), b.UnixMicro())
	}
	return cmp.Compare(a.ClockMicro(), b.ClockMicro())
}

func compareTimes(a, b connectors.Value) (int, error) {
	x, errX := parseTime(a.Text())
	y, errY := parseTime(b.Text())
	return cmp.Compare(x, y), cmp.Or(errX, errY)
}

// parseTime reads [-]H:MM[:SS[.fraction]], with any number of hours.
func parseTime(text string) (time.Duration, error) {
	hours, rest, _ := strings.Cut(text, ":")
	minutes, seconds, _ := strings.Cut(rest, ":")
	d, err := time.ParseDuration(hours + "h" + minutes + "m" + cmp.Or(seconds, "0") + "s")
	if err != nil || strings.Trim(text, "-0123456789:.") != "" {
		return 0, errors.New("want a time such as 08:30:00")
	}
	return d, nil
}

// readsFromText reports whether text can stand for a value of a class.
func readsFromText(c class) bool {
	return c == classDate || c == classTime || c == classBytes || c == classObjectID
}

// fromText reads text as a value of a class for which readsFromText is true.
func fromText(text string, c class) (connectors.Value, error) {
	switch c {
	case classDate:
		return convert.ParseDate(text)
	case classTime:
		_, err := parseTime(text)
		return connectors.Time(text), err
	case classObjectID:
		id, err := hex.DecodeString(text)
		if err != nil || len(id) != 12 {
			return connectors.Null(), errors.New("want 24 hexadecimal digits")
		}
		return connectors.ObjectID([12]byte(id)), nil
	default:
		return connectors.Bytes([]byte(text)), nil
	}
}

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

func (c *compiler) like(n *ast.PatternLikeOrIlikeExpr) *expr {
	if !n.IsLike {
		return c.unsupported(n)
	}
	escape := n.Escape
	match := function{params: []class{classText, classText}, result: classNumber, apply: func(args arguments) (connectors.Value, error) {
		return connectors.Bool(matchLike(args[0].Text(), args[1].Text(), escape)), nil
	}}
	return c.negatedIf(n.Not, c.apply("LIKE", match, c.compile(n.Expr), c.compile(n.Pattern)))
}

// matchLike goes back only as far as the last %, so its time is at worst the
// product of the lengths. An escape of zero means none.
func matchLike(text, pattern string, escape byte) bool {
	var retryText, retryPattern string
	canRetry := false
	for text != "" || pattern != "" {
		want, size := nextWildcardOrRune(pattern, escape)
		got, width := utf8.DecodeRuneInString(text)
		switch {
		case want == anyRun:
			pattern = pattern[size:]
			retryText, retryPattern, canRetry = text, pattern, true
		case size > 0 && width > 0 && (want == anyOne || want == got):
			text, pattern = text[width:], pattern[size:]
		case canRetry && retryText != "":
			_, width = utf8.DecodeRuneInString(retryText)
			retryText = retryText[width:]
			text, pattern = retryText, retryPattern
		default:
			return false
		}
	}
	return true
}

// The wildcards % and _, as values that no character has.
const (
	anyRun rune = -1
	anyOne rune = -2
)

func nextWildcardOrRune(pattern string, escape byte) (r rune, size int) {
	r, size = utf8.DecodeRuneInString(pattern)
	switch {
	case escape != 0 && r == rune(escape) && len(pattern) > 1:
		r, size = utf8.DecodeRuneInString(pattern[1:])
		return r, size + 1
	case r == '%':
		return anyRun, size
	case r == '_':
		return anyOne, size
	default:
		return r, size
	}
}
