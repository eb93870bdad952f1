package control

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"tap/internal/await"
	"tap/runtime/engine"
	"tap/runtime/progress"
)

// ShowProgress tells w how a flow is doing, for the time of a wait. A short
// wait shows nothing, and end leaves nothing behind on a terminal.
func (c *Controller) ShowProgress(ctx context.Context, name string, w io.Writer) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	board := progress.NewBoard(w)
	var reporter sync.WaitGroup
	reporter.Go(func() {
		var gauge progress.Gauge
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(progress.Interval):
			}
			if status, err := c.Status(ctx, name); err == nil { // the wait reports any fault
				board.Update(status.progressLine(status.Name, &gauge, board.Live()))
			}
		}
	})
	return func() {
		cancel()
		reporter.Wait()
		board.Clear()
	}
}

// showProgress follows a flow until that run of it ends. A failure and the end
// get lines that stay, and so does each phase where lines are not rewritten.
func (f folder) showProgress(ctx context.Context, name string, board *progress.Board) (last report, err error) {
	var shown report
	var gauge progress.Gauge
	err = await.Every(ctx, progress.Interval/2, func() (_ bool, err error) {
		if last, err = f.observe(ctx); err != nil {
			return false, err
		}
		if shown.running() && last.Launch != shown.Launch {
			return true, nil
		}
		live := board.Live()
		line := last.progressLine(name, &gauge, live)
		switch {
		case !last.running(), last.Retries != shown.Retries && last.Error != "", last.Phase != shown.Phase && !live:
			board.Say(line)
		case live, last.QPS > 0, line.Load.Active:
			board.Update(line)
		}
		shown = last
		return !last.running(), nil
	})
	return last, err
}

// progressLine leaves out the figures of a load if brief is set, to make room for a bar.
func (s Status) progressLine(subject string, gauge *progress.Gauge, brief bool) progress.Line {
	line := progress.Line{Subject: subject}
	switch load := gauge.Measure(time.Now(), s.Tables); {
	case s.Error != "":
		cause, _, _ := strings.Cut(s.Error, "\n")
		line.Text = fmt.Sprintf("%s, %d rows: %s", cmp.Or(s.Phase, s.Status), s.TotalRows, cause)
	case s.Status != StatusRunning:
		line.Text = fmt.Sprintf("%s, %d rows", s.Status, s.TotalRows)
	case brief && load.Active && s.Phase == string(engine.PhaseLoading):
		line.Text, line.Load = "loading", load
	default:
		line.Text, line.Load = fmt.Sprintf("%s, %d rows, %.0f rows/s, delay %dms", s.Phase, s.TotalRows, s.QPS, s.DelayMillis), load
	}
	return line
}
