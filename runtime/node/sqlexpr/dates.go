package sqlexpr

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"tap/connectors"
	"tap/runtime/node/convert"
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
		"YEAR":        part(time.Time.Year),
		"MONTH":       part(func(t time.Time) int { return int(t.Month()) }),
		"DAY":         part(time.Time.Day),
		"HOUR":        part(time.Time.Hour),
		"MINUTE":      part(time.Time.Minute),
		"SECOND":      part(time.Time.Second),
		"QUARTER":     part(func(t time.Time) int { return (int(t.Month()) + 2) / 3 }),
		"WEEK":        {[]class{classDate, classNumber}, 1, classNumber, weekNumber},
		"DATE_FORMAT": {[]class{classDate, classText}, 0, classText, formatDate},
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

func (step interval) isWholeDays() bool { return step.seconds%secondsPerDay == 0 }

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
	e := c.apply(name, function{params: []class{classDate, classNumber}, result: classDate, apply: step.add}, c.compileAll(args[:2])...)
	if e.typ.Kind == connectors.KindDate && !step.isWholeDays() {
		e.typ.Kind = connectors.KindDateTime
	}
	return e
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
	case args[0].Kind() == connectors.KindDate && step.isWholeDays():
		return connectors.Date(moved), nil
	case args[0].Kind() == connectors.KindInstant:
		return connectors.Instant(moved), nil
	default:
		return connectors.DateTime(moved, moved.Location()), nil
	}
}

// week numbers a day in one of MySQL's eight modes, and gives the year that the week counts in.
func week(t time.Time, mode int64) (year, number int) {
	fromMonday, fromOne := mode&1 != 0, mode&2 != 0
	needsFourDays := fromMonday != (mode&4 != 0)
	// daysInto counts from the start of a year's week 1.
	daysInto := func(year int) int {
		first := time.Date(year, time.January, 1, 0, 0, 0, 0, time.UTC)
		before := (int(first.Weekday()) + 7 - int(mode&1)) % 7
		if before > 3 || before > 0 && !needsFourDays {
			before -= 7
		}
		return int((connectors.Date(t).UnixMicro()-first.UnixMicro())/(secondsPerDay*1e6)) + before
	}
	year = t.Year()
	switch {
	case daysInto(year) < 0 && !fromOne:
		return year, 0
	case daysInto(year) < 0:
		year--
	case fromOne && daysInto(year+1) >= 0:
		year++
	}
	return year, daysInto(year)/7 + 1
}

func weekNumber(args arguments) (connectors.Value, error) {
	mode, err := wholeArgument(args[1])
	_, number := week(clock(args[0]), mode)
	return connectors.Int(int64(number)), err
}

func formatDate(args arguments) (connectors.Value, error) {
	if args[1].Text() == "" {
		return connectors.Null(), nil
	}
	t := clock(args[0])
	return connectors.Text(expandFormat(args[1].Text(), func(letter rune) string { return datePart(t, letter) })), nil
}

// formattedLength is the most characters that a format gives.
func formattedLength(format string) int64 {
	longestNames := time.Date(2023, time.September, 27, 22, 0, 0, 0, time.UTC)
	return int64(len([]rune(expandFormat(format, func(letter rune) string {
		if letter == 'c' {
			return "12"
		}
		return datePart(longestNames, letter)
	}))))
}

// expandFormat replaces each % and its letter.
func expandFormat(format string, part func(letter rune) string) string {
	var text strings.Builder
	escaped := false
	for i, r := range format {
		switch {
		case escaped:
			text.WriteString(part(r))
			escaped = false
		case r == '%' && i < len(format)-1:
			escaped = true
		default:
			text.WriteRune(r)
		}
	}
	return text.String()
}

var dateLayouts = map[rune]string{
	'a': "Mon", 'b': "Jan", 'c': "1", 'd': "02", 'e': "2", 'H': "15", 'h': "03", 'I': "03", 'i': "04", 'j': "002", 'l': "3",
	'M': "January", 'm': "01", 'p': "PM", 'r': "03:04:05 PM", 'S': "05", 's': "05", 'T': "15:04:05", 'W': "Monday", 'Y': "2006", 'y': "06",
}

func datePart(t time.Time, letter rune) string {
	if layout, ok := dateLayouts[letter]; ok {
		return t.Format(layout)
	}
	switch letter {
	case 'D':
		if last := t.Day() % 10; last <= 3 && t.Day()/10 != 1 {
			return strconv.Itoa(t.Day()) + [...]string{"th", "st", "nd", "rd"}[last]
		}
		return strconv.Itoa(t.Day()) + "th"
	case 'f':
		return fmt.Sprintf("%06d", t.Nanosecond()/1000)
	case 'k':
		return strconv.Itoa(t.Hour())
	case 'w':
		return strconv.Itoa(int(t.Weekday()))
	case 'U', 'u', 'V', 'v':
		_, number := week(t, int64(strings.IndexRune("UuVv", letter)))
		return fmt.Sprintf("%02d", number)
	case 'X', 'x':
		year, _ := week(t, int64(2+strings.IndexRune("Xx", letter)))
		return fmt.Sprintf("%04d", year)
	default:
		return string(letter)
	}
}
