package singer

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
)

const (
	// keptBytes is how much of a line is looked at, and shownRunes how much is logged.
	keptBytes  = 64 << 10
	shownRunes = 2000
	lastLines  = 10
)

// lineWriter hands on the start of each line that is written to it.
type lineWriter struct {
	each func(line string)
	line []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		w.line = append(w.line, part[:min(len(part), keptBytes-len(w.line))]...)
		if part[len(part)-1] == '\n' {
			w.finish()
		}
	}
	return len(data), nil
}

// finish ends the line.
func (w *lineWriter) finish() {
	if len(bytes.TrimSpace(w.line)) > 0 {
		w.each(string(w.line))
	}
	w.line = w.line[:0]
}

// stderrLog logs a program's stderr without its secrets, and keeps the last lines.
type stderrLog struct {
	lineWriter
	last []string
}

func newStderrLog(p *program) *stderrLog {
	s := new(stderrLog)
	s.each = func(line string) {
		line = strings.TrimSpace(strings.Map(printable, fmt.Sprintf("%.*s", shownRunes, p.secrets.Replace(line))))
		p.log.Info(p.name + ": " + line)
		s.last = append(s.last[max(0, len(s.last)+1-lastLines):], line)
	}
	return s
}

func printable(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}
