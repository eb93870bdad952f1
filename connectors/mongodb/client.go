package mongodb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/description"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/mnet"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/xoptions"

	"tap/connectors"
	"tap/internal/spell"
)

const (
	idField = "_id"
	// closeTimeout bounds the wait for ending cursors and sessions on the server.
	closeTimeout = 2 * time.Second

	wireVersion60 = 17
	wireVersion70 = 21
)

// client is the driver's connection to one database. It knows the kind of
// deployment, looks up collections, and translates errors.
type client struct {
	db       *mongo.Database
	topology *topology.Topology
	// writeConcern is that part of a command.
	writeConcern        bson.Raw
	standalone, sharded bool
	// namesPaths means that change events tell a dotted name from a path.
	namesPaths bool
}

func newClient(ctx context.Context, given connectors.Options) (*client, error) {
	settings, uri, err := clientOptions(given)
	if err != nil {
		return nil, err
	}
	deployment, err := newTopology(settings)
	if err != nil {
		return nil, err
	}
	if err := xoptions.SetInternalClientOptions(settings, "deployment", deployment); err != nil {
		return nil, err
	}
	connected, err := mongo.Connect(settings)
	if err != nil {
		return nil, err
	}
	c := &client{
		db:           connected.Database(uri.Database),
		writeConcern: concernPart(settings.WriteConcern, uri),
		topology:     deployment,
	}
	if err := c.checkAccess(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func concernPart(concern *writeconcern.WriteConcern, uri *connstring.ConnString) bson.Raw {
	fields := bson.M{"w": cmp.Or[any](concern.W, "majority")}
	if concern.Journal != nil {
		fields["j"] = *concern.Journal
	}
	if millis, _ := writeTimeout(uri); millis > 0 {
		fields["wtimeout"] = millis
	}
	return part("writeConcern", fields, nil)
}

func (c *client) checkAccess(ctx context.Context) error {
	server, err := c.hello(ctx)
	if err != nil {
		return err
	}
	if server.MaxWireVersion < wireVersion60 {
		return connectors.WithRemedy(errors.New("the server is older than MongoDB 6.0"), "upgrade it")
	}
	c.sharded = server.Message == "isdbgrid"
	c.standalone = server.SetName == "" && !c.sharded
	c.namesPaths = server.MaxWireVersion >= wireVersion70
	_, err = c.Tables(ctx)
	return err
}

func (c *client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return c.db.Client().Disconnect(ctx)
}

// serverState is the server's answer to hello.
type serverState struct {
	SetName        string    `bson:"setName"`
	Primary        bool      `bson:"isWritablePrimary"`
	MaxWireVersion int       `bson:"maxWireVersion"`
	LocalTime      time.Time `bson:"localTime"`
	Message        string    `bson:"msg"`
	// OperationTime is that of the latest write. A server with no oplog gives none.
	OperationTime bson.Timestamp `bson:"operationTime"`
}

func (c *client) hello(ctx context.Context) (serverState, error) {
	var state serverState
	err := c.db.RunCommand(ctx, bson.M{"hello": 1}).Decode(&state)
	return state, c.explain(err)
}

func (c *client) Tables(ctx context.Context) ([]string, error) {
	names, err := c.db.ListCollectionNames(ctx, bson.D{})
	slices.Sort(names)
	internal := func(name string) bool { return strings.HasPrefix(name, "system.") || name == connectors.LeaseTable }
	return slices.DeleteFunc(names, internal), c.explain(err)
}

// collectionInfo is an entry of listCollections.
type collectionInfo struct {
	// Type is collection, view or timeseries.
	Type    string
	Info    struct{ UUID bson.Binary }
	Options struct {
		Capped    bool
		Collation struct{ Locale string }
		PreImages struct{ Enabled bool } `bson:"changeStreamPreAndPostImages"`
	}
}

// isView also holds for a time series, which likewise has no _id index and no change stream.
func (i *collectionInfo) isView() bool { return i.Type != "collection" }

func (i *collectionInfo) uuid() string {
	id, _ := uuid.FromBytes(i.Info.UUID.Data) // a view has none
	return id.String()
}

// lookUp gives nil for a collection that does not exist.
func lookUp(ctx context.Context, db *mongo.Database, name string) (*collectionInfo, error) {
	cursor, err := db.ListCollections(ctx, bson.M{"name": name})
	if err != nil {
		return nil, err
	}
	var found []*collectionInfo
	if err := cursor.All(ctx, &found); err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// existing wraps ErrNoTable for a collection that does not exist.
func (c *client) existing(ctx context.Context, name string) (*collectionInfo, error) {
	info, err := lookUp(ctx, c.db, name)
	if info != nil || err != nil {
		return info, c.explain(err)
	}
	names, _ := c.Tables(ctx) // only for the hint
	return nil, fmt.Errorf("%w %q in %s%s", connectors.ErrNoTable, name, c.db.Name(), spell.Hint(name, names))
}

// closeCursor frees a cursor or a change stream, even after its context has ended.
func closeCursor(cursor interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = cursor.Close(ctx) // the server also drops idle cursors by itself
}

// latest is a collection whose reads see every acknowledged write, at any write concern.
func (c *client) latest(table string) *mongo.Collection {
	return c.db.Collection(table, options.Collection().SetReadConcern(readconcern.Local()))
}

func (c *client) isEmpty(ctx context.Context, table string) (bool, error) {
	n, err := c.latest(table).CountDocuments(ctx, bson.D{}, options.Count().SetLimit(1))
	return n == 0, c.explain(err)
}

var errOtherServer = errors.New("the address now leads to another MongoDB server")

func (c *client) Identity(ctx context.Context) (connectors.Identity, error) {
	s, err := c.checkOut(ctx)
	if err != nil {
		return connectors.Identity{}, c.explain(err)
	}
	defer s.Close()
	server, err := s.deploymentID(ctx)
	return connectors.Identity{Server: server, Database: c.db.Name()}, c.explain(err)
}

// deploymentID is the UUID of a collection that every deployment makes once and
// all its members share. A user who may not see that gets the replica set's
// name, which is less distinctive.
func (s socket) deploymentID(ctx context.Context) (string, error) {
	reply, err := s.run(ctx, "admin", part("listCollections", 1, bson.M{"filter": bson.M{"name": "system.version"}}))
	if err != nil && !hasCode(err, codeUnauthorized) {
		return "", err
	}
	if _, id, ok := reply.Lookup("cursor", "firstBatch", "0", "info", "uuid").BinaryOK(); ok {
		parsed, err := uuid.FromBytes(id)
		return parsed.String(), err
	}
	return s.Description().SetName, nil
}

// newTopology makes the driver's pools so that all their sockets lead to one
// deployment. That covers those that the driver opens by itself, to retry a
// call or to resume a change stream.
func newTopology(settings *options.ClientOptions) (*topology.Topology, error) {
	config, err := topology.NewConfig(settings, nil)
	if err != nil {
		return nil, err
	}
	first := new(atomic.Pointer[string])
	check := topology.WithHandshaker(func(h driver.Handshaker) driver.Handshaker { return identityCheck{h, first} })
	config.ServerOpts = append(config.ServerOpts, topology.WithConnectionOptions(func(given ...topology.ConnectionOption) []topology.ConnectionOption {
		return append(given, check)
	}))
	return topology.New(config)
}

// identityCheck fails the handshake of a socket that reaches another deployment than the first one did.
type identityCheck struct {
	driver.Handshaker
	first *atomic.Pointer[string]
}

func (h identityCheck) FinishHandshake(ctx context.Context, connection *mnet.Connection) error {
	err := h.Handshaker.FinishHandshake(ctx, connection)
	if err != nil || connection.Description().Kind == description.ServerKindRSArbiter {
		return err
	}
	id, err := socket{connection}.deploymentID(ctx)
	if err != nil {
		return err
	}
	h.first.CompareAndSwap(nil, &id)
	if id != *h.first.Load() {
		return errOtherServer
	}
	return nil
}
