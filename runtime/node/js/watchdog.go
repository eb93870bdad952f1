package js

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/dop251/goja"

	"tap/runtime/node"
)

const tick = 50 * time.Millisecond

// watchdog stops a script that runs too long on a row, or whose context ends.
//
// One timer ticks for as long as rows keep coming, so a row costs neither a
// timer nor a reading of the clock, and an idle runner needs no closing. It
// counts ticks, so time in which the process is suspended is not held against a row.
type watchdog struct {
	limits Limits

	mu      sync.Mutex
	ticking bool
	row     watchedRow
}

type watchedRow struct {
	ctx     context.Context
	vm      *goja.Runtime // nil between rows
	ticks   int
	waiting bool
	waited  time.Duration
	stopped error
}

func (w *watchdog) begin(ctx context.Context, vm *goja.Runtime) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.row = watchedRow{ctx: ctx, vm: vm}
	if !w.ticking {
		w.ticking = true
		time.AfterFunc(tick, w.check)
	}
}

// end says why the row was stopped, if it was.
func (w *watchdog) end() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	stopped := w.row.stopped
	w.row = watchedRow{}
	return stopped
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ticking = w.row.vm != nil
	if !w.ticking {
		return
	}
	time.AfterFunc(tick, w.check)
	if err := w.row.ctx.Err(); err != nil {
		w.row.stop(err)
	} else if !w.row.waiting {
		// The first tick may come at the very start of the row.
		if time.Duration(w.row.ticks)*tick >= w.limits.Run {
			w.row.stop(fmt.Errorf("%w: more than %v on one row", node.ErrTimeout, w.limits.Run))
		}
		w.row.ticks++
	}
}

func (r *watchedRow) stop(cause error) {
	if r.stopped == nil {
		r.stopped = cause
		r.vm.Interrupt(cause)
	}
}

// Stop ends the script with an error that it cannot catch.
func (w *watchdog) Stop(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.row.stop(cause)
}

// Wait runs a helper that blocks, against the row's limit on waiting.
func (w *watchdog) Wait(blocking func(context.Context) error) error {
	w.mu.Lock()
	w.row.waiting = true
	ctx, cancel := context.WithTimeout(w.row.ctx, w.limits.Wait-w.row.waited)
	w.mu.Unlock()
	defer cancel()

	start := time.Now()
	err := blocking(ctx)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.row.waiting = false
	w.row.waited += time.Since(start)
	if ended := w.row.ctx.Err(); ended != nil {
		w.row.stop(ended)
	} else if w.row.waited >= w.limits.Wait {
		w.row.stop(fmt.Errorf("%w: it waited more than %v on one row", node.ErrTimeout, w.limits.Wait))
	}
	return cmp.Or(w.row.stopped, err)
}
