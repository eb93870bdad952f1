package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"

	"tap/internal/await"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/progress"
)

// Run runs flows in the foreground until each has completed or failed, and stops
// them cleanly when ctx ends. A single flow runs in this process, and several in
// a child each. A flow that this back end has started, as a script does, is
// followed where it runs; any other running flow is refused.
func (b *Backend) Run(ctx context.Context, names []string, w io.Writer) error {
	var flows []graph.Flow
	for _, name := range names {
		flow, err := b.home.Flow(name)
		if err != nil {
			return fmt.Errorf("run: %w", err)
		}
		if !slices.ContainsFunc(flows, func(listed graph.Flow) bool { return listed.ID == flow.ID }) {
			flows = append(flows, flow)
		}
	}
	board := progress.NewBoard(w)
	defer board.Clear()
	return b.runAll(ctx, flows, board)
}

// runAll gives up a flow that waits for one which has failed.
func (b *Backend) runAll(ctx context.Context, flows []graph.Flow, board *progress.Board) error {
	failures := make([]error, len(flows))
	contexts, giveUp := make([]context.Context, len(flows)), make([]context.CancelCauseFunc, len(flows))
	for i := range flows {
		contexts[i], giveUp[i] = context.WithCancelCause(ctx)
	}
	var runs sync.WaitGroup
	for i, flow := range flows {
		runs.Go(func() {
			defer giveUp[i](nil)
			err := b.job(flow).run(contexts[i], len(flows) == 1, board)
			if cause, stranded := errors.AsType[strandedError](context.Cause(contexts[i])); stranded && err == nil {
				err = cause
			}
			if err == nil {
				return
			}
			failures[i] = fmt.Errorf("run %s: %w", flow.Name, err)
			for at, other := range flows {
				if cause := b.stranded(ctx, other, flow); cause != nil {
					giveUp[at](cause)
				}
			}
		})
	}
	runs.Wait()
	return errors.Join(failures...)
}

// Started lists the flows that Start was asked for, and that are still saved.
func (b *Backend) Started() []string {
	flows, _ := b.home.Flows() // a flow that was started could be read
	var names []string
	for _, flow := range flows {
		if _, started := b.started.Load(flow.ID); started {
			names = append(names, flow.Name)
		}
	}
	return names
}

func (j job) run(ctx context.Context, alone bool, board *progress.Board) error {
	if _, started := j.started.Load(j.flow.ID); started {
		seen, err := j.dir.observe(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		if status := seen.Status.Status; status != control.StatusStop && status != control.StatusEdit {
			return j.follow(ctx, board)
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil
	case !alone:
		return j.runChild(ctx, board)
	}
	var reporter sync.WaitGroup
	defer reporter.Wait()
	return j.host(ctx, func() {
		if !board.Discards() {
			reporter.Go(func() { _, _ = j.dir.showProgress(context.WithoutCancel(ctx), j.flow.Name, board) })
		}
	})
}

// follow stays with a flow that runs in a detached process.
func (j job) follow(ctx context.Context, board *progress.Board) error {
	last, err := j.dir.showProgress(ctx, j.flow.Name, board)
	if ctx.Err() != nil {
		ctx = context.WithoutCancel(ctx)
		if err = j.Stop(ctx); err == nil {
			last, err = j.dir.showProgress(ctx, j.flow.Name, board)
		}
	}
	if err == nil && last.Status.Status == control.StatusError {
		return errors.New(last.Error)
	}
	return err
}

func (j job) runChild(ctx context.Context, board *progress.Board) error {
	cmd := j.command()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })()
	err := j.dir.awaitChild(context.WithoutCancel(ctx), j.flow.Name, cmd, board)
	// A child that is stopped before it has set up its signals has not touched the flow.
	status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
	if err == nil || ctx.Err() != nil && status.Signaled() {
		return nil
	}
	seen, _ := j.dir.observe(context.WithoutCancel(ctx))
	switch {
	case seen.Launch.PID == cmd.Process.Pid && seen.Error != "":
		return errors.New(seen.Error)
	case seen.Running():
		return errRunning(j.flow)
	}
	return errors.New(strings.TrimSpace(fmt.Sprintf("its process failed: %v\n%s", err, &stderr)))
}

// awaitChild waits for a started child, and shows its progress from when it owns the flow.
func (f Folder) awaitChild(ctx context.Context, name string, cmd *exec.Cmd, board *progress.Board) error {
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	var owns bool
	_ = await.Every(ctx, pollInterval, func() (bool, error) {
		gone := len(exited) > 0
		seen, err := f.observe(ctx)
		owns = seen.Launch.PID == cmd.Process.Pid
		return owns || gone, err
	})
	if owns {
		_, _ = f.showProgress(ctx, name, board) // the child's own result is what counts
	}
	return <-exited
}

// showProgress follows a flow until that run of it ends. A failure and the end
// get lines that stay, and so does each phase where lines are not rewritten.
func (f Folder) showProgress(ctx context.Context, name string, board *progress.Board) (last report, err error) {
	var shown report
	var gauge progress.Gauge
	err = await.Every(ctx, progress.Interval/2, func() (_ bool, err error) {
		if last, err = f.observe(ctx); err != nil {
			return false, err
		}
		if shown.Running() && last.Launch != shown.Launch {
			return true, nil
		}
		live := board.Live()
		line := last.ProgressLine(name, &gauge, live)
		switch {
		case !last.Running(), last.Retries != shown.Retries && last.Error != "", (last.Phase != shown.Phase || last.Awaits() != shown.Awaits()) && !live:
			board.Say(line)
		case live, last.QPS > 0, line.Load.Active:
			board.Update(line)
		}
		shown = last
		return !last.Running(), nil
	})
	return last, err
}
