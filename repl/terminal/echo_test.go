package terminal_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"tap/repl/internal/ptytest"
	"tap/repl/terminal"
)

const echoMode = "TERMINAL_TEST_ECHO"

func TestMain(m *testing.M) {
	if os.Getenv(echoMode) != "" {
		echoLines()
		return
	}
	os.Exit(m.Run())
}

// echoLines is the program under the terminal. It quotes each line, apart from
// a few that it acts on.
func echoLines() {
	language := &fruitLanguage{}
	tty, err := terminal.Open(os.Stdin, language)
	if err != nil {
		panic(err)
	}
	defer tty.Close()
	ctx, all := context.Background(), sha256.New()
	for {
		line, err := tty.ReadLine(ctx, terminal.Prompt{Main: "> ", Continuation: ". "})
		if errors.Is(err, io.EOF) {
			return
		}
		if err == nil {
			language.history = append(language.history, line)
			err = tty.Run(ctx, func(ctx context.Context) error {
				switch line {
				case "block":
					fmt.Println("blocked")
					<-ctx.Done()
				case "crash":
					panic("the statement failed")
				case "ask":
					yes, err := tty.Confirm(ctx, "sure?")
					fmt.Println("answer", yes)
					return err
				case "sum":
					fmt.Printf("sum %x\n", all.Sum(nil))
				default:
					fmt.Fprintln(all, line)
					fmt.Printf("got %.60q\n", line)
				}
				return nil
			})
		}
		if err != nil {
			fmt.Println(err)
		}
	}
}

// fruitLanguage completes a few words, and goes on while a square bracket is open.
type fruitLanguage struct{ history []string }

func (*fruitLanguage) Learned() <-chan struct{}         { return nil }
func (*fruitLanguage) Indent(string) string             { return "    " }
func (*fruitLanguage) Highlight(string) []terminal.Span { return nil }
func (l *fruitLanguage) History() []string              { return l.history }

func (*fruitLanguage) Unfinished(statement string) bool {
	return strings.Count(statement, "[") > strings.Count(statement, "]")
}

func (*fruitLanguage) Complete(beforeCursor string) terminal.Completion {
	found := terminal.Completion{Typed: beforeCursor[strings.LastIndexAny(beforeCursor, " (")+1:]}
	if found.Typed == "panic" {
		panic("the completer failed")
	}
	for _, fruit := range []string{"apple", "apricot", "plum", "q\x1b[2Jince"} {
		if found.Typed != "" && strings.HasPrefix(fruit, found.Typed) {
			found.Suggestions = append(found.Suggestions, terminal.Suggestion{Text: fruit, Help: "a fruit"})
		}
	}
	return found
}

var usualWindow = ptytest.Window{Columns: 80, Rows: 24}

func startEcho(t *testing.T, window ptytest.Window) *ptytest.Session {
	return startProgram(t, window, os.Args[0])
}

func startProgram(t *testing.T, window ptytest.Window, args ...string) *ptytest.Session {
	t.Parallel()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), echoMode+"=1", "GORACE=atexit_sleep_ms=0")
	s := ptytest.Start(t, cmd, window)
	s.AwaitEnd(">")
	return s
}

// step is some keys, and the end of the screen after them.
type step struct{ keys, shown string }

func play(s *ptytest.Session, steps ...step) {
	for _, step := range steps {
		s.Type(step.keys)
		s.AwaitEnd(step.shown)
	}
}

const (
	up    = "\x1b[A"
	down  = "\x1b[B"
	right = "\x1b[C"
	left  = "\x1b[D"
)
