// Package terminal reads lines from a person at a terminal, with editing,
// history and completion.
//
// The terminal is in raw mode only while a line is edited, so a statement runs
// with the modes that the user had. Input that arrives early, from a paste or
// from typing ahead, is queued and never lost. Where editing is impossible (no
// controlling terminal, a dumb one, or redirected output) the prompt goes to
// standard error and the kernel edits the line.
package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/pkg/term/termios"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// ErrInterrupted says that the user pressed Ctrl-C.
var ErrInterrupted = errors.New("interrupted")

// Prompt is what comes before a line.
type Prompt struct {
	// Main starts a statement's first line, and Continuation the others.
	Main, Continuation string
	// Earlier is the lines of the statement that have been read, each with its end.
	Earlier string
}

func (p Prompt) first() string {
	if p.Earlier != "" {
		return p.Continuation
	}
	return p.Main
}

// Terminal is an open terminal. It is not safe for concurrent use.
type Terminal struct {
	keyboard   *keyboard
	modes      modes
	editor     *editor // nil where the kernel edits
	language   Language
	interrupts chan os.Signal
}

// Is reports whether stream is a terminal.
func Is(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Open takes over the terminal behind in, and SIGINT, until [Terminal.Close].
// language may be nil.
func Open(in *os.File, language Language) (*Terminal, error) {
	modes, err := saveModes(in)
	if err != nil {
		return nil, fmt.Errorf("open terminal: %w", err)
	}
	if language == nil {
		language = noLanguage{}
	}
	t := &Terminal{modes: modes, language: language, interrupts: make(chan os.Signal, 1)}
	if t.keyboard, err = newKeyboard(in, t.interrupts); err != nil {
		return nil, fmt.Errorf("open terminal: %w", err)
	}
	signal.Notify(t.interrupts, syscall.SIGINT)
	if canEdit() {
		t.editor = newEditor(t.keyboard, modes)
	}
	return t, nil
}

// Close puts the terminal back as it was found.
func (t *Terminal) Close() {
	signal.Stop(t.interrupts)
	if t.editor != nil {
		t.editor.close()
	}
	t.keyboard.close()
	t.modes.restore()
}

// ReadLine returns one line without its end, or all the lines of a statement that
// was edited as a whole. It returns io.EOF for Ctrl-D on an empty line, and
// [ErrInterrupted] for Ctrl-C.
func (t *Terminal) ReadLine(ctx context.Context, p Prompt) (string, error) {
	return t.readLine(ctx, p, t.language)
}

func (t *Terminal) readLine(ctx context.Context, p Prompt, language Language) (string, error) {
	if t.editor == nil {
		fmt.Fprint(os.Stderr, p.first())
		line, err := t.keyboard.cookedLine(ctx)
		if err != nil {
			fmt.Fprintln(os.Stderr)
		}
		return line, err
	}
	if line, ok := t.keyboard.takeLine(); ok {
		t.editor.screen.commit([]row{{{visible(p.first()), promptStyle}, {visible(line), Plain}}})
		return line, nil
	}
	return t.editor.edit(ctx, p, language)
}

// Ahead gives the line that lies n places past the next one, if it has already
// been pasted or typed. The last line of a paste may lack its end.
func (t *Terminal) Ahead(n int) (string, bool) { return t.keyboard.ahead(n) }

// Run calls statement with a context that Ctrl-C cancels. It then returns
// [ErrInterrupted], and drops whatever was pasted or typed ahead.
func (t *Terminal) Run(ctx context.Context, statement func(context.Context) error) error {
	if t.keyboard.idle() {
		t.modes.restore()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	finished, watched := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-t.interrupts:
			cancel(ErrInterrupted)
		case <-ctx.Done():
			t.modes.restore() // a statement that does not stop may be killed next
		case <-finished:
		}
	}()
	err := statement(ctx)
	close(finished)
	<-watched
	if errors.Is(context.Cause(ctx), ErrInterrupted) {
		fmt.Fprintln(os.Stderr) // past the echoed ^C
		err = ErrInterrupted
	}
	if errors.Is(err, ErrInterrupted) {
		t.keyboard.discard()
	}
	return err
}

// Confirm asks a question whose default is no. Queued input answers it only if
// its first line is a yes or a no; otherwise it waits for the prompts that follow.
func (t *Terminal) Confirm(ctx context.Context, question string) (bool, error) {
	next, _ := t.Ahead(0)
	if _, isAnswer := Answer(next); !isAnswer {
		defer t.keyboard.hideQueue()()
	}
	line, err := t.readLine(ctx, Prompt{Main: question + " "}, noLanguage{})
	if t.keyboard.idle() {
		t.modes.restore()
	}
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	yes, _ := Answer(line)
	return yes, err
}

// Answer reads a line as a yes or a no.
func Answer(line string) (yes, ok bool) {
	switch strings.ToLower(strings.TrimSpace(line)) {
	case "y", "yes":
		return true, true
	case "n", "no":
		return false, true
	}
	return false, false
}

// modes switches a terminal between the user's settings and the prompt's. Output
// processing stays on throughout, so a newline is always a newline.
type modes struct {
	fd    uintptr
	saved unix.Termios
}

func saveModes(file *os.File) (modes, error) {
	saved, err := termios.Tcgetattr(file.Fd())
	if err != nil {
		return modes{}, err
	}
	return modes{file.Fd(), *saved}, nil
}

func (m modes) restore() { m.set(m.saved) }

// edit delivers every key as it is pressed, Ctrl-C and Ctrl-S included.
func (m modes) edit() {
	settings := m.unbuffered()
	settings.Lflag &^= unix.ISIG
	settings.Iflag &^= unix.IXON
	m.set(settings)
}

// holdInput is for a statement that runs in the middle of a paste. Ctrl-C
// signals, but the kernel neither echoes the rest nor cuts its long lines short.
func (m modes) holdInput() { m.set(m.unbuffered()) }

func (m modes) unbuffered() unix.Termios {
	settings := m.saved
	settings.Iflag &^= unix.ICRNL | unix.INLCR | unix.IGNCR
	settings.Lflag &^= unix.ICANON | unix.ECHO | unix.ECHONL | unix.IEXTEN
	settings.Cc[unix.VMIN], settings.Cc[unix.VTIME] = 1, 0
	return settings
}

// set can fail only on a terminal that has gone, which the next read reports.
func (m modes) set(settings unix.Termios) { _ = termios.Tcsetattr(m.fd, termios.TCSANOW, &settings) }
