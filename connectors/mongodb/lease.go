package mongodb

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/connectors"
)

// leaser keeps each flow's lease in the target, and sends writes behind its fence.
type leaser struct {
	client *client
	// fence is nil until a lease has been swapped.
	fence atomic.Pointer[fence]
	// unfenced has the sessions for a cluster's transactions until then.
	unfenced *fence
}

// leaseRecord is a document of [connectors.LeaseTable].
type leaseRecord struct {
	Flow             string `bson:"_id"`
	connectors.Lease `bson:",inline"`
	// Sessions and Sockets are the ways by which a write may still arrive; see fence.go.
	Sessions []bson.Binary `bson:"sessions,omitempty"`
	Sockets  []socketID    `bson:"sockets,omitempty"`
}

func (l *leaser) Lease(ctx context.Context, flow string) (connectors.Lease, error) {
	record, err := l.readLease(ctx, flow)
	return record.Lease, l.explainLease(err)
}

func (l *leaser) readLease(ctx context.Context, flow string) (leaseRecord, error) {
	var record leaseRecord
	err := l.client.latest(connectors.LeaseTable).FindOne(ctx, bson.M{idField: flow}).Decode(&record)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return leaseRecord{}, nil
	}
	return record, err
}

func (l *leaser) SwapLease(ctx context.Context, flow string, old, next connectors.Lease) error {
	return l.explainLease(l.swapLease(ctx, leaseRecord{Flow: flow, Lease: old}, leaseRecord{Flow: flow, Lease: next}))
}

func (l *leaser) swapLease(ctx context.Context, old, next leaseRecord) error {
	if next.Lease == (connectors.Lease{}) {
		return l.removeLease(ctx, old)
	}
	f := l.fence.Load()
	if f == nil || f.flow != next.Flow || f.epoch != next.Epoch {
		f, next.Sessions = newFence(l.client, next.Flow, next.Epoch)
	}
	replaced, err := l.replaceLease(ctx, old, next)
	if err != nil {
		return err
	}
	if next.Epoch != old.Epoch {
		if err := f.fenceOff(ctx, replaced); err != nil {
			return err
		}
	}
	l.fence.Store(f)
	return nil
}

// replaceLease stores next's lease and adds its sessions. It gives the record as it was.
func (l *leaser) replaceLease(ctx context.Context, old, next leaseRecord) (replaced leaseRecord, err error) {
	leases := l.client.latest(connectors.LeaseTable)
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

func (l *leaser) removeLease(ctx context.Context, old leaseRecord) error {
	if old.Lease == (connectors.Lease{}) {
		stored, err := l.readLease(ctx, old.Flow)
		if err == nil && stored.Lease != old.Lease {
			return connectors.ErrLeaseLost
		}
		return err
	}
	result, err := l.client.latest(connectors.LeaseTable).DeleteOne(ctx, old)
	if err == nil && result.DeletedCount == 0 {
		return connectors.ErrLeaseLost
	}
	return err
}

func (l *leaser) explainLease(err error) error {
	if hasCode(err, codeUnauthorized) {
		return connectors.WithRemedy(fmt.Errorf("%w: it may not write %s", connectors.ErrNoLeases, connectors.LeaseTable),
			"give the user the role readWrite on %s", l.client.db.Name())
	}
	return l.client.explain(err)
}
