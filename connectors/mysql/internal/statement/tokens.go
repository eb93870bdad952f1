package statement

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/mysql"
)

// token is a word, a quoted name, a string or one mark of punctuation.
type token struct {
	// text is without quotes, and raw is as written.
	text, raw string
	// spaced says that white space or a comment comes before it.
	spaced bool
}

// tokens is what remains of a statement.
type tokens []token

// tokenize drops comments, but keeps what the versioned ones hold: the server
// logs as such only those that it ran.
func tokenize(text string, dialect Dialect) tokens {
	var all tokens
	spaced, versioned := false, false
	for text != "" {
		size := 1
		switch {
		case strings.HasPrefix(text, "/*!"), dialect.MariaDB && strings.HasPrefix(text, "/*M!"):
			size = len(text) - len(strings.TrimLeft(text[lengthThrough(text, "!"):], "0123456789"))
			versioned = true
		case versioned && strings.HasPrefix(text, "*/"):
			size, versioned = 2, false
		case strings.HasPrefix(text, "/*"):
			size = 2 + lengthThrough(text[2:], "*/")
		case text[0] == '#' || strings.HasPrefix(text, "--") && (len(text) == 2 || text[2] <= ' '):
			size = lengthThrough(text, "\n")
		case text[0] > ' ':
			next := firstToken(text, dialect.mode())
			next.spaced, spaced = spaced, false
			all = append(all, next)
			text = text[len(next.raw):]
			continue
		}
		text, spaced = text[size:], true
	}
	return all
}

func lengthThrough(text, end string) int {
	if i := strings.Index(text, end); i >= 0 {
		return i + len(end)
	}
	return len(text)
}

func firstToken(text string, mode mysql.SQLMode) token {
	quote := text[0]
	if quote != '`' && quote != '"' && quote != '\'' {
		size := strings.IndexFunc(text, func(r rune) bool {
			return r < 0x80 && r != '_' && r != '$' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
		})
		if size < 0 {
			size = len(text)
		}
		return token{text: text[:max(size, 1)], raw: text[:max(size, 1)]}
	}
	escapes := !mode.HasNoBackslashEscapesMode() && (quote == '\'' || quote == '"' && !mode.HasANSIQuotesMode())
	for i := 1; i < len(text); i++ {
		if text[i] == '\\' && escapes || text[i] == quote && i+1 < len(text) && text[i+1] == quote {
			i++
		} else if text[i] == quote {
			return token{text: strings.ReplaceAll(text[1:i], text[:1]+text[:1], text[:1]), raw: text[:i+1]}
		}
	}
	return token{text: text, raw: text}
}

// at reports whether the next token is one of the unquoted words.
func (t tokens) at(words ...string) bool {
	return len(t) > 0 && slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(t[0].raw, word) })
}

// take consumes a phrase, if all of it comes next.
func (t *tokens) take(phrase ...string) bool {
	for i, word := range phrase {
		if !(*t)[i:].at(word) {
			return false
		}
	}
	*t = (*t)[len(phrase):]
	return true
}

// skipPast consumes everything through a word, if there is one.
func (t *tokens) skipPast(word string) bool {
	for rest := *t; len(rest) > 0; rest = rest[1:] {
		if rest.take(word) {
			*t = rest
			return true
		}
	}
	return false
}

func (t *tokens) word() string {
	if len(*t) == 0 {
		return ""
	}
	word := (*t)[0].text
	*t = (*t)[1:]
	return word
}

// name consumes a table's name, which is in database unless it says otherwise.
func (t *tokens) name(database string) Name {
	first := t.word()
	if t.take(".") {
		return Name{first, t.word()}
	}
	return Name{database, first}
}

// skipWait consumes MariaDB's limit on the wait for a table's lock.
func (t *tokens) skipWait() {
	if t.take("WAIT") {
		t.word()
	}
	t.take("NOWAIT")
}

// clauses splits at the commas outside brackets.
func (t tokens) clauses() []tokens {
	var clauses []tokens
	depth, start := 0, 0
	for i, next := range t {
		switch {
		case next.raw == "(":
			depth++
		case next.raw == ")":
			depth--
		case next.raw == "," && depth == 0:
			clauses = append(clauses, t[start:i])
			start = i + 1
		}
	}
	return append(clauses, t[start:])
}

func (t tokens) String() string {
	var text strings.Builder
	for i, next := range t {
		if next.spaced && i > 0 {
			text.WriteByte(' ')
		}
		text.WriteString(next.raw)
	}
	return text.String()
}
