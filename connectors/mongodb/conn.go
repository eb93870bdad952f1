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
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/xoptions"
	"golang.org/x/sync/semaphore"

	"tap/connectors"
	"tap/internal/spell"
)

const (
	idField = "_id"
	// closeTimeout bounds the courtesy of ending cursors and sessions on the server.
	closeTimeout = 2 * time.Second

	wireVersion60 = 17
	wireVersion70 = 21
)

type conn struct {
	db       *mongo.Database
	topology *topology.Topology
	// writeConcern is that part of a command.
	writeConcern        bson.Raw
	standalone, sharded bool
	// readSlots bounds the table reads that are at the server at once.
	readSlots *semaphore.Weighted
	// fence is nil until a lease has been swapped.
	fence atomic.Pointer[fence]
	// unfenced has the sessions for a cluster's transactions until then.
	unfenced *fence
	// namesPaths means that change events tell a dotted name from a path.
	namesPaths bool
}

var (
	_ connectors.LogSource = (*conn)(nil)
	_ connectors.Rewinder  = (*conn)(nil)
	_ connectors.KeyLister = (*target)(nil)
	_ connectors.Finisher  = (*target)(nil)
	_ connectors.Memoizer  = (*target)(nil)
)

func connect(ctx context.Context, config connectors.Config) (connectors.Conn, error) {
	settings, uri, err := clientOptions(config.Options)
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
	client, err := mongo.Connect(settings)
	if err != nil {
		return nil, err
	}
	c := &conn{
		db:           client.Database(uri.Database),
		writeConcern: concernPart(settings.WriteConcern, uri),
		topology:     deployment,
		readSlots:    semaphore.NewWeighted(int64(cmp.Or(config.MaxConnections, 4))),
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

func (c *conn) checkAccess(ctx context.Context) error {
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
	c.unfenced, _ = newFence(c, "", 0)
	_, err = c.Tables(ctx)
	return err
}

func (c *conn) Close() error {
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

func (c *conn) hello(ctx context.Context) (serverState, error) {
	var state serverState
	err := c.db.RunCommand(ctx, bson.M{"hello": 1}).Decode(&state)
	return state, c.explain(err)
}

func (c *conn) Tables(ctx context.Context) ([]string, error) {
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
func (c *conn) existing(ctx context.Context, name string) (*collectionInfo, error) {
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
