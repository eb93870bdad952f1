package postgres

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/testserver"
)

const toastedTable = `CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
	INSERT INTO t VALUES (1, 0, repeat('x', 20000))`

func TestAnUnchangedToastValueSurvivesUpdatesAndKeyChanges(t *testing.T) {
	body := strings.Repeat("x", 30)
	for _, identity := range []string{"DEFAULT", "FULL"} {
		f := newFixture(t, toastedTable+"; ALTER TABLE t REPLICA IDENTITY "+identity)
		log := f.follow("t")
		log.after("UPDATE t SET n = 1").Expect("t [1 1 " + body + "]")
		log.after("UPDATE t SET id = 2").Expect("t -[1]", "t [2 1 "+body+"]")
		for _, change := range log.Changes {
			if size := len(change.Row.Get("body").Text()); change.Op != connectors.OpDelete && size != 20000 {
				t.Errorf("%s: the text has %d bytes", identity, size)
			}
		}
	}
}

func TestARowThatHasMovedOnIsFoundUnderItsLastKey(t *testing.T) {
	log := newFixture(t, toastedTable).follow("t").after("UPDATE t SET n = 1", "UPDATE t SET id = 2", "UPDATE t SET id = 3")
	log.Expect("t -[1]", "t -[1]", "t -[2]", "t -[2]", "t [3 1 "+strings.Repeat("x", 30)+"]")
}

func TestOnlyWhatTheLogLacksIsReadAgain(t *testing.T) {
	if testserver.PostgresVersion() >= 18 {
		t.Skip("PostgreSQL 18 logs generated columns")
	}
	f := newFixture(t, toastedTable+`; INSERT INTO t SELECT n, 0, repeat('x', 20000) FROM generate_series(2, 3) n;
		CREATE TABLE g (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED); INSERT INTO g VALUES (1, 0)`)
	log := f.follow("t", "g").after("UPDATE t SET n = 1 WHERE id = 1", "UPDATE t SET n = 2, body = 'new' WHERE id = 1", "UPDATE t SET id = 4 WHERE id = 2",
		"UPDATE t SET n = 1 WHERE id = 3", "DELETE FROM t WHERE id = 3", "UPDATE g SET n = 1", "UPDATE g SET n = 2")
	log.ReachReadAt()
	log.Expect("t [1 1 new]", "t [1 2 new]", "t -[2]", "t [4 0 "+strings.Repeat("x", 30)+"]", "t -[3]", "t -[3]", "g [1 1 4]", "g [1 2 4]")
	if got, want := log.Rereads(), "body logged logged reread reread logged reread reread"; got != want {
		t.Errorf("the changes are %s, want %s", got, want)
	}
}

func TestAReaderOfEveryVersionIsWarnedOfRereads(t *testing.T) {
	f := newFixture(t, toastedTable+`; CREATE TABLE short (id int PRIMARY KEY, code varchar(9));
		CREATE TABLE whole (LIKE t INCLUDING ALL); ALTER TABLE whole REPLICA IDENTITY FULL;
		CREATE TABLE g (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)`)
	f.must(f.checkLog())
	warnings := f.conn.CheckLog(f.ctx, connectors.LogRequest{Consumer: consumer, Tables: f.wanted("t", "short", "whole", "g"), EveryVersion: true}).Warnings
	if len(warnings) != 2 || !strings.HasSuffix(warnings[0], "t REPLICA IDENTITY FULL") || !strings.Contains(warnings[1], `"twice"`) {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestAnUpdateHasItsOldRowWhereTheLogDoes(t *testing.T) {
	log := newFixture(t, notesTable+"; INSERT INTO t VALUES (1, 'a')").follow("t")
	log.Tables[0].Updated = true
	log.after("UPDATE t SET note = 'b'", "ALTER TABLE t REPLICA IDENTITY FULL", "UPDATE t SET note = 'c'").Expect("t [1 b]", "t [1 c]")
	if first, second := log.Changes[0].Before, log.Changes[1].Before; first.Names != nil || second.Get("note").Text() != "b" {
		t.Errorf("the old rows are %v and %v", first, second)
	}
}

func TestATransactionStaysPartialAcrossItsOwnDDL(t *testing.T) {
	for _, ddl := range []string{"ALTER TABLE u ADD extra int; INSERT INTO u VALUES (1)", "TRUNCATE u"} {
		f := newFixture(t, notesTable+"; CREATE TABLE u (id int PRIMARY KEY)")
		log := f.follow("t", "u").after("INSERT INTO t VALUES (1); "+ddl+"; INSERT INTO t VALUES (2)", "INSERT INTO t VALUES (3)")
		for !slices.Contains(log.Told, "t [2 null]") {
			if log.Last.Partial != (len(log.Changes) > 0) {
				t.Errorf("%s: Partial is %t after %q", ddl, log.Last.Partial, log.Told)
			}
			f.must(log.Read(100))
		}
		if log.Last.Partial || slices.Contains(log.Told, "t [3 null]") {
			t.Errorf("%s: the last batch does not end with the transaction: %q", ddl, log.Told)
		}
	}
}

func TestAKeyStoredOutOfLineIsTakenFromTheOldRow(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (k text PRIMARY KEY, n int); ALTER TABLE t ALTER k SET STORAGE EXTERNAL; INSERT INTO t VALUES (repeat('k', 2500), 0)`)
	log := f.follow("t").after("UPDATE t SET n = 1")
	log.Expect("t [" + strings.Repeat("k", 30) + " 1]")
	if len(log.Changes[0].Key[0].Text()) != 2500 {
		t.Errorf("the key is %.40v", log.Changes[0].Key)
	}
}

func TestRowsThatAreReadAgainComeInBoundedBatches(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, n int, body text); INSERT INTO t SELECT n, 0, repeat('x', 400000) FROM generate_series(1, 100) n")
	log := f.follow("t").after("UPDATE t SET n = 1")
	for len(log.Changes) < 100 {
		before := len(log.Changes)
		f.must(log.Read(1000))
		if (len(log.Changes)-before)*400_000 > connectors.MaxBatchBytes {
			t.Fatalf("a batch has %d rows of 400 kB", len(log.Changes)-before)
		}
	}
}

func TestLargeRowsAfterManySmallOnesComeOnceInOrderAndInBoundedBatches(t *testing.T) {
	const small, large, largeBytes = 600, 100, 1_000_000
	f := newFixture(t, fmt.Sprintf(`CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
		INSERT INTO t SELECT n, 0, repeat('x', CASE WHEN n <= %d THEN 3000 ELSE %d END) FROM generate_series(1, %d) n`, small, largeBytes, small+large))
	log := f.follow("t").after(fmt.Sprintf("DO $$ BEGIN FOR i IN 1..%d LOOP UPDATE t SET n = 1 WHERE id = i; END LOOP; END $$", small+large))
	for len(log.Changes) < small+large {
		before, bytes := len(log.Changes), 0
		f.must(log.Read(1000))
		for _, change := range log.Changes[before:] {
			bytes += change.Row.Size()
		}
		if bytes > 16*connectors.MaxBatchBytes {
			t.Fatalf("a batch has %d bytes", bytes)
		}
	}
	f.must(log.CatchUp())
	for i, change := range log.Changes {
		want := 3000
		if i >= small {
			want = largeBytes
		}
		if id, size := change.Row.Get("id").Int(), len(change.Row.Get("body").Text()); id != int64(i+1) || size != want {
			t.Fatalf("change %d is of row %d, with %d bytes", i+1, id, size)
		}
	}
}

func TestGeneratedColumnsAreReadFromTheTable(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (n * 2) STORED, n int)")
	log := f.follow("t")
	log.after("INSERT INTO t (id, n) VALUES (1, 4)").Expect("t [1 8 4]")
	log.after("UPDATE t SET n = 5").Expect("t [1 10 5]")
	log.after("DELETE FROM t").Expect("t -[1]")
}

func TestRowsThatShareAKeyForAWhileAllSurvive(t *testing.T) {
	for _, key := range []string{"PRIMARY KEY DEFERRABLE", ""} {
		f := newFixture(t, "CREATE TABLE t (id int "+key+", note text); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'a'), (2, 'b')")
		log := f.follow("t")
		log.Tables[0].Table.Key, log.Tables[0].Table.KeyDeclared = []string{"id"}, key == ""
		log.after("UPDATE t SET id = id + 1").Expect("t -[1]", "t [2 a]", "t [2 a]", "t [3 b]")
	}
}

func TestOldRowsNeedAFullIdentity(t *testing.T) {
	f := newFixture(t, toastedTable)
	wanted := connectors.LogTable{Table: f.describe("t"), Before: true, Changed: true}
	f.expectRefusal(f.checkLog(wanted), "enablePreImage()", "REPLICA IDENTITY FULL")
	f.exec("ALTER TABLE t REPLICA IDENTITY FULL")
	f.must(f.checkLog(wanted))
	log := f.follow("t")
	log.Tables[0] = wanted
	f.must(log.after("UPDATE t SET n = NULL").CatchUp())
	if change := log.Changes[0]; !change.Before.Get("n").Equal(connectors.Int32(0)) || !slices.Equal(change.Changed, []string{"n"}) {
		t.Errorf("before is %.60v, and changed is %q", change.Before, change.Changed)
	}
	f.expectRefusal(log.after("ALTER TABLE t REPLICA IDENTITY DEFAULT", "UPDATE t SET n = 2").CatchUp(), "enablePreImage()")
}

func TestALargeTransactionResumesWhereverItWasAcknowledged(t *testing.T) {
	f := newFixture(t, notesTable)
	f.exec("ALTER DATABASE " + f.db.Name + " SET logical_decoding_work_mem = '64kB'")
	log := f.follow("t").after("INSERT INTO t SELECT n, 'x' FROM generate_series(1, 20000) n")
	for round := 1; round <= 3; round++ {
		for len(log.Changes) < round*4000 {
			f.must(log.Read(700))
		}
		log.acknowledge()
		log.Stop()
	}
	var want []string
	for id := 1; id <= 20000; id++ {
		want = append(want, fmt.Sprintf("t [%d x]", id))
	}
	f.must(log.CatchUp())
	if !slices.Equal(log.Told, want) {
		t.Errorf("the log told of %d rows, or in another order", len(log.Told))
	}
}

func TestAnAsynchronousCommitIsBeforeTheHead(t *testing.T) {
	f := newFixture(t, notesTable)
	log := f.follow("t")
	log.Expect()
	for id := range 5 {
		f.exec(fmt.Sprintf("SET LOCAL synchronous_commit = off; INSERT INTO t VALUES (%d)", id))
		log.Expect(fmt.Sprintf("t [%d null]", id))
	}
}
