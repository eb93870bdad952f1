package ingest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// defaultLogBatch is the most changes in a batch. Batches are smaller unless the log is backed up.
const defaultLogBatch = 10_000

// Logs is a session's data sources, and the logs of those that it follows. The calls
// come in this order: Connect, Capture, Open once those have committed, the rest, and Close.
type Logs struct {
	config  *Config
	sources []*source
	// keepsDeleted means that some target keeps deleted rows, and so needs the last version of each.
	keepsDeleted bool
}

// NewLogs connects to nothing yet.
func NewLogs(config *Config) *Logs { return &Logs{config: config} }

// Connect makes sure that each data source leads to the database that the flow has read so far.
func (l *Logs) Connect(ctx context.Context, txn *state.Txn) error {
	for _, name := range l.config.Flow.Reads() {
		s, err := connectSource(ctx, txn, l.config, name)
		if err != nil {
			return err
		}
		l.sources = append(l.sources, s)
	}
	return nil
}

func (l *Logs) source(name string) *source {
	return l.sources[slices.IndexFunc(l.sources, func(s *source) bool { return s.name == name })]
}

// Capture fixes the positions that a plan's new tables are followed from. isFirst means that no session has committed yet.
func (l *Logs) Capture(ctx context.Context, txn *state.Txn, built *plan.Plan, catalog *Catalog, isFirst bool) error {
	l.keepsDeleted = slices.ContainsFunc(built.Targets, func(t *plan.Target) bool { return t.Write.OnDelete != graph.OnDeleteRemove })
	for _, s := range l.sources {
		if err := s.follow(ctx, txn, built, catalog, isFirst); err != nil {
			return err
		}
	}
	for _, s := range l.sources {
		if err := s.openCascades(ctx, txn); err != nil {
			return s.fault(err)
		}
	}
	return nil
}

// Abandon is for a start that fails before its positions are stored. No flow would
// read what the sources then keep, such as a slot's growing log.
func (l *Logs) Abandon(ctx context.Context) {
	for _, s := range l.sources {
		if s.firstCapture != nil {
			s.release(context.WithoutCancel(ctx), s.firstCapture)
		}
	}
}

// feed has an input given its table's changes, if it reads them from a log.
func (l *Logs) feed(in *Input) {
	s := l.source(in.Name.DataSource)
	if limit := in.Read.Tuning.LogBatch; limit > 0 {
		s.batchLimit = min(limit, cmp.Or(s.batchLimit, limit))
	}
	if in.Mode == plan.ByLog {
		s.inputs, in.cascades = append(s.inputs, in), s.cascades
	}
}

// Open starts to read each log ahead, until ctx ends.
func (l *Logs) Open(ctx context.Context) error {
	for _, s := range l.sources {
		s.releaseUnread(ctx, l.sources)
		if err := s.openLog(ctx); err != nil {
			return err
		}
	}
	for _, s := range l.sources {
		if err := l.resumeCascades(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (s *source) openLog(ctx context.Context) error {
	if s.Position == nil {
		return nil
	}
	conn, err := s.config.Conns.LogSource(ctx, s.name)
	if err != nil {
		return err
	}
	request := s.request()
	if s.cascades != nil {
		request = s.cascades.Request(request)
	}
	log, err := conn.OpenLog(ctx, request)
	if err != nil {
		s.releaseIfLost(ctx, conn, err)
		return s.fault(err)
	}
	s.reader = startLogReader(ctx, log, cmp.Or(s.batchLimit, defaultLogBatch), s.config.Wake.Notify)
	return nil
}

// Close is called once the context of Open has ended.
func (l *Logs) Close() error {
	var errs []error
	for _, s := range l.sources {
		if s.reader != nil {
			errs = append(errs, s.reader.close())
		}
	}
	return errors.Join(errs...)
}

// IsBackedUp tells a log with much waiting from a trickle, which must not take the turns of a load.
func (l *Logs) IsBackedUp() bool {
	return slices.ContainsFunc(l.sources, func(s *source) bool { return s.reader != nil && s.reader.isBackedUp() })
}

// Apply submits what each log has pending, and reports whether any had something.
//
// A trickle is left to gather until the last changes are written. A batch cut
// from it any sooner would only queue, and make what follows wait for one more write.
// Beside a log that is backed up it does not wait, as some write is then always under way.
func (l *Logs) Apply(ctx context.Context) (applied bool, err error) {
	if l.config.Pipeline.IsWritingChanges() && !l.IsBackedUp() {
		return false, nil
	}
	for _, s := range l.sources {
		if s.reader == nil {
			continue
		}
		batch, err := s.reader.take()
		if err != nil {
			return false, s.fault(err)
		}
		if batch.Position == nil {
			continue
		}
		if err := s.apply(ctx, batch, l.keepsDeleted); err != nil {
			return false, err
		}
		applied = true
		l.config.Wake.Notify() // an error may be waiting behind this batch
	}
	return applied, nil
}

// CatchUp applies each log up to its present end.
func (l *Logs) CatchUp(ctx context.Context) error {
	for _, s := range l.sources {
		if err := l.catchUp(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (l *Logs) catchUp(ctx context.Context, s *source) error {
	if s.reader == nil {
		return nil
	}
	defer l.config.Wake.Notify() // this takes signals that were meant for the session's loop
	asking, call := l.config.Watchdog.Begin(ctx, "find the end of the log of "+s.name, true)
	head, err := s.reader.log.Head(asking)
	call.End()
	for err == nil && !s.reader.log.Covers(s.Position, head) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.config.Wake:
		}
		if _, err := l.Apply(ctx); err != nil {
			return err
		}
	}
	return s.fault(err)
}

// Acknowledge commits the positions that have moved, and then tells their sources.
func (l *Logs) Acknowledge(ctx context.Context) error {
	for _, s := range l.sources {
		if !s.unacknowledged {
			continue
		}
		b, position := l.config.Pipeline.Begin(), s.Position
		s.save(b.Txn)
		s.unacknowledged = false
		b.AfterCommit = func(ctx context.Context) error {
			if may, err := l.config.MayAcknowledge(ctx); !may {
				return err
			}
			return s.fault(s.reader.log.Ack(ctx, position))
		}
		if err := l.config.Pipeline.Submit(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

// apply submits one batch of a log. DDL at its end is returned as a [SchemaChange].
func (s *source) apply(ctx context.Context, log connectors.LogBatch, keepsDeleted bool) error {
	s.Position, s.unacknowledged = log.Position, true
	if len(log.Changes) == 0 && len(log.Edits) == 0 && len(log.Altered) == 0 {
		return nil
	}
	if s.cascades != nil {
		s.cascades.Take(log)
		log.Changes = s.admit(log.Changes)
	}
	pipeline := s.config.Pipeline
	s.config.Meter.Applying(log.Committed)
	defer s.config.Meter.Applying(time.Time{})
	changes, erased, ahead := compact(log.Changes)
	if len(erased) > 0 && keepsDeleted {
		ahead = append(ahead, erased)
	}
	for _, some := range ahead {
		if err := pipeline.Submit(ctx, s.put(pipeline.Begin(), some)); err != nil {
			return err
		}
	}
	b := s.put(pipeline.Begin(), changes)
	b.Committed = log.Committed
	if len(log.Altered) > 0 {
		// The position passes DDL only together with its effects. The changes before it arrive either way.
		return cmp.Or[error](pipeline.Submit(ctx, b), &SchemaChange{DataSource: s.name, Tables: log.Altered})
	}
	if s.cascades != nil {
		if err := s.cascades.Absorb(ctx, b.Txn); err != nil {
			return s.fault(err)
		}
	}
	s.save(b.Txn)
	b.Logged, b.Checkpoint = true, true
	if err := pipeline.Submit(ctx, b); err != nil {
		return err
	}
	return s.followCascades(ctx)
}

// byTable has changes under the names of their tables, with each key at most once.
type byTable map[string][]dataflow.Change

// put gives each input its table's changes, for the batch that it returns.
func (s *source) put(b *dataflow.Batch, changes byTable) *dataflow.Batch {
	for _, in := range s.inputs {
		own := slices.Clone(changes[in.Name.Table])
		in.adapt(own)
		in.put(b.Txn, own)
	}
	return b
}

// compact keeps each key's last change. An insert and then a delete leave a
// delete, as an earlier try may have written the row. erased has the last version
// of the rows that such deletes hid.
//
// respelled has the deletes of keys that came back in another spelling, such as
// 1.0 and 1.00, which a target may take for two.
func compact(changes []connectors.Change) (last, erased byTable, respelled []byTable) {
	type rowID struct{ table, id string }
	last, erased = byTable{}, byTable{}
	index := make(map[rowID]int, len(changes))
	hidden, spellings := map[rowID]dataflow.Change{}, map[rowID]int{}
	for _, change := range changes {
		next := ChangeOf(change)
		id := rowID{change.Table, next.ID}
		i, seen := index[id]
		if !seen {
			index[id], last[id.table] = len(last[id.table]), append(last[id.table], next)
			continue
		}
		earlier := &last[id.table][i]
		if earlier.IsDelete() && !dataflow.IsSameKey(earlier.Key, next.Key) {
			n := spellings[id]
			spellings[id]++
			if n == len(respelled) {
				respelled = append(respelled, byTable{})
			}
			respelled[n][id.table] = append(respelled[n][id.table], *earlier)
		}
		if !next.IsDelete() {
			delete(hidden, id)
		} else if !earlier.IsDelete() {
			hidden[id] = *earlier
		}
		merge(earlier, &next)
	}
	for id, change := range hidden {
		erased[id.table] = append(erased[id.table], change)
	}
	return last, erased, respelled
}

// merge makes first the one change that has the effect of both.
func merge(first, next *dataflow.Change) {
	next.New = first.New
	if next.Event.Op == connectors.OpUpdate && !first.IsDelete() {
		next.Event = first.Event
	}
	if first.Changed == nil || next.Changed == nil {
		next.Changed = nil
	} else {
		next.Changed = slices.Compact(slices.Sorted(slices.Values(slices.Concat(first.Changed, next.Changed))))
	}
	*first = *next
}

// maxPendingBytes holds several of a log's batches, as more changes compact better.
const maxPendingBytes = 8 << 20

// logReader reads a log ahead into one pending batch. That batch grows for as
// long as the session is busy, so batches are large only under load.
type logReader struct {
	log   connectors.Log
	limit int
	// taken wakes the reading goroutine, and stopped is closed when it has ended.
	taken   await.Signal
	stopped chan struct{}

	mu      sync.Mutex
	pending connectors.LogBatch
	bytes   int
	err     error
}

// startLogReader reads until ctx ends, and calls notify whenever there is news.
func startLogReader(ctx context.Context, log connectors.Log, limit int, notify func()) *logReader {
	r := &logReader{log: log, limit: limit, taken: await.NewSignal(), stopped: make(chan struct{})}
	go func() {
		defer close(r.stopped)
		for room := r.awaitRoom(ctx); room > 0; room = r.awaitRoom(ctx) {
			batch, err := log.Read(ctx, room)
			r.add(batch, err)
			notify()
			// After DDL, the session plans again and opens a new log.
			if err != nil || len(batch.Altered) > 0 {
				return
			}
		}
	}()
	return r
}

// awaitRoom says how many changes the pending batch can take, or zero once ctx has ended.
func (r *logReader) awaitRoom(ctx context.Context) int {
	for {
		r.mu.Lock()
		room, full := r.limit-len(r.pending.Changes), r.bytes >= maxPendingBytes
		r.mu.Unlock()
		if room > 0 && !full {
			return room
		}
		select {
		case <-r.taken:
		case <-ctx.Done():
			return 0
		}
	}
}

func (r *logReader) add(batch connectors.LogBatch, err error) {
	bytes := 0
	for i := range batch.Changes {
		bytes += batch.Changes[i].Row.Size() + batch.Changes[i].Before.Size()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = err
	if err != nil {
		return
	}
	batch.Edits = append(r.pending.Edits, batch.Edits...)
	// The oldest change is the one that has waited longest.
	if len(r.pending.Changes) > 0 {
		batch.Changes, batch.Committed = append(r.pending.Changes, batch.Changes...), r.pending.Committed
	}
	r.pending, r.bytes = batch, r.bytes+bytes
}

// take gives the pending batch, whose position is nil if there is none. An
// error comes only after all that was read before it.
func (r *logReader) take() (connectors.LogBatch, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	batch := r.pending
	if batch.Position == nil {
		return batch, r.err
	}
	r.pending, r.bytes = connectors.LogBatch{}, 0
	r.taken.Notify()
	return batch, nil
}

func (r *logReader) isBackedUp() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.pending.Changes) > r.limit/10 || r.bytes > maxPendingBytes/10
}

// close is called once the reader's context has ended.
func (r *logReader) close() error {
	<-r.stopped
	return r.log.Close()
}
