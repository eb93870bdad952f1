package bench

import (
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// strain is a backlog that would fill the memory of a flow that held it whole.
type strain struct {
	name, methods string
	rows          int
	// before and after come around the flow's first run. They may read the numbers 1 to rows as i.
	// With nothing after it, the first run is the one measured.
	before, after string
	// done matches a right document.
	done bson.M
}

func strainMemory(l *lab) {
	const (
		copied    = `read_from("From.t").write_to("To.t")`
		slowed    = `read_from("From.t").write_to(Sink("To.t").set_write_batch(500).set_write_wait(50))`
		joined    = `read_from("From.t").lookup("From.c", path="c", relation=[["ref", "id"]]).write_to("To.t")`
		smallRows = "INSERT INTO t SELECT i, 1, 'done' FROM numbers"
		largeRows = "INSERT INTO t SELECT i, 1, REPEAT('x', 1 << 20) FROM numbers"
	)
	megabyte := bson.M{"$expr": bson.M{"$eq": bson.A{bson.M{"$strLenBytes": "$text"}, 1 << 20}}}
	for _, s := range []strain{
		{"One transaction", copied, 1_000_000, "DO 0", smallRows, bson.M{"text": "done"}},
		{"A target held to 10,000 rows a second", slowed, 200_000, "DO 0", smallRows, bson.M{"text": "done"}},
		{"Rows of 1 MB, from the log", copied, 500, "DO 0", largeRows, megabyte},
		{"Rows of 1 MB, in a load", copied, 500, largeRows, "", megabyte},
		{"The parents of one changed row", joined, 200_000, smallRows, "UPDATE c SET name = 'new'", bson.M{"c.name": "new"}},
		{"The children of one deleted row", copied, 200_000, smallRows + "; ALTER TABLE t ADD FOREIGN KEY (ref) REFERENCES c (id) ON DELETE SET NULL", "DELETE FROM c", bson.M{"ref": nil}},
	} {
		rows := scaled(s.rows)
		peak := func(rows int) string {
			c := contender{name: fmt.Sprint(s.name, ", ", rows), run: func() sample { return l.bear(s, rows) }}
			c.runOnce()
			return megabytes(c.median().peakBytes)
		}
		l.report.strains = append(l.report.strains, []string{s.name, grouped(rows), peak(rows), peak(rows / 10)})
	}
}

func (l *lab) bear(s strain, rows int) sample {
	source, target := l.emptyShop("strained"), l.collection("t")
	target.drop()
	run := func(statements string) {
		l.exec(l.mysql().DB, fmt.Sprintf("USE %s; SET cte_max_recursion_depth = %d; %s; USE %s", source.database, rows, statements, l.mysql().Name))
	}
	run(fmt.Sprintf(`CREATE TABLE t (id INT PRIMARY KEY, ref INT, text MEDIUMTEXT);
		CREATE TABLE c (id INT PRIMARY KEY, name TEXT); INSERT INTO c VALUES (1, 'old');
		CREATE VIEW numbers AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i FROM n; %s`, rows, s.before))
	f := l.saveFlow("strain", source.endpoint, l.views(), s.methods)
	used := f.catchUp()
	if s.after != "" {
		run(s.after)
		used = f.catchUp()
	}
	right, err := target.CountDocuments(l.Context(), s.done)
	l.must(err)
	if right != int64(rows) {
		l.Fatalf("%s: %d of %d documents are right", s.name, right, rows)
	}
	return used
}
