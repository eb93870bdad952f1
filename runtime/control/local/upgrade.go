package local

import "context"

// The first release stored no intent. Whether start ran such a flow or a supervisor
// of the user's own, and whether it was told to stop, only the user can say.

// FlowsWithoutIntent names the unfinished flows of which that is still unknown.
func (b *Backend) FlowsWithoutIntent() (names []string) {
	flows, _ := b.home.Flows() // the supervisor reports whatever cannot be read
	for _, flow := range flows {
		if now, _ := b.RunState(flow); now.intent == intentUnrecorded && now.unfinished {
			names = append(names, flow.Name)
		}
	}
	return names
}

// recordMissingIntent takes a start of such a flow, while it runs, for the user's answer.
func (j job) recordMissingIntent(ctx context.Context) error {
	if asked, err := j.dir.intent(); err != nil || asked != intentUnrecorded {
		return err
	}
	return j.exclusively(ctx, func(job) error {
		if asked, err := j.dir.intent(); err != nil || asked != intentUnrecorded {
			return err
		}
		return j.dir.setIntent(intentRun)
	})
}
