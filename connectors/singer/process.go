package singer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// stopGrace is how long a program has between SIGTERM and SIGKILL.
const stopGrace = 2 * time.Second

// invocation is what one run of a program is given.
type invocation struct {
	flags []string
	// files are passed as "--NAME PATH", after the config. A nil one is left out.
	files     map[string][]byte
	startDate string
	stdin     io.Reader
	stdout    io.Writer
}

// process is one run, in a process group of its own.
type process struct {
	cancel context.CancelFunc
	// done is closed once the group and its files are gone, and err is set.
	done chan struct{}
	err  error
}

// exitError is a failed run, with its last words already masked.
type exitError struct {
	name   string
	cause  error
	stderr []string
}

func (e *exitError) Unwrap() error { return e.cause }

func (e *exitError) Error() string {
	return strings.Join(append([]string{fmt.Sprintf("%s failed: %v", e.name, e.cause)}, e.stderr...), "\n  ")
}

// start runs the program until it exits or ctx ends.
func (p *program) start(ctx context.Context, run invocation) (*process, error) {
	g, err := startGuard()
	if err != nil {
		return nil, err
	}
	arguments, err := p.writeFiles(g.folder, run)
	if err != nil {
		return nil, errors.Join(err, g.end())
	}
	ctx, cancel := context.WithCancel(ctx)
	stderr := newStderrLog(p)
	cmd := exec.CommandContext(ctx, p.path, slices.Concat(p.arguments, arguments, run.flags)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = p.directory, run.stdin, run.stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.group()}
	cmd.Cancel, cmd.WaitDelay = func() error { return g.signal(syscall.SIGTERM) }, stopGrace
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, errors.Join(fmt.Errorf("start %s: %w", p.name, err), g.end())
	}
	running := &process{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(running.done)
		defer cancel()
		err := cmd.Wait()
		stderr.finish()
		if ctx.Err() != nil {
			running.err = ctx.Err()
		} else if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			running.err = &exitError{p.name, err, stderr.last}
		}
		if err := g.end(); err != nil {
			p.log.Warn("could not remove the program's config", "error", err)
		}
	}()
	return running, nil
}

func (p *program) writeFiles(folder string, run invocation) (arguments []string, err error) {
	config := maps.Clone(p.config)
	if run.startDate != "" {
		config["start_date"], _ = json.Marshal(run.startDate) // text always marshals
	}
	files := map[string][]byte{}
	maps.Copy(files, run.files)
	if files["config"], err = json.Marshal(config); err != nil {
		return nil, err
	}
	for _, name := range []string{"config", "catalog", "properties", "state"} {
		if files[name] != nil {
			path := filepath.Join(folder, name+".json")
			arguments = append(arguments, "--"+name, path)
			err = errors.Join(err, os.WriteFile(path, files[name], 0o600))
		}
	}
	return arguments, err
}

func (p *process) stop() {
	p.cancel()
	<-p.done
}

// output is what a tap prints. It ends with io.EOF only if the tap succeeds, so
// that a line which a crash has cut short is not taken for a malformed one.
type output struct {
	*process
	pipe    *os.File
	release func() bool
}

func (p *program) startTap(ctx context.Context, run invocation) (*output, error) {
	pipe, stdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	run.stdout = stdout
	running, err := p.start(ctx, run)
	if err != nil {
		return nil, errors.Join(err, pipe.Close())
	}
	// A process that has left the group may hold the pipe open.
	return &output{running, pipe, context.AfterFunc(ctx, func() { _ = pipe.Close() })}, nil
}

func (o *output) Read(buffer []byte) (int, error) {
	n, err := o.pipe.Read(buffer)
	if err != nil {
		<-o.done
		if o.err != nil {
			err = o.err
		}
	}
	return n, err
}

func (o *output) Close() error {
	o.release()
	o.stop()
	return o.pipe.Close()
}
