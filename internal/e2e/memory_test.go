package e2e

import (
	"fmt"
	"testing"
)

func TestAScriptThatEatsMemoryEndsOnlyItsOwnFlow(t *testing.T) {
	for node, step := range map[string]string{
		// It holds its memory while it waits, so that the limit on computing cannot end it first.
		"js": `js("const held = record.v > 9 && new ArrayBuffer(1 << 28); while (held) sleep(100); return record")`,
		"py": `py(lambda record: record if record["v"] < 9 else [[i] * 1000000 for i in range(100000)])`,
	} {
		t.Run(node, func(t *testing.T) {
			s, source, target := pair(t, "sqlite", "sqlite")
			s.env = append(s.env, "TAP_MAX_MEMORY_MB=128")
			source.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1)")
			s.eval(`Flow("hungry").read_from("Shop.t").` + step + `.write_to("Views.a").save().start().wait_synced()
Flow("modest").read_from("Shop.t").write_to("Views.b").save().start()`)
			source.exec("INSERT INTO t VALUES (2, 20)")
			s.fails("wait hungry", "Shop.t id=2: "+node, "more than 128 MB", "TAP_MAX_MEMORY_MB")
			source.exec("UPDATE t SET v = 2 WHERE id = 2")
			s.eval("wait modest\nstart hungry\nwait hungry")
			target.expect("a", `[{"id": 1, "v": 1}, {"id": 2, "v": 2}]`)
			target.expect("b", `[{"id": 1, "v": 1}, {"id": 2, "v": 2}]`)
		})
	}
}

// series is a SELECT of the numbers 1 to n as i, which must be below ten million.
func series(n int) string {
	const thousand = "(WITH RECURSIVE s(n) AS (SELECT 0 UNION ALL SELECT n+1 FROM s WHERE n < 999) SELECT n FROM s)"
	const ten = "(SELECT n FROM " + thousand + " d WHERE n < 10)"
	return fmt.Sprintf("(SELECT c.n*1000000 + b.n*1000 + a.n + 1 AS i FROM %s a, %[1]s b, %s c WHERE c.n*1000000 + b.n*1000 + a.n < %d) numbers", thousand, ten, n)
}
