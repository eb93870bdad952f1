package terminal

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	prompt "github.com/c-bata/go-prompt"
)

const (
	maxHistory = 1000
	indent     = "    "
	enter      = "\n"
	// redraw is a sequence that go-prompt knows and does nothing for.
	redraw = "\x1b[E"
)

// editor edits one line at a time with go-prompt.
//
// go-prompt polls for keys, and drops those that it has read when a line ends.
// So it is run in lockstep: each time it has drawn a frame, its screen calls
// [editor.feed], which blocks until there is a key and hands over just that one.
// Every way of ending a line reaches go-prompt as Enter.
type editor struct {
	prompt   *prompt.Prompt
	screen   *screen
	keyboard *keyboard
	menu     menu
	resizes  chan os.Signal
	history  []string

	document prompt.Document // as last drawn
}

// canEdit reports whether go-prompt can run. It draws on standard output, and
// panics without a controlling terminal.
func canEdit() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	_ = tty.Close()
	return Is(os.Stdout) && os.Getenv("TERM") != "dumb"
}

func newEditor(keyboard *keyboard, complete Completer) *editor {
	e := &editor{screen: newScreen(), keyboard: keyboard, menu: menu{complete: complete}, resizes: make(chan os.Signal, 1)}
	signal.Notify(e.resizes, syscall.SIGWINCH)
	e.prompt = prompt.New(nil, e.observe, append(colours(),
		prompt.OptionWriter(e.screen),
		prompt.OptionCompletionWordSeparator(wordSeparators),
		prompt.OptionAddKeyBind(
			prompt.KeyBind{Key: prompt.ControlLeft, Fn: prompt.GoLeftWord},
			prompt.KeyBind{Key: prompt.ControlRight, Fn: prompt.GoRightWord},
		),
	)...)
	return e
}

func (e *editor) close() { signal.Stop(e.resizes) }

func (e *editor) remember(line string) {
	line = strings.ReplaceAll(line, "\t", literalTab)
	if strings.TrimSpace(line) != "" && (len(e.history) == 0 || e.history[len(e.history)-1] != line) {
		e.history = append(e.history[max(0, len(e.history)-maxHistory+1):], line)
	}
}

func (e *editor) edit(ctx context.Context, prefix string, completing bool) (string, error) {
	e.screen.markPastes(true)
	defer e.screen.markPastes(false)
	text := ""
	for {
		e.menu.reset(completing && e.screen.fitsMenu())
		var err error
		if text, err = e.input(ctx, prefix, text); !errors.Is(err, errResized) {
			return withTabs(text), err
		}
	}
}

// input runs go-prompt once, which is also the only time that it reads the window's size.
func (e *editor) input(ctx context.Context, prefix, text string) (string, error) {
	line := &lineFeed{screen: e.screen, keys: make(chan string, 1)}
	for _, option := range []prompt.Option{
		prompt.OptionParser(line), prompt.OptionPrefix(prefix),
		prompt.OptionHistory(e.history), prompt.OptionInitialBufferText(text),
	} {
		_ = option(e.prompt) // none of these fails
	}
	e.document = prompt.Document{Text: text}
	e.screen.afterFrame = func() { e.feed(ctx, prefix, line) }
	text = e.prompt.Input()
	e.screen.muted = false
	return text, line.err
}

func (e *editor) observe(document prompt.Document) []prompt.Suggest {
	e.document = document
	return e.menu.suggest(document.TextBeforeCursor())
}

func (e *editor) feed(ctx context.Context, prefix string, line *lineFeed) {
	key, err := e.keyboard.nextKey(ctx, e.resizes)
	if err == nil {
		key, err = e.translate(key)
	}
	if err == nil && key != enter {
		e.menu.pressed(key)
		line.keys <- key
		return
	}
	if errors.Is(err, errResized) {
		e.screen.eraseLine(prefix + e.document.TextBeforeCursor())
	}
	e.screen.afterFrame, line.err = nil, err
	line.keys <- enter
	close(line.keys)
}

// translate gives what go-prompt is to see of a key, or the error that ends the line.
func (e *editor) translate(key string) (string, error) {
	switch {
	case key[0] == ctrlC:
		return "", ErrInterrupted
	case key[0] == ctrlD && e.document.Text == "":
		return "", io.EOF
	case key[0] == ctrlL:
		e.screen.clear()
		return redraw, nil
	case key == "\t" && strings.Trim(e.document.TextBeforeCursor(), " "+literalTab) == "":
		return indent, nil
	case key == "\x1bOH":
		return "\x1b[H", nil
	case key == "\x1bOF":
		return "\x1b[F", nil
	case key[0] == 0 || key[0] == escape && prompt.GetKey([]byte(key)) == prompt.NotDefined:
		return redraw, nil
	case len(key) > 1:
		return strings.ReplaceAll(key, "\t", literalTab), nil
	}
	return key, nil
}

// lineFeed is go-prompt's input for one line.
type lineFeed struct {
	screen *screen
	keys   chan string
	err    error // why the line ended, if not with Enter
}

func (*lineFeed) Setup() error                { return nil }
func (*lineFeed) GetWinSize() *prompt.WinSize { return drawingSize() }

func (l *lineFeed) Read() ([]byte, error) {
	key, open := <-l.keys
	if !open {
		return nil, io.EOF
	}
	return []byte(key), nil
}

// TearDown also runs during a panic, whose last flush must not wait for a key.
func (l *lineFeed) TearDown() error {
	l.screen.afterFrame = nil
	return nil
}
