package masking

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"tap/runtime/graph"
	"tap/runtime/node/js"
	"tap/runtime/node/py"
)

// script is the code of a step. The zero script names nothing.
type script struct {
	// text is in lower case, since code may compare names so.
	text          string
	computesNames bool
}

func scriptOf(step graph.Step) script {
	var s script
	add := func(text string, computesNames func(string) bool) {
		s.text += strings.ToLower(text) + "\n"
		s.computesNames = s.computesNames || computesNames(text)
	}
	switch {
	case step.JS != nil:
		add(step.JS.Code, js.ComputesNames)
	case step.RowFilter != nil:
		add(step.RowFilter.Condition, js.ComputesNames)
	case step.Py != nil:
		add(step.Py.Source, py.ComputesNames)
	case step.AddFields != nil:
		for _, added := range step.AddFields.Fields {
			add(added.Expression, js.ComputesNames)
		}
	}
	return s
}

// mayName reports whether the name is a whole word of the code, or could be worked out by it.
func (s script) mayName(name string) bool {
	if s.computesNames {
		return true
	}
	name = strings.ToLower(name)
	for from := 0; from < len(s.text); from++ {
		offset := strings.Index(s.text[from:], name)
		if offset < 0 {
			return false
		}
		from += offset
		before, _ := utf8.DecodeLastRuneInString(s.text[:from])
		after, _ := utf8.DecodeRuneInString(s.text[from+len(name):])
		if !isInWord(before) && !isInWord(after) {
			return true
		}
	}
	return false
}

func isInWord(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
