package preflight

import (
	"context"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
)

// CheckDrops comes before a flow's progress is discarded, and says why its
// clean_table() would then fail. It passes over a data source that it cannot reach.
func CheckDrops(ctx context.Context, flow graph.Flow, connect Connect) error {
	drops := func(write *graph.Write) bool { return write != nil && write.Existing == graph.CleanTable }
	if !slices.ContainsFunc(flow.Steps, func(step graph.Step) bool { return drops(step.Write) }) {
		return nil
	}
	conns := plan.NewConnections(flow, connect)
	defer func() { _ = conns.Close() }()       // nothing was written
	planned, _ := plan.Build(ctx, flow, conns) // a reset is often the remedy for its faults
	var findings connectors.Findings
	for _, target := range planned.Targets {
		conn, _ := conns.Conn(ctx, target.Name.DataSource)
		if checker, checks := conn.(connectors.DropChecker); checks && drops(target.Write) {
			if err := checker.CheckDrop(ctx, target.Name.Table); !connectors.IsTransient(err) {
				findings.Add(target.Label, connectors.Problem(err))
			}
		}
	}
	return findings.Err()
}
