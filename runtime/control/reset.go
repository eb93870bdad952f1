package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"tap/connectors"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/preflight"
	"tap/runtime/state"
)

const releaseTimeout = 30 * time.Second

// Reset discards a stopped flow's progress, so that its next start loads
// everything again. The target keeps its rows, and the flow its claim on them.
// It warns of what stays on a server that a data source no longer leads to.
func (c *Controller) Reset(ctx context.Context, name string) (warnings []string, err error) {
	if c.cluster != nil {
		return nil, c.actOnCluster(ctx, "reset", name, func(placed Placed, onCluster bool) error {
			switch {
			case !onCluster:
				return discarded(c.releaseForgotten(ctx, placed.Flow))
			case placed.Status.Status == StatusRunning:
				return errResetRunning(placed.Name)
			}
			if err := preflight.CheckDrops(ctx, placed.Flow, c.connector()); err != nil {
				return err
			}
			return discarded(c.cluster.Reset(ctx, placed.Name))
		})
	}
	err = c.act("reset", name, func(flow graph.Flow) error {
		return c.exclusively(ctx, flow.ID, func(flow graph.Flow) error {
			if owned, err := c.folder(flow).owned(); err != nil {
				return err
			} else if owned {
				return errResetRunning(flow.Name)
			}
			if err := preflight.CheckDrops(ctx, flow, c.connector()); err != nil {
				return err
			}
			warnings = c.leftBehind(ctx, flow)
			return discarded(c.discard(ctx, flow))
		})
	})
	return warnings, err
}

func errResetRunning(name string) error {
	return connectors.WithRemedy(errors.New("the flow is running"), "first run: stop %s; or reload one table with: reset %[1]s --table TABLE", name)
}

// discarded makes the warnings of a reset its error.
func discarded(warnings []string, err error) error {
	if len(warnings) == 0 {
		return err
	}
	left := fmt.Errorf("its progress is discarded, but %s", strings.Join(warnings, "; "))
	return connectors.WithRemedy(left, "once the source can be reached, reset or start the flow")
}

// leftBehind tells of what discard cannot free, and keeps what must outlast it. It must come before it.
func (c *Controller) leftBehind(ctx context.Context, flow graph.Flow) (warnings []string) {
	dir := c.folder(flow)
	if _, err := os.Stat(dir.path(stateDir)); err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	// A damaged state tells nothing, and must still be discarded.
	_ = dir.withStore(func(store *state.Store) (err error) {
		warnings, err = engine.LeftBehind(ctx, store, flow, c.connector())
		return errors.Join(err, engine.KeepBaselines(ledger(dir.path(ledgerFile)), flow, store))
	})
	return warnings
}

// discardAndWarn is discard for a command that does not fail over what it leaves at a source.
func (c *Controller) discardAndWarn(ctx context.Context, flow graph.Flow) ([]string, error) {
	left := c.leftBehind(ctx, flow)
	warnings, err := c.discard(ctx, flow)
	return append(warnings, left...), err
}

// discard removes the progress of a flow that is not running. The state goes
// first, so that no crash leaves a position whose changes the source has stopped keeping.
func (c *Controller) discard(ctx context.Context, flow graph.Flow) (warnings []string, err error) {
	dir := c.folder(flow)
	if err := dir.discardState(); err != nil {
		return nil, err
	}
	if err := os.Remove(dir.path(statusFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return Release(ctx, flow, c.connector())
}

// Release frees what a flow holds at its sources. One that cannot be reached gives a warning.
func Release(ctx context.Context, flow graph.Flow, connect home.Connector) (warnings []string, err error) {
	limited, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	err = engine.Release(limited, flow, connect)
	if err != nil && ctx.Err() == nil {
		return []string{fmt.Sprintf("any triggers, change records and replication slots of the flow with id %s are left in its sources: %v", flow.ID, err)}, nil
	}
	return nil, err
}

// ResetTable makes a flow read one table again: at once if it is running, else
// at its next start.
func (c *Controller) ResetTable(ctx context.Context, name, table string) error {
	_, err := c.consultStore(ctx, "reset", name, request{Op: opReload, Table: table})
	return err
}

// Delete stops a flow, frees what it holds at its sources and forgets it. The
// target keeps its rows. A source that cannot be reached gives a warning.
func (c *Controller) Delete(ctx context.Context, name string) (warnings []string, err error) {
	if c.cluster != nil {
		err = c.actOnCluster(ctx, "delete", name, func(placed Placed, onCluster bool) (err error) {
			warnings, err = c.deleteOnCluster(ctx, placed, onCluster)
			return err
		})
		return warnings, err
	}
	err = c.act("delete", name, func(flow graph.Flow) error {
		return c.exclusively(ctx, flow.ID, func(flow graph.Flow) (err error) {
			if err := c.folder(flow).stop(ctx); err != nil {
				return err
			}
			if warnings, err = c.discardAndWarn(ctx, flow); err != nil {
				return err
			}
			if err := c.retire(ctx, flow); err != nil {
				return err
			}
			return c.home.RemoveFlow(flow.ID)
		})
	})
	return warnings, err
}

// retire is for a flow that is about to be forgotten.
func (c *Controller) retire(ctx context.Context, flow graph.Flow) error {
	limited, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_ = engine.ReleaseLeases(limited, flow, c.connector()) // one that stays is a row that nothing reads
	return c.deleted().keep(flow)
}
