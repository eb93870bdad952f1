package engine_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"tap/connectors"
	"tap/runtime/state"
)

// damage replaces the nth of the stopped flow's stored entries that are of the
// content's sort, JSON or packed. The 0th is all of them, or for JSON the ledger.
func (r *rig) damage(n int, content []byte) {
	isJSON := func(data []byte) bool { return len(data) > 0 && data[0] == '{' }
	r.must(r.store.Close())
	db, err := pebble.Open(r.stateDir(), nil)
	r.must(err)
	entries, err := db.NewIter(nil)
	r.must(err)
	var keys [][]byte
	for entries.First(); entries.Valid(); entries.Next() {
		if len(entries.Value()) > 0 && isJSON(entries.Value()) == isJSON(content) {
			keys = append(keys, slices.Clone(entries.Key()))
		}
	}
	n %= len(keys) + 1
	if n > 0 {
		keys = keys[n-1 : n]
	} else if isJSON(content) {
		keys, r.ledger.content = nil, content
	}
	for _, key := range keys {
		r.must(db.Set(key, content, pebble.NoSync))
	}
	r.must(errors.Join(entries.Close(), db.Close()))
	r.openStore()
}

// An entry may be well formed and false, so the rows are judged only after a reset.
func FuzzADamagedEntryFailsItsFlowAtWorst(f *testing.F) {
	one, list := connectors.Int(1), func(v ...connectors.Value) connectors.Value { return connectors.Array(v) }
	for _, content := range [][]byte{
		state.Pack(), state.Pack(list(one), list(one), list()), []byte(`{"version":1,"tables":[null]}`),
		[]byte(`{"schema":{"name":"orders","key":["gone"]},"fields":[{}],"refresh":{"cursor":"AQ4CAA=="},"key":["gone"],"alterations":[{}]}`),
	} {
		f.Add(uint8(0), content)
		f.Add(uint8(2), content)
	}
	f.Fuzz(func(t *testing.T, n uint8, content []byte) {
		r := newRig(t, shop+"UPDATE orders SET customer = id", read("orders"), embedAll("items", "items", "id", "order_id", "id"), write("out", "customer"))
		r.wait()
		r.must(r.stop())
		r.damage(int(n), content)
		r.change("UPDATE items SET order_id = 2 WHERE id = 9; UPDATE orders SET customer = 3 - customer")
		if err := r.tryWait(); errors.Is(err, context.DeadlineExceeded) {
			t.Fatal("the flow neither failed nor caught up")
		}
		r.ledger.content = nil
		r.reset()
		r.expect("SELECT id, items FROM out WHERE customer = 3 - id", `1|[{"id":10}]`, `2|[{"id":9}]`)
	})
}
