package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"tap/connectors"
)

// line is a row as its file spells it, so that it can be copied unchanged. In JSON a cell is a field's JSON text.
type line struct {
	names []string
	cells []cell
}

// jsonSplitter finds the fields of objects, and leaves their values unparsed.
type jsonSplitter struct {
	buffer  bytes.Buffer
	decoder jsontext.Decoder
}

var errNotOneObject = errors.New("want one JSON object")

func (s *jsonSplitter) split(text string) (line, error) {
	s.buffer.Reset()
	s.buffer.WriteString(text)
	s.decoder.Reset(&s.buffer, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if start, err := s.decoder.ReadToken(); err != nil || start.Kind() != '{' {
		return line{}, errNotOneObject
	}
	var l line
	for s.decoder.PeekKind() != '}' {
		name, err := s.decoder.ReadToken()
		if err != nil {
			return line{}, errNotOneObject
		}
		l.names = append(l.names, name.String())
		value, err := s.decoder.ReadValue()
		if err != nil {
			return line{}, errNotOneObject
		}
		end := int(s.decoder.InputOffset())
		l.cells = append(l.cells, cell{text: text[end-len(value) : end]})
	}
	_, _ = s.decoder.ReadToken() // the brace that was seen
	if !isBlank(text[s.decoder.InputOffset():]) {
		return line{}, errNotOneObject
	}
	return l, nil
}

// appendLine undoes the splitting of a line.
func (j *journal) appendLine(dst []byte, l line) []byte {
	separator := j.head.delimiter
	if !j.isCSV {
		separator = ","
		dst = append(dst, '{')
	}
	for i, c := range l.cells {
		if i > 0 {
			dst = append(dst, separator...)
		}
		if !j.isCSV {
			dst = append(connectors.AppendJSON(dst, connectors.Text(l.names[i])), ':')
		}
		if c.quoted {
			dst = appendQuoted(dst, c.text)
		} else {
			dst = append(dst, c.text...)
		}
	}
	if !j.isCSV {
		dst = append(dst, '}')
	}
	return dst
}

// withEnd sets the end of a line's version to an edit of a rewrite.
func (j *journal) withEnd(l line, edit int64) line {
	end := connectors.Null()
	if edit != toReopen {
		end = connectors.Instant(time.UnixMicro(edit))
	}
	c := j.cellOf(end)
	c.quoted = j.isCSV && strings.Contains(c.text, j.head.delimiter)
	if i := slices.Index(l.names, connectors.ValidToField); i >= 0 {
		l.cells[i] = c
		return l
	}
	return line{append(l.names, connectors.ValidToField), append(l.cells, c)}
}

// errUnfinished ends a file whose last row lacks its end.
var errUnfinished = errors.New("the last row is unfinished")

// eachLine visits the rows from an offset on, with their stored keys. It returns an error from visit as it is.
func (j *journal) eachLine(ctx context.Context, file io.ReaderAt, h head, from int64, visit func(connectors.Key, line) error) error {
	var content io.Reader = io.NewSectionReader(file, from, math.MaxInt64-from)
	if j.encodingName != "utf-8" {
		content = j.encoding.NewDecoder().Reader(content)
	}
	source := &records{lines: rawLines(ctx, content), delimiter: h.delimiter}
	var splitter jsonSplitter
	for {
		l, err := j.nextLine(source, &splitter, h)
		var key connectors.Key
		if err == nil && len(l.cells) > 0 {
			key, err = j.keyOf(l)
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && (ctx.Err() != nil || errors.As(err, new(*os.PathError))):
			return err
		case errors.Is(err, errOpenQuote), source.end == "" && len(source.buffer) > 0 && !errors.Is(err, errTooLong):
			return fmt.Errorf("%s: %w", j.path, errUnfinished)
		case err != nil:
			return fmt.Errorf("%s, at line %d from byte %d: %w", j.path, source.number, from, unfit(err))
		case key != nil:
			if err := visit(key, l); err != nil {
				return err
			}
		}
	}
}

// nextLine gives no cells for a blank line.
func (j *journal) nextLine(source *records, splitter *jsonSplitter, h head) (line, error) {
	if !j.isCSV {
		text, err := source.lines.next()
		if err != nil || isBlank(text) {
			return line{}, err
		}
		return splitter.split(text)
	}
	row, err := source.next()
	if err != nil || row.filled() == 0 {
		return line{}, err
	}
	if len(row.cells) != len(h.names) {
		return line{}, fmt.Errorf("the row has %d cells, and the header has %d", len(row.cells), len(h.names))
	}
	return line{h.names, row.cells}, nil
}

func (j *journal) keyOf(l line) (key connectors.Key, err error) {
	key = make(connectors.Key, len(j.spec.Table.Key))
	for part, name := range j.spec.Table.Key {
		if i := slices.Index(l.names, name); i >= 0 {
			if key[part], err = j.valueOf(name, l.cells[i]); err != nil {
				return nil, err
			}
		}
	}
	return key, j.checkPosition(key)
}

// cellOf gives the cell that a value is read back from.
func (j *journal) cellOf(v connectors.Value) cell {
	if !j.isCSV {
		return cell{text: string(connectors.AppendJSON(nil, v))}
	}
	if v.IsNull() {
		return cell{}
	}
	text, isNumber := j.spell(v)
	if !isNumber && j.escapesFormulas {
		text = escapeFormula(text)
	}
	return cell{text, true}
}

var plainNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)([.,][0-9]+)?([eE][-+]?[0-9]{1,4})?$`)

// valueOf reads a cell. In CSV it is text, unless it is the journal's own or its column has numbers.
func (j *journal) valueOf(name string, c cell) (v connectors.Value, err error) {
	switch {
	case !j.isCSV:
		if v, err = connectors.ParseExactJSON(c.text); err != nil {
			return v, err
		}
	case c.text == "" && !c.quoted:
	case j.numeric[name] && plainNumber.MatchString(c.text):
		v = connectors.Decimal(strings.Replace(c.text, ",", ".", 1))
	case j.escapesFormulas:
		v = connectors.Text(unescapeFormula(c.text))
	default:
		v = connectors.Text(c.text)
	}
	switch j.ownKind(name) {
	case connectors.KindInt:
		if n, err := strconv.ParseInt(v.String(), 10, 64); err == nil {
			return connectors.Int(n), nil
		}
	case connectors.KindInstant:
		if moment, err := time.Parse(time.RFC3339, v.Text()); err == nil {
			return connectors.Instant(moment), nil
		}
	default:
	}
	return v, nil
}

// ownKind is the kind of a number or an instant that the journal adds to its rows, or else null.
func (j *journal) ownKind(name string) connectors.Kind {
	switch {
	case name == connectors.OpField || !slices.Contains(j.own, name):
		return connectors.KindNull
	case name == connectors.SequenceField:
		return connectors.KindInt
	default:
		return connectors.KindInstant
	}
}

func (j *journal) recordOf(l line) (row connectors.Record, err error) {
	row = connectors.Record{Names: l.names, Values: make([]connectors.Value, len(l.cells))}
	for i, c := range l.cells {
		if row.Values[i], err = j.valueOf(l.names[i], c); err != nil {
			return row, err
		}
	}
	return row, nil
}

func (j *journal) StoredKey(key connectors.Key) connectors.Key {
	stored := slices.Clone(key)
	for i, name := range j.spec.Table.Key[:min(len(key), len(j.spec.Table.Key))] {
		if v, err := j.valueOf(name, j.cellOf(key[i])); err == nil {
			stored[i] = v
		}
	}
	return stored
}

func (j *journal) StoredRow(write connectors.Write) (connectors.Record, error) {
	row := j.wholeRow(&write)
	if err := j.checkRow(row); err != nil {
		return connectors.Record{}, err
	}
	var l line
	for i, v := range row.Values {
		if j.isCSV && v.IsNull() && !slices.Contains(j.found, row.Names[i]) {
			continue // a null makes no column
		}
		l.names = append(l.names, row.Names[i])
		l.cells = append(l.cells, j.cellOf(v))
	}
	return j.recordOf(l)
}

// read visits the rows that the file has now. It takes no lock, so it leaves out a row that is being written.
func (j *journal) read(ctx context.Context, visit func(connectors.Key, line) error) error {
	file, err := os.Open(j.path)
	if errors.Is(err, os.ErrNotExist) {
		return j.lost("removed")
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	content := io.NewSectionReader(file, 0, info.Size())
	h, err := j.readHead(ctx, content)
	if err == nil {
		err = j.eachLine(ctx, content, h, h.length, visit)
	}
	if errors.Is(err, errUnfinished) {
		return nil
	}
	return err
}

func (j *journal) Rows(ctx context.Context, keys []connectors.Key, emit func(connectors.Key, connectors.Record) error) error {
	wanted := make(map[string]bool, len(keys))
	for _, key := range keys {
		wanted[j.StoredKey(key).ID()] = true
	}
	return j.read(ctx, func(key connectors.Key, l line) error {
		if keys != nil && !wanted[key.ID()] {
			return nil
		}
		row, err := j.recordOf(l)
		if err != nil {
			return fmt.Errorf("%s: %w", j.path, err)
		}
		return emit(key, row)
	})
}

func (j *journal) Keys(ctx context.Context, emit func([]connectors.Key) error) error {
	// A key may keep the text of its whole line alive.
	const batchKeys = 1000
	var keys []connectors.Key
	err := j.read(ctx, func(key connectors.Key, _ line) error {
		keys = append(keys, key)
		if len(keys) < batchKeys {
			return nil
		}
		full := keys
		keys = nil
		return emit(full)
	})
	if err != nil || len(keys) == 0 {
		return err
	}
	return emit(keys)
}
