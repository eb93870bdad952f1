package history

import (
	"slices"
	"strings"
	"unicode"

	"tap/runtime/script/dialect"
)

// leastPIN is the fewest digits of a number that may be a password.
const leastPIN = 4

// scope is the statement, or a bracket that is open in it.
type scope struct {
	// callee is the name before a round bracket.
	callee string
	// usual is the risk of an item that has no label, and current that of the one being read.
	usual, current risk
	// options marks the dict of a data source's options, and inOptions any scope within its call.
	options, inOptions bool
	position           int
}

type classifier struct {
	statement
	names   Names
	options map[string]bool
	lexemes []dialect.Lexeme
	scopes  []scope
	// bound are the names that the statement uses outside of secret places.
	bound map[string]bool
}

func classify(text string, form Form, names Names, options map[string]bool) statement {
	c := &classifier{statement: statement{text: text}, names: names, options: options, scopes: []scope{{}}, bound: map[string]bool{}}
	if form == Command {
		c.scopes[0] = scope{usual: harmless, current: harmless}
	}
	var comments []part
	for _, l := range dialect.Lex(text) {
		if l.Class == dialect.Comment {
			comments = append(comments, part{l, secretName().MatchString(l.Text) || secretText().MatchString(l.Text)})
		} else {
			c.lexemes = append(c.lexemes, l)
		}
	}
	for i := range c.lexemes {
		c.read(i)
	}
	besideSecret := slices.ContainsFunc(c.parts, func(p part) bool { return p.secret })
	for _, comment := range comments {
		c.parts = append(c.parts, part{comment.Lexeme, comment.secret || besideSecret})
	}
	slices.SortFunc(c.parts, func(a, b part) int { return a.At - b.At })
	return c.statement
}

func (c *classifier) at(i int) dialect.Lexeme {
	if i < 0 || i >= len(c.lexemes) {
		return dialect.Lexeme{}
	}
	return c.lexemes[i]
}

func (c *classifier) top() *scope { return &c.scopes[len(c.scopes)-1] }

func (c *classifier) read(i int) {
	switch l, next, top := c.at(i), c.at(i+1).Text, c.top(); {
	case l.Nesting() > 0:
		c.scopes = append(c.scopes, c.open(i))
	case l.Nesting() < 0 && len(c.scopes) > 1:
		c.scopes = c.scopes[:len(c.scopes)-1]
	case l.Text == "," || l.Text == ";" || l.Class == dialect.Break:
		top.position++
		if top.callee == "DataSource" && top.position == 2 {
			top.usual = max(top.usual, suspect)
		}
		top.current = top.usual
		if flag := c.at(i - 1); flag.Class == dialect.String && strings.HasPrefix(flag.Content(), "-") && secretName().MatchString(flag.Content()) {
			top.current = secret
		}
	case len(c.scopes) > 1 && c.startsItem(i) && (next == ":" && c.isKey(l) || next == "=" && l.Class == dialect.Name):
		c.label(l)
	case l.Text == "=" && c.assignsUnquotedSecret(i):
		top.current = secret
	case l.Class == dialect.Name:
		c.name(i)
	case l.Class == dialect.String || l.Class == dialect.Number:
		c.literal(i)
	}
}

// assignsUnquotedSecret recognises DB_PASSWORD=word, as a Unix shell would take it.
func (c *classifier) assignsUnquotedSecret(i int) bool {
	variable, word := c.at(i-1), c.at(i+1)
	return variable.Class == dialect.Name && secretName().MatchString(variable.Text) &&
		word.Class == dialect.Name && !c.defined(word.Text) && !c.names.Builtin(word.Text) && c.at(i+2).Text != "("
}

func (c *classifier) defined(name string) bool { return c.bound[name] || c.names.Variable(name) }

func (c *classifier) startsItem(i int) bool { return c.at(i-1).Text == "," || c.at(i-1).Nesting() > 0 }

func (c *classifier) isKey(l dialect.Lexeme) bool {
	return l.Class == dialect.Name && c.top().inOptions || l.Class == dialect.String && !secretText().MatchString(l.Content())
}

func (c *classifier) open(i int) scope {
	outer, before := c.top(), c.at(i-1)
	s := scope{usual: outer.current, inOptions: outer.inOptions}
	if c.at(i).Text == "(" && before.Class == dialect.Name {
		s.callee = before.Text
	}
	switch {
	case slices.Contains([]string{"env", "file", "getenv", "putenv", "setenv"}, s.callee) && (c.at(i+2).Text == ")" || c.at(i+2).Text == ","):
		s.usual = secret // a value or a fallback; the variable's name comes first
		s.current = harmless
		return s
	case s.usual == secret:
	case s.callee != "" && c.at(i-2).Text == "." && c.setsSecret(s.callee):
		s.usual = secret
	case s.callee == "DataSource":
		s.usual, s.inOptions = harmless, true
	case s.callee == "print" || s.callee == "load" || c.names.Declared(s.callee):
		s.usual = harmless
	case outer.callee == "DataSource":
		s.options = true
	}
	s.current = s.usual
	return s
}

// setsSecret recognises the method that sets a secret option of a data source, or an unknown one.
func (c *classifier) setsSecret(method string) bool {
	isSecret, isOption := c.options[method]
	followsDataSource := len(c.scopes) == 1 && slices.ContainsFunc(c.lexemes, func(l dialect.Lexeme) bool { return l.Text == "DataSource" })
	return isSecret || secretName().MatchString(method) || followsDataSource && !isOption && method != "db" && !c.names.Declared(method)
}

// label sets the risk of the value that follows a key or a keyword.
func (c *classifier) label(l dialect.Lexeme) {
	name, top := l.Text, c.top()
	if l.Class == dialect.String {
		name = l.Content()
	}
	switch isSecret, isOption := c.options[name]; {
	case top.usual == secret:
	case top.callee == "DataSource" && slices.Contains([]string{"kind", "connector", "name", "type"}, name):
		top.current = harmless
	case top.callee == "DataSource" && (name == "options" || name == "config"):
		top.current = suspect
	case top.usual == harmless && !top.inOptions && top.callee != "print":
	case isSecret || secretName().MatchString(name) || !isOption && (top.options || top.callee == "DataSource"):
		top.current = secret
	case top.options:
		top.current = harmless
	}
}

func (c *classifier) name(i int) {
	l, risk := c.at(i), c.top().current
	defined := c.defined(l.Text)
	switch {
	case c.at(i-1).Text == "." && risk != secret, !defined && c.names.Builtin(l.Text):
	case risk == secret && !defined && !c.isCall(i):
		c.parts, c.suspects = append(c.parts, part{l, true}), append(c.suspects, l.Text) // a password without its quotes
	default:
		c.use(l.Text, risk)
	}
}

func (c *classifier) isCall(i int) bool { return c.at(i+1).Text == "(" && c.at(i-1).Text == "." }

func (c *classifier) use(name string, r risk) {
	c.bound[name] = true
	if r == harmless {
		return
	}
	c.variables = append(c.variables, name)
	if r != loose || secretName().MatchString(name) {
		c.suspects = append(c.suspects, name)
	}
}

func (c *classifier) literal(i int) {
	l, risk := c.at(i), c.top().current
	if l.Class == dialect.Number {
		if risk == secret || risk != harmless && len(l.Text) >= leastPIN {
			c.parts = append(c.parts, part{l, risk != loose})
		}
		return
	}
	if secretText().MatchString(l.Content()) || c.continuesAddress(i) || isSQLPassword(c.at(i-1).Text) {
		risk = secret
	}
	c.useFields(l, risk)
	switch before := c.at(i - 2); {
	case risk != secret && c.at(i-1).Text == "[" && c.at(i+1).Text == "]" && (before.Class == dialect.Name || before.Nesting() < 0):
		if c.at(i+2).Text == "=" && (c.options[l.Content()] || secretName().MatchString(l.Content())) {
			c.scopes[len(c.scopes)-2].current = secret
		}
	case risk != harmless && l.Content() != "":
		c.parts = append(c.parts, part{l, risk != loose})
	}
}

func isSQLPassword(wordBefore string) bool {
	return strings.EqualFold(wordBefore, "by") || strings.EqualFold(wordBefore, "password")
}

// continuesAddress reports whether a string is added to text that ends where a password starts.
func (c *classifier) continuesAddress(i int) bool {
	before := c.at(i - 2)
	return c.at(i-1).Text == "+" && before.Class == dialect.String && strings.Contains(before.Content(), "://") && strings.HasSuffix(before.Content(), ":")
}

// useFields notes the names in the braces of an f-string.
func (c *classifier) useFields(l dialect.Lexeme, r risk) {
	if prefix, _, _ := strings.Cut(l.Text, l.Quote()); !strings.ContainsAny(prefix, "fF") {
		return
	}
	for _, field := range strings.Split(l.Content(), "{")[1:] {
		field, _, _ = strings.Cut(field, "}")
		for _, name := range strings.FieldsFunc(field, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
			if !c.names.Builtin(name) || c.names.Variable(name) {
				c.use(name, r)
			}
		}
	}
}
