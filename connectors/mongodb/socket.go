package mongodb

import (
	"context"
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/description"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/mnet"
)

// socket is one of the driver's network connections. The driver's usual calls
// let their caller choose neither the connection nor the logical session.
type socket struct{ *mnet.Connection }

// checkOut takes a socket to the primary from the pool. Close gives it back.
func (c *client) checkOut(ctx context.Context) (socket, error) {
	if limit := c.topology.GetServerSelectionTimeout(); limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	server, err := c.topology.SelectServer(ctx, primarySelector{})
	if err != nil {
		return socket{}, err
	}
	connection, err := server.Connection(ctx)
	return socket{connection}, err
}

type primarySelector struct{}

func (primarySelector) SelectServer(deployment description.Topology, servers []description.Server) ([]description.Server, error) {
	if deployment.Kind != description.TopologyKindReplicaSetWithPrimary && deployment.Kind != description.TopologyKindReplicaSetNoPrimary {
		return servers, nil
	}
	return slices.DeleteFunc(slices.Clone(servers), func(s description.Server) bool { return s.Kind != description.ServerKindRSPrimary }), nil
}

// run sends the command that has the fields of all the parts, once. After an
// error that is not [answered], the socket can only be closed.
func (s socket) run(ctx context.Context, database string, parts ...bson.Raw) (reply bson.Raw, err error) {
	lent := &mnet.Connection{ReadWriteCloser: keptOpen{s.ReadWriteCloser}, Describer: s.Describer, Compressor: s.Compressor}
	err = driver.Operation{
		Database:      database,
		Deployment:    driver.SingleConnectionDeployment{C: lent},
		OmitMaxTimeMS: true,
		CommandFn: func(command []byte, _ description.SelectedServer) ([]byte, error) {
			for _, part := range parts {
				command = append(command, part[4:len(part)-1]...)
			}
			return command, nil
		},
		ProcessResponseFn: func(_ context.Context, response bsoncore.Document, _ driver.ResponseInfo) error {
			reply = bson.Raw(response)
			return nil
		},
	}.Execute(ctx)
	return reply, err
}

// keptOpen keeps the driver from returning a socket to the pool after one command.
type keptOpen struct{ mnet.ReadWriteCloser }

func (keptOpen) Close() error { return nil }

// answered reports whether a command's outcome came from the server, which has then finished with it.
func answered(err error) bool {
	refusal, _ := errors.AsType[driver.Error](err)
	return err == nil || refusal.Code != 0 || errors.As(err, new(driver.WriteCommandError))
}

// part encodes a field of a command, and any others after it.
func part(name string, value any, others bson.M) bson.Raw {
	fields := bson.D{{Key: name, Value: value}}
	for name, value := range others {
		fields = append(fields, bson.E{Key: name, Value: value})
	}
	encoded, _ := bson.Marshal(fields) // plain values always encode
	return encoded
}

// affected reads how many documents a command counted, wrote or matched.
func affected(reply bson.Raw) int {
	n, _ := reply.Lookup("n").AsInt64OK()
	return int(n)
}
