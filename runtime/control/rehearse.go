package control

import (
	"context"
	"errors"

	"tap/runtime/graph"
	"tap/runtime/home"
)

// Rehearse is Save in a home from [home.OpenDry]: it runs every check, and
// touches no flow's folder. status is what the dry run has made of the flow so
// far, or empty if its status file still tells. A flow that is refused is stored
// all the same if it can be, so that later mentions of it do not fail too.
func (c *Controller) Rehearse(ctx context.Context, flow graph.Flow, options SaveOptions, status string) (warnings []string, err error) {
	if !c.home.IsDry() {
		return nil, errors.New("a check needs a home that keeps nothing")
	}
	if err := options.validate(); err != nil {
		return nil, err
	}
	next, _, warnings, err := c.check(ctx, flow)
	saved, unsaved := c.home.Flow(flow.Name)
	switch {
	case err != nil:
		_, _, _ = c.home.AddFlow(home.SavedFlow{Flow: flow}) // err says why, if it cannot be
		return warnings, err
	case unsaved != nil:
		_, _, err = c.home.AddFlow(next)
		return warnings, err
	}
	seen := report{Status: Status{Status: status}, HasProgress: status != StatusEdit}
	if status == "" {
		seen, err = c.folder(saved).storedReport()
	}
	if seen.Name = flow.Name; err == nil {
		_, err = needsReset(graph.Compare(saved, next.Flow), seen, options)
	}
	if err != nil {
		return warnings, err
	}
	return warnings, c.home.ReplaceFlow(next)
}
