package repl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"tap/internal/await"
	"tap/internal/canvas"
	"tap/repl/monitor"
	"tap/repl/terminal"
	"tap/runtime/control"
)

const (
	maxSamples = 1000000
	// pipedMonitorWidth is the width of a report that goes to no terminal.
	pipedMonitorWidth = 100
)

func (s *Shell) monitor(ctx context.Context, args arguments) (err error) {
	samples := 1
	if args.has("-n") {
		if samples, err = args.number("-n", maxSamples); err != nil {
			return err
		}
	}
	var id string
	if args.operand.text != "" {
		flow, err := s.savedFlow(args)
		if err != nil {
			return err
		}
		id = flow.ID
	}
	m := monitor.New(s.control, id, canvas.PaletteOf(s.Stdout))
	columns, _ := canvas.Window(s.Stdout)
	if keyboard, _ := s.Stdin.(*os.File); columns > 0 && keyboard != nil && terminal.Is(keyboard) && !args.has("-n") && !args.json() {
		defer m.Follow(ctx)()
		return s.showFullScreen(ctx, keyboard, m)
	}
	return printSamples(ctx, m, samples, func(number int, reports []monitor.Report) error {
		switch {
		case args.json() && id != "":
			return s.printJSON(reports[0])
		case number > 1 && !args.json():
			fmt.Fprintln(s.Stdout)
		}
		return s.report(args, reports, m.Text(cmp.Or(columns, pipedMonitorWidth)))
	})
}

func (s *Shell) showFullScreen(ctx context.Context, keyboard *os.File, view terminal.View) error {
	if at, isPrompt := s.input.(*person); isPrompt {
		return at.tty.Show(ctx, s.Stdout, view)
	}
	tty, err := terminal.Open(keyboard, nil)
	if err != nil {
		return err
	}
	defer tty.Close()
	return tty.Show(ctx, s.Stdout, view)
}

// printSamples prints count samples, or with zero goes on until ctx ends. The
// first sample of a load is held back, since an ETA takes two.
func printSamples(ctx context.Context, m *monitor.Monitor, count int, show func(number int, reports []monitor.Report) error) error {
	isLoading := func(r monitor.Report) bool { return r.Load != nil && r.Status.Status == control.StatusRunning }
	for taken, printed := 0, 0; ; taken++ {
		reports, unreadable := m.Sample(ctx)
		if unreadable != nil {
			if len(reports) > 0 && ctx.Err() == nil {
				unreadable = errors.Join(unreadable, show(printed+1, reports))
			}
			return fmt.Errorf("monitor: %w", unreadable)
		}
		if taken > 0 || !slices.ContainsFunc(reports, isLoading) {
			printed++
			if err := show(printed, reports); err != nil || printed == count {
				return err
			}
		}
		if err := await.Sleep(ctx, monitor.Interval); err != nil {
			return err
		}
	}
}
