// Package sqlschema carries what a table declares from one SQL database to another. It reads the
// definitions that servers print, decides what means the same at a target, and names and spells that. It runs no SQL itself.
package sqlschema

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Dialect is a [connectors.TableSchema.Dialect].
type Dialect string

// The dialects.
const (
	MySQL    Dialect = "MySQL"
	MariaDB  Dialect = "MariaDB"
	Postgres Dialect = "PostgreSQL"
	SQLite   Dialect = "SQLite"
)

// IsMySQL is true of MariaDB too.
func (d Dialect) IsMySQL() bool { return d == MySQL || d == MariaDB }

func (d Dialect) quoteName(name string) string {
	mark := `"`
	if d.IsMySQL() {
		mark = "`"
	}
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}

// quoteText relies on the settings of the connectors' sessions: backslashes escape only in MySQL.
func (d Dialect) quoteText(text string) string {
	if d.IsMySQL() {
		text = strings.ReplaceAll(text, `\`, `\\`)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}

func (d Dialect) quoteBytes(data string) string {
	if d == Postgres {
		return `'\x` + hex.EncodeToString([]byte(data)) + "'"
	}
	return "X'" + hex.EncodeToString([]byte(data)) + "'"
}

type tokenKind uint8

const (
	symbolToken tokenKind = iota
	wordToken
	nameToken // in quotes
	textToken
	numberToken
)

type token struct {
	kind tokenKind
	// value is without quotes and escapes.
	value      string
	start, end int
}

func (t token) is(words ...string) bool {
	return t.kind <= wordToken && slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, t.value) })
}

func (t token) isName() bool { return t.kind == wordToken || t.kind == nameToken }

const commonTokens = `(?:"[^"]*")+|(?:\x60[^\x60]*\x60)+|0x[0-9A-Fa-f]+|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[\w$[:^ascii:]]+|`

// MySQL's pattern passes over only the ends of a comment for certain versions, whose content counts.
var tokenPatterns = sync.OnceValue(func() map[Dialect]*regexp.Regexp {
	mysql := regexp.MustCompile(`(?s)/\*M?!\d*|\*/|/\*.*?\*/|(?:'(?:[^'\\]|\\.)*')+|` + commonTokens + `<=>|[<>!]=|<>|\S`)
	return map[Dialect]*regexp.Regexp{
		MySQL: mysql, MariaDB: mysql,
		Postgres: regexp.MustCompile(`(?s)(?:'[^']*')+|` + commonTokens + `::|[-+*/<>=~!@#%^&|?]+|\S`),
		SQLite:   regexp.MustCompile(`(?s)--[^\n]*|/\*.*?(?:\*/|$)|(?:'[^']*')+|\[[^\]]*\]|` + commonTokens + `[<>!=]=|<>|\S`),
	}
})

var unescapeMySQL = strings.NewReplacer(`''`, `'`, `\'`, `'`, `\"`, `"`, `\\`, `\`, `\0`, "\x00", `\n`, "\n", `\r`, "\r", `\t`, "\t", `\b`, "\b", `\Z`, "\x1a")

// cursor is what is left to read of some SQL.
type cursor struct {
	dialect Dialect
	sql     string
	tokens  []token
}

func (d Dialect) read(sql string) *cursor {
	c := &cursor{dialect: d, sql: sql}
	for _, span := range tokenPatterns()[d].FindAllStringIndex(sql, -1) {
		text := sql[span[0]:span[1]]
		if d == Postgres || !strings.HasPrefix(text, "--") && !strings.HasPrefix(text, "/*") && text != "*/" {
			kind, value := d.decode(text)
			c.tokens = append(c.tokens, token{kind, value, span[0], span[1]})
		}
	}
	return c
}

func (d Dialect) decode(text string) (tokenKind, string) {
	first, isLong := text[0], len(text) > 1
	switch {
	case first == '\'' && isLong && d.IsMySQL():
		return textToken, unescapeMySQL.Replace(text[1 : len(text)-1])
	case first == '\'' && isLong:
		return textToken, strings.ReplaceAll(text[1:len(text)-1], "''", "'")
	case (first == '"' || first == '`') && isLong:
		return nameToken, strings.ReplaceAll(text[1:len(text)-1], text[:1]+text[:1], text[:1])
	case first == '[' && isLong:
		return nameToken, text[1 : len(text)-1]
	case first >= '0' && first <= '9' || first == '.' && isLong:
		return numberToken, text
	case first == '_' || first >= 0x80 || first|0x20 >= 'a' && first|0x20 <= 'z':
		return wordToken, text
	default:
		return symbolToken, text
	}
}

func (c *cursor) done() bool { return len(c.tokens) == 0 }

// peek gives the zero token past the end.
func (c *cursor) peek(ahead int) token {
	if ahead < len(c.tokens) {
		return c.tokens[ahead]
	}
	return token{}
}

func (c *cursor) next() token {
	t := c.peek(0)
	c.tokens = c.tokens[min(1, len(c.tokens)):]
	return t
}

func (c *cursor) at(words ...string) bool { return c.peek(0).is(words...) }

// take consumes all of some keywords and symbols, or none.
func (c *cursor) take(words ...string) bool {
	for i, word := range words {
		if !c.peek(i).is(word) {
			return false
		}
	}
	c.tokens = c.tokens[len(words):]
	return true
}

// cut consumes the first tokens, and gives them.
func (c *cursor) cut(count int) *cursor {
	first := &cursor{c.dialect, c.sql, c.tokens[:count]}
	c.tokens = c.tokens[count:]
	return first
}

// until consumes what comes before the first of some words that is outside any brackets, and gives it.
func (c *cursor) until(words ...string) *cursor {
	depth := 0
	for i, t := range c.tokens {
		switch {
		case depth == 0 && t.is(words...):
			return c.cut(i)
		case t.is("(", "["):
			depth++
		case t.is(")", "]"):
			depth--
		}
	}
	return c.cut(len(c.tokens))
}

// group consumes a pair of brackets, if one comes next, and gives what is inside.
func (c *cursor) group() *cursor {
	if !c.take("(") {
		return c.cut(0)
	}
	inside := c.until(")")
	c.next()
	return inside
}

// list consumes a group, and cuts it at its commas.
func (c *cursor) list() (items []*cursor) {
	for inside := c.group(); !inside.done(); inside.next() {
		items = append(items, inside.until(","))
	}
	return items
}

func (c *cursor) names() (names []string) {
	for _, item := range c.list() {
		names = append(names, item.next().value)
	}
	return names
}

// text is the SQL of the tokens, with none of the comments among them.
func (c *cursor) text() string {
	return c.respell(func(i int) string { return c.sql[c.tokens[i].start:c.tokens[i].end] })
}

func (c *cursor) respell(spell func(i int) string) string {
	var text strings.Builder
	for i, t := range c.tokens {
		if i > 0 && t.start > c.tokens[i-1].end {
			text.WriteByte(' ')
		}
		text.WriteString(spell(i))
	}
	return text.String()
}

// Calls lists, in lower case, the words of some SQL that come before an opening bracket.
func (d Dialect) Calls(sql string) (words []string) {
	c := d.read(sql)
	for i, t := range c.tokens {
		if t.kind == wordToken && c.peek(i+1).is("(") && !t.is("AND", "OR", "NOT", "IN", "IS", "BETWEEN", "CAST", "CASE", "WHEN", "THEN", "ELSE") {
			words = append(words, strings.ToLower(t.value))
		}
	}
	return words
}
