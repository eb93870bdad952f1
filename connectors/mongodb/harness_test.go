package mongodb_test

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/mongodb"
	"tap/internal/expect"
	"tap/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

func TestSourceSuite(t *testing.T) { t.Parallel(); connectortest.Source(t, newHarness) }
func TestLogSuite(t *testing.T)    { t.Parallel(); connectortest.Log(t, newHarness) }
func TestTargetSuite(t *testing.T) { t.Parallel(); connectortest.Target(t, newHarness) }
func TestLeaseSuite(t *testing.T)  { t.Parallel(); connectortest.Leases(t, newHarness) }

func newHarness(t *testing.T) connectortest.Harness {
	server := testserver.MongoDB(t)
	return connectortest.Harness{Driver: mongodb.Driver(), Options: server.Options, Database: database{server.DB}, Schemaless: true}
}

// database reads and writes through the driver's own marshalling.
type database struct{ *mongo.Database }

func (d database) Create(t testing.TB, table connectors.Table) {
	expect.NoError(t, d.CreateCollection(t.Context(), table.Name, options.CreateCollection().SetChangeStreamPreAndPostImages(bson.M{"enabled": true})))
}

func (d database) Drop(t testing.TB, table string) {
	expect.NoError(t, d.Collection(table).Drop(t.Context()))
}

func (d database) inTransaction(t testing.TB, writes func(context.Context) (any, error)) {
	t.Helper()
	expect.NoError(t, d.Client().UseSession(t.Context(), func(ctx context.Context) error {
		_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, writes)
		return err
	}))
}

func (d database) Insert(t testing.TB, table string, rows ...connectors.Record) {
	var documents []bson.D
	for _, row := range rows {
		documents = append(documents, toDocument(row))
	}
	d.inTransaction(t, func(ctx context.Context) (any, error) { return d.Collection(table).InsertMany(ctx, documents) })
}

func (d database) Update(t testing.TB, table string, match, set connectors.Record) {
	collection := d.Collection(table)
	d.inTransaction(t, func(ctx context.Context) (any, error) {
		if set.Index("_id") < 0 {
			return collection.UpdateOne(ctx, toDocument(match), bson.M{"$set": toDocument(set)})
		}
		var moved bson.D
		if err := collection.FindOneAndDelete(ctx, toDocument(match)).Decode(&moved); err != nil {
			return nil, err
		}
		moved[0].Value = toDriver(set.Get("_id"))
		return collection.InsertOne(ctx, moved)
	})
}

func (d database) Delete(t testing.TB, table string, match connectors.Record) {
	_, err := d.Collection(table).DeleteOne(t.Context(), toDocument(match))
	expect.NoError(t, err)
}

func (d database) Rows(t testing.TB, table string) []connectors.Record {
	cursor, err := d.Collection(table).Find(t.Context(), bson.D{})
	expect.NoError(t, err)
	var documents []bson.D
	expect.NoError(t, cursor.All(t.Context(), &documents))
	var rows []connectors.Record
	for _, document := range documents {
		rows = append(rows, fromDriver(document).Object())
	}
	return rows
}

func toDocument(row connectors.Record) bson.D {
	document := bson.D{}
	for i, name := range row.Names {
		document = append(document, bson.E{Key: name, Value: toDriver(row.Values[i])})
	}
	return document
}

func toDriver(v connectors.Value) any {
	switch v.Kind() {
	case connectors.KindNull:
		return nil
	case connectors.KindBool:
		return v.Bool()
	case connectors.KindInt:
		return v.Int()
	case connectors.KindFloat:
		return v.Float()
	case connectors.KindDecimal:
		number, _ := bson.ParseDecimal128(v.Text())
		return number
	case connectors.KindBytes:
		return []byte(v.Text())
	case connectors.KindDate, connectors.KindDateTime, connectors.KindInstant:
		return v.Time()
	case connectors.KindObject:
		return toDocument(v.Object())
	case connectors.KindArray:
		elements := bson.A{}
		for _, element := range v.Array() {
			elements = append(elements, toDriver(element))
		}
		return elements
	default:
		return v.Text()
	}
}

func fromDriver(x any) connectors.Value {
	switch x := x.(type) {
	case int32:
		return connectors.Int32(x)
	case bson.Decimal128:
		return connectors.Decimal(x.String())
	case bson.Binary:
		return connectors.Bytes(x.Data)
	case bson.DateTime:
		return connectors.Instant(x.Time())
	case bson.D:
		var row connectors.Record
		for _, field := range x {
			row = row.With(field.Key, fromDriver(field.Value))
		}
		return connectors.Object(row)
	case bson.A:
		var elements []connectors.Value
		for _, element := range x {
			elements = append(elements, fromDriver(element))
		}
		return connectors.Array(elements)
	default:
		return connectortest.Row("", x).Values[0]
	}
}

type connector interface {
	connectors.LogSource
	connectors.Rewinder
	connectors.Leaser
}

func tryConnect(t testing.TB, given connectors.Options) (connector, error) {
	t.Helper()
	resolved, err := mongodb.Driver().Resolve(given)
	expect.NoError(t, err)
	conn, err := mongodb.Driver().Connect(t.Context(), connectors.Config{Options: resolved, Log: slog.New(slog.DiscardHandler), MaxConnections: 1})
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { expect.NoError(t, conn.Close()) })
	return conn.(connector), nil
}

// fixture is a database, reached both by the connector and by the driver.
type fixture struct {
	*testing.T
	*testserver.MongoDatabase
	conn connector
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	return fixtureOn(t, testserver.MongoDB(t))
}

func fixtureOn(t *testing.T, server *testserver.MongoDatabase) fixture {
	t.Helper()
	conn, err := tryConnect(t, server.Options)
	expect.NoError(t, err)
	return fixture{t, server, conn}
}

// parse reads Extended JSON.
func parse(t testing.TB, text string) bson.Raw {
	t.Helper()
	var document bson.Raw
	expect.NoError(t, bson.UnmarshalExtJSON([]byte(text), false, &document))
	return document
}

// run runs a command that is written in Extended JSON.
func (f fixture) run(command string) {
	f.Helper()
	expect.NoError(f, f.DB.RunCommand(f.Context(), parse(f, command)).Err())
}

func (f fixture) admin(command bson.D) {
	f.Helper()
	expect.NoError(f, f.DB.Client().Database("admin").RunCommand(f.Context(), command).Err())
}

func (f fixture) insert(collection string, documents ...any) {
	f.Helper()
	_, err := f.DB.Collection(collection).InsertMany(f.Context(), documents)
	expect.NoError(f, err)
}

// documents reads a collection in the order of _id.
func (f fixture) documents(collection string) []bson.Raw {
	f.Helper()
	cursor, err := f.DB.Collection(collection).Find(f.Context(), bson.D{}, options.Find().SetSort(bson.M{"_id": 1}))
	expect.NoError(f, err)
	var documents []bson.Raw
	expect.NoError(f, cursor.All(f.Context(), &documents))
	return documents
}

// expect compares a collection, in the order of _id, with relaxed Extended JSON.
func (f fixture) expect(collection string, want ...string) {
	f.Helper()
	var got []string
	for _, document := range f.documents(collection) {
		text, err := bson.MarshalExtJSON(document, false, false)
		expect.NoError(f, err)
		got = append(got, string(text))
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		f.Fatalf("%s holds\n%.2000s\nwant\n%s", collection, got, want)
	}
}
