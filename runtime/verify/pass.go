package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"tap/connectors"
	"tap/runtime/deadletter"
	"tap/runtime/deliver"
	"tap/runtime/engine"
	"tap/runtime/ingest"
	"tap/runtime/meter"
	"tap/runtime/plan"
	"tap/runtime/progress"
	"tap/runtime/state"
)

// maxRetries keeps an outage from holding a check for ever.
const maxRetries = 8

// pass recomputes the flow. After the first, only suspects are compared.
func (c *Check) pass(ctx context.Context, number int) (err error) {
	dir := filepath.Join(c.config.Dir, "pass")
	store, err := state.Open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close(), os.RemoveAll(dir)) }()
	conns := plan.NewConnections(c.copy, c.connect)
	planned, err := ingest.PlanAfresh(ctx, store, c.copy, c.config.Views, conns)
	err = cmp.Or(err, conns.Close())
	if err == nil && number == 1 {
		err = c.openTables(ctx, planned)
	}
	if err != nil {
		return err
	}
	for _, t := range c.tables {
		// The flow may have added or widened a column since the last pass.
		if number > 1 && t.tabular {
			if err := c.openTable(ctx, t); err != nil {
				return t.fault(err)
			}
		}
		if err := t.beginPass(number); err != nil {
			return err
		}
	}
	if err := c.recompute(ctx, store); err != nil {
		return err
	}
	for _, t := range c.tables {
		if err := t.finishPass(ctx, c.config.Progress); err != nil {
			return t.fault(err)
		}
	}
	c.rejected, err = deadletter.List(store)
	return err
}

func (c *Check) recompute(ctx context.Context, store *state.Store) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	e := engine.New(engine.Config{Flow: c.copy, Store: store, Log: slog.New(slog.DiscardHandler), Connect: c.connect, Ledger: new(deliver.MemoryLedger)})
	result := make(chan error, 1)
	go func() { result <- e.Run(ctx) }()
	ticker := time.NewTicker(progress.Interval)
	defer ticker.Stop()
	var gauge progress.Gauge
	for {
		select {
		case err := <-result:
			return cmp.Or(context.Cause(ctx), explain(err, e.Stats()))
		case <-ticker.C:
		}
		switch stats := e.Stats(); {
		case stats.Phase != meter.PhaseRetrying:
			c.config.Progress.Update(progress.Line{Text: "recomputing", Load: gauge.Measure(time.Now(), stats.Tables)})
		case stats.Retries > maxRetries:
			cancel(errors.New(withoutMarks(stats.LastError)))
		default:
			c.config.Progress.Update(progress.Line{Text: "retrying after: " + withoutMarks(stats.LastError)})
		}
	}
}

// explain rewords the engine's error, which speaks of the redirected flow.
func explain(err error, stats meter.Stats) error {
	if err == nil {
		return nil
	}
	if stats.SetAside >= maxRejected {
		return connectors.WithRemedy(fmt.Errorf("the flow rejects more than %s, such as %s", rows(maxRejected), firstLine(withoutMarks(err.Error()))),
			"mend the rows or the flow, and verify it again")
	}
	return errors.New(withoutMarks(err.Error()))
}
