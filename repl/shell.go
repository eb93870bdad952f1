// Package repl is the tap shell: lines in, text out.
//
// One loop gathers lines into statements, from a terminal, a pipe or a string,
// and gives them to flowdsl. The shell's commands are declared once, in a table
// that drives parsing, usage errors, help and completion; flowdsl asks about
// every line that starts a statement, so they also work in scripts and blocks.
package repl

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"tap/flowdsl"
	"tap/repl/terminal"
	"tap/runtime/control"
	"tap/runtime/home"
)

// errExit carries the exit command out of whatever statement ran it.
var errExit = errors.New("exit")

// Options set up a shell. Stdin may be nil if [Shell.Interact] is not called.
type Options struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Temporary says that the caller ends every flow when the shell ends.
	Temporary bool
}

// Shell runs commands and statements against one home. It is not safe for
// concurrent use.
type Shell struct {
	Options
	control  *control.Controller
	home     *home.Home
	commands []command
	session  *flowdsl.Session
	// input is where statements come from, and is nil while a file runs.
	input input
	// afterStatement, if set, follows each statement of the input, once any error has been shown.
	afterStatement func(ctx context.Context, failed bool) error
}

// New makes a shell.
func New(c *control.Controller, o Options) *Shell {
	return &Shell{Options: o, control: c, home: c.Home(), commands: commandTable()}
}

// begin opens the language session at the first use, when it is known whether
// a person is at the prompt to confirm things.
func (s *Shell) begin(confirm func(question string) bool) {
	if s.session == nil {
		s.session = flowdsl.NewSession(s.control, flowdsl.Options{
			Stdout: s.Stdout, Stderr: s.Stderr, Command: s.recognise,
			Interactive: confirm != nil, Confirm: confirm,
		})
	}
}

// Interact shows the prompt if Stdin is a terminal: it then prints each error
// and carries on, and handles SIGINT itself. Any other Stdin is evaluated as it
// arrives, and its first error is returned.
func (s *Shell) Interact(ctx context.Context) error {
	if file, ok := s.Stdin.(*os.File); ok && terminal.Is(file) {
		return s.converse(ctx, file)
	}
	return s.stream(ctx, "<stdin>", s.Stdin)
}

// Eval evaluates text as piped input.
func (s *Shell) Eval(ctx context.Context, text string) error {
	return s.stream(ctx, "<-e>", strings.NewReader(text))
}

// ExecFile runs a script.
func (s *Shell) ExecFile(ctx context.Context, path string) error {
	s.begin(nil)
	if err := s.session.ExecFile(ctx, path); !errors.Is(err, errExit) {
		return err
	}
	return nil
}

// SavedFlows names the flows that this shell has saved.
func (s *Shell) SavedFlows() []string {
	if s.session == nil {
		return nil
	}
	return s.session.SavedFlows()
}

func (s *Shell) stream(ctx context.Context, name string, r io.Reader) error {
	s.begin(nil)
	in := openPipe(r)
	defer in.close()
	return s.loop(ctx, name, in)
}
