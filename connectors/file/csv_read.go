package file

import (
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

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
		err = fmt.Errorf("%w, because of %s on line %d", err, clip(f.miss.text), f.miss.line)
	}
	return found, err
}
