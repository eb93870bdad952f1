package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/node"
	"tap/runtime/node/lookup"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// The most that a summary takes in before it moves its state to disk.
const (
	spillRows  = 20_000
	spillBytes = 16 << 20
)

var errShareOfTime = errors.New("the summary's share of the time is over")

// summary is the feed that a group_by, an aggregate or a top makes of all its inputs' rows.
type summary struct {
	*run
	stage  plan.Stage
	inputs []*route
	// whole is nil until the inputs have been read. isSampled means that a bound cut one of them short.
	whole     *fold
	isSampled bool
	// leads has the trace so far of each picked key, and ended that of a row which got no further.
	leads map[string]Trace
	ended *Trace
}

// fold is a summary's operator, in a dataflow of its own.
type fold struct {
	dataflow.Strict
	flow     *dataflow.Flow
	operator dataflow.Operator
	sources  []*dataflow.Source
	results  collector
	reject   func(*dataflow.Change)
	txn      *state.Txn
	// chain is nil for a fold in memory. rows and bytes measure what txn has taken.
	chain       *state.Chain
	rows, bytes int
}

func (s *summary) newFold(txn *state.Txn, reject func(*dataflow.Change)) *fold {
	s.folds++
	f := &fold{txn: txn, reject: reject, operator: s.stage.New(s.env, fmt.Sprint("summary ", s.folds))}
	f.flow = dataflow.New(f)
	var inputs []*dataflow.Node
	for _, input := range s.inputs {
		source := f.flow.AddSource(input.source.Relation, nil)
		f.sources, inputs = append(f.sources, source), append(inputs, &source.Node)
	}
	f.flow.Add(dataflow.Spec{Operator: &f.results}, f.flow.Add(dataflow.Spec{Operator: f.operator, Relation: s.stage.Relation}, inputs...))
	return f
}

// newStoredFold makes one that may outgrow memory. Its chain must be closed.
func (s *summary) newStoredFold() (*fold, error) {
	store, err := s.openStore()
	if err != nil {
		return nil, fmt.Errorf("make a temporary store: %w", err)
	}
	chain := store.Chain()
	f := s.newFold(chain.Begin(), s.rejectChange)
	f.chain = chain
	return f, nil
}

func (r *run) openStore() (*state.Store, error) {
	if r.store != nil {
		return r.store, nil
	}
	dir, err := os.MkdirTemp("", "tap-preview-")
	if err != nil {
		return nil, err
	}
	r.atEnd(func() { _ = os.RemoveAll(dir) })
	if r.store, err = state.Open(dir); err == nil {
		r.atEnd(func() { _ = r.store.Close() }) // nothing in it is kept
	}
	return r.store, err
}

// Rejected implements [dataflow.Observer].
func (f *fold) Rejected(_ *state.Txn, change *dataflow.Change) error {
	f.reject(change)
	return nil
}

func (f *fold) put(ctx context.Context, input int, changes []dataflow.Change) error {
	f.rows, f.bytes = f.rows+len(changes), f.bytes+sizeOf(changes)
	f.sources[input].Put(changes)
	if err := f.flow.Run(ctx, f.txn); err != nil || f.chain == nil || f.rows < spillRows && f.bytes < spillBytes {
		return err
	}
	full := f.txn
	f.txn, f.rows, f.bytes = f.chain.Begin(), 0, 0
	if err := full.Prepare(); err != nil {
		return err
	}
	return full.Commit()
}

// drain ends the load, and gives the result.
func (f *fold) drain(ctx context.Context, emit emitter) error {
	for _, source := range f.sources {
		source.SetLoaded(true)
	}
	for f.flow.HasBacklog() {
		if _, err := f.flow.Drain(ctx, f.txn); err != nil {
			return err
		}
		if err := cmp.Or(ctx.Err(), emit(f.results.take())); err != nil {
			return err
		}
	}
	return f.txn.Seal()
}

func (*summary) mayRepeat() bool { return false }

func (s *summary) scan(ctx context.Context, emit emitter) error {
	if err := s.load(ctx); err != nil {
		return err
	}
	return s.whole.drain(ctx, emit)
}

// search sums up just the rows that it finds, which its caller knows to be whole groups.
func (s *summary) search(ctx context.Context, searches []lookup.Search, emit emitter) error {
	f := s.newFold(state.Scratch(), s.rejectChange)
	input := s.inputs[0]
	err := input.pour(ctx, searching(input.feed, searches), func(changes []dataflow.Change) error { return f.put(ctx, 0, changes) })
	if err := s.settleFor(input, err); err != nil {
		return err
	}
	return f.drain(ctx, emit)
}

// load reads the inputs, once.
func (s *summary) load(ctx context.Context) (err error) {
	if s.whole != nil {
		return nil
	}
	if s.whole, err = s.newStoredFold(); err != nil {
		return err
	}
	s.atEnd(s.whole.chain.Close)
	for i, input := range s.inputs {
		if err := s.settleFor(input, s.loadInput(ctx, i)); err != nil {
			return err
		}
	}
	return nil
}

// loadInput leaves some of the time for the other inputs, and for the steps that follow.
func (s *summary) loadInput(ctx context.Context, i int) error {
	deadline, _ := ctx.Deadline()
	reading, cancel := context.WithTimeoutCause(ctx, time.Until(deadline)*3/4/time.Duration(len(s.inputs)-i), errShareOfTime)
	defer cancel()
	input := s.inputs[i]
	put := func(changes []dataflow.Change) error { return s.whole.put(ctx, i, changes) }
	var err error
	if s.follows() && !input.isChild {
		// The rows to follow count even if they lie past the bounds.
		input.onward = put
		err = input.gather(reading)
	}
	if err == nil {
		err = input.pour(reading, input.feed.scan, put)
	}
	if err != nil && ctx.Err() == nil && reading.Err() != nil {
		return errShareOfTime
	}
	return err
}

// settleFor says so if the error that ended an input's read is a bound, and otherwise gives it back.
func (s *summary) settleFor(input *route, err error) error {
	rows := input.sourceRows()
	var remedy string
	switch {
	case s.result.Error != "":
		return errEnough
	case errors.Is(err, errBound):
		rows, remedy = s.Scan, "--scan ROWS reads more"
	case errors.Is(err, errFull):
		remedy = errFull.Error()
	case errors.Is(err, errShareOfTime):
		remedy = "-t SECONDS allows longer"
	default:
		return input.labelled(err)
	}
	s.isSampled = true
	s.fallShort("%s covers only a sample, %d rows of %s, so the flow's results may differ; %s", s.stage.Method, rows, input.root.Name, remedy)
	return nil
}

// pick gives the results that the inputs' picked rows count toward.
func (s *summary) pick(ctx context.Context, emit emitter) error {
	var results []dataflow.Change
	err := s.load(ctx)
	for i, input := range s.inputs {
		for _, source := range input.reached {
			if err == nil {
				results, err = s.appendResults(ctx, results, i, source)
			}
		}
	}
	for _, input := range s.inputs {
		if s.Steps && s.ended == nil {
			s.ended = input.trace()
		}
	}
	if err != nil {
		return err
	}
	return emit(results)
}

func (s *summary) appendResults(ctx context.Context, results []dataflow.Change, input int, source *sampled) ([]dataflow.Change, error) {
	change := source.Change
	change.Rows = source.handed
	if s.Steps && s.flow.Steps[s.stage.Steps[0]].Top == nil {
		change.Rows = change.Rows[:1]
	}
	keys, err := s.keysOf(ctx, input, change)
	for _, result := range s.whole.operator.(dataflow.Rereader).Reread(s.whole.txn, keys) {
		if _, isPicked := s.leads[result.ID]; isPicked {
			continue
		}
		var lead Trace
		if s.Steps {
			lead = s.inputs[input].traceOf(source, s.moments(source.handed, result)...)
			result.Rows = result.Rows[:min(1, len(result.Rows))]
		}
		if result.Err != nil {
			result.From = s.stage.Relation
			s.rejectChange(&result)
		}
		if result.Err != nil || result.IsDelete() {
			s.ended = cmp.Or(s.ended, &lead)
			continue
		}
		result.Event.Op, result.Snapshot = connectors.OpRead, true
		s.leads[result.ID], results = lead, append(results, result)
	}
	return results, err
}

// keysOf finds the keys that a change counts toward, by summing it up alone.
func (s *summary) keysOf(ctx context.Context, input int, change dataflow.Change) (keys []dataflow.Change, err error) {
	alone := s.newFold(state.Scratch(), func(rejected *dataflow.Change) {
		if rejected.From == s.stage.Relation {
			keys = append(keys, dataflow.Delete(rejected.Key))
		}
	})
	if err := alone.put(ctx, input, []dataflow.Change{change}); err != nil {
		return nil, err
	}
	err = alone.drain(ctx, func(results []dataflow.Change) error {
		for _, result := range results {
			keys = append(keys, dataflow.Delete(result.Key))
		}
		return nil
	})
	return keys, err
}

// moments gives one for each of the stage's steps, in which some rows become a result.
func (s *summary) moments(rows []node.Row, result dataflow.Change) (moments []moment) {
	for _, step := range s.stage.Steps {
		m := moment{stage: &stage{step: step, hide: s.stage.Hide}, rows: result.Rows, parents: make([]int, len(result.Rows))}
		switch spec := s.flow.Steps[step]; {
		case spec.GroupBy != nil:
			m.rows, m.parents = []node.Row{{Record: connectors.Record{Names: s.stage.Relation.Key, Values: result.Key}}}, []int{0}
		case result.Err != nil:
			m = moment{stage: m.stage, fault: errors.Unwrap(result.Err)}
		case spec.Top != nil:
			for i, kept := range result.Rows {
				m.parents[i] = max(0, slices.IndexFunc(rows, func(row node.Row) bool { return row.Record.Equal(kept.Record) }))
			}
		}
		moments = append(moments, m)
	}
	return moments
}
