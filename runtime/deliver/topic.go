package deliver

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/state"
)

var (
	// endsSpace has the last [connectors.Claim.Note] of each topic.
	endsSpace = state.Named("topic ends")
	// topicLossSpace has a loss that has been found, until a reload begins.
	topicLossSpace = state.Named("topic losses")
)

// topicEnds is what a flow has last found of a [connectors.Topic]. It stands in for a probe.
type topicEnds struct {
	note []byte
	loss lossKind
}

func (t *Target) isTopic() bool {
	_, ok := t.handle.(connectors.Topic)
	return ok
}

func (t *Target) checkEnds(ctx context.Context) error {
	found, err := t.handle.(connectors.Topic).CheckEnds(ctx, t.ends.note)
	if err != nil {
		return err
	}
	t.ends.note = found.Note
	switch {
	case t.Write.Shared: // the user has said that any row may go, as under a time of retention
	case found.RolledBack:
		t.ends.loss = rolledBack
	case found.Emptied:
		t.ends.loss = emptied
	case found.Overwritten && !t.footprint.Shared() && t.config.Flow.Sync != graph.SyncCDC:
		t.ends.loss = cmp.Or(t.ends.loss, overwritten)
	}
	return nil
}

func (t *Target) saveEnds(txn *state.Txn) {
	stored, _ := state.Load[[]byte](txn, endsSpace, t.Name.StoredName())
	if !bytes.Equal(stored, t.ends.note) {
		state.Save(txn, endsSpace, t.Name.StoredName(), t.ends.note)
	}
	if loss, _ := state.Load[lossKind](txn, topicLossSpace, t.Name.StoredName()); loss != t.ends.loss {
		state.Save(txn, topicLossSpace, t.Name.StoredName(), t.ends.loss)
	}
}

// assessTopic is [Auditor.Assess] for a topic.
func (a *Auditor) assessTopic(ctx context.Context, txn *state.Txn, t *Target) (Need, error) {
	if t.resumes && !t.Write.Shared {
		t.ends.note, _ = state.Load[[]byte](txn, endsSpace, t.Name.StoredName())
		t.ends.loss, _ = state.Load[lossKind](txn, topicLossSpace, t.Name.StoredName())
	}
	if err := t.checkEnds(ctx); err != nil {
		return NeedsNothing, err
	}
	loss := t.ends.loss
	if loss != "" && !t.feed.ReloadAsked {
		if err := a.checkReload(ctx, txn, t, loss); err != nil {
			return NeedsNothing, err
		}
		a.config.Log.Warn("the table "+string(loss)+", so it is loaded again", "table", t.Name)
	}
	t.ends.loss = ""
	t.saveEnds(txn)
	switch {
	case loss != "":
		return NeedsReload, nil
	case t.footprint.Relist:
		return NeedsKeys, nil
	default:
		return NeedsNothing, nil
	}
}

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
			event.DataSource, event.Table = from.DataSource, from.Table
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
