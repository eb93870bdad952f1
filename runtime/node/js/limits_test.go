package js_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/js"
)

func TestEndlessLoopIsStoppedAndTheNextRowRuns(t *testing.T) {
	limits := js.DefaultLimits()
	limits.Run = 200 * time.Millisecond
	for _, loop := range []string{
		`while (true) {}`,
		`do ; while (1 < 2)`,
		`for (let i = 0; ; ) {}`,
		`for (let i = 0; i >= 0; i++) {}`,
		`for (;;) try { while (true) {} } catch (e) {} finally { continue }`,
		`return {get a() { for (;;) {} }}`,
		`throw {toString() { for (;;) {} }}`,
		`Promise.resolve().then(() => { for (;;) {} })`,
	} {
		t.Run(loop, func(t *testing.T) {
			t.Parallel()
			op, findings := limits.Script(graph.JS{Code: "if (record.loop) {\n" + loop + "\n}\nreturn record"}, node.Layout{})
			f := start(t, op, findings, node.Env{})
			_, err := apply(t, f, record("loop", connectors.Bool(true)))
			expect.Error(t, err, "line 2: the script ran too long: more than 200ms on one row")
			if !errors.Is(err, node.ErrTimeout) {
				t.Errorf("%v does not wrap ErrTimeout", err)
			}
			wantValue(t, only(t, f, record("id", connectors.Int(1))).Get("id"), connectors.Int(1))
		})
	}
}

// onWrite calls a function whenever a script logs.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestEndOfContextStopsAScript(t *testing.T) {
	for _, work := range []string{`while (true) {}`, `try { sleep(50000) } catch (e) {}`} {
		ctx, cancel := context.WithCancel(t.Context())
		op, findings := js.Script(graph.JS{Code: `if (record.busy) { log.info("started"); ` + work + ` } return record`}, node.Layout{})
		f := start(t, op, findings, node.Env{Log: slog.New(slog.NewTextHandler(onWrite(cancel), nil))})
		if _, err := f(ctx, &node.Event{}, record("busy", connectors.Bool(true)), nil); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v, want a cancellation", work, err)
		}
		only(t, f, connectors.Record{})
	}
}

func TestSleepHasItsOwnLimitForEachRow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := script(t, "for (let i = 0; i < record.naps; i++)\n try { sleep(10000) } catch (e) {}\nreturn record"), time.Now()
		only(t, f, record("naps", connectors.Int(5)))
		only(t, f, record("naps", connectors.Int(5)))
		if slept := time.Since(began); slept != 100*time.Second {
			t.Errorf("slept for %v, want 100s", slept)
		}
		_, err := apply(t, f, record("naps", connectors.Int(7)))
		expect.Error(t, err, "line 2: the script ran too long: it waited more than 1m0s on one row")
		if !errors.Is(err, node.ErrTimeout) {
			t.Errorf("%v does not wrap ErrTimeout", err)
		}
	})
}
