package cluster

import (
	"log/slog"
	"testing"

	"tap/internal/expect"
	"tap/runtime/state"
)

const laterShape = `{"version": 99, "progress": "of a later shape", "entries": "too"}`

func TestANewerCheckpointIsRefused(t *testing.T) {
	store, err := state.Open(t.TempDir())
	expect.NoError(t, err)
	defer store.Close()
	const key = Key("one")
	for _, sealed := range [][]byte{key.seal([]byte(laterShape), "flow"), {sealVersion + 1}} {
		expect.Error(t, progress{Checkpoint: sealed}.restore(store, key, "flow"), "a newer tap")
	}
}

// A result would replace the group's progress with the part that this version can read.
func TestANewerLeaseIsRefusedWithoutAResult(t *testing.T) {
	w := Worker{name: "old", Log: slog.New(slog.DiscardHandler)}
	_, err := w.takeLease(t.Context(), []byte(laterShape))
	expect.Error(t, err, "worker old: a newer tap")
}

func TestANewerQuestionGetsNoTicket(t *testing.T) {
	a, err := new(holder).answer(question{Version: recordVersion + 1})
	expect.NoError(t, err)
	expect.Equal(t, a, answer{Refusal: errOlderWorker.Error()})
}
