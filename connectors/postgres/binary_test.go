package postgres

import (
	"fmt"
	"slices"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/internal/sqltarget"
)

func TestACopyIntoARetypedColumnIsNotMisread(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "SELECT")
	for _, c := range []struct {
		from, to string
		value    connectors.Value
	}{{"bigint", "float8", connectors.Int(5)}, {"text", "int", connectors.Text("1234")}} {
		f.exec("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, v " + c.from + ")")
		target := f.openTarget(looseSpec("id", "v"))
		f.exec("ALTER TABLE t ALTER v TYPE " + c.to + " USING NULL")
		f.apply(target, bothWays(c.value)[1:])
		f.expectAnswer("SELECT DISTINCT v FROM t", c.value.String())
	}
}

func TestColumnsOfCommonTypesAreCopiedInBinary(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN count AS int;
		CREATE TABLE t (id count PRIMARY KEY, a mood, b varchar(2), c json, d numeric, e timestamptz, statement text DEFAULT current_query())`)
	spec := looseSpec("id", "a", "b", "c", "d", "e")
	spec.Shared = true // which leaves the last column to its default
	var rows []connectors.Record
	for id := range sqltarget.MinInsertRows {
		rows = append(rows, connectortest.Row("id", id, "a", "ok", "b", "x", "c", 1, "d", 2, "e", nil))
	}
	f.apply(f.openTarget(spec), upsertsOf(true, rows...))
	f.expectAnswer("SELECT bool_and(statement LIKE 'COPY%(FORMAT binary)') FROM t", "true")
}

// A scan asks for timestamps in binary, and a fetch for their text, which is what the log has.
func TestTimestampsAreTheSameByScanAndByFetch(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE DOMAIN moment AS timestamptz; CREATE TABLE t (id serial PRIMARY KEY, clock timestamp, instant moment);
		INSERT INTO t (clock, instant) SELECT v::timestamp, v::timestamptz FROM unnest(ARRAY[NULL, 'infinity', '-infinity', '4713-01-01 BC',
			'0001-12-31 23:59:59.5 BC', '1969-12-31 23:59:59.999999', '1999-12-31 23:59:59.000001', '2000-01-01', '2025-03-30 02:30',
			'294246-12-31 23:59:59.999999', '294247-01-01', '294276-12-31 23:59:59.12']) v`)
	f.conn = f.connect(connectors.Options{"timezone": "Europe/Berlin"})
	table := f.describe("t")
	var scanned []connectors.Record
	_, err := f.conn.Scan(f.ctx, connectors.ScanRequest{Table: table, ChunkRows: 100, BatchRows: 100}, func(rows []connectors.Record) error {
		scanned = append(scanned, rows...)
		return nil
	})
	f.must(err)
	if fmt.Sprint(len(scanned)) != f.ask("SELECT count(*) FROM t") {
		t.Fatalf("scanned only %v", scanned)
	}
	for _, row := range scanned {
		fetched, err := f.conn.Fetch(f.ctx, table, []connectors.Key{row.Values[:1]})
		f.must(err)
		if !slices.EqualFunc(fetched, []connectors.Record{row}, connectors.Record.Equal) {
			t.Errorf("scanned %v, and fetched %v", row, fetched)
		}
	}
}
