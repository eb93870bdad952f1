package file

import (
	"strconv"
	"strings"
	"time"

	"tap/connectors"
)

// The orders of a date's parts.
const (
	dayFirst   = "dmy"
	monthFirst = "mdy"
	yearFirst  = "ymd"
)

const maxDateBytes = 64

// readDate gives a date, with or without a time, as kind. order applies where
// the text does not show its own by a leading year or the name of a month.
func readDate(text, order string, kind connectors.Kind, zone *time.Location) (connectors.Value, traits, bool) {
	if len(text) > maxDateBytes {
		return connectors.Null(), 0, false
	}
	dayText, clockText := text, ""
	if colon := strings.IndexByte(text, ':'); colon >= 0 {
		before := strings.TrimRight(text[:colon], "0123456789")
		dayText, clockText = strings.TrimRight(before, "Tt, "), text[len(before):]
	}
	moment, t, ok := parseDay(dayText, order)
	if ok && clockText != "" {
		var clock traits
		moment, clock, ok = addClock(moment, clockText)
		t |= clock
	}
	switch {
	case !ok:
		return connectors.Null(), 0, false
	case kind == connectors.KindDate:
		hour, minute, second := moment.Clock()
		return connectors.Date(moment), t, hour+minute+second+moment.Nanosecond() == 0
	case kind == connectors.KindDateTime && t&zoned != 0:
		return connectors.DateTime(moment.In(zone), zone), t, true
	case kind == connectors.KindDateTime:
		return connectors.DateTime(moment, zone), t, true
	case t&zoned != 0:
		return connectors.Instant(moment), t, true
	default:
		return connectors.Instant(connectors.DateTime(moment, zone).Time()), t, true
	}
}

func parseDay(text, order string) (_ time.Time, t traits, ok bool) {
	parts := strings.FieldsFunc(text, func(r rune) bool { return r == '-' || r == '/' || r == '.' || r == ' ' || r == ',' })
	if len(text) == 8 && isDigits(text) {
		parts, t = []string{text[:4], text[4:6], text[6:]}, code
		if text[:2] < "19" || text[:2] > "21" || text[4:6] > "12" {
			parts = []string{text[:2], text[2:4], text[4:]}
		}
	}
	if len(parts) != 3 {
		return time.Time{}, 0, false
	}
	switch {
	case len(parts[0]) == 4 && isDigits(parts[0]):
		order = yearFirst
	case !isDigits(parts[0]):
		order = monthFirst
	case !isDigits(parts[1]) && (order != yearFirst || len(parts[2]) == 4):
		order = dayFirst
	}
	yearText, monthText, dayText := parts[strings.Index(order, "y")], parts[strings.Index(order, "m")], parts[strings.Index(order, "d")]
	year, month, day := smallNumber(yearText, 4), monthNumber(monthText), smallNumber(dayText, 2)
	switch {
	case len(yearText) == 2 && year >= 0:
		year, t = 1969+(year+31)%100, t|shortYear
		if isDigits(monthText) && !strings.Contains(text, "/") && len(monthText)+len(dayText) < 4 {
			t |= code // 1.2.10 is a version
		}
	case len(yearText) != 4:
		return time.Time{}, 0, false
	}
	if isDigits(monthText) && strings.Count(text, "-") != 2 && strings.Count(text, "/") != 2 && strings.Count(text, ".") != 2 {
		t |= code
	}
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return date, t, year > 0 && int(date.Month()) == month && date.Day() == day
}

// smallNumber gives -1 for anything but a number of at most so many digits.
func smallNumber(text string, digits int) int {
	if len(text) > digits || !isDigits(text) {
		return -1
	}
	n, _ := strconv.Atoi(text)
	return n
}

// monthNumber reads digits, or an English name or its start.
func monthNumber(text string) int {
	for month := time.January; len(text) >= 3 && month <= time.December; month++ {
		if name := month.String(); len(text) <= len(name) && strings.EqualFold(text, name[:len(text)]) {
			return int(month)
		}
	}
	return smallNumber(text, 2)
}

// addClock reads a time such as 8:30, 08:30:00.25+01:00 or 8:30 pm UTC.
func addClock(day time.Time, text string) (time.Time, traits, bool) {
	text = strings.ToUpper(strings.Join(strings.Fields(text), ""))
	t, location := timed, time.UTC
	if i := strings.IndexAny(text, "Z+-UG"); i >= 0 {
		offset := strings.TrimPrefix(strings.TrimPrefix(text[i:], "UTC"), "GMT")
		text, t = text[:i], t|zoned
		if offset != "" && offset != "Z" {
			var err error
			if offset[0] != '+' && offset[0] != '-' {
				return day, 0, false
			} else if location, err = connectors.ParseZone(offset); err != nil {
				return day, 0, false
			}
		}
	}
	layout := "15:04"
	if strings.Count(text, ":") == 2 {
		layout += ":05"
	}
	if strings.HasSuffix(text, "M") {
		layout = "3" + layout[2:] + "PM"
	}
	clock, err := time.Parse(layout, text)
	moment := time.Date(day.Year(), day.Month(), day.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), location)
	return moment, t, err == nil && clock.Nanosecond()%1000 == 0
}
