package repl

import (
	"context"
	"slices"
	"strings"
	"unicode"
)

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
func (s *Shell) recognise(line string) func(context.Context) error {
	line = trimPrompt(line)
	if line == "exit()" || line == "quit()" {
		line = "exit"
	}
	verb, rest := cutName(line)
	if !s.readsAsCommand(verb, rest) {
		return nil
	}
	calls, err := s.parseLine(line)
	if err != nil {
		return func(context.Context) error { return err }
	}
	return func(ctx context.Context) error {
		for _, call := range calls {
			if err := call.command.run(s, ctx, call); err != nil {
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

func (s *Shell) readsAsCommand(verb, rest string) bool {
	if verb == "" || slices.Contains(leadingKeywords, verb) || rest != "" && !strings.ContainsAny(rest[:1], " \t;#") {
		return false
	}
	known := slices.Contains(s.verbs(), verb)
	rest = strings.TrimSpace(rest)
	second, afterSecond := cutName(rest)
	switch {
	case rest == "" || rest[0] == ';' || rest[0] == '#':
		return known && !s.isGlobal(verb)
	case rest[0] == '-':
		flag, afterFlag := cutName(strings.TrimLeft(rest, "-"))
		hasOperand, _ := cutName(strings.TrimSpace(afterFlag))
		return known && flag != "" && unicode.IsLetter(rune(flag[0])) && (hasOperand != "" || !s.isGlobal(verb))
	case strings.ContainsAny(rest[:1], operators+`\`):
		return false
	case slices.Contains(infixKeywords, second) && !strings.HasPrefix(afterSecond, "-") && strings.Trim(afterSecond, "; \t") != "":
		return false
	}
	return known || s.nearestVerb(verb) != ""
}

func (s *Shell) isGlobal(name string) bool { return slices.Contains(s.session.Globals(), name) }

// verbs lists the first words of the commands.
func (s *Shell) verbs() []string {
	var verbs []string
	for _, name := range s.commandNames() {
		if verb, _, _ := strings.Cut(name, " "); !slices.Contains(verbs, verb) {
			verbs = append(verbs, verb)
		}
	}
	return verbs
}

func (s *Shell) commandNames() []string {
	var names []string
	for _, c := range s.commands {
		names = append(names, c.names()...)
	}
	return names
}

// parseLine checks every command of a line before any of them runs.
func (s *Shell) parseLine(line string) ([]arguments, error) {
	commands, err := splitCommands(line)
	if err != nil {
		return nil, usageError{err}
	}
	calls := make([]arguments, len(commands))
	for i, words := range commands {
		c, rest, found := s.findCommand(words)
		if !found {
			return nil, usageError{s.unknownCommand(words, i > 0)}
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

func (s *Shell) findCommand(words []word) (c command, rest []word, found bool) {
	for _, c := range s.commands {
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
