package mongodb_test

import (
	"encoding/json"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// settled drains a log past the errors of a restart.
func (r *reader) settled() (err error) {
	poll.Until(r.f, "the server to be back", func() bool {
		_, err = r.tryDrain()
		return !connectors.IsTransient(err)
	})
	return err
}

func TestALogStopsOnAServerRestoredFromBeforeItsLastChange(t *testing.T) {
	t.Parallel()
	expectARestoreToStopALog(fixtureOn(t, testserver.PrivateMongoDB(t, true)))
}

func expectARestoreToStopALog(f fixture) {
	t := f.T
	unaffected := f.follow(connectors.LogTable{}, "t")
	f.insert("t", bson.M{"_id": 1})
	unaffected.expect("insert t 1")
	restore := f.Backup(t)
	expect.NoError(t, unaffected.settled())

	stopped := *unaffected
	f.insert("t", bson.M{"_id": "lost"})
	stopped.expect("insert t lost")
	// This flow has the lost document from its load, and has seen no event.
	loaded := stopped
	var err error
	loaded.request.From, err = f.conn.Capture(t.Context(), "flow", nil)
	expect.NoError(t, err)
	running, err := f.conn.OpenLog(t.Context(), loaded.request)
	expect.NoError(t, err)
	defer running.Close()

	restore()
	expect.Error(t, stopped.settled(), "restored from an older backup", "reset")
	f.insert("t", bson.M{"_id": 2})
	expect.Error(t, stopped.settled(), "restored from an older backup")
	expect.Error(t, loaded.settled(), "restored from an older backup")
	poll.Until(t, "the open log to fail", func() bool {
		batch, err := running.Read(t.Context(), 10)
		if len(batch.Changes) > 0 {
			t.Fatalf("the open log went on with %v", batch.Changes)
		}
		return err != nil
	})
	unaffected.expect("insert t 2")
}

func TestACaptureFindsTheLastEventOfABurst(t *testing.T) {
	f := newFixture(t)
	burst := make([]any, 3500)
	for i := range burst {
		burst[i] = bson.M{"_id": i}
	}
	f.insert("t", burst...)
	log := f.follow(connectors.LogTable{}, "last")
	f.insert("last", bson.M{"_id": 1})
	log.expect("insert last 1")
	witness := func(position connectors.Position) string {
		var stored struct{ Witness string }
		expect.NoError(t, json.Unmarshal(position, &stored))
		return stored.Witness
	}
	poll.Until(t, "a search that ends in time", func() bool {
		captured, err := f.conn.Capture(t.Context(), "flow", nil)
		expect.NoError(t, err)
		return witness(captured) != "" && witness(captured) == witness(log.request.From)
	})
}
