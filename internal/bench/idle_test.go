package bench

import (
	"fmt"
	"os/exec"
	"time"
)

const (
	idleTables = 200
	// settleTime lets the work that follows a load end.
	settleTime     = 2 * time.Second
	idleTime       = 10 * time.Second
	idlePercentMax = 1

	startUpRuns  = 51
	startUpLimit = 2
)

func measureIdleFlows(l *lab) {
	l.collection("orders").drop()
	view := l.saveFlow("idle_view", l.shop().endpoint, l.views(), joinOrders)
	view.start()
	view.measureIdle("the view")
	view.stop(sample{})

	db, source := l.mysql().DB, l.emptyShop("wide")
	forEachTable := func(statements string) {
		for n := range idleTables {
			l.exec(db, fmt.Sprintf(statements, source.table(fmt.Sprint("wide_", n)), n))
		}
	}
	forEachTable("CREATE TABLE %s (order_id BIGINT PRIMARY KEY, n INT); INSERT INTO %[1]s VALUES (1, %[2]d)")
	wide := l.saveFlow("idle_tables", source.endpoint, l.views(), `read_from(Source("From", table_re="wide_.*")).write_to("To")`)
	wide.start()
	copied := fmt.Sprint("a copy of ", idleTables, " tables")
	wide.measureIdle(copied)

	forEachTable("INSERT INTO %s VALUES (2, %d)")
	wide.eval("wait " + wide.name)
	var readers float64
	l.must(db.QueryRow("SELECT COUNT(*) FROM performance_schema.processlist WHERE command LIKE 'Binlog Dump%'").Scan(&readers))
	l.report.limit("Log connections", copied, readers, 1, "")
	wide.stop(sample{})
	for n := range idleTables {
		table := fmt.Sprint("wide_", n)
		l.collection(table).expect(l.tableDigest(db, source.table(table)), exact)
		l.must(l.collection(table).Drop(l.Context()))
	}
}

func (f *flow) measureIdle(what string) {
	time.Sleep(settleTime)
	before := f.cpuTime(f.process.Process.Pid)
	time.Sleep(idleTime)
	used := f.cpuTime(f.process.Process.Pid) - before
	f.report.limit("Idle CPU, of one core", what, 100*used.Seconds()/idleTime.Seconds(), idlePercentMax, "%")
}

func measureStartUp(l *lab) {
	f := l.saveFlow("startup", l.shop().endpoint, l.views(), joinOrders)
	timeOf := func(command *exec.Cmd) sample { return l.timed(func() { l.must(command.Run()) }) }
	var version, show contender
	for range startUpRuns {
		version.samples = append(version.samples, timeOf(f.command("version")))
		show.samples = append(show.samples, timeOf(f.command("-e", "show flows")))
	}
	least, listing := version.median().elapsed, show.median().elapsed
	l.report.limit("`tap -e 'show flows'` against `tap version`", milliseconds(listing)+" and "+milliseconds(least), listing.Seconds()/least.Seconds(), startUpLimit, "×")
}
