package terminal

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// stopGap is how long Ctrl-Z waits to be stopped. With no shell above that has
// job control, the kernel drops the signal.
const stopGap = 250 * time.Millisecond

// editor edits one statement at a time.
//
// It has go-prompt's buffer, key table and writer, but not its loop, whose
// drawing knows neither a second line nor a wide character at the window's edge.
type editor struct {
	screen   *screen
	keyboard *keyboard
	modes    modes
	// signals has SIGWINCH and SIGCONT, after which the screen is drawn again.
	signals chan os.Signal
	// killed is the text that Ctrl-Y puts back.
	killed string
}

// canEdit reports whether the statement can be drawn on standard output.
func canEdit() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	_ = tty.Close()
	return Is(os.Stdout) && os.Getenv("TERM") != "dumb"
}

func newEditor(keyboard *keyboard, modes modes) *editor {
	e := &editor{screen: newScreen(), keyboard: keyboard, modes: modes, signals: make(chan os.Signal, 2)}
	signal.Notify(e.signals, syscall.SIGWINCH, syscall.SIGCONT)
	return e
}

func (e *editor) close() { signal.Stop(e.signals) }

func (e *editor) edit(ctx context.Context, p Prompt, language Language) (string, error) {
	d := &draft{editor: e, prompt: p, language: language, buffer: newBuffer("", "")}
	e.takeOver()
	defer e.modes.holdInput()
	defer e.screen.markPastes(false)
	for !d.done {
		if keyLength(e.keyboard.queue) == 0 {
			e.screen.draw(d.frame(e.screen.size()))
		}
		key, err := e.keyboard.nextKey(ctx, alarms{e.signals, language.Learned()})
		switch {
		case err == nil:
			d.press(key)
		case errors.Is(err, errLearned):
			d.learned()
		case errors.Is(err, errRedraw):
			e.takeOver()
		default:
			d.end(err)
		}
	}
	e.screen.commit(d.lines())
	return d.Text(), d.err
}

func (e *editor) takeOver() {
	e.modes.edit()
	e.screen.markPastes(true)
}

// suspend gives the terminal back, and stops the job as the kernel would for Ctrl-Z.
func (e *editor) suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	e.screen.markPastes(false)
	e.modes.restore()
	if syscall.Kill(0, syscall.SIGTSTP) == nil {
		select {
		case <-continued:
		case <-time.After(stopGap):
		}
	}
	e.takeOver()
}
