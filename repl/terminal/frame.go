package terminal

import (
	"strings"

	"tap/internal/canvas"

	"github.com/charmbracelet/x/ansi"
)

// size is a window, or the part of one that is left.
type size struct{ columns, rows int }

// piece is text in one style, which is safe to print.
type piece struct {
	text  string
	style Style
}

type row []piece

func (r row) width() (columns int) {
	for _, p := range r {
		columns += ansi.StringWidth(p.text)
	}
	return columns
}

// frame is what the editor shows. No row is wider than the window.
type frame struct {
	rows []row
	// The cursor is in cursorRow, after the pieces of lead.
	cursorRow int
	lead      row
}

// visible spells out the characters that a terminal would act on.
func visible(text string) string { return canvas.Printable(strings.ReplaceAll(text, "\t", indent)) }

// styled cuts the part of text from start up to end into pieces, by spans.
func styled(text string, start, end int, spans []Span) (pieces row) {
	for _, span := range spans {
		if from, to := max(span.Start, start), min(span.End, end); from < to {
			pieces = append(pieces, piece{visible(text[start:from]), Plain}, piece{visible(text[from:to]), span.Style})
			start = to
		}
	}
	return append(pieces, piece{visible(text[start:end]), Plain})
}

// lines is the draft's lines, each after its prompt and not yet wrapped.
func (d *draft) lines() []row {
	text := d.prompt.Earlier + d.Text()
	spans, start, prefix := d.language.Highlight(text), len(d.prompt.Earlier), d.prompt.first()
	var lines []row
	for line := range strings.SplitSeq(text[start:], "\n") {
		lines = append(lines, append(row{{visible(prefix), promptStyle}}, styled(text, start, start+len(line), spans)...))
		start, prefix = start+len(line)+1, d.prompt.Continuation
	}
	return lines
}

func (d *draft) frame(window size) frame {
	before, prefix := d.before(), d.prompt.first()
	cursorLine := strings.Count(before, "\n")
	if cursorLine > 0 {
		prefix = d.prompt.Continuation
	}
	var f frame
	for i, line := range d.lines() {
		cursor := -1
		if i == cursorLine {
			cursor = len(visible(prefix + lastLine(before)))
		}
		f.wrap(line, cursor, window.columns)
	}
	room := size{window.columns, max(window.rows-len(f.rows), window.rows/2)}
	var footer []row
	d.fillMenu()
	if d.search != nil {
		footer = note(d.search.status(), room)
	} else {
		footer = d.menu.rows(f.lead.width(), room)
	}
	f.crop(window.rows - len(footer))
	f.rows = append(f.rows, footer...)
	return f
}

// wrap adds a line as rows. cursor is an offset in its pieces' text, or negative.
func (f *frame) wrap(line row, cursor, columns int) {
	var current row
	used := 0
	// A space at the end gives the cursor a place there.
	for i, p := range append(line, piece{" ", Plain}) {
		for text := p.text; text != ""; {
			character, width := firstCharacter(text)
			if used+width > columns {
				f.rows, current, used = append(f.rows, current), nil, 0
			}
			if cursor >= 0 && cursor < len(character) {
				f.cursorRow, f.lead = len(f.rows), current
			}
			if i < len(line) {
				current = append(current, piece{character, p.style})
			}
			text, cursor, used = text[len(character):], cursor-len(character), used+width
		}
	}
	f.rows = append(f.rows, current)
}

// crop keeps the rows around the cursor, of a statement that is taller than the window.
func (f *frame) crop(rows int) {
	if len(f.rows) > rows {
		first := max(0, min(f.cursorRow-rows/2, len(f.rows)-rows))
		f.rows, f.cursorRow = f.rows[first:first+rows], f.cursorRow-first
	}
}
