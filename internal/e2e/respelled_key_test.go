package e2e

import (
	"fmt"
	"testing"
)

func TestATargetKeyThatChangesToAnEqualOneKeepsOneRow(t *testing.T) {
	for _, to := range []string{"mongodb", "mysql", "postgres", "sqlite"} {
		t.Run(to, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "postgres", to)
			// An array is held as text by MySQL and SQLite.
			source.exec(`CREATE TABLE t (id int PRIMARY KEY, k numeric[] NOT NULL);
				INSERT INTO t VALUES (1, '{1.0}'), (2, '{2.0}'), (3, '{3.0}')`)
			s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t", pk=["k"]).save().start().wait_synced()`)
			// Row 1 keeps its key, 2 hands it to 4 at once, and 3 shares it with 5 for a while.
			source.exec(`UPDATE t SET k = '{1.00}' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, '{2.00}')`)
			s.eval("wait f")
			source.exec(`INSERT INTO t VALUES (5, '{3.00}'); DELETE FROM t WHERE id = 3`)
			s.eval("wait f")
			if target.mongo != nil {
				document := func(id, k int) string {
					return fmt.Sprintf(`{"_id":{"_array":[{"$numberDecimal":"%d.00"}]},"id":%d,"k":[{"$numberDecimal":"%[1]d.00"}]}`, k, id)
				}
				target.expectDocuments("t", document(1, 1), document(4, 2), document(5, 3))
			} else if to == "postgres" {
				target.expectSpelled("SELECT k::text FROM t ORDER BY id", "{1.00}", "{2.00}", "{3.00}")
			} else if to == "mysql" { // which gives equal keys one spelling
				target.expectSpelled("SELECT k FROM t ORDER BY id", "[1]", "[2]", "[3]")
			} else {
				target.expectSpelled("SELECT k FROM t ORDER BY id", "[1.00]", "[2.00]", "[3.00]")
			}
		})
	}
}
