package engine_test

import (
	"slices"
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

func TestAKeyAfterATopIsNotTheTablesKey(t *testing.T) {
	t.Parallel()
	const keyless = "CREATE TABLE t (shop TEXT, n INTEGER); INSERT INTO t VALUES ('a', 5), ('b', 6), ('b', 2)"
	source := read("t")
	source.Read.Stream.Method = graph.MethodFullTable
	r := newRig(t, keyless, source, top(1, "n desc", "shop"), write("out", "shop"))
	r.expect("SELECT * FROM out", "a|5", "b|6")
	r.change("INSERT INTO t VALUES ('a', 1); DELETE FROM t WHERE n = 6")
	r.expect("SELECT * FROM out", "a|5", "b|2")
}

func TestNullIsAGroupUnderAKeyThatTheUserNames(t *testing.T) {
	t.Parallel()
	rename := graph.Step{Rename: &graph.Rename{Pairs: [][2]string{{"shop", "store"}}}}
	for name, summary := range map[string][]graph.Step{"groups": {groupBy("shop"), aggregate("n=max(n)")}, "top": {top(1, "n desc", "shop")}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, shop TEXT, n INTEGER); INSERT INTO t VALUES (1, 'a', 1), (2, NULL, 2), (3, NULL, 3)",
				slices.Concat([]graph.Step{read("t")}, summary, []graph.Step{rename, write("out", "store")})...)
			r.expect("SELECT n, store FROM out", "1|a", "3|null")
			r.change("DELETE FROM t WHERE id = 3")
			r.expect("SELECT n, store FROM out", "1|a", "2|null")
		})
	}
}

func TestAnEmptyArrayThatIsNotWrittenTakesNoPlaceInATop(t *testing.T) {
	t.Parallel()
	unwind := graph.Step{Unwind: &graph.Unwind{Path: "tags", Flat: true, IndexName: "i", KeepNull: true}}
	r := newRig(t, `CREATE TABLE t (id INTEGER PRIMARY KEY, tags JSON); INSERT INTO t VALUES (1, '["x"]'), (2, '[]'), (3, '["y", "z"]')`,
		read("t"), unwind, top(2, "id"), write("out"))
	r.expect("SELECT id, i FROM out", "1|0", "3|0")
}

func TestATargetOfSeveralBranchesIsMendedFromEach(t *testing.T) {
	t.Parallel()
	summed := func(table string) []graph.Step {
		return []graph.Step{read(table), groupBy("shop"), aggregate("n=sum(n)"), union()}
	}
	plain := []graph.Step{read("u"), union()}
	for name, branches := range map[string][]graph.Step{
		"both": slices.Concat(summed("t"), summed("u")), "first": slices.Concat(summed("t"), plain), "last": slices.Concat(plain, summed("t")),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, sales+"DELETE FROM u WHERE id = 1", append(branches, write("out", "shop"))...)
			r.wait()
			r.must(r.stop())
			r.exec(r.dst, "DELETE FROM out")
			r.expect("SELECT shop, n FROM out", "a|3", "b|4", "c|20")
			r.must(r.stop())
			r.exec(r.dst, "UPDATE out SET n = 0 WHERE shop = 'a'")
			r.must(ingest.RequestReload(r.store, "t"))
			r.expect("SELECT shop, n FROM out", "a|3", "b|4", "c|20")
		})
	}
}

func TestAPlainFileHasOnlyTheLastPassesTotals(t *testing.T) {
	t.Parallel()
	const columns = "shop TEXT, n INTEGER, rev INTEGER"
	for name, from := range map[string]struct {
		columns string
		read    graph.Step
	}{"no key": {"id INTEGER, " + columns, read("t")}, "by key": {"id INTEGER PRIMARY KEY, " + columns, byKey(read("t"))}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, "CREATE TABLE t ("+from.columns+"); INSERT INTO t VALUES (1, 'a', 1, 1), (2, 'b', 2, 1), (3, 'c', 4, 1)",
				from.read, groupBy("shop"), aggregate("total=sum(n)"), write("out"))
			r.flow.Sync = graph.SyncFull
			j := r.tape()
			r.expectLines(j, "out a|1", "out b|2", "out c|4")
			r.change("UPDATE t SET shop = 'b', rev = 2 WHERE id = 3")
			r.expectLines(j, "out a|1", "out b|6")
		})
	}
}

func TestAnotherTypeOfAGroupsFieldAsksForAReset(t *testing.T) {
	t.Parallel()
	r := newRig(t, sales, read("t"), groupBy("n"), aggregate("total=count(*)"), write("out"))
	r.flow.Steps[0].Read.DDL = true
	r.wait()
	r.change(swapped("t", "id INTEGER PRIMARY KEY, shop TEXT NOT NULL, n TEXT", "VALUES (1, 'a', '1')"))
	r.expectFailure(`the type of "n"`, "reset flow")
	r.expectNow("SELECT n, total FROM out", "1|1", "2|1", "4|1")
	r.flow.Steps[3].Write.Existing = graph.CleanTable
	r.reset()
	r.expect("SELECT n, total FROM out", "1|1")
}
