package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"tap/connectors"
	"tap/internal/poll"
	"tap/repl/demo"
)

const (
	changesPerSecond = 1000
	// trafficWriters is enough that a slow commit does not delay the next.
	trafficWriters = 32
	// The most that tap's p99 may be, as a multiple of each loop's.
	bareLoopLimit, batchingLoopLimit = 3, 1.5
)

// steadyTraffic commits one-row transactions, each on an order of its own.
type steadyTraffic struct {
	*lab
	source shop
	random *rand.Rand
	// updates are used in turn. Each takes an order's id.
	updates []string
}

func measureLag(l *lab) {
	source := l.multiplyShop("lagging", 1, demo.Tables()...)
	traffic := steadyTraffic{lab: l, source: source, random: rand.New(rand.NewPCG(1, 0))}
	traffic.updates = []string{"UPDATE " + source.table(ordersTable) + " SET order_note = UUID() WHERE order_id = %d"}
	traffic.race("copy", copyOrders, l.orderDigest)
	traffic.updates = append(traffic.updates, "UPDATE "+source.table(itemsTable)+" SET price = price + 1 WHERE order_id = %d AND order_item_id = 1")
	traffic.race("view", joinOrders, l.viewDigest)
}

func (t steadyTraffic) race(work, methods string, want func(shop) digest) {
	target := t.collection("orders")
	target.drop()
	f := t.saveFlow("lag_"+work, t.source.endpoint, t.views(), methods)
	f.catchUp()
	tap := &contender{name: "`tap`, " + work, run: func() sample {
		f.start()
		s := f.stop(t.measure(t.someOrders()))
		target.expect(want(t.source), exact)
		return s
	}}
	bare, gathering := t.loop("A bare loop, one replace at a time", false), t.loop("The loop, with all waiting rows in one write", true)
	race(target.checkpoint, []*contender{tap}, bare, gathering)
	t.report.compareLag("The "+work, tap, bare, bareLoopLimit)
	t.report.compareLag("The same", tap, gathering, batchingLoopLimit)
}

func (t steadyTraffic) loop(name string, gathers bool) *contender {
	return &contender{name: name, run: func() sample {
		places := t.someOrders()
		loop := t.startBareLoop(t.source, gathers)
		s := t.measure(places)
		loop.stopAndCheck(len(places))
		return s
	}}
}

func (t steadyTraffic) someOrders() []int {
	return t.random.Perm(t.source.orders)[:min(t.source.orders, 4*changesPerSecond)]
}

// measure times each change from the return of its commit until a change stream shows it in MongoDB.
func (t steadyTraffic) measure(places []int) sample {
	ctx, cancel := context.WithTimeout(t.Context(), poll.Deadline)
	defer cancel()
	onlyKeys := mongo.Pipeline{
		{{Key: "$match", Value: bson.M{"ns.coll": bson.M{"$ne": connectors.LeaseTable}}}},
		{{Key: "$project", Value: bson.M{"documentKey": 1}}},
	}
	stream, err := t.mongodb().DB.Watch(ctx, onlyKeys, options.ChangeStream().SetMaxAwaitTime(time.Second))
	t.must(err)
	defer stream.Close(ctx)
	committed, visible := make([]time.Time, len(places)), map[int64]time.Time{}
	s := t.timed(func() {
		var watcher errgroup.Group
		watcher.Go(func() error {
			for len(visible) < len(places) && stream.Next(ctx) {
				visible[orderOfID(stream.Current.Lookup("documentKey", "_id"))] = time.Now()
			}
			return stream.Err()
		})
		t.must(t.commit(places, committed))
		t.must(watcher.Wait())
	})
	lags := make([]time.Duration, len(places))
	for i, place := range places {
		seen, ok := visible[int64(place+1)]
		if !ok {
			t.Fatalf("the change to order %d never showed", place+1)
		}
		lags[i] = seen.Sub(committed[i])
	}
	slices.Sort(lags)
	s.p50, s.p99 = lags[len(lags)/2], lags[len(lags)*99/100]
	return s
}

func orderOfID(id bson.RawValue) int64 {
	if composite, ok := id.DocumentOK(); ok {
		id = composite.Lookup("order_id")
	}
	return id.AsInt64()
}

// commit keeps to its timetable, and notes when each commit returns.
func (t steadyTraffic) commit(places []int, committed []time.Time) error {
	db := t.mysql().DB
	db.SetMaxIdleConns(trafficWriters)
	var writers errgroup.Group
	writers.SetLimit(trafficWriters)
	started := time.Now()
	for i, place := range places {
		time.Sleep(time.Until(started.Add(time.Duration(i) * time.Second / changesPerSecond)))
		writers.Go(func() error {
			_, err := db.Exec(fmt.Sprintf(t.updates[i%len(t.updates)], place+1))
			committed[i] = time.Now()
			return err
		})
	}
	return writers.Wait()
}
