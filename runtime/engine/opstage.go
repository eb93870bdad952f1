package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"tap/connectors"
	"tap/runtime/node"
)

// minUnitsPerWorker keeps a small batch on one goroutine.
const minUnitsPerWorker = 100

// errPutOff marks a row that was not tried, because a script has just hung on another.
var errPutOff = errors.New("not tried")

// opStage runs a row-wise operator.
type opStage struct {
	*route
	method string
	op     *node.Op
	// funcs has one function for each worker, made on first use.
	funcs []node.Func
}

func (o *opStage) process(ctx context.Context, b *batch, units []unit) ([]unit, error) {
	return units, o.apply(ctx, b, o.root, units)
}

// apply replaces the rows of each unit by the operator's results.
func (o *opStage) apply(ctx context.Context, b *batch, in *input, units []unit) error {
	if len(units) == 0 {
		return nil
	}
	workers := 1
	if o.op.Costly {
		workers = max(1, min(runtime.GOMAXPROCS(0), len(units)/minUnitsPerWorker))
	}
	for len(o.funcs) < workers {
		f, err := o.op.NewFunc(o.env())
		if err != nil {
			return fmt.Errorf("%s: %w", o.method, err)
		}
		o.funcs = append(o.funcs, f)
	}
	rejections := make([]error, len(units))
	var group errgroup.Group
	for w := range workers {
		from, to := w*len(units)/workers, (w+1)*len(units)/workers
		group.Go(func() error { return o.runWorker(ctx, o.funcs[w], in, units[from:to], rejections[from:to]) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, cause := range rejections {
		if cause != nil {
			if err := in.reject(b, &units[i], fmt.Errorf("%s: %w", o.method, cause)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *opStage) runWorker(ctx context.Context, f node.Func, in *input, units []unit, rejections []error) error {
	var results []connectors.Record
	var event node.Event
	// The units' rows share one array, to spare an allocation for each.
	made := make([]node.Row, 0, len(units))
	worker := &scriptWorker{in: in, method: o.method}
	if o.op.Costly {
		defer o.scripts.enter(worker)()
	}
	for i := range units {
		u, start := &units[i], len(made)
		worker.row.Store(u)
		for _, row := range u.rows {
			if o.op.Costly && o.stalled.Load() && in.canRecheck() && !in.Table.Sequential {
				rejections[i] = errPutOff
				break
			}
			event = u.event
			event.Placeholder = row.Placeholder
			var err error
			if results, err = f(ctx, &event, row.Record, results[:0]); err != nil {
				if connectors.IsTransient(err) || ctx.Err() != nil {
					return fmt.Errorf("%s: %w", o.method, err)
				}
				if rejections[i] = err; errors.Is(err, node.ErrTimeout) && in.canRecheck() {
					o.stalled.Store(true)
				} else if !in.canRecheck() && o.Flow.SkipErrors == 0 {
					return nil // this row stops the flow, so the rest need not be tried
				}
				break
			}
			for _, result := range results {
				made = append(made, node.Row{Record: result, Placeholder: event.Placeholder})
			}
		}
		if u.rows = made[start:len(made):len(made)]; u.changed != nil {
			u.changed = o.op.ChangedFields(u.changed)
		}
	}
	return nil
}
