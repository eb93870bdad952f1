package dialect

import (
	"slices"
	"strings"
	"unicode/utf8"

	"go.starlark.net/syntax"
)

// text is a source with plain newlines, and the means to turn offsets into positions.
type text struct {
	name       string
	firstLine  int
	content    string
	lineStarts []int
	// The last answer of position, which keeps a long line from being counted again for each token.
	lastOffset, lastColumn int
}

func newText(source Source) *text {
	content := strings.ReplaceAll(strings.ReplaceAll(source.Text, "\r\n", "\n"), "\r", "\n")
	t := &text{name: source.Name, firstLine: max(source.FirstLine, 1), content: content, lineStarts: []int{0}, lastColumn: 1}
	for i := range len(content) {
		if content[i] == '\n' {
			t.lineStarts = append(t.lineStarts, i+1)
		}
	}
	return t
}

// lineIndex counts the newlines before offset.
func (t *text) lineIndex(offset int) int {
	next, _ := slices.BinarySearch(t.lineStarts, offset+1)
	return next - 1
}

func (t *text) position(offset int) syntax.Position {
	line := t.lineIndex(offset)
	if line != t.lineIndex(t.lastOffset) {
		t.lastOffset, t.lastColumn = t.lineStarts[line], 1
	}
	if offset >= t.lastOffset {
		t.lastColumn += utf8.RuneCountInString(t.content[t.lastOffset:offset])
	} else {
		t.lastColumn -= utf8.RuneCountInString(t.content[offset:t.lastOffset])
	}
	t.lastOffset = offset
	return syntax.MakePosition(&t.name, int32(t.firstLine+line), int32(t.lastColumn))
}

// offset is the inverse of position.
func (t *text) offset(pos syntax.Position) int {
	offset := t.lineStarts[int(pos.Line)-t.firstLine]
	for range pos.Col - 1 {
		_, size := utf8.DecodeRuneInString(t.content[offset:])
		offset += size
	}
	return offset
}
