package file

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"tap/connectors"
)

// maxColumns is as many as a spreadsheet has.
const maxColumns = 16_384

// maxNameLength bounds a column's name, which is copied into plans, statements and every document.
const maxNameLength = 4096

var (
	errOpenQuote  = errors.New("a quoted cell is never closed")
	errStrayQuote = errors.New("text follows the closing quote of a cell")
)

type cell struct {
	text   string
	quoted bool
}

// record is a row of cells, and the line that it starts on.
type record struct {
	line  int
	cells []cell
}

// filled counts the cells that are not empty.
func (r record) filled() int {
	n := 0
	for _, c := range r.cells {
		if c.text != "" {
			n++
		}
	}
	return n
}

// used counts the cells up to the last that is not empty.
func (r record) used() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1].text == "" {
		n--
	}
	return n
}

func (r record) isAllQuoted() bool {
	return !slices.ContainsFunc(r.cells, func(c cell) bool { return !c.quoted })
}

func (r record) texts() []string {
	texts := make([]string, len(r.cells))
	for i, c := range r.cells {
		texts[i] = c.text
	}
	return texts
}

// records splits lines into cells. Unlike encoding/csv, it says which cells were
// quoted, keeps the line ends inside them, and bounds a row's size. Spaces
// outside quotes are dropped, and a quote inside an unquoted cell is ordinary.
type records struct {
	*lines
	// delimiter is empty for a file of one column.
	delimiter string
	width     int
}

// next gives the next row, which may be blank, or io.EOF.
func (r *records) next() (record, error) {
	start := r.offset
	rest, err := r.lines.next()
	if err != nil {
		return record{}, err
	}
	row := record{line: r.number, cells: make([]cell, 0, r.width)}
	for more := true; more; {
		if len(row.cells) == maxColumns {
			return row, atLine(row.line, fmt.Errorf("the row has more than the limit of %d cells", maxColumns))
		}
		var c cell
		rest, c.quoted = strings.CutPrefix(strings.TrimLeftFunc(rest, r.isPadding), `"`)
		if c.quoted {
			if c.text, rest, err = r.readQuoted(rest, start); err != nil {
				return row, err
			}
		}
		bare := rest
		more = false
		if r.delimiter != "" {
			bare, rest, more = strings.Cut(rest, r.delimiter)
		}
		bare = strings.TrimSpace(bare)
		if !c.quoted {
			c.text = bare
		} else if bare != "" {
			return row, r.strayQuote(row.line, bare)
		}
		row.cells = append(row.cells, c)
	}
	r.width = len(row.cells)
	return row, nil
}

func (r *records) isPadding(c rune) bool { return unicode.IsSpace(c) && string(c) != r.delimiter }

func (r *records) strayQuote(line int, text string) error {
	return r.fault(line, connectors.WithRemedy(fmt.Errorf("%w: %s", errStrayQuote, clip(text)), `close every quoted cell, and write a quote inside one as ""`))
}

// readQuoted reads on from an opening quote, in a row that began at the offset start.
func (r *records) readQuoted(rest string, start int64) (text, after string, err error) {
	var content strings.Builder
	for opened := r.number; ; {
		before, after, found := strings.Cut(rest, `"`)
		isDoubled := strings.HasPrefix(after, `"`)
		if found && !isDoubled && content.Len() == 0 {
			return before, after, nil
		}
		content.WriteString(before)
		switch {
		case isDoubled:
			content.WriteByte('"')
			rest = after[1:]
			continue
		case found:
			return content.String(), after, nil
		}
		content.WriteString(r.end)
		if rest, err = r.lines.next(); errors.Is(err, io.EOF) {
			return "", "", r.fault(opened, errOpenQuote)
		} else if err != nil {
			return "", "", err
		}
		if r.offset-start-int64(len(r.end)) > maxLineBytes {
			return "", "", atLine(opened, connectors.WithRemedy(errTooLong, "see whether a quote on that line is never closed"))
		}
	}
}

// recordsFrom starts at a line, whatever those before it hold.
func recordsFrom(l *lines, line int, delimiter string) (*records, error) {
	for l.number < line-1 {
		if _, err := l.next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return &records{lines: l, delimiter: delimiter}, nil
}
