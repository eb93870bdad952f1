package verify

import (
	"context"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/plan"
	"tap/runtime/progress"
	"tap/runtime/state"
)

// PrepareRepair deletes the extra rows that a reload would leave, and names the
// source tables that the flow must then reload. That also brings back a deleted
// row which the flow has produced meanwhile. confirm is asked for each shared
// table, before anything is deleted.
func (c *Check) PrepareRepair(ctx context.Context, confirm func(question string) (bool, error)) (reload []plan.TableName, err error) {
	var unswept []*table
	for i, t := range c.tables {
		found := c.Report.Tables[i]
		if t.stored == nil && found.Missing > 0 && c.config.Flow.FollowsChanges() {
			return nil, connectors.WithRemedy(fmt.Errorf("%s does not exist, so there is nothing to mend", t.name), "stop, reset and start the flow")
		}
		removes := found.Extra > 0
		if removes && t.spec.Shared {
			question := fmt.Sprintf("%s is shared. Delete the %s that this flow does not produce, whoever wrote them (y/[n]):", t.name, rows(found.Extra))
			if removes, err = confirm(question); err != nil {
				return nil, err
			}
		}
		if removes && !t.isKeyless() && (t.spec.Shared || t.routes > 1) {
			unswept = append(unswept, t)
		}
		if removes || found.Missing+found.Different > 0 {
			reload = append(reload, t.inputs...)
		}
	}
	for _, t := range unswept {
		if err := c.deleteExtras(ctx, t); err != nil {
			return nil, t.fault(err)
		}
	}
	return reload, nil
}

// deleteExtras spares a row that has been written since it was found.
func (c *Check) deleteExtras(ctx context.Context, t *table) error {
	sink, err := c.conns.Sink(ctx, t.name.DataSource)
	if err != nil {
		return err
	}
	spec := t.spec
	spec.Resume = true
	target, err := sink.OpenTarget(ctx, spec)
	if err != nil {
		return err
	}
	return t.inBatches(t.suspects(), func(_ *state.Txn, batch []*suspect) error {
		batch = slices.DeleteFunc(batch, func(s *suspect) bool { return t.kindOf(s) != Extra || !c.isSure(s) })
		changed, err := t.reread(ctx, batch)
		var deletes []connectors.Write
		for i, s := range batch {
			if !changed[i] {
				deletes = append(deletes, connectors.Write{Key: s.key, Delete: true, Stored: true, Op: connectors.OpDelete})
			}
		}
		if err != nil || deletes == nil {
			return err
		}
		rejections, err := target.Write(ctx, deletes)
		if len(rejections) > 0 {
			// The reload must still follow, and the next check lists the rows again.
			first := rejections[0]
			c.config.Progress.Say(progress.Line{Text: fmt.Sprintf("cannot delete %s from %s: %v", deletes[first.Index].Key.Describe(spec.Table.Key), t.name, first.Cause)})
		}
		return err
	})
}
