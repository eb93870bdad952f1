package file

import (
	"fmt"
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
