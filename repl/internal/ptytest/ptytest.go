// Package ptytest runs a program on a pseudo-terminal, behind an emulator that a
// test can type at and read.
package ptytest

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"github.com/pkg/term/termios"
	"golang.org/x/sys/unix"

	"tap/internal/poll"
)

// Window describes the terminal that a program starts in.
type Window struct {
	// Columns and Rows are what the program is told. With zero, the emulator has 80 by 24.
	Columns, Rows int
	// Uncontrolled leaves the program with no controlling terminal.
	Uncontrolled bool
}

// Session is a running program.
type Session struct {
	Cmd *exec.Cmd

	t             testing.TB
	master, slave *os.File
	initial       unix.Termios
	exited        chan struct{}

	mu       sync.Mutex
	emulator *vt.Emulator
	// marksPastes says that the program has asked for bracketed pastes.
	marksPastes bool
}

// Start runs cmd until the test ends. The screen is logged if the test fails.
func Start(t testing.TB, cmd *exec.Cmd, window Window) *Session {
	t.Helper()
	s := &Session{Cmd: cmd, t: t, exited: make(chan struct{}), emulator: vt.NewEmulator(80, 24)}
	s.emulator.SetCallbacks(vt.Callbacks{
		EnableMode:  func(mode ansi.Mode) { s.marksPastes = s.marksPastes || mode == ansi.ModeBracketedPaste },
		DisableMode: func(mode ansi.Mode) { s.marksPastes = s.marksPastes && mode != ansi.ModeBracketedPaste },
	})
	var err error
	s.master, s.slave, err = pty.Open()
	s.check(err)
	if window.Columns > 0 {
		s.Resize(window.Columns, window.Rows)
	}
	s.initial = s.modes()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = s.slave, s.slave, s.slave
	cmd.Env = append(cmd.Environ(), "TERM=xterm")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: !window.Uncontrolled}
	s.check(cmd.Start())
	go func() { _, _ = io.Copy(screenWriter{s}, s.master) }()
	go func() { _ = cmd.Wait(); close(s.exited) }()
	t.Cleanup(s.close)
	return s
}

type screenWriter struct{ *Session }

func (w screenWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.emulator.Write(p)
}

func (s *Session) close() {
	if s.t.Failed() {
		s.t.Logf("the screen:\n%s", s.Screen())
	}
	_ = s.Cmd.Process.Kill()
	<-s.exited
	_, _ = s.slave.Close(), s.master.Close()
}

func (s *Session) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Type sends keys, all at once.
func (s *Session) Type(keys string) {
	s.t.Helper()
	_, err := s.master.WriteString(keys)
	s.check(err)
}

// Paste sends text as a terminal that brackets its pastes does.
func (s *Session) Paste(text string) {
	s.t.Helper()
	s.Type("\x1b[200~" + strings.ReplaceAll(text, "\n", "\r") + "\x1b[201~")
}

// Resize changes the window's size.
func (s *Session) Resize(columns, rows int) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.emulator.Resize(columns, rows)
	s.check(pty.Setsize(s.master, &pty.Winsize{Cols: uint16(columns), Rows: uint16(rows)}))
}

// Screen is the visible text, without trailing space.
func (s *Session) Screen() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	lines := strings.Split(s.emulator.String(), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return strings.TrimRight(strings.Join(lines, "\n"), "\n")
}

// Await waits until text is on the screen.
func (s *Session) Await(text string) {
	s.t.Helper()
	poll.Until(s.t, "the screen to show "+text, func() bool { return strings.Contains(s.Screen(), text) })
}

// AwaitEnd waits until text is the last thing on the screen.
func (s *Session) AwaitEnd(text string) {
	s.t.Helper()
	poll.Until(s.t, "the screen to end with "+text, func() bool { return strings.HasSuffix(s.Screen(), text) })
}

// Cursor is the cursor's place, counted from 0.
func (s *Session) Cursor() (column, row int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := s.emulator.CursorPosition()
	return at.X, at.Y
}

// AwaitCursor waits until the cursor shows at a place.
func (s *Session) AwaitCursor(column, row int) {
	s.t.Helper()
	poll.Until(s.t, fmt.Sprintf("the cursor to be at column %d of row %d", column, row), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		at := s.emulator.CursorPosition()
		return at.X == column && at.Y == row && !s.emulator.CursorHidden()
	})
}

// Exit waits for the program to end, checks that it left the terminal's modes as
// it found them, and gives its exit status.
func (s *Session) Exit() int {
	s.t.Helper()
	poll.Until(s.t, "the program to exit", func() bool {
		select {
		case <-s.exited:
			return true
		default:
			return false
		}
	})
	if final := s.modes(); final != s.initial {
		s.t.Errorf("the terminal was left as %+v, want %+v", final, s.initial)
	}
	poll.Until(s.t, "the cursor to show, and pastes to be plain", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return !s.marksPastes && !s.emulator.CursorHidden()
	})
	return s.Cmd.ProcessState.ExitCode()
}

func (s *Session) modes() unix.Termios {
	modes, err := termios.Tcgetattr(s.master.Fd())
	s.check(err)
	return *modes
}
