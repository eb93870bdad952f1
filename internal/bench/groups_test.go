package bench

import "fmt"

const (
	groupsMemoryLimit = 400

	sumSales = `read_from("From.sales").group_by(bucket="shuffled %% %d")` +
		`.aggregate(sales="count(*)", revenue="sum(price)", cheapest="min(price)").write_to("To.totals_%[1]d")`
	sumSalesSQL = "SELECT shuffled %% %d AS bucket, COUNT(*) AS sales, SUM(price) AS revenue, MIN(price) AS cheapest FROM %s GROUP BY bucket"
)

// loadIntoGroups sums one table into ten groups, and into a group for each row. The groups come in no order.
func loadIntoGroups(l *lab) {
	rows := scaled(1_000_000)
	source, db, server := l.emptyShop("grouped"), l.mysql().DB, l.mysqlTarget()
	l.exec(db, fmt.Sprintf(`SET cte_max_recursion_depth = %d; CREATE TABLE %s (id INT PRIMARY KEY, shuffled INT NOT NULL, price DECIMAL(10,2));
		INSERT INTO %[2]s WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %[1]d)
		SELECT i, i * 15485863 %% %[1]d, CRC32(i) %% 100000 / 100 FROM n`, rows, source.table("sales")))
	for _, groups := range []int{10, rows} {
		f := l.saveFlow(fmt.Sprint("groups_", groups), source.endpoint, endpoint{"mysql", server.Options}, fmt.Sprintf(sumSales, groups))
		want := digestOf(l.documents(l.rows(db, fmt.Sprintf(sumSalesSQL, groups, source.table("sales")))), exact)
		work := fmt.Sprintf("%s rows into %s groups", grouped(rows), grouped(groups))
		tap := l.mysqlTable(server.Name, fmt.Sprint("totals_", groups)).filledBy(work, want, f.reload)
		race(nil, []*contender{tap})
		run := tap.median()
		l.report.limit("The peak memory of "+work, run.rate(rows)+" rows/s", float64(run.peakBytes>>20), groupsMemoryLimit, " MB")
	}
}
