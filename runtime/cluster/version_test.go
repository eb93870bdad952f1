package cluster

import (
	"log/slog"
	"testing"

	"tap/internal/expect"
)

const laterShape = `{"version": 99, "progress": "of a later shape", "entries": "too"}`

func TestANewerCheckpointIsRefused(t *testing.T) {
	const key = Key("one")
	for _, sealed := range [][]byte{key.seal([]byte(laterShape), "flow"), {sealVersion + 1}} {
		_, err := progress{Checkpoint: sealed}.openCheckpoint(key, "flow")
		expect.Error(t, err, "a newer tap")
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
