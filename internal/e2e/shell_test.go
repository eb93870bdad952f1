package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// binary is the tap under test.
var binary string

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	dir, err := os.MkdirTemp("", "tap-e2e")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "tap")
	if output, err := exec.Command("go", "build", "-o", binary, "tap/cmd/tap").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "build tap: %v\n%s", err, output)
		return 1
	}
	return testserver.Main(m)
}

// shell runs tap in a home of its own, and stops its flows after the test.
type shell struct {
	t    testing.TB
	home string
	env  []string
}

func newShell(t testing.TB) *shell {
	// A third zone, which no result may depend on.
	s := &shell{t: t, home: t.TempDir(), env: append(os.Environ(), "TZ=America/St_Johns")}
	t.Cleanup(func() {
		var flows []struct{ Name, Status string }
		expect.NoError(t, json.Unmarshal([]byte(s.eval("show flows --json")), &flows))
		for _, flow := range flows {
			if flow.Status == "running" {
				s.eval("stop " + flow.Name)
			}
		}
	})
	return s
}

func (s *shell) try(args ...string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd := exec.Command(binary, append([]string{"--home", s.home}, args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = s.env, &out, &errOut
	err = cmd.Run()
	return out.String(), errOut.String(), err
}

func (s *shell) run(args ...string) string {
	s.t.Helper()
	stdout, stderr, err := s.try(args...)
	if err != nil {
		s.t.Fatalf("tap %s: %v\n%s%s", strings.Join(args, " "), err, stdout, stderr)
	}
	return stdout
}

func (s *shell) eval(text string) string {
	s.t.Helper()
	return s.run("-e", text)
}

// fails wants an error that has every part.
func (s *shell) fails(text string, parts ...string) string {
	s.t.Helper()
	_, stderr, err := s.try("-e", text)
	for _, part := range parts {
		if err == nil || !strings.Contains(stderr, part) {
			s.t.Errorf("%s\ngave %v: %s\nwant a failure with %q", text, err, stderr, part)
		}
	}
	return stderr
}

func declare(kind, name string, options connectors.Options) string {
	var pairs []string
	for option, value := range options {
		if value != "" {
			pairs = append(pairs, fmt.Sprintf("%q: %q", option, value))
		}
	}
	return fmt.Sprintf("DataSource(%q, %q, {%s}).save()", kind, name, strings.Join(pairs, ", "))
}

type flowStatus struct {
	Status, Phase, Error string
	PID                  int
	TotalRows            int `json:"total_rows"`
}

func (s *shell) status(flow string) (status flowStatus) {
	s.t.Helper()
	expect.NoError(s.t, json.Unmarshal([]byte(s.eval("status "+flow+" --json")), &status))
	return status
}

func (s *shell) kill(flow string) {
	s.t.Helper()
	status := s.status(flow)
	if status.PID <= 0 {
		s.t.Fatalf("%s is not running: %+v", flow, status)
	}
	expect.NoError(s.t, syscall.Kill(status.PID, syscall.SIGKILL))
	poll.Until(s.t, "the killed flow to show as an error", func() bool { return s.status(flow).Status == "error" })
}
