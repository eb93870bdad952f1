// Package dialect reads Starlark together with the Python habits of TapFlow
// scripts: pasted prompts and indentation, chains continued by a leading dot,
// f-strings, imports, "is None" and del.
//
// [Parse] splits the text into statements of tokens, rewrites the tokens that
// Starlark lacks, and hands the result to Starlark's parser. Every position in
// the tree and in an error is then the user's own line and column.
package dialect

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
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

// maxTreeDepth bounds chains such as a.b.c or a+b+c, which later passes recurse over.
const maxTreeDepth = 10_000

// output is plain Starlark with each token on its user's line, and a map back to the user's columns.
type output struct {
	text         *text
	starlark     []byte
	line, column int32
	marks        []mark
}

// mark ties the start of a token in the output to its place in the user's text.
type mark struct {
	line, column int32
	original     syntax.Position
}

func newOutput(text *text) *output {
	return &output{text: text, line: int32(text.firstLine), column: 1}
}

func (o *output) writeStatement(depth int, tokens []token) {
	for i, t := range tokens {
		original := o.text.position(t.at)
		lineBreak, gap := " \\\n", " "
		if i == 0 {
			lineBreak, gap = "\n", strings.Repeat(" ", depth)
		}
		for ; o.line < original.Line; o.line++ {
			o.starlark, o.column = append(o.starlark, lineBreak...), 1
		}
		o.write(gap)
		o.marks = append(o.marks, mark{o.line, o.column, original})
		o.write(t.text)
	}
}

func (o *output) write(text string) {
	o.starlark = append(o.starlark, text...)
	o.column += int32(utf8.RuneCountInString(text))
}

// original is the user's position for the token at or before pos.
func (o *output) original(pos syntax.Position) syntax.Position {
	i, found := slices.BinarySearchFunc(o.marks, pos, func(m mark, pos syntax.Position) int {
		return cmp.Or(cmp.Compare(m.line, pos.Line), cmp.Compare(m.column, pos.Col))
	})
	if !found {
		i = max(i-1, 0)
	}
	return o.marks[i].original
}

func (o *output) parse() (*syntax.File, error) {
	options := &syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true, LoadBindsGlobally: true, Recursion: true}
	portion := syntax.FilePortion{Content: append(o.starlark, '\n'), FirstLine: int32(o.text.firstLine), FirstCol: 1}
	tree, err := options.Parse(o.text.name, portion, 0)
	if failure, ok := errors.AsType[syntax.Error](err); ok {
		// The parser reports a token that it did not want at that token's end,
		// except in place of an expression.
		if strings.HasPrefix(failure.Msg, "got ") && !strings.HasSuffix(failure.Msg, "primary expression") {
			failure.Pos.Col--
		}
		pos := o.original(failure.Pos)
		return nil, syntax.Error{Pos: pos, Msg: "syntax error: " + failure.Msg + "\n  " + o.text.advise(pos, failure.Msg)}
	}
	if err != nil {
		return nil, err
	}
	return tree, o.restore(reflect.ValueOf(tree.Stmts), 0, o.text.position(0))
}

// restore gives every position under v its user's column. near is a position
// from the nodes around v, for an error.
func (o *output) restore(v reflect.Value, depth int, near syntax.Position) error {
	var parts []reflect.Value
	switch v.Kind() {
	case reflect.Interface:
		return o.restore(v.Elem(), depth, near)
	case reflect.Slice:
		for _, element := range v.Seq2() {
			parts = append(parts, element)
		}
	case reflect.Pointer:
		if v.IsNil() || !v.Type().Implements(reflect.TypeFor[syntax.Node]()) {
			return nil
		}
		depth++
		if depth > maxTreeDepth {
			return syntax.Error{Pos: near, Msg: fmt.Sprintf("an expression has more than %d parts in a row; split it", maxTreeDepth)}
		}
		for i := range v.Elem().NumField() {
			field := v.Elem().Field(i)
			if field.Type() != reflect.TypeFor[syntax.Position]() {
				parts = append(parts, field)
			} else if pos, _ := reflect.TypeAssert[*syntax.Position](field.Addr()); pos.IsValid() {
				*pos = o.original(*pos)
				near = *pos
			}
		}
	default:
	}
	for _, part := range parts {
		if err := o.restore(part, depth, near); err != nil {
			return err
		}
	}
	return nil
}
