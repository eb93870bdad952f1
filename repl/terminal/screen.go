package terminal

import (
	"math"
	"os"
	"strings"

	prompt "github.com/c-bata/go-prompt"
	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// screen is go-prompt's output.
type screen struct {
	prompt.ConsoleWriter
	noColour bool
	// afterFrame, if set, is called each time that a frame has been drawn.
	afterFrame func()
	// muted hides go-prompt's last drawing of a line that is to be edited further.
	muted bool
}

func newScreen() *screen {
	return &screen{ConsoleWriter: prompt.NewStdoutWriter(), noColour: os.Getenv("NO_COLOR") != ""}
}

func colours() []prompt.Option {
	return []prompt.Option{
		prompt.OptionPrefixTextColor(prompt.Cyan),
		prompt.OptionSuggestionBGColor(prompt.DarkGray),
		prompt.OptionDescriptionBGColor(prompt.DarkGray),
		prompt.OptionDescriptionTextColor(prompt.LightGray),
		prompt.OptionSelectedSuggestionBGColor(prompt.Cyan),
		prompt.OptionSelectedDescriptionTextColor(prompt.Black),
		prompt.OptionScrollbarBGColor(prompt.DarkGray),
		prompt.OptionScrollbarThumbColor(prompt.LightGray),
	}
}

// drawingSize is the window as go-prompt is told it. A width of zero makes it
// divide by zero, and a line taller than the window makes it wipe the screen.
func drawingSize() *prompt.WinSize {
	columns := Width(os.Stdout)
	if columns < 4 {
		columns = 80
	}
	return &prompt.WinSize{Row: math.MaxUint16, Col: uint16(columns)}
}

func (s *screen) fitsMenu() bool {
	columns, rows, _ := term.GetSize(int(os.Stdout.Fd()))
	return columns == 0 || columns >= 30 && rows >= 8
}

// markPastes asks the terminal to bracket pasted text, or to stop.
func (s *screen) markPastes(on bool) {
	if on {
		s.WriteRawStr("\x1b[?2004h")
	} else {
		s.WriteRawStr("\x1b[?2004l")
	}
	_ = s.ConsoleWriter.Flush()
}

func (s *screen) clear() {
	s.EraseScreen()
	s.CursorGoTo(0, 0)
}

// eraseLine removes a line that the terminal has wrapped to a new width.
func (s *screen) eraseLine(beforeCursor string) {
	s.CursorUp(runewidth.StringWidth(beforeCursor) / int(drawingSize().Col))
	s.WriteRawStr("\r")
	s.EraseDown()
	s.muted = true
}

func (s *screen) Flush() error {
	err := s.ConsoleWriter.Flush()
	if s.afterFrame != nil {
		s.afterFrame()
	}
	return err
}

func (s *screen) WriteStr(text string) {
	if !s.muted {
		s.ConsoleWriter.WriteStr(strings.ReplaceAll(text, literalTab, " "))
	}
}

func (s *screen) CursorUp(n int) {
	if !s.muted {
		s.ConsoleWriter.CursorUp(n)
	}
}

func (s *screen) SetColor(text, background prompt.Color, bold bool) {
	if !s.noColour {
		s.ConsoleWriter.SetColor(text, background, bold)
	}
}

// ClearTitle leaves the user's window title alone.
func (s *screen) ClearTitle() {}
