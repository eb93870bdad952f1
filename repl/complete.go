package repl

import (
	"slices"
	"strings"

	"tap/flowdsl"
	"tap/repl/terminal"
)

type suggestions = []terminal.Suggestion

// complete suggests names from the declarations and the home's files. It never
// connects to a data source.
func (s *Shell) complete(beforeCursor string) suggestions {
	typed := terminal.Word(beforeCursor)
	earlier := strings.TrimLeft(strings.TrimSuffix(beforeCursor, typed), " \t")
	var matches suggestions
	for _, candidate := range s.candidates(earlier, typed) {
		repeated := slices.ContainsFunc(matches, func(match terminal.Suggestion) bool { return match.Text == candidate.Text })
		if !repeated && strings.HasPrefix(strings.ToLower(strings.TrimPrefix(candidate.Text, `"`)), strings.ToLower(typed)) {
			matches = append(matches, candidate)
		}
	}
	if len(matches) == 1 && matches[0].Text == typed {
		return nil
	}
	return matches
}

// candidates lists all that may follow earlier, which ends where a word begins.
func (s *Shell) candidates(earlier, typed string) suggestions {
	commands, unclosedQuote := splitCommands(earlier)
	if unclosedQuote != nil {
		return nil
	}
	if verb, rest := cutName(earlier); len(commands) > 0 && slices.Contains(s.verbs(), verb) && s.readsAsCommand(verb, rest) {
		if !strings.HasSuffix(earlier, " ") || strings.HasSuffix(strings.TrimSpace(earlier), ";") {
			return nil
		}
		return s.argumentCandidates(commands[len(commands)-1], typed)
	}
	switch {
	case strings.HasSuffix(earlier, "."):
		return s.methodCandidates(earlier)
	case typed == "" || strings.Contains(earlier, "#"):
		return nil
	case earlier == "":
		return append(s.verbCandidates(), s.globalCandidates()...)
	}
	return s.globalCandidates()
}

func (s *Shell) argumentCandidates(words []word, typed string) (found suggestions) {
	c, given, isCommand := s.findCommand(words)
	switch {
	case !isCommand && len(words) == 1:
		return named(s.subjectsOf(words[0].text))
	case strings.HasPrefix(typed, "-"):
		for _, f := range c.flags {
			found = append(found, terminal.Suggestion{Text: f.name, Help: f.help})
		}
		return found
	case slices.ContainsFunc(given, func(w word) bool { return !strings.HasPrefix(w.text, "-") }):
		return nil
	}
	return s.operandCandidates(c.operand)
}

func (s *Shell) operandCandidates(kind operand) (found suggestions) {
	switch kind {
	case operandFlow:
		flows, _ := s.home.Flows() // the readable ones will do
		for _, flow := range flows {
			found = append(found, terminal.Suggestion{Text: quoteWord(flow.Name)})
		}
	case operandDataSource, operandTable:
		sources, _ := s.home.DataSources()
		for _, source := range sources {
			found = append(found, terminal.Suggestion{Text: quoteWord(source.Name), Help: source.Driver})
		}
	case operandTopic:
		found = named(slices.DeleteFunc(s.topicNames(), func(name string) bool { return terminal.Word(name) != name }))
	}
	return found
}

func (s *Shell) verbCandidates() suggestions {
	found := named(s.verbs())
	for i, verb := range found {
		c, _, _ := s.findCommand([]word{{text: verb.Text}})
		found[i].Help = c.summary
	}
	return found
}

func (s *Shell) globalCandidates() suggestions {
	found := topicCandidates(false)
	for _, source := range s.operandCandidates(operandDataSource) {
		if _, rest := cutName(source.Text); rest == "" {
			found = append(found, source)
		}
	}
	return append(found, named(s.session.Globals())...)
}

// methodCandidates offers nothing after a number, or after a data source, whose
// tables only its server knows.
func (s *Shell) methodCandidates(earlier string) suggestions {
	receiver := terminal.Word(strings.TrimSuffix(earlier, "."))
	if _, err := s.home.DataSource(receiver); err == nil || receiver != "" && strings.Trim(receiver, "-0123456789") == "" {
		return nil
	}
	return topicCandidates(true)
}

func topicCandidates(methods bool) (found suggestions) {
	for _, topic := range flowdsl.Topics() {
		if (topic.Receiver != "") == methods {
			found = append(found, terminal.Suggestion{Text: topic.Name, Help: topic.Summary})
		}
	}
	return found
}

func named(names []string) suggestions {
	found := make(suggestions, len(names))
	for i, name := range names {
		found[i] = terminal.Suggestion{Text: name}
	}
	return found
}
