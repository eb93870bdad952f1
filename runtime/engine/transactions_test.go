package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"tap/connectors"
	"tap/internal/poll"
	"tap/runtime/graph"
)

const bank = `CREATE TABLE checking (id INTEGER PRIMARY KEY, balance INTEGER); CREATE TABLE savings (id INTEGER PRIMARY KEY, balance INTEGER);
	INSERT INTO checking VALUES (1, 100), (2, 100); INSERT INTO savings VALUES (1, 0), (2, 0);`

const bankTotals = "SELECT (SELECT sum(balance) FROM checking), (SELECT sum(balance) FROM savings)"

func transfer(id, amount int) string {
	return fmt.Sprintf("UPDATE checking SET balance = balance - %d WHERE id = %d; UPDATE savings SET balance = balance + %[1]d WHERE id = %[2]d;", amount, id)
}

// watch gives the results that a query on the target has had after each write, without repeats.
func (r *rig) watch(query string) (seen func() []string) {
	var mu sync.Mutex
	var results []string
	r.spy.onWrite(func([]connectors.Write) error {
		mu.Lock()
		defer mu.Unlock()
		results = append(results, strings.Join(r.rows(r.dst, query), " "))
		return nil
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Compact(slices.Clone(results))
	}
}

func (r *rig) expectSeen(seen func() []string, want ...string) {
	r.t.Helper()
	r.wait()
	if got := seen(); !slices.Equal(got, want) {
		r.t.Fatalf("the target has shown %q, want %q", got, want)
	}
}

// asTransactions has the log give each change by itself, and take every run of that many for one transaction.
func (r *rig) asTransactions(changes int) {
	r.spy.locked(func() { r.spy.transactionSize = changes })
}

func inBatchesOf(changes int, step graph.Step) graph.Step {
	step.Read.Tuning.LogBatch = changes
	return step
}

func TestATransactionLargerThanABatchArrivesWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, bank, inBatchesOf(10, read("checking", "savings")), write(""))
	r.wait()
	seen := r.watch("SELECT (SELECT count(*) FROM checking), (SELECT count(*) FROM savings)")
	r.change("DELETE FROM checking; DELETE FROM savings WHERE id = 1;" + numbered("checking", 300, "i, 1") + numbered("savings", 200, "i + 2, 1"))
	r.expectSeen(seen, "300|201")
}

func TestAChildsChangeReachesAllOfItsParentsAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE TABLE t (id INTEGER PRIMARY KEY, ref INTEGER); CREATE TABLE refs (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO refs VALUES (1, 'old');`+
		numbered("t", 2_500, "i, 1"), read("t"), embed("refs", "", "ref", "id", "name"), write("out"))
	r.wait()
	seen := r.watch("SELECT name, count(*) FROM out GROUP BY name")
	r.change("UPDATE refs SET name = 'new'")
	r.expectSeen(seen, "new|2500")
}

func TestATableWithNoTransactionsGetsNoHalfOfADocument(t *testing.T) {
	t.Parallel()
	r := newRig(t, "CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE kids (id INTEGER PRIMARY KEY, ref INTEGER); INSERT INTO t VALUES (1);",
		inBatchesOf(5, read("t")), embedAll("kids", "kids", "id", "ref"), write("out"))
	r.noTransactions = true
	r.wait()
	seen := r.watch("SELECT json_array_length(kids) FROM out")
	r.change(numbered("kids", 60, "i, 1"))
	r.expectSeen(seen, "60")
}

func TestAfterACrashTheTargetDoesNotGoBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, bank, read("checking", "savings"), write(""))
	r.wait()
	r.must(r.stop())
	r.change(transfer(1, 10) + transfer(2, 10) + "INSERT INTO checking VALUES (3, 5); INSERT INTO savings VALUES (3, 5);")
	r.spy.failWrite(1, errCrash)
	r.expectFailure(errCrash.Error())
	r.expectNow(bankTotals, "185|25")

	// The replay has rows as they were, and comes in smaller batches than the lost one.
	r.flow.Steps[0].Read.Tuning.LogBatch = 1
	r.asTransactions(2)
	seen := r.watch("SELECT count(*) FROM checking")
	r.spy.take()
	r.expectSeen(seen, "3")
	if writes, _, _ := r.spy.take(); len(writes) != 1 {
		t.Errorf("the replay came in %d transactions, want one that reaches as far as the lost one", len(writes))
	}
}

func TestARowThatWasReadAheadWaitsForTheLog(t *testing.T) {
	t.Parallel()
	r := newRig(t, bank, inBatchesOf(2, read("checking", "savings")), write(""))
	r.wait()
	r.must(r.stop())
	// SQLite's log gives rows as they are now, so the first transfer's have the second's effect on savings.
	r.change(transfer(1, 10) + "UPDATE checking SET balance = balance - 5 WHERE id = 2; UPDATE savings SET balance = balance + 5 WHERE id = 1;")
	r.asTransactions(2)
	r.spy.rereads = true
	seen := r.watch(bankTotals)
	r.expectSeen(seen, "185|15")
}

// refusing is a bank whose copy takes no balance below zero.
func refusing(t *testing.T, steps ...graph.Step) *rig {
	t.Helper()
	r := newRig(t, bank+"INSERT INTO checking VALUES (3, 100); INSERT INTO savings VALUES (3, 0);", slices.Concat([]graph.Step{read("checking", "savings")}, steps, []graph.Step{write("")})...)
	if steps == nil {
		r.exec(r.dst, "CREATE TABLE checking (id INTEGER PRIMARY KEY, balance INTEGER CHECK (balance >= 0))")
	}
	r.wait()
	r.must(r.stop())
	r.asTransactions(2)
	r.change(transfer(1, 10) + transfer(2, 500) + transfer(3, 1))
	return r
}

func TestARejectedRowStopsTheFlowBeforeItsTransaction(t *testing.T) {
	t.Parallel()
	for name, steps := range map[string][]graph.Step{"by the target": nil, "by a node": {script("if (record.balance < 0) throw 'overdrawn'; return record")}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := refusing(t, steps...)
			for range 2 {
				r.expectFailure("Src.checking id=2")
				r.expectNow(bankTotals, "290|10")
			}
			r.change(transfer(2, -450))
			seen := r.watch(bankTotals)
			r.expectSeen(seen, "239|61")
		})
	}
}

func TestTheRestOfATransactionIsWrittenIfItsRowIsSetAside(t *testing.T) {
	t.Parallel()
	r := refusing(t)
	r.flow.SkipErrors = 1
	r.expect(bankTotals, "289|511")
	if count := r.engine.Stats().SetAside; count != 1 {
		t.Errorf("%d rows are set aside, want 1", count)
	}
}

func TestHeldWritesFollowARenamedColumn(t *testing.T) {
	t.Parallel()
	r := refusing(t)
	r.flow.Steps[0].Read.DDL = true
	r.expectFailure("Src.checking id=2")
	r.change("ALTER TABLE savings RENAME COLUMN balance TO amount; UPDATE checking SET balance = 0 WHERE id = 2")
	r.expect("SELECT amount FROM savings", "1", "10", "500")
}

const family = `CREATE TABLE kids (id INTEGER PRIMARY KEY, parent INTEGER REFERENCES parents ON DELETE CASCADE, twin INTEGER REFERENCES kids);
	CREATE TABLE parents (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, eldest INTEGER REFERENCES kids);`

func (r *rig) expectCopies(tables ...string) {
	r.t.Helper()
	for _, table := range tables {
		r.expect("SELECT * FROM "+table, r.rows(r.src, "SELECT * FROM "+table)...)
	}
}

func TestATargetWithConstraintsIsLoadedAndKeptLive(t *testing.T) {
	t.Parallel()
	source := read("kids", "parents")
	source.Read.Tuning.LoadBatch = 7
	r := newRig(t, family+numbered("parents", 30, "i, 'p' || i, 31 - i")+numbered("kids", 30, "i, 31 - i, i % 30 + 1"), source, write(""))
	r.exec(r.dst, family)
	r.flow.Steps[1].Write.Existing = graph.CleanData
	r.expectCopies("kids", "parents")

	r.change(`UPDATE parents SET name = 'x' WHERE id = 1; UPDATE parents SET name = 'p1' WHERE id = 2; UPDATE parents SET name = 'p2' WHERE id = 1;
		UPDATE parents SET id = 99 WHERE id = 3; UPDATE kids SET parent = 99 WHERE parent = 3`)
	r.expectCopies("kids", "parents")

	// A reload meets stale rows that hold its unique values.
	r.must(r.stop())
	r.change("UPDATE parents SET id = id + 100; UPDATE kids SET parent = parent + 100")
	r.reset()
	r.expectCopies("kids", "parents")
}

func TestAQuietSourceLoadsParentsFirstWithNothingHeld(t *testing.T) {
	t.Parallel()
	const schema = "CREATE TABLE a (id INTEGER PRIMARY KEY, b INTEGER NOT NULL REFERENCES b); CREATE TABLE b (id INTEGER PRIMARY KEY);"
	r := newRig(t, schema+"INSERT INTO b VALUES (1); INSERT INTO a VALUES (1, 1);", read("a", "b"), write(""))
	r.exec(r.dst, schema)
	seen := r.watch("SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b)")
	r.expectSeen(seen, "0|1", "1|1")
}

func TestAReloadGetsPastAStaleRowThatHoldsAUniqueValue(t *testing.T) {
	t.Parallel()
	const schema = "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT UNIQUE);"
	r := newRig(t, schema+"INSERT INTO t VALUES (1, 'a');", read("t"), write(""))
	r.exec(r.dst, schema)
	r.wait()
	r.change(swapped("t", "id INTEGER PRIMARY KEY, name TEXT UNIQUE", "VALUES (2, 'a')"))
	r.expectCopies("t")
}

func TestOverlappingTransactionsCommitInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, bank, inBatchesOf(2, read("checking", "savings")), write(""))
	r.wait()
	r.must(r.stop())
	r.asTransactions(2)
	for id := 3; id < 43; id++ {
		r.change(fmt.Sprintf("INSERT INTO checking VALUES (%d, -1); INSERT INTO savings VALUES (%[1]d, 1);", id))
	}
	seen := r.watch("SELECT (SELECT sum(balance) FROM checking) + sum(balance), count(*) = max(id) FROM savings")
	r.expectSeen(seen, "200|1")
}

func TestWaitCoversAChangeThatIsHeldAtTheEndOfALoad(t *testing.T) {
	t.Parallel()
	const schema = "CREATE TABLE parents (id INTEGER PRIMARY KEY, name TEXT); CREATE TABLE kids (id INTEGER PRIMARY KEY, parent INTEGER REFERENCES parents);"
	r := newRig(t, schema+"INSERT INTO parents VALUES (1, 'a'); INSERT INTO kids VALUES (1, 1);", read("kids", "parents"), write(""))
	r.exec(r.dst, schema)
	r.spy.onWrite(func([]connectors.Write) error {
		next := map[string]string{"a": "b", "b": "c", "c": "c"}[r.rows(r.dst, "SELECT name FROM parents")[0]]
		_, err := r.src.Exec("UPDATE parents SET name = ?1 WHERE name <> ?1", next)
		return err
	})
	r.expect("SELECT name FROM parents", "c")
}

func TestTheLastVersionOfADeletedRowIsNotShownAloneAfterACrash(t *testing.T) {
	t.Parallel()
	r := newRig(t, bank, read("checking", "savings"), script("if (record.balance == 7) sleep(50000); return record"), write(""))
	r.flow.Steps[2].Write.OnDelete = graph.OnDeleteIgnore
	r.wait()
	r.must(r.stop())
	r.asTransactions(100)
	r.change("UPDATE checking SET balance = 93 WHERE id = 1; UPDATE savings SET balance = 7 WHERE id = 1")
	r.spy.afterRead = func(batch *connectors.LogBatch) {
		if len(batch.Changes) > 0 && batch.Changes[0].Table == "checking" {
			batch.Changes = append(batch.Changes, connectors.Change{Table: "checking", Op: connectors.OpDelete, Key: batch.Changes[0].Key})
		}
	}
	r.start()
	poll.Until(t, "the script to reach savings", func() bool { return strings.Contains(r.engine.RunningScript(), "savings") })
	r.must(r.stop())

	r.flow.Steps[1] = script("return record")
	r.spy.afterRead = nil
	r.expectSeen(r.watch(bankTotals), "193|7")
}

func TestRowsWithNoKeyAreNotDoubledByACrashAfterAHeldLoad(t *testing.T) {
	t.Parallel()
	const schema = "CREATE TABLE t (id INTEGER PRIMARY KEY, next INTEGER REFERENCES t); CREATE TABLE notes (t INTEGER REFERENCES t);"
	source := read("t", "notes")
	source.Read.Tuning.LoadBatch = 1
	r := newRig(t, schema+"INSERT INTO t VALUES (1, 2), (2, 1); INSERT INTO notes VALUES (1), (1);", source, write(""))
	r.exec(r.dst, schema)
	r.flow.Sync, r.flow.Steps[1].Write.Existing = graph.SyncFull, graph.CleanData
	r.spy.onWrite(func(writes []connectors.Write) error {
		if len(writes) > 1 {
			return errCrash
		}
		return nil
	})
	r.expectFailure(errCrash.Error())
	r.spy.onWrite(nil)
	r.expect("SELECT count(*) FROM notes", "2")
}
