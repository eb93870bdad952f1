package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"tap/connectors"
	"tap/internal/poll"
)

// flow is a saved flow with default settings, alone in its home.
type flow struct {
	*lab
	name, home string
	process    *exec.Cmd
}

// endpoint is a data source of some kind.
type endpoint struct {
	kind    string
	options connectors.Options
}

// saveFlow takes the flow's methods, which know the endpoints as From and To.
func (l *lab) saveFlow(name string, from, to endpoint, methods string) *flow {
	f := &flow{lab: l, name: name, home: l.TempDir()}
	for name, e := range map[string]endpoint{"From": from, "To": to} {
		options, err := json.Marshal(e.options)
		l.must(err)
		f.eval(fmt.Sprintf("DataSource(%q, %q, %s).save()", e.kind, name, options))
	}
	f.eval(fmt.Sprintf("Flow(%q).%s.save()", name, methods))
	return f
}

func (f *flow) command(args ...string) *exec.Cmd {
	return exec.CommandContext(f.Context(), *binary, append([]string{"--home", f.home}, args...)...)
}

func (f *flow) eval(text string) {
	if output, err := f.command("-e", text).CombinedOutput(); err != nil {
		f.Fatalf("%s: %v\n%s", text, err, output)
	}
}

// start runs the flow in the foreground, and returns once it has caught up.
func (f *flow) start() {
	f.process = f.command("run", "--quiet", f.name)
	f.process.Stderr = os.Stderr
	if *profiles != "" {
		f.process.Env = append(os.Environ(), "TAP_PROFILE="+*profiles)
	}
	f.must(f.process.Start())
	poll.Until(f, "the flow to run", func() bool {
		output, err := f.command("-e", "wait "+f.name+" -t 3600").CombinedOutput()
		if err != nil && !strings.Contains(string(output), "the flow is not running") {
			f.Fatalf("wait %s: %v\n%s", f.name, err, output)
		}
		return err == nil
	})
}

// stop adds what the process has used to s.
func (f *flow) stop(s sample) sample {
	pid := f.process.Process.Pid
	s.cpu, s.peakBytes = f.cpuTime(pid), f.peakMemory(pid)
	f.must(f.process.Process.Signal(syscall.SIGTERM))
	f.must(f.process.Wait())
	if *profiles != "" {
		for _, kind := range []string{"cpu", "heap"} {
			f.must(os.Rename(filepath.Join(*profiles, fmt.Sprintf("%d.%s", pid, kind)), filepath.Join(*profiles, f.name+"."+kind)))
		}
	}
	return s
}

// catchUp times the flow from the start of its process until wait returns.
func (f *flow) catchUp() sample { return f.stop(f.timed(f.start)) }

// reload is a first run of the flow.
func (f *flow) reload() sample {
	f.eval("reset " + f.name)
	return f.catchUp()
}
