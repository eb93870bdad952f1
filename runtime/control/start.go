package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"tap/internal/await"
	"tap/runtime/graph"
)

var errStoppedEarly = errors.New("it was stopped before it had connected")

// Start runs a flow in a process of its own, which outlives this one. It returns
// once the flow is connected and holds its log position, or with the reason why
// not. Starting a running flow changes nothing.
func (c *Controller) Start(ctx context.Context, name string) error {
	if c.cluster != nil {
		return c.actOnCluster(ctx, "start", name, func(placed Placed, onCluster bool) error { return c.startOnCluster(ctx, placed, onCluster) })
	}
	return c.act("start", name, func(flow graph.Flow) error {
		c.started.Store(flow.ID, true)
		return c.start(ctx, flow)
	})
}

func (c *Controller) start(ctx context.Context, flow graph.Flow) error {
	if c.cluster != nil {
		placed, err := c.cluster.Find(ctx, flow.Name)
		if err != nil {
			return err
		}
		return c.cluster.Start(ctx, placed.Definition, placed.Ledger)
	}
	dir := c.folder(flow)
	before, err := dir.observe(ctx)
	if err == nil && before.Phase == phaseStopping {
		before, err = dir.awaitEnd(ctx, before.Launch)
	}
	if err == nil && before.running() {
		err = c.adopt(ctx, flow)
	} else if err == nil {
		err = c.launch(ctx, flow, before.Launch, onRequest)
	}
	if err != nil {
		return err
	}
	return dir.awaitReady(ctx)
}

func (f folder) awaitReady(ctx context.Context) error {
	return await.Every(ctx, pollInterval, func() (bool, error) {
		seen, err := f.observe(ctx)
		switch {
		case err != nil:
			return false, err
		case seen.Phase == phaseUnresponsive:
			return false, errUnresponsive(seen.PID)
		case seen.Ready || seen.running():
			return seen.Ready, nil
		case seen.Error != "":
			return false, errors.New(seen.Error)
		}
		return false, errStoppedEarly
	})
}

// launch spawns a detached process, and returns once that has become the owner,
// or has lost the race to another and exited. No process is left that could take
// the flow later, after a stop.
func (c *Controller) launch(ctx context.Context, flow graph.Flow, previous launch, occasion Occasion) error {
	dir := c.folder(flow)
	stderr, err := os.CreateTemp(string(dir), ".stderr-")
	if err != nil {
		return err
	}
	defer stderr.Close()
	if err := os.Remove(stderr.Name()); err != nil {
		return err
	}
	exited, cmd := make(chan error, 1), c.command(flow, "--quiet")
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = "/", stderr, &syscall.SysProcAttr{Setsid: true}
	cmd.Env = append(cmd.Environ(), occasionVariable+"="+string(occasion))
	withholdDescriptors()
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { exited <- cmd.Wait() }()

	err = await.Every(ctx, pollInterval, func() (bool, error) {
		gone := len(exited) > 0
		seen, err := dir.observe(ctx)
		if err == nil && gone && seen.Launch == previous {
			err = fmt.Errorf("its process ended at once: %s", cmp.Or(lastWords(stderr), cmd.ProcessState.String()))
		}
		return seen.Launch != previous && (gone || seen.Launch.PID == cmd.Process.Pid), err
	})
	if err != nil {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		<-exited
	}
	return err
}

// command runs one flow in the foreground of a new process. That process reads
// the flow's settings from the home, so no secret is among its arguments.
func (c *Controller) command(flow graph.Flow, flags ...string) *exec.Cmd {
	return exec.Command(c.executable, append([]string{"--home", c.home.Dir(), "run", flow.ID}, flags...)...)
}

// withholdDescriptors keeps the files that this process inherited from passing
// to a flow, which would hold its caller's pipes and locks open for good.
func withholdDescriptors() {
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

func lastWords(stderr *os.File) string {
	text, _ := io.ReadAll(io.NewSectionReader(stderr, 0, 4<<10))
	return strings.TrimSpace(string(text))
}
