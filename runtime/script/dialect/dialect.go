// Package dialect reads Starlark together with the Python habits of TapFlow
// scripts: pasted prompts and indentation, chains continued by a leading dot,
// f-strings, imports, "is None" and del.
//
// [Parse] splits the text into statements of tokens, rewrites the tokens that
// Starlark lacks, and hands the result to Starlark's parser. Every position in
// the tree and in an error is then the user's own line and column.
package dialect

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.starlark.net/syntax"
)

// MaxSize is the length in bytes of the longest script.
const MaxSize = 8 << 20

// The functions that rewritten text calls, which whoever runs it provides.
const (
	FormatFunc  = "__format__"  // (value, conversion, spec): one field of an f-string
	DeleteFunc  = "__delete__"  // (container, key)
	ImportFunc  = "__import__"  // (module)
	CommandFunc = "__command__" // (line): runs a shell command
	LastFunc    = "__last__"    // (): the value that a leading dot continues
)

// Source is a text and where it came from.
type Source struct {
	Name string
	// FirstLine is the number of the text's first line. Zero means 1.
	FirstLine int
	Text      string
	// IsCommand, if set, says whether a line that starts a statement is a shell command.
	IsCommand func(line string) bool
}

// File is a parsed source.
type File struct {
	Syntax *syntax.File

	text       *text
	statements []statement
}

// Parse reads a source. Its error is a [syntax.Error].
func Parse(source Source) (*File, error) {
	text := newText(source)
	if len(source.Text) > MaxSize {
		return nil, text.errorAt(0, "the script is longer than %d MB; split it, and join the parts with load()", MaxSize>>20)
	}
	scanned := scan(text, source.IsCommand)
	if scanned.err != nil {
		return nil, scanned.err
	}
	out := newOutput(text)
	for _, s := range scanned.statements {
		tokens, err := rewriter{text}.statement(s)
		if err != nil {
			return nil, err
		}
		out.writeStatement(s.depth, tokens)
	}
	tree, err := out.parse()
	if err != nil {
		return nil, err
	}
	return &File{Syntax: tree, text: text, statements: scanned.statements}, nil
}

// NeedsMore reports whether text, which is lines joined by newlines, stops in a
// bracket, a string, a block or after a backslash. A blank last line ends a block.
func NeedsMore(text string) bool {
	scanned := scan(newText(Source{Text: text}), nil)
	if scanned.unfinished || scanned.err != nil || len(scanned.statements) == 0 {
		return scanned.unfinished
	}
	lastLine := text[strings.LastIndexByte(text, '\n')+1:]
	return scanned.inBlock() && strings.TrimSpace(lastLine) != ""
}

// Continues reports whether nextLine belongs to the last statement of text.
func Continues(text, nextLine string) bool {
	text = strings.TrimSuffix(text, "\n")
	before := scan(newText(Source{Text: text}), nil)
	if before.unfinished || before.err != nil || len(before.statements) == 0 {
		return before.unfinished
	}
	after := scan(newText(Source{Text: text + "\n" + nextLine}), nil)
	last := after.statements[len(after.statements)-1]
	switch {
	case errors.As(after.err, new(indentError)):
		return true
	case len(after.statements) > len(before.statements):
		return last.depth > 0 || last.startsWith("else", "elif", "except", "finally")
	default:
		return before.inBlock() || len(last.tokens) > len(before.statements[len(before.statements)-1].tokens)
	}
}

func (t *text) errorAt(offset int, format string, args ...any) error {
	return syntax.Error{Pos: t.position(offset), Msg: fmt.Sprintf(format, args...)}
}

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
