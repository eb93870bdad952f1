package rowtext

import (
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/canvas"
)

const (
	// pageWidth is the width that rows are fitted to where there is no window.
	pageWidth = 120
	// leastCutWidth is the narrowest that a column is cut, to keep a table in one piece.
	leastCutWidth = 30
)

// Rows lays out flat rows as a table, and nested ones as indented documents.
// With no window, rows that are unlike or too wide for a page are documents too.
func Rows(rows []connectors.Record, width int) string {
	if len(rows) == 0 {
		return ""
	}
	if !slices.ContainsFunc(rows, func(row connectors.Record) bool { return slices.ContainsFunc(row.Values, isNested) }) {
		t := newTable(rows)
		alike := !slices.ContainsFunc(rows, func(row connectors.Record) bool { return !slices.Equal(row.Names, rows[0].Names) })
		if width > 0 && len(t) > 0 {
			return t.fit(width)
		} else if width == 0 && alike && t.width() <= pageWidth {
			return t.String()
		}
	}
	var out strings.Builder
	for _, row := range rows {
		out.WriteString(Document(row, width) + "\n")
	}
	return out.String()
}

// column has its heading first.
type column struct {
	cells   []string
	width   int
	numeric bool
}

type table []column

// newTable leaves a cell blank where a row lacks the field.
func newTable(rows []connectors.Record) (t table) {
	places := map[string]int{}
	for line, row := range rows {
		for i, name := range row.Names {
			if _, known := places[name]; !known {
				places[name], t = len(t), append(t, column{cells: make([]string, 1+len(rows))})
				t[len(t)-1].set(0, canvas.Printable(name))
			}
			c := &t[places[name]]
			c.set(1+line, formatCell(row.Values[i]))
			c.numeric = c.numeric || row.Values[i].Kind().IsNumber()
		}
	}
	return t
}

func (c *column) set(line int, text string) { c.cells[line], c.width = text, max(c.width, Width(text)) }

// formatCell quotes the text that would pass for null or for padding.
func formatCell(v connectors.Value) string {
	text := v.String()
	if v.Kind() == connectors.KindText && (text == "" || text == "null" || strings.TrimSpace(text) != text) {
		return formatScalar(v)
	}
	return canvas.Printable(text)
}

func (t table) width() int {
	width := len(ColumnGap) * (len(t) - 1)
	for _, c := range t {
		width += c.width
	}
	return width
}

// narrowed cuts the columns of text to a width, and those of numbers to the window.
func (t table) narrowed(text, window int) table {
	t = slices.Clone(t)
	for i, c := range t {
		t[i].width = min(c.width, window)
		if !c.numeric {
			t[i].width = min(t[i].width, text)
		}
	}
	return t
}

// fit cuts long text if that makes the table fit. Otherwise the columns go on in
// further bands, each of which repeats the first column if that is narrow.
func (t table) fit(width int) string {
	for limit := width; limit >= min(leastCutWidth, width); limit-- {
		if cut := t.narrowed(limit, width); cut.width() <= width {
			return cut.String()
		}
	}
	t = t.narrowed(max(leastCutWidth, width/2), width)
	var bands []string
	band := table{t[0]}
	for _, c := range t[1:] {
		if append(band, c).width() > width {
			bands, band = append(bands, band.String()), nil
			if t[0].width <= width/3 && (table{t[0], c}).width() <= width {
				band = table{t[0]}
			}
		}
		band = append(band, c)
	}
	return strings.Join(append(bands, band.String()), "\n")
}

func (t table) String() string {
	if len(t) == 0 {
		return ""
	}
	lines, numeric := make([][]string, 1+len(t[0].cells)), make([]bool, len(t))
	for i, c := range t {
		numeric[i] = c.numeric
		for line, cell := range slices.Insert(slices.Clone(c.cells), 1, strings.Repeat("-", c.width)) {
			lines[line] = append(lines[line], Cut(cell, c.width))
		}
	}
	return Align(lines, numeric)
}
