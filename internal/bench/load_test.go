package bench

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"
)

const (
	copyOrders = `read_from("From.ecom_orders").write_to("To.orders")`
	// scriptOrders passes every row, so that it writes as many as copyOrders.
	scriptOrders = `read_from("From.ecom_orders").filter("order_status <> 'lost' AND customer_id > 0")` +
		`.js("record.label = record.order_channel + '/' + record.order_status.toUpperCase(); return record").write_to("To.orders")`
	scriptedColumns = "*, CONCAT(order_channel, '/', UPPER(order_status)) AS label"

	insertManyRows    = 10_000
	insertManyWriters = 2
)

func loadIntoMongoDB(l *lab) {
	source, target := l.manyOrders(), l.collection("orders")
	from, db := " FROM "+source.table(ordersTable), l.mysql().DB
	documents := slices.Collect(l.documents(l.rows(db, "SELECT *"+from)))
	want := digestOf(slices.Values(documents), exact)

	plain := target.loadedBy("`tap` without them", l.saveFlow("load", source.endpoint, l.views(), copyOrders), want)
	scripted := target.loadedBy("`tap` with `filter` and `js`", l.saveFlow("scripted", source.endpoint, l.views(), scriptOrders),
		digestOf(l.documents(l.rows(db, "SELECT "+scriptedColumns+from)), exact))
	piped := target.pipedFrom("`mysql --batch` into `mongoimport`", []string{"--execute", "SELECT *" + from}, []string{"--type=tsv", "--headerline"},
		digestOf(slices.Values(documents), untyped))
	ceiling := &contender{name: "`insertMany` of ready-made BSON", run: func() sample {
		return target.filledBy(func() sample { return l.timed(func() { target.load(documents) }) }, want, exact)
	}}
	race(nil, []*contender{plain, scripted}, ceiling, piped)

	l.report.compare("Load "+grouped(source.orders)+" rows, MySQL to MongoDB", source.orders, plain, piped, 1.2)
	l.report.compare("The same", source.orders, plain, ceiling, 0.8)
	l.report.compare("The same with `filter` and `js`", source.orders, scripted, plain, 0.8)
}

// load inserts documents as fast as the server takes them, and then indexes the key.
func (c collection) load(documents []bson.Raw) {
	var writers errgroup.Group
	writers.SetLimit(insertManyWriters)
	for chunk := range slices.Chunk(documents, insertManyRows) {
		writers.Go(func() error {
			_, err := c.InsertMany(c.lab.Context(), chunk, options.InsertMany().SetOrdered(false))
			return err
		})
	}
	c.lab.must(writers.Wait())
	c.indexKey()
}
