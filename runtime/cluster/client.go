package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/control"
	"tap/runtime/deliver"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/state"
)

// A client that waits looks again after a pause that grows between these.
const (
	firstPause = 20 * time.Millisecond
	lastPause  = 250 * time.Millisecond
)

// Client reads and changes the flows in Temporal, and knows them by name. A method
// wraps [home.ErrNotFound] for a flow that the cluster does not have.
type Client struct {
	settings Settings
	// home is only for temporary files.
	home *home.Home

	mu   sync.Mutex
	conn client.Client
	// assumed has the definitions that a plan would hand over, and nil for a flow that it would delete.
	assumed map[string]*control.Definition
}

// Flags are those of the command line that lead to this cluster.
func (c *Client) Flags() string {
	flags := "--temporal " + c.settings.Address
	if namespace := c.settings.namespace(); namespace != client.DefaultNamespace {
		flags += " --temporal-namespace " + namespace
	}
	return flags
}

func (c *Client) connect(ctx context.Context) (_ client.Client, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == nil {
		c.conn, err = c.settings.dial(ctx, "", slog.New(slog.DiscardHandler))
	}
	return c.conn, err
}

// call gives do a connection, and the time that Temporal may take by itself.
func (c *Client) call(ctx context.Context, do func(context.Context, client.Client) error) error {
	conn, err := c.connect(ctx)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.settings.explain(ctx, do(limited, conn))
}

// view is a flow's record, brought up to date with its holders' heartbeats.
type view struct {
	record
	definition control.Definition
}

func (v view) running() bool { return v.Status == control.StatusRunning }

// describe gives the run of a flow's workflow that is open. One may give way to the next during the call.
func (c *Client) describe(ctx context.Context, name string) (described *workflowservice.DescribeWorkflowExecutionResponse, err error) {
	err = c.call(ctx, func(ctx context.Context, conn client.Client) error {
		return await.Every(ctx, firstPause, func() (bool, error) {
			description, err := conn.DescribeWorkflow(ctx, flowIDPrefix+name, "")
			if err == nil {
				described = description.RawResponse
			}
			return described.GetWorkflowExecutionInfo().GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW, err
		})
	})
	if is[*serviceerror.NotFound](err) || err == nil && described.GetWorkflowExecutionInfo().GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return nil, fmt.Errorf("flow %q %w on the cluster", name, home.ErrNotFound)
	}
	return described, err
}

func (c *Client) read(ctx context.Context, name string) (v view, err error) {
	described, err := c.describe(ctx, name)
	if err != nil {
		return v, err
	}
	payloads := converter.GetDefaultDataConverter()
	err = payloads.FromPayload(described.GetWorkflowExecutionInfo().GetMemo().GetFields()[recordMemoName], &v.record)
	if v.Version > recordVersion {
		return v, errNewer
	} else if err != nil || v.Version == 0 {
		return v, fmt.Errorf("the workflow %s%s is not one that tap made", flowIDPrefix, name)
	}
	for _, lease := range described.GetPendingActivities() {
		if details := lease.GetHeartbeatDetails(); details != nil {
			var latest progress
			if err = payloads.FromPayloads(details, &latest); err == nil {
				err = v.merge(latest)
			}
			if err != nil {
				return v, err
			}
		}
	}
	v.definition, err = decodeDefinition(v.Definition)
	return v, err
}

// watch looks at a flow until done reports true or an error, or ctx ends.
func (c *Client) watch(ctx context.Context, name string, done func(view) (bool, error)) error {
	return await.Doubling(ctx, firstPause, lastPause, func() (bool, error) {
		v, err := c.read(ctx, name)
		if err != nil {
			return false, err
		}
		return done(v)
	})
}

// Find reads a flow.
func (c *Client) Find(ctx context.Context, name string) (control.Placed, error) {
	v, err := c.read(ctx, name)
	if err != nil {
		return control.Placed{}, err
	}
	return control.Placed{Definition: v.definition, Observed: v.observation(), Ledger: v.Ledger}, nil
}

// List reads every flow, but may lack one that was added a moment ago.
func (c *Client) List(ctx context.Context) (all []control.Placed, err error) {
	names, err := c.names(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if placed, err := c.Find(ctx, name); err == nil {
			all = append(all, placed)
		} else if !isNotFound(err) {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return c.withAssumed(all), nil
}

// assume has List give a definition in the place of the cluster's, or with nil leave the flow out.
func (c *Client) assume(name string, definition *control.Definition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.assumed == nil {
		c.assumed = map[string]*control.Definition{}
	}
	c.assumed[name] = definition
}

func (c *Client) withAssumed(all []control.Placed) []control.Placed {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(c.assumed)) {
		all = slices.DeleteFunc(all, func(placed control.Placed) bool { return placed.Name == name })
		if definition := c.assumed[name]; definition != nil {
			all = append(all, control.Placed{Definition: *definition})
		}
	}
	return all
}

func (c *Client) names(ctx context.Context) (names []string, err error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("WorkflowType = '%s' AND ExecutionStatus = 'Running'", flowWorkflow), PageSize: 50}
	for more := true; more && err == nil; more = len(request.NextPageToken) > 0 {
		err = c.call(ctx, func(ctx context.Context, conn client.Client) error {
			page, err := conn.ListWorkflow(ctx, request)
			for _, execution := range page.GetExecutions() {
				names = append(names, strings.TrimPrefix(execution.GetExecution().GetWorkflowId(), flowIDPrefix))
			}
			request.NextPageToken = page.GetNextPageToken()
			return err
		})
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

const (
	// taskTimeout is how long a step of a workflow is left with a worker that may be gone.
	taskTimeout = 5 * time.Second
	// joinGrace is how long a command waits for a first worker, which may just be starting.
	joinGrace = 3 * time.Second
)

// Start adds the flow, with the ledger, if it is missing, and takes it out again if
// no worker can begin it. A running flow is left as it is.
func (c *Client) Start(ctx context.Context, definition control.Definition, ledger deliver.MemoryLedger) error {
	name := definition.Name
	workers, err := c.countWorkers(ctx)
	if err != nil {
		return err
	}
	added, err := c.add(ctx, definition, ledger)
	if err != nil {
		return err
	}
	err = c.watch(ctx, name, func(v view) (bool, error) {
		if v.running() {
			return !v.Stopping, nil
		}
		if err := c.editForStart(&v, definition, workers); err != nil {
			return false, err
		}
		_, applied, err := c.submit(ctx, name, change{Record: v.record})
		return applied, err
	})
	if added && errors.Is(err, errNoAnswer) {
		return errors.Join(c.errNoWorker(), c.call(ctx, func(ctx context.Context, conn client.Client) error {
			return conn.TerminateWorkflow(ctx, flowIDPrefix+name, "", "no worker answered")
		}))
	} else if err != nil {
		return err
	}
	return c.awaitBeginning(ctx, name, added)
}

func (c *Client) countWorkers(ctx context.Context) (count int, err error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return 0, err
	}
	deadline := time.Now().Add(joinGrace)
	err = await.Doubling(ctx, firstPause, lastPause, func() (bool, error) {
		workers, err := c.settings.workers(ctx, conn)
		count = len(workers)
		if err == nil && count == 0 && time.Now().After(deadline) {
			err = c.errNoWorker()
		}
		return count > 0, err
	})
	return count, err
}

func (c *Client) errNoWorker() error {
	return connectors.WithRemedy(errors.New("the pool has no worker"), "start one with: tap worker %s", c.Flags())
}

// add makes the workflow of a flow that has never run, unless there is one.
func (c *Client) add(ctx context.Context, definition control.Definition, ledger deliver.MemoryLedger) (added bool, err error) {
	first := record{Version: recordVersion, Ledger: ledger, Status: control.StatusEdit}
	if first.Definition, err = json.Marshal(definition); err != nil {
		return false, err
	}
	err = c.call(ctx, func(ctx context.Context, conn client.Client) error {
		_, err := conn.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: flowIDPrefix + definition.Name, TaskQueue: taskQueue, WorkflowTaskTimeout: taskTimeout,
			Memo: map[string]any{recordMemoName: first}, WorkflowExecutionErrorWhenAlreadyStarted: true,
		}, flowWorkflow, first)
		return err
	})
	if is[*serviceerror.WorkflowExecutionAlreadyStarted](err) {
		return false, nil
	}
	return err == nil, err
}

// editForStart edits a record for a start. The flow's steps stay, as its progress belongs to them.
func (c *Client) editForStart(v *view, given control.Definition, workers int) (err error) {
	v.definition.DataSources, v.definition.Targets, v.definition.Shared = given.DataSources, given.Targets, given.Shared
	if v.Definition, err = json.Marshal(v.definition); err != nil {
		return err
	}
	v.divide(v.definition.SavedFlow)
	// Workers take turns, so within two rounds each has been asked.
	v.MaxDeclines, v.Lease, v.Schedule = 2*workers-1, cmp.Or(c.settings.Lease, v.Lease, DefaultLease), v.definition.Schedule
	v.begin()
	return nil
}

// awaitBeginning returns once every group is connected, or with the reason why
// not. A flow that has only just been added, and never began, is then taken out.
func (c *Client) awaitBeginning(ctx context.Context, name string, added bool) error {
	return c.watch(ctx, name, func(v view) (bool, error) {
		switch {
		case v.Groups != nil && v.all(func(group progress) bool { return group.Began }):
			return true, nil
		case v.running():
			return false, nil
		case v.Fault == nil:
			return false, control.ErrStoppedEarly
		}
		failure := errors.New(v.status().Error)
		if added && !v.hasProgress() {
			// A plain fault comes from before the engine, which alone makes anything at a source.
			if _, _, err := c.submit(ctx, name, change{Record: v.record, Release: v.Fault.Sealed != nil, Delete: true}); err != nil {
				return false, fmt.Errorf("%w\nand the flow is left on the cluster: %w", failure, err)
			}
		}
		return false, failure
	})
}

// answerTimeout is how long the pool may take to accept a command, which allows for a worker that is gone.
const answerTimeout = 3 * taskTimeout

var errNoAnswer = connectors.WithRemedy(errors.New("no worker has answered, so the command may take effect only once one does"), "start one with tap worker, and see status")

func isNotFound(err error) bool { return errors.Is(err, home.ErrNotFound) }

// submit hands an edited record to the workflow. It is not applied if that has changed meanwhile.
func (c *Client) submit(ctx context.Context, name string, edited change) (warnings []string, applied bool, err error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return nil, false, err
	}
	limited, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	update, err := conn.UpdateWorkflow(limited, client.UpdateWorkflowOptions{
		WorkflowID: flowIDPrefix + name, UpdateName: changeUpdate, Args: []any{edited}, WaitForStage: client.WorkflowUpdateStageAccepted,
	})
	if is[*client.WorkflowUpdateServiceTimeoutOrCanceledError](err) && ctx.Err() == nil {
		return nil, false, errNoAnswer
	} else if err == nil {
		err = update.Get(ctx, &warnings)
	}
	if refusal, refused := errors.AsType[*temporal.ApplicationError](err); refused && refusal.Type() == conflictType {
		return nil, false, nil
	}
	return warnings, err == nil, c.settings.explain(ctx, err)
}

// edit changes the record of a flow that is not running. Its warnings tell of what could not be freed at the sources.
func (c *Client) edit(ctx context.Context, name string, edit func(view) (change, error)) (warnings []string, err error) {
	if _, err := c.countWorkers(ctx); err != nil {
		return nil, err
	}
	err = c.watch(ctx, name, func(v view) (applied bool, err error) {
		if v.running() {
			return false, connectors.WithRemedy(errors.New("the flow has been started meanwhile"), "first run: stop %s", name)
		}
		edited, err := edit(v)
		if err == nil {
			warnings, applied, err = c.submit(ctx, name, edited)
		}
		return applied, err
	})
	return warnings, err
}

// Replace stores a new definition. The flow keeps its id, and one that waits for its schedule goes on waiting.
func (c *Client) Replace(ctx context.Context, definition control.Definition, reset bool) ([]string, error) {
	return c.edit(ctx, definition.Name, func(v view) (_ change, err error) {
		definition.ID = v.definition.ID
		if !reset {
			definition.FormerSources = sourcesGivenUp(v.definition, definition)
		}
		waits := v.Schedule != ""
		v.Definition, err = json.Marshal(definition)
		if reset {
			v.discard()
		}
		if waits {
			v.Schedule = definition.Schedule
		}
		if v.Schedule != "" {
			v.divide(definition.SavedFlow)
		}
		return change{Record: v.record, Release: reset}, err
	})
}

// sourcesGivenUp lists the data sources that earlier definitions read, and that the next does not have.
func sourcesGivenUp(last, next control.Definition) []graph.DataSource {
	read := slices.DeleteFunc(slices.Clone(last.DataSources), func(source graph.DataSource) bool { return !slices.Contains(last.Reads(), source.Name) })
	return slices.DeleteFunc(append(read, last.FormerSources...), func(source graph.DataSource) bool { return connectsTo(next.Flow, source.Name) })
}

// Reset discards a flow's progress, frees its sources, and leaves it with a status.
func (c *Client) Reset(ctx context.Context, name, status string) (warnings []string, err error) {
	workers, err := c.countWorkers(ctx)
	if err != nil {
		return nil, err
	}
	// Workers take turns, and one may lack a variable or a route that the next has.
	for range 2*workers - 1 {
		warnings, err = c.edit(ctx, name, func(v view) (_ change, err error) {
			v.discard()
			v.Status, v.definition.FormerSources = status, nil
			v.definition.Locations = nil // it will begin wherever its data sources lead by then
			v.Definition, err = json.Marshal(v.definition)
			return change{Record: v.record, Release: true}, err
		})
		if err != nil || warnings == nil {
			return nil, err
		}
	}
	return warnings, nil
}

// Delete ends the workflow of a flow that has been reset.
func (c *Client) Delete(ctx context.Context, name string) error {
	_, err := c.edit(ctx, name, func(v view) (change, error) {
		return change{Record: v.record, Release: v.Groups != nil, Delete: true}, nil
	})
	return err
}

// Stop returns once a flow has stopped, and ends its schedule.
func (c *Client) Stop(ctx context.Context, name string) error {
	isStopped := func(v view) bool { return !v.running() && v.Schedule == "" }
	if v, err := c.read(ctx, name); err != nil || isStopped(v) {
		return err
	}
	err := c.call(ctx, func(ctx context.Context, conn client.Client) error {
		return conn.SignalWorkflow(ctx, flowIDPrefix+name, "", stopSignal, nil)
	})
	if err != nil {
		return err
	}
	deadline, heard := time.Now().Add(answerTimeout), false
	return c.watch(ctx, name, func(v view) (bool, error) {
		if heard && !v.Stopping || isStopped(v) {
			return true, nil
		}
		heard = v.Stopping
		if !heard && time.Now().After(deadline) {
			return false, errNoAnswer
		}
		return false, nil
	})
}

// ticket is a wait that one holder has taken on.
type ticket struct {
	inbox  string
	number int
	served bool
}

// Wait returns once every group has caught up. If a group moves meanwhile, its new holder is asked again.
func (c *Client) Wait(ctx context.Context, name string) error {
	conn, err := c.connect(ctx)
	if err != nil {
		return err
	}
	tickets := map[int]ticket{}
	return c.watch(ctx, name, func(v view) (bool, error) {
		if !v.running() {
			return true, v.status().Outcome(name)
		} else if !v.definition.FollowsChanges() {
			return false, nil
		}
		served := 0
		for i, group := range v.Groups {
			t, holder := tickets[i], group.Holder
			switch {
			case t.served, holder.Inbox != "" && t.inbox == holder.Inbox && holder.CaughtUp >= t.number:
				tickets[i] = ticket{served: true}
				served++
			case holder.Inbox != "" && t.inbox != holder.Inbox:
				if a, err := ask(ctx, conn, holder.Inbox, question{}); a.Refusal != "" {
					return false, errors.New(a.Refusal)
				} else if err == nil { // the next look finds any lasting fault
					tickets[i] = ticket{inbox: holder.Inbox, number: a.Ticket}
				}
			}
		}
		return served == len(v.Groups), nil
	})
}

// Reread returns once the request is stored, whether the flow runs or not.
// Only one group has a table, so it is enough that one accepts.
func (c *Client) Reread(ctx context.Context, name string, request control.Reread) error {
	conn, err := c.connect(ctx)
	if err != nil {
		return err
	}
	return c.watch(ctx, name, func(v view) (bool, error) {
		if !v.running() || !v.observation().Began() {
			return c.rereadLater(ctx, v, request)
		} else if !v.all(func(group progress) bool { return group.Holder.Inbox != "" }) {
			return false, nil
		}
		refusals := make([]error, len(v.Groups))
		for i, group := range v.Groups {
			a, err := ask(ctx, conn, group.Holder.Inbox, question{Reread: &request})
			if err != nil {
				return false, nil //nolint:nilerr // the next look finds the new holder, or any lasting fault
			} else if a.Refusal != "" {
				refusals[i] = errors.New(a.Refusal)
			}
		}
		return true, unlessOneAccepted(refusals)
	})
}

func unlessOneAccepted(refusals []error) (first error) {
	for _, refusal := range refusals {
		if refusal == nil {
			return nil
		}
		first = cmp.Or(first, refusal)
	}
	return first
}

// rereadLater notes the request in the checkpoints of a flow that is not running.
func (c *Client) rereadLater(ctx context.Context, v view, request control.Reread) (applied bool, err error) {
	if !v.hasProgress() {
		return false, control.ErrNothingLoaded(v.definition.Name)
	}
	refusals := make([]error, len(v.Groups))
	err = c.eachStore(v, func(group int, store *state.Store, key Key) (err error) {
		refusals[group] = request.Note(store)
		if refusals[group] == nil {
			v.Groups[group].Store = storeRef{} // the one on the worker's disk lacks the request
		}
		v.Groups[group].Checkpoint, err = sealCheckpoint(store, key, v.Split.flowOf(v.definition.Flow, group).ID, v.Split.Groups)
		return err
	})
	if err = cmp.Or(err, unlessOneAccepted(refusals)); err == nil {
		_, applied, err = c.submit(ctx, v.definition.Name, change{Record: v.record})
	}
	return applied, err
}

// Read calls read with a copy of the stored progress of each group.
func (c *Client) Read(ctx context.Context, name string, read func(*state.Store) error) error {
	v, err := c.read(ctx, name)
	if err != nil {
		return err
	}
	if v.Groups == nil {
		v.Groups = []progress{{}}
	}
	return c.eachStore(v, func(_ int, store *state.Store, _ Key) error { return read(store) })
}

// eachStore restores each group's checkpoint to a temporary store.
func (c *Client) eachStore(v view, use func(group int, store *state.Store, key Key) error) error {
	key, err := findKey()
	if err != nil {
		return err
	}
	for i, group := range v.Groups {
		err := c.withStore(func(store *state.Store) error {
			checkpoint, err := group.openCheckpoint(key, v.Split.flowOf(v.definition.Flow, i).ID)
			if err == nil {
				err = engine.Restore(store, checkpoint)
			}
			if err != nil {
				return err
			}
			return use(i, store, key)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) withStore(use func(*state.Store) error) error {
	dir, err := os.MkdirTemp(c.home.Dir(), ".checkpoint-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := state.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close())
}
