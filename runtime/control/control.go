// Package control saves, starts, stops and watches flows.
//
// A flow is a folder in the home and, while it runs, one process. Two file locks
// order everything:
//
//   - The owner lock is held by the flow's process for as long as it lives, so it
//     tells a live flow from a dead one.
//   - The command lock is held briefly, by a process while it becomes the owner
//     and by a shell while it stops, changes, resets or deletes the flow. Whoever
//     holds it and finds no owner has the folder to itself.
//
// A live flow answers on a Unix socket. Of any other, the status file tells.
//
// A controller may be given a [Cluster], and then acts on the flows there.
package control

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"tap/runtime/graph"
	"tap/runtime/home"
)

// Controller acts on the flows of one home. It is safe for concurrent use, also
// beside the controllers of other processes. Its methods take a flow's name or id.
type Controller struct {
	home       *home.Home
	executable string
	// started holds the ids of the flows that Start was asked for.
	started sync.Map
	// cluster is nil unless the flows run there.
	cluster Cluster
	// names holds the name of each id that the cluster has shown, which spares listing it again.
	names sync.Map
}

// New makes a controller that runs each flow as `executable --home DIR run ID`.
func New(h *home.Home, executable string) *Controller {
	return &Controller{home: h, executable: executable}
}

// Home is the home that the flows are saved in.
func (c *Controller) Home() *home.Home { return c.home }

func (c *Controller) folder(flow graph.Flow) folder { return folder(c.home.FlowDir(flow.ID)) }

// connector is for work that this process does on a flow's behalf, outside its log.
func (c *Controller) connector() home.Connector {
	return c.home.Connector(slog.New(slog.DiscardHandler))
}

// act finds a flow, and labels the error of what is done to it, as in "start orders: ...".
// That is done in the flow's folder, so it is refused where a cluster has the flow.
func (c *Controller) act(verb, name string, do func(graph.Flow) error) error {
	if c.cluster != nil {
		return errNotOnCluster(verb)
	}
	flow, err := c.home.Flow(name)
	if err != nil {
		return fmt.Errorf("%s: %w", verb, err)
	}
	if err = c.folder(flow).checkNotPlaced(); err == nil {
		err = do(flow)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", verb, flow.Name, err)
	}
	return nil
}

// exclusively runs do under a flow's command lock, with the definition that is saved by then.
func (c *Controller) exclusively(ctx context.Context, id string, do func(graph.Flow) error) error {
	unlock, lockErr := folder(c.home.FlowDir(id)).lockCommands(ctx)
	if lockErr == nil {
		defer unlock()
	}
	flow, err := c.home.Flow(id)
	if err != nil {
		return err
	}
	if lockErr != nil {
		return lockErr
	}
	if err := c.folder(flow).checkNotPlaced(); err != nil {
		return err
	}
	return do(flow)
}
