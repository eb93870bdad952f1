package bench

import (
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const childrenOfAParent = 100

// cascadeIntoALargeTable deletes one parent, and has the server count the rows that are then read.
func cascadeIntoALargeTable(l *lab) {
	rows := scaled(1_000_000)
	source, target, db := l.emptyShop("cascading"), l.collection("child"), l.mysql().DB
	run := func(statements string) {
		l.exec(db, fmt.Sprintf("USE %s; SET cte_max_recursion_depth = %d; %s; USE %s", source.database, rows, statements, l.mysql().Name))
	}
	expectLeft := func(want int) {
		if got, err := target.CountDocuments(l.Context(), bson.M{}); err != nil || got != int64(want) {
			l.Fatalf("the target has %d documents, want %d: %v", got, want, err)
		}
	}
	rowsRead := func() (count int) {
		l.must(db.QueryRow("SHOW GLOBAL STATUS LIKE 'Innodb_rows_read'").Scan(new(string), &count))
		return count
	}
	run(fmt.Sprintf(`CREATE TABLE parent (id INT PRIMARY KEY); CREATE TABLE child (id INT PRIMARY KEY, parent INT, note TEXT);
		INSERT INTO child WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i, i %% %d, MD5(i) FROM n;
		INSERT INTO parent SELECT DISTINCT parent FROM child`, rows, rows/childrenOfAParent))
	f := l.saveFlow("cascade", source.endpoint, l.views(), `read_from("From.child").write_to("To.child")`)
	load := func() sample {
		target.drop()
		defer expectLeft(rows)
		return f.reload()
	}
	plain := load()
	run("ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE")
	tracked := load()
	l.report.limit("A load's time with a cascading key", fmt.Sprintf("%s without, then %s", seconds(plain.elapsed), seconds(tracked.elapsed)), tracked.elapsed.Seconds()/plain.elapsed.Seconds(), 1.5, "×")

	f.start()
	before := rowsRead()
	deletion := f.stop(l.timed(func() {
		run("DELETE FROM parent WHERE id = 1")
		f.eval("wait " + f.name)
	}))
	read := rowsRead() - before
	expectLeft(rows - childrenOfAParent)
	l.report.limit("Rows read at the source, to delete one parent",
		fmt.Sprintf("%d of %s children, in %s", childrenOfAParent, grouped(rows), milliseconds(deletion.elapsed)), float64(read), 10*childrenOfAParent, "")
}
