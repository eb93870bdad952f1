package file

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"tap/connectors"
)

// eachRow visits the data rows of a file, which have at least a cell for each
// name in the header, and no value past the header's end.
func (l layout) eachRow(in input, visit func(record) error) error {
	source, err := in.rows(l.header.line, l.delimiter)
	if err != nil {
		return err
	}
	if _, err := source.next(); err != nil {
		return err
	}
	// Rows are held back until it is known that they are not the footer.
	type heldRow struct {
		record
		err error
	}
	var held []heldRow
	for {
		row, err := source.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if l.isFiller(row) {
			continue
		}
		if err = l.checkWidth(row); err != nil {
			err = source.fault(row.line, err)
		}
		if held = append(held, heldRow{row, err}); in.footerRows != nil && len(held) <= *in.footerRows {
			continue
		}
		if held[0].err != nil {
			return held[0].err
		} else if err := visit(held[0].record); err != nil {
			return err
		}
		held = slices.Delete(held, 0, 1)
	}
}

// isFiller is true of a blank row, and of the header again, where files were joined.
func (l layout) isFiller(row record) bool {
	isWide := len(l.header.cells) > 1
	if row.filled() == 0 {
		return !slices.ContainsFunc(row.cells, func(c cell) bool { return c.quoted }) || isWide && l.header.isAllQuoted()
	}
	return isWide && slices.EqualFunc(row.cells, l.header.cells, func(a, b cell) bool { return strings.TrimPrefix(a.text, byteOrderMark) == b.text })
}

func (l layout) checkWidth(row record) error {
	if len(row.cells) >= l.header.used() && row.used() <= len(l.header.cells) {
		return nil
	}
	cause := fmt.Errorf("the row has %d cells, and the header on line %d has %d columns: %s", len(row.cells), l.header.line, l.header.used(), clip(strings.Join(row.texts(), l.delimiter)))
	if len(row.cells) > l.header.used() {
		return connectors.WithRemedy(cause, "put quotes around each cell that holds a %q, or set the option header_line if the names are on another line", l.delimiter)
	}
	return connectors.WithRemedy(cause, "complete the row, or set the option footer_rows if it is a note below the table")
}

// names gives the header's names, each once. An unnamed column's is empty.
func (l layout) names(s settings) ([]string, error) {
	names, seen := l.header.texts(), map[string]bool{}
	for i, name := range names {
		if len(name) > maxNameLength {
			cause := fmt.Errorf("the name %s is longer than the limit of %d bytes", clip(name), maxNameLength)
			return nil, connectors.WithRemedy(atLine(l.header.line, cause), "shorten it, or set the option header_line to the line that has the names")
		}
		name = norm.NFC.String(strings.TrimSpace(strings.ReplaceAll(name, "\u00a0", " ")))
		if s.escapesFormulas {
			name = unescapeFormula(name)
		}
		if name != "" && seen[name] {
			return nil, connectors.WithRemedy(atLine(l.header.line, fmt.Errorf("two columns are named %s", clip(name))), "rename one of them")
		}
		names[i], seen[name] = name, true
	}
	s.spellAsStated(names)
	return names, nil
}

// text gives a cell's text, or false for null. An empty cell is null, and ""
// is empty text, except from a program that quotes every cell.
func (l layout) text(row record, i int, s settings) (string, bool) {
	if i >= len(row.cells) {
		return "", false
	}
	switch c := row.cells[i]; {
	case c.text == "":
		return "", c.quoted && (!l.header.isAllQuoted() || !row.isAllQuoted())
	case slices.Contains(s.nulls, c.text):
		return "", false
	default:
		return c.text, true
	}
}

// isTotals reports whether a row is a label such as "Total", and otherwise only numbers.
func isTotals(row record) bool {
	cells := slices.DeleteFunc(slices.Clone(row.cells), func(c cell) bool { return c.text == "" })
	return len(cells) > 1 && !slices.ContainsFunc(cells[1:], func(c cell) bool { return !isValue(c) }) &&
		slices.Contains([]string{"total", "totals", "grand total", "sum"}, strings.ToLower(strings.TrimRight(cells[0].text, ": ")))
}
