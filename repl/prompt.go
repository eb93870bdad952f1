package repl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"tap/connectors/rowtext"
	"tap/internal/canvas"
	"tap/repl/terminal"
)

const (
	mainPrompt         = "tap> "
	continuationPrompt = " ... "
)

// runPrompt runs the prompt. The signals that would kill the process end it
// instead, so that the terminal is restored.
func (s *Shell) runPrompt(ctx context.Context, file *os.File) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGABRT)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-\ kills a statement that is stuck

	editing := newAssistant(s.parser, s.home, s.Stderr)
	defer editing.close()
	tty, err := terminal.Open(file, editing)
	if err != nil {
		return err
	}
	defer tty.Close()
	in := &terminalInput{assistant: editing, tty: tty, stderr: s.Stderr}
	s.begin(in.agrees)
	s.greet()
	if err := s.loop(ctx, "<tap>", in); err != nil {
		return err
	}
	if !s.Temporary {
		s.sayWhatKeepsRunning(ctx)
	}
	return nil
}

func (s *Shell) greet() {
	fmt.Fprintln(s.Stderr, "Type h for help, Tab to complete, and exit or Ctrl-D to leave.")
	if sources, err := s.home.DataSources(); err == nil && len(sources) == 0 {
		fmt.Fprint(s.Stderr, s.firstSteps())
	}
}

func (s *Shell) firstSteps() string {
	return fmt.Sprintf(`There are no data sources yet. Add one, for example:
  DataSource("sqlite", "Local", {"path": "local.db"}).save()
For the options of each kind, type h and its name:
  %s
To try a ready-made sample shop instead, run: tap demo
`, strings.Join(s.driverNames(), ", "))
}

func (s *Shell) driverNames() []string {
	var names []string
	for _, driver := range s.home.Drivers() {
		names = append(names, driver.Name)
	}
	return names
}

func (s *Shell) sayWhatKeepsRunning(ctx context.Context) {
	statuses, _ := s.control.Statuses(ctx) // show flows reports the unreadable ones
	var running []string
	for _, status := range statuses {
		if status.Running() {
			running = append(running, canvas.Printable(status.Name))
		}
	}
	if running != nil {
		fmt.Fprintf(s.Stderr, "Still running in the background: %s\n", strings.Join(running, ", "))
	}
}

// terminalInput is input from a terminal.
type terminalInput struct {
	*assistant
	tty    *terminal.Terminal
	stderr io.Writer
	// earlier is the lines that have been read of the statement.
	earlier strings.Builder
	// running is the context of the statement that runs.
	running context.Context
}

// nextLineNumber counts within the statement, since the screen numbers no lines.
func (*terminalInput) nextLineNumber() int { return 1 }

func (p *terminalInput) readLine(ctx context.Context, continued bool) (string, error) {
	if !continued {
		p.earlier.Reset()
	}
	line, err := p.tty.ReadLine(ctx, terminal.Prompt{Main: mainPrompt, Continuation: continuationPrompt, Earlier: p.earlier.String()})
	p.earlier.WriteString(line + "\n")
	return line, err
}

func (p *terminalInput) ahead(_ context.Context, n int, _ bool) (string, bool) { return p.tty.Ahead(n) }

func (p *terminalInput) run(ctx context.Context, statement func(context.Context) error) error {
	return p.tty.Run(ctx, func(ctx context.Context) error {
		p.running = ctx
		return statement(ctx)
	})
}

// agrees asks on behalf of a method, for which anything but a yes is a no.
func (p *terminalInput) agrees(question string) bool {
	yes, _ := p.tty.Confirm(p.running, question)
	return yes
}

func (p *terminalInput) confirm(ctx context.Context, question string) (bool, error) {
	return p.tty.Confirm(ctx, question)
}

func (p *terminalInput) handleError(err error) bool {
	if !errors.Is(err, terminal.ErrInterrupted) {
		rowtext.Tell(p.stderr, err.Error())
	}
	return true
}
