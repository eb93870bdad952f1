package incremental

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"sync"
	"time"

	"tap/connectors"
	"tap/runtime/node/convert"
)

// family is a set of values that can be compared with each other. Where a field
// holds several, the bookmark follows the last one in this list.
type family uint8

const (
	unordered family = iota
	numbers
	texts
	objectIDs
	dates
	families
)

func familyOf(kind connectors.Kind) family {
	switch {
	case kind.IsNumber():
		return numbers
	case kind.IsDate():
		return dates
	case kind == connectors.KindText:
		return texts
	case kind == connectors.KindObjectID:
		return objectIDs
	default:
		return unordered
	}
}

// mark is one value of a replication key. The zero mark is none.
type mark struct {
	family family
	value  connectors.Value
	// spelling is the text that a date was read from, if any.
	spelling string
	// layout is that of the spelling, unless it is ISO 8601.
	layout string
}

func (m mark) String() string {
	return cmp.Or(m.spelling, string(bytes.Trim(connectors.AppendJSON(nil, m.value), `"`)))
}

// field is a replication key, with all that the meaning of its values depends on.
type field struct {
	table, name string
	// kind is KindAny where it is not known.
	kind connectors.Kind
	zone *time.Location
	// serverSorts and loose say that the source is a SortedSource, and LooselyTyped.
	serverSorts, loose bool
}

func newField(source connectors.Source, table connectors.Table, name string) field {
	f := field{table: table.Name, name: name, kind: connectors.KindAny, zone: time.UTC}
	if i := connectors.ColumnIndex(table.Columns, name); i >= 0 && table.Columns[i].Kind != connectors.KindNull {
		f.kind = table.Columns[i].Kind
	}
	if zoned, ok := source.(connectors.Zoned); ok {
		f.zone = zoned.Zone()
	}
	_, f.serverSorts = source.(connectors.SortedSource)
	_, f.loose = source.(connectors.LooselyTyped)
	return f
}

func (f field) String() string { return f.table + "." + f.name }

// readsDateText reports whether ISO 8601 text is ordered as dates, and not as text.
func (f field) readsDateText() bool { return f.loose || !f.serverSorts }

// holds reports whether the bookmark may be of a family.
func (f field) holds(of family) bool {
	switch declared := familyOf(f.kind); {
	case of == unordered:
		return false
	case f.kind == connectors.KindAny || of == declared:
		return true
	case declared == texts:
		return of == dates && f.readsDateText()
	default:
		return declared == dates && of == numbers && f.loose // seconds since 1970, or Julian days
	}
}

// markOf reads a row's value. It gives none for one that cannot be a bookmark.
func (f field) markOf(v connectors.Value) mark {
	m := mark{family: familyOf(v.Kind()), value: v}
	if m.family == texts && f.readsDateText() {
		zone := f.zone
		if f.loose && f.kind == connectors.KindInstant {
			zone = time.UTC
		}
		if date, ok := connectors.ParseMoment(v.Text(), zone); ok {
			m = mark{family: dates, value: date, spelling: v.Text()}
		} else if worded, ok := f.readWordedDate(v.Text()); ok {
			m = worded
		}
	}
	if !f.holds(m.family) || m.family == numbers && !isFinite(v) || m.family == texts && v.Text() == "" {
		return mark{}
	}
	return m
}

func isFinite(number connectors.Value) bool {
	if number.Kind() == connectors.KindFloat {
		return math.Abs(number.Float()) <= math.MaxFloat64
	}
	return !strings.ContainsAny(number.Text(), "NI")
}

// compare orders two marks of one family.
func (f field) compare(a, b mark) int {
	x, y := a.value, b.value
	switch {
	case x.Kind() == y.Kind() && (a.family == dates || x.Kind() == connectors.KindInt):
		return cmp.Compare(x.Int(), y.Int()) // two zoneless readings go by the clock, as in a database
	case a.family == dates:
		return x.In(f.zone).Compare(y.In(f.zone))
	case a.family == numbers:
		return bytes.Compare(connectors.AppendKey(nil, x), connectors.AppendKey(nil, y))
	case a.family == texts && isDigits(x.Text()) && isDigits(y.Text()):
		return compareDigits(x.Text(), y.Text())
	default:
		return strings.Compare(x.Text(), y.Text())
	}
}

func compareDigits(a, b string) int {
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

func isDigits(text string) bool { return strings.Trim(text, "0123456789") == "" }

// isBefore reports whether a row is certainly older than from. A bare date may
// stand for any time of its day.
func (f field) isBefore(row, from mark) bool {
	if row.family != from.family || row.family == unordered {
		return false
	}
	if row.value.Kind() == connectors.KindDate {
		from.value = connectors.Date(from.value.In(f.zone))
	}
	return f.compare(row, from) < 0
}

// dateMark gives a date in the field's own kind, so that it compares as the rows do.
func (f field) dateMark(date connectors.Value) mark {
	switch {
	case f.kind == connectors.KindDate && !f.loose:
		date = connectors.Date(date.In(f.zone))
	case f.kind == connectors.KindDateTime && !f.loose:
		date = connectors.DateTime(date.In(f.zone), f.zone)
	case f.kind == connectors.KindInstant || date.Kind() == connectors.KindDate:
		date = connectors.Instant(date.In(f.zone))
	}
	return mark{family: dates, value: date}
}

// rewind goes back from a date. Across a change of the clocks, a zoneless one
// goes back by the clock or by elapsed time, whichever is further.
func (f field) rewind(from mark, by time.Duration) mark {
	if by == 0 {
		return from
	}
	elapsed := f.dateMark(connectors.Instant(from.value.In(f.zone).Add(-by)))
	if from.value.Kind() != connectors.KindDateTime {
		return elapsed
	}
	byClock := f.dateMark(connectors.DateTime(from.value.Time().Add(-by), f.zone))
	if f.compare(byClock, elapsed) <= 0 {
		return byClock
	}
	return elapsed
}

// beforeRepeatedHour takes a clock reading that comes twice, as the clocks go back, to the first such reading.
func (f field) beforeRepeatedHour(from mark) mark {
	if from.value.Kind() != connectors.KindDateTime {
		return from
	}
	start, end := from.value.Time().In(f.zone).ZoneBounds()
	for _, change := range [...]time.Time{start, end} {
		first := f.dateMark(connectors.DateTime(change, f.zone))
		last := f.dateMark(connectors.DateTime(change.Add(-time.Microsecond), f.zone))
		if !change.IsZero() && f.compare(first, from) <= 0 && f.compare(from, last) <= 0 {
			return first
		}
	}
	return from
}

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

// bookmark is Singer's stored form. Other taps add members, which are ignored.
type bookmark struct {
	Key   string          `json:"replication_key"`
	Value json.RawMessage `json:"replication_key_value"`
	// IsText keeps text from being read back as a date or an ObjectId, where the
	// server orders those apart and the schema does not say which the field holds.
	IsText bool `json:"replication_key_is_text,omitempty"`
}

func (f field) encode(m mark) json.RawMessage {
	v := m.value
	switch {
	case m.spelling != "" && !f.kind.IsDate():
		v = connectors.Text(m.spelling)
	case v.Kind() == connectors.KindDateTime:
		v = f.withOffset(v)
	}
	isText := m.family == texts && f.kind == connectors.KindAny && !f.readsDateText()
	encoded, _ := json.Marshal(bookmark{f.name, connectors.AppendJSON(nil, v), isText}) // plain data always encodes
	return encoded
}

// withOffset spells a zoneless date-time in RFC 3339, unless that would read back
// as another: the clocks may skip it, or its offset may have seconds.
func (f field) withOffset(v connectors.Value) connectors.Value {
	text := v.Time().Format(time.RFC3339Nano)
	if again, ok := connectors.ParseMoment(text, f.zone); ok && connectors.DateTime(again.In(f.zone), f.zone).Equal(v) {
		return connectors.Text(text)
	}
	return v
}

// decode gives no mark for a bookmark that is empty, or of another replication key.
func (f field) decode(stored json.RawMessage) (m mark, otherKey string, err error) {
	var b bookmark
	if len(stored) == 0 {
		return mark{}, "", nil
	}
	if json.Unmarshal(stored, &b) != nil {
		return mark{}, "", f.malformed(stored, errors.New(`want {"replication_key": NAME, "replication_key_value": VALUE}`))
	}
	if len(b.Value) == 0 || string(b.Value) == "null" {
		return mark{}, "", nil
	}
	if b.Key != "" && b.Key != f.name {
		return mark{}, b.Key, nil
	}
	m = f.readValue(b)
	if !f.holds(m.family) {
		return mark{}, "", f.malformed(b.Value, fmt.Errorf("want %s, as %s holds", f.wanted(), f.name))
	}
	return m, "", nil
}

func (f field) malformed(text json.RawMessage, cause error) error {
	return connectors.WithRemedy(fmt.Errorf("the bookmark of %s is %.100s: %w", f.table, text, cause),
		"correct the state, or reset it to read the table from the beginning")
}

func (f field) wanted() string {
	return [families]string{
		unordered: "a number, a date or text", numbers: "a number", texts: "text",
		objectIDs: "the 24 hex digits of an ObjectId", dates: "an ISO 8601 date or date-time",
	}[familyOf(f.kind)]
}

func (f field) readValue(b bookmark) mark {
	var text string
	if json.Unmarshal(b.Value, &text) != nil {
		return f.readNumber(string(b.Value))
	}
	if date, ok := connectors.ParseMoment(text, f.zone); ok && f.holds(dates) && !b.IsText {
		return f.dateMark(date)
	}
	if worded, ok := f.readWordedDate(text); ok && f.holds(dates) {
		return worded
	}
	id, err := hex.DecodeString(text)
	mayBeID := f.kind == connectors.KindObjectID || f.kind == connectors.KindAny && !f.readsDateText() && !b.IsText
	switch {
	case mayBeID && err == nil && len(id) == 12:
		return mark{family: objectIDs, value: connectors.ObjectID([12]byte(id))}
	case f.kind.IsNumber():
		return f.readNumber(text) // some taps quote their decimals
	default:
		return mark{family: texts, value: connectors.Text(text)}
	}
}

// readNumber gives a float only where the text is just how that float is written.
func (f field) readNumber(text string) mark {
	exact, err := convert.Exact(connectors.Text(text))
	if err != nil {
		return mark{}
	}
	v, err := connectors.ParseJSON(text)
	if err != nil || v.Kind() == connectors.KindDecimal ||
		v.Kind() == connectors.KindFloat && f.kind != connectors.KindFloat && (f.kind.IsNumber() || v.String() != text) {
		v = convert.FromExact(exact)
	}
	return mark{family: numbers, value: v}
}
