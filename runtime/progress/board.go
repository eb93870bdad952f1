package progress

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sys/unix"

	"tap/internal/canvas"
	"tap/runtime/meter"
)

const (
	// Interval is how often it is worth updating a line.
	Interval = 200 * time.Millisecond
	// Work that ends within firstDrawing at a terminal, or within plainInterval
	// elsewhere, shows no progress.
	firstDrawing  = 500 * time.Millisecond
	plainInterval = 5 * time.Second

	narrowestBar, widestBar = 5, 24
)

// Line says how one piece of work is going.
type Line struct {
	// Subject, if set, starts the line. A line takes the place of the last one with its subject.
	Subject string
	Text    string
	// Load is shown after Text while it is active.
	Load Load
	// Tables are the parts of Load. Several get a line each at a terminal, and elsewhere the one in hand is named.
	Tables []meter.TableProgress
}

func (l Line) hasParts() bool { return l.Load.Active && len(l.Tables) > 1 }

// parts gives at most so many lines to go under this one.
func (l Line) parts(width, most int) []string {
	if !l.hasParts() || most < 1 {
		return nil
	}
	lines := append([]string{CountTables(l.Tables)}, TableLines(l.Tables, width, canvas.Palette{})...)
	return lines[:min(len(lines), most)]
}

// format fits a bar into what is left of width, if that is enough.
func (l Line) format(width int) string {
	text := canvas.OneLine(l.Text)
	if l.Subject != "" {
		text = canvas.OneLine(l.Subject) + ": " + text
	}
	if !l.Load.Active {
		return text
	}
	// The room is reckoned for the longest figures, so that the bar holds still.
	longest := Load{Active: true, Read: l.Load.Estimate, Estimate: l.Load.Estimate, ETA: 59 * time.Minute}
	room := min(width-canvas.Width(text)-len(longest.String())-2, widestBar)
	if bar := l.Load.Bar(room); room >= narrowestBar && bar != "" {
		return text + " " + bar + " " + l.Load.String()
	}
	return text + ", " + l.Load.String()
}

// Board shows progress. At a terminal its lines are rewritten in place, and
// elsewhere each is printed now and then. It is safe for concurrent use.
type Board struct {
	out   io.Writer
	now   func() time.Time
	began time.Time

	mu      sync.Mutex
	lines   []Line
	drawn   bool
	printed map[string]time.Time
}

// NewBoard shows nothing yet. Call [Board.Clear] before writing to w otherwise.
func NewBoard(w io.Writer) *Board {
	return &Board{out: w, now: time.Now, began: time.Now(), printed: map[string]time.Time{}}
}

// Live reports whether lines are rewritten in place. Those of a job in the
// background are not, since they would wipe what its user is typing.
func (b *Board) Live() bool {
	if columns, _ := canvas.Window(b.out); columns == 0 {
		return false
	}
	foreground, err := unix.IoctlGetInt(int(b.out.(*os.File).Fd()), unix.TIOCGPGRP)
	return err == nil && foreground == unix.Getpgrp()
}

// Discards reports whether nobody sees the board, so that progress is not worth measuring.
func (b *Board) Discards() bool { return b.out == io.Discard }

// Update shows the latest line of some work.
func (b *Board) Update(line Line) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.Live() {
		if now := b.now(); now.Sub(b.began) >= plainInterval && now.Sub(b.printed[line.Subject]) >= plainInterval {
			b.print(line)
		}
		return
	}
	if i := slices.IndexFunc(b.lines, line.sameSubject); i >= 0 {
		b.lines[i] = line
	} else {
		b.lines = append(b.lines, line)
	}
	b.draw()
}

func (l Line) sameSubject(other Line) bool { return l.Subject == other.Subject }

// Say prints a line that stays, in place of the last one with its subject.
func (b *Board) Say(line Line) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.Live() {
		b.print(line)
		return
	}
	b.erase()
	b.print(line)
	b.lines = slices.DeleteFunc(b.lines, line.sameSubject)
	b.draw()
}

// Clear takes the lines off a terminal, until the next update.
func (b *Board) Clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lines = nil
	b.erase()
}

func (b *Board) print(line Line) {
	b.printed[line.Subject] = b.now()
	text := line.format(0)
	if line.hasParts() {
		inHand := byStage(line.Tables)[0]
		text += fmt.Sprintf("; %s, now %s: %s", CountTables(line.Tables), canvas.OneLine(inHand.Name), Sum(inHand))
	}
	fmt.Fprintln(b.out, text)
}

func (b *Board) erase() {
	if b.drawn && b.Live() {
		fmt.Fprint(b.out, "\r"+ansi.EraseScreenBelow)
	}
	b.drawn = false
}

// draw leaves the cursor at the start of the first line, which is the one place
// that is still right after a terminal has rewrapped the lines for a new size.
func (b *Board) draw() {
	if len(b.lines) == 0 || b.now().Sub(b.began) < firstDrawing {
		return
	}
	columns, rows := canvas.Window(b.out)
	var texts []string
	for i, line := range b.lines {
		if left := len(b.lines) - i; i > 0 && i >= rows-2 && left > 1 {
			texts = append(texts, canvas.Cut(fmt.Sprintf("and %d more", left), columns-1))
			break
		}
		texts = append(texts, canvas.Cut(line.format(columns-1), columns-1))
		for _, part := range line.parts(columns-3, (rows-2)/len(b.lines)-1) {
			texts = append(texts, canvas.Cut("  "+part, columns-1))
		}
	}
	frame := "\r" + strings.Join(texts, ansi.EraseLineRight+"\n") + ansi.EraseScreenBelow + "\r"
	if len(texts) > 1 {
		frame += ansi.CursorUp(len(texts) - 1)
	}
	fmt.Fprint(b.out, frame)
	b.drawn = true
}
