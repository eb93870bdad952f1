package terminal

import (
	"strings"

	prompt "github.com/c-bata/go-prompt"
)

const wordSeparators = " .,;:=+*/%<>()[]{}\"'"

// Word is the part of beforeCursor that a [Suggestion] replaces.
func Word(beforeCursor string) string {
	return beforeCursor[strings.LastIndexAny(beforeCursor, wordSeparators)+1:]
}

// menu decides which suggestions are shown.
type menu struct {
	complete Completer
	enabled  bool
	// open is false until the user types, so that a recalled line shows no menu.
	open bool
	// The list is kept while the text is the same: go-prompt panics if it shrinks
	// under the selection.
	text  string
	items []prompt.Suggest
}

func (m *menu) reset(enabled bool) {
	*m = menu{complete: m.complete, enabled: enabled && m.complete != nil}
}

func (m *menu) pressed(key string) {
	switch prompt.GetKey([]byte(key)) {
	case prompt.NotDefined, prompt.Backspace:
		m.open = true
	case prompt.Tab, prompt.BackTab:
		m.open = true
		if len(m.items) == 0 {
			m.text = ""
		}
	case prompt.Escape:
		m.open, m.text = false, ""
	default:
		m.open = false
	}
}

func (m *menu) suggest(beforeCursor string) []prompt.Suggest {
	if !m.enabled || beforeCursor == "" {
		return nil
	}
	if beforeCursor != m.text {
		m.text, m.items = beforeCursor, nil
		if m.open {
			for _, suggestion := range m.complete(withTabs(beforeCursor)) {
				m.items = append(m.items, prompt.Suggest{Text: suggestion.Text, Description: suggestion.Help})
			}
		}
	}
	return m.items
}
