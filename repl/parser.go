package repl

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"

	"tap/flowdsl"
	"tap/runtime/script/dialect"
)

// parser tells commands from statements of the language, and explains a line that is neither.
type parser struct {
	commands []command
	// session has the variables, which may have the names of commands.
	session *flowdsl.Session
}

// operators are the characters that, after a name, carry on a statement of the language.
const operators = "=([.,+*/%<>!&|^:"

var (
	infixKeywords = []string{"if", "in", "not", "and", "or", "is"}
	// leadingKeywords, Python's among them, may be followed by a bare word.
	leadingKeywords = []string{
		"assert", "async", "await", "class", "def", "del", "elif", "else", "except", "for", "from", "global",
		"if", "import", "lambda", "load", "nonlocal", "not", "raise", "return", "while", "with", "yield",
	}
)

// recognise returns what to run for a line that reads as commands, or as a
// mistyped one, and nil for a line of the language.
func (p *parser) recognise(line string) func(context.Context) error {
	line = trimPrompt(line)
	if line == "exit()" || line == "quit()" {
		line = "exit"
	}
	verb, rest := cutName(line)
	if !p.readsAsCommand(verb, rest) {
		return nil
	}
	calls, err := p.parseLine(line)
	if err != nil {
		return func(context.Context) error { return err }
	}
	return func(ctx context.Context) error {
		for _, call := range calls {
			if err := call.command.run(ctx, call); err != nil {
				return err
			}
		}
		return nil
	}
}

func cutName(line string) (name, rest string) {
	rest = strings.TrimLeftFunc(line, func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) })
	return line[:len(line)-len(rest)], rest
}

func (p *parser) readsAsCommand(verb, rest string) bool {
	if verb == "" || slices.Contains(leadingKeywords, verb) || rest != "" && !strings.ContainsAny(rest[:1], " \t;#") {
		return false
	}
	known := slices.Contains(p.verbs(), verb)
	rest = strings.TrimSpace(rest)
	second, afterSecond := cutName(rest)
	switch {
	case rest == "" || rest[0] == ';' || rest[0] == '#':
		return known && !p.isGlobal(verb)
	case rest[0] == '-':
		flag, afterFlag := cutName(strings.TrimLeft(rest, "-"))
		hasOperand, _ := cutName(strings.TrimSpace(afterFlag))
		return known && flag != "" && unicode.IsLetter(rune(flag[0])) && (hasOperand != "" || !p.isGlobal(verb))
	case strings.ContainsAny(rest[:1], operators+`\`):
		return false
	case slices.Contains(infixKeywords, second) && !strings.HasPrefix(afterSecond, "-") && strings.Trim(afterSecond, "; \t") != "":
		return false
	}
	return known || p.nearestVerb(verb) != ""
}

func (p *parser) isGlobal(name string) bool { return slices.Contains(p.session.Globals(), name) }

// verbs lists the first words of the commands.
func (p *parser) verbs() []string {
	var verbs []string
	for _, name := range p.commandNames() {
		if verb, _, _ := strings.Cut(name, " "); !slices.Contains(verbs, verb) {
			verbs = append(verbs, verb)
		}
	}
	return verbs
}

func (p *parser) commandNames() []string {
	var names []string
	for _, c := range p.commands {
		names = append(names, c.names()...)
	}
	return names
}

// parseLine checks every command of a line before any of them runs.
func (p *parser) parseLine(line string) ([]arguments, error) {
	commands, err := splitCommands(line)
	if err != nil {
		return nil, usageError{err}
	}
	calls := make([]arguments, len(commands))
	for i, words := range commands {
		c, rest, found := p.findCommand(words)
		if !found {
			return nil, usageError{p.unknownCommand(words, i > 0)}
		}
		if setsVariable(c, rest) {
			return nil, usageError{errSetsVariable()}
		}
		if calls[i], err = parseArguments(c, rest); err != nil {
			return nil, err
		}
	}
	return calls, nil
}

func (p *parser) findCommand(words []word) (c command, rest []word, found bool) {
	for _, c := range p.commands {
		for _, name := range c.names() {
			if n := strings.Count(name, " ") + 1; n <= len(words) && joinWords(words[:n]) == name {
				return c, words[n:], true
			}
		}
	}
	return command{}, nil, false
}

func joinWords(words []word) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
	}
	return strings.Join(texts, " ")
}

// parses reports whether text is statements of the language and well-written commands.
func (p *parser) parses(text string) bool {
	_, err := dialect.Parse(dialect.Source{Text: text, IsCommand: func(line string) bool {
		_, err := p.parseLine(trimPrompt(line))
		return err == nil && p.recognise(line) != nil
	}})
	return err == nil
}

// word is one argument of a command line.
type word struct {
	text string
	// quoted words are names, never flags or variables.
	quoted bool
}

// splitCommands splits a line into words, and at each semicolon. Quotes keep a
// word together, and a word that starts with # starts a comment.
func splitCommands(line string) ([][]word, error) {
	var commands [][]word
	starting := true
	for line = strings.TrimSpace(line); line != "" && line[0] != '#'; line = strings.TrimLeft(line, " \t") {
		if line[0] == ';' {
			line, starting = line[1:], true
			continue
		}
		if starting {
			commands, starting = append(commands, nil), false
		}
		var w word
		var err error
		if w, line, err = cutWord(line); err != nil {
			return nil, err
		}
		commands[len(commands)-1] = append(commands[len(commands)-1], w)
	}
	return commands, nil
}

func cutWord(line string) (w word, rest string, err error) {
	var text strings.Builder
	var quote byte
	i := 0
	for ; i < len(line) && (quote != 0 || !strings.ContainsRune(" \t;", rune(line[i]))); i++ {
		switch c := line[i]; {
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0 && c == '\\' && i+1 < len(line) && (line[i+1] == quote || line[i+1] == '\\'):
			i++
			text.WriteByte(line[i])
		default:
			text.WriteByte(c)
		}
	}
	if quote != 0 {
		return word{}, "", errors.New("a quote is not closed")
	}
	return word{text.String(), line[0] == '"' || line[0] == '\''}, line[i:], nil
}

// quoteWord spells name so that [splitCommands] reads it back.
func quoteWord(name string) string {
	if name != "" && !strings.ContainsFunc(name, unicode.IsSpace) && !strings.ContainsAny(name, ";\"'\\") && !strings.ContainsAny(name[:1], "#-"+operators) {
		return name
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(name) + `"`
}
