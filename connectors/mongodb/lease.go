package mongodb

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/connectors"
)

var _ connectors.Leaser = (*conn)(nil)

// leaseRecord is a document of [connectors.LeaseTable].
type leaseRecord struct {
	Flow             string `bson:"_id"`
	connectors.Lease `bson:",inline"`
	// Sessions and Sockets are the ways by which a write may still arrive; see fence.go.
	Sessions []bson.Binary `bson:"sessions,omitempty"`
	Sockets  []socketID    `bson:"sockets,omitempty"`
}

func (c *conn) Lease(ctx context.Context, flow string) (connectors.Lease, error) {
	record, err := c.readLease(ctx, flow)
	return record.Lease, c.explainLease(err)
}

func (c *conn) readLease(ctx context.Context, flow string) (leaseRecord, error) {
	var record leaseRecord
	err := c.latest(connectors.LeaseTable).FindOne(ctx, bson.M{idField: flow}).Decode(&record)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return leaseRecord{}, nil
	}
	return record, err
}

func (c *conn) SwapLease(ctx context.Context, flow string, old, next connectors.Lease) error {
	return c.explainLease(c.swapLease(ctx, leaseRecord{Flow: flow, Lease: old}, leaseRecord{Flow: flow, Lease: next}))
}

func (c *conn) swapLease(ctx context.Context, old, next leaseRecord) error {
	if next.Lease == (connectors.Lease{}) {
		return c.removeLease(ctx, old)
	}
	f := c.fence.Load()
	if f == nil || f.flow != next.Flow || f.epoch != next.Epoch {
		f, next.Sessions = newFence(c, next.Flow, next.Epoch)
	}
	replaced, err := c.replaceLease(ctx, old, next)
	if err != nil {
		return err
	}
	if next.Epoch != old.Epoch {
		if err := f.shutOut(ctx, replaced); err != nil {
			return err
		}
	}
	c.fence.Store(f)
	return nil
}

// replaceLease stores next's lease and adds its sessions. It gives the record as it was.
func (c *conn) replaceLease(ctx context.Context, old, next leaseRecord) (replaced leaseRecord, err error) {
	leases := c.latest(connectors.LeaseTable)
	if old.Lease == (connectors.Lease{}) {
		_, err = leases.InsertOne(ctx, next)
	} else {
		update := bson.M{"$set": next.Lease}
		if len(next.Sessions) > 0 {
			update["$push"] = bson.M{"sessions": bson.M{"$each": next.Sessions}}
		}
		err = leases.FindOneAndUpdate(ctx, old, update).Decode(&replaced)
	}
	if hasCode(err, codeDuplicateKey) || errors.Is(err, mongo.ErrNoDocuments) {
		return replaced, connectors.ErrLeaseLost
	}
	return replaced, err
}

func (c *conn) removeLease(ctx context.Context, old leaseRecord) error {
	if old.Lease == (connectors.Lease{}) {
		stored, err := c.readLease(ctx, old.Flow)
		if err == nil && stored.Lease != old.Lease {
			return connectors.ErrLeaseLost
		}
		return err
	}
	result, err := c.latest(connectors.LeaseTable).DeleteOne(ctx, old)
	if err == nil && result.DeletedCount == 0 {
		return connectors.ErrLeaseLost
	}
	return err
}

func (c *conn) explainLease(err error) error {
	if hasCode(err, codeUnauthorized) {
		return connectors.WithRemedy(fmt.Errorf("%w: it may not write %s", connectors.ErrNoLeases, connectors.LeaseTable),
			"give the user the role readWrite on %s", c.db.Name())
	}
	return c.explain(err)
}
