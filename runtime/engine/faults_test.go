package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tap/connectors"
	"tap/internal/poll"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/meter"
	"tap/runtime/state"
)

// The steps that can fail.
const (
	atScan      = "scan"
	atOpenLog   = "opening of a log"
	atLogRead   = "log read"
	beforeWrite = "write before it is applied"
	afterWrite  = "write after it is applied"
	atCommit    = "state commit before it is stored"
	afterCommit = "state commit after it is stored"
	atAck       = "acknowledgement"
	atProbe     = "probe"
)

// mostSteps bounds the search for the first N that a scenario does not reach.
const mostSteps = 200

// faultyRig is a rig whose connections and state disk ask trip before each step.
type faultyRig struct {
	*rig
	trip       func(ctx context.Context, step string) error
	stallLimit time.Duration
	acks       atomic.Int64
}

// newFaultyRig has a join, and target keys that must be remembered and that move between rows.
func newFaultyRig(t *testing.T) *faultyRig {
	f := &faultyRig{rig: newRig(t, `CREATE TABLE p (id INTEGER PRIMARY KEY, v INTEGER); CREATE TABLE c (id INTEGER PRIMARY KEY, p INTEGER, code INTEGER);`+
		numbered("p", 5, "i, i")+numbered("c", 6, "i, 1 + i % 5, 10 * i"),
		read("p"), filter("v > 0"), embedAll("c", "c", "id", "p"), graph.Step{Unwind: &graph.Unwind{Path: "c", Flat: true}},
		script("return {id: record.id, v: record.v, code: record.c.code}"), write("out", "code"))}
	f.flow.Steps[0].Read.Tuning = graph.ReadTuning{LoadBatch: 2, LogBatch: 2}
	return f
}

func (f *faultyRig) start() {
	f.must(f.store.Close())
	var opened atomic.Bool
	store, err := state.OpenOn(errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		step := map[errorfs.OpKind]string{errorfs.OpFileWrite: atCommit, errorfs.OpFileSyncData: afterCommit}[op.Kind]
		if opened.Load() && strings.HasSuffix(op.Path, ".log") && step != "" && f.trip(context.Background(), step) != nil {
			return syscall.ENOSPC
		}
		return nil
	})), f.stateDir())
	f.must(err)
	opened.Store(true)
	f.store = store
	f.engine = engine.New(engine.Config{
		Flow: f.flow, Store: store, Ledger: f.ledger, Log: slog.New(slog.DiscardHandler), StallLimit: f.stallLimit, ConfirmPeriod: time.Nanosecond,
		Connect: func(ctx context.Context, name string, limit int) (connectors.Conn, error) {
			conn, err := f.connect(ctx, name, limit)
			if err != nil {
				return nil, err
			}
			return faultyConn{conn.(transactingConn), f, new(atomic.Bool)}, nil
		},
	})
	ctx, cancel := context.WithCancel(context.Background())
	running, result := f.engine, make(chan error, 1)
	f.cancel, f.result = func() { opened.Store(false); cancel() }, result
	go func() { result <- running.Run(ctx) }()
}

func (f *faultyRig) catchUp() error {
	ctx, cancel := context.WithTimeout(f.t.Context(), poll.Deadline)
	defer cancel()
	return f.engine.Wait(ctx)
}

// expectRight starts the flow again if the injected fault has ended it, after changing the source further.
func (f *faultyRig) expectRight() {
	f.t.Helper()
	err := f.catchUp()
	if errors.Is(err, errCrash) || err != nil && strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
		_ = f.stop() // Wait has reported it
		f.change("UPDATE c SET code = code + 1000 WHERE id % 2 = 0")
		f.start()
		err = f.catchUp()
	}
	f.must(err)
	f.expectNow("SELECT id, v, code FROM out", f.rows(f.src, "SELECT p.id, v, code FROM p JOIN c ON c.p = p.id WHERE v > 0")...)
}

// failAt plays a scenario with the nth such step failing, and reports whether there was one.
func failAt(t *testing.T, step string, n int64, cause error) bool {
	f := newFaultyRig(t)
	var seen atomic.Int64
	f.trip = func(_ context.Context, at string) error {
		if at == step && seen.Add(1) == n {
			return cause
		}
		return nil
	}
	f.start()
	f.expectRight()
	for _, changes := range []string{
		"INSERT INTO c VALUES (7, 1, 70), (8, 6, 80); UPDATE c SET code = code + 1 WHERE id < 3; UPDATE p SET v = 0 WHERE id = 4; INSERT INTO p VALUES (6, 6)",
		"DELETE FROM c WHERE id = 7; UPDATE c SET code = 70, p = 5 WHERE id = 1; DELETE FROM p WHERE id = 3; UPDATE p SET v = 9 WHERE id = 4",
	} {
		acks := f.acks.Load()
		f.change(changes)
		f.expectRight()
		if step == atAck {
			poll.Until(t, "an acknowledgement", func() bool { return f.acks.Load() > acks })
		}
	}
	f.expectRight()
	return seen.Load() >= n
}

func TestAFaultAtAnyStepLeavesTheTargetRight(t *testing.T) {
	for step, causes := range map[string][]error{
		atScan: {errCrash, errCut}, atLogRead: {errCrash, errCut}, beforeWrite: {errCrash, errCut}, afterWrite: {errCrash, errCut},
		atCommit: {errCrash}, afterCommit: {errCrash}, atAck: {errCrash, errCut},
	} {
		for _, cause := range causes {
			t.Run(fmt.Sprintf("%s, %v", step, cause), func(t *testing.T) {
				t.Parallel()
				n := int64(0)
				for reached := true; reached && n < mostSteps; {
					n++
					reached = false
					t.Run(fmt.Sprint(n), func(t *testing.T) { reached = failAt(t, step, n, cause) })
				}
				if n < 3 || n == mostSteps {
					t.Errorf("the scenario had %d such steps", n-1)
				}
			})
		}
	}
}

func TestAStallIsShownAndThenRetried(t *testing.T) {
	for step, subject := range map[string]string{atScan: "read Src.", beforeWrite: "write Dst.out", atProbe: "reach "} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			f := newFaultyRig(t)
			var stalling atomic.Bool
			stalling.Store(step != atProbe)
			f.stallLimit, f.trip = 2*time.Second, func(ctx context.Context, at string) error {
				if at != step || !stalling.Load() {
					return nil
				}
				<-ctx.Done()
				return ctx.Err()
			}
			f.start()
			if step == atProbe {
				f.expectRight()
				stalling.Store(true)
			}
			for _, phase := range []meter.Phase{meter.PhaseStalled, meter.PhaseRetrying} {
				poll.Until(t, string(phase), func() bool {
					stats := f.engine.Stats()
					return stats.Phase == phase && strings.Contains(stats.LastError, subject) && stats.Delay > 0
				})
			}
			stalling.Store(false)
			f.expectRight()
		})
	}
}

func TestAStallShowsTheCauseThatItsConnectorGives(t *testing.T) {
	for _, step := range []string{atScan, atLogRead} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			f := newFaultyRig(t)
			unblocked := make(chan struct{})
			f.stallLimit, f.trip = 2*time.Second, func(ctx context.Context, at string) error {
				if at != step {
					return nil
				}
				defer connectors.ReportWait(ctx, "the applier is blocked")()
				select {
				case <-unblocked:
				case <-ctx.Done():
				}
				return ctx.Err()
			}
			f.start()
			<-f.engine.Ready()
			f.change("UPDATE p SET v = 7")
			poll.Until(t, "the cause", func() bool { return strings.Contains(f.engine.Stats().LastError, "the applier is blocked") })
			close(unblocked)
			f.expectRight()
		})
	}
}

func TestALockTimeoutIsRetriedEvenAtTheStart(t *testing.T) {
	f := newFaultyRig(t)
	var tries atomic.Int64
	f.trip = func(_ context.Context, at string) error {
		if at == atOpenLog && tries.Add(1) == 1 {
			return connectors.Locked(errors.New("lock timeout"))
		}
		return nil
	}
	f.start()
	f.expectRight()
	if tries.Load() < 2 {
		t.Errorf("the log was opened %d times", tries.Load())
	}
}
