package testserver

import (
	"context"
	"errors"
	"net"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
	"tap/internal/poll"
)

// MongoDatabase is a database that is empty at first and gone after the test.
type MongoDatabase struct {
	DB *mongo.Database
	// URI names the database, and has no query string.
	URI     string
	Options connectors.Options

	private *server
}

// MongoDB makes a database on the shared server, a replica set of one member.
func MongoDB(t testing.TB) *MongoDatabase {
	t.Helper()
	address, err := sharedMongoDB.address()
	require(t, err)
	database := newMongoDatabase(t, address)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), poll.Deadline)
		defer cancel()
		if err := database.DB.Drop(ctx); err != nil {
			t.Errorf("drop database %s: %v", database.DB.Name(), err)
		}
	})
	return database
}

// PrivateMongoDB makes a database on a server that only this test uses.
func PrivateMongoDB(t testing.TB, replicaSet bool, mongodArgs ...string) *MongoDatabase {
	t.Helper()
	start := startStandalone
	if replicaSet {
		start = startReplicaSet
	}
	private, err := start(mongodArgs...)
	require(t, err)
	t.Cleanup(private.remove)
	database := newMongoDatabase(t, private.address)
	database.private = private
	return database
}

// Restart shuts a private server down cleanly and starts it again.
func (d *MongoDatabase) Restart(t testing.TB) {
	t.Helper()
	require(t, d.private.restart())
}

func newMongoDatabase(t testing.TB, address string) *MongoDatabase {
	t.Helper()
	client, err := connectDirectly(address)
	require(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	name := databaseName()
	uri := "mongodb://" + address + "/" + name
	return &MongoDatabase{DB: client.Database(name), URI: uri, Options: connectors.Options{"uri": uri}}
}

func connectDirectly(address string) (*mongo.Client, error) {
	return mongo.Connect(options.Client().SetHosts([]string{address}).SetDirect(true))
}

func startStandalone(args ...string) (*server, error) {
	return startMongod(accepting, args)
}

func startReplicaSet(args ...string) (*server, error) {
	return startMongod(becomePrimary, append([]string{"--replSet=tap"}, args...))
}

// startFrugalReplicaSet is for a server that lives through many tests. A stock cache grows to half of the memory.
func startFrugalReplicaSet(args ...string) (*server, error) {
	return startReplicaSet(append(args, "--wiredTigerCacheSizeGB=1")...)
}

func startMongod(ready func(context.Context, string) error, args []string) (*server, error) {
	mongod, err := findProgram("mongodb", "mongod")
	if err != nil {
		return nil, err
	}
	s, err := newServer()
	if err != nil {
		return nil, err
	}
	s.ready = ready
	s.command = append([]string{
		mongod, "--dbpath=" + s.dir, "--bind_ip=" + host, "--port=" + portOf(s.address), "--nounixsocket", "--quiet",
		"--setParameter=diagnosticDataCollectionEnabled=false",
		"--setParameter=enableTestCommands=1", "--setParameter=shutdownTimeoutMillisForSignaledShutdown=0",
	}, args...)
	return s, s.start()
}

func accepting(ctx context.Context, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// becomePrimary starts the replica set, and fails until it takes writes.
func becomePrimary(ctx context.Context, address string) error {
	if err := accepting(ctx, address); err != nil {
		return err
	}
	client, err := connectDirectly(address)
	if err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	admin := client.Database("admin")
	var hello struct {
		SetName           string `bson:"setName"`
		IsWritablePrimary bool   `bson:"isWritablePrimary"`
	}
	if err := admin.RunCommand(ctx, bson.M{"hello": 1}).Decode(&hello); err != nil || hello.IsWritablePrimary {
		return err
	}
	if hello.SetName == "" {
		config := bson.M{"_id": "tap", "members": bson.A{bson.M{"_id": 0, "host": address}}}
		if err := admin.RunCommand(ctx, bson.M{"replSetInitiate": config}).Err(); err != nil {
			return err
		}
	}
	return errors.New("the replica set has no primary")
}
