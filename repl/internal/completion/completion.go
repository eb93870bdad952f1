// Package completion suggests what may stand at the cursor in a statement.
//
// It walks the lexemes before the cursor, and works out what each expression
// would give without running any: a chain's type from the declarations, and a
// flow's fields from its tables' columns and its steps. Where the walk ends
// decides what is offered. Nothing here waits for a server; see [Schemas].
package completion

import (
	"slices"
	"strings"
	"unicode"

	"tap/flowdsl"
	"tap/repl/terminal"
	"tap/runtime/home"
	"tap/runtime/script/dialect"
)

type suggestions = []terminal.Suggestion

// Request is one question to completion, and gathers what became of its look-ups.
type Request struct {
	Session *flowdsl.Session
	Home    *home.Home
	Schemas *Schemas
	// Verbs are offered at the start of a statement.
	Verbs []terminal.Suggestion

	topics  []flowdsl.Topic
	pending string
	failure error
}

// Code completes a statement of the language.
func (r *Request) Code(beforeCursor string) terminal.Completion {
	r.topics = flowdsl.Topics()
	lexemes := dialect.Lex(beforeCursor)
	var last dialect.Lexeme
	if n := len(lexemes) - 1; n >= 0 && lexemes[n].End() == len(beforeCursor) && lexemes[n].Class != dialect.Symbol && lexemes[n].Class != dialect.Break {
		last, lexemes = lexemes[n], lexemes[:n]
	}
	w := r.walk(lexemes)
	var found terminal.Completion
	switch {
	case last.Class == dialect.Comment:
		return found
	case last.Open:
		found = w.inString(last)
	case last.Class == dialect.Number || last.Class == dialect.String:
	case w.top().dotted:
		found = r.Offer(last.Text, w.members(w.top().value))
	case !w.top().filled && (last.Text != "" || w.top().bracket != ""):
		found = r.Offer(last.Text, w.operands(last.Text))
	}
	if site, inCall := w.site(); inCall && found.Hint == "" {
		found.Hint = site.hint()
	}
	return found
}

// Offer keeps the candidates that start with typed, in any letter case and
// whatever their quotes, or if there is none those that have it after a dot or an underscore.
func (r *Request) Offer(typed string, candidates []terminal.Suggestion) terminal.Completion {
	found := terminal.Completion{Typed: typed, Suggestions: matching(typed, candidates), Pending: r.pending != ""}
	switch {
	case len(found.Suggestions) == 1 && found.Suggestions[0].Text == typed:
		found.Suggestions = nil
	case r.pending != "":
		found.Hint = "asking " + r.pending + "…"
	case r.failure != nil:
		found.Hint, _, _ = strings.Cut(r.failure.Error(), "\n")
	}
	return found
}

func matching(typed string, candidates suggestions) suggestions {
	plain := func(text string) string { return strings.ToLower(strings.TrimLeft(text, "\"'`")) }
	var exact, starting, inner suggestions
	seen, want := map[string]bool{}, plain(typed)
	dot := strings.LastIndexByte(want, '.') + 1
	parent, word := want[:dot], want[dot:]
	for _, c := range candidates {
		text := plain(c.Text)
		switch rest, alike := strings.CutPrefix(text, parent); {
		case seen[c.Text]:
		case c.Text == typed:
			exact = append(exact, c)
		case strings.HasPrefix(text, want):
			starting = append(starting, c)
		case alike && len(word) > 1 && (strings.Contains(rest, "."+word) || strings.Contains(rest, "_"+word)):
			inner = append(inner, c)
		}
		seen[c.Text] = true
	}
	if exact == nil && starting == nil {
		return inner
	}
	return slices.Concat(exact, starting)
}

// Named makes suggestions that have no help.
func Named(names ...string) []terminal.Suggestion {
	found := make(suggestions, len(names))
	for i, name := range names {
		found[i].Text = name
	}
	return found
}

// Spelled rewrites each suggestion's text, and drops those that spell leaves empty.
func Spelled(candidates []terminal.Suggestion, spell func(string) string) (found []terminal.Suggestion) {
	for _, c := range candidates {
		c.Text = spell(c.Text)
		if c.Text != "" {
			found = append(found, c)
		}
	}
	return found
}

func inName(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// asName gives text if the language can read it as a name, and otherwise nothing.
func asName(text string) string {
	if lexemes := dialect.Lex(text); len(lexemes) == 1 && lexemes[0].Class == dialect.Name && lexemes[0].Text == text {
		return text
	}
	return ""
}
