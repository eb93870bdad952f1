package engine

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"tap/connectors"
)

// minBatchesToSplit is the size from which a table is loaded in parallel key ranges.
const minBatchesToSplit = 20

// keyRange is the unread part of a table, or of one of its parts.
type keyRange struct {
	After connectors.Cursor `json:"after,omitempty"`
	Until connectors.Cursor `json:"until,omitempty"`
}

// scan reads a chunk from each of several key ranges at once, and applies their
// batches as they come. The ranges' cursors commit after all of those batches.
func (c *chunk) scan(ctx context.Context) (last bool, err error) {
	unread, err := c.unreadRanges(ctx)
	if err != nil {
		return false, err
	}
	taken := min(len(unread), c.parallelRanges())
	cursors := make([]connectors.Cursor, taken)
	batches := make(chan []unit)
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	group, reading := errgroup.WithContext(reading)
	for i, part := range unread[:taken] {
		group.Go(func() (err error) {
			cursors[i], err = c.scanRange(reading, part, max(c.in.nextChunkRows()/taken, min(c.in.nextChunkRows(), c.in.batchRows())), batches)
			return err
		})
	}
	go func() {
		err = group.Wait()
		close(batches)
	}()
	for units := range batches {
		if c.flowErr == nil && c.fail(c.deliverScanned(ctx, units)) != nil {
			stopReading()
		}
	}
	if err != nil || c.flowErr != nil {
		return false, err
	}
	if unread = advance(unread, cursors); len(unread) == 0 {
		return true, nil
	}
	b := c.begin()
	b.overlaps = true
	c.in.Refresh.Cursor, c.in.Refresh.Ranges = nil, unread
	c.in.save(b.txn)
	c.checkpoint(b)
	return false, c.fail(c.submit(ctx, b))
}

func (c *chunk) scanRange(ctx context.Context, part keyRange, rows int, batches chan<- []unit) (connectors.Cursor, error) {
	in := c.in
	request := connectors.ScanRequest{Table: in.schema(), After: part.After, Until: part.Until, ChunkRows: rows, BatchRows: in.batchRows(), CanWait: true}
	reading, call := c.watchRead(ctx, in)
	defer call.end()
	return in.conn.Scan(reading, request, func(records []connectors.Record) error {
		defer call.pause()()
		select {
		case batches <- in.read(records):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (c *chunk) deliverScanned(ctx context.Context, units []unit) error {
	b, err := c.apply(ctx, units, nil)
	if err != nil {
		return err
	}
	b.overlaps = !c.in.mayRepeat() && !b.txn.HasEarly() && !slices.ContainsFunc(b.targets, (*targetWrites).needsItsTurn)
	return c.submit(ctx, b)
}

// needsItsTurn is false for rows that a scan has just read under their own
// keys, which no other batch of it has. The user's count of threads is a limit.
func (w *targetWrites) needsItsTurn() bool {
	return w.Tracked || w.needsOrder() || w.Write.Tuning.LoadThreads > 0 ||
		slices.ContainsFunc(w.writes, func(write connectors.Write) bool { return write.Op != connectors.OpRead })
}

// needsOrder reports whether a load must reach the target in the source's order.
func (t *target) needsOrder() bool {
	referring, ok := t.handle.(connectors.ReferringTarget)
	return t.appends != nil || ok && referring.RefersToItself()
}

// advance moves the first ranges on to their cursors, and drops those that are done.
func advance(ranges []keyRange, cursors []connectors.Cursor) []keyRange {
	var unread []keyRange
	for i, cursor := range cursors {
		if cursor != nil {
			unread = append(unread, keyRange{After: cursor, Until: ranges[i].Until})
		}
	}
	return append(unread, ranges[len(cursors):]...)
}

// parallelRanges is how many ranges are read at once. One connection is left for
// scripts and probes. A limited rate needs no help.
func (c *chunk) parallelRanges() int {
	in := c.in
	if in.limiter != nil || in.isRoot() && slices.ContainsFunc(in.route.targets, (*target).needsOrder) {
		return 1
	}
	connections := cmp.Or(c.Flow.MaxConnections(in.Name.DataSource), connectors.DefaultMaxConnections)
	return max(1, min(connections-1, max(2, runtime.GOMAXPROCS(0))))
}

func (c *chunk) unreadRanges(ctx context.Context) ([]keyRange, error) {
	in := c.in
	if in.Refresh.Ranges != nil {
		return in.Refresh.Ranges, nil
	}
	splitter, canSplit := in.conn.(connectors.Splitter)
	if !canSplit || in.Refresh.Cursor != nil || c.parallelRanges() == 1 || in.estimate < int64(minBatchesToSplit*in.batchRows()) {
		return []keyRange{{After: in.Refresh.Cursor}}, nil
	}
	splitting, call := c.watchRead(ctx, in)
	defer call.end()
	bounds, err := splitter.Split(splitting, in.schema(), c.parallelRanges())
	ranges := make([]keyRange, len(bounds)+1)
	for i, bound := range bounds {
		ranges[i].Until, ranges[i+1].After = bound, bound
	}
	return ranges, err
}
