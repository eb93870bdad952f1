package bench

import "fmt"

const (
	reportByState = `read_from("From.ecom_orders").lookup("From.ecom_customers", relation=[["customer_id", "customer_id"]], includes=["customer_state"])` +
		`.group_by("customer_state").aggregate(orders="count(*)", delivered="count(order_delivered_customer_date)").write_to("To.report")`
	reportByStateSQL = "SELECT customer_state, COUNT(*) AS orders, COUNT(order_delivered_customer_date) AS delivered FROM %s JOIN %s USING (customer_id) GROUP BY 1"

	reportByStatus = `read_from("From.ecom_orders").group_by("order_status")` +
		`.aggregate(orders="count(*)", delivered="count(order_delivered_customer_date)").write_to("To.report")`
	reportByStatusSQL = "SELECT order_status, COUNT(*) AS orders, COUNT(order_delivered_customer_date) AS delivered FROM %s GROUP BY 1"
)

// loadAReport races a join and a group against a copy of the same orders.
func loadAReport(l *lab) {
	source, report := l.multiplyShop("reported", 10, ordersTable, customersTable), l.collection("report")
	f := l.saveFlow("report_load", source.endpoint, l.views(), reportByState)
	want := l.reportDigest(fmt.Sprintf(reportByStateSQL, source.table(ordersTable), source.table(customersTable)))
	tap := &contender{name: "`tap`", run: func() sample {
		report.drop()
		s := f.reload()
		l.expect("the report", digestOf(report.all(), exact), want)
		return s
	}}
	copied := l.collection("orders").loadedBy("A copy of the orders", l.saveFlow("report_copy", source.endpoint, l.views(), copyOrders), l.orderDigest(source))
	race(nil, []*contender{tap}, copied)
	l.report.compare("Load "+grouped(source.orders)+" rows through a join and a group", source.orders, tap, copied, 1)
}

// drainIntoAReport takes each backlog through a group, and through a copy.
func drainIntoAReport(l *lab) {
	source, report, orders := l.multiplyShop("tallied", 1, ordersTable), l.collection("report"), l.collection("orders")
	pending := l.newBacklog(l.mysql().DB, source.table(ordersTable))
	drained := func(name, methods string, target collection, want func() digest) *contender {
		target.drop()
		f := l.saveFlow("drain_"+target.Name(), source.endpoint, l.views(), methods)
		f.catchUp()
		return &contender{name: name, run: func() sample {
			target.checkpoint()
			s := f.catchUp()
			l.expect("the collection "+target.Name(), digestOf(target.all(), exact), want())
			return s
		}}
	}
	tap := drained("`tap`", reportByStatus, report, func() digest { return l.reportDigest(fmt.Sprintf(reportByStatusSQL, source.table(ordersTable))) })
	copied := drained("A copy of the changes", copyOrders, orders, func() digest { return l.orderDigest(source) })
	race(pending.commitMixed, []*contender{tap}, copied)
	l.report.compare("Drain "+grouped(pending.changes)+" mixed changes through a group", pending.changes, tap, copied, 2)
}

func (l *lab) reportDigest(query string) digest {
	return l.tableDigest(l.mysql().DB, "("+query+") report")
}
