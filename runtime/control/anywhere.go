package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"slices"

	"tap/connectors"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/state"
	"tap/runtime/verify"
)

// Statuses gives, even with an error, the status of every flow that can be read.
// One that runs where the controller does not act has a status that says so.
func (c *Controller) Statuses(ctx context.Context) ([]Status, error) {
	statuses := []Status{}
	if c.cluster != nil {
		all, err := c.cluster.List(ctx)
		if err != nil {
			return statuses, err
		}
		for _, placed := range all {
			statuses = append(statuses, placed.Status)
		}
	}
	flows, problems := c.home.Flows()
	for _, flow := range flows {
		if slices.ContainsFunc(statuses, func(listed Status) bool { return listed.Name == flow.Name }) {
			continue
		}
		status, err := c.Status(ctx, flow.Name)
		if elsewhere := new(elsewhereError); errors.As(err, elsewhere) {
			status, err = Status{ID: flow.ID, Name: flow.Name, Sync: flow.Sync, Status: elsewhere.status}, nil
		}
		if err == nil {
			statuses = append(statuses, status)
		} else if !errors.Is(err, home.ErrNotFound) {
			problems = errors.Join(problems, err)
		}
	}
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return statuses, problems
}

// actAnywhere is act for work that is done here, on a flow that may run on the
// cluster. The flow has a folder here, if only for that work's files.
func (c *Controller) actAnywhere(ctx context.Context, verb, name string, do func(graph.Flow) error) error {
	if c.cluster == nil {
		return c.act(verb, name, do)
	}
	return c.actOnCluster(ctx, verb, name, func(placed Placed, onCluster bool) error {
		if !onCluster {
			return errNeverStarted(placed.Name)
		}
		if err := os.MkdirAll(string(c.folder(placed.Flow)), home.DirMode); err != nil {
			return err
		}
		return do(placed.Flow)
	})
}

func errNeverStarted(name string) error {
	return connectors.WithRemedy(errors.New("the flow has not been started on this cluster"), "run: start %s", name)
}

// observe reports on a flow wherever it runs.
func (c *Controller) observe(ctx context.Context, flow graph.Flow) (report, error) {
	if c.cluster == nil {
		return c.folder(flow).observe(ctx)
	}
	placed, err := c.cluster.Find(ctx, flow.Name)
	return placed.report(), err
}

// verifyAsPlaced makes a check see the databases as the flow's workers do.
func (c *Controller) verifyAsPlaced(ctx context.Context, config *verify.Config) error {
	if c.cluster == nil {
		return nil
	}
	placed, err := c.cluster.Find(ctx, config.Flow.Name)
	config.Connect, config.Ledger = c.home.ConnectorOf(placed.DataSources, slog.New(slog.DiscardHandler)), &placed.Ledger
	config.SharedTables = placed.Shared
	return err
}

// consultCluster is consultStore for a controller with a cluster.
func (c *Controller) consultCluster(ctx context.Context, verb, name string, question request) (answer response, err error) {
	err = c.actOnCluster(ctx, verb, name, func(placed Placed, onCluster bool) error {
		answer.Report = placed.report()
		switch {
		case !onCluster:
			return errNeverStarted(placed.Name)
		case question.Op == opReload, question.Op == opRetry:
			return c.cluster.Reread(ctx, placed.Name, question.reread())
		case question.Op == opBookmarks && placed.Groups > 1:
			return errors.New("each group of a split flow has a state of its own, so there is no single one")
		}
		return c.readGroups(ctx, placed, question, &answer)
	})
	return answer, err
}

// readGroups answers a request that changes nothing, for all groups together.
func (c *Controller) readGroups(ctx context.Context, placed Placed, question request, answer *response) error {
	connect := c.home.ConnectorOf(placed.DataSources, slog.New(slog.DiscardHandler))
	var rows []engine.RowError
	var views []json.RawMessage
	err := c.cluster.Read(ctx, placed.Name, func(store *state.Store) error {
		if err := onStore(ctx, store, placed.Flow, connect, question, answer); err != nil || answer.Views == nil {
			rows = append(rows, answer.RowErrors...)
			return err
		}
		var more []json.RawMessage
		err := json.Unmarshal(answer.Views, &more)
		views = append(views, more...)
		return err
	})
	if answer.RowErrors = rows; err == nil {
		answer.Views, err = json.Marshal(views)
	}
	return err
}
