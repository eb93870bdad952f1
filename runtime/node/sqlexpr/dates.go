package sqlexpr

import (
	"fmt"
	"time"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"tap/connectors"
)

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
	moved := t.AddDate(0, int(count*step.months), 0)
	if moved.Day() != t.Day() {
		moved = moved.AddDate(0, 0, -moved.Day())
	}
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
