package engine_test

import (
	"testing"
)

// loose is a table whose values a script passes on in whichever types their JSON has.
const (
	loose      = "CREATE TABLE t (id INTEGER PRIMARY KEY, doc TEXT); INSERT INTO t VALUES (1, '3'), (2, '-4');"
	typesOfOut = "SELECT group_concat(type) FROM pragma_table_info('out')"
)

func newLooseRig(t *testing.T, key ...string) *rig {
	return newRig(t, loose, read("t"), script("return {id: record.id, v: JSON.parse(record.doc)}"), write("out", key...))
}

func TestAColumnIsWidenedWhateverTheBatches(t *testing.T) {
	for _, changes := range [][]string{
		{`(3, '3.5')`, `(4, 'true')`, `(5, '"7"')`},
		{`(5, '"7"')`, `(4, 'true'), (3, '3.5')`},
	} {
		r := newLooseRig(t)
		r.expect(typesOfOut, "INTEGER,INTEGER")
		for _, rows := range changes {
			r.change("INSERT INTO t VALUES " + rows)
			r.wait()
		}
		r.expect("SELECT * FROM out", "1|3", "2|-4", "3|3.5", "4|true", `5|"7"`)
		r.expect(typesOfOut, "INTEGER,JSON TEXT")
	}
}

func TestACrashOnEitherSideOfAWideningLosesNothing(t *testing.T) {
	for _, lands := range []bool{false, true} {
		r := newLooseRig(t)
		r.change(`UPDATE t SET doc = '"' || doc || '"'`)
		r.expect("SELECT * FROM out", "1|3", "2|-4")
		r.spy.locked(func() {
			r.spy.aroundWiden = func(widen func() error) error {
				if lands {
					r.must(widen())
				}
				return errCrash
			}
		})
		r.change("INSERT INTO t VALUES (3, '3')")
		r.expectFailure(errCrash.Error())
		r.expect("SELECT * FROM out", `1|"3"`, `2|"-4"`, "3|3")
	}
}

func TestAKeyThatIsWidenedDuringAReloadLosesNoRowToTheSweep(t *testing.T) {
	const rows = 30
	for name, noReadBack := range map[string]bool{"read back": false, "not read back": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, n INT);"+numbered("t", rows, "i, i"),
				read("t"), script("return {k: record.n > 0 ? new Date(record.n) : true}"), write("out", "k"))
			r.noReadBack = noReadBack
			r.flow.Steps[0].Read.Tuning.LoadBatch = 5
			r.expect(typesOfOut, "TIMESTAMP")
			r.change(swapped("t", "id INTEGER PRIMARY KEY, n INT", "SELECT id, iif(id = 30, 0, n) FROM t"))
			r.expect("SELECT count(*), sum(k = 'true') FROM out", "30|1")
		})
	}
}

func TestAColumnThatTheUserHasRetypedStaysAsItIs(t *testing.T) {
	r := newLooseRig(t)
	r.wait()
	r.exec(r.dst, "ALTER TABLE out DROP COLUMN v; ALTER TABLE out ADD COLUMN v INTEGER")
	r.change("UPDATE t SET doc = 'true' WHERE id = 1")
	r.expectFailure(`column "v" is INTEGER and cannot hold the bool true`, "type_adjust")
	r.expectNow(typesOfOut, "INTEGER,INTEGER")
}

func TestASharedTableIsNotWidened(t *testing.T) {
	r := newLooseRig(t)
	r.flow.Steps[2].Write.Shared = true
	r.wait()
	r.change("UPDATE t SET doc = '3.5' WHERE id = 1")
	r.expect("SELECT * FROM out", "1|3.5", "2|-4")
	r.change("UPDATE t SET doc = 'true' WHERE id = 1")
	r.expectFailure(`column "v" is REAL`, "type_adjust")
}

func TestDDLDoesNotNarrowAWidenedColumn(t *testing.T) {
	r := newRig(t, stock, read("t"), script("if (record.qty === 9) record.qty = true; return record"), write("out"))
	r.flow.Steps[0].Read.DDL = true
	r.wait()
	r.change("UPDATE t SET sku = 'z', qty = 9 WHERE id = 2")
	r.expect("SELECT qty FROM out", "3", "true")
	r.spy.locked(func() {
		r.spy.aroundWiden = func(func() error) error { return errCrash }
	})
	r.change(swapped("t", "id INTEGER PRIMARY KEY, sku TEXT, qty REAL", "SELECT * FROM t"))
	r.expect("SELECT qty FROM out", "3.0", "true")
}

func TestAFieldThatHasOnlyBeenNullTakesTheTypeOfItsFirstValue(t *testing.T) {
	r := newRig(t, stock, read("t"), script("record.sku = record.qty > 5 ? new Date(0) : null; return record"), write("out"))
	r.wait()
	r.change("UPDATE t SET qty = 6 WHERE id = 1")
	r.expect("SELECT type FROM pragma_table_info('out') WHERE name = 'sku'", "TIMESTAMP")
}
