package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"tap/connectors"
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
	var launched *child
	if err == nil && before.running() {
		err = c.adopt(ctx, flow)
	} else if err == nil {
		launched, err = c.launch(ctx, flow, before.Launch, onRequest)
	}
	if err != nil {
		return c.explainDisk(err)
	}
	err = dir.awaitReady(ctx)
	if err != nil && launched != nil && dir.wasLeftRunningBy(launched.Process.Pid) {
		return launched.failure(flow)
	}
	return err
}

// wasLeftRunningBy reports whether a process has ended without recording why.
func (f folder) wasLeftRunningBy(pid int) (left bool) {
	_, _ = f.ifUnowned(func() error {
		stored, err := f.storedReport()
		left = stored.running() && stored.Launch.PID == pid
		return err
	})
	return left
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

// child is a flow's detached process, as the process that launched it sees it.
type child struct {
	*exec.Cmd
	// stderr is a pipe, as a file would be empty on a full disk.
	stderr firstWords
	exited chan struct{}
}

// firstWords keeps the start of what is written to it.
type firstWords []byte

func (w *firstWords) Write(text []byte) (int, error) {
	const most = 4 << 10
	*w = append(*w, text[:min(len(text), most-len(*w))]...)
	return len(text), nil
}

// failure waits for the child's end, and gives the cause that it had no way to store.
func (c *child) failure(flow graph.Flow) error {
	<-c.exited
	words, _, _ := strings.Cut(strings.TrimSpace(string(c.stderr)), "\n\ngoroutine ")
	if cause, reported := strings.CutPrefix(words, "run "+flow.Name+": "); reported {
		return errors.New(cause)
	}
	ended := fmt.Errorf("its process ended before it had connected: %s", cmp.Or(words, c.ProcessState.String()))
	return connectors.WithRemedy(ended, "see logs %s, and the system's log if it was killed for want of memory; then start it again", flow.Name)
}

// launch spawns a detached process, and returns once that has become the owner,
// or has lost the race to another and exited. No process is left that could take
// the flow later, after a stop.
func (c *Controller) launch(ctx context.Context, flow graph.Flow, previous launch, occasion Occasion) (*child, error) {
	dir := c.folder(flow)
	cmd := &child{Cmd: c.command(flow, "--quiet"), exited: make(chan struct{})}
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = "/", &cmd.stderr, &syscall.SysProcAttr{Setsid: true}
	cmd.Env = append(cmd.Environ(), occasionVariable+"="+string(occasion))
	cmd.WaitDelay = time.Second // a program that the flow ran may hold the pipe
	withholdDescriptors()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // failure reads the outcome
		close(cmd.exited)
	}()

	err := await.Every(ctx, pollInterval, func() (bool, error) {
		gone := await.IsClosed(cmd.exited)
		seen, err := dir.observe(ctx)
		if err == nil && gone && seen.Launch == previous {
			err = cmd.failure(flow)
		}
		return seen.Launch != previous && (gone || seen.Launch.PID == cmd.Process.Pid), err
	})
	if err != nil {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		<-cmd.exited
	}
	return cmd, err
}

// explainDisk adds the remedy to the error of a full disk under the home.
func (c *Controller) explainDisk(err error) error {
	full := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
	if !full || strings.Contains(err.Error(), "\n  ") {
		return err
	}
	return connectors.WithRemedy(err, "free space on the disk of %s, and start the flow again", c.home.Dir())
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
