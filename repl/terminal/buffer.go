package terminal

import (
	"strings"
	"unicode"
	"unicode/utf8"

	prompt "github.com/c-bata/go-prompt"
	"github.com/charmbracelet/x/ansi"
)

// buffer is the text being edited. It moves by what a reader sees as one
// character, and across lines, where go-prompt's moves by rune within a line.
type buffer struct{ *prompt.Buffer }

func newBuffer(before, after string) buffer {
	b := buffer{prompt.NewBuffer()}
	b.InsertText(after, false, false)
	b.insert(before)
	return b
}

func (b buffer) before() string { return b.Document().TextBeforeCursor() }
func (b buffer) after() string  { return b.Document().TextAfterCursor() }

func (b buffer) insert(text string) { b.InsertText(text, false, true) }

// replace puts text in place of typed, which ends at the cursor.
func (b buffer) replace(typed, text string) {
	b.DeleteBeforeCursor(utf8.RuneCountInString(typed))
	b.insert(text)
}

// reach measures a stretch of text from the cursor, in bytes. Backwards is negative.
type reach func(before, after string) int

func (b *buffer) move(by reach) {
	before, after := b.before(), b.after()
	text, cursor := before+after, len(before)+by(before, after)
	*b = newBuffer(text[:cursor], text[cursor:])
}

func (b *buffer) cut(by reach) string {
	before, after := b.before(), b.after()
	n := by(before, after)
	text, start, end := before+after, len(before)+min(n, 0), len(before)+max(n, 0)
	*b = newBuffer(text[:start], text[end:])
	return text[start:end]
}

func firstCharacter(text string) (character string, width int) {
	return ansi.FirstGraphemeCluster(text, ansi.GraphemeWidth)
}

func lastLine(text string) string { return text[strings.LastIndexByte(text, '\n')+1:] }

func nextCharacter(_, after string) int {
	character, _ := firstCharacter(after)
	return len(character)
}

func previousCharacter(before, _ string) int {
	line := lastLine(before)
	if line == "" {
		return -min(1, len(before))
	}
	for nextCharacter("", line) < len(line) {
		line = line[nextCharacter("", line):]
	}
	return -len(line)
}

// previousStop is a level of indentation in the margin, and elsewhere a character.
func previousStop(before, after string) int {
	if line := lastLine(before); line != "" && strings.Trim(line, " ") == "" {
		return -((len(line)-1)%len(indent) + 1)
	}
	return previousCharacter(before, after)
}

func lineStart(before, _ string) int { return -len(lastLine(before)) }

func lineEnd(_, after string) int {
	line, _, _ := strings.Cut(after, "\n")
	return len(line)
}

// restOfLine is the line's end itself when nothing else is left.
func restOfLine(before, after string) int { return max(lineEnd(before, after), min(1, len(after))) }

func inWord(r rune) bool  { return r == '_' || unicode.In(r, unicode.L, unicode.N, unicode.M) }
func outside(r rune) bool { return !inWord(r) }

func previousWord(before, _ string) int {
	return len(strings.TrimRightFunc(strings.TrimRightFunc(before, outside), inWord)) - len(before)
}

func nextWord(_, after string) int {
	return len(after) - len(strings.TrimLeftFunc(strings.TrimLeftFunc(after, outside), inWord))
}

func previousSpace(before, _ string) int {
	return strings.LastIndexAny(strings.TrimRight(before, " \t\n"), " \t\n") + 1 - len(before)
}

// lineAbove and lineBelow keep the column. Each needs such a line.
func lineAbove(before, _ string) int {
	line := lastLine(before)
	above := lastLine(before[:len(before)-len(line)-1])
	return len(ansi.Truncate(above, ansi.StringWidth(line), "")) - len(above) - 1 - len(line)
}

func lineBelow(before, after string) int {
	start := lineEnd(before, after) + 1
	below, _, _ := strings.Cut(after[start:], "\n")
	return start + len(ansi.Truncate(below, ansi.StringWidth(lastLine(before)), ""))
}
