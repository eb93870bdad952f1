package bench

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

const bulkWriteChanges = 1000

func drainMixedIntoMongoDB(l *lab) {
	l.drainIntoMongoDB("drain", "inserts, updates and deletes", (*backlog).commitMixed, 3)
}

func drainHotIntoMongoDB(l *lab) {
	l.drainIntoMongoDB("hot", "updates, 90% of them to 1% of the keys", (*backlog).commitHot, 6)
}

// drainIntoMongoDB commits changes while the flow is stopped, and times it from its start until it has caught up.
func (l *lab) drainIntoMongoDB(name, work string, commit func(*backlog), goal float64) {
	source, ours, theirs := l.multiplyShop(name, 1, ordersTable), l.collection("orders"), l.collection("bulk")
	pending := l.newBacklog(l.mysql().DB, source.table(ordersTable))
	ours.drop()
	theirs.drop()
	theirs.load(slices.Collect(l.documents(slices.Values(pending.orders))))
	f := l.saveFlow(name, source.endpoint, l.views(), copyOrders)
	f.catchUp()

	var want digest
	prepare := func() {
		commit(pending)
		want = l.orderDigest(source)
	}
	tap := &contender{name: "`tap`", run: func() sample {
		ours.checkpoint()
		s := f.catchUp()
		ours.expect(want, exact)
		return s
	}}
	bulk := &contender{name: "Ordered bulk writes of 1,000", run: func() sample {
		writes := l.bulkWrites(pending.round)
		theirs.checkpoint()
		s := l.timed(func() {
			for _, models := range writes {
				_, err := theirs.BulkWrite(l.Context(), models)
				l.must(err)
			}
		})
		theirs.expect(want, exact)
		return s
	}}
	race(prepare, []*contender{tap}, bulk)
	l.report.compare("Drain "+grouped(pending.changes)+" "+work, pending.changes, tap, bulk, goal)
}

// bulkWrites finds rows by _id, the quickest way. Each bulk has its deletes
// last, since the driver sends a command for each run of one kind.
func (l *lab) bulkWrites(round []transaction) (bulks [][]mongo.WriteModel) {
	var upserts, deletes []mongo.WriteModel
	flush := func() { bulks, upserts, deletes = append(bulks, append(upserts, deletes...)), nil, nil }
	add := func(to *[]mongo.WriteModel, model mongo.WriteModel) {
		if len(upserts)+len(deletes) == bulkWriteChanges {
			flush()
		}
		*to = append(*to, model)
	}
	byID := func(row bson.D) bson.D { return bson.D{{Key: "_id", Value: idOf(row)}} }
	for _, t := range round {
		for _, row := range slices.Concat(t.updated, t.inserted) {
			add(&upserts, mongo.NewReplaceOneModel().SetFilter(byID(row)).SetReplacement(l.document(row)).SetUpsert(true))
		}
		for _, row := range t.deleted {
			add(&deletes, mongo.NewDeleteOneModel().SetFilter(byID(row)))
		}
	}
	flush()
	return bulks
}
