package local

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
)

const placementVersion = 1

// Placement is the note, in a flow's folder, that a cluster has the flow. It is
// written under the command lock, and keeps the flow from running here as well.
type Placement struct {
	Version int `json:"version"`
	// Flags are those of the command line that lead to the cluster.
	Flags string `json:"flags"`
	// Shared is that of the cluster's [control.Definition].
	Shared []graph.TableRef `json:"shared,omitempty"`
}

// Placement is nil for a flow that no cluster has been given.
func (f Folder) Placement() (*Placement, error) {
	var note Placement
	err := home.ReadFile(f.path(placementFile), placementVersion, &note)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return &note, err
}

// Place is for [Folder.WhileUnused]. It leaves a note that it cannot read.
func (f Folder) Place(flags string, shared []graph.TableRef) error {
	if _, err := f.Placement(); err != nil {
		return err
	}
	return home.WriteFile(f.path(placementFile), Placement{placementVersion, flags, shared})
}

// Unplace undoes [Folder.Place].
func (f Folder) Unplace() error { return os.Remove(f.path(placementFile)) }

// Disable is for [Folder.WhileUnused]. It leaves the flow as if it had been stopped here.
func (f Folder) Disable() error {
	if err := f.setIntent(intentStop); err != nil {
		return err
	}
	// A start that failed here may have left state that was made for the old logic.
	return home.RemoveDir(f.path(home.StateDir))
}

func (f Folder) checkNotPlaced() error {
	note, err := f.Placement()
	if note == nil || err != nil {
		return err
	}
	placed := connectors.WithRemedy(errors.New("the flow is on a cluster"), "run this with: tap %s", note.Flags)
	return control.ElsewhereError{Err: placed, Status: control.StatusOnCluster}
}

// CheckUnused gives a [control.ElsewhereError] if the flow runs on this machine, or has progress here.
func (f Folder) CheckUnused(ctx context.Context) error {
	seen, err := f.observe(ctx)
	if err != nil || !seen.Began() && !seen.Running() {
		return err
	}
	here := connectors.WithRemedy(errors.New("the flow belongs to this machine, where it runs or has progress"),
		"leave out --temporal; to move it to the cluster, first stop and reset it here")
	return control.ElsewhereError{Err: here, Status: control.StatusLocal}
}

// WhileUnused runs do under the command lock, so that the flow cannot start here meanwhile.
func (f Folder) WhileUnused(ctx context.Context, do func() error) error {
	unlock, err := f.lockCommands(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := f.CheckUnused(ctx); err != nil {
		return err
	}
	return do()
}
