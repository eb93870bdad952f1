package deliver

import (
	"errors"
	"reflect"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node/mask"
	"tap/runtime/plan"
)

// HasOtherMaskKey reports whether the table has been written by the same masks, but under another key.
func (e *Entry) HasOtherMaskKey(now []mask.Stamp) bool {
	sameRules := func(a, b mask.Stamp) bool { return reflect.DeepEqual(a.Rules, b.Rules) }
	return slices.EqualFunc(e.Masks, now, sameRules) && !slices.EqualFunc(e.Masks, now, func(a, b mask.Stamp) bool { return a.Key == b.Key })
}

// adoptMasks notes how the rows are masked from now on. It refuses if that would leave rows
// in the table that are masked otherwise, or not at all.
func (t *Target) adoptMasks() error {
	if t.Masks == nil || reflect.DeepEqual(t.entry.Masks, t.Masks) {
		t.entry.Masks = t.Masks
		return nil
	}
	hasOldRows := t.resumes || !t.FoundEmpty && (t.entry.Masks != nil || t.entry.Fields != nil || t.IsJournal())
	switch flow := t.config.Flow; {
	case hasOldRows && (keepsOldRows(flow, t.Target, t.sink) || t.feed.Seeded):
		return t.entry.errKeepsOldRows(t.Masks, flow)
	case hasOldRows && t.resumes && (!t.feed.Revised || t.appends != nil && !t.Plain):
		return connectors.WithRemedy(t.entry.errMaskedOtherwise(t.Masks), "go back to the earlier mask and key; or run: reset %s, and start it to write every row again", flow.Name)
	}
	t.entry.Masks = t.Masks
	return nil
}

// checkMasks foresees the refusal of adoptMasks that no reload mends. The entry may be nil.
func (e *Entry) checkMasks(flow graph.Flow, target *plan.Target, sink connectors.Sink) error {
	if e == nil || target.Masks == nil || reflect.DeepEqual(e.Masks, target.Masks) || !keepsOldRows(flow, target, sink) {
		return nil
	}
	return e.errKeepsOldRows(target.Masks, flow)
}

func (e *Entry) errMaskedOtherwise(now []mask.Stamp) error {
	if e.HasOtherMaskKey(now) {
		return errors.New("the mask's key is not the one that the table's rows were hashed with")
	}
	return errors.New("the table has rows that were not masked as they are now")
}

func (e *Entry) errKeepsOldRows(now []mask.Stamp, flow graph.Flow) error {
	return connectors.WithRemedy(e.errMaskedOtherwise(now), "the flow never rewrites some of its rows; write to a new table, or drop this one and run: reset %s", flow.Name)
}

// keepsOldRows reports whether a table may have rows of the flow's that a reload neither overwrites nor removes.
func keepsOldRows(flow graph.Flow, target *plan.Target, sink connectors.Sink) bool {
	_, appends := sink.(connectors.AppendOnlySink)
	onlyAdds := target.IsJournal() || connectors.HasTopics(sink) || appends && target.Write.Shared
	return onlyAdds || target.Write.OnDelete != graph.OnDeleteRemove || flow.Sync == graph.SyncCDC
}
