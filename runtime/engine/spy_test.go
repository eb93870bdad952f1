package engine_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"tap/connectors"
)

var (
	errCrash = errors.New("injected crash")
	errCut   = connectors.Transient(errors.New("injected loss of connection"))
)

// spy sits between the engine and SQLite, to watch calls and to make them fail.
type spy struct {
	mu sync.Mutex
	// files redirects data sources.
	files map[string]string
	// afterWrite may fail a write that has been applied. It is called unlocked.
	afterWrite func(writes []connectors.Write) error
	writes     [][]connectors.Write
	scans      []connectors.ScanRequest
	scanned    int
	// beforeScan runs once, and afterRead may change each batch of a log.
	beforeScan func() error
	afterRead  func(*connectors.LogBatch)
	// transactionSize, unless zero, makes the log one that knows transactions, each of that many changes.
	// With rereads, it also owns up to having read each row from its table.
	transactionSize int
	rereads         bool
	// aroundWiden runs in place of the next widening.
	aroundWiden func(widen func() error) error
	// aroundQuestion, if set, runs in place of each call that looks at a source table before it is followed.
	aroundQuestion func(ask func())
	// resumed is where the latest log was opened, and acked its latest acknowledgement.
	resumed, acked connectors.Position
	// scansHeld keeps a snapshot at its second chunk, while the logs go on.
	scansHeld atomic.Bool
	// compare, if set, stands in for SQLite's comparisons.
	compare func() connectors.Comparison
}

func (s *spy) fileOf(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.files[name], name)
}

func (s *spy) onWrite(hook func(writes []connectors.Write) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.afterWrite = hook
}

// locked runs use, which may read or set the spy's fields while a flow runs.
func (s *spy) locked(use func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use()
}

// failWrite makes the nth write from now fail once, after it has been applied.
func (s *spy) failWrite(n int, err error) {
	var left atomic.Int64
	left.Store(int64(n))
	s.onWrite(func([]connectors.Write) error {
		if left.Add(-1) == 0 {
			return err
		}
		return nil
	})
}

// take gives the calls since the last take.
func (s *spy) take() (writes [][]connectors.Write, scans []connectors.ScanRequest, scanned int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	writes, scans, scanned = s.writes, s.scans, s.scanned
	s.writes, s.scans, s.scanned = nil, nil, 0
	return writes, scans, scanned
}

type database interface {
	connectors.LogSource
	connectors.LooselyTyped
	connectors.Zoned
	connectors.Collator
	connectors.Querier
	connectors.Splitter
	connectors.ReadBackSink
	connectors.TabularSink
	connectors.Leaser
	connectors.MarkingSink
	connectors.Fitter
}

// unreadableSink has tables that can be owned and widened, but not read back.
type unreadableSink interface {
	connectors.Sink
	connectors.TableManager
	connectors.TabularSink
}

// transactingConn is a spiedConn that takes transactions, each of which counts as one write.
type transactingConn struct{ spiedConn }

func (c transactingConn) Transact(ctx context.Context, tables []connectors.TableWrites, limit int) ([]connectors.Refusal, error) {
	var all []connectors.Write
	tables = slices.Clone(tables)
	for i, table := range tables {
		tables[i].Target = table.Target.(spiedTarget).sqlTable
		for _, batches := range []connectors.Batches{table.Deletes, table.Upserts} {
			if batches == nil {
				continue
			}
			for writes := range batches {
				all = append(all, writes...)
			}
		}
	}
	refusals, err := c.database.(connectors.Transactor).Transact(ctx, tables, limit)
	if refusals != nil || err != nil {
		return refusals, err
	}
	return nil, c.spy.wrote(all)
}

type spiedConn struct {
	database
	spy *spy
}

func (c spiedConn) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	if request.After != nil && c.spy.scansHeld.Load() {
		return request.After, nil
	}
	c.spy.mu.Lock()
	c.spy.scans = append(c.spy.scans, request)
	hook := c.spy.beforeScan
	c.spy.beforeScan = nil
	c.spy.mu.Unlock()
	if hook != nil {
		if err := hook(); err != nil {
			return nil, err
		}
	}
	return c.database.Scan(ctx, request, func(rows []connectors.Record) error {
		c.spy.mu.Lock()
		c.spy.scanned += len(rows)
		c.spy.mu.Unlock()
		return emit(rows)
	})
}

func (s *spy) question(ask func()) {
	var around func(func())
	if s.locked(func() { around = s.aroundQuestion }); around == nil {
		ask()
	} else {
		around(ask)
	}
}

func (c spiedConn) Describe(ctx context.Context, name string) (table connectors.Table, err error) {
	c.spy.question(func() { table, err = c.database.Describe(ctx, name) })
	return table, err
}

func (c spiedConn) CheckLog(ctx context.Context, request connectors.LogRequest) (findings connectors.Findings) {
	c.spy.question(func() { findings = c.database.CheckLog(ctx, request) })
	return findings
}

func (c spiedConn) Capture(ctx context.Context, consumer string, tables []connectors.Table) (end connectors.Position, err error) {
	c.spy.question(func() { end, err = c.database.Capture(ctx, consumer, tables) })
	return end, err
}

func (c spiedConn) Comparison(ctx context.Context, left, right connectors.Operand) (connectors.Comparison, error) {
	if c.spy.compare != nil {
		return c.spy.compare(), nil
	}
	return c.database.Comparison(ctx, left, right)
}

func (c spiedConn) OpenLog(ctx context.Context, request connectors.LogRequest) (connectors.Log, error) {
	c.spy.locked(func() { c.spy.resumed = request.From })
	log, err := c.database.OpenLog(ctx, request)
	spied := &spiedLog{Log: log, spy: c.spy}
	c.spy.locked(func() { spied.transactionSize, spied.rereads = c.spy.transactionSize, c.spy.rereads })
	return spied, err
}

type spiedLog struct {
	connectors.Log
	spy *spy
	// changes counts those that have been read, where transactionSize is set.
	transactionSize, changes int
	rereads                  bool
}

// readTransaction gives one change. Each row is read as it is now.
func (l *spiedLog) readTransaction(ctx context.Context) (connectors.LogBatch, error) {
	batch, err := l.Log.Read(ctx, 1)
	if err != nil || len(batch.Changes) == 0 {
		return batch, err
	}
	batch.Transaction = strconv.Itoa(l.changes / l.transactionSize)
	l.changes++
	batch.Partial = batch.Partial && l.changes%l.transactionSize != 0
	if l.rereads {
		batch.Changes[0].Reread = true
		batch.ReadAt, err = l.Head(ctx)
	}
	return batch, err
}

func (l *spiedLog) Read(ctx context.Context, maxChanges int) (batch connectors.LogBatch, err error) {
	if l.transactionSize > 0 {
		batch, err = l.readTransaction(ctx)
	} else {
		batch, err = l.Log.Read(ctx, maxChanges)
	}
	l.spy.locked(func() {
		if err == nil && l.spy.afterRead != nil {
			l.spy.afterRead(&batch)
		}
	})
	return batch, err
}

func (l *spiedLog) Ack(ctx context.Context, position connectors.Position) error {
	l.spy.locked(func() { l.spy.acked = position })
	return l.Log.Ack(ctx, position)
}

func (c spiedConn) OpenTarget(ctx context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	target, err := c.database.OpenTarget(ctx, spec)
	if err != nil {
		return nil, err
	}
	return spiedTarget{target.(sqlTable), c.spy}, nil
}

// sqlTable is all that a table of SQLite can do.
type sqlTable interface {
	connectors.TabularTarget
	connectors.WideningTarget
	connectors.KeyLister
	connectors.Memoizer
	connectors.ConstrainedTarget
}

type spiedTarget struct {
	sqlTable
	spy *spy
}

func (t spiedTarget) Widen(ctx context.Context, wider connectors.Column) error {
	widen := func() error { return t.sqlTable.Widen(ctx, wider) }
	var hook func(widen func() error) error
	t.spy.locked(func() { hook, t.spy.aroundWiden = t.spy.aroundWiden, nil })
	if hook != nil {
		return hook(widen)
	}
	return widen()
}

func (t spiedTarget) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	rejections, err := t.sqlTable.Write(ctx, writes)
	if err != nil {
		return nil, err
	}
	return rejections, t.spy.wrote(writes)
}

func (s *spy) wrote(writes []connectors.Write) error {
	s.mu.Lock()
	s.writes = append(s.writes, slices.Clone(writes))
	hook := s.afterWrite
	s.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(writes)
}
