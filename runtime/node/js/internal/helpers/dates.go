package helpers

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"tap/connectors"
	"tap/runtime/node/convert"
)

// maxUnixMilli is the range of a JavaScript Date.
const maxUnixMilli = 8.64e15

func (s *Set) dateFunctions() functions {
	return functions{
		"parse":               nullForNull(s.parseDate),
		"determineDateFormat": nullForNull(determineDateFormat),
		"timeStamp2Date":      nullForNull(timestampToText),

		"addYears":   s.adder(func(t time.Time, n int64) time.Time { return convert.AddMonths(t, 12*n) }),
		"addMonths":  s.adder(convert.AddMonths),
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

// dayForms pairs each Java pattern that is recognised with its Go layout.
var dayForms = [...][2]string{
	{"yyyy-MM-dd", "2006-1-2"}, {"yyyy/MM/dd", "2006/1/2"}, {"dd-MM-yyyy", "2-1-2006"}, {"MM/dd/yyyy", "1/2/2006"},
	{"dd MMM yyyy", "2 Jan 2006"}, {"dd MMMM yyyy", "2 January 2006"},
	{"yyyyMMdd", "20060102"}, {"yyyyMMddHHmm", "200601021504"}, {"yyyyMMddHHmmss", "20060102150405"},
	{"yyyyMMdd HHmm", "20060102 1504"}, {"yyyyMMdd HHmmss", "20060102 150405"},
}

var clockSuffix = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`([ T])\d\d?:\d\d(?:(:\d\d)(?:\.(\d{1,9}))?)?(?:( ?)(Z|[+-]\d\d:?\d\d))?$`)
})

// readDate parses text in any known form, and gives that form as a Java pattern.
func readDate(text string, zone *time.Location) (t time.Time, pattern string, err error) {
	text = strings.TrimSpace(text)
	clockPattern, clockLayout := clockForm(text)
	for _, form := range dayForms {
		if t, err := time.ParseInLocation(form[1]+clockLayout, text, zone); err == nil {
			return t, form[0] + clockPattern, nil
		}
	}
	return t, "", fmt.Errorf("%.60q is not a date in a known form, such as yyyy-MM-dd HH:mm:ss", text)
}

// clockForm describes the time of day and zone at the end of text, if it has one.
func clockForm(text string) (pattern, layout string) {
	match := clockSuffix().FindStringSubmatch(text)
	if match == nil {
		return "", ""
	}
	separator, seconds, fraction, gap, zone := match[1], match[2], match[3], match[4], match[5]
	pattern, layout = strings.Replace(separator, "T", "'T'", 1)+"HH:mm", separator+"15:04"
	if seconds != "" {
		pattern, layout = pattern+":ss", layout+":05"
	}
	if fraction != "" {
		pattern += "." + strings.Repeat("S", len(fraction))
	}
	switch len(zone) {
	case 0:
		return pattern, layout
	case len("+0800"):
		return pattern + gap + "Z", layout + gap + "Z0700"
	default:
		return pattern + gap + "XXX", layout + gap + "Z07:00"
	}
}

// formatDate writes t by a Java date pattern.
func formatDate(t time.Time, pattern string) (string, error) {
	var out strings.Builder
	quoted := false
	for rest := pattern; rest != ""; {
		used := 1
		switch c := rest[0]; {
		case strings.HasPrefix(rest, "''"):
			out.WriteByte(c)
			used = 2
		case c == '\'':
			quoted = !quoted
		case quoted || (c < 'a' || c > 'z') && (c < 'A' || c > 'Z'):
			out.WriteByte(c)
		default:
			used = len(rest) - len(strings.TrimLeft(rest, rest[:1]))
			text := formatUnit(t, c, used)
			if text == "" {
				return "", connectors.WithRemedy(fmt.Errorf("the pattern %q has the unknown letter %q", pattern, c),
					"use y M d D E u H h a m s S z Z X, and put other letters in single quotes")
			}
			out.WriteString(text)
		}
		rest = rest[used:]
	}
	if quoted {
		return "", fmt.Errorf("the pattern %q has an unclosed quote", pattern)
	}
	return out.String(), nil
}

// formatUnit writes what count repeats of a pattern letter stand for, or "" for an unknown one.
func formatUnit(t time.Time, letter byte, count int) string {
	switch {
	case letter == 'y' && count == 2:
		return t.Format("06")
	case letter == 'M' && count == 3:
		return t.Format("Jan")
	case letter == 'M' && count > 3:
		return t.Format("January")
	case letter == 'E' && count > 3:
		return t.Format("Monday")
	case letter == 'S':
		return (fmt.Sprintf("%09d", t.Nanosecond()) + strings.Repeat("0", count))[:count]
	}
	if i := strings.IndexByte("EazZX", letter); i >= 0 {
		return t.Format([]string{"Mon", "PM", "MST", "-0700", "Z07:00"}[i])
	}
	if i := strings.IndexByte("yMdDuHhms", letter); i >= 0 {
		weekday, hour := (int(t.Weekday())+6)%7+1, (t.Hour()+11)%12+1
		numbers := []int{t.Year(), int(t.Month()), t.Day(), t.YearDay(), weekday, t.Hour(), hour, t.Minute(), t.Second()}
		return fmt.Sprintf("%0*d", count, numbers[i])
	}
	return ""
}
