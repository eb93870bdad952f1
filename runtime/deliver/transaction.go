package deliver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/watchdog"
)

// RefusedError says that a batch has a write that a target refuses, and was not committed.
// The next session must hold it in an outbox, where the write can be mended or set aside.
type RefusedError struct {
	// Span is that of the batch.
	Span dataflow.Span
	// Unwritten means that no target that takes transactions has any of it.
	Unwritten bool
	// Conflict, unless empty, is a data source in which other rows were in the way. A
	// load that is under way must be held until it is whole; see [Feed.HoldsLoad].
	Conflict string
	Cause    error
}

func (e *RefusedError) Error() string { return e.Cause.Error() }

// transaction is a batch's writes to one commit group.
//
// Two may be under way at once, if their tables are not interlocked. The later one
// writes the keys that it alone has, waits for the earlier one to commit, and writes the rest.
type transaction struct {
	group *commitGroup
	sets  []*writeSet
}

func (x *transaction) send(ctx context.Context, d *delivery) error {
	t := x.sets[0].target
	ctx, call := t.config.Watchdog.Begin(ctx, "write "+x.name(), true)
	defer call.End()
	watches := make([]batchWatch, len(x.sets))
	for i, set := range x.sets {
		set.rejections = make([]error, len(set.writes))
		var err error
		if watches[i], err = set.target.footprint.Probe.Before(ctx, set.target.handle, set.writes); err != nil {
			return set.target.fault(err)
		}
	}
	tables := x.tables(ctx, call, d)
	refusals, err := x.group.sink.Transact(ctx, tables, 1)
	if err != nil {
		return fmt.Errorf("write to %s: %w", x.name(), err)
	}
	if len(refusals) > 0 {
		refused := x.group.refused(d, refusals[0].Cause)
		refused.Unwritten = len(d.transactions) == 1
		return refused
	}
	for i, set := range x.sets {
		if err := watches[i].After(ctx, set.writes, set.rejections); err != nil {
			return set.target.fault(err)
		}
	}
	return nil
}

func (x *transaction) name() string {
	if len(x.sets) == 1 {
		return x.sets[0].target.Name.String()
	}
	return x.group.dataSource
}

func (g *commitGroup) refused(d *delivery, cause error) *RefusedError {
	refused := &RefusedError{Span: d.Span, Cause: cause}
	if d.loading && errors.Is(cause, connectors.ErrConflict) {
		refused.Conflict = g.dataSource
	}
	return refused
}

func (x *transaction) tables(ctx context.Context, call *watchdog.Call, d *delivery) []connectors.TableWrites {
	previous := d.previous
	var first, last []connectors.TableWrites
	for _, t := range x.group.listed(func(t *Target) bool { return d.writesTo[t] != nil }) {
		free, shared := d.writesTo[t], []connectors.Write(nil)
		if previous != nil {
			free, shared = splitShared(free, previous.writesTo[t])
		}
		first = append(first, t.tableWrites(ctx, call, free))
		if shared != nil {
			last = append(last, t.tableWrites(ctx, call, shared))
		}
	}
	if previous == nil {
		return first
	}
	turn := connectors.TableWrites{Target: x.sets[0].target.handle, Upserts: func(yield func([]connectors.Write, error) bool) {
		defer call.Pause()()
		<-previous.sent
		if previous.err != nil {
			yield(nil, previous.err)
		}
	}}
	return slices.Concat(first, []connectors.TableWrites{turn}, last)
}

// splitShared splits off the writes to keys that another delivery writes too.
func splitShared(writes, theirs []connectors.Write) (free, shared []connectors.Write) {
	if theirs == nil {
		return writes, nil
	}
	ids := make(map[string]bool, len(theirs))
	for i := range theirs {
		ids[theirs[i].Key.ID()] = true
	}
	free = make([]connectors.Write, 0, len(writes))
	for _, write := range writes {
		if ids[write.Key.ID()] {
			shared = append(shared, write)
		} else {
			free = append(free, write)
		}
	}
	return free, shared
}

func (t *Target) tableWrites(ctx context.Context, call *watchdog.Call, writes []connectors.Write) connectors.TableWrites {
	batchesOf := func(deleting bool) connectors.Batches {
		var some []connectors.Write
		for i := range writes {
			if writes[i].Delete == deleting {
				some = append(slices.Grow(some, len(writes)-i), writes[i])
			}
		}
		if some == nil {
			return nil
		}
		return t.paced(ctx, call, func(visit func([]connectors.Write) error) error {
			size := len(some)
			if t.Write.Tuning.Batch > 0 {
				size = t.Write.Tuning.Batch
			}
			for batch := range slices.Chunk(some, size) {
				if err := visit(batch); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return connectors.TableWrites{Target: t.handle, Upserts: batchesOf(false), Deletes: batchesOf(true)}
}

// errEnough ends a visit that its reader has broken off.
var errEnough = errors.New("enough")

// paced gives the batches that each visits, no sooner than set_write_wait allows. Each one is progress of the call.
func (t *Target) paced(ctx context.Context, call *watchdog.Call, each func(visit func([]connectors.Write) error) error) connectors.Batches {
	return func(yield func([]connectors.Write, error) bool) {
		err := each(func(writes []connectors.Write) error {
			resume := call.Pause()
			err := t.pace.Wait(ctx)
			resume()
			if err == nil && !yield(writes, nil) {
				return errEnough
			}
			return err
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(nil, err)
		}
	}
}
