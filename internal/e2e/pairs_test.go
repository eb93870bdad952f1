package e2e

import "testing"

var (
	// kinds has one database of each family, and everyKind all that are supported.
	kinds     = []string{"mysql", "mongodb", "sqlite"}
	everyKind = []string{"mysql", "mariadb", "postgres", "mongodb", "sqlite"}
)

// change runs whichever form of one change suits the database.
func (d *database) change(sql, mongo string) {
	d.t.Helper()
	if d.sql != nil {
		d.exec(sql)
	} else {
		d.command(mongo)
	}
}

func TestEveryPairOfDatabasesStaysEqual(t *testing.T) {
	for _, from := range everyKind {
		for _, to := range everyKind {
			t.Run(from+" to "+to, func(t *testing.T) {
				t.Parallel()
				s, source, target := pair(t, from, to)
				source.change(`CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(20), price DECIMAL(10,2), at DATETIME, extra JSON);
					INSERT INTO t VALUES (1, 'größe', 1.25, '2025-03-01 08:00:00', '{"a": [1, null]}'), (2, 'b', 2.5, NULL, NULL), (3, 'c', 3, NULL, NULL)`,
					`{"insert": "t", "documents": [
						{"_id": 1, "name": "größe", "price": {"$numberDecimal": "1.25"}, "at": {"$date": "2025-03-01T08:00:00Z"}, "extra": {"a": [1, null]}},
						{"_id": 2, "name": "b", "price": {"$numberDecimal": "2.5"}, "at": null, "extra": null},
						{"_id": 3, "name": "c", "price": {"$numberDecimal": "3"}, "at": null, "extra": null}]}`)
				rename := ""
				if from == "mongodb" {
					rename = `.rename("_id", "id")`
				}
				s.eval(`Flow("f").read_from("Shop.t")` + rename + `.write_to("Views.t").save().start().wait_synced()`)
				source.change("DELETE FROM t WHERE id = 2", `{"delete": "t", "deletes": [{"q": {"_id": 2}, "limit": 1}]}`)
				source.change("INSERT INTO t VALUES (4, 'it''s', -0.05, '1999-12-31 23:59:59', '[]')", `{"insert": "t", "documents": [
					{"_id": 4, "name": "it's", "price": {"$numberDecimal": "-0.05"}, "at": {"$date": "1999-12-31T23:59:59Z"}, "extra": []}]}`)
				s.kill("f")
				source.change("UPDATE t SET price = 9.99 WHERE id = 3", `{"update": "t", "updates": [{"q": {"_id": 3}, "u": {"$set": {"price": {"$numberDecimal": "9.99"}}}}]}`)
				const first = `{"id": 1, "name": "größe", "price": 1.25, "at": "2025-03-01 08:00:00", "extra": {"a": [1, null]}}`
				const want = "[" + first + `,
					{"id": 3, "name": "c", "price": 9.99, "at": null, "extra": null},
					{"id": 4, "name": "it's", "price": -0.05, "at": "1999-12-31 23:59:59", "extra": []}]`
				s.eval("start f\nwait f")
				target.expect("t", want)
				s.verify("f")
				s.eval("stop f\nreset f")
				source.change("DELETE FROM t WHERE id > 1", `{"delete": "t", "deletes": [{"q": {"_id": {"$gt": 1}}, "limit": 0}]}`)
				s.eval("start f\nwait f")
				target.expect("t", "["+first+"]")
			})
		}
	}
}

func TestColumnChangesReachEveryTarget(t *testing.T) {
	for _, to := range everyKind {
		t.Run(to, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "mysql", to)
			source.exec("CREATE TABLE t (id INT, part INT, a INT, b VARCHAR(2), c INT, PRIMARY KEY (id, part)); INSERT INTO t VALUES (1, 1, 10, 'x', 0), (2, 1, 20, 'y', 0)")
			s.eval(`Flow("f").read_from(Source("Shop.t").enableDDL()).write_to("Views.t").save().start().wait_synced()` + "\nstop f")
			source.exec(`INSERT INTO t VALUES (3, 1, 30, 'z', 0); ALTER TABLE t RENAME COLUMN a TO amount, DROP COLUMN c;
				ALTER TABLE t MODIFY b VARCHAR(9) AFTER id, ADD d INT DEFAULT 7; UPDATE t SET b = 'much more' WHERE id = 1;
				ALTER TABLE t RENAME COLUMN part TO piece; DELETE FROM t WHERE id = 2`)
			s.eval("start f\nwait f")
			target.expect("t", `[{"id": 1, "piece": 1, "amount": 10, "b": "much more", "d": 7}, {"id": 3, "piece": 1, "amount": 30, "b": "z", "d": 7}]`)
		})
	}
}

func TestTruncatesAndSwapsRefreshOwnedAndSharedTargets(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mysql", "mongodb")
	source.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2)")
	s.eval(`Flow("owner").read_from("Shop.t").write_to("Views.owned").save().start().wait_synced()
Flow("guest").read_from("Shop.t").write_to("Views.shared", shared=True).save().start().wait_synced()`)
	target.addRow("shared", 500, 0)
	source.exec("TRUNCATE t; INSERT INTO t VALUES (3, 3)")
	s.eval("wait owner\nwait guest")
	target.expect("owned", `[{"id": 3, "v": 3}]`)
	target.expectIDs("shared", 3, 500)

	source.exec("CREATE TABLE shadow (id INT PRIMARY KEY, added INT, v INT); INSERT INTO shadow VALUES (4, 0, 4); RENAME TABLE t TO old, shadow TO t; DROP TABLE old; INSERT INTO t VALUES (5, 0, 5)")
	s.eval("wait owner\nwait guest")
	target.expect("owned", `[{"id": 4, "v": 4}, {"id": 5, "v": 5}]`)
	target.expectIDs("shared", 4, 5, 500)
}
