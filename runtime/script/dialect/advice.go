package dialect

import (
	"slices"
	"strings"
	"unicode/utf8"

	"go.starlark.net/syntax"
)

// Hidden is text that no statement can have, for marking where a secret was left out.
const Hidden = "<hidden>"

// advise says what to write in place of the text that the parser refused at pos.
// It quotes none of that text, which may be a password.
func (t *text) advise(pos syntax.Position, complaint string) string {
	offset := t.offset(pos)
	lexemes := slices.DeleteFunc(Lex(t.content), func(l Lexeme) bool { return l.Class == Comment })
	at := slices.IndexFunc(lexemes, func(l Lexeme) bool { return l.End() > offset })
	if at < 0 {
		return Advice(complaint)
	}
	start := at
	for start > 0 && lexemes[start-1].Class != Break {
		start--
	}
	statement := lexemes[start:]
	if strings.Contains(t.content[statement[0].At:min(len(t.content), offset+len(Hidden))], Hidden) {
		return "history left out a secret here; type it again, or use env(\"NAME\")"
	}
	if advice := habitOfAnotherLanguage(t.content, statement[:min(len(statement), at-start+2)]); advice != "" {
		return advice
	}
	if advice := slip(statement[:at-start+1], complaint); advice != "" {
		return advice
	}
	return Advice(complaint)
}

// habitOfAnotherLanguage looks through the lexemes of a statement up to its fault.
func habitOfAnotherLanguage(content string, lexemes []Lexeme) string {
	habits := [][2]string{
		{"&&", "write and"}, {"||", "write or"}, {"===", "write =="}, {"!==", "write !="}, {"<>", "write !="},
		{"++", "write += 1"}, {"=>", "write lambda x: ..., or put JavaScript in quotes for js()"}, {":=", "assign with =, in a statement of its own"},
		{"/*", "start a comment with #"}, {"$", `write env("NAME") in a data source's options, and elsewhere os.getenv("NAME")`},
		{"`", "put text in straight quotes, and in ''' if it has several lines"},
	}
	for _, l := range slices.Backward(lexemes[max(0, len(lexemes)-3):]) {
		for _, habit := range habits {
			if l.Class == Symbol && strings.HasPrefix(content[l.At:], habit[0]) {
				return habit[1]
			}
		}
	}
	switch lexemes[0].Text {
	case "//":
		return "start a comment with #"
	case "var", "let", "const":
		return "assign with no keyword, as in x = 1"
	case "function", "func":
		return "write def name(arguments): and indent its body, or put JavaScript in quotes for js()"
	case "?":
		return "h lists the help topics"
	}
	return ""
}

// slip judges the last of a statement's lexemes so far.
func slip(lexemes []Lexeme, complaint string) string {
	first, last, previous := lexemes[0], lexemes[len(lexemes)-1], lexemes[max(0, len(lexemes)-2)]
	isValue := func(l Lexeme) bool { return l.Class == Name || l.Class == Number || l.Class == String }
	switch character, _ := utf8.DecodeRuneInString(last.Text); {
	case strings.ContainsRune("“”‘’„«»", character):
		return `write straight quotes, " or '`
	case character >= '！' && character <= '～' || character == '。' || character == '、':
		return "write the plain ASCII form of this character"
	case last.Text == "!" && len(lexemes) > 1:
		return "write not"
	case last.Text == "?":
		return "write a if condition else b; for help on a name, type h and the name"
	case first.Text == "else" && last.Text == "if":
		return "write elif"
	case len(lexemes) == 1 && (first.Text == "else" || first.Text == "elif"):
		return "put it right after the block of its if, lined up with that, with no empty line between"
	case last.Text == ":" && len(lexemes) == 2:
		return "leave out type annotations"
	case first.Text == "print" && len(lexemes) == 2:
		return "put what is printed in brackets: print(...)"
	case len(lexemes) > 2 && lexemes[len(lexemes)-3].Text == ";" && previous.Class == Name && isValue(last):
		return "give a command a line of its own; it cannot follow a statement after a semicolon"
	case last.Text == "=" && slices.Contains([]string{"if", "elif", "while"}, first.Text):
		return "compare with =="
	case last.Text == "=" && innermost(lexemes) == "{":
		return `write an entry of a dict as "name": value`
	case last.Text == ":" && innermost(lexemes) == "(":
		return "name an argument with =, as in pk=[...], and leave out type annotations"
	case strings.HasSuffix(complaint, "want ':'") && innermost(lexemes[:len(lexemes)-1]) == "{":
		return `write an entry of a dict as "name": value, and a set as set([...])`
	case last.Class == Keyword && (previous.Text == "." || strings.HasSuffix(complaint, "want primary expression")) && len(lexemes) > 1:
		return "this word is reserved, and cannot stand here; rename a variable, and put a table's name in quotes"
	case len(lexemes) > 1 && isValue(last) && (isValue(previous) || previous.Nesting() < 0) && innermost(lexemes) != "" && !strings.HasPrefix(complaint, "got newline"):
		return "put a comma between two values, and quotes around text"
	}
	return ""
}

// innermost is the bracket that is still open after lexemes, or empty.
func innermost(lexemes []Lexeme) string {
	depth := 0
	for _, l := range slices.Backward(lexemes) {
		depth += l.Nesting()
		if depth > 0 {
			return l.Text
		}
	}
	return ""
}

// Advice is the remedy for a complaint of Starlark's parser or resolver.
func Advice(complaint string) string {
	for _, rule := range [][2]string{
		{"want ':'", "end the line that opens a block with a colon"},
		{"got newline", `finish the expression; to go on in the next line, end this one with \ or put it in brackets`},
		{"got outdent", "give the block a body, if only pass"},
		{"want indent", "give the block a body, if only pass"},
		{"want primary expression", "a value is missing here; look for a doubled or stray operator or comma"},
		{"want newline", "put an operator between two values, quotes around text, and each statement on its own line; h lists the commands"},
		{"want ')'", "close each bracket with its own kind, and put commas between the values"},
		{"want ']'", "close each bracket with its own kind, and put commas between the values"},
		{"want '}'", "close each bracket with its own kind, and put commas between the values"},
		{"does not associate", "join two comparisons with and, as in a < b and b < c"},
		{"without else", "write a if condition else b"},
		{"octal", "leave out the leading zero, or put the value in quotes"},
		{"not an identifier", "write a name here; a name does not start with a digit"},
		{"not in a loop", "use it only inside for or while"},
		{"not within a function", "use return only inside def; exit ends a script"},
		{"may not follow", "put the arguments that have no name first"},
		{"keyword argument", "give each argument once, as name=value"},
		{"duplicate parameter", "give each parameter its own name"},
		{"can't assign", "put a variable or an item on the left of =, and compare with =="},
		{"load statement", "move load() to the top level"},
	} {
		if strings.Contains(complaint, rule[0]) {
			return rule[1]
		}
	}
	return "the language is a small Python; put text in quotes, and type h for the functions and commands"
}
