package dialect

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

type kind uint8

const (
	symbol kind = iota // an operator, a bracket, or text that a rewrite made
	word
	number
	quoted
	command // a whole line for the shell
)

// token is a piece of text and the offset of the user's text that it stands for.
type token struct {
	kind kind
	text string
	at   int
}

func (t token) end() int { return t.at + len(t.text) }

func (t token) is(texts ...string) bool { return t.kind != command && slices.Contains(texts, t.text) }

// weight is about the number of tokens that t is rewritten to. Only an f-string makes many.
func (t token) weight() int {
	const tokensOfAField = 12
	if t.kind != quoted || !newLiteral(t).formatted {
		return 1
	}
	weight, depth := 1, 0
	for _, c := range t.text {
		switch {
		case c == '{':
			weight += tokensOfAField
			depth++
		case c == '}':
			depth = max(depth-1, 0)
		case depth > 0:
			weight++
		}
	}
	return weight
}

// nesting is 1 for an opening bracket, -1 for a closing one, and else 0.
func (t token) nesting() int {
	switch {
	case t.is("(", "[", "{"):
		return 1
	case t.is(")", "]", "}"):
		return -1
	default:
		return 0
	}
}

// makes gives tokens that stand in t's place.
func (t token) makes(texts ...string) []token {
	tokens := make([]token, len(texts))
	for i, text := range texts {
		tokens[i] = token{symbol, text, t.at}
	}
	return tokens
}

// nextToken reads the token at an offset that holds no space. A string that is
// not closed runs to the end of its line or of content, and complete is false.
func nextToken(content string, at int) (t token, complete bool) {
	rest := content[at:]
	first, size := utf8.DecodeRuneInString(rest)
	switch {
	case isDigit(first) || first == '.' && len(rest) > 1 && isDigit(rune(rest[1])):
		return token{number, rest[:numberLength(rest)], at}, true
	case isWordRune(first) || first == '"' || first == '\'':
		prefix := len(rest) - len(strings.TrimLeftFunc(rest, isWordRune))
		if quote := openingQuote(rest[prefix:]); quote != "" && isStringPrefix(rest[:prefix]) {
			length, closed := stringLength(rest[prefix:], quote)
			return token{quoted, rest[:prefix+length], at}, closed
		}
		return token{word, rest[:prefix], at}, true
	}
	for _, operator := range [...]string{
		"**=", "//=", "<<=", ">>=", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "->",
	} {
		if strings.HasPrefix(rest, operator) {
			return token{symbol, operator, at}, true
		}
	}
	return token{symbol, rest[:size], at}, true
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isWordRune(r rune) bool { return r == '_' || isDigit(r) || unicode.IsLetter(r) }

// isBlank includes the no-break space that text copied from a web page carries.
func isBlank(r rune) bool { return r == ' ' || r == '\t' || r == '\f' || r == '\u00a0' }

func isStringPrefix(prefix string) bool {
	return slices.Contains([]string{"", "r", "b", "f", "u", "rb", "br", "rf", "fr"}, strings.ToLower(prefix))
}

func openingQuote(rest string) string {
	for _, quote := range [...]string{`"""`, `'''`, `"`, `'`} {
		if strings.HasPrefix(rest, quote) {
			return quote
		}
	}
	return ""
}

func stringLength(rest, quote string) (length int, closed bool) {
	for i := len(quote); i < len(rest); i++ {
		switch {
		case rest[i] == '\\':
			i++
		case strings.HasPrefix(rest[i:], quote):
			return i + len(quote), true
		case rest[i] == '\n' && len(quote) == 1:
			return i, false
		}
	}
	return len(rest), false
}

func numberLength(rest string) int {
	hex := strings.HasPrefix(rest, "0x") || strings.HasPrefix(rest, "0X")
	for i, r := range rest {
		exponentSign := (r == '+' || r == '-') && !hex && (rest[i-1] == 'e' || rest[i-1] == 'E')
		if !isWordRune(r) && r != '.' && !exponentSign {
			return i
		}
	}
	return len(rest)
}

// indexOutside is the index of the first token outside brackets for which stop
// is true, or of a closing bracket that was not opened, or else len(tokens).
func indexOutside(tokens []token, stop func(token) bool) int {
	depth := 0
	for i, t := range tokens {
		if depth == 0 && stop(t) {
			return i
		}
		depth += t.nesting()
		if depth < 0 {
			return i
		}
	}
	return len(tokens)
}

// splitOutside cuts tokens at each separator outside brackets.
func splitOutside(tokens []token, separator string) [][]token {
	var parts [][]token
	for len(tokens) > 0 {
		end := indexOutside(tokens, func(t token) bool { return t.is(separator) })
		parts, tokens = append(parts, tokens[:end]), tokens[min(end+1, len(tokens)):]
	}
	return parts
}

// Class is the kind of a [Lexeme].
type Class uint8

// The classes of lexeme. A Break is the end of a statement's last line.
const (
	Symbol Class = iota
	Name
	Number
	String
	Keyword
	Comment
	Break
)

// Lexeme is a token of text that may be unfinished or wrong.
type Lexeme struct {
	Class Class
	Text  string
	At    int
	// Open marks a string that is not closed.
	Open bool
}

// Lex splits any text into lexemes, for an editor. It leaves out spaces, pasted
// prompts, and the backslashes and line ends that a statement runs over.
func Lex(text string) (lexemes []Lexeme) {
	depth, continued := 0, false
	for at := 0; at < len(text); {
		first, size := utf8.DecodeRuneInString(text[at:])
		switch {
		case isBlank(first):
		case first == '\\':
			continued = true
		case first == '\n':
			if depth == 0 && !continued && !strings.HasPrefix(strings.TrimLeftFunc(text[at+1:], isBlank), ".") {
				lexemes = append(lexemes, Lexeme{Class: Break, Text: "\n", At: at})
			}
			continued = false
		case first == '#':
			comment, _, _ := strings.Cut(text[at:], "\n")
			lexemes, size = append(lexemes, Lexeme{Class: Comment, Text: comment, At: at}), len(comment)
		case (len(lexemes) == 0 || lexemes[len(lexemes)-1].Class == Break) && strings.HasPrefix(text[at:], prompt+" "):
			size = len(prompt)
		default:
			t, complete := nextToken(text, at)
			lexemes = append(lexemes, Lexeme{Class: classOf(t), Text: t.text, At: at, Open: !complete})
			depth, continued, size = max(0, depth+t.nesting()), false, len(t.text)
		}
		at += size
	}
	return lexemes
}

func classOf(t token) Class {
	switch {
	case t.kind == word && isKeyword(t):
		return Keyword
	case t.kind == word:
		return Name
	case t.kind == number:
		return Number
	case t.kind == quoted:
		return String
	}
	return Symbol
}

func isKeyword(t token) bool {
	return t.is("and", "as", "break", "continue", "def", "del", "elif", "else", "for", "from", "if", "import",
		"in", "is", "lambda", "load", "not", "or", "pass", "return", "while")
}

// End is the offset just after l.
func (l Lexeme) End() int { return l.At + len(l.Text) }

// Nesting is 1 for an opening bracket, -1 for a closing one, and else 0.
func (l Lexeme) Nesting() int { return token{text: l.Text}.nesting() }

// Quote is what a string starts and ends with.
func (l Lexeme) Quote() string { return openingQuote(strings.TrimLeftFunc(l.Text, isWordRune)) }

// Content is the text between a string's quotes, with its escapes as they are written.
func (l Lexeme) Content() string {
	content := strings.TrimLeftFunc(l.Text, isWordRune)[len(l.Quote()):]
	if l.Open {
		return content
	}
	return strings.TrimSuffix(content, l.Quote())
}
