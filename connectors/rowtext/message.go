package rowtext

import (
	"fmt"
	"io"
	"strings"
)

// Tell prints an error or a like message, which may quote data. In a window,
// a long line is broken between words, and goes on further in than any remedy.
func Tell(w io.Writer, message string) {
	const margin = 4
	lines := strings.Split(PrintableLines(message), "\n")
	if width := WindowWidth(w); width > 0 {
		for i, line := range lines {
			lines[i] = fill(strings.Split(line, " "), 0, margin, width)
		}
	}
	fmt.Fprintln(w, strings.Join(lines, "\n"))
}

// Warn prints warnings as [Tell] does, and like ones once.
func Warn(w io.Writer, warnings []string) {
	for _, warning := range foldAlike(warnings) {
		Tell(w, "warning: "+warning)
	}
}
