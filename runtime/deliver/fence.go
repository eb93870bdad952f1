package deliver

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"tap/connectors"
	"tap/runtime/state"
)

// LeaseSpace has a flow's leases, by data source. It is progress, which a reset discards.
var LeaseSpace = state.Named("leases")

// firstEpoch is the start of 2026 in Unix time, so that an epoch fits 31 bits until 2094.
const firstEpoch = 1_767_225_600

// ErrSuperseded is wrapped by the error of a flow whose target is ahead of its state.
var ErrSuperseded = errors.New("another copy of the flow has written there since this one did, or the home was restored from an older copy")

// leaseRecord is the flow's side of a lease. A swap is announced here before it
// is made, so after a crash the target has either Held or Next.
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
	case err != nil, found == held, found == f.record.Next && found.Nonce != "":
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
