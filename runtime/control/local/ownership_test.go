package local

import (
	"context"
	"strings"
	"sync"
	"testing"

	"tap/internal/expect"
	"tap/runtime/control"
	"tap/runtime/graph"
)

// own claims dir as a flow's process does, with no engine. The result gives it up.
func own(t *testing.T, dir Folder) (p *process, exit func(status string)) {
	t.Helper()
	p = &process{flow: graph.New("test"), dir: dir, opened: make(chan struct{})}
	p.ctx, p.stop = context.WithCancel(t.Context())
	expect.NoError(t, p.claim())
	var server sync.WaitGroup
	server.Go(func() { serve(p.listener, p.answer) })
	return p, func(status string) {
		if status != control.StatusRunning {
			expect.NoError(t, p.publish(p.measure().ended(status, nil)))
		}
		expect.NoError(t, p.listener.Close())
		server.Wait()
		expect.NoError(t, p.lock.Unlock())
	}
}

func TestProbesNeitherFailAClaimNorSeeAFalseDeath(t *testing.T) {
	dir := Folder(t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	var probes sync.WaitGroup
	defer probes.Wait()
	defer cancel()
	for range 2 {
		probes.Go(func() {
			for ctx.Err() == nil {
				if seen, err := dir.observe(ctx); ctx.Err() == nil && (err != nil || seen.Error != "") {
					t.Errorf("a probe saw %+v, %v", seen, err)
				}
			}
		})
	}
	for range 30 {
		_, exit := own(t, dir)
		exit(control.StatusStop)
	}
}

func TestAnOwnerThatLeavesNoLastWordIsInError(t *testing.T) {
	dir := Folder(t.TempDir())
	_, exit := own(t, dir)
	if err := (&process{dir: dir}).claim(); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second claim gave %v", err)
	}
	exit(control.StatusRunning)
	seen, err := dir.observe(t.Context())
	expect.NoError(t, err)
	if seen.Status.Status != control.StatusError || seen.PID != 0 {
		t.Errorf("saw %+v", seen)
	}
}

func TestAnOwnerThatDoesNotAnswerNeverLooksHealthy(t *testing.T) {
	t.Parallel()
	dir := Folder(t.TempDir())
	frozen := &process{dir: dir}
	expect.NoError(t, frozen.claim())
	defer frozen.lock.Close()
	defer frozen.listener.Close()
	seen, err := dir.observe(t.Context())
	expect.NoError(t, err)
	if seen.Phase != control.PhaseUnresponsive || !strings.Contains(seen.Error, "kill -9") {
		t.Errorf("saw %+v", seen)
	}
}

func TestARequestFromAnotherVersionIsRefused(t *testing.T) {
	dir := Folder(t.TempDir())
	p, exit := own(t, dir)
	defer exit(control.StatusStop)
	var answer response
	expect.NoError(t, dir.withSocketPath(func(path string) error {
		return exchange(t.Context(), path, request{protocolVersion + 1, control.Request{Op: opStop}}, &answer)
	}))
	if !strings.Contains(answer.Error, "another version") || p.ctx.Err() != nil {
		t.Errorf("the answer was %+v, and the flow's context has %v", answer, p.ctx.Err())
	}
}
