package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

func (w *poolWorker) stores() []string {
	stores, _ := filepath.Glob(filepath.Join(w.home, "leases", "*", "state"))
	return stores
}

func TestClusterKeepsAFlowsStateUntilItsDiskIsLost(t *testing.T) {
	t.Parallel()
	source, target := newDatabase(t, "postgres"), newDatabase(t, "mongodb")
	source.exec(`CREATE TABLE orders (id int PRIMARY KEY, buyer text, total int);
		INSERT INTO orders SELECT n, 'rowvalue' || n % 50, n FROM generate_series(1, 500) n`)
	p := newPool(t)
	s := p.shell()
	p.declare(s, "Shop", source)
	p.declare(s, "Views", target)
	w := p.join()
	s.run("--temporal-lease=10m", "-e", `Flow("spend").read_from("Shop.orders").group_by("buyer").aggregate(spent="sum(total)").write_to("Views.spend").start()`, "-e", "wait spend")
	other := p.join()

	// One order changes while the flow is disturbed. A reload shows in the rows that it writes.
	expectReload := func(want bool, disturb func()) {
		t.Helper()
		before := s.status("spend").TotalRows
		disturb()
		source.exec("UPDATE orders SET total = total + 1 WHERE id = 1")
		s.eval("wait spend")
		expectRows(t, target.table("spend"), source.query("SELECT buyer, sum(total) AS spent FROM orders GROUP BY buyer"))
		expect.Equal(t, s.status("spend").TotalRows-before >= 50, want)
	}
	expectReload(false, func() { s.eval("stop spend\nstart spend\nrestart spend") })
	expectReload(false, func() {
		p.leave(w)
		w = p.joinWith(w.home)
	})
	expect.Equal(t, len(other.stores()), 0)

	p.leave(other)
	backup := filepath.Join(t.TempDir(), "state")
	s.eval("stop spend")
	expect.NoError(t, os.CopyFS(backup, os.DirFS(w.stores()[0])))
	s.run("--temporal-lease="+lease.String(), "-e", "start spend")
	expectReload(false, func() {
		p.kill(w)
		w = p.joinWith(w.home)
	})
	expectReload(true, func() {
		s.eval("stop spend")
		store := w.stores()[0]
		expect.NoError(t, os.RemoveAll(store))
		expect.NoError(t, os.Rename(backup, store))
		s.eval("start spend")
	})
	expectReload(true, func() {
		other = p.join()
		p.leave(w)
	})

	// The first worker's store has missed changes, so it is never used again.
	w = p.joinWith(w.home)
	poll.Until(t, "the outdated stores to be removed", func() bool { return len(w.stores()) == 0 })
	expectReload(true, func() { p.leave(other) })

	// The log has the lines of every worker, and needs none.
	s.eval("stop spend")
	p.leave(w)
	log := p.shell().eval("logs spend -n 1000")
	for _, want := range []string{"older than the last checkpoint", "on another worker's disk", "flow ended"} {
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %q:\n%s", want, log)
		}
	}
	expect.Equal(t, strings.Count(s.eval("logs spend -n 2 --json"), `"msg"`), 2)
	p.expectNotStored("SHOP_PASSWORD", valueMark, "flow ended")

	p.join()
	s.eval("delete spend -y")
	w = p.joinWith(w.home)
	poll.Until(t, "the store of the deleted flow to be removed", func() bool { return len(w.stores()) == 0 })
}
