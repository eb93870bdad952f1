package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

func (s *shell) flowFile(flow, name string) string {
	return filepath.Join(s.home, "flows", strings.TrimSpace(s.eval(`print(get_flow("`+flow+`").stats().id)`)), name)
}

func TestServeNamesTheFlowsOfAnEarlierVersionUntilTheyAreStartedOrStopped(t *testing.T) {
	shop := newServedShop(t)
	for _, flow := range []string{"running", "died", "unwanted", "foreground"} {
		shop.save(flow, "")
	}
	shop.save("unstarted", "")
	shop.save("completed", ".full_sync()")
	shop.eval("start running\nstart died\nstart unwanted\nstart completed\nwait completed")
	shop.kill("died")
	shop.kill("unwanted")
	// The earlier version wrote every other file as this one does.
	for _, flow := range []string{"running", "died", "unwanted", "completed"} {
		expect.NoError(t, os.Remove(shop.flowFile(flow, "intent.json")))
	}
	shop.eval("stop unwanted")
	foreground := exec.Command(binary, "--home", shop.home, "run", "foreground")
	expect.NoError(t, foreground.Start())
	defer func() { _ = foreground.Process.Kill(); _ = foreground.Wait() }()
	poll.Until(t, "the foreground run", func() bool { return shop.status("foreground").Phase == "cdc" })

	served := shop.serve(t)
	poll.Until(t, "the remedy", func() bool { return strings.Contains(served.logged(), "start running") })
	pid := shop.status("running").PID
	shop.eval("start running\nstart foreground")
	expect.Equal(t, shop.status("running").PID, pid)
	expect.NoError(t, syscall.Kill(pid, syscall.SIGTERM))
	served.await("restarts_total", "running", 1)
	expect.Equal(t, served.metric("wanted", "foreground"), 0)
	expect.Equal(t, shop.status("died").Status, "error")
	for flow, want := range map[string]int{"running": 1, "died": 1, "unwanted": 0, "foreground": 0, "unstarted": 0, "completed": 0} {
		if got := strings.Count(served.logged(), "run: start "+flow); got != want {
			t.Errorf("the log names %s %d times, want %d", flow, got, want)
		}
	}
}

func TestANewerIntentOrNoteOfAClusterIsRefusedUntouched(t *testing.T) {
	shop := newServedShop(t)
	shop.save("later", ".full_sync()")
	const newer = `{"version": 99, "intent": {"of": "a later shape"}}`
	for _, name := range []string{"intent.json", "cluster.json"} {
		path := shop.flowFile("later", name)
		expect.NoError(t, os.WriteFile(path, []byte(newer), 0o600))
		for _, command := range []string{"start later", "stop later"} {
			shop.fails(command, name+" has format version 99", "upgrade tap")
		}
		if content, err := os.ReadFile(path); string(content) != newer {
			t.Fatalf("%s now holds %s, %v", name, content, err)
		}
		if _, stderr, err := shop.try("run", "later"); err == nil || !strings.Contains(stderr, name+" has format version 99") {
			t.Errorf("run gave %v: %s", err, stderr)
		}
		expect.NoError(t, os.Remove(path))
	}
}
