package dialect

import (
	"strings"
	"unicode/utf8"
)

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
