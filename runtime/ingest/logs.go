package ingest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// defaultLogBatch is the most changes in a batch. Batches are smaller unless the log is backed up.
const defaultLogBatch = 10_000

// Logs is a session's data sources, and the logs of those that it follows. The calls
// come in this order: Connect, Capture, Open once those have committed, the rest, and Close.
// After Close they may begin again from Capture, with more tables.
type Logs struct {
	config  *Config
	sources []*source
	// unread has the data sources that the flow followed until it was changed.
	unread map[string]sourceProgress
}

// NewLogs connects to nothing yet.
func NewLogs(config *Config) *Logs { return &Logs{config: config, unread: map[string]sourceProgress{}} }

// Connect makes sure that each data source leads to the database that the flow has read so far.
func (l *Logs) Connect(ctx context.Context, txn *state.Txn) error {
	for _, name := range l.config.Flow.Reads() {
		s, err := connectSource(ctx, txn, l.config, name)
		if err != nil {
			return err
		}
		l.sources = append(l.sources, s)
	}
	for name := range txn.Scan(sourcesSpace, "", "") {
		if !slices.Contains(l.config.Flow.Reads(), name) {
			l.unread[name], _ = state.Load[sourceProgress](txn, sourcesSpace, name)
			txn.Delete(sourcesSpace, "", name)
		}
	}
	return nil
}

// abandoned names those of the unread data sources whose capture no other one shares.
func (l *Logs) abandoned() (names []string) {
	for name, old := range l.unread {
		isShared := slices.ContainsFunc(l.sources, func(s *source) bool {
			return s.Identity == old.Identity && (old.Hold == nil || s.Hold == nil || s.Hold.Name == old.Hold.Name)
		})
		if old.Position != nil && !isShared {
			names = append(names, name)
		}
	}
	return names
}

func (l *Logs) source(name string) *source {
	return l.sources[slices.IndexFunc(l.sources, func(s *source) bool { return s.name == name })]
}

// Capture fixes the positions that a plan's new tables are followed from. isFirst means that no session has committed yet.
func (l *Logs) Capture(ctx context.Context, txn *state.Txn, built *plan.Plan, catalog *Catalog, isFirst bool) error {
	for _, s := range l.sources {
		s.keepsDeleted = slices.ContainsFunc(built.Targets, func(t *plan.Target) bool { return t.Write.OnDelete != graph.OnDeleteRemove })
		s.keepsVersions = built.HasJournal()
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

// FallBehind says that the targets may be ahead of the positions by any amount.
func (l *Logs) FallBehind(txn *state.Txn) {
	for _, s := range l.sources {
		s.Ahead = s.Position != nil
		s.save(txn)
	}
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
		s.inputs, in.log = append(s.inputs, in), s
	}
}

// Open starts to read each log ahead, until ctx ends.
func (l *Logs) Open(ctx context.Context) error {
	ReleaseSources(ctx, l.config.Flow, l.abandoned(), l.config.Connect, l.config.Log)
	clear(l.unread)
	for _, s := range l.sources {
		s.firstCapture = nil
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
	// A transaction that the last session was inside is finished before another begins.
	if i := slices.IndexFunc(l.sources, (*source).isInTransaction); i > 0 {
		l.sources[0], l.sources[i] = l.sources[i], l.sources[0]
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
	request.EveryVersion = s.keepsVersions || s.config.Isolation.DataSource == s.name
	if s.cascades != nil {
		request = s.cascades.Request(request)
	}
	request.Succeeds, s.closed = s.closed, nil
	log, err := conn.OpenLog(ctx, request)
	if err != nil {
		s.releaseIfLost(ctx, conn, err)
		return s.fault(err)
	}
	s.reader = startLogReader(ctx, log, cmp.Or(s.batchLimit, defaultLogBatch), s.config.Wake.Notify)
	return s.resumeHorizon(ctx)
}

// Close drops what has been read ahead. Every batch so far must have committed.
func (l *Logs) Close() error {
	var errs []error
	for _, s := range l.sources {
		if s.reader != nil {
			errs = append(errs, s.reader.close())
			s.closed, s.reader = s.reader.log, nil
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
		some, err := s.applyPending(ctx)
		if err != nil {
			return false, err
		}
		applied = applied || some
	}
	return applied, nil
}

// applyPending goes on to the end of any transaction that it has begun, so that no other read falls inside one.
func (s *source) applyPending(ctx context.Context) (applied bool, err error) {
	for {
		batches, err := s.reader.take(s.transactionsAtOnce())
		if err != nil {
			return false, s.fault(err)
		}
		if len(batches) > 0 {
			if err := s.apply(ctx, batches); err != nil {
				return false, err
			}
			applied = true
			s.config.Wake.Notify() // an error may be waiting behind these batches
		}
		if !s.InTransaction {
			return applied, nil
		}
		if len(batches) == 0 {
			if err := s.reader.await(ctx); err != nil {
				return false, err
			}
		}
	}
}

// transactionsAtOnce is zero for no limit. There is none once a rejected row has been found, and waits to be mended.
func (s *source) transactionsAtOnce() int {
	if s.config.Isolation.DataSource != s.name || s.config.DeadLetters.IsRetryDue() {
		return 0
	}
	return s.config.Isolation.Transactions
}

// IsTorn reports whether what has been taken from some log is no state that its source had, or is behind the targets.
func (l *Logs) IsTorn() bool { return slices.ContainsFunc(l.sources, (*source).isTorn) }

// IsInTransaction reports whether it ends inside one.
func (l *Logs) IsInTransaction() bool {
	return slices.ContainsFunc(l.sources, (*source).isInTransaction)
}

// IsPastIsolation reports whether there is an [Isolation], and its log has left it behind.
func (l *Logs) IsPastIsolation() bool {
	isolation := l.config.Isolation
	return slices.ContainsFunc(l.sources, func(s *source) bool {
		return s.name == isolation.DataSource && (s.reader == nil || s.reader.log.Covers(s.Position, isolation.Until))
	})
}

// CatchUp applies each log up to its present end, and on until none is torn.
func (l *Logs) CatchUp(ctx context.Context) error {
	for _, s := range l.sources {
		if err := s.catchUp(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *source) catchUp(ctx context.Context) error {
	if s.reader == nil {
		return nil
	}
	head, err := s.head(ctx)
	for err == nil && (!s.reader.log.Covers(s.Position, head) || s.isTorn()) {
		var applied bool
		if applied, err = s.applyPending(ctx); !applied && err == nil {
			err = s.reader.await(ctx)
		}
	}
	return err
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
