package dataflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"tap/connectors"
	"tap/runtime/node"
	"tap/runtime/state"
)

// ErrDeferred rejects a row that was not tried, because a script has just hung on another.
var ErrDeferred = errors.New("not tried")

// rowWise replaces the rows of each change by the results of a function.
type rowWise struct {
	env    Env
	method string
	op     *node.Op
	// funcs has one function for each worker, made on first use.
	funcs []node.Func
}

// RowWise makes an operator of a function from a row to rows. method starts its errors.
func RowWise(env Env, method string, op *node.Op) Operator {
	return &rowWise{env: env, method: method, op: op}
}

func (*rowWise) Index(int) state.Space { return "" }

func (o *rowWise) Apply(ctx context.Context, txn *state.Txn, inputs []Input) (Output, error) {
	changes, workers := inputs[0].Changes, 1
	if o.op.Costly {
		workers = Workers(len(changes))
	}
	for len(o.funcs) < workers {
		f, err := o.op.NewFunc(o.env.Env)
		if err != nil {
			return Output{}, o.fault(err)
		}
		o.funcs = append(o.funcs, f)
	}
	if workers == 1 {
		return Output{Changes: changes}, o.runWorker(ctx, o.funcs[0], changes)
	}
	errs := make([]error, workers)
	Spread(txn, workers, len(changes), func(worker int, _ *state.Txn, from, to int) {
		errs[worker] = o.runWorker(ctx, o.funcs[worker], changes[from:to])
	})
	return Output{Changes: changes}, cmp.Or(errs...)
}

func (o *rowWise) fault(err error) error { return fmt.Errorf("%s: %w", o.method, err) }

func (o *rowWise) runWorker(ctx context.Context, f node.Func, changes []Change) error {
	var results []connectors.Record
	var event node.Event
	// The changes' rows share one array, to spare an allocation for each.
	made := make([]node.Row, 0, len(changes))
	scripts, worker := o.env.Scripts, &scriptWorker{method: o.method}
	if o.op.Costly {
		defer scripts.enter(worker)()
	}
	for i := range changes {
		c, start := &changes[i], len(made)
		worker.change.Store(c)
		for _, row := range c.Rows {
			if o.op.Costly && scripts.timedOut.Load() && c.From.Retries > 0 && !c.From.Sequential {
				c.Err = o.fault(ErrDeferred)
				break
			}
			event = c.Event
			event.Placeholder = row.Placeholder
			var err error
			results, err = f(ctx, &event, row.Record, results[:0])
			if err != nil {
				c.Err = o.fault(err)
				break
			}
			for _, result := range results {
				made = append(made, node.Row{Record: result, Placeholder: event.Placeholder})
			}
		}
		switch {
		case c.Err == nil:
		case connectors.IsTransient(c.Err) || ctx.Err() != nil:
			return c.Err
		case c.From.Retries == 0 && !o.env.SkipsErrors:
			return nil // this row stops the flow, so the rest need not be tried
		case c.From.Retries > 0 && errors.Is(c.Err, node.ErrTimeout):
			scripts.timedOut.Store(true)
		}
		c.Rows = made[start:len(made):len(made)]
		if c.Changed != nil {
			c.Changed = o.op.ChangedFields(c.Changed)
		}
	}
	return nil
}

// Scripts knows of a flow's running scripts. The zero value is ready, and safe for concurrent use.
type Scripts struct {
	// timedOut is set once a script has run too long, and defers the other rows.
	timedOut atomic.Bool
	mu       sync.Mutex
	// workers are the goroutines that are running scripts, oldest first.
	workers []*scriptWorker
}

type scriptWorker struct {
	method string
	change atomic.Pointer[Change]
}

func (s *Scripts) enter(worker *scriptWorker) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.workers = append(s.workers, worker)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.workers = slices.DeleteFunc(s.workers, func(other *scriptWorker) bool { return other == worker })
	}
}

// Resume lets rows be tried again after a script has timed out.
func (s *Scripts) Resume() { s.timedOut.Store(false) }

// Running names a row and the script that is working on it, or is empty.
func (s *Scripts) Running() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, worker := range s.workers {
		if c := worker.change.Load(); c != nil {
			return c.From.Describe(c.Key) + ": " + worker.method
		}
	}
	return ""
}
