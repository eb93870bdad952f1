package repl

import (
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/spell"
)

// nearestVerb is the command that word was meant to be, or empty. Swapped letters
// come first, since in so short a word they count as too many edits.
func (s *Shell) nearestVerb(word string) string {
	if len(word) < 2 {
		return ""
	}
	letters := slices.Sorted(strings.SplitSeq(word, ""))
	for _, verb := range s.verbs() {
		if slices.Equal(letters, slices.Sorted(strings.SplitSeq(verb, ""))) {
			return verb
		}
	}
	return spell.Nearest(word, s.verbs())
}

func (s *Shell) unknownCommand(words []word, afterAnother bool) error {
	verb := s.nearestVerb(words[0].text)
	if verb == "" && afterAnother {
		return connectors.WithRemedy(fmt.Errorf("unknown command %q", words[0].text), "only a command can follow a command on its line")
	}
	subjects := s.subjectsOf(verb)
	if subjects == nil {
		return fmt.Errorf("unknown command %q; did you mean %q?", words[0].text, verb)
	}
	typed := joinWords(words[:min(2, len(words))])
	if subject := spell.Nearest(joinWords(words[1:min(2, len(words))]), subjects); subject != "" {
		return fmt.Errorf("unknown command %q; did you mean %q?", typed, verb+" "+subject)
	}
	return connectors.WithRemedy(fmt.Errorf("unknown command %q", typed), "usage: %s %s", verb, strings.Join(subjects, "|"))
}

// subjectsOf lists the second words of the commands that start with verb.
func (s *Shell) subjectsOf(verb string) []string {
	var subjects []string
	for _, c := range s.commands {
		if subject, found := strings.CutPrefix(c.name, verb+" "); found {
			subjects = append(subjects, subject)
		}
	}
	return subjects
}

// hintAtCommand adds the nearest command to the error of a statement that is one unknown word.
func (s *Shell) hintAtCommand(statement string, err error) error {
	name, rest := cutName(trimPrompt(statement))
	if err == nil || strings.Trim(rest, "; ") != "" || slices.Contains(s.verbs(), name) {
		return err
	}
	if nearest := s.nearestVerb(name); nearest != "" {
		return connectors.WithRemedy(err, "the nearest command is %q", nearest)
	}
	return err
}
