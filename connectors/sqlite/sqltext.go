package sqlite

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func quoteAll(names []string) string { return sqltarget.List(names, ", ", quote) }

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func placeholders(n int) string { return strings.TrimSuffix(strings.Repeat("?,", n), ",") }

// selectList reads columns of the table aliased t exactly as they are stored.
// The plus hides the declared type, by which the driver would parse dates.
func selectList(names []string) string {
	return sqltarget.List(names, ", ", func(name string) string { return "+t." + quote(name) })
}

// wantedList is selectList for a table's columns, with NULL for those that it omits.
func wantedList(table connectors.Table) string {
	return sqltarget.List(table.Columns, ", ", func(column connectors.Column) string {
		if table.Omits(column.Name) {
			return "NULL"
		}
		return selectList([]string{column.Name})
	})
}

// sameName compares as SQLite does, which folds only ASCII letters.
func sameName(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if lower := a[i] | 0x20; a[i] != b[i] && (lower != b[i]|0x20 || lower < 'a' || lower > 'z') {
			return false
		}
	}
	return true
}

// token is a word, a quoted name or text, or one other character of SQL.
type token struct {
	text       string
	start, end int
}

var tokenPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)--[^\n]*|/\*.*?(?:\*/|$)|(?:'[^']*')+|(?:"[^"]*")+|(?:\x60[^\x60]*\x60)+|\[[^\]]*\]|[\w$[:^ascii:]]+|\S`)
})

// tokenize leaves out comments.
func tokenize(sql string) []token {
	var tokens []token
	for _, span := range tokenPattern().FindAllStringIndex(sql, -1) {
		if text := sql[span[0]:span[1]]; !strings.HasPrefix(text, "--") && !strings.HasPrefix(text, "/*") {
			tokens = append(tokens, token{text, span[0], span[1]})
		}
	}
	return tokens
}

// is reports whether t is one of the keywords or marks.
func (t token) is(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return sameName(word, t.text) })
}

// name is t without its quotes.
func (t token) name() string {
	switch mark := t.text[:1]; {
	case len(t.text) < 2 || !strings.Contains("'\"`[", mark):
		return t.text
	case mark == "[":
		return t.text[1 : len(t.text)-1]
	default:
		return strings.ReplaceAll(t.text[1:len(t.text)-1], mark+mark, mark)
	}
}

func findToken(tokens []token, words ...string) int {
	return slices.IndexFunc(tokens, func(t token) bool { return t.is(words...) })
}

// span is the part of sql from the first token to the last.
func span(sql string, tokens []token) string { return sql[tokens[0].start:tokens[len(tokens)-1].end] }

// splitList cuts the first list in parentheses at its commas.
func splitList(tokens []token) (items [][]token, rest []token) {
	depth, start := 0, 0
	for i, t := range tokens {
		switch {
		case t.is("("):
			depth++
			if depth == 1 {
				start = i + 1
			}
		case depth == 1 && t.is(",", ")"):
			items = append(items, tokens[start:i])
			start = i + 1
			if t.is(")") {
				return items, tokens[start:]
			}
		case t.is(")"):
			depth--
		}
	}
	return items, nil
}
