package diagram

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"tap/internal/canvas"
)

const (
	// pipedWidth is the width of a drawing that goes to no terminal.
	pipedWidth = 100
	// narrowestText is the room that a node's text keeps before figures are given up for it.
	narrowestText = 30
	listedTables  = 6
	linesPerText  = 3
)

// Style says how a diagram is drawn.
type Style struct {
	Width   int
	Palette canvas.Palette
	// Brief gives each node one row.
	Brief bool
}

// The columns of figures, in the order in which a narrow window keeps them.
const (
	rowsColumn = iota
	outColumn
	inColumn
	columnCount
)

// row is one text of a drawing, which may take several lines.
type row struct {
	mark, under string
	text        string
	faint       bool
	figures     [columnCount]string
}

// Print draws the diagram under a title, fitted to w.
func (d Diagram) Print(w io.Writer) {
	columns, _ := canvas.Window(w)
	style := Style{Width: cmp.Or(columns, pipedWidth), Palette: canvas.PaletteOf(w)}
	title := fmt.Sprintf("%s  %s  sync/%s", style.Palette.Paint(canvas.Bold, canvas.OneLine(d.Name)), d.Status, d.Sync)
	lines := []string{canvas.Cut(title, style.Width)}
	for _, dependency := range d.Depends {
		lines = append(lines, canvas.Cut("begins after "+canvas.OneLine(dependency.String()), style.Width))
	}
	lines = append(lines, d.Draw(style)...)
	if len(d.Nodes) == 0 {
		lines = append(lines, canvas.Wrap(`It has no steps yet: begin with read_from("DB.table").`, style.Width, linesPerText)...)
	}
	fmt.Fprintln(w, strings.Join(lines, "\n"))
}

// Draw gives the lines of the graph, with the figures in columns to its right.
func (d Diagram) Draw(style Style) (lines []string) {
	var rows []row
	for _, at := range d.layout() {
		rows = append(rows, at.rows(style.Brief)...)
	}
	heading := row{figures: [columnCount]string{rowsColumn: "rows", outColumn: "out", inColumn: "in"}}
	textWidth, widths := fitColumns(rows, heading, style.Width)
	if widths != [columnCount]int{} {
		rows = slices.Insert(rows, 0, heading)
	}
	for _, r := range rows {
		for _, line := range r.draw(style, textWidth, widths) {
			lines = append(lines, canvas.Cut(strings.TrimRight(line, " "), style.Width))
		}
	}
	return lines
}

// fitColumns gives no width to a column that is empty, or that there is no room for.
func fitColumns(rows []row, heading row, width int) (textWidth int, widths [columnCount]int) {
	wanted := 0
	for _, r := range rows {
		wanted = max(wanted, canvas.Width(r.mark+r.text))
	}
	for column := range widths {
		widest := 0
		for _, r := range rows {
			widest = max(widest, len(r.figures[column]))
		}
		if padded := 2 + max(widest, len(heading.figures[column])); widest > 0 && width-padded >= min(wanted, narrowestText) {
			widths[column], width = padded, width-padded
		}
	}
	return min(wanted, width), widths
}

func (r row) draw(style Style, textWidth int, widths [columnCount]int) (lines []string) {
	room := textWidth - canvas.Width(r.mark)
	texts := []string{canvas.Cut(r.text, room)}
	if !style.Brief {
		texts = canvas.Wrap(r.text, room, linesPerText)
	}
	mark := r.mark
	for _, text := range texts {
		if r.faint {
			text = style.Palette.Paint(canvas.Faint, text)
		}
		lines = append(lines, style.Palette.Paint(canvas.Cyan, mark)+text)
		mark = canvas.Left(r.under, canvas.Width(r.mark))
	}
	lines[0] = canvas.Left(lines[0], textWidth)
	for _, column := range []int{rowsColumn, inColumn, outColumn} {
		if widths[column] > 0 {
			lines[0] += canvas.Right(r.figures[column], widths[column])
		}
	}
	return lines
}

func (p place) rows(brief bool) []row {
	if p.node == nil {
		return []row{{mark: p.mark}}
	}
	node, notes := p.node, notesOn(p.node.step)
	first := row{mark: p.mark, under: p.under, text: canvas.OneLine(node.Method + " " + node.Summary)}
	if node.Passed != nil {
		first.figures[inColumn], first.figures[outColumn] = canvas.Number(node.Passed.In), canvas.Number(node.Passed.Out)
	}
	listed := node.Tables
	if len(listed) == 1 && (node.step.Read == nil || node.step.Read.Pattern == "") {
		if node.step.Write != nil { // its name may come from the source, or from renameTable
			first.text = canvas.OneLine(node.Method + " " + listed[0].Name)
		}
		first.figures[rowsColumn], notes, listed = listed[0].count(), append(notes, listed[0].keyNote()), nil
	}
	rows := []row{first}
	if brief {
		return rows
	}
	below := func(text string) row {
		return row{mark: p.under + "  ", under: p.under + "  ", text: canvas.OneLine(text), faint: true}
	}
	if notes != nil {
		rows = append(rows, below(strings.Join(notes, "; ")))
	}
	for i, table := range listed {
		if i == listedTables && len(listed) > i+1 {
			return append(rows, below(fmt.Sprintf("and %d more, which --json lists", len(listed)-i)))
		}
		entry := below(table.Name + "; " + table.keyNote())
		entry.figures[rowsColumn] = table.count()
		rows = append(rows, entry)
	}
	return rows
}

func (t Table) count() string {
	if t.Rows == nil {
		return ""
	}
	return canvas.Number(*t.Rows)
}

func (t Table) keyNote() string {
	if len(t.Key) == 0 {
		return "no key"
	}
	return "key " + strings.Join(t.Key, ", ")
}
