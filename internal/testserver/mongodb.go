package testserver

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/internal/poll"
)

// MongoDatabase is a database that is empty at first and gone after the test.
type MongoDatabase struct {
	DB *mongo.Database
	// URI names the database, and has no query string.
	URI     string
	Options map[string]string

	private *server
}

// MongoDB makes a database on the shared server, a replica set of one member unless [MongoVariant] says otherwise.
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
	return newPrivateMongoDB(t, start, mongodArgs)
}

func newPrivateMongoDB(t testing.TB, start func(...string) (*server, error), args []string) *MongoDatabase {
	t.Helper()
	private, err := start(args...)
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

// AddMember gives a private replica set a second member, and is this database as that member has it.
func (d *MongoDatabase) AddMember(t testing.TB) *MongoDatabase {
	t.Helper()
	member, err := startMongod(accepting, []string{"--replSet=tap"})
	require(t, err)
	t.Cleanup(member.remove)
	config := bson.M{
		"_id": "tap", "version": 2, "settings": bson.M{"heartbeatIntervalMillis": 100},
		"members": bson.A{bson.M{"_id": 0, "host": d.private.address}, bson.M{"_id": 1, "host": member.address}},
	}
	admin := d.DB.Client().Database("admin")
	require(t, admin.RunCommand(t.Context(), bson.M{"replSetReconfig": config}).Err())
	added := newMongoDatabase(t, member.address)
	added.DB = added.DB.Client().Database(d.DB.Name())
	poll.Until(t, "the member's initial sync", func() bool { return added.is(t, "secondary") })
	return added
}

// StepUp makes this member the primary.
func (d *MongoDatabase) StepUp(t testing.TB) {
	t.Helper()
	admin := d.DB.Client().Database("admin")
	poll.Until(t, "an election", func() bool {
		return admin.RunCommand(t.Context(), bson.M{"replSetStepUp": 1}).Err() == nil && d.is(t, "isWritablePrimary")
	})
}

// is reads a flag of the server's answer to hello.
func (d *MongoDatabase) is(t testing.TB, flag string) bool {
	hello, _ := d.DB.RunCommand(t.Context(), bson.M{"hello": 1}).Raw() // no answer has no flag
	set, _ := hello.Lookup(flag).BooleanOK()
	return set
}

// Backup copies a private server's data folders while it is down. Each call of
// restore takes the server back to them.
func (d *MongoDatabase) Backup(t testing.TB) (restore func()) {
	t.Helper()
	backup := t.TempDir()
	copyOf := func(s *server) string { return filepath.Join(backup, filepath.Base(s.dir)) }
	d.whileDown(t, func(s *server) { require(t, os.CopyFS(copyOf(s), os.DirFS(s.dir))) })
	return func() {
		d.whileDown(t, func(s *server) {
			require(t, os.RemoveAll(s.dir))
			require(t, os.CopyFS(s.dir, os.DirFS(copyOf(s))))
		})
	}
}

// whileDown calls do for the server and each of its parts.
func (d *MongoDatabase) whileDown(t testing.TB, do func(*server)) {
	t.Helper()
	servers := append(slices.Clone(d.private.parts), d.private)
	for _, s := range slices.Backward(servers) {
		require(t, s.process.Signal(s.shutDown))
		<-s.exited
		do(s)
	}
	for _, s := range servers {
		require(t, s.start())
	}
	poll.Until(t, "the test's own client to reconnect", func() bool { return d.is(t, "isWritablePrimary") })
}

func newMongoDatabase(t testing.TB, address string) *MongoDatabase {
	t.Helper()
	client, err := connectDirectly(address)
	require(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	name := databaseName()
	uri := "mongodb://" + address + "/" + name
	return &MongoDatabase{DB: client.Database(name), URI: uri, Options: map[string]string{"uri": uri}}
}

func connectDirectly(address string) (*mongo.Client, error) {
	return mongo.Connect(options.Client().SetHosts([]string{address}).SetDirect(true))
}

func startStandalone(args ...string) (*server, error) {
	return startMongod(accepting, args)
}

func startReplicaSet(args ...string) (*server, error) {
	return startMongod(primaryOf("tap"), append([]string{"--replSet=tap"}, args...))
}

func startMongod(ready func(context.Context, string) error, args []string) (*server, error) {
	mongod, err := findMongo("mongod")
	if err != nil {
		return nil, err
	}
	s, err := newServer()
	if err != nil {
		return nil, err
	}
	s.ready = ready
	s.command = slices.Concat([]string{
		mongod, "--dbpath=" + s.dir, "--setParameter=shutdownTimeoutMillisForSignaledShutdown=0",
	}, commonMongoArgs(s), args)
	return s, s.start()
}

// commonMongoArgs suit both mongod and mongos.
func commonMongoArgs(s *server) []string {
	return []string{
		"--bind_ip=" + host, "--port=" + portOf(s.address), "--nounixsocket", "--quiet",
		"--setParameter=diagnosticDataCollectionEnabled=false", "--setParameter=enableTestCommands=1",
	}
}

func accepting(ctx context.Context, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func primaryOf(set string) func(context.Context, string) error {
	return func(ctx context.Context, address string) error { return becomePrimary(ctx, set, address) }
}

// becomePrimary starts the replica set, and fails until it takes writes.
func becomePrimary(ctx context.Context, set, address string) error {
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
		config := bson.M{"_id": set, "members": bson.A{bson.M{"_id": 0, "host": address}}}
		if err := admin.RunCommand(ctx, bson.M{"replSetInitiate": config}).Err(); err != nil {
			return err
		}
	}
	return errors.New("the replica set has no primary")
}
