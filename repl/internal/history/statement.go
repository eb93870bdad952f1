package history

import (
	"slices"
	"strings"

	"tap/runtime/script/dialect"
)

// risk is how likely a piece of a statement is to be a secret.
type risk uint8

const (
	loose risk = iota
	harmless
	// suspect is loose text that is known to end up among a data source's options.
	suspect
	secret
)

// statement is a text, with what is known of its secrets.
type statement struct {
	text string
	// parts are those that are secret or loose.
	parts []part
	// variables are the names that may pass its loose text on, and suspects
	// those that are known to carry a secret.
	variables, suspects []string
}

type part struct {
	dialect.Lexeme
	secret bool
}

func (s statement) hasLooseText() bool {
	return slices.ContainsFunc(s.parts, func(p part) bool { return !p.secret })
}

// redacted hides the secrets, in a way that does not parse, lest a recalled statement store
// the mark as a password. Loose text goes too if the statement is linked to one, or if it is part of a saved one.
func (s statement) redacted(linked bool, saved []string) string {
	var out strings.Builder
	copied := 0
	for _, p := range s.parts {
		if p.secret || linked || slices.ContainsFunc(saved, p.overlaps) {
			out.WriteString(s.text[copied:p.At])
			copied = p.End()
			if p.Class != dialect.Comment {
				out.WriteString(dialect.Hidden)
			}
		}
	}
	out.WriteString(s.text[copied:])
	return strings.TrimRight(bareSecret().ReplaceAllString(out.String(), "${1}${3}"+dialect.Hidden+"${2}"), " ")
}

func (p part) overlaps(secret string) bool {
	const telling = 6 // shorter text is in a secret by chance
	text := p.Text
	if p.Class == dialect.String {
		text = p.Content()
	}
	return text == secret || len(secret) >= telling && strings.Contains(text, secret) || len(text) >= telling && strings.Contains(secret, text)
}
