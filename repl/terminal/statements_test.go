package terminal_test

import (
	"os"
	"strings"
	"testing"

	"tap/repl/internal/ptytest"
)

func TestAStatementOfSeveralLinesIsEditedAndRecalledAsOne(t *testing.T) {
	s := startEcho(t, usualWindow)
	play(s,
		step{"older\r", "got \"older\"\n>"},
		step{"x = [\r", "> x = [\n."},
		step{"1", ".     1"},
		step{"\r", ".     1\n."},
		step{"\x7f]", ".     1\n. ]"},
		step{up + "\x05,", ".     1,\n. ]"},
		step{"\r", `got "x = [\n    1,\n]"` + "\n>"},
		step{up, "\"\n> x = [\n.     1,\n. ]"},
		step{up, "\"\n> older"},
		step{down + left + up + up + "\x01y", "\"\n> yx = [\n.     1,\n. ]"},
		step{"\x03a\x1b\r", "> a\n."},
		step{"b\r", `got "a\nb"` + "\n>"},
	)
}

func TestTextThatBringsItsOwnIndentationKeepsIt(t *testing.T) {
	s := startEcho(t, usualWindow)
	play(s, step{"[\r", "> [\n."}, step{" ", "> [\n."}, step{" a\r", "\n.   a\n."})
	s.Paste("b]")
	play(s, step{"\r", `got "[\n  a\nb]"` + "\n>"}, step{"()" + left, "> ()"})
	s.Paste("1\n2")
	play(s, step{"", "> (1\n. 2)"})
}

func TestUpRecallsWhatStartsLikeTheText(t *testing.T) {
	play(startEcho(t, usualWindow),
		step{"one\rtwo\ronce\ronce\rsix\r", "got \"six\"\n>"},
		step{"on" + up, "\n> once"},
		step{up, "\n> one"},
		step{up + down + down, "\n> on"},
	)
}

func TestCtrlRSearchesHistory(t *testing.T) {
	s := startEcho(t, usualWindow)
	play(s,
		step{"first Fig\rsecond fig\rthird\r", "got \"third\"\n>"},
		step{"draft\x12fig", "> second fig\nsearch history: fig"},
		step{"\x12", "> first Fig\nsearch history: fig"},
		step{"\x13", "> second fig\nsearch history: fig"},
		step{"s", "search history (no match): figs"},
		step{"\x07", "\"\n> draft"},
		step{"\x12sec\r", "\"\n> second fig"},
		step{"!\r", "got \"second fig!\"\n>"},
		step{"\x12hir\x0b\r", "got \"t\"\n>"},
	)
}

func TestTheMenuStepsBackAndSpellsOutControlCharacters(t *testing.T) {
	play(startEcho(t, usualWindow),
		step{"ap\x1b[Z", "> apricot\n  apple    a fruit\n  apricot  a fruit"},
		step{up, "> apple\n  apple    a fruit\n  apricot  a fruit"},
		step{"\x1b", "> ap"},
		step{" pl\t", "> ap plum"},
		step{" q", `> ap plum q` + "\n" + `          q\x1b[2Jince  a fruit`},
	)
}

func TestWideCharactersWrapWholeAndKeepTheCursor(t *testing.T) {
	s := startEcho(t, ptytest.Window{Columns: 11, Rows: 10})
	play(s, step{"订单订单订单", "> 订单订单\n订单"})
	s.AwaitCursor(4, 1)
	s.Type(left + left)
	s.AwaitCursor(0, 1)
	s.Type(left)
	s.AwaitCursor(8, 0)
	play(s, step{"x", "> 订单订x单\n订单"}, step{right + "\x7f", "> 订单订x订\n单"})
	if screen := s.Screen(); screen != "> 订单订x订\n单" {
		t.Errorf("earlier drawings were left:\n%s", screen)
	}
}

func TestAStatementTallerThanTheWindowScrollsWithTheCursor(t *testing.T) {
	s := startEcho(t, ptytest.Window{Columns: 40, Rows: 4})
	play(s,
		step{strings.ReplaceAll("1 2 3 4 5 6 last", " ", "\x1b\r"), ". 4\n. 5\n. 6\n. last"},
		step{strings.Repeat(up, 6), "> 1\n. 2\n. 3\n. 4"},
		step{"\r", `got "1\n2\n3\n4\n5\n6\nlast"` + "\n>"},
	)
}

func TestAMenuFitsANarrowWindow(t *testing.T) {
	play(startEcho(t, ptytest.Window{Columns: 14, Rows: 6}), step{"eat an ap", "> eat an ap\n     apple\n     apricot"})
}

func TestCtrlZSuspendsWithTheTerminalRestored(t *testing.T) {
	const job = `before=$(stty -g); "$0"; [ "$(stty -g)" = "$before" ] && echo restored; read line; fg >/dev/null`
	s := startProgram(t, usualWindow, "sh", "-mc", job, os.Args[0])
	play(s, step{"kept\x1a", "restored"}, step{"\r", "\n> kept"}, step{left + "!\r", "got \"kep!t\"\n>"})
	s.Type("\x04")
	s.Exit()
}

func TestCtrlZChangesNothingWithoutJobControl(t *testing.T) {
	play(startEcho(t, usualWindow), step{"kept\x1a", "> kept\n> kept"}, step{"\r", "got \"kept\"\n>"})
}

func TestAPanicInAPastedStatementRestoresTheTerminal(t *testing.T) {
	s := startEcho(t, ptytest.Window{Columns: 200, Rows: 100})
	s.Paste("crash\nmore\n")
	if status := s.Exit(); status != 2 {
		t.Errorf("exit status %d, want a panic's 2", status)
	}
}
