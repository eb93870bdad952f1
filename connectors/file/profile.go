package file

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"tap/connectors"
)

// traits says how a value was spelled, which decides whether a column of such
// values is taken for numbers or dates without being told.
type traits uint16

const (
	// code marks what is more likely an identifier, such as 007 or 20240131.
	code traits = 1 << iota
	// ordinary is a number with no sign, or a minus before it.
	ordinary
	fractional
	negative
	plus
	accounting // (12) or 12-
	currency
	spaced  // 1 234
	dotted  // 1.234, as a thousand
	address // 10.100.200.201
	long    // past 64 bits
	timed
	zoned
	shortYear
)

// spelling is one way to read a column's text as values of a kind.
type spelling struct {
	kind connectors.Kind
	// convention is the decimal mark of a number, or the order of a date.
	convention string
	zone       *time.Location
}

func (s spelling) parse(text string) (connectors.Value, traits, bool) {
	switch {
	case s.kind == connectors.KindText:
		return connectors.Text(text), 0, true
	case s.kind == connectors.KindBool:
		return readBool(strings.TrimSpace(text))
	case s.kind.IsNumber():
		return readNumber(strings.TrimSpace(text), s.convention, s.kind)
	case s.kind.IsDate():
		return readDate(strings.TrimSpace(text), s.convention, s.kind, s.zone)
	default:
		v, err := connectors.ParseJSONRow([]byte(text))
		return v, 0, err == nil
	}
}

// value reads a cell. Blank text is null in any column but one of text.
func (s spelling) value(column, text string) (connectors.Value, error) {
	if s.kind != connectors.KindText && isBlank(text) {
		return connectors.Null(), nil
	}
	v, _, ok := s.parse(text)
	if !ok {
		return v, misfit(column, text, s.kind)
	}
	return v, nil
}

func misfit(column, text string, kind connectors.Kind) error {
	if days, _, _ := strings.Cut(text, "."); kind.IsDate() && len(days) == 5 && isDigits(days) {
		return connectors.WithRemedy(fmt.Errorf("%s in column %q looks like a spreadsheet's serial number, which counts days from either 1900 or 1904", clip(text), column),
			"format the column as dates in the spreadsheet, and save the file again")
	}
	return connectors.WithRemedy(fmt.Errorf("%s in column %q is not a valid %s", clip(text), column, typeName(kind)),
		"correct it, or change the column's type in the option types")
}

func readBool(text string) (connectors.Value, traits, bool) {
	switch word := strings.ToLower(text); word {
	case "true", "false":
		return connectors.Bool(word == "true"), 0, true
	case "yes", "y", "t", "on", "1":
		return connectors.Bool(true), code, true
	case "no", "n", "f", "off", "0":
		return connectors.Bool(false), code, true
	default:
		return connectors.Null(), 0, false
	}
}

// sample is a value for a message. The zero sample is none.
type sample struct {
	line int
	text string
}

func (s *sample) keepFirst(line int, text string) {
	if s.line == 0 {
		*s = sample{line, fmt.Sprintf("%.100s", text)}
	}
}

// way is how a column has fared under one spelling.
type way struct {
	spelling
	traits traits
	miss   sample
}

// family is the rival ways to read a column as booleans, numbers or dates.
type family struct {
	ways []way
	// stated is the convention that an option chose. It is that of the first way.
	stated string
	// fits and misses count the values that some way reads, and that none does.
	fits, misses int
	miss         sample
	// disputed is a value that two ways read differently, and short one with a two-digit year.
	disputed, short sample
}

func newFamily(kind connectors.Kind, s settings) family {
	var f family
	conventions := []string{""}
	if kind.IsNumber() {
		f.stated, conventions = s.decimalMark, []string{".", ","}
	} else if kind.IsDate() {
		f.stated, conventions = s.dateOrder, []string{dayFirst, monthFirst}
	}
	if f.stated != "" {
		conventions = slices.Insert(slices.DeleteFunc(conventions, func(c string) bool { return c == f.stated }), 0, f.stated)
	}
	for _, convention := range conventions {
		f.ways = append(f.ways, way{spelling: spelling{kind, convention, s.zone}})
	}
	return f
}

func (f *family) kind() connectors.Kind { return f.ways[0].kind }

func (f *family) add(line int, text string) {
	const hopeless = 8
	if f.misses > f.fits+hopeless {
		return
	}
	var first connectors.Value
	fits := false
	for i := range f.ways {
		w := &f.ways[i]
		v, t, ok := w.parse(text)
		if !ok {
			w.miss.keepFirst(line, text)
			continue
		}
		w.traits |= t
		if fits && !v.Equal(first) {
			f.disputed.keepFirst(line, text)
		}
		if t&shortYear != 0 {
			f.short.keepFirst(line, text)
		}
		first, fits = v, true
	}
	if fits {
		f.fits++
	} else {
		f.misses++
		f.miss.keepFirst(line, text)
	}
}

// survivors lists the ways that read every value.
func (f *family) survivors() []way {
	return slices.DeleteFunc(slices.Clone(f.ways), func(w way) bool { return w.miss.line != 0 })
}

// hasCodes reports whether the values look like identifiers or carry a unit,
// however they are read, so that converting them might lose something.
func (f *family) hasCodes() bool {
	ways := f.survivors()
	if len(ways) == 0 {
		ways = f.ways
	}
	return slices.ContainsFunc(ways, func(w way) bool {
		has := func(t traits) bool { return w.traits&t != 0 }
		return has(code|currency) || !has(fractional) &&
			(has(long|spaced) || has(address) && !has(dotted) || has(plus) && !has(negative) || has(accounting) && !has(ordinary))
	})
}

// readsAll reports whether the values are of this family without being told.
func (f *family) readsAll() bool { return f.misses == 0 && f.fits > 0 && !f.hasCodes() }

// profile gathers what a column's values could be, over a whole file.
type profile struct {
	name string
	// stated is KindNull where the type is left to the values.
	stated   connectors.Kind
	values   int
	families []family
	// hasText means that a workbook stores one of the values as text.
	hasText bool
}

func newProfile(name string, s settings) *profile {
	p := &profile{name: name, stated: s.types[name]}
	kinds := []connectors.Kind{p.stated}
	if p.stated == connectors.KindNull {
		kinds = []connectors.Kind{connectors.KindDecimal, connectors.KindInstant, connectors.KindBool}
	}
	for _, kind := range kinds {
		p.families = append(p.families, newFamily(kind, s))
	}
	return p
}

func (p *profile) add(line int, text string) {
	if isBlank(text) {
		return
	}
	p.values++
	for i := range p.families {
		p.families[i].add(line, text)
	}
}

// family finds the family that reads every value, if there is one.
func (p *profile) family() *family {
	for i := range p.families {
		if f := &p.families[i]; f.misses == 0 && p.stated != connectors.KindNull || f.readsAll() && !p.hasText {
			return f
		}
	}
	return nil
}

// spoiled finds a family that reads most of the values but not all.
func (p *profile) spoiled() *family {
	for i := range p.families {
		if f := &p.families[i]; f.misses > 0 && f.fits >= f.misses {
			return f
		}
	}
	return nil
}

// habits is the conventions that a file's columns leave no doubt about.
type habits struct {
	shown []string
	// commaSeparated files have a decimal point, unless they show otherwise.
	commaSeparated bool
}

func habitsOf(profiles []*profile, delimiter string) habits {
	h := habits{commaSeparated: delimiter == ","}
	for _, p := range profiles {
		if f := p.family(); f != nil {
			if ways := f.survivors(); len(ways) == 1 && (ways[0].traits&fractional != 0 || f.kind().IsDate() && ways[0].traits&shortYear == 0) {
				h.shown = append(h.shown, ways[0].convention)
			}
		}
	}
	return h
}

func (h habits) shows(convention string) bool { return slices.Contains(h.shown, convention) }

// settle chooses between two ways that both read a column, and differ.
func (h habits) settle(a, b way) (way, bool) {
	switch {
	case h.commaSeparated && a.kind.IsNumber():
		return a, !h.shows(",") && (h.shows(".") || a.traits&fractional != 0)
	case h.shows(a.convention):
		return a, !h.shows(b.convention)
	default:
		return b, h.shows(b.convention)
	}
}

// decide chooses the column's type, or says why it cannot.
func (p *profile) decide(h habits) (spelling, error) {
	text := spelling{kind: connectors.KindText}
	f := p.family()
	if f == nil && p.stated != connectors.KindNull {
		miss := p.families[0].miss
		return text, atLine(miss.line, misfit(p.name, miss.text, p.stated))
	} else if f == nil {
		return text, nil
	}
	chosen, err := p.choose(f, h)
	switch has := func(t traits) bool { return chosen.traits&t != 0 }; {
	case err != nil, p.stated != connectors.KindNull:
	case f.kind().IsNumber() && f.stated == "" && chosen.convention == "," && (!h.shows(",") && has(dotted|address) || h.commaSeparated && h.shows(".")):
		return text, nil // a code such as 100.200.300, or a list such as "1,2"
	case f.kind().IsNumber() && !has(fractional):
		chosen.kind = connectors.KindInt
	case f.kind().IsDate() && !has(timed):
		chosen.kind = connectors.KindDate
	case f.kind().IsDate() && !has(zoned):
		chosen.kind = connectors.KindDateTime
	}
	return chosen.spelling, err
}

func (p *profile) choose(f *family, h habits) (way, error) {
	option, what, examples := "decimal_mark", "number", `"." or ","`
	if f.kind().IsDate() {
		option, what, examples = "date_format", "date", `a format such as "DD/MM/YYYY" or "MM/DD/YYYY"`
	}
	refuse := func(s sample, problem string, args ...any) (way, error) {
		return way{}, connectors.WithRemedy(atLine(s.line, fmt.Errorf("%s in column %q %s", clip(s.text), p.name, fmt.Sprintf(problem, args...))),
			"set the option %s to %s, or keep the column as it is with the option types: {%q: \"text\"}", option, examples, p.name)
	}
	ways := f.survivors()
	switch {
	case f.stated != "" && f.ways[0].miss.line != 0:
		return refuse(f.ways[0].miss, "does not follow the option %s", option)
	case f.stated != "":
		return f.ways[0], nil
	case len(ways) == 0:
		misses := []sample{f.ways[0].miss, f.ways[1].miss}
		slices.SortFunc(misses, func(a, b sample) int { return cmp.Compare(a.line, b.line) })
		return refuse(misses[1], "is a %s written differently from %s on line %d", what, clip(misses[0].text), misses[0].line)
	case ways[0].traits&shortYear != 0:
		return refuse(f.short, "is an ambiguous date, because its year has two digits")
	case len(ways) == 1 || f.disputed.line == 0:
		return ways[0], nil
	}
	if chosen, settled := h.settle(ways[0], ways[1]); settled {
		return chosen, nil
	}
	return refuse(f.disputed, "is an ambiguous %s, and no other value shows how the file writes them", what)
}
