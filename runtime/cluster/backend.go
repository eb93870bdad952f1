// Package cluster runs flows on a pool of workers, through Temporal.
//
// A flow is one workflow, which lives until the flow is deleted and shows its
// whole [record] as its memo. So a client reads a flow with no worker's help, and
// changes one that is not running by handing back an edited record.
//
// While the flow runs, each group of its tables is one activity at a time: a
// lease. The worker that takes it starts a process, the holder, which runs the
// engine and sends the heartbeats itself. Each heartbeat stores a checkpoint, and
// a holder whose heartbeats go unanswered exits well before the activity times
// out. The workflow then starts the next lease from the last checkpoint. A group with
// operator state is offered first to the workers whose disk has its store.
//
// Whatever could hold a value from a row, which is a checkpoint, a log or an error of the
// engine, is sealed with a [Key] that Temporal never sees.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"sync"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/plan"
	"tap/runtime/preflight"
	"tap/runtime/state"
	"tap/runtime/verify"
)

// Backend is a [control.Backend]. It connects when it is first needed.
type Backend struct {
	home     *home.Home
	client   *Client
	handover handover
	// names holds the name of each id that the cluster has shown, which spares listing it again.
	names sync.Map
}

// NewBackend hands the flows that are saved in a home to a cluster.
func NewBackend(h *home.Home, settings Settings) *Backend {
	c := &Client{settings: settings, home: h}
	return &Backend{home: h, client: c, handover: handover{h, c}}
}

// Remote implements [control.Backend]. It may lack a flow that was added a moment ago.
func (b *Backend) Remote(ctx context.Context) ([]control.Placed, error) { return b.client.List(ctx) }

// Flows implements [control.Backend].
func (b *Backend) Flows(ctx context.Context) (flows []graph.Flow, err error) {
	all, err := b.client.List(ctx)
	for _, placed := range all {
		b.names.Store(placed.ID, placed.Name)
		flows = append(flows, placed.Flow)
	}
	return flows, err
}

// Save implements [control.Backend].
func (b *Backend) Save(ctx context.Context, next home.SavedFlow, inputs []plan.Input, options control.SaveOptions) ([]string, error) {
	warnings, err := b.handover.save(ctx, next, options)
	if err != nil {
		return warnings, err
	}
	return warnings, local.NoteBaselines(ctx, b.home, next.Name, inputs)
}

// KeepsState implements [control.Backend].
func (*Backend) KeepsState() bool { return false }

// Rehearse implements [control.Backend].
func (b *Backend) Rehearse(ctx context.Context, next home.SavedFlow, options control.SaveOptions) error {
	prepared, err := b.handover.prepare(ctx, next, options)
	if err == nil {
		b.client.assume(next.Name, &prepared.definition)
	}
	return err
}

// RehearseDelete implements [control.Backend].
func (b *Backend) RehearseDelete(name string) { b.client.assume(name, nil) }

// Find implements [control.Backend]. A flow that is only saved in the home is found as one that has never run.
func (b *Backend) Find(ctx context.Context, nameOrID string) (control.Job, error) {
	name := nameOrID
	saved, notSaved := b.home.SavedFlow(nameOrID)
	if notSaved == nil {
		name = saved.Name
	} else if known, isID := b.names.Load(nameOrID); isID {
		name = known.(string)
	}
	placed, err := b.client.Find(ctx, name)
	switch {
	case err == nil:
		b.names.Store(placed.ID, placed.Name)
		return b.job(placed, true), nil
	case !isNotFound(err):
		return nil, err
	case notSaved == nil:
		return b.job(unplaced(saved), false), nil
	}
	all, err := b.client.List(ctx)
	if i := slices.IndexFunc(all, func(p control.Placed) bool { return p.ID == nameOrID }); i >= 0 {
		return b.job(all[i], true), nil
	}
	return nil, cmp.Or(err, notSaved)
}

func unplaced(flow home.SavedFlow) (placed control.Placed) {
	placed.SavedFlow = flow
	placed.Observed.Status = control.Status{ID: flow.ID, Name: flow.Name, Sync: flow.Sync, Status: control.StatusEdit}
	if flow.Schedule != "" {
		placed.Observed.Schedule = &control.Schedule{Cron: flow.Schedule, Suspended: true}
	}
	return placed
}

// job is a [control.Job].
type job struct {
	placed control.Placed
	// onCluster is false for a flow that is only saved in the home.
	onCluster bool
	home      *home.Home
	client    *Client
	handover  handover
}

func (b *Backend) job(placed control.Placed, onCluster bool) job {
	return job{placed, onCluster, b.home, b.client, b.handover}
}

func (j job) Flow() graph.Flow { return j.placed.Flow }

func (j job) Recorded() (control.Placed, error) { return j.placed, nil }

func (j job) CheckPlace(ctx context.Context) error {
	if j.onCluster {
		return nil
	}
	return local.FolderOf(j.home, j.Flow()).CheckUnused(ctx)
}

func (j job) errNeverStarted() error {
	return connectors.WithRemedy(errors.New("the flow has not been started on this cluster"), "run: start %s", j.placed.Name)
}

func (j job) Start(ctx context.Context) error { return j.handover.start(ctx, j.placed, j.onCluster) }

func (j job) Resume(ctx context.Context) error {
	latest, err := j.client.Find(ctx, j.placed.Name)
	if err != nil {
		return err
	}
	return j.client.Start(ctx, latest.Definition, latest.Ledger)
}

func (j job) Stop(ctx context.Context) error {
	if !j.onCluster {
		return j.handover.checkNotOnAnother(j.Flow())
	}
	return j.client.Stop(ctx, j.placed.Name)
}

func (j job) Wait(ctx context.Context) error {
	if !j.onCluster {
		return j.errNeverStarted()
	}
	return j.client.Wait(ctx, j.placed.Name)
}

func (j job) Status(context.Context) (control.Observation, error) {
	if !j.onCluster {
		return j.placed.Observed, j.handover.checkNotOnAnother(j.Flow())
	}
	return j.placed.Observed, nil
}

func (j job) Reset(ctx context.Context) ([]string, error) {
	switch {
	case !j.onCluster:
		return nil, control.ResetError(j.handover.releaseForgotten(ctx, j.Flow()))
	case j.placed.Observed.Running():
		return nil, control.ErrResetRunning(j.placed.Name)
	}
	if err := preflight.CheckDrops(ctx, j.Flow(), j.home.Connector(nil)); err != nil {
		return nil, err
	}
	return nil, control.ResetError(j.handover.release(ctx, j.placed, control.StatusEdit))
}

func (j job) Retire(ctx context.Context) ([]string, error) {
	if !j.onCluster {
		return nil, nil
	}
	return j.handover.release(ctx, j.placed, control.StatusStop)
}

func (j job) Delete(ctx context.Context) ([]string, error) {
	return j.handover.delete(ctx, j.placed, j.onCluster)
}

// Query reads all groups together.
func (j job) Query(ctx context.Context, request control.Request) (total control.Response, err error) {
	total.Running = j.placed.Observed.Running()
	switch {
	case !j.onCluster:
		return total, j.errNeverStarted()
	case request.Reread() != nil:
		return total, j.client.Reread(ctx, j.placed.Name, *request.Reread())
	case request.Op == control.OpBookmarks && j.placed.Groups > 1:
		return total, errors.New("each group of a split flow has a state of its own, so there is no single one")
	}
	var views []json.RawMessage
	err = j.client.Read(ctx, j.placed.Name, func(store *state.Store) error {
		group, err := request.Apply(ctx, store, j.Flow(), j.home.ConnectorOf(j.placed.DataSources, nil))
		total.Bookmarks = group.Bookmarks
		total.RowErrors = append(total.RowErrors, group.RowErrors...)
		if err != nil || group.Views == nil {
			return err
		}
		var more []json.RawMessage
		err = json.Unmarshal(group.Views, &more)
		views = append(views, more...)
		return err
	})
	if err == nil {
		total.Views, err = json.Marshal(views)
	}
	return total, err
}

// VerifyConfig sees the databases as the flow's workers do.
func (j job) VerifyConfig(context.Context) (verify.Config, error) {
	if !j.onCluster {
		return verify.Config{}, j.errNeverStarted()
	}
	config := verify.Config{Connect: j.home.ConnectorOf(j.placed.DataSources, nil), Ledger: &j.placed.Ledger, SharedTables: j.placed.Shared}
	return config, os.MkdirAll(j.home.FlowDir(j.placed.ID), home.DirMode)
}

var errLocalOnly = connectors.WithRemedy(control.ErrLocalOnly, "it works on a flow that runs on this machine, without --temporal")

func (job) Kill(context.Context) (int, error) { return 0, errLocalOnly }

func (job) SetBookmarks(context.Context, json.RawMessage) ([]string, error) { return nil, errLocalOnly }
