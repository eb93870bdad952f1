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
}

func (c *conn) Lease(ctx context.Context, flow string) (connectors.Lease, error) {
	var record leaseRecord
	err := c.latest(connectors.LeaseTable).FindOne(ctx, bson.M{idField: flow}).Decode(&record)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return connectors.Lease{}, nil
	}
	return record.Lease, c.explainLease(err)
}

func (c *conn) SwapLease(ctx context.Context, flow string, old, next connectors.Lease) error {
	swapped, err := c.swapRecord(ctx, leaseRecord{flow, old}, leaseRecord{flow, next})
	if err != nil {
		return c.explainLease(err)
	}
	if !swapped {
		return connectors.ErrLeaseLost
	}
	c.held.Store(&leaseRecord{flow, next})
	return nil
}

// swapRecord reports whether the stored record was old.
func (c *conn) swapRecord(ctx context.Context, old, next leaseRecord) (bool, error) {
	leases := c.latest(connectors.LeaseTable)
	var none connectors.Lease
	switch {
	case old.Lease == none && next.Lease == none:
		stored, err := c.Lease(ctx, old.Flow)
		return stored == none, err
	case old.Lease == none:
		_, err := leases.InsertOne(ctx, next)
		if hasCode(err, codeDuplicateKey) {
			return false, nil
		}
		return true, err
	case next.Lease == none:
		result, err := leases.DeleteOne(ctx, old)
		return err == nil && result.DeletedCount == 1, err
	default:
		result, err := leases.UpdateOne(ctx, old, bson.M{"$set": next.Lease})
		return err == nil && result.MatchedCount == 1, err
	}
}

// checkLease fails if another epoch has begun since this connection's.
func (c *conn) checkLease(ctx context.Context) error {
	held := c.held.Load()
	if held == nil {
		return nil
	}
	stored, err := c.Lease(ctx, held.Flow)
	if err == nil && stored.Epoch != held.Epoch {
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
