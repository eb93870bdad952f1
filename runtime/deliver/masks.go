package deliver

import (
	"errors"
	"reflect"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node/mask"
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
	cause := errors.New("the table has rows that were not masked as they are now")
	if t.entry.HasOtherMaskKey(t.Masks) {
		cause = errors.New("the mask's key is not the one that the table's rows were hashed with")
	}
	switch flow := t.config.Flow; {
	case hasOldRows && t.keepsOldRows():
		return connectors.WithRemedy(cause, "the flow never rewrites some of its rows; write to a new table, or drop this one and run: reset %s", flow.Name)
	case hasOldRows && t.resumes && (!t.feed.Revised || t.appends != nil && !t.Plain):
		return connectors.WithRemedy(cause, "go back to the earlier mask and key; or run: reset %s, and start it to write every row again", flow.Name)
	}
	t.entry.Masks = t.Masks
	return nil
}

// keepsOldRows reports whether the table may have rows of the flow's that a reload neither overwrites nor removes.
func (t *Target) keepsOldRows() bool {
	onlyAdds := t.IsJournal() || connectors.HasTopics(t.sink) || t.appends != nil && t.Write.Shared
	return onlyAdds || t.Write.OnDelete != graph.OnDeleteRemove || t.config.Flow.Sync == graph.SyncCDC || t.feed.Seeded
}
