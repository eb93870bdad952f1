package e2e

import "testing"

func TestRowsOfAKeylessTableMayPassThroughEachOthersKeys(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mysql", "mongodb")
	source.exec("CREATE TABLE t (n INT NOT NULL, v INT); INSERT INTO t VALUES (1, 10), (2, 20), (3, 30)")
	s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t", pk=["n"]).save().start().wait_synced()`)
	source.exec("UPDATE t SET n = n + 1")
	s.eval("wait f")
	target.expect("t", `[{"n": 2, "v": 10}, {"n": 3, "v": 20}, {"n": 4, "v": 30}]`)
}
