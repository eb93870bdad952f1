package stage

import (
	"cmp"
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"

	"tap/connectors"
	"tap/repl/demo"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// mongoViews is the database that takes the demo's views. The demo marks each
// collection that it makes with a validator that holds only a comment.
type mongoViews struct {
	db     *mongo.Database
	source graph.DataSource
}

func viewCollections() []string {
	return []string{demo.View, demo.Summary, exerciseName, demo.LearnersView}
}

// openMongoViews changes nothing on the server, and fails if another's collection is in the way.
func openMongoViews(ctx context.Context, h *home.Home, uri string) (*mongoViews, error) {
	// The driver's errors can quote the URI, which may hold a password.
	malformed := errors.New("the URI is not of the form mongodb://HOST:PORT/DATABASE")
	parsed, err := connstring.ParseAndValidate(uri)
	if err != nil {
		return nil, malformed
	}
	database := cmp.Or(parsed.Database, defaultDatabase)
	// Saving comes first, since the connector explains a failure to connect.
	source, err := h.SaveDataSource(ctx, dataSource(demo.Views, "mongodb", map[string]string{"uri": uri, "database": database}))
	if err != nil {
		return nil, err
	}
	client, err := mongo.Connect(options.Client().SetServerSelectionTimeout(connectTimeout).ApplyURI(uri))
	if err != nil {
		return nil, malformed
	}
	views := &mongoViews{db: client.Database(database), source: source}
	if err := views.checkNothingForeign(ctx); err != nil {
		views.close()
		return nil, err
	}
	return views, nil
}

func (v *mongoViews) checkNothingForeign(ctx context.Context) error {
	collections, err := v.db.ListCollectionSpecifications(ctx, bson.M{"name": bson.M{"$in": viewCollections()}})
	if err != nil {
		return connectors.WithRemedy(err, "check that the server is up, and that the user may write to the database %s", v.db.Name())
	}
	var foreign []string
	for _, collection := range collections {
		if comment, _ := collection.Options.Lookup("validator", "$comment").StringValueOK(); comment != demo.Mark {
			foreign = append(foreign, collection.Name)
		}
	}
	return refuseForeign("collections", foreign)
}

// renew leaves the demo's collections empty and marked.
func (v *mongoViews) renew(ctx context.Context) error {
	marked := options.CreateCollection().SetValidator(bson.M{"$comment": demo.Mark})
	for _, name := range viewCollections() {
		if err := v.db.Collection(name).Drop(ctx); err != nil {
			return err
		}
		if err := v.db.CreateCollection(ctx, name, marked); err != nil {
			return err
		}
	}
	return nil
}

func (v *mongoViews) close() { _ = v.db.Client().Disconnect(context.Background()) }
