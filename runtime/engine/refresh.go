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
	loadBatchRows = 5_000
	joinBatchRows = 2_000
)

// scheduleRefresh starts a refresh over: the table is read in chunks, and what
// did not come by is then removed.
func (in *input) scheduleRefresh(txn *state.Txn, r refresh) {
	if in.Refresh != nil {
		r.Silent = r.Silent && in.Refresh.Silent
	}
	in.Refresh = &r
	in.save(txn)
	if !r.Again {
		return
	}
	txn.Clear(in.seen)
	switch root := in.route.root; {
	case in == root:
		for _, t := range in.route.targets {
			t.scheduleSweep(txn)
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
	if in.isRoot() && in.route.hasJoin {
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
	s.meter.setPhase(PhaseLoading)
	if in.isKeyless() {
		if err := s.purge(ctx, in); err != nil {
			return err
		}
	}
	scan, started := &chunkScan{session: s, in: in}, time.Now()
	cursor, err := scan.run(ctx)
	if err != nil && !scan.aborted {
		if err := scan.submitHeld(ctx); err != nil {
			return err
		}
		return s.readFailed(ctx, in, err)
	} else if err != nil {
		return err
	}
	in.resize(time.Since(started))
	if cursor == nil {
		if err := scan.submitHeld(ctx); err != nil {
			return err
		}
		return s.finishRefresh(ctx, in)
	}
	b := scan.held
	if b == nil {
		b = s.begin()
	}
	in.Refresh.Cursor = cursor
	in.save(b.txn)
	s.checkpoint(b)
	return s.submit(ctx, b)
}

func (in *input) resize(took time.Duration) {
	if took < chunkTime/2 {
		in.chunkRows = min(2*in.chunkRows, maxChunkRows)
	} else if took > 2*chunkTime {
		in.chunkRows = max(in.chunkRows/2, 1)
	}
}

func (s *session) finishRefresh(ctx context.Context, in *input) error {
	if in.Refresh.Again && !in.isKeyless() {
		if err := s.sweepState(ctx, in); err != nil {
			return err
		}
	}
	b := s.begin()
	if in.Refresh.Again {
		b.txn.Clear(in.seen)
	}
	s.Log.Info("read the whole table", "table", in.Name)
	in.Refresh, in.Loaded = nil, true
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

// chunkScan is one call of Scan.
type chunkScan struct {
	*session
	in *input
	// held is the latest batch, kept back so that the chunk's cursor can commit with it.
	held *batch
	// aborted means that the error is the flow's and not the source's.
	aborted bool
	rows    int64
	lastID  string
}

func (c *chunkScan) run(ctx context.Context) (connectors.Cursor, error) {
	in := c.in
	emit := func(records []connectors.Record) error {
		err := c.apply(ctx, records)
		c.aborted = err != nil
		return err
	}
	if in.Read.Query != "" {
		querier, err := c.conns.Querier(ctx, in.source.name)
		if err != nil {
			return nil, err
		}
		return nil, querier.Query(ctx, in.Read.Query, nil, in.batchRows(), emit)
	}
	request := connectors.ScanRequest{Table: in.table.Schema, After: in.Refresh.Cursor, ChunkRows: in.chunkRows, BatchRows: in.batchRows()}
	if in.Read.Tuning.LoadBatch > 0 || in.limiter != nil {
		request.ChunkRows = request.BatchRows
	}
	return in.source.conn.Scan(ctx, request, emit)
}

func (c *chunkScan) apply(ctx context.Context, records []connectors.Record) error {
	if err := c.submitHeld(ctx); err != nil {
		return err
	}
	in := c.in
	if in.limiter != nil {
		if err := in.limiter.WaitN(ctx, min(len(records), in.limiter.Burst())); err != nil {
			return err
		}
	}
	units := in.read(records)
	for i := range units {
		u := &units[i]
		u.scanned, u.silent, u.isNew = true, in.Refresh.Silent, !in.Refresh.Again
		if c.rows++; in.isKeyless() {
			u.key = connectors.Key{connectors.Int(c.rows)}
			u.id = u.key.ID()
		} else if in.Table.KeyDeclared && u.id == c.lastID {
			return connectors.WithRemedy(fmt.Errorf("%s has no primary key, and two rows with %s", in.Name, u.key.Describe(in.Table.Key)),
				"remove one of them, or name columns in pk= that are unique")
		}
		c.lastID = u.id
	}
	b := c.begin()
	b.isLoad = true
	if err := in.process(ctx, b, units); err != nil {
		return err
	}
	c.held = b
	return nil
}

func (c *chunkScan) submitHeld(ctx context.Context) error {
	b := c.held
	if c.held = nil; b == nil {
		return nil
	}
	return c.submit(ctx, b)
}
