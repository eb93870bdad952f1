// Package tutorial is the course of `tap demo`.
//
// The learner types at the ordinary prompt. The course hears of each command or
// method that succeeded, and judges by the rows and statuses that came of it, so
// any way to reach a step's goal passes. It speaks once the statement is over.
package tutorial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"tap/connectors"
	"tap/internal/canvas"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
)

const (
	widestText = 78
	mostLines  = 100
)

// Shell is where the course is taken. A table is named as in "DB.table".
type Shell interface {
	// Peek gives a table's first rows, and Preview those that a flow would write.
	Peek(ctx context.Context, table string, rows int) ([]connectors.Record, error)
	Preview(ctx context.Context, flow graph.Flow, rows int) ([]connectors.Record, error)
	// VariableOf names a variable that holds the flow, or is empty.
	VariableOf(flow string) string
	// Quote spells a name for a command.
	Quote(name string) string
	Eval(ctx context.Context, statements string) error
	TrafficPaused() bool
}

// Action is a command or a flow's method that has succeeded.
type Action struct {
	Name string
	// Flow and Table are what it was given, if either.
	Flow  graph.Flow
	Table string
}

// verdict is a judgement of an action. The zero one says nothing, as for a step that is half done.
type verdict struct {
	passed bool
	words  string
	// line, if set, is something to type.
	line string
}

func pass(format string, args ...any) verdict {
	return verdict{passed: true, words: fmt.Sprintf(format, args...)}
}

func hint(format string, args ...any) verdict { return verdict{words: fmt.Sprintf(format, args...)} }

func (v verdict) typing(line string) verdict {
	v.line = line
	return v
}

// Course keeps a learner's place. It is not safe for concurrent use.
type Course struct {
	control *control.Controller
	shell   Shell
	out     io.Writer
	lessons []lesson

	active bool
	step   int
	// flow is the learner's own, and target the table that it writes once it is live.
	flow, target string
	notes        notes
	// pending is the verdict on the statement that is running.
	pending  verdict
	skipping bool
}

// New makes a course that is silent until [Course.Show].
func New(c *control.Controller, shell Shell, out io.Writer) *Course {
	return &Course{control: c, shell: shell, out: out, lessons: lessons()}
}

// Active reports whether the learner is taking the course.
func (c *Course) Active() bool { return c.active }

// Show prints the present step. It begins the course, or returns to it.
func (c *Course) Show(ctx context.Context) {
	c.active = true
	present := c.lessons[c.step]
	fmt.Fprintln(c.out)
	c.say(canvas.Bold, fmt.Sprintf("Step %d of %d: %s", c.step+1, len(c.lessons), present.title))
	c.say("", present.text)
	fmt.Fprintln(c.out)
	c.showCode(present.lines(ctx, c))
	fmt.Fprintln(c.out)
	if c.step == 0 {
		c.say(canvas.Faint, "At any step, tutorial shows it again. There are also tutorial hint, tutorial skip and tutorial leave.")
	}
}

// Hint helps with the present step.
func (c *Course) Hint() { c.advise(c.lessons[c.step].hint) }

func (c *Course) advise(v verdict) {
	c.say(canvas.Yellow, "Hint: "+v.words)
	c.showCode(v.line)
}

// Skip has the next review do what later steps need of this one, and go on.
func (c *Course) Skip() { c.skipping = true }

// Leave keeps the learner's place.
func (c *Course) Leave() {
	c.active = false
	c.say("", fmt.Sprintf("You have left the tutorial. To return to step %d, type: tutorial", c.step+1))
}

// Restart goes back to the first step.
func (c *Course) Restart(ctx context.Context) {
	c.goTo(0)
	c.Show(ctx)
}

func (c *Course) goTo(step int) { c.step, c.notes, c.pending = step, notes{}, verdict{} }

// Observe judges an action.
func (c *Course) Observe(ctx context.Context, action Action) {
	if !c.active || c.pending.passed {
		return
	}
	judged, err := c.lessons[c.step].judge(ctx, c, action)
	if err != nil && ctx.Err() == nil {
		judged = hint("This could not be checked: %v", err)
	}
	c.pending = cmp.Or(judged, c.pending)
}

// Review follows each statement: it goes on to the next step, or gives a hint.
func (c *Course) Review(ctx context.Context, failed bool) error {
	judged, skipping := c.pending, c.skipping
	c.pending, c.skipping = verdict{}, false
	switch {
	case !c.active:
	case skipping:
		return c.skip(ctx)
	case judged.passed:
		c.say(canvas.Green, "✓ "+judged.words)
		c.advance(ctx)
	case c.hasLostFlow():
		c.say(canvas.Yellow, fmt.Sprintf("The flow %s is gone, so the course goes back to saving it.", c.flow))
		c.goTo(liveStep)
		c.Show(ctx)
	case judged.words != "":
		c.advise(judged)
	case failed && c.notes.hinted:
		c.say(canvas.Faint, "If you are stuck, type: tutorial, tutorial hint, or tutorial skip")
	case failed:
		c.notes.hinted = true
		c.Hint()
	}
	return nil
}

func (c *Course) hasLostFlow() bool {
	_, err := c.control.Home().Flow(c.flow)
	return c.step > liveStep && errors.Is(err, home.ErrNotFound)
}

func (c *Course) skip(ctx context.Context) error {
	if standIn := c.lessons[c.step].standIn; standIn != nil {
		c.active = false
		err := standIn(ctx, c)
		c.active = true
		if err != nil {
			return fmt.Errorf("tutorial skip: %w", err)
		}
	}
	c.advance(ctx)
	return nil
}

func (c *Course) advance(ctx context.Context) {
	if c.step+1 < len(c.lessons) {
		c.goTo(c.step + 1)
		c.Show(ctx)
		return
	}
	c.goTo(0)
	c.active = false
	fmt.Fprintln(c.out)
	c.say("", fmt.Sprintf("That is the whole course. From here, export %s prints your flow as a script, "+
		"h lists the other commands and nodes, and h mysql shows how to connect a database of your own.", c.shell.Quote(c.flow)))
}

func (c *Course) say(colour canvas.Colour, text string) {
	columns, _ := canvas.Window(c.out)
	for _, line := range canvas.Wrap(canvas.OneLine(text), min(cmp.Or(columns, widestText), widestText), mostLines) {
		fmt.Fprintln(c.out, canvas.PaletteOf(c.out).Paint(colour, line))
	}
}

// showCode never breaks a line, so that it can be copied.
func (c *Course) showCode(lines string) {
	for line := range strings.Lines(lines) {
		fmt.Fprintln(c.out, "  "+canvas.PaletteOf(c.out).Paint(canvas.Cyan, strings.TrimSuffix(line, "\n")))
	}
}
