package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/internal/await"
	"tap/internal/canvas"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/ingest"
	"tap/runtime/plan"
	"tap/runtime/preflight"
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
	return c.withCutover(ctx, name, func(cut *cutover) error { return cut.setMarks(ctx, time.Time{}, cut.plan.Targets...) })
}

// CheckCutOver gives a [plan.CutOverError] for a flow, saved or not, that cannot start for that reason. It is nil if that cannot be told.
func CheckCutOver(ctx context.Context, connect plan.Connect, flow graph.Flow) error {
	conns := plan.NewConnections(flow, connect)
	defer func() { _ = conns.Close() }()       // nothing was written
	planned, _ := plan.Build(ctx, flow, conns) // the flow's checks report its faults
	if cut, isCut := errors.AsType[plan.CutOverError](conns.CheckCutOver(ctx, planned.Targets...)); isCut {
		return cut
	}
	return nil
}

// checkNotRetired keeps the start of a flow that a cutover has ended from giving it the status error.
func (c *Controller) checkNotRetired(ctx context.Context, job Job) error {
	stored, err := job.Recorded()
	if err != nil || stored.Observed.Status.Status == StatusEdit || stored.Observed.Began() {
		return nil //nolint:nilerr // the start reports any fault
	}
	return CheckCutOver(ctx, c.connectorOf(stored), job.Flow())
}

func (c *Controller) connectorOf(stored Placed) plan.Connect {
	if stored.DataSources != nil { // on a cluster
		return c.home.ConnectorOf(stored.DataSources, nil)
	}
	return c.home.Connector(nil)
}

// cutover is one call of Cutover or UndoCutover.
type cutover struct {
	*Controller
	job   Job
	flow  graph.Flow
	conns *plan.Connections
	plan  *plan.Plan

	verification verification
	report       *CutoverReport
}

func (c *Controller) withCutover(ctx context.Context, name string, do func(*cutover) error) error {
	return act(ctx, c.backend, "cutover", name, func(job Job, ctx context.Context) error {
		stored, err := job.Recorded()
		if err != nil {
			return err
		}
		conns := plan.NewConnections(job.Flow(), c.connectorOf(stored))
		defer func() { _ = conns.Close() }() // each change has been committed
		planned, findings := plan.Build(ctx, job.Flow(), conns)
		if err := findings.Err(); err != nil {
			return err
		}
		return do(&cutover{Controller: c, job: job, flow: job.Flow(), conns: conns, plan: planned})
	})
}

// run compares the rows even if the tables are marked, since the cutover that marked them may never have reported.
func (c *cutover) run(ctx context.Context) error {
	seen, err := c.job.Status(ctx)
	if err != nil {
		return err
	}
	err = c.conns.CheckCutOver(ctx, c.plan.Targets...)
	earlier, isMarked := errors.AsType[plan.CutOverError](err)
	switch {
	case !isMarked && err != nil:
		return err
	case !isMarked && !seen.Running() && seen.Status.Status != StatusComplete:
		return connectors.WithRemedy(fmt.Errorf("the flow is not running: its status is %s", seen.Status.Status), "run: start %s", c.flow.Name)
	case isMarked && !seen.Began():
		return c.repeat(ctx, earlier.At)
	}
	err = c.prove(ctx, seen.Running())
	switch {
	case err != nil && isMarked:
		return connectors.WithRemedy(fmt.Errorf("%w\nan interrupted cutover has marked the tables", err),
			"to let the flow write them again, run: cutover %s --undo, and start it", c.flow.Name)
	case err != nil && seen.Running() && c.flow.FollowsChanges():
		return fmt.Errorf("%w\nthe flow is still running", err)
	case err != nil:
		return err
	}
	return c.retire(ctx)
}

// repeat is for a flow that has been retired. It frees what that may have left, whatever the rows are by now.
func (c *cutover) repeat(ctx context.Context, at time.Time) error {
	c.note("it was cut over at %s UTC", at.Format(time.DateTime))
	if err := c.retire(ctx); err != nil {
		return err
	}
	err := c.prove(ctx, false)
	if compared := c.report.Verify; compared != nil && compared.Differences > 0 {
		return connectors.WithRemedy(fmt.Errorf("the source or the target has changed in %s since the flow ended", canvas.Count(int64(compared.Differences), "row")),
			"that is to be expected if the application has switched; if it has not, run: cutover %s --undo, and start the flow", c.flow.Name)
	}
	return err
}

// prove makes every check, moves the sequences and marks the tables.
func (c *cutover) prove(ctx context.Context, isRunning bool) (err error) {
	if err := c.checkFlow(ctx); err != nil {
		return err
	}
	checkQuiet := func() error { return nil }
	if isRunning { // this comes first, since a load ends with the tables' indexes and auto-increments
		if checkQuiet, err = c.catchUp(ctx); err != nil {
			return err
		}
	}
	built := preflight.CheckBuilt(ctx, c.conns, c.plan)
	c.report.Notes = append(c.report.Notes, built.Warnings...)
	if err := errors.Join(built.Err(), c.checkColumns(ctx)); err != nil {
		return err
	}
	sequences, err := pairSequences(ctx, c.conns, c.plan)
	if err != nil {
		return err
	}
	c.report.Notes = append(c.report.Notes, sequences.notes...)
	if !isRunning || !c.readsOnlyLogs() {
		c.note("not every table is followed through a log, so a write to the source is noticed only if it makes a row differ")
	}
	// A poll writes rows that have not changed, so its count tells nothing. Once it rests, every change is a difference.
	if isRunning && c.flow.FollowsChanges() && !c.readsOnlyLogs() {
		defer func() {
			if err != nil {
				err = errors.Join(err, act(context.WithoutCancel(ctx), c.backend, "start", c.flow.ID, Job.Resume))
			}
		}()
		if err := c.job.Stop(ctx); err != nil {
			return err
		}
	}
	if err := await.Sleep(ctx, quietPeriod); err != nil {
		return err
	}
	if err := errors.Join(c.checkWriters(ctx), checkQuiet()); err != nil {
		return err
	}
	if err := c.compare(ctx); err != nil {
		return errors.Join(checkQuiet(), err)
	}
	moved, err := sequences.advance(ctx)
	c.report.Sequences = append(c.report.Sequences, moved...)
	if err == nil {
		err = errors.Join(c.checkWriters(ctx), checkQuiet(), c.checkSameTables(ctx))
	}
	if err != nil {
		return err
	}
	return c.mark(ctx)
}

func (c *cutover) compare(ctx context.Context) error {
	job, err := c.backend.Find(ctx, c.flow.ID) // its status and its ledger may have changed
	if err != nil {
		return err
	}
	compared, err := c.verification.run(ctx, job)
	if err != nil {
		return err
	}
	c.report.Verify = &compared
	return errDiffers(compared)
}

func errDiffers(compared verify.Report) error {
	if compared.Differences == 0 {
		return compared.Err()
	}
	return connectors.WithRemedy(fmt.Errorf("the copy differs in %s", canvas.Count(int64(compared.Differences), "row")),
		"if all writes to the source have ended, run: verify %s --repair", compared.Flow)
}

func (c *cutover) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(c.report.Notes, note) {
		c.report.Notes = append(c.report.Notes, note)
	}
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
	if c.flow.HasMask() {
		c.note("the flow has a mask, so the target lacks the real values of some fields")
	}
	saved, _ := c.home.SavedFlows() // an unreadable flow does not run
	remote, err := c.backend.Remote(ctx)
	findings.Refuse(err)
	for _, placed := range remote {
		if !slices.ContainsFunc(saved, func(own home.SavedFlow) bool { return own.ID == placed.ID }) {
			saved = append(saved, placed.SavedFlow)
		}
	}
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

func (c *cutover) readsOnlyLogs() bool {
	return !slices.ContainsFunc(c.plan.Inputs(), func(in plan.Input) bool { return in.Mode != plan.ByLog })
}

// catchUp waits for a running flow. checkQuiet does so again, and fails if its logs have had a change since.
func (c *cutover) catchUp(ctx context.Context) (checkQuiet func() error, err error) {
	before, err := c.rowsTaken(ctx)
	return func() error {
		if !c.readsOnlyLogs() {
			return nil
		}
		now, err := c.rowsTaken(ctx)
		if err != nil || now == before {
			return err
		}
		return connectors.WithRemedy(fmt.Errorf("the source still changes: the flow has taken %s since it caught up", canvas.Count(now-before, "row")),
			"stop whatever writes to the source, and run this again")
	}, err
}

func (c *cutover) rowsTaken(ctx context.Context) (int64, error) {
	if err := c.verification.catchUp(ctx); err != nil {
		return 0, err
	}
	seen, err := ask(ctx, c.backend, "status", c.flow.ID, Job.Status)
	return seen.TotalRows + int64(seen.SetAside), err
}

// checkWriters comes before a look at the logs, so that a transaction cannot commit unseen between the two.
func (c *cutover) checkWriters(ctx context.Context) error {
	tables := map[string][]string{}
	for _, in := range c.plan.Inputs() {
		tables[in.Name.DataSource] = append(tables[in.Name.DataSource], in.Name.Table)
	}
	var findings connectors.Findings
	for _, dataSource := range slices.Sorted(maps.Keys(tables)) {
		conn, _ := c.conns.Conn(ctx, dataSource) // it is open
		if checker, checks := conn.(connectors.WriterChecker); checks {
			findings.Add(dataSource, checker.CheckWriters(ctx, tables[dataSource]))
		}
	}
	for _, warning := range findings.Warnings {
		c.note("%s", warning)
	}
	return findings.Err()
}

// checkColumns refuses DDL that the flow has not carried, since a verify sees the tables as the flow does.
func (c *cutover) checkColumns(ctx context.Context) error {
	response, err := query(ctx, c.backend, "read the state of", c.flow.ID, Request{Op: OpViews})
	if err != nil {
		return err
	}
	unseen, err := ingest.UnseenColumns(response.Views)
	var names []string
	for _, column := range unseen {
		if !slices.Contains(c.verification.Ignore, column.Column) {
			names = append(names, column.DataSource+"."+column.Table+"."+column.Column)
		}
	}
	if err != nil || names == nil {
		return err
	}
	return connectors.WithRemedy(fmt.Errorf("the source has added or renamed columns that the flow does not copy under these names: %s", strings.Join(names, ", ")),
		"give its Source enableDDL(), and save the flow with save(reload=True); or, to do without them, name them in --ignore")
}

// checkSameTables notices DDL since the cutover began, which need not have written a row.
func (c *cutover) checkSameTables(ctx context.Context) error {
	now, findings := plan.Build(ctx, c.flow, c.conns)
	if err := findings.Err(); err != nil {
		return err
	}
	same := func(a, b plan.Input) bool { return a.Name == b.Name && (a.Table.Open || a.Table.Equal(b.Table)) }
	if slices.EqualFunc(c.plan.Inputs(), now.Inputs(), same) && len(now.Keyless) == 0 {
		return nil
	}
	return connectors.WithRemedy(errors.New("the source still changes: a table has been created, altered or dropped meanwhile"), "run this again")
}

func (c *cutover) leaser(ctx context.Context, target *plan.Target) (connectors.Leaser, error) {
	sink, err := c.conns.Sink(ctx, target.Name.DataSource)
	leaser, leases := sink.(connectors.Leaser)
	if err == nil && !leases {
		err = connectors.WithRemedy(fmt.Errorf("%s is not a database that an application can take over", target.Name.DataSource), "to end the flow, run: delete %s", c.flow.Name)
	}
	return leaser, err
}

// mark leaves a table's earlier mark as it is. If it fails, it takes its own away.
func (c *cutover) mark(ctx context.Context) error {
	var marked []*plan.Target
	for _, target := range c.plan.Targets {
		if errors.As(c.conns.CheckCutOver(ctx, target), new(plan.CutOverError)) {
			continue
		}
		marked = append(marked, target)
		if err := c.setMarks(ctx, time.Now(), target); err != nil {
			return errors.Join(err, c.setMarks(context.WithoutCancel(ctx), time.Time{}, marked...))
		}
	}
	return nil
}

// setMarks takes them away if at is zero.
func (c *cutover) setMarks(ctx context.Context, at time.Time, targets ...*plan.Target) error {
	for _, target := range targets {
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
