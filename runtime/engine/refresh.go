package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/state"
)

// A chunk is one query, during which the logs are paused. It is sized to take
// about chunkTime, so that changes keep flowing and little is read twice.
const (
	firstChunkRows = 5_000
	maxChunkRows   = 80_000
	chunkTime      = time.Second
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
	in.Refresh, in.Bookmark, in.pass, in.echoes = &r, nil, nil, echoFilter{}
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

func (s *session) nextRefresh() *input {
	if i := slices.IndexFunc(s.inputs, func(in *input) bool { return in.Refresh != nil }); i >= 0 {
		return s.inputs[i]
	}
	return nil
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
	if in.isLoading() {
		s.meter.setPhase(PhaseLoading)
		s.estimateLoads(ctx, in)
	}
	// A versioned table is read in one chunk.
	version, err := in.version(ctx)
	if err != nil {
		return s.readFailed(ctx, in, err)
	}
	if err := s.makeRoom(ctx, in); err != nil {
		return err
	}
	c, started := &chunk{session: s, in: in}, time.Now()
	last, err := c.read(ctx)
	switch {
	case c.flowErr != nil:
		return c.flowErr
	case err != nil:
		return s.readFailed(ctx, in, err)
	case last:
		return s.finishRefresh(ctx, in, version, c.whole)
	}
	in.resize(time.Since(started))
	return nil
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

// finishRefresh sweeps the state if the pass has read the whole table anew.
func (s *session) finishRefresh(ctx context.Context, in *input, version string, whole bool) error {
	if in.marksRows() && (in.Refresh.Again || whole) {
		if err := s.sweepState(ctx, in); err != nil {
			return err
		}
	}
	b := s.begin()
	if in.marksRows() {
		b.txn.Clear(in.seen)
	}
	if in.isLoading() {
		s.Log.Info("loaded the table", "table", in.Name)
	}
	in.Refresh, in.Loaded, in.Version = nil, true, version
	in.pass, in.strikes, in.nextPoll = nil, 0, time.Now().Add(in.Interval)
	in.save(b.txn)
	s.checkpoint(b)
	return s.submit(ctx, b)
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
