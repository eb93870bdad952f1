package mongodb

import (
	"context"
	"net"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"

	"tap/connectors"
	"tap/internal/await"
)

// A write whose connection was given up must not land after a newer one. It can
// be in this machine's send buffer, which abruptDialer empties, or at the
// server, where awaitEarlierWrites sees it.

const earlierWritePoll = 20 * time.Millisecond

// abruptDialer makes sockets that drop their unsent bytes when they are closed.
type abruptDialer struct{ net.Dialer }

func (d *abruptDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	socket, err := d.Dialer.DialContext(ctx, network, address)
	if tcp, ok := socket.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only on a socket that is already broken
	}
	return socket, err
}

// awaitEarlierWrites returns once the writes to a collection that the server is
// running for this program and user have ended. Later ones are not waited for.
func (c *conn) awaitEarlierWrites(ctx context.Context, table string) error {
	writes := bson.A{bson.M{"ns": c.db.Name() + "." + table, "op": bson.M{"$in": bson.A{"insert", "update", "remove"}}}}
	for _, kind := range []commandKind{insertCommand, updateCommand, deleteCommand} {
		writes = append(writes, bson.M{"command." + kind.name: table, "ns": bson.M{"$in": bson.A{c.db.Name() + ".$cmd", c.db.Name() + "." + table}}})
	}
	running, err := c.operations(ctx, bson.M{"appName": c.appName, "$or": writes})
	for len(running) > 0 {
		if err := await.Sleep(ctx, earlierWritePoll); err != nil {
			return err
		}
		running, err = c.operations(ctx, bson.M{"opid": bson.M{"$in": running}})
	}
	// A hosted service may refuse to list operations.
	if err = c.explain(err); connectors.IsTransient(err) {
		return err
	}
	return ctx.Err()
}

// operations gives the ids of the user's own running operations that match.
func (c *conn) operations(ctx context.Context, filter bson.M) ([]bson.RawValue, error) {
	pipeline := bson.A{bson.M{"$currentOp": bson.M{}}, bson.M{"$match": filter}, bson.M{"$project": bson.M{"opid": 1}}}
	admin := c.db.Client().Database("admin", options.Database().SetReadConcern(readconcern.Local()))
	cursor, err := admin.Aggregate(ctx, pipeline)
	if err != nil {
		return nil, err
	}
	var found []struct{ OpID bson.RawValue }
	if err := cursor.All(ctx, &found); err != nil {
		return nil, err
	}
	ids := make([]bson.RawValue, len(found))
	for i := range found {
		ids[i] = found[i].OpID
	}
	return ids, nil
}
