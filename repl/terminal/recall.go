package terminal

import (
	"slices"
	"strings"

	prompt "github.com/c-bata/go-prompt"
)

// newestFirst lists the distinct entries that start with prefix, and have more than it.
func newestFirst(history []string, prefix string) (entries []string) {
	seen := map[string]bool{prefix: true}
	for _, entry := range slices.Backward(history) {
		if !seen[entry] && strings.HasPrefix(entry, prefix) {
			entries, seen[entry] = append(entries, entry), true
		}
	}
	return entries
}

// recall is a walk through history with Up and Down.
type recall struct {
	// entries starts with what had been typed, and at is the one on show.
	entries []string
	at      int
}

// shows reports whether b is still as it was recalled.
func (r *recall) shows(b buffer) bool {
	return r.at > 0 && b.after() == "" && b.Text() == r.entries[r.at]
}

// step goes back through the statements that start with what had been typed.
// An edit to a recalled one is kept for the rest of the walk.
func (r *recall) step(b buffer, language Language, back int) buffer {
	if r.at == 0 {
		r.entries = append([]string{""}, newestFirst(language.History(), b.Text())...)
	}
	r.entries[r.at] = b.Text()
	if r.at+back < 0 || r.at+back == len(r.entries) {
		return b
	}
	r.at += back
	return newBuffer(r.entries[r.at], "")
}

// search is a look through history with Ctrl-R.
type search struct {
	entries  []string
	original buffer
	query    string
	at       int
	failed   bool
}

// searchKey reports whether key was for the search. Any other ends it, and keeps what was found.
func (d *draft) searchKey(key string) bool {
	s := d.search
	switch k := keyOf(key); {
	case k == prompt.ControlR:
		d.find(s.at+1, 1)
	case k == prompt.ControlS:
		d.find(s.at-1, -1)
	case k == prompt.Backspace || k == prompt.ControlH:
		s.query = s.query[:len(s.query)+previousCharacter(s.query, "")]
		d.find(0, 1)
	case k == prompt.ControlG || k == prompt.ControlC:
		d.buffer, d.search = s.original, nil
	case k == prompt.Enter || k == prompt.Escape:
		d.buffer, d.search = newBuffer(d.Text(), ""), nil
	case !isControl(rune(key[0])):
		s.query += withTabs(key)
		d.find(s.at, 1)
	default:
		d.search = nil
		return false
	}
	return true
}

func (d *draft) find(from, step int) {
	s := d.search
	s.failed = s.query != ""
	if !s.failed {
		d.buffer, s.at = s.original, 0
		return
	}
	for i := from; i >= 0 && i < len(s.entries); i += step {
		if at := indexFold(s.entries[i], s.query); at >= 0 {
			d.buffer, s.at, s.failed = newBuffer(s.entries[i][:at], s.entries[i][at:]), i, false
			return
		}
	}
}

// indexFold finds part in text, in any letter case.
func indexFold(text, part string) int {
	for i := range text {
		if len(text)-i >= len(part) && strings.EqualFold(text[i:i+len(part)], part) {
			return i
		}
	}
	return -1
}

func (s *search) status() string {
	if s.failed {
		return "search history (no match): " + s.query
	}
	return "search history: " + s.query
}
