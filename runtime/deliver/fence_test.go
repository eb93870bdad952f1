package deliver_test

import (
	"cmp"
	"context"
	"errors"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/deliver"
	"tap/runtime/state"
)

var errCut = errors.New("the connection was cut")

// leases is a database with one lease.
type leases struct {
	connectors.Leaser
	stored connectors.Lease
	// loseRequest and loseAnswer cut the next swap short.
	loseRequest, loseAnswer bool
	// lost is what the last lost request would have stored. late is stored just before the next swap.
	lost, late connectors.Lease
}

func (l *leases) Lease(context.Context, string) (connectors.Lease, error) { return l.stored, nil }

func (l *leases) SwapLease(_ context.Context, _ string, old, next connectors.Lease) error {
	l.stored, l.late = cmp.Or(l.late, l.stored), connectors.Lease{}
	if l.stored != old {
		return connectors.ErrLeaseLost
	}
	if l.loseRequest {
		l.lost = next
	} else {
		l.stored = next
	}
	if l.loseRequest || l.loseAnswer {
		l.loseRequest, l.loseAnswer = false, false
		return errCut
	}
	return nil
}

func newStore(t *testing.T) *state.Store {
	store, err := state.Open(t.TempDir())
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, store.Close()) })
	return store
}

func copyOf(t *testing.T, store *state.Store) *state.Store {
	excerpt, err := store.Excerpt(deliver.LeaseSpace)
	expect.NoError(t, err)
	copied := newStore(t)
	expect.NoError(t, copied.Insert(excerpt))
	return copied
}

func (l *leases) acquire(t *testing.T, store *state.Store) (*deliver.Fence, error) {
	fence := deliver.NewFence(store, l, "flow", "Views")
	return fence, fence.Acquire(t.Context(), connectors.Identity{Database: "views"}, false)
}

func (l *leases) mustAcquire(t *testing.T, store *state.Store, rolledBack bool) *deliver.Fence {
	t.Helper()
	earlier := l.stored
	fence, err := l.acquire(t, store)
	expect.NoError(t, err)
	if fence.RolledBack() != rolledBack || l.stored.Epoch <= earlier.Epoch {
		t.Fatalf("rolled back: %v; the lease went from %+v to %+v", fence.RolledBack(), earlier, l.stored)
	}
	return fence
}

func TestASwapThatIsCutShortIsNoSignOfAnotherWriter(t *testing.T) {
	for cuts := range 8 {
		database, store := &leases{}, newStore(t)
		for round := range 3 {
			database.loseRequest = cuts>>round&1 == 1
			database.loseAnswer = !database.loseRequest
			if _, err := database.acquire(t, store); !errors.Is(err, errCut) {
				t.Fatalf("cuts %03b, round %d: %v", cuts, round, err)
			}
		}
		fence := database.mustAcquire(t, store, false)
		database.loseAnswer = cuts&1 == 0
		database.loseRequest = !database.loseAnswer
		expect.Error(t, fence.Renew(t.Context()), errCut.Error())
		database.mustAcquire(t, store, false)
	}
}

// A stop may cut a renewal short, and then renews once more.
func TestARenewalAfterAnUnansweredOneIsNoSignOfAnotherWriter(t *testing.T) {
	database, store := &leases{}, newStore(t)
	fence := database.mustAcquire(t, store, false)
	database.loseAnswer = true
	expect.Error(t, fence.Renew(t.Context()), errCut.Error())
	expect.Error(t, fence.Renew(t.Context()), connectors.ErrLeaseLost.Error())
	database.mustAcquire(t, store, false)
}

func TestASwapThatArrivesDuringTheNextIsNoSignOfAnotherWriter(t *testing.T) {
	database, store := &leases{}, newStore(t)
	fence := database.mustAcquire(t, store, false)
	database.loseRequest = true
	expect.Error(t, fence.Renew(t.Context()), errCut.Error())
	database.late = database.lost
	_, err := database.acquire(t, store)
	expect.Error(t, err, connectors.ErrLeaseLost.Error())
	database.mustAcquire(t, store, false)
}

func TestADatabaseThatWentBackIsKnownUntilItsReloadBegins(t *testing.T) {
	database, store := &leases{}, newStore(t)
	fence := database.mustAcquire(t, store, false)
	dumped := database.stored
	expect.NoError(t, fence.Renew(t.Context()))
	database.stored = dumped
	expect.Error(t, fence.Check(t.Context()), connectors.ErrLeaseLost.Error())
	database.mustAcquire(t, store, true)
	expect.NoError(t, database.mustAcquire(t, store, true).Reloading())
	database.mustAcquire(t, store, false)
}

func TestOfTwoCopiesOnlyOneKeepsTheLease(t *testing.T) {
	database, store := &leases{}, newStore(t)
	first := database.mustAcquire(t, store, false)
	older := copyOf(t, store)
	expect.NoError(t, first.Renew(t.Context()))
	if _, err := database.acquire(t, older); !errors.Is(err, deliver.ErrSuperseded) {
		t.Errorf("an older copy got %v", err)
	}
	expect.NoError(t, first.Check(t.Context()))

	database.mustAcquire(t, copyOf(t, store), false)
	expect.Error(t, first.Renew(t.Context()), connectors.ErrLeaseLost.Error())
	if _, err := database.acquire(t, store); !errors.Is(err, deliver.ErrSuperseded) {
		t.Errorf("the first got %v", err)
	}
}
