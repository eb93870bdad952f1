package bench

import (
	"database/sql"
	"fmt"
	"maps"
	"time"
)

// wideFlow copies a database of many small tables, from MySQL to MySQL.
type wideFlow struct {
	*flow
	source shop
	tables int
	// changes numbers the rows that are written after the load.
	changes int
}

// wideTimes are medians. A pause is how long a change to another table takes, if it is committed straight after the DDL.
type wideTimes struct{ start, truncate, truncatePause, create, createPause time.Duration }

func widenTheSchema(l *lab) {
	few, many := l.newWideFlow(scaled(100)).measure(), l.newWideFlow(scaled(1000)).measure()
	for _, row := range []struct {
		what      string
		few, many time.Duration
		limit     float64
	}{
		{"A start", few.start, many.start, 11},
		{"A `TRUNCATE`", few.truncate, many.truncate, 2},
		{"Another table's lag after it", few.truncatePause, many.truncatePause, 2},
		{"A new table", few.create, many.create, 2},
		{"Another table's lag after it", few.createPause, many.createPause, 2},
	} {
		l.report.limit(fmt.Sprintf("%s, in a flow of %s tables against %d", row.what, grouped(scaled(1000)), scaled(100)),
			milliseconds(row.few)+", then "+milliseconds(row.many), row.many.Seconds()/row.few.Seconds(), row.limit, "×")
	}
}

func (l *lab) newWideFlow(tables int) *wideFlow {
	w := &wideFlow{source: l.emptyShop(fmt.Sprint("wide_", tables))}
	l.exec(l.mysqlTarget().DB, "CREATE DATABASE "+w.source.database)
	target := endpoint{"mysql", maps.Clone(l.mysqlTarget().Options)}
	target.options["database"] = w.source.database
	w.flow = &flow{lab: l}
	for range tables {
		w.addTable()
	}
	w.flow = l.saveFlow(w.source.database, w.source.endpoint, target, `read_from(Source("From", table_re=".*")).write_to("To")`)
	return w
}

func (w *wideFlow) table(n int) string { return w.source.table(fmt.Sprint("t", n)) }

func (w *wideFlow) addTable() {
	w.exec(w.mysql().DB, fmt.Sprintf("CREATE TABLE %s (id BIGINT PRIMARY KEY, n INT); INSERT INTO %[1]s VALUES (0, 0)", w.table(w.tables)))
	w.tables++
}

func (w *wideFlow) measure() wideTimes {
	fmt.Printf("  the load of %d tables took %s\n", w.tables, seconds(w.catchUp().elapsed))
	var all []wideTimes
	for range *runs {
		times := wideTimes{start: w.timed(w.start).elapsed}
		times.truncate, times.truncatePause = w.timeDDL(1, func() { w.exec(w.mysql().DB, "TRUNCATE "+w.table(1)) })
		times.create, times.createPause = w.timeDDL(w.tables, w.addTable)
		w.stop(sample{})
		fmt.Printf("  a start took %s, a TRUNCATE %s and a new table %s\n", milliseconds(times.start), milliseconds(times.truncate), milliseconds(times.create))
		all = append(all, times)
	}
	for n := range w.tables {
		w.expect(w.table(n), w.tableDigest(w.mysqlTarget().DB, w.table(n)), w.tableDigest(w.mysql().DB, w.table(n)))
	}
	return wideTimes{
		start:         medianOf(all, func(t wideTimes) time.Duration { return t.start }),
		truncate:      medianOf(all, func(t wideTimes) time.Duration { return t.truncate }),
		truncatePause: medianOf(all, func(t wideTimes) time.Duration { return t.truncatePause }),
		create:        medianOf(all, func(t wideTimes) time.Duration { return t.create }),
		createPause:   medianOf(all, func(t wideTimes) time.Duration { return t.createPause }),
	}
}

// timeDDL gives the time until the target has the table as DDL leaves it, and the longest lag of another table meanwhile.
func (w *wideFlow) timeDDL(table int, ddl func()) (elapsed, pause time.Duration) {
	sum := func(db *sql.DB, n int) (total string) {
		_ = db.QueryRow("SELECT CONCAT(COUNT(*), ' ', SUM(id)) FROM " + w.table(n)).Scan(&total) // the table may not be there yet
		return total
	}
	insert := func(n int) string {
		w.changes++
		w.exec(w.mysql().DB, fmt.Sprintf("INSERT INTO %s VALUES (%d, 0)", w.table(n), w.changes))
		return sum(w.mysql().DB, n)
	}
	ddl()
	want, started := insert(table), time.Now()
	for done := false; !done; done = sum(w.mysqlTarget().DB, table) == want {
		other, sent := insert(0), time.Now()
		for sum(w.mysqlTarget().DB, 0) != other {
			if time.Since(started) > 10*time.Minute {
				w.Fatal("the flow has stopped writing")
			}
			time.Sleep(time.Millisecond)
		}
		pause = max(pause, time.Since(sent))
	}
	elapsed = time.Since(started)
	w.eval("wait " + w.name + " -t 3600")
	return elapsed, pause
}
