package engine

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// isPolled reports whether the input is read again and again, for want of a log.
func (in *input) isPolled() bool { return in.Mode != plan.ByLog && in.route.Flow.FollowsChanges() }

// schedulePass asks for a pass that brings a loaded input up to date.
func (in *input) schedulePass(txn *state.Txn) {
	if in.Mode.IsIncremental() {
		// It goes on from the bookmark, so there is nothing to store until that moves.
		in.Refresh = &refresh{Poll: true}
	} else {
		in.scheduleRefresh(txn, refresh{Poll: true, Again: true})
	}
}

func (in *input) isDue() bool { return !time.Now().Before(in.nextPoll) }

// startPolls schedules a pass of each polled input that is wanted.
func (s *session) startPolls(ctx context.Context, wanted func(*input) bool) error {
	for _, in := range s.inputs {
		if !in.isPolled() || in.Refresh != nil || !wanted(in) {
			continue
		}
		version, err := in.version(ctx)
		if err != nil {
			return s.readFailed(ctx, in, err)
		}
		if version != "" && version == in.Version {
			in.nextPoll = time.Now().Add(in.Interval)
			continue
		}
		b := s.begin()
		in.schedulePass(b.txn)
		if err := s.submit(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

// recheckAfterPolls does for polled tables what catching up does for logs: it
// brings in the changes that may mend a noted row, before that is judged again.
func (s *session) recheckAfterPolls(ctx context.Context) error {
	if !s.polledToRecheck && slices.ContainsFunc(s.inputs, (*input).isPolled) {
		menders, err := s.menders(ctx)
		if err != nil || !s.recheckDue.Load() {
			return err
		}
		s.polledToRecheck = true
		if err := s.startPolls(ctx, func(in *input) bool { return menders[in] }); err != nil {
			return err
		}
	}
	if s.polledToRecheck && slices.ContainsFunc(s.inputs, func(in *input) bool { return in.Refresh != nil && (in.Refresh.Poll || !in.isRoot()) }) {
		return nil
	}
	s.polledToRecheck = false
	return s.recheck(ctx)
}

// menders finds the lookups of rejected rows and, for a clash, the tables that
// cost nothing to poll unless they have changed.
func (s *session) menders(ctx context.Context) (map[*input]bool, error) {
	if err := s.writer.flush(ctx); err != nil {
		return nil, err
	}
	txn := s.begin().txn
	group, menders := s.dueGroup(txn), map[*input]bool{}
	noted := notedRows(txn, errorGroup)
	for _, in := range s.inputs {
		_, versioned := in.conn.(connectors.Versioned)
		menders[in] = !in.isRoot() && noted[in.route.root.ID] != nil || versioned && group == clashGroup
	}
	return menders, txn.Seal()
}

// version is empty for a source that cannot tell whether a table has changed.
func (in *input) version(ctx context.Context) (string, error) {
	versioned, ok := in.conn.(connectors.Versioned)
	if !ok {
		return "", nil
	}
	version, err := versioned.Version(ctx, in.Name.Table)
	if err != nil {
		return "", fmt.Errorf("look for changes: %w", err)
	}
	return version, nil
}

// nextPoll fires when an input is due, and is nil if none is polled.
func (s *session) nextPoll() <-chan time.Time {
	var first *input
	for _, in := range s.inputs {
		if in.isPolled() && (first == nil || in.nextPoll.Before(first.nextPoll)) {
			first = in
		}
	}
	if first == nil {
		return nil
	}
	return time.After(time.Until(first.nextPoll))
}

// echoLimit bounds the rows that an echoFilter remembers of a pass.
const echoLimit = 200_000

// echoFilter drops a row that a pass by key gives just as the pass before did,
// as every pass does for the rows at its bookmark. It lasts for one session, in
// which whatever was handed to the writer arrives.
type echoFilter struct {
	seed       maphash.Seed
	last, this map[string]uint64
}

func (f *echoFilter) beginPass() {
	if f.this == nil {
		f.seed = maphash.MakeSeed()
	}
	f.last, f.this = f.this, map[string]uint64{}
}

func (f *echoFilter) apply(units []unit) []unit {
	var packed []byte
	return slices.DeleteFunc(units, func(u unit) bool {
		if len(f.this) >= echoLimit {
			clear(f.this)
		}
		packed = connectors.AppendBinary(packed[:0], connectors.Object(u.rows[0].Record))
		sum := maphash.Bytes(f.seed, packed)
		before, known := f.last[u.id]
		delete(f.last, u.id)
		f.this[u.id] = sum
		return known && before == sum
	})
}

// forget is for a row that reaches the targets in another way.
func (f *echoFilter) forget(id string) {
	delete(f.last, id)
	delete(f.this, id)
}
