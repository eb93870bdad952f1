package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/meter"
	"tap/runtime/plan"
	"tap/runtime/progress"
	"tap/runtime/verify"
)

const (
	verifyLock = "verify.lock"
	verifyDir  = "verify"

	// reloadsPerRequest keeps a request within what a flow's socket takes.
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
func (c *Controller) Verify(ctx context.Context, name string, options VerifyOptions) (verify.Report, error) {
	return ask(ctx, c.backend, "verify", name, func(job Job, ctx context.Context) (verify.Report, error) {
		flow := job.Flow()
		v := verification{options, c.backend, flow, c.home.FlowDir(flow.ID), progress.NewBoard(options.Progress)}
		defer v.board.Clear()
		return v.run(ctx, job)
	})
}

// verification is one call of Verify.
type verification struct {
	VerifyOptions
	backend Backend
	flow    graph.Flow
	dir     string
	board   *progress.Board
}

func (v verification) run(ctx context.Context, job Job) (none verify.Report, err error) {
	config, err := job.VerifyConfig(ctx)
	if err != nil {
		return none, err
	}
	lock := flock.New(filepath.Join(v.dir, verifyLock))
	defer lock.Close()
	if free, err := lock.TryLock(); err != nil {
		return none, err
	} else if !free {
		return none, connectors.WithRemedy(errors.New("the flow is already being verified"), "wait for that to end")
	}
	check, err := v.check(ctx, job, config)
	if err != nil {
		return none, err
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
	after, err := v.repair(ctx, job, reload)
	after.BeforeRepair = &check.Report
	return after, err
}

func (v verification) check(ctx context.Context, job Job, config verify.Config) (*verify.Check, error) {
	seen, err := job.Status(ctx)
	switch {
	case v.Repair && v.flow.Sync == graph.SyncCDC:
		return nil, connectors.WithRemedy(errors.New("a repair copies every row, which only_cdc() rules out"),
			"if that is what you want, run: reset %s --table TABLE", v.flow.Name)
	case err != nil:
		return nil, err
	case v.Repair && !seen.Began():
		return nil, connectors.WithRemedy(errors.New("the flow has loaded nothing yet, so there is nothing to repair"), "run: start %s", v.flow.Name)
	case seen.Running():
		if err := v.catchUp(ctx); err != nil {
			return nil, err
		}
		if v.flow.FollowsChanges() {
			config.CatchUp = v.catchUp
		}
	}
	response, err := query(ctx, v.backend, "read the state of", v.flow.ID, Request{Op: OpViews})
	if err != nil {
		return nil, err
	}
	config.Flow, config.Dir, config.Views = v.flow, filepath.Join(v.dir, verifyDir), response.Views
	config.Ignore, config.Progress = v.Ignore, v.board
	return verify.Run(ctx, config)
}

// repair reloads through the flow's own engine, so it cannot overtake a newer
// change. A flow that was not running runs until it has been checked again.
func (v verification) repair(ctx context.Context, job Job, reload []plan.TableName) (none verify.Report, err error) {
	slices.SortFunc(reload, func(a, b plan.TableName) int { return cmp.Compare(a.String(), b.String()) })
	reload = slices.Compact(reload)
	for _, table := range reload {
		v.board.Say(progress.Line{Text: fmt.Sprintf("reloading %s", table)})
	}
	var response Response
	for some := range slices.Chunk(reload, reloadsPerRequest) {
		if response, err = query(ctx, v.backend, "reload", v.flow.ID, Request{Op: OpReload, Inputs: some}); err != nil {
			return none, err
		}
	}
	if !response.Running {
		defer func() {
			err = errors.Join(err, act(context.WithoutCancel(ctx), v.backend, "stop", v.flow.ID, Job.Stop))
		}()
		if err := job.Resume(ctx); err != nil {
			return none, err
		}
	}
	if err := v.catchUp(ctx); err != nil {
		return none, err
	}
	// The reload has changed the flow's status, and perhaps its ledger.
	if job, err = v.backend.Find(ctx, v.flow.ID); err != nil {
		return none, err
	}
	config, err := job.VerifyConfig(ctx)
	if err != nil {
		return none, err
	}
	check, err := v.check(ctx, job, config)
	if err != nil {
		return none, err
	}
	return check.Report, check.Close()
}

// catchUp is Wait with progress. It has no timeout, as a load may take hours.
func (v verification) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- act(ctx, v.backend, "wait", v.flow.ID, Job.Wait) }()
	var gauge progress.Gauge
	for healthy := time.Now(); ; {
		select {
		case err := <-result:
			return err
		case <-time.After(progress.Interval):
		}
		status, err := ask(ctx, v.backend, "status", v.flow.ID, Job.Status)
		if err != nil {
			return err
		}
		if status.Phase != string(meter.PhaseRetrying) && status.Phase != PhaseUnresponsive {
			healthy = time.Now()
		} else if time.Since(healthy) >= maxStall {
			return fmt.Errorf("the flow is not catching up: %s", status.Error)
		}
		line := status.ProgressLine("", &gauge, v.board.Live())
		line.Text = "waiting for the flow: " + line.Text
		v.board.Update(line)
	}
}
