package helpers

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"tap/connectors"
)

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
