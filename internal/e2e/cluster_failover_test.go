package e2e

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"tap/internal/poll"
)

// Every key and value in the pool's shop has one of these in it.
const keyMark, valueMark = "rowkey", "rowvalue"

var lease = flag.Duration("lease", 4*time.Second, "the lease in the cluster's tests, which a crowded machine needs longer")

// Only the first poolShopRows of a table ever change. The others keep a slow load from ending.
const poolShopRows, quietShopRows = 300, 3000

func fillPoolShop(source *database) {
	for _, table := range []string{"customers", "orders", "notes"} {
		source.exec(fmt.Sprintf("CREATE TABLE %s (id VARCHAR(40) PRIMARY KEY, ref VARCHAR(40), label VARCHAR(40))", table))
		rows := make([]string, poolShopRows)
		for i := range rows {
			rows[i] = fmt.Sprintf("('%s%d', '%[1]s%[3]d', '%s%[2]d')", keyMark, i, i/3, valueMark)
		}
		for i := range quietShopRows {
			rows = append(rows, fmt.Sprintf("('%squiet%d', '%[1]squiet%[2]d', '%[3]s')", keyMark, i, valueMark))
		}
		source.exec(fmt.Sprintf("INSERT INTO %s VALUES %s", table, strings.Join(rows, ",")))
	}
}

// churnPoolShop inserts, changes and deletes rows until it is stopped.
func churnPoolShop(t *testing.T, source *database) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var traffic sync.WaitGroup
	traffic.Go(func() {
		random := rand.New(rand.NewPCG(1, 2))
		key := func() string { return fmt.Sprint(keyMark, random.IntN(poolShopRows*5/4)) }
		for ticks := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-ticks {
			table := []string{"customers", "orders", "notes"}[random.IntN(3)]
			statement := fmt.Sprintf("REPLACE INTO %s VALUES ('%s', '%s', '%s%d')", table, key(), key(), valueMark, random.Int())
			if random.IntN(3) == 0 {
				statement = fmt.Sprintf("DELETE FROM %s WHERE id = '%s'", table, key())
			}
			if _, err := source.sql.Exec(statement); err != nil {
				t.Error(err)
				return
			}
		}
	})
	stop = func() { cancel(); traffic.Wait() }
	t.Cleanup(stop)
	return stop
}

// poolFlows saves a copy, a split copy and a view with its summary, each with the given tuning of its source.
func poolFlows(tuning string) string {
	return strings.ReplaceAll(`
Flow("copy").read_from(Source("Shop", table="orders"TUNING)).write_to("Views.copied").save()
Flow("split").read_from(Source("Shop", table_re=".*"TUNING)).write_to("Reports").split(3).save()
Flow("view").read_from(Source("Shop", table="orders"TUNING)).lookup("Shop.customers", path="customer", relation=[["ref", "id"]]).write_to("Views.view")
	.group_by(buyer="customer.id").aggregate(orders="count(*)", least="min(label)").write_to("Views.buyers").save()
`, "TUNING", tuning)
}

func expectPoolTargets(t *testing.T, source, views, reports *database) {
	t.Helper()
	orders, customers := source.table("orders"), map[any]row{}
	expectRows(t, views.table("copied"), orders)
	for _, table := range []string{"customers", "orders", "notes"} {
		expectRows(t, reports.table(table), source.table(table))
	}
	for _, customer := range source.table("customers") {
		customers[customer["id"]] = customer
	}
	for _, order := range orders {
		order["customer"] = customers[order["ref"]]
	}
	expectRows(t, views.table("view"), orders)
	expectRows(t, views.table("buyers"), source.query(`SELECT c.id AS buyer, COUNT(*) AS orders, MIN(o.label) AS least
		FROM orders o LEFT JOIN customers c ON c.id = o.ref GROUP BY c.id`))
}

func TestClusterFlowsEndUpRightWhenWorkersAreKilledOrCutOff(t *testing.T) {
	t.Parallel()
	source, views, reports := newDatabase(t, "mysql"), newDatabase(t, "mongodb"), newDatabase(t, "mysql")
	fillPoolShop(source)
	const secret = "sesame"
	views.options = maps.Clone(views.options)
	views.options["uri"] += "?appName=" + secret
	p := newPool(t)
	s := p.shell("TAP_TEMPORAL_LEASE=" + lease.String())
	p.declare(s, "Shop", source)
	p.declare(s, "Views", views)
	p.declare(s, "Reports", reports)
	live := []*poolWorker{p.join(), p.join(), p.join()}
	// At this rate, no load ends before the flows are saved again.
	s.eval(poolFlows(", max_rows_per_second=2") + "start copy\nstart split\nstart view")
	// A worker that is slow to ask may miss its turn.
	poll.Until(t, "every worker to have had a group", func() bool {
		idle := slices.ContainsFunc(live, func(w *poolWorker) bool { return !strings.Contains(w.logged(), "flow started") })
		if idle {
			s.eval("stop split\nstart split")
		}
		return !idle
	})
	stopChurn := churnPoolShop(t, source)
	killEach := func(afterEach func(flows map[string]clusterStatus)) {
		for i, w := range live {
			p.kill(w)
			live[i] = p.join()
			afterEach(s.awaitHandOver(w))
		}
	}

	read := 0
	poll.Until(t, "the copy to be under way", func() bool {
		for _, table := range s.clusterFlows()["copy"].Tables {
			read = table.Read
		}
		return read > 9
	})
	killEach(func(flows map[string]clusterStatus) {
		for _, flow := range flows {
			if flow.Phase != "initial_sync" {
				t.Fatalf("the kill did not come during the load: %+v", flow)
			}
		}
		if now := flows["copy"].Tables[0].Read; now < read/2 {
			t.Fatalf("the copy has started over: it had read %d rows, and now %d", read, now)
		}
	})
	s.eval(poolFlows("") + "wait copy\nwait split\nwait view")
	killEach(func(map[string]clusterStatus) { s.eval("wait view") })

	var cutOff *poolWorker
	poll.Until(t, "the view to have a worker", func() bool {
		viewer := s.clusterFlows()["view"].Workers[0]
		i := slices.IndexFunc(live, func(w *poolWorker) bool { return w.is(viewer) })
		cutOff = live[max(i, 0)]
		return i >= 0
	})
	mendUp, mendDown := cutOff.link.swallow("upstream"), cutOff.link.swallow("downstream")
	// Nothing reaches them, so they can only end by their own clocks.
	poll.Until(t, "the processes that are cut off to exit", func() bool { return cutOff.holders() == nil })
	s.awaitHandOver(cutOff)
	mendUp()
	mendDown()

	stopChurn()
	s.eval("wait copy\nwait split\nwait view")
	expectPoolTargets(t, source, views, reports)
	p.expectNotStored("VIEWS_URI", keyMark, valueMark, secret)
}

func TestClusterMovesFlowsOffALeavingOrFrozenWorkerAndRepairsThem(t *testing.T) {
	t.Parallel()
	source, target := newDatabase(t, "mongodb"), newDatabase(t, "mysql")
	source.command(`{"insert": "notes", "documents": [{"_id": "rowkey1", "n": "one"}, {"_id": "rowkey2", "n": "two"}]}`)
	source.command(`{"insert": "tags", "documents": [{"_id": "rowkey3", "n": "three"}]}`)
	p := newPool(t)
	s := p.shell()
	p.declare(s, "Shop", source)
	p.declare(s, "Views", target)
	leaving := p.join()
	// Within this lease, only a clean hand-over can move the flow.
	s.run("--temporal-lease=10m", "-e", `Flow("copy").read_from(Source("Shop", table=["notes", "tags"])).write_to("Views").split(2).start()`, "-e", "wait copy")
	frozen := p.join()
	p.leave(leaving)
	s.awaitHandOver(leaving)

	s.run("--temporal-lease="+lease.String(), "-e", "stop copy\nstart copy")
	p.join()
	asleep := append(frozen.holders(), frozen.Process.Pid)
	signalAll := func(signal syscall.Signal) {
		for _, pid := range asleep {
			_ = syscall.Kill(pid, signal) // one that has been thawed may be gone
		}
	}
	defer signalAll(syscall.SIGCONT)
	signalAll(syscall.SIGSTOP)
	source.command(`{"update": "notes", "updates": [{"q": {"_id": "rowkey1"}, "u": {"n": "newer"}}]}`)
	source.command(`{"delete": "notes", "deletes": [{"q": {"_id": "rowkey2"}, "limit": 1}]}`)
	s.eval("wait copy")
	signalAll(syscall.SIGCONT)
	poll.Until(t, "the thawed processes to exit", func() bool {
		return !slices.ContainsFunc(frozen.holders(), func(pid int) bool { return slices.Contains(asleep, pid) })
	})

	// These are the writes that a thawed process could still have sent.
	target.exec("UPDATE notes SET n = 'one'; INSERT INTO notes (_id, n) VALUES ('rowkey2', 'two'); DELETE FROM tags")
	elsewhere := p.shell()
	elsewhere.fails("verify copy")
	elsewhere.eval("verify copy --repair")
	target.expect("notes", `[{"_id": "rowkey1", "n": "newer"}]`)
	target.expect("tags", `[{"_id": "rowkey3", "n": "three"}]`)
	// MongoDB's positions have the changed document's key in them.
	p.expectNotStored("SHOP_URI", keyMark)
}
