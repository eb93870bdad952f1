package bench

import (
	"database/sql"
	"fmt"
)

func (l *lab) mysqlTable(database, name string) table {
	return table{l, l.mysqlTarget().DB, database + "." + name, "FLUSH LOGS"}
}

// dumpInto makes a database on the target server, with the shop's orders.
func (l *lab) dumpInto(database string, source shop) {
	l.exec(l.mysqlTarget().DB, "CREATE DATABASE IF NOT EXISTS "+database)
	l.pipe(l.mysqlTool("mysqldump", l.mysql(), "--single-transaction", source.database, ordersTable), l.mysqlTool("mysql", l.mysqlTarget(), database))
}

func loadIntoMySQL(l *lab) {
	source, server := l.manyOrders(), l.mysqlTarget()
	want := l.orderDigest(source)
	f := l.saveFlow("mysql_load", source.endpoint, endpoint{"mysql", server.Options}, copyOrders)
	tap := l.mysqlTable(server.Name, "orders").filledBy("`tap`", want, f.reload)
	dump := l.mysqlTable(server.Name, ordersTable).filledBy("`mysqldump` into `mysql`", want, func() sample {
		return l.timed(func() { l.dumpInto(server.Name, source) })
	})
	race(nil, []*contender{tap}, dump)
	l.report.compare("Load "+grouped(source.orders)+" rows, MySQL to MySQL", source.orders, tap, dump, 1.2)
}

func drainIntoMySQL(l *lab) {
	source, server := l.multiplyShop("replicated", 1, ordersTable), l.mysqlTarget()
	ours := l.mysqlTable(server.Name, "orders")
	l.exec(server.DB, "DROP TABLE IF EXISTS "+ours.name)
	f := l.saveFlow("mysql_drain", source.endpoint, endpoint{"mysql", server.Options}, copyOrders)
	f.catchUp()
	l.dumpInto(source.database, source)
	start := l.binlogEnd()
	l.exec(server.DB, fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = 'root', SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %d",
		l.mysql().Host, l.mysql().Port, start.Name, start.Pos))

	var want digest
	pending := l.newBacklog(l.mysql().DB, source.table(ordersTable))
	tap := ours.changedBy("`tap`", &want, f.catchUp)
	replica := l.mysqlTable(source.database, ordersTable).changedBy("MySQL's own replica", &want, l.replicate)
	race(func() {
		pending.commitMixed()
		want = l.orderDigest(source)
	}, []*contender{tap}, replica)
	l.report.compare("Drain "+grouped(pending.changes)+" mixed changes, MySQL to MySQL", pending.changes, tap, replica, 1)
}

// replicate runs the replica until it has caught up.
func (l *lab) replicate() sample {
	db, end := l.mysqlTarget().DB, l.binlogEnd()
	defer l.exec(db, "STOP REPLICA")
	return l.timed(func() {
		l.exec(db, "START REPLICA")
		var events sql.NullInt64
		l.must(db.QueryRow("SELECT SOURCE_POS_WAIT(?, ?, 3600)", end.Name, end.Pos).Scan(&events))
		if !events.Valid || events.Int64 < 0 {
			l.Fatal("the replica stopped before it had caught up")
		}
	})
}
