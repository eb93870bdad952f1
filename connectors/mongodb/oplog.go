package mongodb

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
)

// oplog tells where the server's log ends, and whether it still has the history that a flow has read.
type oplog struct{ client *client }

// head is the place after the server's latest write.
func (o *oplog) head(ctx context.Context) (place, error) {
	server, err := o.client.hello(ctx)
	switch {
	case err != nil:
		return place{}, err
	case server.OperationTime.IsZero():
		return place{}, connectors.WithRemedy(errors.New("the server is standalone, and CDC needs a replica set"),
			"restart mongod with --replSet rs0 and run rs.initiate() once, or copy without CDC by full_sync()")
	case o.client.sharded:
		latest, err := o.client.syncShards(ctx)
		return place{Time: latest}, err
	}
	return place{Time: timeOf(server.OperationTime)}, nil
}

// A server that was restored from a backup resumes a stream at any time, even
// one of a history that it never had, and the role read cannot see the oplog. So
// a position has a witness: the time of the last event known in the database. A
// server that still has that event has all those before it.

const (
	oneSecond clusterTime = 1 << 32
	// witnessSearch bounds the search for a database's last event, which may lie far back in a busy oplog.
	witnessSearch = 2 * time.Second
	probeEvents   = 1000
)

func errRestored() error {
	return connectors.WithRemedy(errors.New("the server lacks changes that the flow has read, so it was restored from an older backup or replaced"),
		"reset the flow to load it again")
}

// checkHistory fails if the server's history is not the one that led to a place.
func (o *oplog) checkHistory(ctx context.Context, at place, witness clusterTime) error {
	server, err := o.client.hello(ctx)
	// A secondary's or a router's clock may trail the one that gave the place.
	upToDate := server.Primary && server.SetName != ""
	switch {
	case err != nil:
		return err
	case upToDate && timeOf(server.OperationTime) < max(at.Time, witness):
		return errRestored()
	case witness == 0:
		return nil
	}
	found, err := o.hasEventAt(ctx, witness)
	switch {
	case hasCode(err, codeHistoryLost):
		// The oplog begins after the witness. If it reaches the place, it begins before any restore too.
		return nil
	case err == nil && !found:
		return errRestored()
	default:
		return o.client.explain(err)
	}
}

// probe streams the tokens of all the database's events.
func (o *oplog) probe(ctx context.Context, from clusterTime, batchSize int32) (*mongo.ChangeStream, error) {
	settings := options.ChangeStream().SetStartAtOperationTime(from.timestamp()).SetShowExpandedEvents(true)
	return o.client.db.Watch(ctx, bson.A{bson.M{"$project": bson.M{idField: 1}}}, settings.SetBatchSize(batchSize).SetMaxAwaitTime(idleWait))
}

func (o *oplog) hasEventAt(ctx context.Context, at clusterTime) (bool, error) {
	events, err := o.probe(ctx, at, 1)
	if err != nil {
		return false, err
	}
	defer closeCursor(events)
	for {
		read, found, err := o.nextProbed(ctx, events)
		if err != nil || found || read > at {
			return found && read == at, err
		}
	}
}

// nextProbed gives the time of a probe's next event, or else how far the server has read.
func (o *oplog) nextProbed(ctx context.Context, events *mongo.ChangeStream) (read clusterTime, found bool, err error) {
	found = events.TryNext(ctx)
	token := events.ResumeToken()
	err = events.Err()
	switch {
	case found:
		token = events.Current.Lookup(idField).Value
	case err == nil && o.client.sharded:
		_, err = o.client.syncShards(ctx)
	}
	if err != nil {
		return 0, false, err
	}
	at, err := placeOfToken(token)
	return at.Time, found, err
}

// findWitness gives the time of the database's last event, or of the latest that
// it finds in time, or 0. It looks ever further back from head, and halves the
// range once that holds more events than one probe takes.
func (o *oplog) findWitness(ctx context.Context, head clusterTime) (witness clusterTime, err error) {
	search, cancel := context.WithTimeout(ctx, witnessSearch)
	defer cancel()
	from, to, stride := oneSecond, head, oneSecond
	for from <= to {
		start := from
		if to-from > oneSecond {
			stride = min(stride, (to-from)/8) * 4
			start = to - stride
		}
		last, count, err := o.lastProbed(search, start, to)
		switch {
		case hasCode(err, codeHistoryLost):
			from = max(start+1, min(start+oneSecond, to))
		case err != nil && mongo.IsTimeout(err), search.Err() != nil:
			return max(witness, last), ctx.Err()
		case err != nil:
			return 0, o.client.explain(err)
		case count == 0:
			to = start - 1
		case count < probeEvents:
			return last, nil
		default:
			witness, from = last, last+1
		}
	}
	return witness, nil
}

// lastProbed reads a probe's first batch, which a replica set fills without
// waiting. A router's is empty, so there it reads on until it has passed to.
func (o *oplog) lastProbed(ctx context.Context, from, to clusterTime) (last clusterTime, count int, err error) {
	events, err := o.probe(ctx, from, probeEvents)
	if err != nil {
		return 0, 0, err
	}
	defer closeCursor(events)
	for count < probeEvents {
		read, found, err := o.nextProbed(ctx, events)
		if err != nil {
			return last, count, err
		}
		if found {
			last = read
			count++
		}
		if events.RemainingBatchLength() == 0 && (!o.client.sharded || read > to || events.ID() == 0) {
			break
		}
	}
	return last, count, nil
}
