package testserver

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"tap/internal/poll"
)

// mongoVariantVariable names the environment variable that chooses the server behind [MongoDB].
const mongoVariantVariable = "TAP_TEST_MONGODB_VARIANT"

// A variant is MongoSharded or a major version. Without one, the server is a replica set of the version that `make servers` installs.
const (
	MongoSharded = "sharded"
	Mongo6       = "6"
)

var shards = []string{"a", "b"}

// MongoVariant is the one that the environment chooses, or empty.
func MongoVariant() string { return os.Getenv(mongoVariantVariable) }

// NeedShards skips a test unless [MongoDB] is a sharded cluster, as under `make test-sharded`.
func NeedShards(t testing.TB) {
	t.Helper()
	if MongoVariant() != MongoSharded {
		t.Skip("this is for make test-sharded")
	}
}

func findMongo(name string) (string, error) {
	if version := MongoVariant(); version != "" && version != MongoSharded {
		return cachePath("mongodb-"+version, "bin", name)
	}
	return findProgram("mongodb", name)
}

func startSharedMongoDB(args ...string) (*server, error) {
	if MongoVariant() == MongoSharded {
		return startCluster(args...)
	}
	// A stock cache grows to half of the memory.
	return startReplicaSet(append(args, "--wiredTigerCacheSizeGB=1")...)
}

// PrivateMongoCluster makes a database on a sharded cluster that only this test uses.
func PrivateMongoCluster(t testing.TB, args ...string) *MongoDatabase {
	t.Helper()
	NeedShards(t)
	return newPrivateMongoDB(t, startCluster, args)
}

// AnotherRouter is this database through a second mongos of its private cluster.
func (d *MongoDatabase) AnotherRouter(t testing.TB) *MongoDatabase {
	t.Helper()
	router, err := startRouter(d.private.parts[0], nil)
	require(t, err)
	t.Cleanup(router.remove)
	other := newMongoDatabase(t, router.address)
	other.DB = other.DB.Client().Database(d.DB.Name())
	return other
}

// Shard spreads a collection by one field. Values below split stay on the database's primary shard, and the rest go to the other.
func (d *MongoDatabase) Shard(t testing.TB, collection, field string, split any) {
	t.Helper()
	name := d.DB.Name() + "." + collection
	_, err := d.DB.Collection(collection).Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: bson.M{field: 1}})
	require(t, err)
	require(t, d.admin(t, bson.D{{Key: "shardCollection", Value: name}, {Key: "key", Value: bson.M{field: 1}}}))
	require(t, d.admin(t, bson.D{{Key: "split", Value: name}, {Key: "middle", Value: bson.M{field: split}}}))
	d.MoveChunk(t, collection, bson.M{field: split})
}

// migrating is held for a migration, since a shard takes part in one at a time.
var migrating sync.Mutex

// MoveChunk migrates the chunk that has a value of the shard key off the database's
// primary shard. Its documents stay there as orphans for 15 minutes.
func (d *MongoDatabase) MoveChunk(t testing.TB, collection string, find bson.M) {
	t.Helper()
	var placed struct{ Primary string }
	databases := d.DB.Client().Database("config").Collection("databases")
	require(t, databases.FindOne(t.Context(), bson.M{"_id": d.DB.Name()}).Decode(&placed))
	other := shards[1-slices.Index(shards, placed.Primary)]
	migrating.Lock()
	defer migrating.Unlock()
	require(t, d.admin(t, bson.D{{Key: "moveChunk", Value: d.DB.Name() + "." + collection}, {Key: "find", Value: find}, {Key: "to", Value: other}}))
}

func (d *MongoDatabase) admin(t testing.TB, command bson.D) error {
	return d.DB.Client().Database("admin").RunCommand(t.Context(), command).Err()
}

// startCluster gives a mongos. Its parts are the config server and then the shards, each a replica set of one member.
func startCluster(args ...string) (*server, error) {
	sets := append([]string{"config"}, shards...)
	parts := make([]*server, len(sets))
	var starts errgroup.Group
	for i, set := range sets {
		role := "--shardsvr"
		if i == 0 {
			role = "--configsvr"
		}
		starts.Go(func() (err error) {
			parts[i], err = startMongod(primaryOf(set), append([]string{role, "--replSet=" + set, "--wiredTigerCacheSizeGB=0.25"}, args...))
			return err
		})
	}
	var router *server
	err := starts.Wait()
	if err == nil {
		router, err = startRouter(parts[0], slices.DeleteFunc(slices.Clone(args), isParameter))
	}
	if err == nil {
		router.parts = parts
		err = addShards(router)
	}
	if err == nil {
		return router, nil
	}
	for _, s := range append(parts, router) {
		if s != nil {
			s.remove()
		}
	}
	return nil, err
}

// isParameter picks the arguments that are only for mongod.
func isParameter(arg string) bool { return strings.HasPrefix(arg, "--setParameter") }

func startRouter(config *server, args []string) (*server, error) {
	mongos, err := findMongo("mongos")
	if err != nil {
		return nil, err
	}
	s, err := newServer()
	if err != nil {
		return nil, err
	}
	s.ready = accepting
	s.command = slices.Concat([]string{
		mongos, "--configdb=config/" + config.address, "--setParameter=mongosShutdownTimeoutMillisForSignaledShutdown=0",
	}, commonMongoArgs(s), args)
	return s, s.start()
}

func addShards(cluster *server) error {
	ctx, cancel := context.WithTimeout(context.Background(), poll.Deadline)
	defer cancel()
	client, err := connectDirectly(cluster.address)
	if err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	for i, shard := range shards {
		if err := client.Database("admin").RunCommand(ctx, bson.M{"addShard": shard + "/" + cluster.parts[i+1].address}).Err(); err != nil {
			return err
		}
	}
	return nil
}
