package terminal_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"tap/repl/internal/ptytest"
)

func TestKeysEditTheLine(t *testing.T) {
	s := startEcho(t, usualWindow)
	for _, step := range []struct{ keys, want string }{
		{"wrld\x1b[D\x1b[D\x1b[Do\x01<\x05>\r", "<world>"},
		{"订单x\x7f\x1b[D的\r", "订的单"},
		{"\x1b[A\x1b[A!\r", "<world>!"},
		{"a\x1b[15;9~\x1bxb\r", "ab"},
		{"abc\x01\x04\r", "bc"},
		{"one two\x17three\x0c\r", "one three"},
		{"a.b c\x1bb\x1bb\x1bd!\x05\x19\r", "a.! cb"},
		{"kept\x15lost\x1f\x1f\r", "kept"},
		{"ae\u0301\U0001F468\u200d\U0001F467\x7f\x7f\r", "a"},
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
	s.AwaitEnd(">     ap    z")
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
