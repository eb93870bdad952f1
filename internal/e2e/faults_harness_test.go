package e2e

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"tap/internal/expect"
	"tap/internal/poll"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/home"
)

// harness starts and kills the flows of one home, while traffic changes their source.
type harness struct {
	*shell
	random  *rand.Rand
	control *control.Controller
	flows   []*victim

	// writing is shared by the transactions of the traffic, and locked to hold them back. steps counts them.
	writing sync.RWMutex
	steps   atomic.Int64
}

// victim is a flow that faults happen to.
type victim struct {
	name, root string
	// write matches a message that writes rows of the flow's.
	write          string
	source, target link
	kills          map[string]int
	// takesLateWrites means that its target cannot refuse one, so that the flow must notice it.
	takesLateWrites bool
	// compare checks its target against what the source's own SQL gives.
	compare func()
}

func newHarness(t *testing.T, seed uint64) *harness {
	h := &harness{shell: newShell(t), random: rand.New(rand.NewPCG(seed, 0))}
	opened, err := home.Open(h.home, nil)
	expect.NoError(t, err)
	h.control = control.New(opened, local.New(opened, binary))
	t.Cleanup(h.showLogsOnFailure)
	return h
}

// repeat calls work in the background, until it fails or the test ends.
func repeat(t testing.TB, pace time.Duration, work func(context.Context) error) {
	var worker sync.WaitGroup
	worker.Go(func() {
		for range time.Tick(pace) {
			err := work(t.Context())
			if t.Context().Err() != nil {
				return
			} else if err != nil {
				t.Error(err)
				return
			}
		}
	})
	t.Cleanup(worker.Wait)
}

// keepWriting adds a writer to the traffic.
func (h *harness) keepWriting(pace time.Duration, commit func(context.Context) error) {
	repeat(h.t, pace, func(ctx context.Context) error {
		h.writing.RLock()
		defer h.writing.RUnlock()
		defer h.steps.Add(1)
		return commit(ctx)
	})
}

// quietly holds the traffic back while work runs.
func (h *harness) quietly(work func()) {
	h.writing.Lock()
	defer h.writing.Unlock()
	work()
}

// pass lets a random number of transactions go by.
func (h *harness) pass(most int) {
	goal := h.steps.Load() + int64(h.random.IntN(most+1))
	h.watchFor("more traffic", func() bool { return h.steps.Load() >= goal })
}

// watchFor is poll.Until for a moment that is soon over.
func (h *harness) watchFor(what string, done func() bool) {
	h.t.Helper()
	deadline := time.Now().Add(poll.Deadline)
	for ticks := time.Tick(time.Millisecond); !done(); {
		if (<-ticks).After(deadline) || h.t.Failed() {
			h.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (h *harness) statusOf(v *victim) control.Status {
	status, err := h.control.Status(h.t.Context(), v.name)
	expect.NoError(h.t, err)
	return status
}

func (h *harness) start(v *victim) {
	h.t.Helper()
	expect.NoError(h.t, h.control.Start(h.t.Context(), v.name))
}

func (h *harness) catchUp(v *victim) {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.t.Context(), poll.Deadline)
	defer cancel()
	expect.NoError(h.t, h.control.Wait(ctx, v.name))
}

func (h *harness) showLogsOnFailure() {
	for _, v := range h.flows {
		if h.t.Failed() {
			h.t.Logf("%s: %+v\n%s", v.name, h.status(v.name), h.eval("logs "+v.name+" -n 15"))
		}
	}
}

// killWhen sends SIGKILL to flows as soon as wait returns.
func (h *harness) killWhen(wait func(), flows ...*victim) {
	h.t.Helper()
	var pids []int
	for _, v := range flows {
		status := h.statusOf(v)
		if status.PID <= 0 {
			h.t.Fatalf("%s is not running: %+v", v.name, status)
		}
		pids = append(pids, status.PID)
	}
	wait()
	for _, pid := range pids {
		expect.NoError(h.t, syscall.Kill(pid, syscall.SIGKILL))
	}
	for _, v := range flows {
		h.watchFor("the killed flow to show as an error", func() bool { return h.statusOf(v).Status == control.StatusError })
	}
}
