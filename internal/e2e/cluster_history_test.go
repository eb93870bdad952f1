package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/internal/expect"
)

var fullHistory = flag.Bool("full-history", false, "move a large flow between workers until its workflow continues as new")

// With a definition near its limit, one failover is more than Temporal takes in
// a message, and a few fill a history.
func TestClusterKeepsALargeFlowThroughFailovers(t *testing.T) {
	t.Parallel()
	const groups = 8
	p, source, target := newPool(t), newDatabase(t, "mysql"), newDatabase(t, "mysql")
	inEachTable := func(statement string) {
		for i := range groups {
			source.exec(fmt.Sprintf(statement, i))
		}
	}
	inEachTable("CREATE TABLE t%d (id INT PRIMARY KEY AUTO_INCREMENT); INSERT INTO t%[1]d VALUES ()")
	s := p.shell("TAP_TEMPORAL_LEASE=1m")
	p.declare(s, "Shop", source)
	p.declare(s, "Views", target)
	workers := []*poolWorker{p.join(), p.join(), p.join()}
	script := filepath.Join(t.TempDir(), "large.star")
	flow := fmt.Sprintf(`Flow("large").read_from(Source("Shop", table_re=".*")).js("return record // %s").write_to("Views").split(%d).start()`, strings.Repeat("x", 253<<10), groups)
	expect.NoError(t, os.WriteFile(script, []byte(flow), 0o600))
	s.run(script)
	s.eval("wait large")
	// Only a reload would remove this.
	target.exec("INSERT INTO t0 VALUES (-1)")

	for failovers := 0; failovers == 0 || *fullHistory && len(p.runs("ExecutionStatus = 'ContinuedAsNew'")) == 0; failovers++ {
		if failovers == 10 {
			t.Fatal("the history keeps growing")
		}
		p.leave(workers...)
		inEachTable("INSERT INTO t%d VALUES ()")
		workers = []*poolWorker{p.join(), p.join(), p.join()}
		s.eval("wait large")
	}
	inEachTable("INSERT INTO t%d VALUES ()")
	s.eval("wait large")
	expect.Equal(t, len(target.query("SELECT id FROM t0 WHERE id = -1")), 1)
	target.exec("DELETE FROM t0 WHERE id = -1")
	for i := range groups {
		table := fmt.Sprint("t", i)
		expectRows(t, target.table(table), source.table(table))
	}
}
