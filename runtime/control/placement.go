package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/home"
)

const (
	placementFile    = "cluster.json"
	placementVersion = 1
)

// The statuses of a flow that runs where the controller does not act.
const (
	StatusOnCluster = "cluster"
	StatusLocal     = "local"
)

// placement is the note, in a flow's folder, that a cluster has the flow. It is
// written under the command lock, and keeps the flow from running here as well.
type placement struct {
	Version int    `json:"version"`
	Flags   string `json:"flags"`
	// Shared is that of the cluster's [Definition].
	Shared []graph.TableRef `json:"shared,omitempty"`
}

// elsewhereError is about a flow that runs where the controller does not act.
type elsewhereError struct {
	error
	status string
}

// placement is nil for a flow that no cluster has been given.
func (f folder) placement() (*placement, error) {
	var note placement
	err := home.ReadFile(f.path(placementFile), placementVersion, &note)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return &note, err
}

func (f folder) checkNotPlaced() error {
	note, err := f.placement()
	if note == nil || err != nil {
		return err
	}
	return elsewhereError{connectors.WithRemedy(errors.New("the flow is on a cluster"), "run this with: tap %s", note.Flags), StatusOnCluster}
}

// checkNotRunHere is for a flow that the controller's cluster does not have, or is about to be given.
func (c *Controller) checkNotRunHere(ctx context.Context, flow graph.Flow) error {
	seen, err := c.folder(flow).observe(ctx)
	if err != nil || !seen.running() && !seen.HasProgress {
		return err
	}
	here := connectors.WithRemedy(errors.New("the flow belongs to this machine, where it runs or has progress"),
		"leave out --temporal; to move it to the cluster, first stop and reset it here")
	return elsewhereError{here, StatusLocal}
}

// checkNotOnAnother is for a flow that the controller's cluster does not have.
func (c *Controller) checkNotOnAnother(flow graph.Flow) error {
	note, err := c.folder(flow).placement()
	if note == nil || err != nil || note.Flags == c.cluster.Flags() {
		return err
	}
	return connectors.WithRemedy(errors.New("the flow is on another cluster"), "run this with: tap %s", note.Flags)
}

// releaseForgotten is for a flow that the controller's cluster does not have. If it was
// given the flow, Temporal may have lost it, and then no worker has freed its sources.
func (c *Controller) releaseForgotten(ctx context.Context, flow graph.Flow) (warnings []string, err error) {
	if note, err := c.folder(flow).placement(); note == nil || err != nil {
		return nil, err
	}
	if err := c.checkNotOnAnother(flow); err != nil {
		return nil, err
	}
	return Release(ctx, flow, c.connector())
}

// whileNotRunHere runs do under a saved flow's command lock, so that it cannot start here meanwhile.
func (c *Controller) whileNotRunHere(ctx context.Context, flow graph.Flow, do func() error) error {
	unlock, err := c.folder(flow).lockCommands(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := c.checkNotRunHere(ctx, flow); err != nil {
		return err
	}
	return do()
}

// notePlacement is for the holder of the command lock. It leaves a note that it cannot read.
func (c *Controller) notePlacement(definition Definition) error {
	dir := c.folder(definition.Flow)
	if _, err := dir.placement(); err != nil {
		return err
	}
	return home.WriteFile(dir.path(placementFile), placement{placementVersion, c.cluster.Flags(), definition.Shared})
}

// checkClusterSharers refuses to run a flow here that writes a table which a
// flow on a cluster may sweep, since that one cannot be told.
func (c *Controller) checkClusterSharers(id string) error {
	for _, shared := range c.savedOverlaps(id) {
		if note, err := c.folder(shared.other).placement(); err != nil {
			return err
		} else if note != nil && !slices.Contains(note.Shared, shared.table) {
			return errOwnedOnCluster(shared.other.Name, shared.table)
		}
	}
	return nil
}

func errOwnedOnCluster(owner string, table graph.TableRef) error {
	return connectors.WithRemedy(fmt.Errorf("the flow %q on the cluster writes the table %s as its own", owner, table.Table),
		"write to another table; or stop that flow, and start it again from a home where both are saved")
}
