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

// read is one step of the snapshots of some inputs that are level with each other.
type read struct {
	config *Config
	reader *Reader
	// chunks are in the order of loading.
	chunks []*chunk
	// awaited is that of [Scheduler.ReadChunk], and mustYield reports whether another read is due.
	awaited   bool
	mustYield func() bool
	// flowErr is an error of the flow's, as opposed to the source's.
	flowErr error
}

// chunk is one input's part in a read.
type chunk struct {
	*read
	in    *Input
	taken int64
	// whole means that a stream has sent every row that exists.
	whole bool
	// firstBookmark is the one that the chunk began at, and lastBookmark one that waits for the end of the pass.
	firstBookmark, lastBookmark json.RawMessage
}

// first stands for all the inputs in what they have in common.
func (r *read) first() *Input { return r.chunks[0].in }

func (r *read) each(do func(*chunk) error) error {
	for _, c := range r.chunks {
		if err := do(c); err != nil {
			return r.fail(err)
		}
	}
	return nil
}

func (r *read) run(ctx context.Context) error {
	in := r.first()
	// A versioned table is read in one chunk.
	version, err := in.version(ctx)
	if err != nil {
		return in.explain(ctx, err)
	}
	started := time.Now()
	if err := r.each(func(c *chunk) error { return c.prepare(ctx) }); err != nil {
		return err
	}
	var last bool
	switch {
	case in.isReconciling():
		last, err = r.chunks[0].reconcile(ctx)
	case in.Mode.IsIncremental():
		last, err = r.readFromBookmark(ctx)
	default:
		last, err = r.scan(ctx)
	}
	switch {
	case r.flowErr != nil:
		return r.flowErr
	case errors.Is(err, connectors.ErrUnfinished), version != "" && errors.Is(err, connectors.ErrNoTable):
		// A file that has gone since it was seen is waited for, like one that is being written.
		notBefore := time.Now().Add(unfinishedPause)
		for _, c := range r.chunks {
			c.in.notBefore = notBefore
		}
		return nil
	case err != nil:
		return in.explain(ctx, err)
	case last:
		return r.each(func(c *chunk) error { return c.finish(ctx, version) })
	}
	r.resize(time.Since(started))
	return nil
}

func (r *read) fail(err error) error {
	r.flowErr = err
	return err
}

func (r *read) begin() *dataflow.Batch { return r.config.Pipeline.Begin() }

func (r *read) submit(ctx context.Context, b *dataflow.Batch) error {
	return r.fail(r.config.Pipeline.Submit(ctx, b))
}

func (r *read) size() int {
	if r.reader.Read.Tuning.LoadBatch > 0 || r.reader.limiter != nil {
		return r.reader.BatchRows
	}
	return r.first().chunkRows
}

func (r *read) resize(took time.Duration) {
	in := r.first()
	if took < chunkTime/2 {
		in.chunkRows = min(2*in.chunkRows, maxChunkRows)
	} else if took > 2*chunkTime {
		in.chunkRows = max(in.chunkRows/2, 1)
	}
}

// own gives the chunk changes that it may alter. The last one gets the slice itself.
func (c *chunk) own(changes []dataflow.Change) []dataflow.Change {
	if c == c.chunks[len(c.chunks)-1] {
		return changes
	}
	return slices.Clone(changes)
}

// drainJoins ends the backlogs around a read whose rows a join may hold. Before it, that
// completes the children. After it, the rows that were held go out as a part of the snapshot.
func (c *chunk) drainJoins(ctx context.Context) error {
	in := c.in
	if len(in.children) == 0 || in.Loaded && in.route.Live && !in.Snapshot.Silent {
		return nil
	}
	return c.config.Pipeline.DrainAll(ctx)
}

// prepare makes room for a read from the beginning, or stages that read.
func (c *chunk) prepare(ctx context.Context) error {
	in := c.in
	if in.isKeyless() && in.Stream.Method == graph.MethodFullTable {
		in.Bookmark = nil // every pass sends every row
	}
	c.firstBookmark = in.Bookmark
	if c.isAtStart() {
		if err := c.drainJoins(ctx); err != nil {
			return err
		}
		if c.needsStaging() {
			in.Snapshot.Staged, in.Snapshot.Sample = true, removal.Sample{}
		}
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
func (r *read) readFromBookmark(ctx context.Context) (last bool, err error) {
	pass := r.first().pass
	if pass == nil {
		if pass, err = r.beginPass(); err != nil {
			return false, err
		}
	}
	return r.reader.Next(ctx, pass, r.size(), func(rows Rows) error {
		if rows.NewVersion {
			if err := r.each(func(c *chunk) error { return c.beginVersion(ctx) }); err != nil {
				return err
			}
		}
		b := r.begin()
		if err := r.each(func(c *chunk) error { return c.takeRows(b, rows) }); err != nil {
			return err
		}
		return r.submit(ctx, b)
	})
}

func (r *read) beginPass() (*Pass, error) {
	hadRows := func(c *chunk) bool { return c.in.Snapshot.Poll && r.config.Removals.HasRows(c.in.sampleName()) }
	pass := &Pass{Bookmark: r.first().Bookmark, HadRows: slices.ContainsFunc(r.chunks, hadRows)}
	if err := r.reader.Begin(pass); err != nil || r.reader.Mode != plan.ByKey {
		return pass, err
	}
	for _, c := range r.chunks {
		c.in.pass = pass
		c.in.repeats.beginPass()
	}
	return pass, nil
}

// takeRows is take for a batch of a pass from a bookmark, which it moves on.
func (c *chunk) takeRows(b *dataflow.Batch, rows Rows) error {
	in, changes := c.in, c.own(rows.Changes)
	c.whole = c.whole || rows.Whole
	if rows.NewVersion {
		b.Txn.Clear(in.seen)
	}
	if in.Mode == plan.ByStream {
		in.adapt(changes)
	} else if in.reconciler != nil {
		in.reconciler.Record(b.Txn, rows.records, !in.Snapshot.Poll, time.Now())
	}
	if err := c.take(b, changes); err != nil {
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
	return nil
}

// beginVersion forgets the rows of a stream that is being sent afresh.
func (c *chunk) beginVersion(ctx context.Context) error {
	in := c.in
	c.taken, in.Snapshot.Sample = 0, removal.Sample{}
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
func (r *read) scan(ctx context.Context) (last bool, err error) {
	unread, err := r.unreadRanges(ctx)
	if err != nil {
		return false, err
	}
	for _, c := range r.chunks {
		defer c.in.endExactRead()
	}
	if err := r.each(func(c *chunk) error { return c.in.readExactly(ctx) }); err != nil {
		return false, err
	}
	passes := make([]Pass, min(len(unread), r.parallelRanges()))
	size := max(r.size()/len(passes), min(r.size(), r.reader.BatchRows))
	batches := make(chan []dataflow.Change)
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	group, reading := errgroup.WithContext(reading)
	for i := range passes {
		passes[i] = Pass{Range: unread[i], CanWait: true}
		group.Go(func() error {
			_, err := r.reader.Next(reading, &passes[i], size, func(rows Rows) error {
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
		if r.flowErr != nil {
			continue
		}
		if r.submitScanned(ctx, changes) != nil {
			stopReading()
		}
	}
	if err != nil || r.flowErr != nil {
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
	b := r.begin()
	b.Disjoint, b.Checkpoint = true, true
	for _, c := range r.chunks {
		c.in.Snapshot.Ranges = left
		c.in.save(b.Txn)
	}
	return false, r.submit(ctx, b)
}

func (r *read) submitScanned(ctx context.Context, changes []dataflow.Change) error {
	// The log catches up once, so that all the inputs have the rows as they are at one position.
	if i := slices.IndexFunc(r.chunks, func(c *chunk) bool { return c.in.isReadExactly() }); i >= 0 {
		if err := r.chunks[i].in.catchUpWithRead(ctx); err != nil {
			return r.fail(err)
		}
	}
	b := r.begin()
	// A backlog may add any key to the batch.
	b.Disjoint = !r.reader.MayRepeat() && !r.config.Pipeline.HasBacklog()
	if err := r.each(func(c *chunk) error { return c.take(b, c.in.withoutOvertaken(c.own(changes))) }); err != nil {
		return err
	}
	return r.submit(ctx, b)
}

// parallelRanges is how many ranges are read at once. One connection is left for
// scripts and probes. A limited rate needs no help, and operators' state is quickest to fill in key order.
func (r *read) parallelRanges() int {
	needsOrder := func(c *chunk) bool { return len(c.in.indexes) > 0 || c.in.isRoot() && c.in.route.targets.NeedsOrder() }
	if r.reader.limiter != nil || slices.ContainsFunc(r.chunks, needsOrder) {
		return 1
	}
	connections := cmp.Or(r.config.Flow.MaxConnections(r.reader.Name.DataSource), connectors.DefaultMaxConnections)
	return max(1, min(connections-1, max(2, runtime.GOMAXPROCS(0))))
}

func (r *read) unreadRanges(ctx context.Context) ([]Range, error) {
	in := r.first()
	if in.Snapshot.Ranges != nil {
		return in.Snapshot.Ranges, nil
	}
	splitter, canSplit := in.Source.(connectors.Splitter)
	if !canSplit || r.parallelRanges() == 1 || in.estimate < int64(minBatchesToSplit*r.reader.BatchRows) {
		return []Range{{}}, nil
	}
	ctx, call := in.watch(ctx)
	defer call.End()
	bounds, err := splitter.Split(ctx, in.Schema, r.parallelRanges())
	ranges := make([]Range, len(bounds)+1)
	for i, bound := range bounds {
		ranges[i].Until, ranges[i+1].After = bound, bound
	}
	return ranges, err
}

// take puts rows that have just been read into a batch, or stages them.
func (c *chunk) take(b *dataflow.Batch, changes []dataflow.Change) error {
	in := c.in
	if err := in.Identify(b.Txn, changes, c.taken); err != nil {
		return c.fail(err)
	}
	c.taken += int64(len(changes))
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
	b.Load = b.Load || !snapshot.Poll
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
	if err := c.drainJoins(ctx); err != nil {
		return err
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
