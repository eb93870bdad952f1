package e2e

import (
	"fmt"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/internal/poll"
)

func TestAScriptThatEatsMemoryEndsOnlyItsOwnFlow(t *testing.T) {
	for node, step := range map[string]string{
		"js": `js("const all = []; while (record.v > 9) all.push(new Array(1e6).fill(1)); return record")`,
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

// BenchmarkPeakMemory reports the peak resident memory of a flow's process for
// each strain, at its full size and at a tenth.
func BenchmarkPeakMemory(b *testing.B) {
	const copied = `Flow("f").read_from("Shop.t").write_to("Views.t").save()`
	const joined = `Flow("f").read_from("Shop.t").lookup("Shop.c", path="c", relation=[["ref", "id"]]).write_to("Views.t").save()`
	const smallRows = "INSERT INTO t SELECT i, 1, 'done' FROM %s"
	for _, strain := range []struct {
		name, flow string
		rows       int
		// before and after are made around the flow's first start, each in one transaction.
		before, after string
		done          bson.M
	}{
		{"one transaction", copied, 2_000_000, "", smallRows, bson.M{"text": "done"}},
		{"slow target", `Flow("f").read_from("Shop.t").write_to(Sink("Views.t").set_write_batch(500).set_write_wait(50)).save()`, 300_000, "", smallRows, bson.M{"text": "done"}},
		{"1 MB rows", copied, 1_000, "", "INSERT INTO t SELECT i, 1, REPEAT('x', 1 << 20) FROM %s", bson.M{"ref": 1}},
		{"parents of one change", joined, 200_000, smallRows, "UPDATE c SET name = 'new' -- %s", bson.M{"c.name": "new"}},
	} {
		for _, rows := range []int{strain.rows / 10, strain.rows} {
			b.Run(fmt.Sprintf("%s/%d", strain.name, rows), func(b *testing.B) {
				s, source, target := pair(b, "mysql", "mongodb")
				source.exec("CREATE TABLE t (id INT PRIMARY KEY, ref INT, text MEDIUMTEXT); CREATE TABLE c (id INT PRIMARY KEY, name TEXT); INSERT INTO c VALUES (1, 'old')")
				if strain.before != "" {
					source.exec(fmt.Sprintf(strain.before, series(rows)))
				}
				s.eval(strain.flow + "\nstart f\nwait f\nstop f")
				source.exec(fmt.Sprintf(strain.after, series(rows)))

				flow := exec.Command(binary, "--home", s.home, "run", "f")
				must(b, flow.Start())
				poll.Until(b, "the flow to run", func() bool { return s.status("f").Status == "running" })
				s.eval("wait f -t 900\nstop f")
				must(b, flow.Wait())
				count, err := target.mongo.Collection("t").CountDocuments(b.Context(), strain.done)
				if must(b, err); count != int64(rows) {
					b.Fatalf("%d of %d rows arrived", count, rows)
				}
				kilobytes := float64(flow.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
				if runtime.GOOS == "darwin" {
					kilobytes /= 1024
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(kilobytes/1024, "peak-MB")
			})
		}
	}
}
