package canvas

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/creack/pty"
)

func TestChartsAndFigures(t *testing.T) {
	for _, c := range [][2]string{
		{Bar(0.999, 4), "███░"},
		{Bar(1.5, 2), "██"},
		{Bar(0.5, -1), ""},
		{Sparkline([]float64{0, 1, 500, 1000}, 6), "  ▁▂▅█"},
		{Sparkline([]float64{1000, 0, 2}, 2), "▁█"},
		{Sparkline(nil, 2), "  "},
		{Span(706 * time.Millisecond), "706ms"},
		{Span(61 * time.Second), "1m01s"},
		{Span(26*time.Hour + 5*time.Minute), "26h05m"},
		{Left("注文注文", 6), "注文… "},
		{Palette{on: true}.Paint(Red, "x") + Palette{}.Paint(Red, "y"), "\x1b[31mx\x1b[0my"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestOnlyATerminalThatWantsThemGetsColours(t *testing.T) {
	master, terminal, err := pty.Open()
	if err == nil {
		defer master.Close()
		defer terminal.Close()
		err = pty.Setsize(master, &pty.Winsize{Cols: 80, Rows: 24})
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		out            io.Writer
		kind, noColour string
		want           bool
	}{{terminal, "xterm", "", true}, {terminal, "xterm", "1", false}, {terminal, "dumb", "", false}, {io.Discard, "xterm", "", false}} {
		t.Setenv("TERM", c.kind)
		t.Setenv("NO_COLOR", c.noColour)
		if painted := PaletteOf(c.out).Paint(Red, "x"); (painted != "x") != c.want {
			t.Errorf("%+v gives %q", c, painted)
		}
	}
}

func TestWrappingMarksWhatItLeavesOut(t *testing.T) {
	if got, want := Wrap("one two three four five six", 9, 2), []string{"one two", "three fo…"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
