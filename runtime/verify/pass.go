package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/runtime/deadletter"
	"tap/runtime/deliver"
	"tap/runtime/engine"
	"tap/runtime/graph"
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
		if number > 1 && (t.tabular || t.versions != nil) {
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

const (
	// mark ends the name of a data source's stand-in. The flow may also read the real one.
	mark = "\x00compared"
	// maxRejected bounds the rows that nodes may reject, which are held in memory.
	maxRejected = 10_000
)

func withoutMarks(text string) string { return strings.ReplaceAll(text, mark, "") }

// redirected is one full run of a flow, into stand-ins for its targets.
func redirected(flow graph.Flow) graph.Flow {
	flow.Sync, flow.CDCStart, flow.SkipErrors, flow.Steps = graph.SyncFull, time.Time{}, maxRejected, slices.Clone(flow.Steps)
	for i, step := range flow.Steps {
		if step.Write != nil {
			write := *step.Write
			write.DataSource += mark
			write.Existing, write.Tuning = graph.KeepData, graph.WriteTuning{LoadThreads: 1, CDCThreads: 1}
			// Whether the real table is shared matters only to the comparison.
			write.Shared, write.Mode, write.Atomic = false, graph.ModeCurrent, false
			write.CopySchema = nil
			flow.Steps[i].Write = &write
		}
	}
	return flow
}

func (c *Check) refuseAppendOnly(ctx context.Context) error {
	for _, step := range c.config.Flow.Steps {
		if step.Write == nil {
			continue
		}
		dataSource := step.Write.DataSource
		sink, err := c.conns.SinkOf(ctx, &plan.Target{Name: plan.TableName{DataSource: dataSource}, Write: step.Write})
		if err != nil {
			return err
		}
		if _, ok := sink.(connectors.ReadBackSink); !ok {
			return connectors.WithRemedy(fmt.Errorf("%s only appends what it is sent, so it has no present rows to compare", dataSource),
				"verify a flow that writes to a database")
		}
	}
	return nil
}

func (c *Check) connect(ctx context.Context, dataSource string, maxConnections int) (connectors.Conn, error) {
	name, marked := strings.CutSuffix(dataSource, mark)
	if !marked {
		return c.config.Connect(ctx, dataSource, maxConnections)
	}
	conn, err := c.conns.Conn(ctx, name)
	return standIn{conn, c, name}, err
}

// standIn is a sink whose tables always look new. It holds the real one only as
// a Conn, through which nothing can be changed.
type standIn struct {
	connectors.Conn
	check      *Check
	dataSource string
}

func (standIn) Close() error                       { return nil }
func (standIn) Drop(context.Context, string) error { return nil }

func (standIn) Inspect(context.Context, string) (connectors.TableState, error) {
	return connectors.TableState{Empty: true}, nil
}

// Clear comes before each read of a table with no key.
func (s standIn) Clear(_ context.Context, name string) error {
	if t := s.table(name); t != nil {
		return t.beginPass(t.pass)
	}
	return nil
}

func (s standIn) OpenTarget(_ context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	return comparingTarget{s.table(spec.Table.Name)}, nil
}

// table is nil for one that a table_re has picked up since the check began.
func (s standIn) table(name string) *table {
	for _, t := range s.check.tables {
		if t.name == (plan.TableName{DataSource: s.dataSource, Table: name}) {
			return t
		}
	}
	return nil
}

type comparingTarget struct{ table *table }

func (t comparingTarget) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	if t.table == nil {
		return nil, nil
	}
	return nil, t.table.compare(ctx, writes)
}

func (comparingTarget) StoredKey(key connectors.Key) connectors.Key              { return key }
func (comparingTarget) Keys(context.Context, func([]connectors.Key) error) error { return nil }
