package terminal

import (
	"os"

	prompt "github.com/c-bata/go-prompt"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// screen draws frames on standard output, each over the last.
type screen struct {
	out      prompt.ConsoleWriter
	noColour bool
	shown    frame
}

func newScreen() *screen {
	return &screen{out: prompt.NewStdoutWriter(), noColour: os.Getenv("NO_COLOR") != ""}
}

// size is the window's, or the usual one for a terminal that reports none.
func (*screen) size() size {
	columns, rows, _ := term.GetSize(int(os.Stdout.Fd()))
	if columns < 2 || rows < 1 {
		return size{80, 24}
	}
	return size{columns, rows}
}

// markPastes asks the terminal to bracket pasted text, or to stop.
func (s *screen) markPastes(on bool) {
	if on {
		s.out.WriteRawStr(ansi.SetModeBracketedPaste)
	} else {
		s.out.WriteRawStr(ansi.ResetModeBracketedPaste)
	}
	s.flush()
}

// flush can fail only on a terminal that has gone, which the next read reports.
func (s *screen) flush() { _ = s.out.Flush() }

func (s *screen) clear() {
	s.out.EraseScreen()
	s.out.CursorGoTo(0, 0)
	s.shown = frame{}
}

// draw holds even where the terminal measures a character otherwise: wrapping is
// off, and the cursor gets to its place by writing what comes before it.
func (s *screen) draw(f frame) {
	s.out.HideCursor()
	s.erase()
	s.out.WriteRawStr(ansi.ResetModeAutoWrap)
	for i, r := range f.rows {
		if i > 0 {
			s.out.WriteRawStr("\r\n")
		}
		s.write(r)
	}
	s.out.CursorUp(len(f.rows) - 1 - f.cursorRow)
	s.out.WriteRawStr("\r")
	s.write(f.lead)
	s.out.WriteRawStr(ansi.SetModeAutoWrap)
	s.out.ShowCursor()
	s.shown = f
	s.flush()
}

// commit replaces the frame with lines that stay. The terminal wraps them, so that they can be copied.
func (s *screen) commit(lines []row) {
	s.erase()
	for _, line := range lines {
		s.write(line)
		s.out.WriteRawStr("\r\n")
	}
	s.flush()
}

// erase removes the frame, whose rows the terminal has wrapped if the window has narrowed.
func (s *screen) erase() {
	columns := s.size().columns
	up := s.shown.lead.width() / columns
	for _, r := range s.shown.rows[:s.shown.cursorRow] {
		up += max(0, r.width()-1)/columns + 1
	}
	s.out.CursorUp(up)
	// Erasing down from the top left corner would make tmux save the frame as scrollback.
	s.out.WriteRawStr("\r ")
	s.out.EraseDown()
	s.out.WriteRawStr("\r")
	s.shown = frame{}
}

func (s *screen) write(r row) {
	style := Plain
	for _, p := range r {
		if p.style != style && p.text != "" {
			style = p.style
			s.setStyle(style)
		}
		s.out.WriteStr(p.text)
	}
	if style != Plain {
		s.setStyle(Plain)
	}
}

func (s *screen) setStyle(style Style) {
	if s.noColour {
		return
	}
	colours := [...][2]prompt.Color{
		Keyword: {prompt.Purple}, Text: {prompt.DarkGreen}, Number: {prompt.Brown}, Faint: {prompt.DarkGray}, promptStyle: {prompt.Cyan},
		menuStyle: {prompt.White, prompt.DarkGray}, menuHelpStyle: {prompt.LightGray, prompt.DarkGray}, selectedStyle: {prompt.Black, prompt.Cyan},
	}[style]
	s.out.SetColor(colours[0], colours[1], false)
}
