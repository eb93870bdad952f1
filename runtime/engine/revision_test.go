package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"tap/runtime/graph"
)

const changedShop = `
	CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, city INTEGER, total INTEGER);
	CREATE TABLE returns (id INTEGER PRIMARY KEY, total INTEGER);
	CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
	CREATE TABLE cities (id INTEGER PRIMARY KEY, town TEXT);
	INSERT INTO orders VALUES (1, 1, 1, 5), (2, 1, 2, 50), (3, 2, 2, 500);
	INSERT INTO returns VALUES (11, 7), (12, 70);
	INSERT INTO customers VALUES (1, 'Ada'), (2, 'Bo');
	INSERT INTO cities VALUES (1, 'Oslo'), (2, 'Rome');`

// revise changes the flow in place, as save(reload=True) does.
func (r *rig) revise(steps ...graph.Step) {
	r.t.Helper()
	_ = r.stop() // a change may be the remedy for a failure
	r.flow.Steps = steps
	r.revision.Number++
	r.spy.take()
}

// expectScans waits, and compares the tables that have been read since the spy was last asked.
func (r *rig) expectScans(want ...string) {
	r.t.Helper()
	r.wait()
	var got []string
	_, scans, _ := r.spy.take()
	for _, scan := range scans {
		got = append(got, scan.Table.Name)
	}
	slices.Sort(got)
	if got = slices.Compact(got); !slices.Equal(got, want) {
		r.t.Fatalf("the flow read %q, want %q", got, want)
	}
}

func TestAChangeReadsOnlyTheTablesThatItAffects(t *testing.T) {
	customer, city := embed("customers", "", "customer", "id", "name"), embed("cities", "", "city", "id", "town")
	r := newRig(t, changedShop, read("orders"), customer, write("out"))
	r.expectScans("customers", "orders")

	r.revise(read("orders"), customer, city, write("out"))
	r.expectScans("cities", "orders")
	r.expect("SELECT id, name, town FROM out", "1|Ada|Oslo", "2|Ada|Rome", "3|Bo|Rome")

	r.revise(read("orders"), filter("total > 10"), customer, city, write("out"))
	r.expectScans("orders")
	r.change("UPDATE customers SET name = 'Al' WHERE id = 1; UPDATE cities SET town = 'Roma' WHERE id = 2")
	r.expect("SELECT id, name, town FROM out", "2|Al|Roma", "3|Bo|Roma")

	tuned := read("orders")
	tuned.Read.Tuning.LoadBatch = 7
	r.revise(tuned, filter("total > 10"), customer, city, write("out"))
	r.expectScans()
}

func TestAChangeAfterASummaryReadsNoTable(t *testing.T) {
	summary := append([]graph.Step{read("orders")}, countedBy("customer")...)
	r := newRig(t, changedShop, append(summary, write("out"))...)
	r.wait()
	r.revise(slices.Concat(summary, []graph.Step{filter("`rows` > 1"), write("out")})...)
	r.expectScans()
	r.expect(`SELECT customer, "rows" FROM out`, "1|2")

	r.revise(slices.Concat(summary, []graph.Step{embed("customers", "", "customer", "id", "name"), write("out")})...)
	r.expectScans("customers")
	r.expect(`SELECT name, "rows" FROM out`, "Ada|2", "Bo|1")
}

func TestAChangeToOneBranchLeavesTheOtherUnread(t *testing.T) {
	r := newRig(t, changedShop, read("orders"), union(), read("returns"), union(), write("out", "id"))
	r.wait()
	r.revise(read("orders"), union(), read("returns"), filter("total > 10"), union(), write("out", "id"))
	r.expectScans("returns")
	r.expect("SELECT id FROM out", "1", "2", "3", "12")

	r.revise(read("orders"), write("out", "id"))
	r.expect("SELECT id FROM out", "1", "2", "3")
}

func TestAChangeFreesADataSourceThatIsNoLongerRead(t *testing.T) {
	abroad := embed("customers", "", "customer", "id", "name")
	abroad.Lookup.DataSource = "Abroad"
	r := newRig(t, changedShop, read("orders"), abroad, write("out"))
	other := r.openDB("Abroad")
	r.exec(other, changedShop)
	const triggers = "SELECT name FROM sqlite_master WHERE type = 'trigger'"
	r.wait()
	if r.rows(other, triggers) == nil {
		t.Fatal("the lookup's table has no triggers")
	}
	r.revise(read("orders"), write("out"))
	r.wait()
	if left := r.rows(other, triggers); left != nil {
		t.Errorf("the data source still has the triggers %q", left)
	}

	// Another name for the same file shares its triggers, which must stay.
	r.spy.locked(func() { r.spy.files = map[string]string{"Renamed": "Src"} })
	renamed := read("orders")
	renamed.Read.DataSource = "Renamed"
	r.revise(renamed, write("out"))
	r.wait()
	r.change("DELETE FROM orders WHERE id > 1")
	r.expect("SELECT id FROM out", "1")
}

func TestAChangeCanUseAColumnThatTheFlowHadIgnored(t *testing.T) {
	for _, seen := range []bool{true, false} {
		t.Run(fmt.Sprint("read from the log: ", seen), func(t *testing.T) {
			r := newRig(t, changedShop, read("customers"), write("out"))
			r.wait()
			if !seen {
				r.must(r.stop())
			}
			r.change("ALTER TABLE customers ADD COLUMN tier INTEGER; UPDATE customers SET tier = id")
			if seen {
				r.wait()
			}
			r.revise(read("customers"), filter("tier > 1"), write("out"))
			r.expect("SELECT name, tier FROM out", "Bo|2")
			r.change("UPDATE customers SET tier = 5")
			r.expect("SELECT name, tier FROM out", "Ada|5", "Bo|5")
		})
	}
}

func TestATableThatWasPolledIsFollowedAfterAChange(t *testing.T) {
	polled := embed("customers", "", "customer", "id", "name")
	polled.Lookup.Stream.Method = graph.MethodFullTable
	r := newRig(t, changedShop, read("orders"), polled, write("out"))
	r.wait()
	r.revise(read("orders"), embed("customers", "", "customer", "id", "name"), write("out"))
	r.wait()
	r.change("UPDATE customers SET name = 'Al'")
	r.expect("SELECT DISTINCT name FROM out", "Al")
}

func TestATableThatComesBackAfterAChangeHasNoneOfItsOldState(t *testing.T) {
	perTable := func(field string, tables ...string) []graph.Step {
		return slices.Concat([]graph.Step{read(tables...), filter(field)}, countedBy("total"), []graph.Step{write("")})
	}
	r := newRig(t, changedShop, perTable("total > 0", "orders", "returns")...)
	r.wait()
	r.must(r.stop())
	r.flow.Steps = perTable("total > 0", "orders")
	r.wait()
	r.revise(perTable("total > 10", "orders")...)
	r.wait()
	r.must(r.stop())
	r.flow.Steps = perTable("total > 10", "orders", "returns")
	r.expect("SELECT total FROM returns", "70")
}

func TestAChangeOfSyncKeepsTheTableAndFreesTheSource(t *testing.T) {
	cleaning := write("out")
	cleaning.Write.Existing = graph.CleanTable
	r := newRig(t, changedShop, read("customers"), cleaning)
	r.wait()
	r.exec(r.dst, "CREATE INDEX by_name ON out (name)")
	for _, sync := range []graph.Sync{graph.SyncFull, graph.SyncFullAndCDC} {
		r.revise(r.flow.Steps...)
		r.flow.Sync, r.revision.Afresh = sync, r.revision.Number
		r.change("DELETE FROM customers WHERE id = 1; UPDATE customers SET name = '" + string(sync) + "'")
		r.expect("SELECT name FROM out", string(sync))
		r.expectNow("SELECT name FROM sqlite_master WHERE name = 'by_name'", "by_name")
		if triggers := r.rows(r.src, "SELECT name FROM sqlite_master WHERE type = 'trigger'"); (triggers != nil) != r.flow.FollowsChanges() {
			t.Errorf("under %s the source has the triggers %q", sync, triggers)
		}
	}
}

// recipe is a random flow that can be changed in one respect at a time.
type recipe struct {
	links []int
	// hasUnion adds the table b, and groups names the field that the rows are counted by, if any.
	hasUnion, hasKey bool
	groups, after    string
}

func (c *recipe) mutate(random *rand.Rand) {
	switch link := random.IntN(len(links())); random.IntN(8) {
	case 0:
		c.hasUnion = !c.hasUnion
	case 1:
		c.hasKey = !c.hasKey
	case 2:
		c.groups = []string{"", "n", "ref"}[random.IntN(3)]
	case 3:
		c.after = []string{"", "`rows` > 1", "`rows` < 3"}[random.IntN(3)]
	case 4:
		c.links = c.links[min(1, len(c.links)):]
	default:
		if !slices.Contains(c.links, link) {
			c.links = slices.Insert(c.links, random.IntN(len(c.links)+1), link)
		}
	}
}

func (c *recipe) steps() []graph.Step {
	steps, key := []graph.Step{read("a")}, []string{"id"}
	if c.hasUnion {
		tag := func(table string) graph.Step { return script("record.origin = '" + table + "'; return record") }
		steps, key = append(steps, tag("a"), union(), read("b"), tag("b"), union()), append(key, "origin")
	}
	all := links()
	for _, i := range c.links {
		steps, key = append(steps, all[i].steps...), append(key, all[i].key...)
	}
	if c.groups != "" {
		steps = append(steps, countedBy(c.groups)...)
	}
	if c.groups != "" && c.after != "" {
		steps = append(steps, filter(c.after))
	}
	if c.groups != "" || !c.hasKey && !c.hasUnion {
		key = nil
	}
	return append(steps, write("out", key...))
}

func TestARandomlyChangedFlowEqualsAFreshFullRun(t *testing.T) {
	for seed := range uint64(randomFlows) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w, c := newWorld(t, 2*seed), recipe{}
			w.noTransactions = seed%3 == 0
			for range 4 {
				c.mutate(w.random)
			}
			w.flow.Steps = c.steps()
			// These are the columns that a step can give another type.
			w.revision.Agreed = []graph.Loss{{Table: "Dst.out", Column: "tags"}, {Table: "Dst.out", Column: "at"}}
			w.churn(30)
			for range randomRounds {
				w.spy.failWrite(1+w.random.IntN(6), errCut)
				w.start()
				if w.random.IntN(2) == 0 {
					w.wait()
				}
				w.churn(8)
				w.must(w.stop())
				c.mutate(w.random)
				w.revise(c.steps()...)
				w.churn(4)
			}
			w.wait()
			w.expectFreshRun()
		})
	}
}
