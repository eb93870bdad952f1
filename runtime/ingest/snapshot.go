package ingest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/removal"
	"tap/runtime/state"
)

// A chunk is one query, during which the logs are paused. It is sized to take
// about chunkTime, so that changes keep flowing and little is read twice.
const (
	firstChunkRows = 5_000
	maxChunkRows   = 80_000
	chunkTime      = time.Second
)

const (
	// unfinishedPause is how long a table waits whose writer may not have finished.
	unfinishedPause = 250 * time.Millisecond
	// minBatchesToSplit is the size from which a table is loaded in parallel key ranges.
	minBatchesToSplit = 20
	// sweepBatch is the most stored rows that one transaction looks at.
	sweepBatch = 5_000
)

// chunk is one step of an input's snapshot.
type chunk struct {
	in *Input
	// awaited is that of [Scheduler.ReadChunk], and mustYield reports whether another read is due.
	awaited   bool
	mustYield func() bool

	// flowErr is an error of the flow's, as opposed to the source's.
	flowErr error
	read    int64
	// whole means that a stream has sent every row that exists.
	whole bool
	// firstBookmark is the one that the chunk began at, and lastBookmark one that waits for the end of the pass.
	firstBookmark, lastBookmark json.RawMessage
}

func (c *chunk) run(ctx context.Context) error {
	in := c.in
	// A versioned table is read in one chunk.
	version, err := in.version(ctx)
	if err != nil {
		return in.explain(ctx, err)
	}
	started := time.Now()
	if err := c.prepare(ctx); err != nil {
		return err
	}
	var last bool
	switch {
	case c.isReconciling():
		last, err = c.reconcile(ctx)
	case in.Mode.IsIncremental():
		last, err = c.readFromBookmark(ctx)
	default:
		last, err = c.scan(ctx)
	}
	switch {
	case c.flowErr != nil:
		return c.flowErr
	case errors.Is(err, connectors.ErrUnfinished), version != "" && errors.Is(err, connectors.ErrNoTable):
		// A file that has gone since it was seen is waited for, like one that is being written.
		in.notBefore = time.Now().Add(unfinishedPause)
		return nil
	case err != nil:
		return in.explain(ctx, err)
	case last:
		return c.finish(ctx, version)
	}
	c.resize(time.Since(started))
	return nil
}

func (c *chunk) fail(err error) error {
	c.flowErr = err
	return err
}

func (c *chunk) begin() *dataflow.Batch { return c.in.config.Pipeline.Begin() }

func (c *chunk) submit(ctx context.Context, b *dataflow.Batch) error {
	return c.fail(c.in.config.Pipeline.Submit(ctx, b))
}

func (c *chunk) size() int {
	in := c.in
	if in.Read.Tuning.LoadBatch > 0 || in.limiter != nil {
		return in.BatchRows
	}
	return in.chunkRows
}

func (c *chunk) resize(took time.Duration) {
	in := c.in
	if took < chunkTime/2 {
		in.chunkRows = min(2*in.chunkRows, maxChunkRows)
	} else if took > 2*chunkTime {
		in.chunkRows = max(in.chunkRows/2, 1)
	}
}

// prepare makes room for a read from the beginning, or stages that read.
func (c *chunk) prepare(ctx context.Context) error {
	in := c.in
	if in.isKeyless() && in.Stream.Method == graph.MethodFullTable {
		in.Bookmark = nil // every pass sends every row
	}
	c.firstBookmark = in.Bookmark
	if c.isAtStart() && c.needsStaging() {
		in.Snapshot.Staged, in.Snapshot.Sample = true, removal.Sample{}
	}
	if in.Snapshot.Staged || in.Bookmark != nil {
		return nil
	}
	return c.makeRoom(ctx)
}

func (c *chunk) isAtStart() bool {
	return c.in.Bookmark == nil && c.in.pass == nil && c.in.Snapshot.Ranges == nil
}

// makeRoom removes the rows that a read of a root from its beginning can neither
// overwrite nor sweep. Those with no key cannot be matched with the next read's.
func (c *chunk) makeRoom(ctx context.Context) error {
	in := c.in
	switch {
	case !in.isRoot():
		return nil
	case in.isKeyless():
		if err := c.sweepState(ctx); err != nil {
			return err
		}
	case !in.Snapshot.Again || in.Snapshot.Ranges != nil || in.pass != nil:
		return nil
	}
	return in.route.targets.Clear(ctx, in.isKeyless())
}

// readFromBookmark makes a pass by key, or over a stream.
func (c *chunk) readFromBookmark(ctx context.Context) (last bool, err error) {
	in := c.in
	pass := in.pass
	if pass == nil {
		pass = &Pass{Bookmark: in.Bookmark, HadRows: in.Snapshot.Poll && in.config.Removals.HasRows(in.sampleName())}
		if err := in.Begin(pass); err != nil {
			return false, err
		}
	}
	if in.pass == nil && in.Mode == plan.ByKey {
		in.pass = pass
		in.repeats.beginPass()
	}
	return in.Next(ctx, pass, c.size(), func(rows Rows) error {
		if rows.NewVersion {
			if err := c.beginVersion(ctx); err != nil {
				return c.fail(err)
			}
		}
		c.whole = c.whole || rows.Whole
		b := c.begin()
		if rows.NewVersion {
			b.Txn.Clear(in.seen)
		}
		if in.Mode == plan.ByStream {
			in.adapt(rows.Changes)
		} else if in.reconciler != nil {
			in.reconciler.Record(b.Txn, rows.records, !in.Snapshot.Poll, time.Now())
		}
		if err := c.take(b, rows.Changes); err != nil {
			return err
		}
		switch {
		case rows.Bookmark == nil:
		case c.whole || in.Snapshot.Staged:
			// It is stored after the removals, which a pass from this bookmark may never call for.
			c.lastBookmark = rows.Bookmark
		case !slices.Equal(rows.Bookmark, in.Bookmark):
			in.Bookmark, b.Checkpoint = rows.Bookmark, true
			in.save(b.Txn)
		}
		return c.submit(ctx, b)
	})
}

// beginVersion forgets the rows of a stream that is being sent afresh.
func (c *chunk) beginVersion(ctx context.Context) error {
	in := c.in
	c.read, in.Snapshot.Sample = 0, removal.Sample{}
	if !in.isKeyless() {
		return nil
	}
	in.Snapshot.Staged = c.needsStaging()
	if in.Snapshot.Staged {
		return nil
	}
	return c.makeRoom(ctx)
}

// scan reads a chunk from each of several key ranges at once, and submits their
// batches as they come. The ranges' cursors commit after all of those batches.
func (c *chunk) scan(ctx context.Context) (last bool, err error) {
	in := c.in
	unread, err := c.unreadRanges(ctx)
	if err != nil {
		return false, err
	}
	if err := in.readExactly(ctx); err != nil {
		return false, c.fail(err)
	}
	defer in.endExactRead()
	passes := make([]Pass, min(len(unread), c.parallelRanges()))
	size := max(c.size()/len(passes), min(c.size(), in.BatchRows))
	batches := make(chan []dataflow.Change)
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	group, reading := errgroup.WithContext(reading)
	for i := range passes {
		passes[i] = Pass{Range: unread[i], CanWait: true}
		group.Go(func() error {
			_, err := in.Next(reading, &passes[i], size, func(rows Rows) error {
				select {
				case batches <- rows.Changes:
					return nil
				case <-reading.Done():
					return reading.Err()
				}
			})
			return err
		})
	}
	go func() {
		err = group.Wait()
		close(batches)
	}()
	for changes := range batches {
		if c.flowErr != nil {
			continue
		}
		if c.submitScanned(ctx, changes) != nil {
			stopReading()
		}
	}
	if err != nil || c.flowErr != nil {
		return false, err
	}
	var left []Range
	for _, pass := range passes {
		if pass.After != nil {
			left = append(left, pass.Range)
		}
	}
	left = append(left, unread[len(passes):]...)
	if len(left) == 0 {
		return true, nil
	}
	b := c.begin()
	in.Snapshot.Ranges, b.Disjoint, b.Checkpoint = left, true, true
	in.save(b.Txn)
	return false, c.submit(ctx, b)
}

func (c *chunk) submitScanned(ctx context.Context, changes []dataflow.Change) error {
	changes, err := c.in.withoutOvertaken(ctx, changes)
	if err != nil {
		return c.fail(err)
	}
	b := c.begin()
	b.Disjoint = !c.in.MayRepeat()
	if err := c.take(b, changes); err != nil {
		return err
	}
	return c.submit(ctx, b)
}

// parallelRanges is how many ranges are read at once. One connection is left for
// scripts and probes. A limited rate needs no help.
func (c *chunk) parallelRanges() int {
	in := c.in
	if in.limiter != nil || in.isRoot() && in.route.targets.NeedsOrder() {
		return 1
	}
	connections := cmp.Or(in.config.Flow.MaxConnections(in.Name.DataSource), connectors.DefaultMaxConnections)
	return max(1, min(connections-1, max(2, runtime.GOMAXPROCS(0))))
}

func (c *chunk) unreadRanges(ctx context.Context) ([]Range, error) {
	in := c.in
	if in.Snapshot.Ranges != nil {
		return in.Snapshot.Ranges, nil
	}
	splitter, canSplit := in.Source.(connectors.Splitter)
	if !canSplit || c.parallelRanges() == 1 || in.estimate < int64(minBatchesToSplit*in.BatchRows) {
		return []Range{{}}, nil
	}
	ctx, call := in.watch(ctx)
	defer call.End()
	bounds, err := splitter.Split(ctx, in.Schema, c.parallelRanges())
	ranges := make([]Range, len(bounds)+1)
	for i, bound := range bounds {
		ranges[i].Until, ranges[i+1].After = bound, bound
	}
	return ranges, err
}

// take puts rows that have just been read into a batch, or stages them.
func (c *chunk) take(b *dataflow.Batch, changes []dataflow.Change) error {
	in := c.in
	if err := in.Identify(b.Txn, changes, c.read); err != nil {
		return c.fail(err)
	}
	c.read += int64(len(changes))
	if !in.Snapshot.Poll {
		in.Rows += int64(len(changes))
		in.report()
	}
	c.putSnapshot(b, c.sample(b.Txn, changes))
	return nil
}

func (c *chunk) putSnapshot(b *dataflow.Batch, changes []dataflow.Change) {
	in := c.in
	snapshot := in.Snapshot
	b.Load = !snapshot.Poll
	// A row that the flow now drops mostly goes with its own change or the sweep. It does not
	// where this read is the only news of it, or where an operator may just have rewritten it.
	swept := !in.MayRepeat() && (!snapshot.Again || !in.route.HasState())
	for i := range changes {
		change := &changes[i]
		change.Snapshot, change.Swept, change.Silent, change.Attempts = true, swept, snapshot.Silent, in.attempts
		change.New = !snapshot.Again && !snapshot.Poll
	}
	if in.MayRepeat() && !in.isKeyless() {
		changes = LastOfEach(changes)
	}
	if in.Mode == plan.ByKey {
		changes = in.repeats.apply(changes)
	}
	in.put(b.Txn, changes)
}

// finish ends a pass that is believed, and sweeps the state if it has read the whole table anew.
func (c *chunk) finish(ctx context.Context, version string) error {
	in := c.in
	if !c.believe() {
		return c.readAgain(ctx)
	}
	if in.Snapshot.Staged {
		if err := c.applyStaged(ctx); err != nil {
			return err
		}
	}
	if in.marksRows() && (in.Snapshot.Again || c.whole) {
		if err := c.sweepState(ctx); err != nil {
			return err
		}
	}
	b := c.begin()
	if in.marksRows() {
		b.Txn.Clear(in.seen)
	}
	if in.Snapshot.Staged {
		b.Txn.Clear(c.staged())
	}
	if in.isLoading() {
		in.Log.Info("loaded the table")
	}
	if c.lastBookmark != nil {
		in.Bookmark = c.lastBookmark
	}
	// A comparison reads a file again, but only a pass takes in all of a new version.
	if in.Mode != plan.ByKey || in.pass != nil {
		in.Version = version
	}
	in.Snapshot, in.Loaded = c.startReconciling(b.Txn), true
	in.pass, in.attempts, in.nextPoll = nil, 0, time.Now().Add(in.Interval)
	in.save(b.Txn)
	b.Checkpoint = true
	return c.submit(ctx, b)
}

// sweepState deletes each row that the flow holds state for, but has not seen since the snapshot began.
func (c *chunk) sweepState(ctx context.Context) error {
	for _, index := range c.in.indexes {
		for pages := new(state.Pager); pages.More(); {
			b := c.begin()
			c.in.put(b.Txn, c.unseen(b.Txn, index, pages))
			if err := c.submit(ctx, b); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *chunk) unseen(txn *state.Txn, index dataflow.Index, pages *state.Pager) (gone []dataflow.Change) {
	for id, entry := range pages.Next(txn, index.Space, sweepBatch) {
		if txn.Has(c.in.seen, "", id) {
			continue
		}
		change := dataflow.Delete(nil)
		change.ID = id
		if index.HasKeys {
			values, ok := txn.Unpack(entry, connectors.KindArray)
			if !ok {
				break
			}
			change.Key = values[0].Array()
		}
		gone = append(gone, change)
	}
	return gone
}
