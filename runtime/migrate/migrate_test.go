package migrate

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"tap/internal/expect"
	"tap/runtime/plan"
	"tap/runtime/state"
)

func TestALookupWhoseStateIsDiscardedIsNoLongerTakenForLoaded(t *testing.T) {
	const lookup = `0 "orders" lookup 0`
	dir := t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "VERSION"), []byte("1\n"), 0o600))
	store, err := state.Open(dir)
	expect.NoError(t, err)
	defer func() { expect.NoError(t, store.Close()) }()
	rows, _ := childSpaces(`0 "orders"/join 0`, 0)
	expect.NoError(t, store.Update(func(txn *state.Txn) error {
		txn.Set(inputsSpace, "", lookup, []byte(`{"loaded":true}`))
		txn.Set(rows, "", "child", nil)
		return nil
	}))

	expect.NoError(t, State(store, &plan.Plan{}))

	expect.NoError(t, store.Update(func(txn *state.Txn) error {
		input, _ := state.Load[json.RawMessage](txn, inputsSpace, lookup)
		expect.Equal(t, string(input), `{"lapsed":true,"loaded":true}`)
		expect.Equal(t, txn.IsEmpty(rows, ""), true)
		return nil
	}))
}
