package cluster

import (
	"encoding/json"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"tap/runtime/control"
	"tap/runtime/deliver"
	"tap/runtime/graph"
)

// conflictType marks the refusal of a change that was made to an outdated record.
const conflictType = "conflict"

// change replaces the record of a flow that is not running.
type change struct {
	Record record `json:"record"`
	// Release frees what the flow has held at its sources so far, and Delete then ends the workflow.
	Release bool `json:"release,omitempty"`
	Delete  bool `json:"delete,omitempty"`
}

// workflowState is the state of a flow's workflow.
type workflowState struct {
	record
	changing, deleted bool
	// published is the revision that clients see.
	published int
	budget    taskBudget
}

// runWorkflow is the workflow of one flow.
func (w *Worker) runWorkflow(ctx workflow.Context, stored json.RawMessage) error {
	first, err := decodeUpTo[record](recordVersion, stored)
	if err != nil {
		panic(err) // this fails only the task, which another worker may then take
	}
	// A cancellation would lose the checkpoints, so only delete ends a flow.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	s, stops := &workflowState{record: first, published: first.Revision}, workflow.GetSignalChannel(ctx, stopSignal)
	apply := func(ctx workflow.Context, c change) ([]string, error) { return s.apply(ctx, c, w) }
	if err := workflow.SetUpdateHandlerWithOptions(ctx, changeUpdate, apply, workflow.UpdateHandlerOptions{Validator: s.validate}); err != nil {
		return err
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		for stops.Receive(ctx, nil) {
			s.Schedule, s.Stopping = "", s.Status == control.StatusRunning
			s.publish(ctx)
		}
	})
	for {
		if s.Status == control.StatusRunning {
			s.run(ctx)
		} else {
			s.idle(ctx)
		}
		if over, err := s.settle(ctx, stops); over {
			return err
		}
	}
}

// settle lets every command finish, and ends this run of the workflow if the flow is deleted or the history is long.
func (s *workflowState) settle(ctx workflow.Context, stops workflow.ReceiveChannel) (over bool, err error) {
	for {
		until(ctx, func() bool { return stops.Len() == 0 && workflow.AllHandlersFinished(ctx) && s.published == s.Revision })
		if s.deleted || !idleHistory.isPassed(ctx) {
			return s.deleted, nil
		} else if s.budget.fit(ctx, 2*sizeOf(s.record)) { // as the next run's input, and as its memo
			return true, workflow.NewContinueAsNewError(ctx, flowWorkflow, s.record)
		}
	}
}

// until is for a context that is never cancelled.
func until(ctx workflow.Context, condition func() bool) { _ = workflow.Await(ctx, condition) }

// publish shows the record to clients. Calls that have to wait for a later task share one memo.
func (s *workflowState) publish(ctx workflow.Context) {
	for s.Revision++; s.published != s.Revision; {
		if !s.budget.fit(ctx, sizeOf(s.record)) {
			continue
		}
		s.published = s.Revision
		if err := workflow.UpsertMemo(ctx, map[string]any{recordMemoName: s.record}); err != nil {
			panic(err) // plain data always encodes
		}
	}
}

func (s *workflowState) validate(c change) error {
	if c.Record.Version > recordVersion {
		return errOlderWorker
	}
	if s.changing || s.deleted || s.Status == control.StatusRunning || c.Record.Revision != s.Revision {
		return temporal.NewApplicationError("the flow has changed meanwhile", conflictType)
	}
	return nil
}

// apply discards progress before it frees the sources, so that no position is
// left whose changes they have stopped keeping.
func (s *workflowState) apply(ctx workflow.Context, c change, w *Worker) (warnings []string, err error) {
	before := s.record
	s.record, s.changing = c.Record, true
	s.budget.add(ctx, sizeOf(c)) // its acceptance quotes it
	s.publish(ctx)
	if c.Release {
		ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{ScheduleToCloseTimeout: releaseTimeout})
		if err := workflow.ExecuteLocalActivity(ctx, w.release, before.Definition).Get(ctx, &warnings); err != nil {
			warnings = []string{"what the flow holds at its sources may be left there: " + err.Error()}
		}
	}
	s.changing, s.deleted = false, c.Delete
	return warnings, nil
}

// idle waits for a change, or begins the next scheduled run.
func (s *workflowState) idle(ctx workflow.Context) {
	revision := s.Revision
	changed := func() bool { return s.Revision != revision }
	now := workflow.Now(ctx).UTC()
	next, _ := graph.NextRun(s.Schedule, now) // only an empty one fails
	if next.IsZero() {
		until(ctx, changed)
		return
	}
	_, _ = workflow.AwaitWithTimeout(ctx, next.Sub(now), changed)
	if !changed() {
		s.begin()
		s.publish(ctx)
	}
}

const (
	// forever is for the bound that Temporal wants on every activity.
	forever = 50 * 365 * 24 * time.Hour
	// longestDeclinePause bounds the pause once every worker has declined a group.
	longestDeclinePause = 15 * time.Second
)

// assignment is the input of a lease.
type assignment struct {
	Version    int                  `json:"version"`
	Definition storedDefinition     `json:"definition"`
	Ledger     deliver.MemoryLedger `json:"ledger,omitempty"`
	Split      split                `json:"split"`
	Lease      time.Duration        `json:"lease"`
	Progress   progress             `json:"progress"`
}

// run keeps every group leased until all are complete, one fails, or the flow is
// stopped. It also returns, with the flow still running, when the history is full.
func (s *workflowState) run(ctx workflow.Context) {
	leases, endLeases := workflow.WithCancel(ctx)
	isOver := func() bool { return s.Stopping || s.Fault != nil || runningHistory.isPassed(ctx) }
	active := len(s.Groups)
	for group := range s.Groups {
		workflow.Go(leases, func(ctx workflow.Context) {
			s.runGroup(ctx, group, isOver)
			active--
		})
	}
	until(ctx, func() bool { return active == 0 || isOver() })
	endLeases()
	until(ctx, func() bool { return active == 0 })
	switch {
	case s.Fault != nil:
		s.Status = control.StatusError
	case s.all(progress.isComplete):
		s.Status = control.StatusComplete
	case s.Stopping:
		s.Status = control.StatusStop
	}
	s.Stopping = false
	s.publish(ctx)
}

func (s *workflowState) runGroup(ctx workflow.Context, group int, isOver func() bool) {
	grace := s.Lease
	for declines := 0; !isOver() && !s.Groups[group].isComplete(); {
		grace = s.lease(ctx, group, grace)
		latest := s.Groups[group]
		declines++
		if latest.Outcome != declined {
			declines = 0
		}
		if s.Fault == nil && (latest.Outcome == failed || declines >= s.MaxDeclines && !latest.Began) {
			s.Fault = latest.Fault
		}
		if !runningHistory.isPassed(ctx) { // a full one has room only for the record that ends the run
			s.publish(ctx)
		}
		if declines >= s.MaxDeclines && !isOver() {
			_ = workflow.Sleep(ctx, min(time.Duration(declines-s.MaxDeclines+1)*time.Second, longestDeclinePause)) // the loop sees a stop
		}
	}
}

// lease runs one activity to its end, and takes in the last progress that Temporal has of it.
// A group with state waits as long as grace for a worker with its disk, and with no grace
// goes to any worker. The result is the grace for the next lease.
//
// Temporal's own retries are off: to cancel an activity between two of them
// would drop its heartbeat details, and so a checkpoint that a source relies on.
func (s *workflowState) lease(ctx workflow.Context, group int, grace time.Duration) (nextGrace time.Duration) {
	latest := s.Groups[group]
	latest.Outcome = interrupted
	options := workflow.ActivityOptions{
		StartToCloseTimeout: forever, HeartbeatTimeout: s.Lease, WaitForCancellation: true,
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	}
	if latest.Store.HasState && grace > 0 {
		options.TaskQueue, options.ScheduleToStartTimeout = diskQueuePrefix+latest.Store.Disk, grace
	}
	ctx = workflow.WithActivityOptions(ctx, options)
	work := assignment{s.Version, s.Definition, s.Ledger, s.Split, s.Lease, latest}
	for !s.budget.fit(ctx, sizeOf(work)) {
		if ctx.Err() != nil {
			s.Groups[group] = latest
			return grace
		}
	}
	var reported progress
	err := workflow.ExecuteActivity(ctx, leaseActivity, work).Get(ctx, &reported)
	timeout, ranOut := errors.AsType[*temporal.TimeoutError](err)
	switch {
	case err == nil && reported.Outcome == declined:
		latest = reported
	case err == nil:
		latest, nextGrace = reported, s.Lease
	case ranOut && timeout.LastHeartbeatDetails(&reported) == nil:
		latest, nextGrace = reported, s.Lease/3 // its worker has already had a whole lease to come back
	case !ranOut && !temporal.IsCanceledError(err):
		latest.Outcome, latest.Fault = declined, &fault{Plain: err.Error()}
	}
	if ranOut && timeout.TimeoutType() != enums.TIMEOUT_TYPE_SCHEDULE_TO_START {
		latest.Lost++
	}
	if err := s.merge(latest); err != nil {
		panic(err) // a newer worker wrote it, and must take this task too
	}
	s.Groups[group].Holder = leaseState{}
	return nextGrace
}

// historyLimit is when a workflow continues as new.
type historyLimit struct{ events, bytes int }

// Only leases that end add to a history. A running flow must be interrupted to
// get a new one, so it is allowed more than one that has just stopped.
var (
	idleHistory    = historyLimit{events: 100, bytes: 2 << 20}
	runningHistory = historyLimit{events: 2_000, bytes: 12 << 20}
)

func (l historyLimit) isPassed(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	return info.GetCurrentHistoryLength() > l.events || info.GetCurrentHistorySize() > l.bytes
}

// taskBudget keeps each workflow task under taskLimit. Leases that end together, as when
// a worker is lost, would otherwise send a record and an assignment each in one task.
type taskBudget struct {
	// task is the length of the history that the present task began with.
	task, bytes int
}

// add counts payloads that the present task sends in any case.
func (b *taskBudget) add(ctx workflow.Context, bytes int) {
	if task := workflow.GetInfo(ctx).GetCurrentHistoryLength(); task != b.task {
		*b = taskBudget{task: task}
	}
	b.bytes += bytes
}

// fit counts a payload if the present task has room for it. If not, it waits for the next task.
func (b *taskBudget) fit(ctx workflow.Context, bytes int) (fitted bool) {
	b.add(ctx, 0)
	if b.bytes == 0 || b.bytes+bytes <= taskLimit {
		b.add(ctx, bytes)
		return true
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	_ = workflow.Sleep(ctx, time.Millisecond) // only a cancellation fails
	return false
}

func sizeOf(payload any) int {
	encoded, _ := json.Marshal(payload) // plain data always encodes
	return len(encoded)
}
