package deliver

import (
	"context"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/state"
)

// eventOf is nil unless the table takes events.
func (t *Target) eventOf(before connectors.Record) *connectors.Event {
	if !t.takesEvents {
		return nil
	}
	return &connectors.Event{Before: before}
}

// joinEvents makes a write stand for an earlier one to its key, which is never sent.
func joinEvents(earlier connectors.Write, later *connectors.Write) {
	if earlier.Event == nil || later.Event == nil {
		return
	}
	if earlier.Event.Before.Names != nil || !later.Delete {
		later.Event = earlier.Event
	}
	switch {
	case later.Delete:
	case earlier.Delete:
		later.Op = connectors.OpUpdate
	default:
		later.Op = earlier.Op
	}
}

// describeEvents says where the writes are from, just before they are sent.
func (s *writeSet) describeEvents(committed time.Time) {
	for i := 0; i < len(s.writes) && s.target.takesEvents; i++ {
		event, from := s.writes[i].Event, s.origins[i].relation
		if event == nil {
			continue
		}
		event.Committed = committed
		if from != nil {
			event.DataSource, event.Table = strings.TrimSuffix(from.Name, "."+from.Table), from.Table
		}
	}
}

// deleteFormerKeys deletes what the flow has written to a topic by another key than its present one.
// The list of those keys is about to be cleared, and no write by the new key replaces their rows.
func (t *Target) deleteFormerKeys(ctx context.Context, txn *state.Txn) error {
	if !connectors.HasTopics(t.sink) || t.Write.OnDelete == graph.OnDeleteIgnore || t.config.Flow.Sync == graph.SyncCDC || t.FoundEmpty {
		return nil
	}
	last, _ := state.Load[footprintRecord](txn, footprintSpace, nameOf(t.Ref()))
	if !last.Shared || slices.Equal(last.Keys.Key, t.Table.Key) {
		return nil
	}
	former, err := t.sink.OpenTarget(ctx, connectors.TargetSpec{Table: last.Keys, Memo: t.entry.Memo})
	if err != nil {
		return err
	}
	list := footprint{store: t.config.Store, record: last, keys: keysOf(t.Ref())}
	return list.Keys(ctx, former, func(keys []connectors.Key) error {
		writes := make([]connectors.Write, len(keys))
		for i, key := range keys {
			writes[i] = connectors.Write{Key: key, Delete: true, Stored: true}
		}
		_, err := former.Write(ctx, writes)
		return err
	})
}
