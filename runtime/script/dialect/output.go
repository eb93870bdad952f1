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
