package control

import (
	"context"
	"encoding/json"
	"errors"

	"tap/connectors"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/state"
)

// Bookmarks gives a flow's Singer state, whether it runs or not.
func (c *Controller) Bookmarks(ctx context.Context, name string) (singerState json.RawMessage, err error) {
	err = c.act("state", name, func(flow graph.Flow) error {
		return c.exclusively(ctx, flow.ID, func(flow graph.Flow) error {
			return pollUntil(ctx, pollInterval, func() (done bool, err error) {
				singerState, done, err = c.tryBookmarks(ctx, flow)
				return done, err
			})
		})
	})
	return singerState, err
}

// tryBookmarks is for the holder of the command lock. It is not done while the
// flow's process is on its way out.
func (c *Controller) tryBookmarks(ctx context.Context, flow graph.Flow) (singerState json.RawMessage, done bool, err error) {
	dir := c.folder(flow)
	seen, err := dir.observe(ctx)
	switch {
	case err != nil:
		return nil, false, err
	case !seen.running():
		err = dir.withStore(func(store *state.Store) (err error) {
			singerState, err = engine.Bookmarks(ctx, store, flow, c.connector())
			return err
		})
		return singerState, true, err
	case seen.Phase == phaseUnresponsive:
		return nil, false, errUnresponsive(seen.PID)
	}
	answer, err := dir.ask(ctx, request{Op: opBookmarks})
	if errors.Is(err, errNoAnswer) || answer.Report.Phase == phaseStopping {
		return nil, false, nil
	}
	return answer.Bookmarks, true, err
}

// SetBookmarks replaces the Singer state of a flow that is not running.
func (c *Controller) SetBookmarks(ctx context.Context, name string, singerState json.RawMessage) (warnings []string, err error) {
	err = c.act("state", name, func(flow graph.Flow) error {
		return c.exclusively(ctx, flow.ID, func(flow graph.Flow) error {
			dir := c.folder(flow)
			if owned, err := dir.owned(); err != nil {
				return err
			} else if owned {
				return connectors.WithRemedy(errors.New("the flow is running"), "first run: stop %s", flow.Name)
			}
			return dir.withStore(func(store *state.Store) (err error) {
				warnings, err = engine.SetBookmarks(ctx, store, flow, c.connector(), singerState)
				return err
			})
		})
	})
	return warnings, err
}
