package engine

import (
	"context"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/plan"
)

// applyLogs applies what each log has pending, and reports whether any had something.
//
// A trickle is left to gather until the last changes are written. A batch cut
// from it any sooner would only queue, and make what follows wait for one more write.
// Beside a log that is backed up it does not wait, as some write is then always under way.
func (s *session) applyLogs(ctx context.Context) (applied bool, err error) {
	if s.changesInFlight.Load() > 0 && !slices.ContainsFunc(s.sources, (*source).isBackedUp) {
		return false, nil
	}
	for _, source := range s.sources {
		if source.reader == nil {
			continue
		}
		log, err := source.reader.take()
		if err != nil {
			return false, source.fault(err)
		}
		if log.Position != nil {
			if err := s.applyLog(ctx, source, log); err != nil {
				return false, err
			}
			applied = true
			s.notify() // an error may be waiting behind this batch
		}
	}
	return applied, nil
}

// readToHead applies a log up to its present end.
func (s *session) readToHead(ctx context.Context, source *source) error {
	if source.reader == nil {
		return nil
	}
	defer s.notify() // this takes signals that were meant for the main loop
	asking, call := s.dog.begin(ctx, "find the end of the log of "+source.name, true)
	head, err := source.reader.log.Head(asking)
	call.end()
	for err == nil && !source.reader.log.Covers(source.Position, head) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.wake:
		}
		if _, err := s.applyLogs(ctx); err != nil {
			return err
		}
	}
	return source.fault(err)
}

func (s *session) applyLog(ctx context.Context, source *source, log connectors.LogBatch) error {
	source.Position, source.moved = log.Position, true
	if len(log.Changes) == 0 && len(log.Edits) == 0 && len(log.Altered) == 0 {
		return nil
	}
	if source.cascades != nil {
		source.cascades.Take(log)
		log.Changes = source.cascades.admit(log.Changes)
	}
	s.meter.applying(log.Committed)
	defer s.meter.applying(time.Time{})
	changes, erased, ahead := compact(log.Changes)
	// A target that keeps deleted rows needs the last version of each.
	if len(erased) > 0 && slices.ContainsFunc(s.targets, func(t *target) bool { return t.Write.OnDelete != graph.OnDeleteRemove }) {
		ahead = append(ahead, erased)
	}
	for _, some := range ahead {
		b := s.begin()
		if err := s.applyChanges(ctx, b, source, some); err != nil {
			return err
		}
		if err := s.submit(ctx, b); err != nil {
			return err
		}
	}
	b := s.begin()
	b.committed = log.Committed
	if err := s.applyChanges(ctx, b, source, changes); err != nil {
		return err
	}
	if s.hasBacklog() {
		s.meter.leftStale(log.Committed)
	}
	if len(log.Altered) > 0 {
		// The position passes DDL only together with its effects. The changes before it arrive either way.
		if err := s.submit(ctx, b); err != nil {
			return err
		}
		return s.alter(ctx, source, log.Altered)
	}
	if source.cascades != nil {
		if err := source.cascades.Absorb(ctx, b.txn); err != nil {
			return source.fault(err)
		}
	}
	source.save(b.txn)
	s.checkpoint(b)
	b.inFlight = true
	s.changesInFlight.Add(1)
	if err := s.submit(ctx, b); err != nil || source.cascades == nil {
		return err
	}
	return source.cascades.follow(ctx)
}

func (s *session) applyChanges(ctx context.Context, b *batch, source *source, changes map[string][]unit) error {
	for _, r := range s.routes {
		err := r.feed(ctx, b, func(in *input) []unit {
			if in.source != source || in.Mode != plan.ByLog {
				return nil
			}
			units := slices.Clone(changes[in.Name.Table])
			for i := range units {
				in.adapt(&units[i])
			}
			return units
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// compact keeps each key's last change, by table. An insert and then a delete
// leave a delete, as an earlier try may have written the row. erased has the
// last version of the rows that such deletes hid.
//
// respelled has the deletes of keys that came back in another spelling, such as
// 1.0 and 1.00, which a target may take for two. Each map has a key only once.
func compact(changes []connectors.Change) (last, erased map[string][]unit, respelled []map[string][]unit) {
	type rowID struct{ table, id string }
	last, erased = map[string][]unit{}, map[string][]unit{}
	index := make(map[rowID]int, len(changes))
	hidden, spellings := map[rowID]unit{}, map[rowID]int{}
	for _, change := range changes {
		u := unitOf(change)
		id := rowID{change.Table, u.id}
		i, seen := index[id]
		if !seen {
			index[id], last[id.table] = len(last[id.table]), append(last[id.table], u)
			continue
		}
		earlier := last[id.table][i]
		if earlier.rows == nil && !isSameKey(earlier.key, u.key) {
			n := spellings[id]
			if spellings[id]++; n == len(respelled) {
				respelled = append(respelled, map[string][]unit{})
			}
			respelled[n][id.table] = append(respelled[n][id.table], earlier)
		}
		if u.rows != nil {
			delete(hidden, id)
		} else if earlier.rows != nil {
			hidden[id] = earlier
		}
		last[id.table][i] = earlier.followedBy(u)
	}
	for id, u := range hidden {
		erased[id.table] = append(erased[id.table], u)
	}
	return last, erased, respelled
}

func unitOf(change connectors.Change) unit {
	u := unit{
		id: change.Key.ID(), key: change.Key, changed: change.Changed, isNew: change.Op == connectors.OpInsert,
		event: node.Event{Op: change.Op, Table: change.Table, Before: change.Before},
	}
	if change.Op != connectors.OpDelete {
		u.rows = []node.Row{{Record: change.Row}}
	}
	return u
}

// followedBy is the one change that has the effect of two.
func (u unit) followedBy(next unit) unit {
	next.isNew = u.isNew
	if next.event.Op == connectors.OpUpdate && u.rows != nil {
		next.event = u.event
	}
	if u.changed == nil || next.changed == nil {
		next.changed = nil
	} else {
		next.changed = slices.Compact(slices.Sorted(slices.Values(slices.Concat(u.changed, next.changed))))
	}
	return next
}
