package mongodb

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/description"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/mnet"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"

	"tap/connectors"
)

var errOtherServer = errors.New("the address now leads to another MongoDB server")

func (c *conn) Identity(ctx context.Context) (connectors.Identity, error) {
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
