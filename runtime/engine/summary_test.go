package engine_test

import (
	"strings"
	"testing"

	"tap/runtime/graph"
	"tap/runtime/ingest"
)

const sales = `CREATE TABLE t (id INTEGER PRIMARY KEY, shop TEXT NOT NULL, n INTEGER); INSERT INTO t VALUES (1, 'a', 1), (2, 'a', 2), (3, 'b', 4);
	CREATE TABLE u (id INTEGER PRIMARY KEY, shop TEXT NOT NULL, n INTEGER); INSERT INTO u VALUES (1, 'b', 10), (2, 'c', 20);`

const totals = "SELECT shop, total FROM out"

func groupBy(paths ...string) graph.Step {
	groups := new(graph.Expressions)
	for _, path := range paths {
		groups.Fields = append(groups.Fields, graph.Expression{Name: path[strings.LastIndexByte(path, '.')+1:], Path: path})
	}
	return graph.Step{GroupBy: groups}
}

// aggregate takes fields as "name=SQL".
func aggregate(fields ...string) graph.Step {
	sums := new(graph.Expressions)
	for _, field := range fields {
		name, sql, _ := strings.Cut(field, "=")
		sums.Fields = append(sums.Fields, graph.Expression{Name: name, SQL: sql})
	}
	return graph.Step{Aggregate: sums}
}

func top(rows int, orderBy string, per ...string) graph.Step {
	return graph.Step{Top: &graph.Top{Rows: rows, OrderBy: orderBy, Per: per}}
}

func newTotals(t *testing.T, after ...graph.Step) *rig {
	t.Helper()
	return newRig(t, sales, append(append([]graph.Step{read("t"), groupBy("shop"), aggregate("total=sum(n)")}, after...), write("out"))...)
}

func TestGroupsFollowChangesAndAreWrittenOnlyIfTheyChange(t *testing.T) {
	t.Parallel()
	r := newTotals(t)
	r.expectWrites(2)
	r.change("UPDATE t SET n = 3 - n WHERE shop = 'a'")
	r.expectWrites(0)
	r.change("UPDATE t SET shop = 'c' WHERE id = 3; DELETE FROM t WHERE id = 1")
	r.expect(totals, "a|1", "c|4")
	r.change(swapped("t", "id INTEGER PRIMARY KEY, shop TEXT NOT NULL, n INTEGER", "VALUES (3, 'c', 4), (4, 'd', 5)"))
	r.expect(totals, "c|4", "d|5")
}

func TestSeveralTablesAreSummarisedAsOne(t *testing.T) {
	t.Parallel()
	pattern := graph.Step{Read: &graph.Read{DataSource: "Src", Pattern: "[t-v]"}}
	for name, reads := range map[string][]graph.Step{"union": {read("t"), union(), read("u"), union()}, "list": {read("t", "u")}, "pattern": {pattern}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, sales, append(reads, groupBy("shop"), aggregate("total=sum(n)"), top(2, "total desc"), write("out"))...)
			r.expect(totals, "b|14", "c|20")
			r.change(swapped("u", "id INTEGER PRIMARY KEY, shop TEXT NOT NULL, n INTEGER", "VALUES (1, 'b', 1)"))
			r.expect(totals, "a|3", "b|5")
			if name == "pattern" {
				r.change("CREATE TABLE v (id INTEGER PRIMARY KEY, shop TEXT NOT NULL, n INTEGER); INSERT INTO v VALUES (1, 'a', 100)")
				r.expect(totals, "a|103", "b|5")
			}
		})
	}
}

func TestTablesWithTargetsOfTheirOwnAreSummarisedApart(t *testing.T) {
	t.Parallel()
	r := newRig(t, sales, read("t", "u"), aggregate("total=sum(n)"), write(""))
	r.expect("SELECT (SELECT total FROM t), (SELECT total FROM u)", "7|30")
	r.change("DELETE FROM u")
	r.expect("SELECT total FROM u", "null")
}

func TestABranchKeepsItsOwnTargetBeforeASummary(t *testing.T) {
	t.Parallel()
	r := newRig(t, sales, read("t"), write("copy"), union(), read("u"), union(), aggregate("total=sum(n)"), write("out"))
	r.wait()
	r.change(swapped("t", "id INTEGER PRIMARY KEY, shop TEXT NOT NULL, n INTEGER", "VALUES (9, 'a', 5)"))
	r.expect("SELECT id, total FROM copy, out", "9|35")
}

func TestASummaryMendsItsTarget(t *testing.T) {
	t.Parallel()
	for name, mend := range map[string]func(*rig){
		"reset":  (*rig).reset,
		"repair": func(r *rig) { r.must(ingest.RequestReload(r.store, "t")) },
		"loss":   func(r *rig) { r.exec(r.dst, "DELETE FROM out") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newTotals(t)
			r.wait()
			r.must(r.stop())
			r.exec(r.dst, "UPDATE out SET total = 0 WHERE shop = 'a'; INSERT INTO out VALUES ('stray', 1)")
			mend(r)
			r.expect(totals, "a|3", "b|4")
		})
	}
}

func TestARejectedTotalIsTriedAgainOnceItsRowsAreMended(t *testing.T) {
	t.Parallel()
	r := newTotals(t, script("if (record.total > 50) throw 'too much'; return record"))
	r.wait()
	r.change("UPDATE t SET n = 100 WHERE id = 3")
	r.expectFailure(`the groups of Src.t shop="b"`, "too much")
	r.change("UPDATE t SET n = 5 WHERE id = 3")
	r.expect(totals, "a|3", "b|5")
}

func TestATotalOverAFanOutShowsNoHalfOfIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE TABLE t (id INTEGER PRIMARY KEY, ref INTEGER); CREATE TABLE refs (id INTEGER PRIMARY KEY, price INTEGER); INSERT INTO refs VALUES (1, 1);`+
		numbered("t", 2_500, "i, 1"), read("t"), embed("refs", "", "ref", "id", "price"), aggregate("total=sum(price)"), write("out"))
	r.noTransactions = true
	seen := r.watch("SELECT total FROM out")
	r.wait()
	r.change("UPDATE refs SET price = 2")
	r.expectSeen(seen, "2500", "5000")
}

func TestATotalShowsNoHalfOfAPoll(t *testing.T) {
	t.Parallel()
	source := read("t")
	source.Read.Stream.Method, source.Read.Tuning.LoadBatch = graph.MethodFullTable, 1
	r := newRig(t, "CREATE TABLE t (n INTEGER); INSERT INTO t VALUES (1), (2), (3)", source, aggregate("total=sum(n)"), write("out"))
	seen := r.watch("SELECT total FROM out")
	r.wait()
	r.change("UPDATE t SET n = 2 * n")
	r.expectSeen(seen, "6", "12")
}

func TestASummaryHasAHistory(t *testing.T) {
	t.Parallel()
	r := newRig(t, sales, read("t"), groupBy("shop"), aggregate("total=sum(n)"), writeAs(graph.ModeHistory))
	r.commit("UPDATE t SET n = n + 1 WHERE shop = 'a'", "DELETE FROM t WHERE shop = 'b'")
	r.expect("SELECT shop, total, _valid_to IS NULL FROM out", "a|3|0", "a|5|1", "b|4|0")
}

func TestUnderOnlyCDCAGroupIsWrittenWholeWhenItChanges(t *testing.T) {
	t.Parallel()
	r := newTotals(t)
	r.flow.Sync = graph.SyncCDC
	r.expect(totals)
	r.change("INSERT INTO t VALUES (4, 'a', 10)")
	r.expect(totals, "a|13")
}
