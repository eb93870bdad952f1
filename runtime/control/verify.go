package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"tap/connectors"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/progress"
	"tap/runtime/verify"
)

const (
	verifyLock = "verify.lock"
	verifyDir  = "verify"

	// reloadsPerRequest keeps a request under maxRequestBytes.
	reloadsPerRequest = 50
	// maxStall is how long a flow that is to catch up may be retrying.
	maxStall = time.Minute
)

// VerifyOptions say how a flow is verified.
type VerifyOptions struct {
	// Ignore has the dotted paths of target fields that are not compared.
	Ignore []string
	Repair bool
	// Confirm is asked before a repair deletes from a shared table.
	Confirm func(question string) (bool, error)
	// Progress is told how the work is going, unless that is soon over.
	Progress io.Writer
}

// Verify compares a flow's targets with a fresh run, which changes nothing. A
// repair then has the flow reload what differs, and reports what remains.
// Differences are no error.
func (c *Controller) Verify(ctx context.Context, name string, options VerifyOptions) (report verify.Report, err error) {
	err = c.actAnywhere(ctx, "verify", name, func(flow graph.Flow) (err error) {
		lock := flock.New(c.folder(flow).path(verifyLock))
		defer lock.Close()
		if free, err := lock.TryLock(); err != nil {
			return err
		} else if !free {
			return connectors.WithRemedy(errors.New("the flow is already being verified"), "wait for that to end")
		}
		board := progress.NewBoard(options.Progress)
		defer board.Clear()
		report, err = verification{c, flow, options, board}.run(ctx)
		return err
	})
	return report, err
}

// verification is one call of Verify, which holds the flow's verify lock.
type verification struct {
	*Controller
	flow graph.Flow
	VerifyOptions
	board *progress.Board
}

func (v verification) run(ctx context.Context) (verify.Report, error) {
	if err := v.checkRepairable(ctx); err != nil {
		return verify.Report{}, err
	}
	check, err := v.check(ctx)
	if err != nil {
		return verify.Report{}, err
	}
	var reload []plan.TableName
	if v.Repair {
		reload, err = check.PrepareRepair(ctx, func(question string) (bool, error) {
			v.board.Clear()
			return v.Confirm(question)
		})
	}
	if err = errors.Join(err, check.Close()); err != nil || reload == nil {
		return check.Report, err
	}
	after, err := v.repair(ctx, reload)
	after.BeforeRepair = &check.Report
	return after, err
}

func (v verification) checkRepairable(ctx context.Context) error {
	if !v.Repair {
		return nil
	}
	if v.flow.Sync == graph.SyncCDC {
		return connectors.WithRemedy(errors.New("a repair copies every row, which only_cdc() rules out"),
			"if that is what you want, run: reset %s --table TABLE", v.flow.Name)
	}
	seen, err := v.observe(ctx, v.flow)
	if err == nil && !seen.HasProgress && !seen.running() {
		return connectors.WithRemedy(errors.New("the flow has loaded nothing yet, so there is nothing to repair"), "run: start %s", v.flow.Name)
	}
	return err
}

func (v verification) check(ctx context.Context) (*verify.Check, error) {
	dir := v.folder(v.flow)
	shared, err := peers{v.Controller, v.flow.ID}.Tables()
	if err != nil {
		return nil, err
	}
	config := verify.Config{
		Flow: v.flow, Dir: dir.path(verifyDir), Connect: v.connector(), Ledger: ledger(dir.path(ledgerFile)),
		SharedTables: shared, Ignore: v.Ignore, Progress: v.board,
	}
	if err := v.verifyAsPlaced(ctx, &config); err != nil {
		return nil, err
	}
	seen, err := v.observe(ctx, v.flow)
	if err == nil && seen.running() {
		if err = v.catchUp(ctx); v.flow.FollowsChanges() {
			config.CatchUp = v.catchUp
		}
	}
	if err != nil {
		return nil, err
	}
	answer, err := v.consultStore(ctx, "read the state of", v.flow.ID, request{Op: opViews})
	if config.Views = answer.Views; err != nil {
		return nil, err
	}
	return verify.Run(ctx, config)
}

// repair reloads through the flow's own engine, so it cannot overtake a newer
// change. A flow that was not running runs until it has been checked again.
func (v verification) repair(ctx context.Context, reload []plan.TableName) (report verify.Report, err error) {
	slices.SortFunc(reload, func(a, b plan.TableName) int { return cmp.Compare(a.String(), b.String()) })
	reload = slices.Compact(reload)
	for _, table := range reload {
		v.board.Say(progress.Line{Text: fmt.Sprintf("reloading %s", table)})
	}
	var answer response
	for some := range slices.Chunk(reload, reloadsPerRequest) {
		if answer, err = v.consultStore(ctx, "reload", v.flow.ID, request{Op: opReload, Inputs: some}); err != nil {
			return report, err
		}
	}
	if !answer.Report.running() {
		defer func() { err = errors.Join(err, v.Stop(context.WithoutCancel(ctx), v.flow.ID)) }()
		if err := v.start(ctx, v.flow); err != nil {
			return report, err
		}
	}
	if err := v.catchUp(ctx); err != nil {
		return report, err
	}
	check, err := v.check(ctx)
	if err != nil {
		return report, err
	}
	return check.Report, check.Close()
}

// catchUp is Wait with progress. It has no timeout, as a load may take hours.
func (v verification) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- v.Wait(ctx, v.flow.ID) }()
	var gauge progress.Gauge
	for healthy := time.Now(); ; {
		select {
		case err := <-result:
			return err
		case <-time.After(progress.Interval):
		}
		status, err := v.Status(ctx, v.flow.ID)
		if err != nil {
			return err
		}
		if status.Phase != string(engine.PhaseRetrying) && status.Phase != phaseUnresponsive {
			healthy = time.Now()
		} else if time.Since(healthy) >= maxStall {
			return fmt.Errorf("the flow is not catching up: %s", status.Error)
		}
		line := status.progressLine("", &gauge, v.board.Live())
		line.Text = "waiting for the flow: " + line.Text
		v.board.Update(line)
	}
}
