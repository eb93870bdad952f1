package incremental

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"tap/connectors"
)

// readWordedDate reads the dates of HTTP and of mail, where no server orders them as text.
// A zone's abbreviation other than GMT or UTC is ambiguous, and is not read.
func (f field) readWordedDate(text string) (mark, bool) {
	if f.serverSorts || !strings.Contains(text, ":") {
		return mark{}, false
	}
	for _, layout := range [...]string{
		"Mon, 02 Jan 2006 15:04:05 GMT", "Mon, 2 Jan 2006 15:04:05 GMT", "Mon, 02 Jan 2006 15:04:05 UTC",
		time.RFC1123Z, "Mon, 2 Jan 2006 15:04:05 -0700", "Monday, 02-Jan-06 15:04:05 GMT", time.RubyDate, time.ANSIC,
	} {
		if t, err := time.ParseInLocation(layout, text, f.zoneOf(layout)); err == nil {
			return mark{family: dates, value: connectors.Instant(t), spelling: text, layout: layout}, true
		}
	}
	return mark{}, false
}

func (f field) zoneOf(layout string) *time.Location {
	if layout == time.ANSIC {
		return f.zone
	}
	return time.UTC
}

// spelledLike words a date as another was worded. That may round it down to a second.
func (f field) spelledLike(date, model mark) mark {
	if model.layout != "" && date.family == dates && date.spelling == "" {
		date.layout, date.spelling = model.layout, date.value.In(f.zone).In(f.zoneOf(model.layout)).Format(model.layout)
	}
	return date
}

// asSent is the value to ask a source with, which gets a worded date back in its own words.
func (m mark) asSent() connectors.Value {
	if m.layout != "" {
		return connectors.Text(m.spelling)
	}
	return m.value
}

// unsortableDate matches dates and times whose order as text is not their order in time.
var unsortableDate = sync.OnceValue(func() *regexp.Regexp {
	const month = `(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)`
	return regexp.MustCompile(`(?i)` + strings.Join([]string{
		`^\d\d?[/.-]\d\d?[/.-]\d{4}\b`, `^\d\d?/\d\d?/\d\d\b`, // the year is last
		`^\d{4}[/-](\d[/-]\d\d?|\d\d[/-]\d)\b`, // no leading zeros
		`(^|\s)` + month + `\.?,? +\d`, `\b\d\d?[ -]` + month + `[ ,-]+\d\d`,
		`\d:\d\d ?[ap]m\b`,
	}, "|"))
})

// checkText refuses text by which a newer row could be taken for an older one.
func (p *Pass) checkText(m mark) error {
	if m.family != texts || p.highest.family > texts {
		return nil
	}
	const remedy = "use a key that is a number or an ISO 8601 date, or leave out the replication key to read the table whole"
	text := m.value.Text()
	if unsortableDate().MatchString(text) {
		return connectors.WithRemedy(fmt.Errorf("the replication key %s holds %.100q, a date whose order is in doubt", p.field, text), remedy)
	}
	for _, other := range [...]mark{p.from, p.highest} {
		if !p.field.serverSorts && other.family == texts && hasTwoOrders(text, other.value.Text()) {
			return connectors.WithRemedy(
				fmt.Errorf("the replication key %s holds %.100q and %.100q, whose order is in doubt: it differs as text and as numbers", p.field, other, text), remedy)
		}
	}
	return nil
}

// hasTwoOrders is true of "v9" and "v10". Texts of one length are taken for codes that sort as they are.
func hasTwoOrders(a, b string) bool {
	if len(a) == len(b) || isDigits(a) && isDigits(b) {
		return false
	}
	const digits = "0123456789"
	shared := 0
	for shared < min(len(a), len(b)) && a[shared] == b[shared] {
		shared++
	}
	start := len(strings.TrimRight(a[:shared], digits))
	number := func(text string) string { return text[start : len(text)-len(strings.TrimLeft(text[start:], digits))] }
	x, y := number(a), number(b)
	return x != "" && y != "" && compareDigits(x, y)*strings.Compare(a, b) < 0
}
