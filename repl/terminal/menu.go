package terminal

import (
	"fmt"
	"strings"

	prompt "github.com/c-bata/go-prompt"
	"github.com/charmbracelet/x/ansi"
)

const (
	menuRows = 6
	// leastHelp is the narrowest column of help that is worth showing.
	leastHelp = 12
)

// menu is the suggestions for the text as it stands. Any edit starts a new one.
type menu struct {
	Completion
	// wanted is set by typing, so that a recalled line shows no menu. filled says
	// that the language has been asked, which waits until the answer is needed.
	wanted, filled bool
	// chosen counts from 1 the suggestion that now stands in place of Typed.
	chosen int
	// owed is a Tab that found the suggestions still on their way.
	owed bool
}

func (d *draft) fillMenu() {
	if d.menu.wanted && !d.menu.filled {
		d.menu.Completion, d.menu.filled = d.language.Complete(d.prompt.Earlier+d.before()), true
	}
}

func (d *draft) learned() {
	if d.menu.chosen == 0 {
		d.menu.filled = false
		if d.menu.owed {
			d.complete(1)
		}
	}
}

func (d *draft) menuKey(key string) bool {
	switch k, choosing := keyOf(key), d.menu.chosen > 0; {
	case k == prompt.Tab && strings.Trim(lastLine(d.before()), " \t") != "", choosing && (k == prompt.Down || k == prompt.ControlN):
		d.complete(1)
	case k == prompt.BackTab, choosing && (k == prompt.Up || k == prompt.ControlP):
		d.complete(-1)
	case choosing && (k == prompt.Right || k == prompt.Enter && d.leadsOn()):
		d.menu = menu{wanted: d.leadsOn()}
	case k == prompt.Escape && choosing:
		d.choose(0)
		d.menu = menu{}
	default:
		return false
	}
	return true
}

// complete takes the only suggestion, or steps through several and back to what was typed.
func (d *draft) complete(step int) {
	d.menu.wanted, d.margin = true, ""
	d.fillMenu()
	count := len(d.menu.Suggestions)
	d.menu.owed = d.menu.Pending && count == 0
	d.choose((d.menu.chosen + step + count + 1) % (count + 1))
	if count == 1 {
		d.menu = menu{wanted: d.leadsOn()}
	}
}

// leadsOn reports whether the suggestion that was taken is only the start of something.
func (d *draft) leadsOn() bool {
	return strings.HasSuffix(d.before(), ".") || strings.HasSuffix(d.before(), "=")
}

func (d *draft) choose(n int) {
	d.replace(d.menu.text(d.menu.chosen), d.menu.text(n))
	d.menu.chosen = n
}

func (m menu) text(n int) string {
	if n == 0 {
		return m.Typed
	}
	return m.Suggestions[n-1].Text
}

// rows draws the menu under the word that ends at column, or as near as it fits.
// The last row has what the list has no room for.
func (m menu) rows(column int, room size) []row {
	count := min(len(m.Suggestions), menuRows, room.rows-1)
	if count <= 0 {
		return note(m.Hint, room)
	}
	textWidth, helpWidth := m.widths(room.columns - 1)
	width := textWidth + helpWidth
	margin := strings.Repeat(" ", max(0, min(column-ansi.StringWidth(m.text(m.chosen))-1, room.columns-1-width)))
	first := max(0, m.chosen-count)
	var rows []row
	for i, s := range m.Suggestions[first : first+count] {
		textStyle, helpStyle := menuStyle, menuHelpStyle
		if first+i+1 == m.chosen {
			textStyle, helpStyle = selectedStyle, selectedStyle
		}
		rows = append(rows, row{{margin, Plain}, {cell(s.Text, textWidth), textStyle}, {cell(s.Help, helpWidth), helpStyle}})
	}
	if more := len(m.Suggestions) - first - count; more > 0 {
		rows = append(rows, row{{margin, Plain}, {cell(fmt.Sprintf("%d more", more), width), menuHelpStyle}})
	}
	if m.chosen > 0 && ansi.StringWidth(m.Suggestions[m.chosen-1].Help)+2 > helpWidth {
		rows = append(rows, note(m.Suggestions[m.chosen-1].Help, size{room.columns, room.rows - len(rows)})...)
	}
	return rows
}

func (m menu) widths(room int) (text, help int) {
	for _, s := range m.Suggestions {
		text, help = max(text, ansi.StringWidth(visible(s.Text))), max(help, ansi.StringWidth(visible(s.Help)))
	}
	text = min(text+2, room)
	if help == 0 || room-text < min(help+2, leastHelp) {
		return text, 0
	}
	return text, min(help+2, room-text)
}

// cell fits text to width, with a space on either side.
func cell(text string, width int) string {
	if width < 2 {
		return ""
	}
	text = ansi.Truncate(visible(text), width-2, "…")
	return " " + text + strings.Repeat(" ", max(0, width-1-ansi.StringWidth(text)))
}

// note is a few faint rows of text.
func note(text string, room size) (rows []row) {
	const most = 3
	for line := range strings.Lines(ansi.Wrap(visible(text), room.columns-1, "")) {
		if len(rows) < min(most, room.rows) {
			rows = append(rows, row{{strings.TrimSuffix(line, "\n"), Faint}})
		}
	}
	return rows
}
