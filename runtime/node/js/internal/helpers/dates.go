package helpers

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"tap/connectors"
)

// maxUnixMilli is the range of a JavaScript Date.
const maxUnixMilli = 8.64e15

func (s *Set) dateFunctions() functions {
	return functions{
		"parse":               nullForNull(s.parseDate),
		"determineDateFormat": nullForNull(determineDateFormat),
		"timeStamp2Date":      nullForNull(timestampToText),

		"addYears":   s.adder(func(t time.Time, n int64) time.Time { return addMonths(t, 12*n) }),
		"addMonths":  s.adder(addMonths),
		"addDays":    s.adder(addSeconds(24 * 60 * 60)),
		"addHours":   s.adder(addSeconds(60 * 60)),
		"addMinutes": s.adder(addSeconds(60)),
		"addSeconds": s.adder(addSeconds(1)),

		"sameYear":   sameThrough("2006"),
		"sameMonth":  sameThrough("2006-01"),
		"sameDay":    sameThrough("2006-01-02"),
		"sameHour":   sameThrough("2006-01-02 15"),
		"sameMinute": sameThrough("2006-01-02 15:04"),
		"sameSecond": sameThrough("2006-01-02 15:04:05"),
	}
}

// date reads a Date, milliseconds since 1970, or text whose zone is by default the given one.
func (a arguments) date(i int, zone *time.Location) (time.Time, error) {
	v, err := a.value(i)
	switch {
	case err != nil:
		return time.Time{}, err
	case v.Kind().IsDate():
		return v.Time().UTC(), nil
	case v.Kind() == connectors.KindText:
		t, _, err := readDate(v.Text(), zone)
		return t.UTC(), err
	case v.Kind().IsNumber():
		milliseconds, err := a.number(i, -maxUnixMilli, maxUnixMilli)
		return time.UnixMilli(int64(milliseconds)).UTC(), err
	default:
		return time.Time{}, fmt.Errorf("argument %d is %s, and must be a date", i+1, v.Kind())
	}
}

func (s *Set) parseDate(args arguments) (any, error) {
	zone := time.UTC
	if !args.isAbsent(1) {
		hours, err := args.number(1, -18, 18)
		if err != nil {
			return nil, err
		}
		zone = time.FixedZone("", int(math.Round(hours*60*60)))
	}
	t, err := args.date(0, zone)
	return s.Bridge.NewDate(t.UnixMilli()), err
}

func determineDateFormat(args arguments) (any, error) {
	text, err := args.text(0)
	if err != nil {
		return nil, err
	}
	if _, pattern, err := readDate(text, time.UTC); err == nil {
		return pattern, nil
	}
	return nil, nil
}

func timestampToText(args arguments) (any, error) {
	pattern := "yyyy-MM-dd HH:mm:ss"
	if !args.isAbsent(1) {
		var err error
		if pattern, err = args.text(1); err != nil {
			return nil, err
		}
	}
	// Here text of digits is a timestamp, not a date such as 20240131.
	if milliseconds, err := strconv.ParseInt(args.Argument(0).String(), 10, 54); err == nil {
		return formatDate(time.UnixMilli(milliseconds).UTC(), pattern)
	}
	t, err := args.date(0, time.UTC)
	if err != nil {
		return nil, err
	}
	return formatDate(t, pattern)
}

func (s *Set) adder(add func(t time.Time, n int64) time.Time) function {
	return nullForNull(func(args arguments) (any, error) {
		t, err := args.date(0, time.UTC)
		if err != nil {
			return nil, err
		}
		n, err := args.number(1, math.MinInt32, math.MaxInt32)
		if err != nil {
			return nil, err
		}
		if n != math.Trunc(n) {
			return nil, errors.New("the amount must be a whole number")
		}
		t = add(t, int64(n))
		if math.Abs(float64(t.Unix())) > maxUnixMilli/1000 {
			return nil, errors.New("the result is outside the range of a date")
		}
		return s.Bridge.NewDate(t.UnixMilli()), nil
	})
}

func addSeconds(unit int64) func(time.Time, int64) time.Time {
	return func(t time.Time, n int64) time.Time { return time.Unix(t.Unix()+n*unit, int64(t.Nanosecond())) }
}

// addMonths stops at the end of a shorter month, as Java does.
func addMonths(t time.Time, n int64) time.Time {
	moved := t.AddDate(0, int(n), 0)
	if moved.Day() != t.Day() {
		return moved.AddDate(0, 0, -moved.Day())
	}
	return moved
}

// sameThrough compares two dates in the units that layout shows.
func sameThrough(layout string) function {
	return func(args arguments) (any, error) {
		if args.isAbsent(0) || args.isAbsent(1) {
			return false, nil
		}
		first, err := args.date(0, time.UTC)
		if err != nil {
			return nil, err
		}
		second, err := args.date(1, time.UTC)
		return first.Format(layout) == second.Format(layout), err
	}
}
