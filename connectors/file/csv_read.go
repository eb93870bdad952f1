package file

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

// noValues is the native type of a column that is text only for want of values.
const noValues = "empty"

type csvSurvey struct {
	layout
	rows int64
	// profiles has the table's columns, and places the cell that holds each.
	profiles []*profile
	places   []int
	habits   habits
}

func surveyCSV(in input) (survey, error) {
	l, err := findLayout(in)
	if err != nil {
		return nil, err
	}
	names, err := l.names(in.settings)
	if err != nil {
		return nil, err
	}
	s := &csvSurvey{layout: l}
	for i, name := range names {
		if name == "" {
			name = fmt.Sprintf("column_%d", i+1)
		}
		s.profiles = append(s.profiles, newProfile(name, in.settings))
	}
	var first, last record
	err = l.eachRow(in, func(row record) error {
		s.rows, last = s.rows+1, row
		if s.rows == 1 {
			first = row
		}
		for i, p := range s.profiles {
			text, ok := l.text(row, i, in.settings)
			if !ok {
				continue
			}
			if p.stated == connectors.KindAny && !isBlank(text) {
				if _, err := connectors.ParseJSONRow([]byte(text)); err != nil {
					return connectors.WithRemedy(atLine(row.line, fmt.Errorf("column %q: %w", p.name, err)), "correct the cell, or make the column text in the option types")
				}
				p.values++
				continue
			}
			p.add(row.line, text)
			p.hasText = p.hasText || in.isWorkbook() && row.cells[i].quoted && !isBlank(text)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.checkUnits(first), s.checkTotals(last, in.settings), s.dropUnnamed(names, in.settings)); err != nil {
		return nil, err
	}
	s.habits = habitsOf(s.profiles, l.delimiter)
	s.report(in)
	return s, nil
}

// checkUnits refuses a first row that has only words, and only above numbers.
func (s *csvSurvey) checkUnits(first record) error {
	for i, c := range first.cells[:first.used()] {
		if f := s.profiles[i].spoiled(); c.text != "" && (f == nil || f.misses > 1 || f.miss.line != first.line) {
			return nil
		}
	}
	if s.rows < 3 || len(s.profiles) < 2 || first.filled() == 0 {
		return nil
	}
	return connectors.WithRemedy(atLine(first.line, fmt.Errorf("the row looks like units or a second header: %s", clip(strings.Join(first.texts(), s.delimiter)))),
		"remove it, or if it is data, make its columns text with the option types")
}

func (s *csvSurvey) checkTotals(last record, options settings) error {
	if s.rows < 2 || options.footerRows != nil || !isTotals(last) {
		return nil
	}
	return connectors.WithRemedy(atLine(last.line, fmt.Errorf("the last row looks like totals: %s", clip(strings.Join(last.texts(), s.delimiter)))),
		"set the option footer_rows to 1 to leave it out, or to 0 if it is data")
}

// dropUnnamed leaves out the columns with neither a name nor values. An unnamed
// first column is usually an index, and any other a sign of the wrong header.
func (s *csvSurvey) dropUnnamed(names []string, options settings) error {
	var kept []*profile
	for i, p := range s.profiles {
		if names[i] == "" && p.values == 0 {
			continue
		}
		if names[i] == "" && (i > 0 && options.headerLine == 0 || slices.Contains(names, p.name)) {
			return connectors.WithRemedy(atLine(s.header.line, fmt.Errorf("column %d has values but no name", i+1)),
				"name it, or set the option header_line to the line that has the names; an unnamed column is then %s", p.name)
		}
		kept, s.places = append(kept, p), append(s.places, i)
	}
	s.profiles = kept
	return nil
}

func (s *csvSurvey) report(in input) {
	if s.header.line > 1 && in.headerLine == 0 {
		in.log.Info("skipped what is above the header", "header_line", s.header.line)
	}
	for _, p := range s.profiles {
		if p.stated != connectors.KindNull || p.family() != nil {
			continue
		}
		if p.hasText && slices.ContainsFunc(p.families, func(f family) bool { return f.readsAll() }) {
			in.log.Warn("a column is read as text because the workbook stores values of it as text; the option types converts them", "column", p.name)
		} else if f := p.spoiled(); f != nil {
			in.log.Warn("a column is read as text because of a few values; set the option types or null_values", "column", p.name, "line", f.miss.line)
		} else if slices.ContainsFunc(p.families[0].survivors(), func(w way) bool { return w.traits&currency != 0 }) {
			in.log.Warn("a column is read as text because of its currency symbols; give it the type decimal to drop them", "column", p.name)
		}
	}
}

func (s *csvSurvey) count() int64 { return s.rows }

func (s *csvSurvey) columns() ([]connectors.Column, error) {
	var findings connectors.Findings
	columns := make([]connectors.Column, len(s.profiles))
	for i, p := range s.profiles {
		chosen, err := p.decide(s.habits)
		findings.Refuse(err)
		columns[i] = newColumn(p.name, chosen.kind)
		if p.values == 0 && p.stated == connectors.KindNull {
			columns[i].Native = noValues
		}
	}
	return columns, findings.Err()
}

// newColumn is the widest of its kind, so that it stays the same as a file grows.
func newColumn(name string, kind connectors.Kind) connectors.Column {
	column := connectors.Column{Name: name, Kind: kind, Native: typeName(kind)}
	switch kind {
	case connectors.KindInt, connectors.KindFloat:
		column.Bits = 64
	case connectors.KindDateTime, connectors.KindInstant:
		column.Scale = 6
	case connectors.KindObject, connectors.KindArray, connectors.KindAny:
		column.Open = true
	default:
	}
	return column
}

// field is where an expected column is in the file, and how it is read.
type field struct {
	place int
	spelling
	omitted bool
}

func (s *csvSurvey) read(in input, expected connectors.Table, emit func(connectors.Record) error) error {
	names := connectors.ColumnNames(expected.Columns)
	fields, err := s.match(expected, in.settings)
	if err != nil {
		return err
	}
	return s.eachRow(in, func(row record) error {
		values := make([]connectors.Value, len(fields))
		for i, f := range fields {
			text, ok := s.text(row, f.place, in.settings)
			if !ok || f.omitted {
				continue
			}
			if in.escapesFormulas {
				text = unescapeFormula(text)
			}
			if values[i], err = f.value(names[i], text); err != nil {
				return atLine(row.line, err)
			}
		}
		return emit(connectors.Record{Names: names, Values: values})
	})
}

// match keeps to the expected columns for as long as the file fits them, so that
// a file saved again with its columns moved, or with only whole prices, is the
// same table.
func (s *csvSurvey) match(expected connectors.Table, options settings) ([]field, error) {
	names := make([]string, len(s.profiles))
	for i, p := range s.profiles {
		names[i] = p.name
	}
	changed := fmt.Errorf("%w: they are now %.300s", connectors.ErrSchemaChanged, strings.Join(names, ", "))
	if len(names) != len(expected.Columns) {
		return nil, changed
	}
	fields, taken := make([]field, len(names)), make([]bool, len(names))
	for i, column := range expected.Columns {
		k := findName(names, column.Name)
		if k < 0 || taken[k] {
			return nil, changed
		}
		fields[i], taken[k] = field{place: s.places[k], omitted: slices.Contains(expected.Omit, column.Name)}, true
		if !fields[i].omitted {
			var err error
			if fields[i].spelling, err = s.spellingFor(s.profiles[k], column); err != nil {
				return nil, err
			}
			fields[i].zone = options.zone
		}
	}
	return fields, nil
}

func (s *csvSurvey) spellingFor(p *profile, column connectors.Column) (spelling, error) {
	isFree := p.stated == connectors.KindNull
	if isFree && (p.values == 0 || column.Kind == connectors.KindText && column.Native != noValues) {
		return spelling{kind: column.Kind}, nil
	}
	found, err := p.decide(s.habits)
	widens := found.kind == connectors.KindInt && column.Kind == connectors.KindDecimal || found.kind.IsDate() && column.Kind.IsDate() && found.kind < column.Kind
	if err != nil || found.kind == column.Kind || isFree && widens {
		found.kind = column.Kind
		return found, err
	}
	err = fmt.Errorf("%w: %q was %s and is now %s", connectors.ErrSchemaChanged, p.name, typeName(column.Kind), typeName(found.kind))
	if f := p.spoiled(); f != nil {
		err = connectors.Quoting(fmt.Errorf("%w, because of %s on line %d", err, clip(f.miss.text), f.miss.line), clip(f.miss.text))
	}
	return found, err
}
