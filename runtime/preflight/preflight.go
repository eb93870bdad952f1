// Package preflight runs the checks of save(). It changes nothing, and reports
// every problem that it can find at once.
package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/cascade"
	"tap/runtime/graph"
	"tap/runtime/incremental"
	"tap/runtime/plan"
)

// Connect opens a saved data source.
type Connect = plan.Connect

// Report is what the checks found, and the tables that the flow reads and writes today.
type Report struct {
	connectors.Findings
	Inputs []plan.Input
	Writes []graph.TableRef
	// Identities has that of each of its data sources.
	Identities map[string]connectors.Identity
}

type checker struct {
	Report
	flow     graph.Flow
	conns    *plan.Connections
	plan     *plan.Plan
	fits     func(graph.TableRef) bool
	expected func(graph.TableRef) bool
}

// Option changes what [Check] refuses.
type Option func(*checker)

// Fits names the tables that the flow owns and is going to fit in place, so that
// they are not refused for a missing column, another type or another key.
func Fits(isFitted func(graph.TableRef) bool) Option {
	return func(c *checker) { c.fits = isFitted }
}

// Check checks a valid flow against its data sources.
func Check(ctx context.Context, flow graph.Flow, connect Connect, options ...Option) Report {
	c := &checker{flow: flow, conns: plan.NewConnections(flow, connect)}
	for _, option := range options {
		option(c)
	}
	defer func() { _ = c.conns.Close() }() // nothing was written
	names := slices.Concat(flow.Reads(), flow.Writes())
	slices.Sort(names)
	c.Identities = map[string]connectors.Identity{}
	for _, name := range slices.Compact(names) {
		identity, err := c.conns.Identity(ctx, name)
		c.Identities[name] = identity
		c.Refuse(err)
	}
	if len(c.Problems) > 0 {
		return c.Report
	}
	catalog := &awaiting{Connections: c.conns, expected: c.expected}
	c.plan, c.Findings = plan.Build(ctx, flow, catalog)
	c.Inputs = c.plan.Inputs()
	if catalog.missing != nil {
		c.putOff(ctx, catalog.missing)
		return c.Report
	}
	if len(c.Problems) == 0 { // else a table that a name is for may be missing from the plan
		masks := c.plan.CheckMasks()
		c.Problems, c.Warnings = masks.Problems, append(c.Warnings, masks.Warnings...)
	}
	c.Problems = append(c.Problems, c.plan.CheckKeyless().Problems...)
	c.Problems = append(c.Problems, c.conns.CheckLoops(ctx, c.plan).Problems...)
	c.Problems = append(c.Problems, CheckGenerated(ctx, c.conns, c.plan).Problems...)
	c.warnOfIdleOptions()
	c.checkInputs(ctx)
	schemas := c.plan.ReadSchemas(ctx, c.conns)
	c.Problems, c.Warnings = append(c.Problems, schemas.Problems...), append(c.Warnings, schemas.Warnings...)
	for _, target := range c.plan.Targets {
		c.Add(target.Label, c.checkTarget(ctx, target))
	}
	c.checkSchemas(ctx)
	if cut, found := errors.AsType[plan.CutOverError](c.conns.CheckCutOver(ctx, c.plan.Targets...)); found {
		c.Warn("the flow cannot start: %v", cut)
	}
	for i, problem := range c.Problems {
		c.Problems[i] = flow.Redact(problem)
	}
	return c.Report
}

func (c *checker) checkInputs(ctx context.Context) {
	for _, input := range c.plan.Inputs() {
		if input.Mode == plan.ByKey {
			source, err := c.conns.SourceOf(ctx, input)
			c.Refuse(err)
			if err == nil {
				c.Add(input.Label+": "+input.Name.String(), incremental.Check(ctx, source, input.Table, input.Stream))
			}
		}
	}
	for _, dataSource := range c.flow.Reads() {
		conn, _ := c.conns.Conn(ctx, dataSource) // it has given its identity
		if _, peekOnly := conn.(connectors.PeekOnly); peekOnly {
			c.Refuse(connectors.WithRemedy(fmt.Errorf("%s cannot be read by a flow", dataSource), "use it only in write_to"))
		}
		tables := c.plan.LogTables(dataSource)
		if tables == nil {
			continue
		}
		source, err := c.conns.LogSource(ctx, dataSource)
		c.Refuse(err)
		if err != nil {
			continue
		}
		request := connectors.LogRequest{Consumer: cmp.Or(c.flow.ID, "check"), Tables: tables, EveryVersion: c.plan.HasJournal()}
		findings := source.CheckLog(ctx, request)
		if cascader, ok := source.(connectors.Cascader); ok && len(findings.Problems) == 0 {
			findings.Refuse(cascade.Check(ctx, cascader, request))
		}
		c.Add(dataSource, findings)
		if len(findings.Problems) == 0 && !c.flow.CDCStart.IsZero() {
			_, err := c.conns.PositionAt(ctx, dataSource, tables)
			c.Add("config_cdc_start_time", connectors.Problem(err))
		}
	}
}

func (c *checker) checkTarget(ctx context.Context, target *plan.Target) connectors.Findings {
	sink, err := c.conns.SinkOf(ctx, target)
	if err != nil {
		return connectors.Problem(err)
	}
	ref, err := c.conns.Ref(ctx, target.Name)
	if err != nil {
		return connectors.Problem(err)
	}
	c.Writes = append(c.Writes, ref)
	spec := target.Spec()
	spec.Recreate, spec.Clear = target.Write.Existing == graph.CleanTable, target.Write.Existing == graph.CleanData
	if c.fits != nil && c.fits(ref) && !spec.Shared {
		spec.Fitted = true
	}
	var findings connectors.Findings
	if _, appends := sink.(connectors.AppendOnlySink); appends && target.Plain && sendsDetectedDeletes(target) {
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("under full_sync(), rows are only added to %s, so it cannot take the deletes that detect_deletes finds", target.Name),
			"leave out full_sync() to write a change log, or leave out the replication key to write the table whole"))
	}
	findings.Add(target.Name.String(), connectors.CheckTarget(ctx, sink, spec))
	for _, input := range c.plan.InputsOf(target) {
		if target.IsJournal() && input.Mode != plan.ByLog {
			findings.Warn("%s is read in passes, so mode=%q records its rows as each pass finds them, at the time of that pass, and misses the versions in between%s",
				input.Name, target.Write.Mode, missedDeletes(input))
		}
	}
	return findings
}

func missedDeletes(input plan.Input) string {
	if input.Mode == plan.ByKey && !input.Stream.DetectDeletes {
		return "; it records no deletes without detect_deletes=True"
	}
	return ""
}

func sendsDetectedDeletes(target *plan.Target) bool {
	return target.Write.OnDelete != graph.OnDeleteIgnore && slices.ContainsFunc(target.DirectRoots, func(root plan.Input) bool { return root.Stream.DetectDeletes })
}

// warnOfIdleOptions names the settings that the flow's sync type gives nothing to do.
func (c *checker) warnOfIdleOptions() {
	warn := func(step graph.Step, set bool, option, reason string) {
		if set {
			c.Warn("%s: %s", step.Label(), fmt.Sprintf("%s has no effect, as the flow %s", option, reason))
		}
	}
	const noChanges, noLoad = "is full_sync() and follows no changes", "is only_cdc() and makes no initial load"
	for _, step := range c.flow.AllSteps() {
		if read := step.Read; read != nil && c.flow.Sync == graph.SyncFull {
			warn(step, read.DDL && !c.plan.IsIncremental(), "enableDDL()", noChanges)
			warn(step, read.PreImage, "enablePreImage()", noChanges)
			warn(step, read.ChangedOnly, "disable_filling_modified_data()", noChanges)
			warn(step, read.Tuning.LogBatch > 0, "increase_read_size()", noChanges)
		} else if write := step.Write; write != nil {
			warn(step, c.flow.Sync == graph.SyncFull && write.Tuning.CDCThreads > 0, "set_cdc_threads()", noChanges)
			warn(step, c.flow.Sync == graph.SyncCDC && write.Tuning.LoadThreads > 0, "set_init_thread()", noLoad)
		}
	}
}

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
			if err := checker.CheckDrop(ctx, target.Name.Table, plan.SchemaCopies(planned.Targets, target.Name.DataSource)); !connectors.IsTransient(err) {
				findings.Add(target.Label, connectors.Problem(err))
			}
		}
	}
	return findings.Err()
}
