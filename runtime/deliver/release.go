package deliver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/deadletter"
	"tap/runtime/state"
)

const (
	// minRefusals is how many refused writes a release looks for, in a flow that may set aside fewer.
	minRefusals = 100
	// maxListedIDs is the most entries of a tray that are deleted one by one. Many deletes of ranges slow the store.
	maxListedIDs = 20_000
)

// Urgency says which outboxes are released, of those that may be.
type Urgency int

// The urgencies, each of which includes the one before.
const (
	// Routine leaves a journal to gather for as long as its last release took.
	Routine Urgency = iota
	Awaited
	// EndOfLoad also releases the loads that are held, which must have been swept.
	EndOfLoad
)

func (g *commitGroup) isDue(standing Standing, urgency Urgency) bool {
	if g.holdsLoad() {
		return urgency == EndOfLoad && (g.mayRelease(standing) || !g.holding)
	}
	return g.mayRelease(standing) && (urgency > Routine || !time.Now().Before(g.notBefore))
}

// IsHolding reports whether some writes are in an outbox.
func (ts *Targets) IsHolding() bool {
	return slices.ContainsFunc(ts.groups, func(g *commitGroup) bool { return g.holding })
}

func (ts *Targets) heldSince() (oldest time.Time) {
	for _, g := range ts.groups {
		if oldest.IsZero() || !g.heldSince.IsZero() && g.heldSince.Before(oldest) {
			oldest = g.heldSince
		}
	}
	return oldest
}

// HoldsLoad reports whether some tables wait for a release at [EndOfLoad].
func (ts *Targets) HoldsLoad() bool { return slices.ContainsFunc(ts.groups, (*commitGroup).holdsLoad) }

// IsReleaseDue reports whether Release has work.
func (ts *Targets) IsReleaseDue(standing Standing, urgency Urgency) bool {
	return slices.ContainsFunc(ts.groups, func(g *commitGroup) bool { return g.isDue(standing, urgency) })
}

// Released is the outcome of a release.
type Released struct {
	Rows int
	// Committed is when the source committed the oldest change, if that is known.
	Committed time.Time
	// Stop is why the flow must stop, once the transaction has committed.
	Stop error
}

// Release writes the outboxes of one commit group that is due, and empties them in txn.
// If the target refuses writes, their rows are set aside or noted for a retry. Every batch so far must have committed.
func (ts *Targets) Release(ctx context.Context, txn *state.Txn, standing Standing, urgency Urgency) (Released, error) {
	g := ts.groups[slices.IndexFunc(ts.groups, func(g *commitGroup) bool { return g.isDue(standing, urgency) })]
	r := &release{commitGroup: g, config: ts.config, txn: txn, loading: standing.Loading}
	started := time.Now()
	if err := r.run(ctx); err != nil {
		return Released{}, err
	}
	if g.journal {
		ts.clock.end(txn)
		took := time.Since(started)
		g.notBefore = time.Now().Add(took)
		time.AfterFunc(took, ts.config.Wake.Notify)
	}
	return r.Released, nil
}

// release is one try at writing a group's outboxes.
type release struct {
	*commitGroup
	Released
	config  *Config
	txn     *state.Txn
	loading bool
	// tables is what [commitGroup.listed] gives.
	tables []*Target
	// refused means that some write was.
	refused bool
}

func (r *release) run(ctx context.Context) error {
	r.tables = r.listed(func(t *Target) bool { return !t.outbox.isEmpty() })
	for _, t := range r.tables {
		if err := t.fitHeldWrites(ctx); err != nil {
			return t.fault(err)
		}
	}
	send := r.transact
	if r.sink == nil {
		send = r.sendPages
	}
	if written, err := send(ctx); !written || err != nil {
		return err
	}
	for _, t := range r.tables {
		if err := r.empty(t); err != nil {
			return t.fault(err)
		}
	}
	r.Committed = r.heldSince
	r.holding, r.heldSince = false, time.Time{}
	if !r.refused {
		clear(r.refusals)
	}
	if r.holdsLoad() {
		return r.endLoad()
	}
	return nil
}

// fitHeldWrites widens the columns once more. Each batch has done so for itself, but with the earlier ones unwritten.
func (t *Target) fitHeldWrites(ctx context.Context) error {
	if t.Sweep && t.Outbox.HoldsLoad && t.journal == nil {
		if err := t.outbox.dropUnmarked(); err != nil {
			return err
		}
	}
	for widened := t.Table.Open && connectors.IsTabular(t.sink); widened; {
		widened = false
		err := t.outbox.eachPage(upserts, func(page []heldWrite) error {
			some, err := t.outbox.setOf(page).widenColumns(ctx)
			widened = widened || some
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// order lists a target's trays as a table with no transactions is sent them. Deletes free unique values, but a mark must come last.
func (t *Target) order() []tray {
	if t.marksDeletes() {
		return []tray{upserts, deletes, swept}
	}
	return []tray{deletes, swept, upserts}
}

// sendPages writes a table that takes no transactions.
func (r *release) sendPages(ctx context.Context) (written bool, err error) {
	for _, t := range r.tables {
		for _, from := range t.order() {
			err := t.outbox.eachPage(from, func(page []heldWrite) error {
				set := t.outbox.setOf(page)
				set.describeEvents(r.heldSince)
				if err := set.send(ctx, false, false); err != nil {
					return err
				}
				for i, cause := range set.rejections {
					if cause != nil {
						r.refuse(t, page[i], cause)
					}
				}
				return nil
			})
			if err != nil {
				return false, t.fault(err)
			}
		}
		if t.appends != nil {
			if err := t.writer.flushSink(ctx, t.Name.DataSource, t.appends); err != nil {
				return false, err
			}
		}
	}
	return r.Stop == nil, nil
}

// transact streams the outboxes into one transaction. Its last statement or its commit may rightly take long.
func (r *release) transact(ctx context.Context) (written bool, err error) {
	if !r.holding {
		return true, nil
	}
	ctx, call := r.config.Watchdog.Begin(ctx, "write "+r.name(), true)
	defer call.End()
	tables, samples := make([]connectors.TableWrites, len(r.tables)), make([]sampledPage, len(r.tables))
	for i, t := range r.tables {
		batchesOf := func(from ...tray) connectors.Batches {
			if !slices.ContainsFunc(from, func(tray tray) bool { return t.outbox.used[tray] }) {
				return nil
			}
			return t.paced(ctx, call, func(visit func([]connectors.Write) error) error {
				return t.eachHeldPage(from, func(page []heldWrite) error {
					call.Extend(time.Duration(len(page)) * patiencePerRow)
					return visit(t.outbox.setOf(page).writes)
				})
			})
		}
		tables[i] = connectors.TableWrites{Target: t.handle, Upserts: batchesOf(upserts), Deletes: batchesOf(deletes, swept)}
		if samples[i], err = t.sampleHeld(ctx); err != nil {
			return false, t.fault(err)
		}
	}
	refusals, err := r.sink.Transact(ctx, tables, max(minRefusals, r.config.Flow.SkipErrors-r.config.DeadLetters.Count()+1))
	if err != nil {
		return false, fmt.Errorf("write to %s: %w", r.name(), err)
	}
	if len(refusals) > 0 {
		return false, r.refuseAll(refusals)
	}
	for i, sample := range samples {
		if err := sample.watch.After(ctx, sample.writes, make([]error, len(sample.writes))); err != nil {
			return false, r.tables[i].fault(err)
		}
	}
	return true, nil
}

// patiencePerRow is how much longer a transaction may seem to stall for each row that it has been sent.
const patiencePerRow = 200 * time.Microsecond

func (r *release) name() string {
	if len(r.tables) == 1 {
		return r.tables[0].Name.String()
	}
	return r.dataSource
}

func (t *Target) eachHeldPage(from []tray, visit func([]heldWrite) error) error {
	for _, tray := range from {
		if err := t.outbox.eachPage(tray, visit); err != nil {
			return err
		}
	}
	return nil
}

// sampledPage is the probe's part in a transaction: it samples the first page of upserts.
type sampledPage struct {
	writes []connectors.Write
	watch  batchWatch
}

func (t *Target) sampleHeld(ctx context.Context) (sample sampledPage, err error) {
	if t.footprint.Probe == nil {
		return sample, nil
	}
	err = t.outbox.eachPage(upserts, func(page []heldWrite) error {
		sample.writes = t.outbox.setOf(page).writes
		return errEnough
	})
	if err == nil || errors.Is(err, errEnough) {
		sample.watch, err = t.footprint.Probe.Before(ctx, t.handle, sample.writes)
	}
	return sample, err
}

// refuseAll finds the writes that a transaction has refused.
func (r *release) refuseAll(refusals []connectors.Refusal) error {
	isConflict := func(refusal connectors.Refusal) bool { return errors.Is(refusal.Cause, connectors.ErrConflict) }
	if r.loading && !r.holdsLoad() && slices.ContainsFunc(refusals, isConflict) {
		r.holdLoad(r.txn)
		return nil
	}
	type list struct {
		table    int
		isDelete bool
	}
	causes := map[list]map[int]error{}
	for _, refusal := range refusals {
		in := list{refusal.Table, refusal.Delete}
		if causes[in] == nil {
			causes[in] = map[int]error{}
		}
		causes[in][refusal.Index] = refusal.Cause
	}
	for in, byIndex := range causes {
		t, from, index := r.tables[in.table], []tray{upserts}, 0
		if in.isDelete {
			from = []tray{deletes, swept}
		}
		err := t.eachHeldPage(from, func(page []heldWrite) error {
			for _, held := range page {
				if cause := byIndex[index]; cause != nil {
					r.refuse(t, held, cause)
				}
				index++
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// refuse notes a write's source row for a retry. If it has had those, the write is set aside or stops the flow.
//
// The count is the row's and not the write's, which a row that keeps changing would start again each time.
func (r *release) refuse(t *Target, held heldWrite, cause error) {
	r.refused = true
	from, letters := held.origin, r.config.DeadLetters
	if from.relation == nil {
		r.stop(t.errLasting(held.Write, cause))
		return
	}
	name := deadletter.Name(from.relation.ID, from.key.ID())
	attempts := max(from.attempts, r.refusals[name])
	r.refusals[name] = attempts + 1
	switch {
	case attempts < from.relation.Retries && t.journal == nil: // no later version mends a journal's
		letters.RetryLater(r.txn, from.relation, from.key, attempts+1)
		return
	case held.Delete:
		r.stop(t.errLasting(held.Write, cause))
	default:
		err := letters.GiveUp(r.txn, from.relation, from.key, t.fault(cause))
		if err == nil {
			t.outbox.remove(r.txn, upserts, held.id)
			if t.journal != nil {
				t.journal.forget(r.txn, held.Write)
			}
			return
		}
		r.stop(err)
	}
	if t.journal == nil {
		letters.RetryLater(r.txn, from.relation, from.key, attempts) // the next start reads it again before it gives up
	}
}

func (r *release) stop(err error) {
	if r.Stop == nil {
		r.Stop = err
	}
}

// empty is called once an outbox has been written. It tells the probe and the list of a shared table's keys, and counts the rows.
func (r *release) empty(t *Target) error {
	if t.outbox.isEmpty() {
		return nil
	}
	var ids [trays][]string
	for from := range trays {
		count := 0
		err := t.outbox.eachPage(from, func(page []heldWrite) error {
			set := t.outbox.setOf(page)
			if r.sink != nil && (from != upserts || count > 0) { // it has sampled the first page of upserts
				t.footprint.Probe.NoteWrites(t.handle, set.writes)
			}
			count += len(page)
			for i := 0; i < len(page) && count <= maxListedIDs; i++ {
				ids[from] = append(ids[from], page[i].id)
			}
			return r.config.Store.Update(func(txn *state.Txn) error {
				t.footprint.Unlist(txn, t.handle, set.writes)
				return nil
			})
		})
		if err != nil {
			return err
		}
		if count > maxListedIDs {
			ids[from] = nil
		}
		r.Rows += count
	}
	if probe := t.footprint.Probe; probe != nil {
		probe.Save(r.txn.Set)
	}
	t.outbox.clear(r.txn, ids)
	return nil
}

// holdLoad has the group's writes held until the load is done.
func (g *commitGroup) holdLoad(txn *state.Txn) {
	g.targets[0].config.Log.Info("the load is held until it is whole, for the target's constraints", "data_source", g.dataSource)
	for _, t := range g.targets {
		t.Outbox.HoldsLoad = true
		t.save(txn)
	}
}

func (r *release) endLoad() error {
	for _, t := range r.targets {
		t.Outbox.HoldsLoad = false
		t.save(r.txn)
		if t.Sweep {
			if err := t.EndSweep(r.txn); err != nil {
				return err
			}
		}
	}
	return nil
}
