package file

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"tap/connectors"
)

type jsonlSurvey struct {
	rows int64
	// names has the first maxColumns fields that appear, and fields what they hold.
	names  []string
	fields map[string]*jsonField
	// stated has the text of the fields whose type the user gave.
	stated map[string]*profile
}

// jsonField is the kind that holds all of a field's values.
type jsonField struct {
	kind connectors.Kind
	// hasLongInt means that a float would round one of its integers.
	hasLongInt bool
}

func (f *jsonField) add(v connectors.Value) {
	const exactAsFloat = 1 << 53
	kind := v.Kind()
	if kind == connectors.KindUint {
		kind = connectors.KindDecimal
	}
	f.hasLongInt = f.hasLongInt || kind == connectors.KindInt && (v.Int() > exactAsFloat || v.Int() < -exactAsFloat)
	switch {
	case kind == connectors.KindNull || kind == f.kind:
	case f.kind == connectors.KindNull || f.kind.IsNumber() && kind.IsNumber():
		f.kind = max(f.kind, kind)
	default:
		f.kind = connectors.KindAny
	}
	if f.kind == connectors.KindFloat && f.hasLongInt {
		f.kind = connectors.KindDecimal
	}
}

// widen gives every number of a field one kind, with the same value, so that a
// target's column is not chosen by the first few rows.
func (f *jsonField) widen(v connectors.Value) connectors.Value {
	switch {
	case f == nil || !v.Kind().IsNumber():
		return v
	case f.kind == connectors.KindInt:
		return connectors.Int(v.Int())
	case f.kind == connectors.KindFloat && v.Kind() == connectors.KindInt:
		return connectors.Float(float64(v.Int()))
	case f.kind == connectors.KindDecimal:
		return connectors.Decimal(v.String())
	default:
		return v
	}
}

// eachObject reads a file of lines, or one array.
func eachObject(in input, visit func(line int, row connectors.Record) error) error {
	source := in.open()
	parse := func(line int, text []byte, fault func(int, error) error) error {
		row, err := parseObject(text)
		if err != nil {
			return fault(line, err)
		}
		if len(in.key)+len(in.types) > 0 {
			in.spellAsStated(row.Names)
		}
		return visit(line, row)
	}
	start, err := source.reader.Peek(source.reader.Size()) // any other error comes again
	if isArray(start) {
		return eachElement(source, func(line int, text []byte) error { return parse(line, text, atLine) })
	} else if in.extension == ".json" && errors.Is(err, io.EOF) && isBlank(string(start)) {
		return connectors.Transient(errors.New("the file is empty, with not even [] in it"))
	}
	for {
		text, err := source.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		// Files that were joined may each have begun with a byte-order mark.
		text = strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark))
		if text == "" {
			continue
		}
		if err := parse(source.number, []byte(text), source.fault); err != nil {
			return err
		}
	}
}

// parseObject reads text that is not empty, and has no space before it.
func parseObject(text []byte) (connectors.Record, error) {
	v, err := connectors.ParseJSONRow(text)
	switch {
	case text[0] == '[':
		err = errors.New("want a JSON object, got an array")
	case text[0] != '{':
		err = fmt.Errorf("want a JSON object, got %s", clip(string(text)))
	case len(text) == 1:
		err = errors.New("the object does not end on its line")
	case err == nil:
		return v.Object(), nil
	case errors.Is(err, connectors.ErrTooManyValues):
		return connectors.Record{}, connectors.WithRemedy(err, "split the row into several lines")
	}
	return connectors.Record{}, connectors.WithRemedy(err, "write one whole JSON object on each line, or one array of objects, and nothing else")
}

func surveyJSONL(in input) (survey, error) {
	s := &jsonlSurvey{fields: map[string]*jsonField{}, stated: map[string]*profile{}}
	for name := range in.types {
		s.stated[name] = newProfile(name, in.settings)
	}
	return s, eachObject(in, func(line int, row connectors.Record) error {
		s.rows++
		for i, name := range row.Names {
			if err := s.add(line, name, row.Values[i], in.settings); err != nil {
				return atLine(line, err)
			}
		}
		return nil
	})
}

func (s *jsonlSurvey) add(line int, name string, v connectors.Value, options settings) error {
	if s.fields[name] == nil && len(s.names) < maxColumns {
		s.names, s.fields[name] = append(s.names, name), &jsonField{}
	}
	if f := s.fields[name]; f != nil {
		f.add(v)
	}
	switch p := s.stated[name]; {
	case p == nil || p.stated == connectors.KindAny:
	case v.Kind() == connectors.KindText:
		p.add(line, v.Text())
	default:
		_, err := convert(name, v, spelling{kind: p.stated, zone: options.zone})
		return err
	}
	return nil
}

// convert gives a JSON value its stated type. Only a string follows the file's conventions.
func convert(name string, v connectors.Value, to spelling) (connectors.Value, error) {
	switch {
	case v.IsNull() || to.kind == connectors.KindAny:
		return v, nil
	case v.Kind() == connectors.KindText:
	case to.kind.IsDate():
		to.convention = yearFirst
	default:
		to.convention = "."
	}
	return to.value(name, v.String())
}

func (s *jsonlSurvey) count() int64 { return s.rows }

func (s *jsonlSurvey) spellings() (map[string]spelling, error) {
	var findings connectors.Findings
	h := habitsOf(slices.Collect(maps.Values(s.stated)), ",")
	spellings := map[string]spelling{}
	for _, name := range slices.Sorted(maps.Keys(s.stated)) {
		chosen, err := s.stated[name].decide(h)
		findings.Refuse(err)
		spellings[name] = chosen
	}
	return spellings, findings.Err()
}

func (s *jsonlSurvey) columns() ([]connectors.Column, error) {
	spellings, err := s.spellings()
	columns := make([]connectors.Column, len(s.names))
	for i, name := range s.names {
		kind := s.fields[name].kind
		if stated, ok := spellings[name]; ok {
			kind = stated.kind
		}
		columns[i] = newColumn(name, kind)
		if kind == connectors.KindNull {
			columns[i] = connectors.Column{Name: name, Kind: connectors.KindAny}
		}
	}
	return columns, err
}

func (s *jsonlSurvey) read(in input, expected connectors.Table, emit func(connectors.Record) error) error {
	spellings, err := s.spellings()
	if err != nil {
		return err
	}
	return eachObject(in, func(line int, row connectors.Record) error {
		for _, name := range expected.Omit {
			row = row.Without(name)
		}
		for i, name := range row.Names {
			if to, stated := spellings[name]; !stated {
				row.Values[i] = s.fields[name].widen(row.Values[i])
			} else if row.Values[i], err = convert(name, row.Values[i], to); err != nil {
				return atLine(line, err)
			}
		}
		return emit(row)
	})
}

func isArray(start []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(start), []byte("["))
}

// array feeds a decoder, counts the lines that it has taken, and bounds an element's size.
type array struct {
	*lines
	decoder *jsontext.Decoder
	// failure is what ended the input.
	failure error
}

// eachElement visits the elements of the array that source starts with.
func eachElement(source *lines, visit func(line int, text []byte) error) error {
	a := &array{lines: source}
	a.decoder = connectors.NewJSONDecoder(a)
	if _, err := a.decoder.ReadToken(); err != nil {
		return a.explain(err)
	}
	for count := 1; a.decoder.PeekKind() != ']'; count++ {
		text, err := a.decoder.ReadValue()
		line := a.lineAt(a.decoder.InputOffset()) - countLines(text)
		switch {
		case err != nil:
			err = a.explain(err)
		case !utf8.Valid(text):
			err = atLine(line, errNotUTF8())
		default:
			err = visit(line, text)
		}
		if err != nil {
			return fmt.Errorf("element %d: %w", count, err)
		}
	}
	_, _ = a.decoder.ReadToken() // the bracket that was seen
	if _, err := a.decoder.ReadToken(); errors.Is(err, io.EOF) {
		return nil
	} else if a.failure != nil && !errors.Is(a.failure, io.EOF) {
		return a.failure
	}
	return connectors.WithRemedy(atLine(a.lineAt(a.decoder.InputOffset()), errors.New("more text follows the array")),
		"write one array of objects, or one object on each line")
}

// Read gives little at a time, so that lineAt has little to count.
func (a *array) Read(p []byte) (n int, err error) {
	switch start := a.decoder.InputOffset(); {
	case a.ended() != nil:
		a.failure = a.ended()
	case a.offset-start > maxLineBytes:
		a.failure = atLine(a.lineAt(start), errTooLong)
	default:
		n, a.failure = a.reader.Read(p[:min(len(p), 4096)])
	}
	a.offset += int64(n)
	a.number += countLines(p[:n])
	return n, a.failure
}

// lineAt places an offset that the decoder has not passed.
func (a *array) lineAt(offset int64) int {
	return 1 + a.number - countLines(a.decoder.UnreadBuffer()[offset-a.decoder.InputOffset():])
}

func (a *array) explain(err error) error {
	if a.failure != nil && !errors.Is(a.failure, io.EOF) {
		return a.failure
	}
	fault := connectors.ExplainJSON(a.decoder, err)
	line := a.lineAt(int64(fault.Offset))
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return connectors.Transient(atLine(line, errors.New("the array is never closed")))
	}
	return atLine(line, fault)
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }
