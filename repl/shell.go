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
	"tap/runtime/script/dialect"
)

// errExit carries the exit command out of whatever statement ran it.
var errExit = flowdsl.ErrExit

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
	control *control.Controller
	home    *home.Home
	session *flowdsl.Session

	console *console
	parser  *parser
	tables  *tableCommands
	flows   *flowCommands
	// afterStatement, if set, follows each statement of the input, once any error has been shown.
	afterStatement func(ctx context.Context, failed bool) error
}

// New makes a shell.
func New(c *control.Controller, o Options) *Shell {
	s := &Shell{Options: o, control: c, home: c.Home(), parser: new(parser)}
	s.console = &console{Options: &s.Options}
	s.tables = &tableCommands{console: s.console, home: s.home}
	s.flows = &flowCommands{console: s.console, control: c}
	s.parser.commands = commandTable(s.console, s.tables, s.flows, s.help)
	return s
}

// begin opens the language session at the first use, when it is known whether
// a person is at the prompt to confirm things.
func (s *Shell) begin(confirm func(question string) bool) {
	if s.session != nil {
		return
	}
	s.session = flowdsl.NewSession(s.control, flowdsl.Options{
		Stdout: s.Stdout, Stderr: s.Stderr, Command: s.parser.recognise,
		Interactive: confirm != nil, Confirm: confirm,
	})
	s.parser.session, s.tables.session, s.flows.session = s.session, s.session, s.session
}

// Interact shows the prompt if Stdin is a terminal: it then prints each error
// and carries on, and handles SIGINT itself. Any other Stdin is evaluated as it
// arrives, and its first error is returned.
func (s *Shell) Interact(ctx context.Context) error {
	if file, ok := s.Stdin.(*os.File); ok && terminal.Is(file) {
		return s.runPrompt(ctx, file)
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

// input is what differs between a terminal and a pipe.
type input interface {
	// readLine returns io.EOF at the end. continued says that a statement is unfinished.
	readLine(ctx context.Context, continued bool) (string, error)
	// nextLineNumber is what errors call the first line of the next statement.
	nextLineNumber() int
	// ahead looks at the line n places past the next one, if it has arrived. With
	// unfinished set, an input that has no person behind it waits for that line.
	ahead(ctx context.Context, n int, unfinished bool) (string, bool)
	// remember is told of each statement before it runs.
	remember(statement string)
	// run runs one statement.
	run(ctx context.Context, statement func(context.Context) error) error
	// confirm asks a question, or returns errNobodyToAsk.
	confirm(ctx context.Context, question string) (bool, error)
	// handleError deals with a failed statement, and reports whether to go on.
	handleError(err error) bool
}

func (s *Shell) loop(ctx context.Context, name string, in input) error {
	s.console.input = in
	defer func() { s.console.input = nil }()
	for {
		firstLine := in.nextLineNumber()
		text, err := readStatement(ctx, in, s.parser)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && !isBlank(text) {
			in.remember(text)
			err = in.run(ctx, func(ctx context.Context) error {
				err := s.session.Eval(ctx, name, firstLine, text+"\n")
				return s.parser.explainForeign(text, s.parser.hintAtCommand(text, err))
			})
		}
		switch {
		case errors.Is(err, errExit):
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil && !in.handleError(err):
			return err
		}
		failed := err != nil
		if s.afterStatement != nil && !isBlank(text) {
			if err := in.run(ctx, func(ctx context.Context) error { return s.afterStatement(ctx, failed) }); err != nil && !in.handleError(err) {
				return err
			}
		}
	}
}

// readStatement gathers the lines of one statement. The end of the input ends
// an unfinished one, and leaves the complaint to the parser.
func readStatement(ctx context.Context, in input, p *parser) (string, error) {
	first, err := in.readLine(ctx, false)
	if err != nil || isBlank(first) || p.recognise(first) != nil {
		return first, err
	}
	var text strings.Builder
	text.WriteString(first)
	for lines := 1; text.Len() <= dialect.MaxSize; {
		count := linesToAdd(ctx, in, text.String())
		if count == 0 {
			break
		}
		count = stride(ctx, in, lines, count)
		lines += count
		for range count {
			line, err := in.readLine(ctx, true)
			if errors.Is(err, io.EOF) {
				return text.String(), nil
			} else if err != nil {
				return "", err
			}
			text.WriteString("\n" + line)
		}
	}
	return text.String(), nil
}

// stride keeps the reading of a very long statement linear, although each look
// at it scans all of it. It takes further lines that have arrived unexamined, and
// any statements among them are then evaluated together with this one.
func stride(ctx context.Context, in input, lines, count int) int {
	const examined, growth = 256, 8
	if lines > examined {
		for far := count + lines/growth; far > count; far = (far + count) / 2 {
			if _, arrived := in.ahead(ctx, far-1, false); arrived {
				return far
			}
		}
	}
	return count
}

// linesToAdd is how many of the next lines are known to belong to text. It looks
// past blank lines and comments, which end nothing if more of the statement follows.
func linesToAdd(ctx context.Context, in input, text string) int {
	unfinished := dialect.NeedsMore(text)
	for n := 0; ; n++ {
		next, arrived := in.ahead(ctx, n, unfinished)
		switch {
		case !arrived && unfinished:
			return 1
		case !arrived:
			return 0
		case isBlank(next):
		case dialect.Continues(text, next):
			return n + 1
		default:
			return 0
		}
	}
}

// isBlank reports whether a line holds at most a comment.
func isBlank(line string) bool {
	line = trimPrompt(line)
	return line == "" || line[0] == '#' && !strings.Contains(line, "\n")
}

// trimPrompt removes surrounding space and a pasted prompt.
func trimPrompt(line string) string {
	return strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line), strings.TrimSpace(mainPrompt)))
}
