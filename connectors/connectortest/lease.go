package connectortest

import (
	"errors"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

// Leases checks a [connectors.Leaser]. open is called once for each check.
func Leases(t *testing.T, open func(*testing.T) Harness) {
	runChecks(t, open, newTargetFixture, []check[targetFixture]{
		{"SwapsOnlyTheLeaseThatIsThere", swapsOnlyTheLeaseThatIsThere},
		{"FencesAnEarlierEpoch", fencesAnEarlierEpoch},
	})
}

func (f targetFixture) swap(flow string, old, next connectors.Lease) error {
	return f.sink.(connectors.Leaser).SwapLease(f.ctx, flow, old, next)
}

func (f targetFixture) expectLease(flow string, want connectors.Lease) {
	f.Helper()
	got, err := f.sink.(connectors.Leaser).Lease(f.ctx, flow)
	f.must(err)
	expect.Equal(f, got, want)
}

func (f targetFixture) expectLeaseLost(err error) {
	f.Helper()
	if !errors.Is(err, connectors.ErrLeaseLost) {
		f.Errorf("got %v, want a lost lease", err)
	}
}

// reconnected is the same database through another connection.
func (f targetFixture) reconnected() targetFixture {
	return targetFixture{f.fixture, f.connect().(connectors.Sink)}
}

func swapsOnlyTheLeaseThatIsThere(f targetFixture) {
	var none connectors.Lease
	first, second := connectors.Lease{Epoch: 1, Nonce: "A"}, connectors.Lease{Epoch: 1, Sequence: 1, Nonce: "B"}
	f.expectLease("one", none)
	f.expectLeaseLost(f.swap("one", first, second))
	f.must(f.swap("one", none, first))
	f.expectLeaseLost(f.reconnected().swap("one", none, second))
	f.expectLeaseLost(f.swap("one", connectors.Lease{Epoch: 1, Nonce: "other"}, second))
	f.expectLease("one", first)
	f.must(f.reconnected().swap("two", none, first))
	f.must(f.swap("one", first, second))
	f.reconnected().expectLease("one", second)

	f.must(f.reconnected().swap("one", second, none))
	f.expectLease("one", none)
	f.expectLease("two", first)
	tables, err := f.sink.Tables(f.ctx)
	f.must(err)
	expect.Printed(f, tables, "[]")
}

func fencesAnEarlierEpoch(f targetFixture) {
	first, second := connectors.Lease{Epoch: 1, Nonce: "A"}, connectors.Lease{Epoch: 2, Nonce: "B"}
	f.must(f.swap("one", connectors.Lease{}, first))
	earlier := f.own(itemsTable())
	earlier.write(earlier.upserts(true, item(1, "old", 1), item(2, "old", 2)))

	successor := f.reconnected()
	f.must(successor.swap("one", first, second))
	later := successor.own(itemsTable())
	later.write(later.upserts(false, item(1, "new", 1)), deletes(connectors.Key{connectors.Int(2)}))

	for _, late := range [][]connectors.Write{
		earlier.upserts(false, item(1, "late", 1)), earlier.upserts(true, item(2, "late", 2)), deletes(connectors.Key{connectors.Int(1)}),
	} {
		_, err := earlier.Write(f.ctx, late)
		f.expectLeaseLost(err)
	}
	f.expectLeaseLost(connectors.Clear(f.ctx, f.sink, "items"))
	f.expectLeaseLost(connectors.Drop(f.ctx, f.sink, "items"))
	later.expect(item(1, "new", 1))

	// Another flow's lease fences nothing of this one.
	f.must(f.reconnected().swap("two", connectors.Lease{}, connectors.Lease{Epoch: 9, Nonce: "C"}))
	later.write(later.upserts(false, item(1, "newer", 1)))
	later.expect(item(1, "newer", 1))
}
