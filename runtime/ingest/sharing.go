package ingest

import (
	"bytes"
	"reflect"
	"slices"

	"tap/runtime/graph"
)

// A table that a flow names several times is one input for each, with progress of its own.
// Those whose snapshots are due, and at the same place, share one read. Their rows go into
// one batch, and their cursors commit together, so after a crash they are still at one place.

// maxSharedBatches is how many full batches one that is shared may amount to.
const maxSharedBatches = 4

// readGroup is the inputs that ask a source for the same rows, in the order of loading.
type readGroup struct{ inputs []*Input }

// join puts a new input into the group of its kind.
func (s *Scheduler) join(in *Input) {
	groups := s.groups[in.Name]
	i := slices.IndexFunc(groups, func(g *readGroup) bool { return g.inputs[0].readsLike(in) })
	if i < 0 {
		i, groups = len(groups), append(groups, new(readGroup))
		s.groups[in.Name] = groups
	}
	in.group = groups[i]
	in.group.inputs = append(in.group.inputs, in)
}

// readsLike compares all of a read but its columns and its tuning.
func (in *Input) readsLike(other *Input) bool {
	rows := func(stream graph.Stream) graph.Stream {
		stream.Unselected, stream.KeyProperties, stream.DetectDeletes = nil, nil, false
		return stream
	}
	return in.Mode == other.Mode && in.Read.Query == other.Read.Query && slices.Equal(in.Table.Key, other.Table.Key) &&
		(!in.Mode.IsIncremental() || reflect.DeepEqual(rows(in.Stream), rows(other.Stream)))
}

// isLevelWith reports whether the next chunk is the same for two inputs of a group, or neither has one.
func (in *Input) isLevelWith(other *Input) bool {
	switch {
	case in.Snapshot == nil || other.Snapshot == nil:
		return in.Snapshot == other.Snapshot
	case in.isReconciling() || other.isReconciling():
		return in == other
	}
	sameRange := func(a, b Range) bool { return bytes.Equal(a.After, b.After) && bytes.Equal(a.Until, b.Until) }
	return in.pass == other.pass && bytes.Equal(in.Bookmark, other.Bookmark) && slices.EqualFunc(in.Snapshot.Ranges, other.Snapshot.Ranges, sameRange)
}

// next gives the inputs to read now, in the order of loading. It puts a table
// off until those are loaded that any of its inputs should come after.
func (s *Scheduler) next() []*Input {
	ready := s.ready()
	var first []*Input
	for i, in := range ready {
		level := slices.DeleteFunc(slices.Clone(in.group.inputs), func(other *Input) bool { return !other.isLevelWith(in) })
		if in.pass != nil {
			return level // one that was left out would miss the chunk
		}
		level = slices.DeleteFunc(level, func(other *Input) bool { return !isAmong(other, ready) })
		if !slices.ContainsFunc(level, func(other *Input) bool { return other.isEarly(level, ready) }) {
			return level
		}
		if i == 0 {
			first = level
		}
	}
	// Tables look each other up. The join holds the rows that come early, where that does no harm.
	var shared []*Input
	for _, in := range first {
		if !in.isEarly(shared, ready) || !in.Snapshot.Silent && !in.followsOtherRoots() {
			shared = append(shared, in)
		}
	}
	return shared
}

// ready lists the inputs whose snapshots may go on. One that waits to be read again holds up the rest of its route.
func (s *Scheduler) ready() (ready []*Input) {
	var waiting *route
	for _, in := range s.inputs {
		switch {
		case in.Snapshot == nil, in.route == waiting:
		case in.isWaiting():
			waiting = in.route
		case !in.needsChildrenFirst() || !slices.ContainsFunc(in.children, (*Input).hasSnapshot):
			ready = append(ready, in)
		}
	}
	return ready
}

// needsChildrenFirst reports whether the input's rows must not come along with its children's. The join
// would not hold them but build them twice, which writes a silent row, and repeats one with no key.
func (in *Input) needsChildrenFirst() bool {
	return in.Loaded && in.route.Live && (in.Snapshot.Silent || in.isKeyless())
}

func (in *Input) followsOtherRoots() bool { return in.isRoot() && in.route.targets.HasForeignKeys() }

// isEarly reports whether an input that should be read first is ready, and not among those that it is read with.
func (in *Input) isEarly(with, ready []*Input) bool {
	isLeft := func(other *Input) bool {
		return other.place < in.place && isAmong(other, ready) && !isAmong(other, with)
	}
	return slices.ContainsFunc(in.children, isLeft) ||
		in.followsOtherRoots() && slices.ContainsFunc(ready, func(other *Input) bool { return other.isRoot() && isLeft(other) })
}

// isAmong searches inputs that are in the order of loading.
func isAmong(in *Input, inputs []*Input) bool {
	_, found := slices.BinarySearchFunc(inputs, in, func(a, b *Input) int { return a.place - b.place })
	return found
}

// sharedReader reads the columns that any of the inputs needs, at the lowest of their rates.
func sharedReader(inputs []*Input) *Reader {
	shared := *inputs[0].Reader
	for _, in := range inputs[1:] {
		shared.Schema.Omit = slices.DeleteFunc(slices.Clone(shared.Schema.Omit), func(column string) bool { return !slices.Contains(in.Omit, column) })
		shared.Stream.Unselected = slices.DeleteFunc(slices.Clone(shared.Stream.Unselected), func(path []string) bool {
			return !slices.ContainsFunc(in.Stream.Unselected, func(other []string) bool { return slices.Equal(path, other) })
		})
		shared.BatchRows = min(shared.BatchRows, in.BatchRows)
		shared.Read.Tuning.LoadBatch = max(shared.Read.Tuning.LoadBatch, in.Read.Tuning.LoadBatch)
		if in.limiter != nil && (shared.limiter == nil || in.limiter.Limit() < shared.limiter.Limit()) {
			shared.limiter = in.limiter
		}
	}
	if len(inputs) > maxSharedBatches {
		shared.BatchRows = max(1, shared.BatchRows*maxSharedBatches/len(inputs))
	}
	return &shared
}
