package control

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
	"tap/runtime/graph"
	"tap/runtime/progress"
)

// Run runs flows in the foreground until each has completed or failed, and stops
// them cleanly when ctx ends. A single flow runs in this process, and several in
// a child each. A flow that this controller has started, as a script does, is
// followed where it runs; any other running flow is refused.
func (c *Controller) Run(ctx context.Context, names []string, w io.Writer) error {
	var flows []graph.Flow
	for _, name := range names {
		flow, err := c.home.Flow(name)
		if err != nil {
			return fmt.Errorf("run: %w", err)
		}
		if !slices.ContainsFunc(flows, func(listed graph.Flow) bool { return listed.ID == flow.ID }) {
			flows = append(flows, flow)
		}
	}
	board := progress.NewBoard(w)
	defer board.Clear()
	failures := make([]error, len(flows))
	var runs sync.WaitGroup
	for i, flow := range flows {
		runs.Go(func() {
			if err := c.runOne(ctx, flow, len(flows) == 1, board); err != nil {
				failures[i] = fmt.Errorf("run %s: %w", flow.Name, err)
			}
		})
	}
	runs.Wait()
	return errors.Join(failures...)
}

// Started lists the flows that Start was asked for, and that are still saved.
func (c *Controller) Started() []string {
	flows, _ := c.home.Flows() // a flow that was started could be read
	var names []string
	for _, flow := range flows {
		if _, started := c.started.Load(flow.ID); started {
			names = append(names, flow.Name)
		}
	}
	return names
}

func (c *Controller) runOne(ctx context.Context, flow graph.Flow, alone bool, board *progress.Board) error {
	if _, started := c.started.Load(flow.ID); started {
		seen, err := c.folder(flow).observe(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		if status := seen.Status.Status; status != StatusStop && status != StatusEdit {
			return c.follow(ctx, flow, board)
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil
	case alone:
		return c.runHere(ctx, flow, board)
	}
	return c.runChild(ctx, flow, board)
}

func (c *Controller) runHere(ctx context.Context, flow graph.Flow, board *progress.Board) error {
	var reporter sync.WaitGroup
	defer reporter.Wait()
	return c.host(ctx, flow.ID, func() {
		if !board.Discards() {
			reporter.Go(func() { _, _ = c.folder(flow).showProgress(context.WithoutCancel(ctx), flow.Name, board) })
		}
	})
}

// follow stays with a flow that runs in a detached process.
func (c *Controller) follow(ctx context.Context, flow graph.Flow, board *progress.Board) error {
	dir := c.folder(flow)
	last, err := dir.showProgress(ctx, flow.Name, board)
	if ctx.Err() != nil {
		ctx = context.WithoutCancel(ctx)
		if err = c.exclusively(ctx, flow.ID, func(graph.Flow) error { return dir.stopForGood(ctx) }); err == nil {
			last, err = dir.showProgress(ctx, flow.Name, board)
		}
	}
	if err == nil && last.Status.Status == StatusError {
		return errors.New(last.Error)
	}
	return err
}

func (c *Controller) runChild(ctx context.Context, flow graph.Flow, board *progress.Board) error {
	dir, cmd := c.folder(flow), c.command(flow, "--quiet")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })()
	err := dir.awaitChild(context.WithoutCancel(ctx), flow.Name, cmd, board)
	// A child that is stopped before it has set up its signals has not touched the flow.
	if status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); err == nil || ctx.Err() != nil && status.Signaled() {
		return nil
	}
	switch seen, _ := dir.observe(context.WithoutCancel(ctx)); {
	case seen.Launch.PID == cmd.Process.Pid && seen.Error != "":
		return errors.New(seen.Error)
	case seen.running():
		return errRunning(flow)
	}
	return errors.New(strings.TrimSpace(fmt.Sprintf("its process failed: %v\n%s", err, &stderr)))
}

// awaitChild waits for a started child, and shows its progress from when it owns the flow.
func (f folder) awaitChild(ctx context.Context, name string, cmd *exec.Cmd, board *progress.Board) error {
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
