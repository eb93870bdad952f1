package engine_test

import (
	"testing"

	"tap/runtime/graph"
)

const stockColumns = "id INTEGER PRIMARY KEY, sku TEXT, qty INTEGER"

const stock = `CREATE TABLE t (` + stockColumns + `);
	INSERT INTO t VALUES (1, 'a', 3), (2, 'b', 0);`

func TestARowThatLeavesAFilterIsDeleted(t *testing.T) {
	r := newRig(t, stock, read("t"), filter("qty > 0"), write("out"))
	r.expect("SELECT * FROM out", "1|a|3")
	r.change("UPDATE t SET qty = 0 WHERE id = 1")
	r.expect("SELECT * FROM out")
	r.change("UPDATE t SET qty = 4")
	r.expect("SELECT * FROM out", "1|a|4", "2|b|4")
}

func TestAChangedKeyLeavesOnlyTheNewRow(t *testing.T) {
	for name, steps := range map[string][]graph.Step{
		"source key": {read("t"), write("out")},
		"pk":         {read("t"), write("out", "sku")},
		"script":     {read("t"), script("if (record.qty > 5) record.id += 100; record.sku += ''; return record"), write("out")},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, stock, steps...)
			r.wait()
			r.change("UPDATE t SET id = 7, sku = 'c', qty = 9 WHERE id = 1")
			r.expect("SELECT sku, qty FROM out", "c|9", "b|0")
			r.change("UPDATE t SET qty = 1 WHERE id = 7; DELETE FROM t WHERE id = 2")
			r.expect("SELECT * FROM out", "7|c|1")
		})
	}
}

func TestAShrinkingArrayLosesItsRowsAlsoOnReplay(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (id INTEGER PRIMARY KEY, tags JSON); INSERT INTO t VALUES (1, '["a"]')`,
		read("t"), graph.Step{Unwind: &graph.Unwind{Path: "tags", Flat: true, IndexName: "n", KeepNull: true}}, write("out"))
	r.wait()
	r.spy.failWrite(1, errCrash)
	r.change(`UPDATE t SET tags = '["a","b","c","d","e"]'`)
	r.expectFailure(errCrash.Error())
	r.expectNow("SELECT count(*) FROM out", "5")
	r.change(`UPDATE t SET tags = '["a","b","c"]'`)
	r.expect("SELECT id, n FROM out", "1|0", "1|1", "1|2")
	r.change(`UPDATE t SET tags = '[]'`)
	r.expect("SELECT id, n FROM out")
}

const twoRegions = `CREATE TABLE east (id INTEGER PRIMARY KEY, name TEXT); CREATE TABLE west (id INTEGER PRIMARY KEY, name TEXT);
	INSERT INTO east VALUES (7, 'east');`

func TestTheLiveClaimantOfAKeyStays(t *testing.T) {
	for name, steps := range map[string][]graph.Step{
		"arrival first": {read("west"), union(), read("east"), union(), write("out", "id")},
		"leaving first": {read("east"), union(), read("west"), union(), write("out", "id")},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, twoRegions, steps...)
			r.expect("SELECT * FROM out", "7|east")
			r.change("INSERT INTO west VALUES (7, 'west'); DELETE FROM east")
			r.expect("SELECT * FROM out", "7|west")
		})
	}
}

func TestALastingConflictStopsTheFlowUntilItIsMended(t *testing.T) {
	r := newRig(t, twoRegions, read("east"), union(), read("west"), union(), write("out", "id"))
	r.wait()
	r.change("INSERT INTO west VALUES (7, 'west')")
	r.expectFailure("Src.east id=7", "Src.west id=7", "same key")
	r.change("UPDATE east SET id = 8")
	r.expect("SELECT * FROM out", "7|west", "8|east")
}

func TestRowsMaySwapTheirKeys(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out", "sku"))
	r.wait()
	r.change("UPDATE t SET sku = CASE id WHEN 1 THEN 'b' ELSE 'a' END")
	r.expect("SELECT * FROM out", "1|b|3", "2|a|0")
}

func TestARejectedRowStopsTheFlowUntilItIsMended(t *testing.T) {
	for name, c := range map[string]struct {
		target string
		steps  []graph.Step
		cause  string
	}{
		"script":   {"", []graph.Step{read("t"), script("if (record.sku === null)\n throw new Error('no sku'); return record"), write("out")}, "no sku"},
		"null key": {"", []graph.Step{read("t"), write("out", "sku")}, `"sku" is null`},
		"target":   {"CREATE TABLE out (id INTEGER PRIMARY KEY, sku TEXT NOT NULL, qty INTEGER)", []graph.Step{read("t"), write("out")}, "sku"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, stock, c.steps...)
			r.exec(r.dst, c.target)
			r.wait()
			r.change("INSERT INTO t VALUES (3, NULL, 1), (4, 'd', 1)")
			r.expectFailure("Src.t id=3", c.cause)
			r.expectFailure("Src.t id=3", c.cause)
			r.change("UPDATE t SET sku = 'c' WHERE id = 3")
			r.expect("SELECT id, sku FROM out", "1|a", "2|b", "3|c", "4|d")
		})
	}
}

func TestAKeylessTableKeepsItsTwinsAcrossAnInterruption(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (v TEXT); INSERT INTO t VALUES ('x'), ('x'), ('y')", read("t"), write("out"))
	r.flow.Sync = graph.SyncFull
	r.spy.failWrite(1, errCrash)
	r.expectFailure(errCrash.Error())
	r.expect("SELECT * FROM out", "x", "x", "y")
	r.change("DELETE FROM t WHERE v = 'y'")
	r.expect("SELECT * FROM out", "x", "x")
}

func TestAKeylessTableIsFollowedByItsPK(t *testing.T) {
	const schema = "CREATE TABLE t (code TEXT, v INTEGER); INSERT INTO t VALUES ('a', 1), ('b', 2);"
	r := newRig(t, schema, read("t"), write("out", "code"))
	r.wait()
	r.change("UPDATE t SET code = 'c' WHERE v = 1; UPDATE t SET v = 5 WHERE code = 'b'")
	r.expect("SELECT * FROM out", "c|1", "b|5")

	newRig(t, schema+"INSERT INTO t VALUES ('a', 3)", read("t"), write("out", "code")).expectFailure(`two rows with code="a"`)
	newRig(t, schema, read("t"), write("out")).expectFailure("Src.t has no primary key", "pk=")
}

func TestEachWriteGetsTheRowsAsTheyAreAtItsStep(t *testing.T) {
	r := newRig(t, stock, read("t"), write("all_rows"), filter("qty > 0"), exclude("qty"),
		graph.Step{RenameTable: &graph.RenameTable{Prefix: "v1_", Suffix: "_x"}}, write("some"))
	r.wait()
	r.change("UPDATE t SET qty = 3 - qty")
	r.expect("SELECT * FROM all_rows", "1|a|0", "2|b|3")
	r.expect("SELECT * FROM v1_some_x", "2|b")
}

func TestAScriptsFieldsGetColumnsOfTheWidestType(t *testing.T) {
	r := newRig(t, stock, read("t"), script("record.half = record.qty / 3; if (record.qty > 5) record.note = 'many'; delete record.sku; return record"), write("out"))
	r.expect("SELECT * FROM out", "1|3|1", "2|0|0")
	r.change("INSERT INTO t VALUES (3, 'c', 6); UPDATE t SET qty = 1 WHERE id = 1")
	r.expect("SELECT id, round(half, 2), note FROM out", "1|0.33|null", "2|0|null", "3|2|many")
}

func TestMendingEitherRowOfAConflictLetsAFullSyncFinish(t *testing.T) {
	for mended, left := range map[string]string{"east": "7|west", "west": "7|east"} {
		t.Run(mended, func(t *testing.T) {
			r := newRig(t, twoRegions+"INSERT INTO west VALUES (7, 'west')", read("east"), union(), read("west"), union(), write("out", "id"))
			r.flow.Sync = graph.SyncFull
			r.expectFailure("same key")
			r.change("DELETE FROM " + mended)
			r.expect("SELECT * FROM out", left)
		})
	}
}

func TestAKeyThatWasClaimedJustBeforeACrashStillConflicts(t *testing.T) {
	r := newRig(t, stock, read("t"), write("out", "sku"))
	r.wait()
	r.spy.failWrite(1, errCrash)
	r.change("INSERT INTO t VALUES (3, 'c', 1)")
	r.expectFailure(errCrash.Error())
	r.wait()
	r.change("INSERT INTO t VALUES (4, 'c', 2)")
	r.expectFailure("same key")
}

func TestAKeyThatOneRowGivesUpIsWrittenFromTheOther(t *testing.T) {
	r := newRig(t, stock+"UPDATE t SET sku = 'a'", read("t"), write("out", "sku"))
	r.flow.Sync = graph.SyncCDC
	r.wait()
	r.change("DELETE FROM t WHERE id = 1")
	r.expect("SELECT * FROM out", "2|a|0")
}

func TestANullInADeclaredKeyStopsTheFlowUntilItIsMended(t *testing.T) {
	for mend, want := range map[string][]string{"UPDATE t SET code = 'b' WHERE v = 2": {"a|1", "b|2"}, "DELETE FROM t WHERE v = 2": {"a|1"}} {
		r := newRig(t, "CREATE TABLE t (code TEXT, v INTEGER); INSERT INTO t VALUES ('a', 1)", read("t"), write("out", "code"))
		r.wait()
		r.change("INSERT INTO t VALUES (NULL, 2)")
		r.expectFailure("Src.t code=null", "null or missing")
		r.expectFailure("Src.t code=null", "null or missing")
		r.change(mend)
		r.expect("SELECT * FROM out", want...)
	}
}
