package deliver

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/state"
)

// An audit stops the writes for a moment, so its pace goes by how long the last one took.
const (
	auditShare = 100
	// soonestRenewal follows writes, and idleAuditInterval paces a flow that makes none.
	soonestRenewal    = 200 * time.Millisecond
	idleAuditInterval = 2 * time.Second
	latestAudit       = 15 * time.Second
	// tablesPerAudit bounds the probes of a routine audit, which take turns.
	tablesPerAudit = 8
	closingTimeout = 3 * time.Second
)

// A flow makes up for a loss at most reloadBurst times in a row, and then once in each reloadInterval.
const (
	reloadBurst    = 5
	reloadInterval = 10 * time.Minute
)

// NewReloadLimit makes [Config.Reloads].
func NewReloadLimit() *rate.Limiter { return rate.NewLimiter(rate.Every(reloadInterval), reloadBurst) }

// Auditor holds a session's leases, and checks from time to time that its targets are as it left them.
type Auditor struct {
	config  *Config
	fences  map[string]*Fence
	targets []*Target
	// canReload means that the flow can read every row again. mayReload takes a turn of the limit, once in a session.
	canReload bool
	mayReload func() bool
	// sure means that the targets have no write that the state does not know of.
	// Until then a loss only makes the auditor suspect one, and ask to catch up.
	sure, suspects bool
	// listing means that the flow is learning which rows of a shared table are its own.
	listing bool
	// unrenewed means that rows have been written since the leases were renewed.
	unrenewed        bool
	audited, renewed time.Time
	// pause is the time between audits.
	pause time.Duration
	// turn is the target that the next routine audit begins with.
	turn int
}

func newAuditor(config *Config, sure bool) *Auditor {
	return &Auditor{
		config: config, fences: map[string]*Fence{}, sure: sure, renewed: time.Now(), pause: config.AuditInterval,
		canReload: config.Flow.Sync != graph.SyncCDC, mayReload: sync.OnceValue(config.Reloads.Allow),
	}
}

// acquire takes all the session's targets so far, and fences off every earlier writer of them.
func (a *Auditor) acquire(ctx context.Context, targets []*Target) error {
	a.targets = targets
	for _, t := range a.targets {
		dataSource := t.Name.DataSource
		sink, leases := t.sink.(connectors.Leaser)
		if !leases || a.fences[dataSource] != nil {
			continue
		}
		fence := NewFence(a.config.Store, sink, a.config.Flow.ID, dataSource)
		a.fences[dataSource] = fence
		// A cluster has its own say in who runs the flow, and its checkpoints lag behind the writes.
		err := a.call(ctx, dataSource, func(ctx context.Context) error { return fence.Acquire(ctx, t.Ref().Database, a.config.Portable) })
		switch {
		case errors.Is(err, connectors.ErrNoLeases):
			a.config.Log.Warn("the flow has no lease, so it goes by its own rows to tell that a target has changed", "error", err)
		case errors.Is(err, ErrSuperseded):
			return connectors.WithRemedy(err, "stop any other copy; then run: reset %s, and start it to load everything again; "+
				"in a shared table, verify %[1]s --repair then offers to delete the rows that are left over", a.config.Flow.Name)
		case err != nil:
			return err
		}
	}
	return nil
}

func (a *Auditor) call(ctx context.Context, name string, do func(context.Context) error) error {
	if err := a.config.Watchdog.Do(ctx, "check "+name, do); err != nil {
		return fmt.Errorf("write to %s: %w", name, err)
	}
	return nil
}

// WantsCatchUp reports whether something can be settled only by an Audit once the flow has caught up.
func (a *Auditor) WantsCatchUp() bool { return a.suspects || a.listing }

// IsDue reports whether it is time for a routine Audit.
func (a *Auditor) IsDue() bool {
	return a.unrenewed && time.Since(a.renewed) > max(a.pause, soonestRenewal) || time.Since(a.audited) > max(a.pause, idleAuditInterval)
}

// Audit checks the leases and some of the tables, or all of them if the flow has caught up. Every batch
// so far must have committed. changed means that a table must be opened again, which finds out the rest.
func (a *Auditor) Audit(ctx context.Context, caughtUp bool) (changed bool, err error) {
	started, first := time.Now(), a.audited.IsZero()
	if err := a.checkLeases(ctx); err != nil {
		return false, err
	}
	a.sure, a.suspects = a.sure || caughtUp, a.suspects && !caughtUp
	a.listing = !caughtUp && slices.ContainsFunc(a.targets, func(t *Target) bool { return t.footprint.IsListing() })
	probed := a.takeTurn(first || caughtUp)
	for _, t := range probed {
		err := a.call(ctx, t.Name.String(), func(ctx context.Context) error { return a.probe(ctx, t) })
		if errors.Is(err, connectors.ErrNoTable) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		changed = changed || t.hasLoss()
	}
	a.audited = time.Now()
	err = a.config.Store.Update(func(txn *state.Txn) error {
		for _, t := range probed {
			if t.isTopic() {
				t.saveEnds(txn)
			} else {
				t.footprint.Probe.Save(txn.Set)
			}
		}
		if caughtUp {
			for _, t := range a.targets {
				t.footprint.CaughtUp(txn)
			}
		}
		return nil
	})
	if !first && !caughtUp {
		a.pause = max(a.config.AuditInterval, min(auditShare*time.Since(started), latestAudit))
	}
	return changed, err
}

// hasLoss reports whether an audit has found one.
func (t *Target) hasLoss() bool {
	if t.isTopic() {
		return t.ends.loss != ""
	}
	return t.footprint.Probe.Loss() != ""
}

// takeTurn lists the targets to probe.
func (a *Auditor) takeTurn(all bool) (probed []*Target) {
	for i, t := range a.targets {
		hasTurn := (i-a.turn+len(a.targets))%len(a.targets) < tablesPerAudit
		if t.handle != nil && (t.footprint.Probe != nil || t.isTopic()) && (all || hasTurn) {
			probed = append(probed, t)
		}
	}
	a.turn = (a.turn + tablesPerAudit) % max(1, len(a.targets))
	return probed
}

func (a *Auditor) checkLeases(ctx context.Context) error {
	for dataSource, fence := range a.fences {
		check := fence.Check
		if a.unrenewed {
			check = fence.Renew
		}
		if err := a.call(ctx, dataSource, check); err != nil {
			return err
		}
	}
	if a.unrenewed {
		a.unrenewed, a.renewed = false, time.Now()
	}
	return nil
}

// probe notes a loss in the target's probe.
func (a *Auditor) probe(ctx context.Context, t *Target) error {
	if t.isTopic() {
		return t.checkEnds(ctx)
	}
	if t.cache != nil {
		if err := t.cache.CheckClaim(ctx, t.Name.Table); err != nil {
			return err
		}
	}
	probe := t.footprint.Probe
	loss, err := probe.Check(ctx)
	switch {
	case err != nil || loss == "":
		return err
	case t.Write.Shared: // the user has said that others may change or remove any row
		probe.Forget()
	case a.sure && loss == altered && (!a.canReload || a.config.Reloads.Tokens() < reloadBurst/2+1):
		return probe.Dismiss(ctx) // too little to stop the flow for, or to spend its last reloads on
	case a.sure:
		probe.NoteLoss(loss)
	default:
		a.suspects = true
		// The changes still to come may cover up the loss, and an empty table costs little to reload.
		found, err := connectors.Inspect(ctx, t.sink, t.Name.Table)
		if err == nil && found.Empty && a.canReload {
			probe.NoteLoss(emptied)
		}
		return err
	}
	return nil
}

// Settle follows a [Targets.Close] with no error. It renews the leases once more,
// and reports whether the next session may take [Past.Settled] for true.
func (a *Auditor) Settle(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closingTimeout)
	defer cancel()
	return (!a.unrenewed || a.checkLeases(ctx) == nil) && a.sure
}

// Need is what a target that has just been opened needs of its source tables.
type Need int

// The needs.
const (
	NeedsNothing Need = iota
	// NeedsKeys asks for a read that tells the flow which rows of a shared table are its own.
	NeedsKeys
	// NeedsReload asks for every row to be written again, after a [Target.BeginReload].
	NeedsReload
)

// Assess finds what a table has lost since the last session, or says why the
// flow cannot make up for it. hasWritten means that the flow has ever written a row.
func (a *Auditor) Assess(ctx context.Context, txn *state.Txn, t *Target, hasWritten bool) (Need, error) {
	need, err := a.assess(ctx, txn, t, hasWritten)
	return need, t.fault(err)
}

// Reloading is called once the reloads that Assess has asked for are stored.
func (a *Auditor) Reloading() error {
	for _, fence := range a.fences {
		if err := fence.Reloading(); err != nil {
			return err
		}
	}
	return nil
}

func (a *Auditor) assess(ctx context.Context, txn *state.Txn, t *Target, hasWritten bool) (Need, error) {
	if t.isTopic() {
		return a.assessTopic(ctx, txn, t)
	}
	probe := t.footprint.Probe
	fence := a.fences[t.Name.DataSource]
	isRolledBack := fence != nil && fence.RolledBack()
	if t.needsAllRows || t.Fitting.StandsIn && isRolledBack {
		if probe != nil {
			probe.Forget()
			probe.Save(txn.Set)
		}
		return NeedsReload, nil
	}
	// A release that is repeated would add rows with no key twice.
	if probe == nil && t.MarksVoid || len(t.Table.Key) == 0 && !t.outbox.isEmpty() {
		return NeedsReload, nil
	}
	if probe == nil || t.handle == nil {
		return NeedsNothing, nil
	}
	defer probe.Save(txn.Set)
	loss := cmp.Or(t.Cache.Loss, probe.Loss())
	if isRolledBack {
		loss = rolledBack
	}
	// A probe that remembers nothing cannot tell what an empty table once had.
	empty, err := probe.Seed(ctx)
	if err == nil && (loss != "" || t.footprint.Reload) {
		err = probe.forgetLostRows(ctx)
	}
	if err != nil {
		return NeedsNothing, err
	}
	reloads := t.MarksVoid || empty && !t.Write.Shared && a.canReload && hasWritten
	switch {
	case t.resumes && t.feed.ReloadAsked && loss != "":
		reloads = true
	case t.resumes && t.feed.ReloadAsked && len(t.Table.Key) > 0:
		probe.Forget()
	case t.resumes && loss != "":
		if err := a.checkReload(ctx, txn, t, loss); err != nil {
			return NeedsNothing, err
		}
		a.config.Log.Warn("the table "+string(loss)+", so it is loaded again", "table", t.Name)
		reloads = true
	case t.footprint.Reload && a.canReload:
		reloads = true
	case t.footprint.Relist && !reloads:
		return NeedsKeys, nil
	}
	if reloads {
		return NeedsReload, nil
	}
	return NeedsNothing, nil
}

// forgetLostRows keeps a reload from being taken for another loss. A probe that
// shows none yet is kept, as a restore may still be on its way to this table.
func (p *probe) forgetLostRows(ctx context.Context) error {
	found, err := p.Check(ctx)
	if err == nil && (found != "" || p.Loss() != "") {
		p.Forget()
	}
	return err
}

// checkReload says why the flow cannot make up for a loss by itself.
func (a *Auditor) checkReload(ctx context.Context, txn *state.Txn, t *Target, loss lossKind) error {
	cause, name := fmt.Errorf("the table %s", loss), a.config.Flow.Name
	if !a.canReload {
		return connectors.WithRemedy(fmt.Errorf("%w, and only_cdc() rules out loading it again", cause),
			"to copy every row, run: reset %s --table TABLE; to go on without the lost ones, run: reset %[1]s", name)
	}
	if loss == rolledBack || loss == restarted {
		foreign, err := t.footprint.HasForeignRows(ctx, txn, t.handle)
		if err != nil {
			return err
		}
		if foreign {
			return connectors.WithRemedy(fmt.Errorf("%w, and the flow cannot tell rows that it had deleted from those of other writers", cause),
				"run: reset %s, and start it; verify %[1]s --repair then offers to delete the rows that it does not produce; "+
					"or, if others are meant to change the flow's rows, write with shared=True", name)
		}
	}
	// A cache may be flushed or restarted any number of times.
	if t.Cache.Loss == "" && !a.mayReload() {
		return connectors.WithRemedy(fmt.Errorf("%w, again after %d reloads, so something keeps removing or changing the flow's rows", cause, reloadBurst),
			"stop that, and start the flow; or, if it is meant, as with a TTL index, write with shared=True")
	}
	return nil
}

// LeaseSpace has a flow's leases, by data source. It is progress, which a reset discards.
var LeaseSpace = state.Named("leases")

// firstEpoch is the start of 2026 in Unix time, so that an epoch fits 31 bits until 2094.
const firstEpoch = 1_767_225_600

// ErrSuperseded is wrapped by the error of a flow whose target is ahead of its state.
var ErrSuperseded = errors.New("another copy of the flow has written there since this one did, or the home was restored from an older copy")

// leaseRecord is the flow's side of a lease. A swap is announced here before it
// is made, so after a crash the target has either Held or the nonce of Next.
type leaseRecord struct {
	Database connectors.Identity `json:"database"`
	Held     connectors.Lease    `json:"held"`
	Next     connectors.Lease    `json:"next,omitzero"`
	// RolledBack means that the database was found behind Held, and that its tables are yet to be reloaded.
	RolledBack bool `json:"rolled_back,omitempty"`
}

// Fence holds a flow's lease in one data source. One goroutine uses it, while no write is under way.
type Fence struct {
	store      *state.Store
	sink       connectors.Leaser
	dataSource string
	id         string
	record     leaseRecord
}

// leaseID names a flow's lease. Two data sources may lead to one database, and each has its own connections.
func leaseID(flow, dataSource string) string {
	sum := sha256.Sum256([]byte(dataSource))
	return fmt.Sprintf("%s%x", flow, sum[:3])
}

// NewFence touches no database.
func NewFence(store *state.Store, sink connectors.Leaser, flow, dataSource string) *Fence {
	return &Fence{store: store, sink: sink, dataSource: dataSource, id: leaseID(flow, dataSource)}
}

// Acquire begins a new epoch, which fences off every earlier one. A flow with no
// lease on record takes over any that it finds, and so does one that has other
// proof of being the only writer, for which it passes force. After
// [connectors.ErrNoLeases] the fence can still be used, and does nothing.
func (f *Fence) Acquire(ctx context.Context, database connectors.Identity, force bool) error {
	err := f.store.Update(func(txn *state.Txn) error {
		f.record, _ = state.Load[leaseRecord](txn, LeaseSpace, f.dataSource)
		return nil
	})
	if err != nil {
		return err
	}
	if f.record.Database != database {
		f.record = leaseRecord{Database: database}
	}
	found, err := f.sink.Lease(ctx, f.id)
	if err != nil && !errors.Is(err, connectors.ErrNoLeases) {
		return err
	}
	switch held := f.record.Held; {
	case err != nil, found == held, found.Nonce == f.record.Next.Nonce && found.Nonce != "":
	case found.Sequence < held.Sequence:
		f.record.RolledBack = true
	case held.Nonce != "" && !force:
		return ErrSuperseded
	}
	// The clock keeps epochs growing where both sides have lost their records.
	epoch := max(found.Epoch, f.record.Held.Epoch, f.record.Next.Epoch, time.Now().Unix()-firstEpoch) + 1
	if err = f.swap(ctx, found, epoch); errors.Is(err, connectors.ErrNoLeases) {
		f.record.Held, f.record.Next = connectors.Lease{}, connectors.Lease{}
		return cmp.Or(f.save(), err)
	}
	return err
}

func (f *Fence) swap(ctx context.Context, old connectors.Lease, epoch int64) error {
	next := connectors.Lease{Epoch: epoch, Sequence: max(old.Sequence, f.record.Held.Sequence) + 1, Nonce: rand.Text()}
	if old == f.record.Held {
		// An unanswered swap of the same lease may have been made, or may yet be, and must still be known.
		next.Nonce = cmp.Or(f.record.Next.Nonce, next.Nonce)
	}
	if f.record.Held.Nonce != "" && old.Nonce != "" {
		f.record.Held = old // which may be the last Next
	}
	f.record.Next = next
	if err := f.save(); err != nil {
		return err
	}
	if err := f.sink.SwapLease(ctx, f.id, old, next); err != nil {
		return err
	}
	f.record.Held, f.record.Next = next, connectors.Lease{}
	return f.save()
}

func (f *Fence) save() error {
	return f.store.Update(func(txn *state.Txn) error {
		state.Save(txn, LeaseSpace, f.dataSource, f.record)
		return nil
	})
}

// Renew moves the lease on after rows have been written, so that a copy of either
// side from before them no longer matches the other.
func (f *Fence) Renew(ctx context.Context) error {
	if f.record.Held.Nonce == "" {
		return nil
	}
	return f.swap(ctx, f.record.Held, f.record.Held.Epoch)
}

// Check wraps [connectors.ErrLeaseLost] if the lease has changed. The next Acquire finds out why.
func (f *Fence) Check(ctx context.Context) error {
	if f.record.Held.Nonce == "" {
		return nil
	}
	found, err := f.sink.Lease(ctx, f.id)
	if err == nil && found != f.record.Held {
		return connectors.ErrLeaseLost
	}
	return err
}

// RolledBack reports whether the database has lost writes that the flow has not made up for.
func (f *Fence) RolledBack() bool { return f.record.RolledBack }

// Reloading is called once the reloads that make up for them are stored.
func (f *Fence) Reloading() error {
	if !f.record.RolledBack {
		return nil
	}
	f.record.RolledBack = false
	return f.save()
}

// releaseLease removes the lease of a flow that is being deleted.
func releaseLease(ctx context.Context, sink connectors.Leaser, flow, dataSource string) error {
	id := leaseID(flow, dataSource)
	found, err := sink.Lease(ctx, id)
	if found.Nonce == "" || err != nil {
		return err
	}
	return sink.SwapLease(ctx, id, found, connectors.Lease{})
}
