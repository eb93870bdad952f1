package mongodb_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

func set(v any) bson.M { return bson.M{"$set": bson.M{"v": v}} }

// versions spells each change's old and new v, with a question mark if it was read again.
func versions(changes []connectors.Change) string {
	var words []string
	for _, change := range changes {
		word := fmt.Sprint(change.Before.Get("v"), ">", change.Row.Get("v"))
		if change.Reread {
			word += "?"
		}
		words = append(words, strings.ReplaceAll(word, "null", ""))
	}
	return strings.Join(words, " ")
}

func TestATransactionThatTheServerCutsShortIsPartial(t *testing.T) {
	f := newFixture(t)
	log := f.follow(connectors.LogTable{}, "t")
	// The second document does not fit the reply that has the first.
	database{f.DB}.inTransaction(t, func(ctx context.Context) (any, error) {
		return f.DB.Collection("t").InsertMany(ctx, []bson.M{{"_id": 1, "v": strings.Repeat("a", 1<<20)}, {"_id": 2, "v": strings.Repeat("b", 31<<19)}, {"_id": 3}})
	})
	log.expect("insert t 1", "insert t 2", "insert t 3")
	delivered := 0
	for _, batch := range log.batches {
		delivered += len(batch.Changes)
		expect.Equal(t, batch.Partial, delivered%3 != 0)
	}
}

func TestTheEndOfATransactionIsFoundWithoutTheIdleWait(t *testing.T) {
	needReplicaSet(t)
	f := newFixture(t)
	log, err := f.conn.OpenLog(t.Context(), f.follow(connectors.LogTable{}, "t").request)
	expect.NoError(t, err)
	defer log.Close()
	id := 0
	poll.Until(t, "a transaction to be read at once", func() bool {
		id++
		database{f.DB}.inTransaction(t, func(ctx context.Context) (any, error) { return f.DB.Collection("t").InsertOne(ctx, bson.M{"_id": id}) })
		began := time.Now()
		var batch connectors.LogBatch
		for len(batch.Changes) == 0 {
			batch, err = log.Read(t.Context(), 10)
			expect.NoError(t, err)
		}
		expect.Equal(t, batch.Partial, false)
		return time.Since(began) < 100*time.Millisecond
	})
}

func needReplicaSet(t *testing.T) {
	if isSharded() {
		t.Skip("applies only to a replica set")
	}
}

func TestRecordedImagesGiveEveryVersionAndTheOldOnes(t *testing.T) {
	f := newFixture(t)
	log := f.follow(connectors.LogTable{Updated: true, Deleted: true}, "t")
	f.insert("t", bson.M{"_id": 1, "v": 1})
	f.update(1, set(2))
	f.update(1, set(3))
	f.run(`{"delete": "t", "deletes": [{"q": {}, "limit": 0}]}`)
	expect.Equal(t, versions(log.drain().Changes), ">1 1>2 2>3 3>")

	log.request.EveryVersion = true
	expect.Equal(t, len(f.conn.CheckLog(t.Context(), log.request).Warnings), 0)
	f.run(`{"collMod": "t", "changeStreamPreAndPostImages": {"enabled": false}}`)
	if warnings := f.conn.CheckLog(t.Context(), log.request).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], `collMod: "t"`) {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestLargeUpdatedDocumentsComeExactlyAndInBoundedBatches(t *testing.T) {
	f := newFixture(t)
	log := f.follow(connectors.LogTable{}, "t")
	for id := range 2 {
		f.insert("t", bson.M{"_id": id, "pad": strings.Repeat("x", 1<<20)})
	}
	log.drain()
	for v := range 12 {
		f.update(v%2, set(v))
	}
	log.batches = nil
	log.drain()
	delivered := 0
	for _, batch := range log.batches {
		if len(batch.Changes) > 4 || batch.ReadAt != nil {
			t.Errorf("a batch has %d documents of 1 MB, read at %q", len(batch.Changes), batch.ReadAt)
		}
		delivered += len(batch.Changes)
		if n := len(batch.Changes); n > 0 {
			expect.Equal(t, batch.Changes[n-1].Row.Get("v").Int(), int64(delivered-1))
		}
	}
	expect.Equal(t, delivered, 12)
}

func TestUpdatesWhoseSnapshotHasExpiredAreReadAgain(t *testing.T) {
	needReplicaSet(t)
	t.Parallel()
	f := fixtureOn(t, testserver.PrivateMongoDB(t, true, "--setParameter=minSnapshotHistoryWindowInSeconds=0"))
	log := f.follow(connectors.LogTable{}, "t", "dropped")
	f.insert("t", bson.M{"_id": 1}, bson.M{"_id": 2})
	f.insert("dropped", bson.M{"_id": 1})
	log.drain()
	f.update(1, set(1))
	f.update(1, set(2))
	f.update(2, set(1))
	f.run(`{"update": "dropped", "updates": [{"q": {}, "u": {"$set": {"v": 1}}}]}`)
	f.run(`{"delete": "t", "deletes": [{"q": {"_id": 2}, "limit": 0}]}`)
	f.run(`{"drop": "dropped"}`)
	log.request.EveryVersion = true
	poll.Until(t, "the snapshots to expire", func() bool {
		f.insert("other", bson.M{})
		trial := *log
		return versions(trial.drain().Changes) == ">2? >2? >? >"
	})

	open, err := f.conn.OpenLog(t.Context(), log.request)
	expect.NoError(t, err)
	defer open.Close()
	ctx, cancel := context.WithTimeout(t.Context(), poll.Deadline)
	defer cancel()
	batch, err := open.Read(ctx, 10)
	mark := batch.ReadAt
	if mark == nil || open.Covers(batch.Position, mark) {
		t.Fatalf("the first update, at %s, was read at %q", batch.Position, mark)
	}
	for err == nil && !open.Covers(batch.Position, mark) {
		batch, err = open.Read(ctx, 10)
	}
	expect.NoError(t, err)
}

func TestEveryWholeBatchLeavesAStateThatTheCollectionHad(t *testing.T) {
	f := newFixture(t)
	request := f.follow(connectors.LogTable{}, "t").request
	database{f.DB}.Insert(t, "t", connectortest.Row("_id", 0, "v", 0), connectortest.Row("_id", 1, "v", 0))
	log, err := f.conn.OpenLog(t.Context(), request)
	expect.NoError(t, err)
	defer log.Close()
	const transfers = 30
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for n := 1; n <= transfers; n++ {
			database{f.DB}.inTransaction(t, func(ctx context.Context) (any, error) {
				if _, err := f.DB.Collection("t").UpdateByID(ctx, 0, set(-n)); err != nil {
					return nil, err
				}
				return f.DB.Collection("t").UpdateByID(ctx, 1, set(n))
			})
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), poll.Deadline)
	defer cancel()
	var balances [2]int64
	for reads := 0; balances[1] < transfers; reads++ {
		batch, err := log.Read(ctx, 1+reads%5)
		expect.NoError(t, err)
		for _, change := range batch.Changes {
			balances[change.Key[0].Int()] = change.Row.Get("v").Int()
		}
		if batch.ReadAt != nil || !batch.Partial && balances[0]+balances[1] != 0 {
			t.Fatalf("the balances are %v, read at %q", balances, batch.ReadAt)
		}
	}
}
