package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// pool is a Temporal server, and the workers that have joined it.
type pool struct {
	t        testing.TB
	temporal *testserver.TemporalServer
	// env is given to every shell and worker that is made from now on.
	env     []string
	workers []*poolWorker
}

// poolWorker reaches Temporal through a link of its own.
type poolWorker struct {
	*exec.Cmd
	link link
	home string
	log  string
}

func newPool(t testing.TB, namespaces ...string) *pool {
	return poolOn(t, testserver.Temporal(t, namespaces...))
}

func poolOn(t testing.TB, temporal *testserver.TemporalServer) *pool {
	// The first worker makes the key there.
	user := t.TempDir()
	return &pool{t: t, temporal: temporal, env: append(os.Environ(), "HOME="+user, "XDG_CONFIG_HOME="+user, "TAP_CLUSTER_KEY=")}
}

// shell has an empty home, and is pointed at the pool.
func (p *pool) shell(env ...string) *shell {
	return &shell{t: p.t, home: p.t.TempDir(), env: slices.Concat(p.env, []string{"TAP_TEMPORAL=" + p.temporal.Address}, env)}
}

// declare saves a database with its secrets in variables, which it adds to the shell and the pool.
func (p *pool) declare(s *shell, name string, d *database) {
	options := maps.Clone(d.options)
	secret := map[bool]string{true: "uri", false: "password"}[d.kind == "mongodb"]
	variable := strings.ToUpper(name + "_" + secret)
	p.env, s.env = append(p.env, variable+"="+options[secret]), append(s.env, variable+"="+options[secret])
	options[secret] = "$"
	s.eval(strings.Replace(declare(d.kind, name, options), `"$"`, fmt.Sprintf("env(%q)", variable), 1))
}

func (p *pool) join(env ...string) *poolWorker {
	p.t.Helper()
	return p.joinWith(p.t.TempDir(), env...)
}

// joinWith starts a worker in a home that an earlier one may have used.
func (p *pool) joinWith(dir string, env ...string) *poolWorker {
	p.t.Helper()
	w := &poolWorker{link: newLink(p.t, "temporal", p.temporal.Address), home: dir, log: filepath.Join(p.t.TempDir(), "log")}
	log, err := os.Create(w.log)
	expect.NoError(p.t, err)
	defer log.Close()
	// The worker takes the shell's place, and is killed if this process ends first.
	w.Cmd = exec.Command("sh", "-c", `exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$0" --home "$1" worker`, binary, dir)
	w.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err = w.StdinPipe()
	expect.NoError(p.t, err)
	w.Env, w.Stderr = slices.Concat(p.env, []string{"TAP_TEMPORAL=" + w.link.Listen}, env), log
	expect.NoError(p.t, w.Start())
	p.workers = append(p.workers, w)
	p.t.Cleanup(func() {
		p.kill(w)
		if p.t.Failed() {
			p.t.Logf("the log of worker %d:\n%s", w.Process.Pid, w.logged())
		}
	})
	poll.Until(p.t, "the worker to join", func() bool { return strings.Contains(w.logged(), "joined the pool") })
	return w
}

// kill ends only the worker's own process, and waits for those of its flows to follow.
func (p *pool) kill(w *poolWorker) {
	if w.ProcessState == nil {
		_ = w.Process.Kill()
		_ = w.Wait()
		poll.Until(p.t, "the flows of a killed worker to exit", func() bool { return len(w.holders()) == 0 })
	}
}

// leave ends workers cleanly, and all at once.
func (p *pool) leave(workers ...*poolWorker) {
	p.t.Helper()
	for _, w := range workers {
		expect.NoError(p.t, w.Process.Signal(syscall.SIGTERM))
	}
	for _, w := range workers {
		expect.NoError(p.t, w.Wait())
	}
}

func (w *poolWorker) logged() string {
	log, _ := os.ReadFile(w.log)
	return string(log)
}

func (w *poolWorker) is(name string) bool {
	return strings.HasSuffix(name, ":"+strconv.Itoa(w.Process.Pid))
}

// holders lists the live processes that the worker has started for flows.
func (w *poolWorker) holders() (pids []int) {
	for _, match := range regexp.MustCompile(`"flow started" .* pid=(\d+)`).FindAllStringSubmatch(w.logged(), -1) {
		if pid, _ := strconv.Atoi(match[1]); syscall.Kill(pid, 0) == nil && !isZombie(match[1]) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// isZombie is for an orphan where nothing reaps those, as in some containers.
func isZombie(pid string) bool {
	stat, _ := os.ReadFile("/proc/" + pid + "/stat")
	return bytes.Contains(stat, []byte(") Z "))
}

type clusterStatus struct {
	flowStatus
	Name    string
	Workers []string
	Tables  []struct{ Read int }
}

func (s *shell) clusterFlows() map[string]clusterStatus {
	s.t.Helper()
	var listed []clusterStatus
	expect.NoError(s.t, json.Unmarshal([]byte(s.eval("show flows --json")), &listed))
	flows := map[string]clusterStatus{}
	for _, flow := range listed {
		flows[flow.Name] = flow
	}
	return flows
}

// awaitHandOver returns once every group is at work on another worker than gone.
func (s *shell) awaitHandOver(gone *poolWorker) (flows map[string]clusterStatus) {
	s.t.Helper()
	poll.Until(s.t, "the flows to move", func() bool {
		flows = s.clusterFlows()
		for _, flow := range flows {
			if flow.Status != "running" {
				s.t.Fatalf("%s has ended: %+v", flow.Name, flow)
			}
			if slices.ContainsFunc(flow.Workers, gone.is) || flow.Phase != "initial_sync" && flow.Phase != "cdc" {
				return false
			}
		}
		return true
	})
	return flows
}

type workflowRun struct {
	Execution struct{ WorkflowID, RunID string }
	Status    string
}

func (p *pool) runs(query string) (runs []workflowRun) {
	p.t.Helper()
	expect.NoError(p.t, json.Unmarshal(p.temporal.JSON(p.t, "workflow", "list", "--query", query), &runs))
	return runs
}

// stored is every history, memo and heartbeat that Temporal has, with all base64 in it decoded.
func (p *pool) stored() string {
	var all strings.Builder
	for _, run := range p.runs("") {
		commands := []string{"show"}
		if strings.HasSuffix(run.Status, "RUNNING") {
			commands = append(commands, "describe")
		}
		for _, command := range commands {
			writeDecoded(&all, p.temporal.JSON(p.t, "workflow", command, "--workflow-id", run.Execution.WorkflowID, "--run-id", run.Execution.RunID))
		}
	}
	return all.String()
}

func writeDecoded(all *strings.Builder, text []byte) {
	all.Write(text)
	for quoted := range bytes.SplitSeq(text, []byte(`"`)) {
		if decoded, err := base64.StdEncoding.DecodeString(string(quoted)); err == nil && len(decoded) > 0 {
			writeDecoded(all, decoded)
		}
	}
}

// expectNotStored needs a text that Temporal does hold, to show that the search can find one.
func (p *pool) expectNotStored(public string, private ...string) {
	p.t.Helper()
	stored := strings.ToLower(p.stored())
	if !strings.Contains(stored, strings.ToLower(public)) {
		p.t.Errorf("the search did not find %q among %d bytes", public, len(stored))
	}
	for _, text := range private {
		if strings.Contains(stored, strings.ToLower(text)) || strings.Contains(stored, hex.EncodeToString([]byte(text))) {
			p.t.Errorf("Temporal holds %q", text)
		}
	}
}
