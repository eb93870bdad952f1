package mysql_test

import (
	"testing"
	"time"

	"tap/connectors"
	"tap/connectors/connectortest"
)

// openSpec describes rows with no schema: an integer key a, and a field b.
func openSpec(kind connectors.Kind) connectors.TargetSpec {
	spec := neutralSpec(1, connectors.Widest("", connectors.KindInt), connectors.Widest("", kind))
	spec.Table.Open = true
	return spec
}

// widenFor widens the table for a value of b.
func (f *sinkFixture) widenFor(target connectors.Target, value any) error {
	table := target.(connectors.WideningTarget)
	wider, err := table.Widenings(f.Context(), []connectors.Write{{Row: connectortest.Row("b", value)}})
	for i := 0; i < len(wider) && err == nil; i++ {
		err = table.Widen(f.Context(), wider[i])
	}
	return err
}

func TestWidenedInstantsLeaveTheTargetsZone(t *testing.T) {
	f := newSinkFixture(t)
	f.connect(connectors.Options{"timezone": "Europe/Berlin"})
	target := f.open(openSpec(connectors.KindInstant))
	change := time.Date(2025, 3, 30, 1, 0, 0, 0, time.UTC)
	f.expectRejected(f.put(target, connectortest.Row("a", 1, "b", change.Add(-time.Millisecond)), connectortest.Row("a", 2, "b", change),
		connectortest.Row("a", 3, "b", change.AddDate(-60, 0, 0))))
	f.must(f.widenFor(target, "x"))
	f.expect("SELECT b FROM t ORDER BY a", `"2025-03-30T00:59:59.999Z"; "2025-03-30T01:00:00Z"; "1965-03-30T01:00:00Z"`)
}

func TestHalfAWideningIsUndone(t *testing.T) {
	f := newSinkFixture(t)
	f.expectRejected(f.put(f.open(openSpec(connectors.KindText)), connectortest.Row("a", 1, "b", "7")))
	f.database.Exec(t, "ALTER TABLE t ADD _tap_widened LONGTEXT AS (JSON_QUOTE(b)) STORED")
	target := f.open(openSpec(connectors.KindText))
	f.expectTypes("t", "bigint; longtext")
	f.must(f.widenFor(target, 7))
	f.expectRejected(f.put(target, connectortest.Row("a", 2, "b", 7)))
	f.expect("SELECT b FROM t ORDER BY a", `"7"; 7`)
}

func TestAWideningKeepsWhatTheUserHasDone(t *testing.T) {
	f := newSinkFixture(t)
	target := f.open(openSpec(connectors.KindInt))
	f.expectRejected(f.put(target, connectortest.Row("a", 1, "b", 3)))
	f.database.Exec(t, "CREATE INDEX by_b ON t (b)")
	f.must(f.widenFor(target, 3.5))
	f.expectText(f.widenFor(target, true), `widen column "b" from double to json`, `the index "by_b"`, "type_adjust")
	f.expectTypes("t", "bigint; double")

	f.database.Exec(t, "ALTER TABLE t MODIFY b FLOAT COMMENT 'tap/1: inferred float as double'")
	f.must(f.widenFor(target, true))
	f.expectTypes("t", "bigint; float")
	f.expectRejected(f.put(target, connectortest.Row("a", 2, "b", true)), 0)
}

func TestALoneDecimalIsNeverAStringInJSON(t *testing.T) {
	if onMariaDB() {
		t.Skip("MariaDB keeps JSON as text")
	}
	f := newSinkFixture(t)
	f.expectRejected(f.put(f.open(openSpec(connectors.KindAny)),
		connectortest.Row("a", 1, "b", connectors.Decimal("0.12345678901234567891")), connectortest.Row("a", 2, "b", connectors.Decimal("1E+400"))), 1)
	f.expect("SELECT b FROM t", "0.12345678901234567891")
}

func TestAnEarlierVersionsNestedKeysKeepTheirSpelling(t *testing.T) {
	f := newSinkFixture(t, "CREATE TABLE t (a VARCHAR(768) COLLATE utf8mb4_bin PRIMARY KEY COMMENT 'tap: keys of mixed types', b BIGINT)",
		`INSERT INTO t VALUES ('{"of":"010000000000000000000000","n":1.50}', 1)`)
	spec := openSpec(connectors.KindInt)
	spec.Table.Columns[0] = connectors.Widest("a", connectors.KindAny)
	key := connectors.Object(connectortest.Row("of", connectors.ObjectID([12]byte{1}), "n", connectors.Decimal("1.50")))
	f.expectRejected(f.put(f.open(spec), connectortest.Row("a", key, "b", 2)))
	f.expect("SELECT b FROM t", "2")
}
