package dialect

import (
	"maps"
	"slices"
	"strings"

	"go.starlark.net/syntax"
)

// Line is a line of an excerpt, and the number that it has in the user's text.
type Line struct {
	Text   string
	Number int
}

// Changes are the edits that make a function stand on its own.
type Changes struct {
	// Name is given to the function. A lambda is assigned to it.
	Name string
	// Names replaces the identifiers at some positions.
	Names map[syntax.Position]string
	// Defaults replaces the default values of the parameters at some positions.
	Defaults map[syntax.Position]string
}

// edit replaces the text up to end. Edits are kept by the offset where they start.
type edit struct {
	end  int
	text string
}

// Function is the user's text of the def or lambda at pos, as a top-level
// statement without the comments between its statements. It is nil for a
// lambda inside an f-string.
func (f *File) Function(pos syntax.Position, changes Changes) []Line {
	index, tokens := f.tokensFrom(pos)
	if tokens == nil {
		return nil
	}
	edits := f.edits(changes)
	if tokens[0].is("lambda") {
		return f.excerpt(changes.Name+" = ", tokens[:expressionEnd(tokens)], edits)
	}
	edits[tokens[1].at] = edit{tokens[1].end(), changes.Name}
	lines := f.excerpt("", tokens, edits)
	for _, s := range f.statements[index+1:] {
		depth := s.depth - f.statements[index].depth
		if depth <= 0 {
			break
		}
		lines = append(lines, f.excerpt(strings.Repeat("    ", depth), s.tokens, edits)...)
	}
	return lines
}

// tokensFrom finds the statement with a token at pos, and gives its tokens from that one on.
func (f *File) tokensFrom(pos syntax.Position) (index int, tokens []token) {
	offset := f.text.offset(pos)
	for index, s := range f.statements {
		if i, found := slices.BinarySearchFunc(s.tokens, offset, func(t token, offset int) int { return t.at - offset }); found {
			return index, s.tokens[i:]
		}
	}
	return 0, nil
}

func (f *File) edits(changes Changes) map[int]edit {
	edits := map[int]edit{}
	for pos, name := range changes.Names {
		old, _ := nextToken(f.text.content, f.text.offset(pos))
		edits[old.at] = edit{old.end(), name}
	}
	for pos, value := range changes.Defaults {
		_, tokens := f.tokensFrom(pos)
		old := tokens[2:] // after the name and "="
		edits[old[0].at] = edit{old[expressionEnd(old)-1].end(), value}
	}
	return edits
}

// expressionEnd counts the tokens of the expression that starts tokens.
func expressionEnd(tokens []token) int {
	parameterLists := 0 // of lambdas, where a comma or a colon ends nothing
	return indexOutside(tokens, func(t token) bool {
		switch {
		case t.is("lambda"):
			parameterLists++
		case t.is(":") && parameterLists > 0:
			parameterLists--
		case parameterLists == 0:
			return t.is(",", ":", ";", "for")
		}
		return false
	})
}

// excerpt is the text that tokens span, with edits made.
func (f *File) excerpt(prefix string, tokens []token, edits map[int]edit) []Line {
	if len(tokens) == 0 {
		return nil
	}
	at, end := tokens[0].at, tokens[len(tokens)-1].end()
	var text strings.Builder
	for _, start := range slices.Sorted(maps.Keys(edits)) {
		if at <= start && start < end {
			text.WriteString(f.text.content[at:start] + edits[start].text)
			at = edits[start].end
		}
	}
	text.WriteString(f.text.content[at:end])
	whole := prefix + text.String()
	if tokens[0].is("lambda") && strings.Contains(whole, "\n") {
		whole = prefix + "(" + text.String() + ")" // it may have relied on brackets around it
	}
	var lines []Line
	for i, line := range strings.Split(whole, "\n") {
		lines = append(lines, Line{line, f.text.firstLine + f.text.lineIndex(tokens[0].at) + i})
	}
	return lines
}
