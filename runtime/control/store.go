package control

import (
	"context"
	"errors"
	"fmt"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// consultStore carries out a request on a flow's state: through its process if
// it runs, and otherwise here.
func (c *Controller) consultStore(ctx context.Context, verb, name string, question request) (answer response, err error) {
	if c.cluster != nil {
		return c.consultCluster(ctx, verb, name, question)
	}
	err = c.act(verb, name, func(flow graph.Flow) error {
		return c.exclusively(ctx, flow.ID, func(flow graph.Flow) error {
			return await.Every(ctx, pollInterval, func() (done bool, err error) {
				answer, done, err = c.tryStore(ctx, flow, question)
				return done, err
			})
		})
	})
	return answer, err
}

// tryStore is for the holder of the command lock. It is not done while the
// flow's process is on its way in or out.
func (c *Controller) tryStore(ctx context.Context, flow graph.Flow, question request) (answer response, done bool, err error) {
	dir := c.folder(flow)
	seen, err := dir.observe(ctx)
	switch {
	case err != nil:
		return answer, false, err
	case !seen.running() && !seen.HasProgress && question.Op == opReload:
		return answer, true, connectors.WithRemedy(errors.New("the flow has loaded nothing yet"), "run: start %s", flow.Name)
	case !seen.running():
		answer.Report = seen
		err = dir.withStore(func(store *state.Store) error { return onStore(ctx, store, flow, c.connector(), question, &answer) })
		return answer, true, err
	case seen.Phase == phaseUnresponsive:
		return answer, false, errUnresponsive(seen.PID)
	case !seen.Ready:
		return answer, false, nil
	}
	if answer, err = dir.ask(ctx, question); errors.Is(err, errNoAnswer) || answer.Report.Phase == phaseStopping {
		return answer, false, nil
	}
	return answer, true, err
}

// onStore is for whoever has the flow's store open. Every request can be repeated.
func onStore(ctx context.Context, store *state.Store, flow graph.Flow, connect plan.Connect, question request, answer *response) (err error) {
	switch question.Op {
	case opBookmarks:
		answer.Bookmarks, err = engine.Bookmarks(ctx, store, flow, connect)
	case opRowErrors:
		answer.RowErrors, err = engine.RowErrors(store)
	case opViews:
		answer.Views, err = engine.Views(store)
	case opReload, opRetry:
		err = question.reread().Note(store)
	default:
		err = fmt.Errorf("the flow's process does not know the request %q", question.Op)
	}
	return err
}
