package preflight

import (
	"context"
	"errors"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
)

// Expects names the tables that other flows may yet make before this one begins.
// If it reads one that is missing, most checks are put off, with a warning.
func Expects(isExpected func(graph.TableRef) bool) Option {
	return func(c *checker) { c.expected = isExpected }
}

var errAwaited = errors.New("another flow has yet to make the table")

// awaiting is a [plan.Catalog] that notes the missing tables which are expected.
type awaiting struct {
	*plan.Connections
	expected func(graph.TableRef) bool
	missing  []plan.TableName
}

// Describe implements [plan.Catalog].
func (a *awaiting) Describe(ctx context.Context, name plan.TableName, query string) (connectors.Table, error) {
	table, err := a.Connections.Describe(ctx, name, query)
	if err == nil || a.expected == nil {
		return table, err
	}
	cause := err
	if query != "" { // its error is the server's own
		_, cause = a.Connections.Describe(ctx, name, "")
	}
	ref, unknown := a.Ref(ctx, name)
	if unknown != nil || !errors.Is(cause, connectors.ErrNoTable) || !a.expected(ref) {
		return table, err
	}
	if !slices.Contains(a.missing, name) {
		a.missing = append(a.missing, name)
	}
	return table, errAwaited
}

// putOff ends the checks of a flow whose plan lacks tables that are still to come.
// It keeps only the problems that cannot follow from that lack.
func (c *checker) putOff(ctx context.Context, missing []plan.TableName) {
	c.Problems = slices.DeleteFunc(c.Problems, func(problem error) bool { return !errors.Is(problem, connectors.ErrNoTable) })
	c.Warnings = nil
	for _, name := range missing {
		c.Warn("%s does not exist yet, so the flow is checked when its wait for other flows is over", name)
	}
	targets := namedTargets(c.flow)
	for _, target := range c.plan.Targets {
		targets = append(targets, target.Name)
	}
	for _, name := range targets {
		ref, err := c.conns.Ref(ctx, name)
		c.Refuse(err)
		if err == nil && !slices.Contains(c.Writes, ref) {
			c.Writes = append(c.Writes, ref)
		}
	}
}

// namedTargets lists the targets that the flow's steps tell without a plan.
func namedTargets(flow graph.Flow) (targets []plan.TableName) {
	for _, branch := range flow.Branches() {
		read := *branch.Source.Read
		var prefix, suffix string
		for _, step := range branch.Steps {
			switch write := step.Write; {
			case step.RenameTable != nil:
				prefix, suffix = step.RenameTable.Prefix+prefix, suffix+step.RenameTable.Suffix
			case write != nil:
				for _, table := range read.Tables {
					targets = append(targets, plan.TableName{DataSource: write.DataSource, Table: prefix + write.TargetTable(read, table) + suffix})
				}
			}
		}
	}
	return targets
}
