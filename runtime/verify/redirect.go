package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
)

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
			write.Shared, flow.Steps[i].Write = false, &write
		}
	}
	return flow
}

func (c *Check) refuseAppendOnly(ctx context.Context) error {
	for _, dataSource := range c.config.Flow.Writes() {
		sink, err := c.conns.Sink(ctx, dataSource)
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
