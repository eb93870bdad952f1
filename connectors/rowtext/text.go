// Package rowtext lays out rows and outside text for a terminal or a pipe.
//
// A width is the window's, in columns. Zero means that there is no window, and
// then nothing is cut to fit. No control character in the data comes out raw.
package rowtext

import (
	"io"
	"os"
	"strings"

	"tap/internal/canvas"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// ColumnGap stands between two columns.
const ColumnGap = "  "

const ellipsis = "..."

// WindowWidth is the width of the window behind w, or zero.
func WindowWidth(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok {
		return 0
	}
	columns, _, _ := term.GetSize(int(file.Fd()))
	return columns
}

// PrintableLines is [canvas.Printable] for text that has lines of its own.
func PrintableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = canvas.Printable(strings.ReplaceAll(line, "\t", " "))
	}
	return strings.Join(lines, "\n")
}

// Width is how many columns a line takes.
func Width(text string) int { return runewidth.StringWidth(text) }

// Cut shortens a line to fit, and marks the place.
func Cut(line string, width int) string {
	if width == 0 {
		return line
	}
	return runewidth.Truncate(line, max(width, len(ellipsis)), ellipsis)
}

func columnWidths(rows [][]string) []int {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], Width(cell))
		}
	}
	return widths
}

// Align pads cells into columns. Those marked in right are flush right.
func Align(rows [][]string, right []bool) string {
	widths := columnWidths(rows)
	var out strings.Builder
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if i < len(right) && right[i] {
				cells[i] = runewidth.FillLeft(cell, widths[i])
			} else {
				cells[i] = runewidth.FillRight(cell, widths[i])
			}
		}
		out.WriteString(strings.TrimRight(strings.Join(cells, ColumnGap), " ") + "\n")
	}
	return out.String()
}

// Fill breaks text between words to fit, and starts each later line with margin spaces.
func Fill(text string, margin, width int) string {
	if width == 0 {
		return text
	}
	return fill(strings.Fields(text), margin, margin, width)
}

func fill(words []string, column, margin, width int) string {
	var out strings.Builder
	for i, word := range words {
		// An option of a usage line, such as [-t SECONDS], goes on the next line as a whole.
		room := Width(word)
		if strings.HasPrefix(word, "[-") && !strings.Contains(word, "]") && i+1 < len(words) {
			room += 1 + Width(words[i+1])
		}
		if i > 0 && column+1+room > width {
			out.WriteString("\n" + strings.Repeat(" ", margin))
			column = margin
		} else if i > 0 {
			out.WriteByte(' ')
			column++
		}
		out.WriteString(word)
		column += Width(word)
	}
	return out.String()
}
