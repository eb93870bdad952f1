package local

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
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
)

func (j job) Start(ctx context.Context) error {
	j.started.Store(j.flow.ID, true)
	return j.Resume(ctx)
}

func (j job) Resume(ctx context.Context) error {
	if err := j.stopIfOutdated(ctx); err != nil {
		return explainDisk(j.home, err)
	}
	before, err := j.dir.observe(ctx)
	if err == nil && before.Phase == control.PhaseStopping {
		before, err = j.dir.awaitEnd(ctx, before.Launch)
	}
	var launched *child
	if err == nil && before.Running() {
		err = j.recordMissingIntent(ctx)
	} else if err == nil {
		launched, err = j.launch(ctx, before.Launch, onRequest)
	}
	if err != nil {
		return explainDisk(j.home, err)
	}
	err = j.dir.awaitReady(ctx)
	if err != nil && launched != nil && j.dir.wasLeftRunningBy(launched.Process.Pid) {
		return launched.failure(j.flow)
	}
	return err
}

// wasLeftRunningBy reports whether a process has ended without recording why.
func (f Folder) wasLeftRunningBy(pid int) (left bool) {
	_, _ = f.ifUnowned(func() error {
		stored, err := f.storedReport()
		left = stored.Running() && stored.Launch.PID == pid
		return err
	})
	return left
}

func (f Folder) awaitReady(ctx context.Context) error {
	return await.Every(ctx, pollInterval, func() (bool, error) {
		seen, err := f.observe(ctx)
		switch {
		case err != nil:
			return false, err
		case seen.Phase == control.PhaseUnresponsive:
			return false, errUnresponsive(seen.PID)
		case seen.Ready || seen.Running():
			return seen.Ready || seen.Waiting(), nil
		case seen.Error != "":
			return false, errors.New(seen.Error)
		}
		return false, control.ErrStoppedEarly
	})
}

// child is a flow's detached process, as the process that launched it sees it.
type child struct {
	*exec.Cmd
	// stderr is a pipe, as a file would be empty on a full disk.
	stderr headBuffer
	exited chan struct{}
}

// headBuffer keeps the start of what is written to it.
type headBuffer []byte

func (w *headBuffer) Write(text []byte) (int, error) {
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
func (j job) launch(ctx context.Context, previous launch, trigger Trigger) (*child, error) {
	cmd := &child{Cmd: j.command(), exited: make(chan struct{})}
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = "/", &cmd.stderr, &syscall.SysProcAttr{Setsid: true}
	cmd.Env = append(cmd.Environ(), triggerVariable+"="+string(trigger))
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
		seen, err := j.dir.observe(ctx)
		if err == nil && gone && seen.Launch == previous {
			err = cmd.failure(j.flow)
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
func explainDisk(h *home.Home, err error) error {
	full := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
	if !full || strings.Contains(err.Error(), "\n  ") {
		return err
	}
	return connectors.WithRemedy(err, "free space on the disk of %s, and start the flow again", h.Dir())
}

// command runs the flow in the foreground of a new process. That process reads
// the flow's settings from the home, so no secret is among its arguments.
func (j job) command() *exec.Cmd {
	return exec.Command(j.executable, "--home", j.home.Dir(), "run", j.flow.ID, "--quiet")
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
