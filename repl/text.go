package repl

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/mattn/go-runewidth"
)

const columnGap = "  "

// printJSON prints value on one line.
func (s *Shell) printJSON(value any) error {
	encoder := json.NewEncoder(s.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// report prints text, or value if the command asks for JSON.
func (s *Shell) report(args arguments, value any, text string) error {
	if args.json() {
		return s.printJSON(value)
	}
	_, err := fmt.Fprintln(s.Stdout, text)
	return err
}

// movesCursor reports whether a terminal would act on r rather than show it.
func movesCursor(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// printable escapes the characters of outside text that a terminal would act on.
func printable(text string) string {
	return escapeControls(text, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

// printableLines is [printable] for text that has lines of its own.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(strings.ReplaceAll(line, "\t", " "))
	}
	return strings.Join(lines, "\n")
}

func escapeControls(text string, escape func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if movesCursor(r) {
			out.WriteString(escape(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func displayWidth(text string) int { return runewidth.StringWidth(text) }

func columnWidths(rows [][]string) []int {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], displayWidth(cell))
		}
	}
	return widths
}

// align pads cells into columns. Those marked in right are flush right.
func align(rows [][]string, right []bool) string {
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
		out.WriteString(strings.TrimRight(strings.Join(cells, columnGap), " ") + "\n")
	}
	return out.String()
}

// wrap breaks text between words to fit width, and starts each later line with margin spaces.
func wrap(text string, margin, width int) string {
	var out strings.Builder
	column := margin
	for i, word := range strings.Fields(text) {
		if i > 0 && column+1+displayWidth(word) > width {
			out.WriteString("\n" + strings.Repeat(" ", margin))
			column = margin
		} else if i > 0 {
			out.WriteByte(' ')
			column++
		}
		out.WriteString(word)
		column += displayWidth(word)
	}
	return out.String()
}
