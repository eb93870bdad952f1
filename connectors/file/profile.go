package file

import (
	"fmt"
	"slices"

	"tap/connectors"
)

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
		if w.traits |= t; fits && !v.Equal(first) {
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
