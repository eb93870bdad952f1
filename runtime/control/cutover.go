package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/internal/await"
	"tap/internal/canvas"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/plan"
	"tap/runtime/progress"
	"tap/runtime/verify"
)

// quietPeriod is how long a source must have no change before its rows are compared.
const quietPeriod = 3 * time.Second

// CutoverReport says whether an application can switch to a flow's targets.
type CutoverReport struct {
	Flow string `json:"flow"`
	Safe bool   `json:"safe"`
	// Verify is nil if the rows were not compared.
	Verify    *verify.Report  `json:"verify"`
	Sequences []MovedSequence `json:"sequences"`
	Notes     []string        `json:"notes"`
}

// String is the report for a person to read.
func (r CutoverReport) String() string {
	var lines []string
	if r.Verify != nil {
		lines = append(lines, r.Verify.String())
	}
	for _, moved := range r.Sequences {
		lines = append(lines, fmt.Sprintf("%s: the next id is %s", moved.Name, moved.Next))
	}
	for _, note := range r.Notes {
		lines = append(lines, "note: "+note)
	}
	if r.Safe {
		return strings.Join(append(lines, fmt.Sprintf("It is safe to switch. The flow %s has ended, and no flow will write its tables.", r.Flow)), "\n")
	}
	return strings.Join(append(lines, "It is NOT safe to switch."), "\n")
}

// Cutover hands a flow's tables to their application, once the source has stopped changing
// and every row is equal. Until then it only moves sequences on, and the flow keeps running.
// An error says why it is not safe to switch. It can be repeated after any interruption.
func (c *Controller) Cutover(ctx context.Context, name string, options VerifyOptions) (CutoverReport, error) {
	report := CutoverReport{Flow: name, Sequences: []MovedSequence{}, Notes: []string{}}
	err := c.withCutover(ctx, name, func(cut *cutover) error {
		cut.report = &report
		cut.verification = verification{options, c.backend, cut.flow, c.home.FlowDir(cut.flow.ID), progress.NewBoard(options.Progress)}
		defer cut.verification.board.Clear()
		return cut.run(ctx)
	})
	report.Safe = err == nil
	return report, err
}

// UndoCutover lets flows write the tables of this one again.
func (c *Controller) UndoCutover(ctx context.Context, name string) error {
	return c.withCutover(ctx, name, func(cut *cutover) error { return cut.mark(ctx, time.Time{}) })
}

// IsCutOver reports whether a flow, saved or not, cannot start for that reason. It is false if that cannot be told.
func IsCutOver(ctx context.Context, h *home.Home, flow graph.Flow) bool {
	conns := plan.NewConnections(flow, h.Connector(nil))
	defer func() { _ = conns.Close() }()       // nothing was written
	planned, _ := plan.Build(ctx, flow, conns) // the flow's checks report its faults
	return errors.As(conns.CheckCutOver(ctx, planned.Targets...), new(plan.CutOverError))
}

// cutover is one call of Cutover or UndoCutover.
type cutover struct {
	home  *home.Home
	job   Job
	flow  graph.Flow
	conns *plan.Connections
	plan  *plan.Plan

	verification verification
	report       *CutoverReport
}

func (c *Controller) withCutover(ctx context.Context, name string, do func(*cutover) error) error {
	return act(ctx, c.backend, "cutover", name, func(job Job, ctx context.Context) error {
		connect := c.home.Connector(nil)
		if stored, err := job.Recorded(); err != nil {
			return err
		} else if stored.DataSources != nil { // on a cluster
			connect = c.home.ConnectorOf(stored.DataSources, nil)
		}
		conns := plan.NewConnections(job.Flow(), connect)
		defer func() { _ = conns.Close() }() // each change has been committed
		planned, findings := plan.Build(ctx, job.Flow(), conns)
		if err := findings.Err(); err != nil {
			return err
		}
		return do(&cutover{home: c.home, job: job, flow: job.Flow(), conns: conns, plan: planned})
	})
}

func (c *cutover) run(ctx context.Context) error {
	seen, err := c.job.Status(ctx)
	if err != nil {
		return err
	}
	if !seen.Running() && seen.Status.Status != StatusComplete {
		// The last table is marked last, and only then is the flow stopped.
		last := c.plan.Targets[max(0, len(c.plan.Targets)-1):]
		done, isDone := errors.AsType[plan.CutOverError](c.conns.CheckCutOver(ctx, last...))
		if !isDone {
			return connectors.WithRemedy(fmt.Errorf("the flow is not running: its status is %s", seen.Status.Status), "run: start %s", c.flow.Name)
		}
		c.note("it was cut over at %s UTC, and has not been compared again", done.At.Format(time.DateTime))
		return c.retire(ctx)
	}
	if err := c.prove(ctx, seen.Running()); err != nil && seen.Running() {
		return fmt.Errorf("%w\nthe flow is still running", err)
	} else if err != nil {
		return err
	}
	return c.retire(ctx)
}

// prove makes every check, moves the sequences and marks the tables.
func (c *cutover) prove(ctx context.Context, isRunning bool) error {
	if err := c.checkFlow(ctx); err != nil {
		return err
	}
	sequences, err := pairSequences(ctx, c.conns, c.plan)
	if err != nil {
		return err
	}
	c.report.Notes = append(c.report.Notes, sequences.notes...)
	checkQuiet, err := c.watchSource(ctx, isRunning)
	if err != nil {
		return err
	}
	compared, err := c.verification.run(ctx, c.job)
	if err != nil {
		return err
	}
	c.report.Verify = &compared
	if compared.Err() != nil {
		return errors.Join(checkQuiet(), errDiffers(compared))
	}
	moved, err := sequences.advance(ctx)
	c.report.Sequences = append(c.report.Sequences, moved...)
	if err != nil {
		return err
	}
	if err := checkQuiet(); err != nil {
		return err
	}
	if err := c.mark(ctx, time.Now()); err != nil {
		return errors.Join(err, c.mark(context.WithoutCancel(ctx), time.Time{}))
	}
	return nil
}

func errDiffers(compared verify.Report) error {
	if compared.Differences == 0 {
		return compared.Err()
	}
	return connectors.WithRemedy(fmt.Errorf("the copy is wrong in %s", canvas.Count(int64(compared.Differences), "row")), "run: verify %s --repair", compared.Flow)
}

func (c *cutover) note(format string, args ...any) {
	c.report.Notes = append(c.report.Notes, fmt.Sprintf(format, args...))
}

// checkFlow refuses a flow whose targets could pass a verify and still be incomplete, or be written afterwards.
func (c *cutover) checkFlow(ctx context.Context) error {
	var findings connectors.Findings
	if c.flow.Sync == graph.SyncCDC {
		findings.Refuse(connectors.WithRemedy(errors.New("under only_cdc() the target may lack rows that have not changed"), "save the flow without it"))
	}
	if len(c.plan.Targets) == 0 {
		findings.Refuse(errors.New("the flow writes no table"))
	}
	for _, in := range c.plan.Keyless {
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("%s has no primary key, so it is not copied", in.Name), "give it one, or name it in exclude_tables"))
	}
	saved, _ := c.home.SavedFlows() // an unreadable flow does not run
	for _, target := range c.plan.Targets {
		_, err := c.leaser(ctx, target)
		if err != nil {
			return err
		}
		ref, err := c.conns.Ref(ctx, target.Name)
		findings.Refuse(err)
		for _, shared := range Overlaps(saved, "", []graph.TableRef{ref}) {
			if shared.Other.Name != c.flow.Name {
				findings.Refuse(connectors.WithRemedy(fmt.Errorf("the flow %q also writes %s", shared.Other.Name, target.Name), "delete that flow first"))
			}
		}
	}
	findings.Refuse(c.noteUnreadTables(ctx))
	return findings.Err()
}

func (c *cutover) noteUnreadTables(ctx context.Context) error {
	const mostNamed = 20
	inputs := c.plan.Inputs()
	for _, dataSource := range c.flow.Reads() {
		tables, err := c.conns.Tables(ctx, dataSource)
		if err != nil {
			return err
		}
		tables = slices.DeleteFunc(tables, func(table string) bool {
			return slices.ContainsFunc(inputs, func(in plan.Input) bool { return in.Name == plan.TableName{DataSource: dataSource, Table: table} })
		})
		if len(tables) > mostNamed {
			tables = append(tables[:mostNamed], fmt.Sprintf("and %d more", len(tables)-mostNamed))
		}
		if len(tables) > 0 {
			c.note("the flow does not read these tables of %s: %s", dataSource, strings.Join(tables, ", "))
		}
	}
	return nil
}

// watchSource has the flow catch up, and sees that no change follows for a while. check does so again.
func (c *cutover) watchSource(ctx context.Context, isRunning bool) (check func() error, err error) {
	if !isRunning || slices.ContainsFunc(c.plan.Inputs(), func(in plan.Input) bool { return in.Mode != plan.ByLog }) {
		c.note("not every table is followed through a log, so a write to the source is noticed only if it makes a row differ")
		return func() error { return nil }, nil
	}
	before, err := c.rowsWritten(ctx)
	if err != nil {
		return nil, err
	}
	check = func() error {
		now, err := c.rowsWritten(ctx)
		if err != nil || now == before {
			return err
		}
		return connectors.WithRemedy(fmt.Errorf("the source still changes: the flow has written %s since it caught up", canvas.Count(now-before, "row")),
			"stop whatever writes to the source, and run this again")
	}
	if err := await.Sleep(ctx, quietPeriod); err != nil {
		return nil, err
	}
	return check, check()
}

func (c *cutover) rowsWritten(ctx context.Context) (int64, error) {
	if err := c.verification.catchUp(ctx); err != nil {
		return 0, err
	}
	seen, err := ask(ctx, c.verification.backend, "status", c.flow.ID, Job.Status)
	return seen.TotalRows, err
}

func (c *cutover) leaser(ctx context.Context, target *plan.Target) (connectors.Leaser, error) {
	sink, err := c.conns.Sink(ctx, target.Name.DataSource)
	leaser, leases := sink.(connectors.Leaser)
	if err == nil && !leases {
		err = connectors.WithRemedy(fmt.Errorf("%s is not a database that an application can take over", target.Name.DataSource), "to end the flow, run: delete %s", c.flow.Name)
	}
	return leaser, err
}

// mark takes the marks away if at is zero.
func (c *cutover) mark(ctx context.Context, at time.Time) error {
	for _, target := range c.plan.Targets {
		leaser, err := c.leaser(ctx, target)
		if err == nil {
			err = connectors.SetCutoverTime(ctx, leaser, target.Name.Table, at)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", target.Name, err)
		}
	}
	return nil
}

// retire is for a flow whose tables are marked. What it leaves at a source does not make the switch unsafe.
func (c *cutover) retire(ctx context.Context) error {
	if err := c.job.End(ctx); err != nil {
		return err
	}
	warnings, err := c.job.Retire(ctx)
	for _, warning := range warnings {
		c.note("%s; run cutover again to remove them", warning)
	}
	return err
}
