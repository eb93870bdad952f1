package diagram

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
)

// surveyTimeout keeps a slow server from holding a drawing back.
const surveyTimeout = 10 * time.Second

// Survey fills in the tables of flow's diagram from the data sources. What it
// cannot find out is left blank, and the warnings say why.
func (d Diagram) Survey(ctx context.Context, flow graph.Flow, connect plan.Connect) (warnings []string) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	conns := plan.NewConnections(flow, connect)
	defer func() { _ = conns.Close() }() // nothing was written
	s := &survey{conns: conns, counts: map[plan.TableName]*int64{}}
	findings := s.fill(ctx, d.Nodes, flow)
	for _, problem := range slices.Concat(findings.Problems, s.problems) {
		warning := problem.Error()
		if ctx.Err() != nil && errors.Is(problem, ctx.Err()) {
			warning = fmt.Sprintf("some keys or counts are left out, as the data sources took over %s", surveyTimeout)
		}
		if !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

type survey struct {
	conns    *plan.Connections
	counts   map[plan.TableName]*int64
	problems []error
}

// fill plans each chain as a flow of its own. Its faults are among the findings of the flow that looks it up.
func (s *survey) fill(ctx context.Context, nodes []Node, flow graph.Flow) connectors.Findings {
	planned, findings := plan.Build(ctx, flow, s.conns)
	for _, route := range planned.Routes {
		s.addInput(ctx, &nodes[route.Root.Step], route.Root)
		for _, stage := range route.Stages {
			for i, side := range stage.Sides {
				if lookup := &nodes[stage.Steps[i]]; lookup.Chain == nil {
					s.addInput(ctx, lookup, side.Root)
				}
			}
			if stage.Target != nil {
				s.add(ctx, &nodes[stage.Steps[0]], stage.Target.Name, stage.Target.Table.Key, true)
			}
		}
	}
	for _, node := range nodes {
		if node.Chain != nil {
			flow.Steps = node.step.Lookup.Chain.Steps
			s.fill(ctx, node.Chain, flow)
		}
	}
	return findings
}

func (s *survey) addInput(ctx context.Context, node *Node, input plan.Input) {
	s.add(ctx, node, input.Name, input.Table.Key, input.Read.Query == "")
}

func (s *survey) add(ctx context.Context, node *Node, name plan.TableName, key []string, countable bool) {
	table := Table{Name: name.String(), Key: append([]string{}, key...)}
	if slices.ContainsFunc(node.Tables, func(listed Table) bool { return listed.Name == table.Name }) {
		return
	}
	if countable {
		if _, counted := s.counts[name]; !counted {
			s.counts[name] = s.count(ctx, name)
		}
		table.Rows = s.counts[name]
	}
	node.Tables = append(node.Tables, table)
}

// count asks only databases and files, since an API or a program would have to be run to its end.
func (s *survey) count(ctx context.Context, name plan.TableName) *int64 {
	conn, err := s.conns.Conn(ctx, name.DataSource)
	var source connectors.Source
	switch conn := conn.(type) {
	case connectors.LogSource:
		source = conn
	case connectors.Versioned:
		source = conn
	}
	if source != nil {
		var rows int64
		if _, err = source.Describe(ctx, name.Table); err == nil {
			rows, err = source.Count(ctx, name.Table, false)
		}
		if err == nil || errors.Is(err, connectors.ErrNoTable) { // a target is made at the first start
			return &rows
		}
	}
	if err != nil {
		s.problems = append(s.problems, fmt.Errorf("count %s: %w", name, err))
	}
	return nil
}
