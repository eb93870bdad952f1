package singer

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	guardFlag     = "--guard-singer-process"
	folderPattern = "tap-singer-"
)

// guard is a copy of this program that leads a tap's or a target's process group.
// If this process is killed, the guard ends the group and removes the folder
// with the config. No system call does that for a whole group, or at all on macOS.
type guard struct {
	cmd    *exec.Cmd
	folder string
}

// RunGuard returns at once, unless this process was started as a guard.
func RunGuard() {
	if len(os.Args) != 3 || os.Args[1] != guardFlag || !strings.HasPrefix(filepath.Base(os.Args[2]), folderPattern) {
		return
	}
	signal.Ignore(syscall.SIGTERM, syscall.SIGHUP)
	// Nothing is written to the input, which ends when the parent does.
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = os.RemoveAll(os.Args[2])
	_ = syscall.Kill(-os.Getpid(), syscall.SIGTERM)
	time.Sleep(stopGrace)
	_ = syscall.Kill(-os.Getpid(), syscall.SIGKILL)
	os.Exit(1)
}

func startGuard() (*guard, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", folderPattern)
	if err != nil {
		return nil, err
	}
	g := &guard{cmd: exec.Command(self, guardFlag, folder), folder: folder}
	g.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err = g.cmd.StdinPipe(); err == nil {
		err = g.cmd.Start()
	}
	if err != nil {
		_ = os.Remove(folder)
		return nil, fmt.Errorf("start a guard: %w", err)
	}
	return g, nil
}

func (g *guard) group() int { return g.cmd.Process.Pid }

func (g *guard) signal(signal syscall.Signal) error { return syscall.Kill(-g.group(), signal) }

// end kills whatever is left of the group.
func (g *guard) end() error {
	err := os.RemoveAll(g.folder)
	_ = g.signal(syscall.SIGKILL) // fails only if nothing is left
	_ = g.cmd.Wait()              // reports the signal
	return err
}
