// Package canvas has the pieces of text that is drawn for a person: figures,
// bars, sparklines, colours, and lines that are rewritten in place.
package canvas

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

// Window is the size of the terminal behind w. It is zero for any other
// writer, and for a terminal that cannot move its cursor.
func Window(w io.Writer) (columns, rows int) {
	if file, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		columns, rows, _ = term.GetSize(int(file.Fd()))
	}
	return columns, rows
}

// OneLine makes outside text safe to draw: each run of space becomes one blank,
// and whatever else a terminal would act on is escaped.
func OneLine(text string) string { return Printable(strings.Join(strings.Fields(text), " ")) }

// Width is the columns that text takes, whatever its colours.
func Width(text string) int { return ansi.StringWidth(text) }

// Cut shortens text to at most width columns, and marks the cut.
func Cut(text string, width int) string { return ansi.Truncate(text, max(width, 0), "…") }

// Left cuts or pads text to exactly width columns.
func Left(text string, width int) string {
	text = Cut(text, width)
	return text + strings.Repeat(" ", max(0, width-Width(text)))
}

// Right pads text on its left to at least width columns.
func Right(text string, width int) string {
	return strings.Repeat(" ", max(0, width-Width(text))) + text
}

// Wrap breaks text into lines of at most width columns, and cuts it at the last of most lines.
func Wrap(text string, width, most int) []string {
	var lines []string
	for line := range strings.SplitSeq(ansi.Wrap(text, max(width, 2), ""), "\n") {
		lines = append(lines, Cut(line, width))
	}
	if len(lines) > most {
		lines[most-1] = Cut(lines[most-1]+" "+lines[most]+"…", width)
		lines = lines[:most]
	}
	return lines
}

// Number groups the digits of n.
func Number(n int64) string { return humanize.Comma(n) }

// Count is n with its noun, as in "1 row" or "1,200 rows".
func Count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Span gives a duration by its two largest units.
func Span(d time.Duration) string {
	switch seconds := int64(d / time.Second); {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", seconds)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", seconds/60, seconds%60)
	default:
		return fmt.Sprintf("%dh%02dm", seconds/3600, seconds/60%60)
	}
}

// MovesCursor reports whether a terminal would act on r rather than show it.
func MovesCursor(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Printable escapes the characters of outside text that a terminal would act on.
func Printable(text string) string {
	return EscapeControls(text, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

// EscapeControls replaces each character that a terminal would act on.
func EscapeControls(text string, escape func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if MovesCursor(r) {
			out.WriteString(escape(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
