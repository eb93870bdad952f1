package mongodb_test

import (
	"context"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
)

func TestATargetOpensOnlyAfterAnAbandonedWriteHasEnded(t *testing.T) {
	f := newFixture(t)
	w := f.open(keyedBy("id"))
	w.apply(asUpsert, row("id", 1, "v", "first"))
	blocker, err := f.DB.Client().StartSession()
	expect.NoError(t, err)
	defer blocker.EndSession(t.Context())
	expect.NoError(t, blocker.StartTransaction())
	_, err = f.DB.Collection("t").DeleteOne(mongo.NewSessionContext(t.Context(), blocker), bson.D{})
	expect.NoError(t, err)

	ctx, abandon := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		old := row("id", 1, "v", "old")
		_, err := w.Write(ctx, []connectors.Write{{Key: old.Values[:1], Row: old}})
		result <- err
	}()
	poll.Until(t, "the write to wait at the server", func() bool {
		var running struct{ Inprog []bson.Raw }
		query := bson.D{{Key: "currentOp", Value: 1}, {Key: "ns", Value: f.DB.Name() + ".t"}, {Key: "op", Value: "update"}}
		expect.NoError(t, f.DB.Client().Database("admin").RunCommand(t.Context(), query).Decode(&running))
		return len(running.Inprog) > 0
	})
	if abandon(); <-result == nil {
		t.Fatal("the write was not blocked")
	}

	brief, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if _, err := f.conn.OpenTarget(brief, keyedBy("id")); err == nil {
		t.Error("the target opened while the old write could still land")
	}
	expect.NoError(t, blocker.AbortTransaction(t.Context()))
	f.open(keyedBy("id")).apply(asUpsert, row("id", 1, "v", "new"))
	f.expect("t", `{"_id":1,"id":1,"v":"new"}`)
}
