package terminal

import (
	"context"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/charmbracelet/x/ansi"

	"tap/internal/canvas"
)

// View is what fills the window during [Terminal.Show].
type View interface {
	// Draw gives at most rows lines, each of at most that many columns.
	Draw(columns, rows int) []string
	// Press takes a character or an escape sequence, and reports whether to leave.
	Press(key string) (leave bool)
	// Changed signals that a drawing would come out differently.
	Changed() <-chan struct{}
}

// Show gives view the whole window of out until it leaves, and then puts back
// what was there. Ctrl-C ends it with [ErrInterrupted]. Input that was queued
// before stays queued.
func (t *Terminal) Show(ctx context.Context, out io.Writer, view View) error {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH, syscall.SIGCONT)
	defer signal.Stop(resized)
	t.modes.edit()
	defer func() {
		_, _ = io.WriteString(out, ansi.SetModeAutoWrap+ansi.ResetModeAltScreenSaveCursor+ansi.ShowCursor)
		t.modes.holdInput()
		if t.keyboard.idle() {
			t.modes.restore()
		}
	}()
	// Without wrapping, a frame that a resize has overtaken cannot scroll the window.
	_, _ = io.WriteString(out, ansi.SetModeAltScreenSaveCursor+ansi.HideCursor+ansi.ResetModeAutoWrap)
	for {
		if _, err := io.WriteString(out, wholeScreen(out, view)); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-resized:
		case <-view.Changed():
		case keys, open := <-t.keyboard.chunks:
			if !open {
				return io.EOF
			}
			if leave, err := t.pressEach(view, keys); leave {
				return err
			}
		}
	}
}

// wholeScreen overwrites the last frame instead of clearing it, which would flicker.
func wholeScreen(out io.Writer, view View) string {
	columns, rows := canvas.Window(out)
	lines := view.Draw(columns, rows)
	var screen strings.Builder
	for i := range rows {
		screen.WriteString(ansi.CursorPosition(1, i+1))
		line := ""
		if i < len(lines) {
			line = lines[i]
		}
		// Erasing from the last column would take its character too.
		screen.WriteString(line)
		if canvas.Width(line) < columns {
			screen.WriteString(ansi.EraseLineRight)
		}
	}
	return screen.String()
}

// pressEach queues for the prompt whatever follows the key that leaves.
func (t *Terminal) pressEach(view View, keys []byte) (leave bool, err error) {
	const interruptKey, applicationKey = "\x03", "\x1bO"
	for len(keys) > 0 {
		_, _, size, _ := ansi.DecodeSequence(keys, ansi.NormalState, nil)
		size = max(size, 1)
		if string(keys[:size]) == applicationKey {
			size = min(size+1, len(keys))
		}
		key := string(keys[:size])
		keys = keys[size:]
		if key == interruptKey {
			return true, ErrInterrupted
		}
		if view.Press(key) {
			t.keyboard.add(keys)
			return true, nil
		}
	}
	return false, nil
}
