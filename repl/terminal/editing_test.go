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
	tty, err := terminal.Open(os.Stdin, completeFruit)
	if err != nil {
		panic(err)
	}
	defer tty.Close()
	ctx, all := context.Background(), sha256.New()
	for {
		line, err := tty.ReadLine(ctx, "> ")
		if errors.Is(err, io.EOF) {
			return
		}
		if err == nil {
			err = tty.Run(ctx, func(ctx context.Context) error {
				switch line {
				case "block":
					fmt.Println("blocked")
					<-ctx.Done()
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

func completeFruit(beforeCursor string) (found []terminal.Suggestion) {
	word := terminal.Word(beforeCursor)
	if word == "panic" {
		panic("the completer failed")
	}
	for _, fruit := range []string{"apple", "apricot"} {
		if word != "" && strings.HasPrefix(fruit, word) {
			found = append(found, terminal.Suggestion{Text: fruit, Help: "a fruit"})
		}
	}
	return found
}

var usualWindow = ptytest.Window{Columns: 80, Rows: 24}

func startEcho(t *testing.T, window ptytest.Window) *ptytest.Session {
	t.Parallel()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), echoMode+"=1", "GORACE=atexit_sleep_ms=0")
	s := ptytest.Start(t, cmd, window)
	s.AwaitEnd(">")
	return s
}

func TestKeysEditTheLine(t *testing.T) {
	s := startEcho(t, usualWindow)
	for _, step := range []struct{ keys, want string }{
		{"wrld\x1b[D\x1b[D\x1b[Do\x01<\x05>\r", "<world>"},
		{"订单x\x7f\x1b[D的\r", "订的单"},
		{"\x1b[A\x1b[A!\r", "<world>!"},
		{"a\x1b[15;9~\x1bxb\r", "ab"},
		{"abc\x01\x04\r", "bc"},
		{"one two\x17three\x0c\r", "one three"},
	} {
		s.Type(step.keys)
		s.AwaitEnd(fmt.Sprintf("got %q\n>", step.want))
	}
	s.Type("\x04")
	if status := s.Exit(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

func TestTabCompletesAWordAndIndentsAnEmptyLine(t *testing.T) {
	s := startEcho(t, usualWindow)
	s.Type("eat(ap")
	s.Await("apricot  a fruit")
	s.Type("\t\t")
	s.Await("> eat(apricot")
	s.Type(")\r")
	s.AwaitEnd("> eat(apricot)\ngot \"eat(apricot)\"\n>")
	s.Type("\tx")
	s.AwaitEnd(">     x")
}

func TestALongPasteArrivesIntact(t *testing.T) {
	var text strings.Builder
	for i := range 300 {
		fmt.Fprintf(&text, "\tline %d\tsüß 订单\n\n", i)
	}
	text.WriteString(strings.Repeat("long ", 2000) + "\n")
	want := fmt.Sprintf("sum %x\n>", sha256.Sum256([]byte(text.String())))
	text.WriteString("sum\n")

	t.Run("bracketed", func(t *testing.T) {
		s := startEcho(t, usualWindow)
		s.Paste(text.String())
		s.AwaitEnd(want)
	})
	t.Run("plain with CR LF", func(t *testing.T) {
		s := startEcho(t, usualWindow)
		s.Type(strings.ReplaceAll(text.String(), "\n", "\r\n"))
		s.AwaitEnd(want)
	})
}

func TestAPastesLastLineWaitsForEnter(t *testing.T) {
	s := startEcho(t, usualWindow)
	s.Paste("first\n\tap\tz")
	s.AwaitEnd(">  ap z")
	s.Type("!\r")
	s.AwaitEnd(`got "\tap\tz!"` + "\n>")
}

func TestCtrlCDropsTheLineOrCancelsTheStatementAndWhatFollows(t *testing.T) {
	s := startEcho(t, usualWindow)
	s.Type("dropped\x03kept\r")
	s.AwaitEnd("> dropped\ninterrupted\n> kept\ngot \"kept\"\n>")
	s.Paste("block\nnever\n")
	s.AwaitEnd("blocked")
	s.Type("\x03")
	s.AwaitEnd("blocked\n\ninterrupted\n>")
}

func TestOnlyAYesOrNoInAPasteAnswersAQuestion(t *testing.T) {
	s := startEcho(t, usualWindow)
	s.Paste("ask\ny\nask\nlater\n")
	s.AwaitEnd("answer true\n> ask\nsure?")
	s.Type("\r")
	s.AwaitEnd("answer false\n> later\ngot \"later\"\n>")
}

func TestResizingKeepsTheLine(t *testing.T) {
	s := startEcho(t, usualWindow)
	s.Type("0123456789")
	s.AwaitEnd("> 0123456789")
	s.Resize(20, 5)
	s.Type("bcdefghijk")
	s.AwaitEnd("> 0123456789bcdefghi\njk")
}

func TestOddTerminalsStillReadLines(t *testing.T) {
	for name, window := range map[string]ptytest.Window{
		"no size":                 {},
		"tiny":                    {Columns: 12, Rows: 4},
		"no controlling terminal": {Columns: 80, Rows: 24, Uncontrolled: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := startEcho(t, window)
			s.Type("apx\x7f\r")
			s.AwaitEnd("got \"ap\"\n>")
			s.Type("\x04")
			if status := s.Exit(); status != 0 {
				t.Errorf("exit status %d", status)
			}
		})
	}
}

func TestAPanicWhileEditingRestoresTheTerminal(t *testing.T) {
	s := startEcho(t, ptytest.Window{Columns: 200, Rows: 100})
	s.Type("panic")
	if status := s.Exit(); status != 2 {
		t.Errorf("exit status %d, want a panic's 2", status)
	}
	s.Await("the completer failed")
}
