package repl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"tap/internal/rowtext"
	"tap/repl/terminal"
	"tap/runtime/control"
)

const (
	mainPrompt         = "tap> "
	continuationPrompt = " ... "
)

var errNobodyToAsk = errors.New("there is no terminal to confirm it at")

// converse runs the prompt. The signals that would kill the process end it
// instead, so that the terminal is restored.
func (s *Shell) converse(ctx context.Context, file *os.File) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGABRT)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-\ kills a statement that is stuck

	editing := newAssistant(s)
	defer editing.close()
	tty, err := terminal.Open(file, editing)
	if err != nil {
		return err
	}
	defer tty.Close()
	in := &person{assistant: editing, tty: tty, stderr: s.Stderr}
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

func (s *Shell) sayWhatKeepsRunning(ctx context.Context) {
	statuses, _ := s.flowStatuses(ctx) // show flows reports the unreadable ones
	var running []string
	for _, status := range statuses {
		if status.Status == control.StatusRunning {
			running = append(running, rowtext.Printable(status.Name))
		}
	}
	if running != nil {
		fmt.Fprintf(s.Stderr, "Still running in the background: %s\n", strings.Join(running, ", "))
	}
}

// confirm asks whoever can answer: the input, or else a terminal on Stdin.
func (s *Shell) confirm(ctx context.Context, question string) (bool, error) {
	if s.input != nil {
		if yes, err := s.input.confirm(ctx, question); !errors.Is(err, errNobodyToAsk) {
			return yes, err
		}
	}
	file, ok := s.Stdin.(*os.File)
	if !ok || !terminal.Is(file) {
		return false, errNobodyToAsk
	}
	tty, err := terminal.Open(file, nil)
	if err != nil {
		return false, err
	}
	defer tty.Close()
	return tty.Confirm(ctx, question)
}
