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
func (c *Controller) Bookmarks(ctx context.Context, name string) (json.RawMessage, error) {
	answer, err := c.consultStore(ctx, "state", name, request{Op: opBookmarks})
	return answer.Bookmarks, err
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
