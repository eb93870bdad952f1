package file

import (
	"cmp"
	"fmt"
	"slices"

	"tap/connectors"
)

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
