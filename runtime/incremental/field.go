package incremental

import (
	"bytes"
	"cmp"
	"math"
	"strings"
	"time"

	"tap/connectors"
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
