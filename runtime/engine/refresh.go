package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tap/connectors"
	"tap/internal/await"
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
	// idlePause is how long the logs wait for their turn while a table waits to be read again.
	idlePause = 20 * time.Millisecond
	// unfinishedPause is how long a table waits whose writer may not have finished.
	unfinishedPause = 250 * time.Millisecond
)

// The rows in a batch of a load. A joined document is many rows.
const (
	loadBatchRows = 2_500
	joinBatchRows = 1_000
)

// scheduleRefresh starts a refresh over: the table is read in chunks, and what
// did not come by is then removed.
func (in *input) scheduleRefresh(txn *state.Txn, r refresh) {
	if in.Refresh != nil {
		r.Silent, r.Poll = r.Silent && in.Refresh.Silent, r.Poll && in.Refresh.Poll
	}
	r.FromStart = in.Mode != plan.ByLog
	in.Refresh, in.Bookmark, in.pass, in.echoes = &r, nil, nil, echoFilter{}
	if in.reconciler != nil {
		in.reconciler.Restart(txn, r.Again)
	}
	if !r.Poll {
		in.Rows, in.estimate = 0, notEstimated
	}
	in.save(txn)
	if !r.Again {
		return
	}
	txn.Clear(in.seen)
	if in.isKeyless() || in.Table.Sequential {
		in.takeBackAll(txn)
	}
	switch root := in.route.root; {
	case in == root:
		for _, t := range in.route.targets {
			// Between two polls, remembered keys are enough to find what is gone.
			if !r.Poll || !t.Tracked {
				t.scheduleSweep(txn)
			}
		}
	case !in.route.live:
		// With no stored roots to rebuild, a child's change needs them read again.
		root.scheduleRefresh(txn, r)
	}
}

// nextRefresh lets other routes go before an input that waits to be read again.
func (s *session) nextRefresh() *input {
	var waiting *input
	for _, in := range s.inputs {
		switch {
		case in.Refresh == nil, waiting != nil && waiting.route == in.route:
		case in.isWaiting():
			waiting = in
		default:
			return in
		}
	}
	return waiting
}

func (in *input) isWaiting() bool {
	now := time.Now()
	return now.Before(in.notBefore) || now.Before(in.route.removals.Due(in.sampleName()))
}

func (in *input) batchRows() int {
	rows := loadBatchRows
	if tuning := in.Read.Tuning; tuning.LoadBatch > 0 {
		return tuning.LoadBatch
	} else if tuning.MaxRowsPerSecond > 0 {
		rows = min(rows, max(1, tuning.MaxRowsPerSecond/10))
	}
	if in.isRoot() && in.route.hasJoin() {
		return min(rows, joinBatchRows)
	}
	return rows
}

// refreshChunk reads and applies the next chunk of a table.
//
// No change is taken from a log between the read and the apply. So the chunk is
// at least as new as every change applied before it, and any change that it
// misses is still to come.
func (s *session) refreshChunk(ctx context.Context, in *input) error {
	if in.isWaiting() {
		return await.Sleep(ctx, idlePause)
	}
	if in.isLoading() {
		s.meter.setPhase(PhaseLoading)
		s.estimateLoads(ctx, in)
	}
	// A versioned table is read in one chunk.
	version, err := in.version(ctx)
	if err != nil {
		return s.readFailed(ctx, in, err)
	}
	c, started := &chunk{session: s, in: in}, time.Now()
	if err := c.prepare(ctx); err != nil {
		return err
	}
	last, err := c.read(ctx)
	switch {
	case c.flowErr != nil:
		return c.flowErr
	case errors.Is(err, connectors.ErrUnfinished), version != "" && errors.Is(err, connectors.ErrNoTable):
		// A file that has gone since it was seen is waited for, like one that is being written.
		in.notBefore = time.Now().Add(unfinishedPause)
		return nil
	case err != nil:
		return s.readFailed(ctx, in, err)
	case last:
		return c.finishRefresh(ctx, version)
	}
	in.resize(time.Since(started))
	return nil
}

// prepare makes room for a read from the beginning, or stages that read.
func (c *chunk) prepare(ctx context.Context) error {
	in := c.in
	if in.isKeyless() && in.Stream.Method == graph.MethodFullTable {
		in.Bookmark = nil // every pass sends every row
	}
	c.firstBookmark = in.Bookmark
	atStart := in.Bookmark == nil && in.pass == nil && in.Refresh.Cursor == nil && in.Refresh.Ranges == nil
	if atStart && in.needsStaging() {
		in.Refresh.Staged, in.Refresh.Sample = true, removal.Sample{}
	}
	if in.Refresh.Staged {
		return nil
	}
	return c.makeRoom(ctx, in)
}

func (in *input) nextChunkRows() int {
	if in.Read.Tuning.LoadBatch > 0 || in.limiter != nil {
		return in.batchRows()
	}
	return in.chunkRows
}

func (in *input) resize(took time.Duration) {
	if took < chunkTime/2 {
		in.chunkRows = min(2*in.chunkRows, maxChunkRows)
	} else if took > 2*chunkTime {
		in.chunkRows = max(in.chunkRows/2, 1)
	}
}

// finishRefresh ends a pass that is believed, and sweeps the state if it has read the whole table anew.
func (c *chunk) finishRefresh(ctx context.Context, version string) error {
	in := c.in
	if believed, err := c.believe(ctx); !believed {
		return err
	}
	if in.Refresh.Staged {
		if err := c.applyStaged(ctx); err != nil {
			return err
		}
	}
	if in.marksRows() && (in.Refresh.Again || c.whole) {
		if err := c.sweepState(ctx, in); err != nil {
			return err
		}
	}
	b := c.begin()
	if in.marksRows() {
		b.txn.Clear(in.seen)
	}
	if in.Refresh.Staged {
		b.txn.Clear(in.staged())
	}
	if in.isLoading() {
		c.Log.Info("loaded the table", "table", in.Name)
	}
	if c.lastBookmark != nil {
		in.Bookmark = c.lastBookmark
	}
	// A comparison reads a file again, but only a pass takes in all of a new version.
	if in.Mode != plan.ByKey || in.pass != nil {
		in.Version = version
	}
	in.Refresh, in.Loaded = c.startReconciling(b.txn), true
	in.pass, in.strikes, in.nextPoll = nil, 0, time.Now().Add(in.Interval)
	in.save(b.txn)
	c.checkpoint(b)
	if err := c.submit(ctx, b); err != nil || c.nextRefresh() != nil {
		return err
	}
	return c.removals.Save()
}

// readFailed follows the DDL that made a read fail. That is usually waiting in
// the log, whose earlier rows need the old schema.
func (s *session) readFailed(ctx context.Context, in *input, cause error) error {
	if in.Read.Query != "" || !errors.Is(cause, connectors.ErrSchemaChanged) && !errors.Is(cause, connectors.ErrNoTable) {
		return fmt.Errorf("read %s: %w", in.Name, cause)
	}
	schema, err := in.source.conn.Describe(ctx, in.Name.Table)
	change := connectors.TableChange{Table: schema, Refresh: true}
	if errors.Is(err, connectors.ErrNoTable) {
		change = connectors.TableChange{Table: connectors.Table{Name: in.Name.Table}, Dropped: true}
	} else if err != nil {
		return in.source.fault(err)
	} else if schema.Equal(in.table.Schema) {
		return connectors.Transient(fmt.Errorf("read %s: %w", in.Name, cause))
	}
	if err := s.readToHead(ctx, in.source); err != nil {
		return err
	}
	return s.alter(ctx, in.source, []connectors.TableChange{change})
}
