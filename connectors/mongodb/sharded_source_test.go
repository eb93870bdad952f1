package mongodb_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/mongodb"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

func isSharded() bool { return testserver.MongoVariant() == testserver.MongoSharded }

func needProfiler(t *testing.T) {
	if isSharded() {
		t.Skip("a router has no profiler")
	}
}

// newShardedFixture has the collection t, whose documents with a negative k are on one shard, and the rest on the other.
func newShardedFixture(t *testing.T) fixture {
	testserver.NeedShards(t)
	f := newFixture(t)
	f.Shard(t, "t", "k", 0)
	return f
}

// spreadDatabase puts each collection on both shards.
type spreadDatabase struct {
	database
	server *testserver.MongoDatabase
}

func (d spreadDatabase) Create(t testing.TB, table connectors.Table) {
	d.database.Create(t, table)
	d.server.Shard(t, table.Name, "_id", 3)
}

func TestSourceSuiteAcrossShards(t *testing.T) {
	testserver.NeedShards(t)
	t.Parallel()
	connectortest.Source(t, func(t *testing.T) connectortest.Harness {
		server := testserver.MongoDB(t)
		spread := spreadDatabase{database{server.DB}, server}
		return connectortest.Harness{Driver: mongodb.Driver(), Options: server.Options, Database: spread, Schemaless: true}
	})
}

// mirror is the collection t as a load and the log give it.
type mirror struct {
	*reader
	rows map[string]connectors.Record
}

func (f fixture) mirror() mirror {
	m := mirror{&reader{f: f}, map[string]connectors.Record{}}
	m.request.Tables = []connectors.LogTable{{Table: f.describe("t")}}
	var err error
	m.request.From, err = f.conn.Capture(f.Context(), "flow", nil)
	expect.NoError(f, err)
	for _, row := range f.scan("t") {
		m.rows[row.Key([]string{"_id"}).ID()] = row
	}
	return m
}

func (m mirror) apply(changes []connectors.Change) {
	for _, change := range changes {
		m.rows[change.Key.ID()] = change.Row
		if change.Op == connectors.OpDelete {
			delete(m.rows, change.Key.ID())
		}
	}
}

// expectEqual catches up, and gives what the log had.
func (m mirror) expectEqual() connectors.LogBatch {
	m.f.Helper()
	all := m.drain()
	m.apply(all.Changes)
	spell := func(rows []connectors.Record) string {
		var lines []string
		for _, row := range rows {
			lines = append(lines, row.String())
		}
		slices.Sort(lines)
		return strings.Join(lines, "\n")
	}
	if got, want := spell(slices.Collect(maps.Values(m.rows))), spell(database{m.f.DB}.Rows(m.f, "t")); got != want {
		m.f.Fatalf("the mirror holds\n%s\nand the collection\n%s", got, want)
	}
	return all
}

func (f fixture) setShardKey(id, from, to int) {
	f.Helper()
	result, err := f.DB.Collection("t").UpdateOne(f.Context(), bson.M{"_id": id, "k": from}, bson.M{"$set": bson.M{"k": to}})
	expect.NoError(f, err)
	expect.Equal(f, result.ModifiedCount, 1)
}

func TestTransactionsAcrossShardsAllArrive(t *testing.T) {
	f := newShardedFixture(t)
	m := f.mirror()
	log, err := f.conn.OpenLog(t.Context(), m.request)
	expect.NoError(t, err)
	defer log.Close()
	const transactions = 60
	go func() {
		for n := range transactions {
			database{f.DB}.inTransaction(t, func(ctx context.Context) (any, error) {
				return f.DB.Collection("t").InsertMany(ctx, []bson.M{{"_id": 2 * n, "k": -1}, {"_id": 2*n + 1, "k": 1}})
			})
		}
	}()
	// Each position that a running log gives must also resume at the right change.
	resumes := map[int]connectors.Position{}
	ctx, cancel := context.WithTimeout(t.Context(), poll.Deadline)
	defer cancel()
	var read []connectors.Change
	for len(read) < 2*transactions {
		batch, err := log.Read(ctx, 1)
		expect.NoError(t, err)
		read = append(read, batch.Changes...)
		resumes[len(read)] = batch.Position
	}
	m.apply(read)
	m.request.From = resumes[len(read)]
	expect.Equal(t, len(m.expectEqual().Changes), 0)
	for delivered := 1; delivered < len(read); delivered += 17 {
		m.request.From = resumes[delivered]
		expect.Equal(t, len(m.drain().Changes), len(read)-delivered)
	}
}

func TestAChangeOfShardKeyGivesTheNewDocument(t *testing.T) {
	f := newShardedFixture(t)
	for id := range 20 {
		f.insert("t", bson.D{{Key: "_id", Value: id}, {Key: "k", Value: 1}})
	}
	m := f.mirror()
	from := 1
	// Within a shard, to the other, and back.
	for _, to := range []int{2, -1, 3} {
		for id := range 20 {
			f.setShardKey(id, from, to)
		}
		from = to
		for _, change := range m.expectEqual().Changes {
			if change.Op == connectors.OpDelete {
				t.Fatalf("the live document %v was deleted", change.Key)
			}
		}
	}
	f.setShardKey(0, 3, 4)
	f.setShardKey(1, 3, -1)
	f.run(`{"delete": "t", "deletes": [{"q": {"_id": {"$lt": 3}}, "limit": 0}]}`)
	m.expectEqual()
}

func TestOneIDOnTwoShardsStopsEveryRead(t *testing.T) {
	f := newShardedFixture(t)
	f.insert("t", bson.M{"_id": 1, "k": -1}, bson.M{"_id": 2, "k": -1}, bson.M{"_id": 3, "k": 1})
	m, table := f.mirror(), f.describe("t")
	f.insert("t", bson.M{"_id": 2, "k": 1})
	const cause = "two documents with _id=2"

	_, err := m.tryDrain()
	expect.Error(t, err, cause, "another _id")
	_, err = f.conn.Fetch(t.Context(), table, []connectors.Key{{connectors.Int(2)}})
	expect.Error(t, err, cause)
	// A chunk may end between the two.
	for _, keyRange := range []*connectors.KeyRange{nil, {Field: "k", From: connectors.Int(0)}} {
		for chunkRows := 1; chunkRows <= 3; chunkRows++ {
			request := connectors.ScanRequest{Table: table, ChunkRows: chunkRows, BatchRows: 10, Range: keyRange}
			for more := true; more; more = err == nil && request.After != nil {
				request.After, err = f.conn.Scan(t.Context(), request, func([]connectors.Record) error { return nil })
			}
			expect.Error(t, err, cause)
		}
	}

	f.run(`{"delete": "t", "deletes": [{"q": {"_id": 2, "k": 1}, "limit": 1}]}`)
	m.expectEqual()
}

func TestMigrationsAndOrphansGiveNoRow(t *testing.T) {
	f := newShardedFixture(t)
	for id := range 10 {
		f.insert("t", bson.M{"_id": id, "k": id - 5})
	}
	m := f.mirror()
	// The old shard keeps a chunk, so queries still go there.
	f.admin(bson.D{{Key: "split", Value: f.DB.Name() + ".t"}, {Key: "middle", Value: bson.M{"k": -3}}})
	f.MoveChunk(t, "t", bson.M{"k": -1})
	expect.Equal(t, len(m.expectEqual().Changes), 0)
	var stats struct {
		Shards map[string]struct {
			Orphans int `bson:"numOrphanDocs"`
		}
	}
	expect.NoError(t, f.DB.RunCommand(t.Context(), bson.M{"collStats": "t"}).Decode(&stats))
	expect.Equal(t, stats.Shards["a"].Orphans+stats.Shards["b"].Orphans, 3)

	f.run(`{"delete": "t", "deletes": [{"q": {"_id": 2}, "limit": 0}]}`)
	f.run(`{"update": "t", "updates": [{"q": {}, "u": {"$set": {"v": 1}}, "multi": true}]}`)
	if all := m.expectEqual(); len(all.Changes) != 10 || len(all.Altered) > 0 {
		t.Errorf("the log gave %+v", all)
	}
	f.mirror().expectEqual()
	count, err := f.conn.Count(t.Context(), "t", false)
	expect.NoError(t, err)
	expect.Equal(t, count, 9)
}

func TestALogFollowsACollectionThatIsShardedAndResharded(t *testing.T) {
	testserver.NeedShards(t)
	t.Parallel()
	f := fixtureOn(t, testserver.PrivateMongoCluster(t, "--setParameter=reshardingMinimumOperationDurationMillis=0"))
	f.insert("t", bson.M{"_id": 1, "k": -1, "j": 1}, bson.M{"_id": 2, "k": 1, "j": 2})
	m := f.mirror()
	f.update(1, bson.M{"$set": bson.M{"v": "unsharded"}})
	f.Shard(t, "t", "k", 0)
	m.expectEqual()
	f.update(2, bson.M{"$set": bson.M{"v": "by k"}})
	f.run(`{"createIndexes": "t", "indexes": [{"key": {"j": 1}, "name": "j"}]}`)
	f.admin(bson.D{
		{Key: "reshardCollection", Value: f.DB.Name() + ".t"}, {Key: "key", Value: bson.M{"j": 1}},
		{Key: "numInitialChunks", Value: 1},
	})
	f.update(1, bson.M{"$set": bson.M{"v": "by j"}})
	for _, altered := range m.expectEqual().Altered {
		if altered.Dropped {
			t.Error("resharding was taken for a drop")
		}
	}
}

func TestAClusterIsOneServerThroughAnyRouterUntilItIsRestored(t *testing.T) {
	testserver.NeedShards(t)
	t.Parallel()
	f := fixtureOn(t, testserver.PrivateMongoCluster(t))
	identity := func(f fixture) string {
		found, err := f.conn.Identity(t.Context())
		expect.NoError(t, err)
		return found.Server
	}
	t.Run("another router", func(t *testing.T) {
		other := fixtureOn(t, f.AnotherRouter(t))
		expect.Equal(t, identity(other), identity(f))
		if identity(f) == identity(fixtureOn(t, testserver.MongoDB(t))) {
			t.Error("two clusters have one identity")
		}
		// The end of the log takes in what the flow's own router has not seen.
		log := f.follow(connectors.LogTable{}, "routed")
		for id := range 3 {
			other.insert("routed", bson.M{"_id": id})
			log.expect(fmt.Sprint("insert routed ", id))
		}
	})
	expectARestoreToStopALog(f)
}
