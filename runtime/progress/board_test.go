package progress

import (
	"strings"
	"testing"
	"time"

	"tap/internal/canvas"
	"tap/internal/expect"
)

func TestAwayFromATerminalLinesAreFewAndPlain(t *testing.T) {
	var out strings.Builder
	board := NewBoard(&out)
	for second := range int64(12) {
		board.now = func() time.Time { return board.began.Add(time.Duration(second) * time.Second) }
		board.Update(Line{Subject: "a", Text: "loading", Load: Load{Active: true, Read: second, Estimate: 20, ETA: time.Minute}})
		if second == 3 {
			board.Say(Line{Subject: "b", Text: "bad \x1b[2J\nrow"})
		}
		board.Update(Line{Subject: "b", Text: "cdc"})
	}
	board.Clear()
	want := `b: bad \x1b[2J row
a: loading, 25% of 20 rows, ETA 1m00s
b: cdc
a: loading, 50% of 20 rows, ETA 1m00s
`
	if out.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &out, want)
	}
}

func TestABarGivesWayToTheFigures(t *testing.T) {
	line := Line{Subject: "注文", Text: "loading", Load: Load{Active: true, Read: 500, Estimate: 1000, ETA: 754 * time.Second}}
	for width := 44; width <= 120; width++ {
		got := line.format(width)
		if canvas.Width(got) > width || !strings.HasSuffix(got, "50% of 1,000 rows, ETA 12m34s") || width >= 50 && !strings.Contains(got, "██░░") {
			t.Errorf("in %d columns: %s", width, got)
		}
	}
}

func TestEachTableOfALoadIsShown(t *testing.T) {
	parts := tables{{Name: "a.done", Read: 50, Estimate: 50, Loaded: true}, {Name: "a.next", Estimate: 50}, {Name: "a.big", Read: 50, Estimate: 100}}
	line := Line{Subject: "move", Text: "loading", Load: Sum(parts...), Tables: parts}
	var out strings.Builder
	NewBoard(&out).Say(line)
	expect.Equal(t, out.String(), "move: loading, 50% of 200 rows; 1 of 3 tables loaded, now a.big: 50% of 100 rows\n")
	expect.Equal(t, strings.Join(line.parts(42, 3), "\n"), `1 of 3 tables loaded
a.big  █████░░░░░ 50% of 100 rows
a.next ░░░░░░░░░░ 0% of 50 rows`)
}
