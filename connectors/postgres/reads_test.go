package postgres

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"tap/connectors"
)

func TestSplitRangesShareNoRowAndMissNone(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (region text, id int, PRIMARY KEY (region, id)) PARTITION BY HASH (id);
		CREATE TABLE even PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0); CREATE TABLE odd PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		CREATE TABLE empty (id int PRIMARY KEY);
		INSERT INTO t SELECT (ARRAY['eu', 'US', 'it''s'])[1 + n % 3], n FROM generate_series(1, 4000) n`)
	table := f.describe("t")
	cuts, err := f.conn.Split(f.ctx, table, 4)
	f.must(err)
	var all []connectors.Record
	for i, until := range append(slices.Clone(cuts), nil) {
		rows, err := f.scan(connectors.ScanRequest{Table: table, After: slices.Concat([]connectors.Cursor{nil}, cuts)[i], Until: until, ChunkRows: 300})
		all = append(all, rows...)
		if len(rows) != 1000 || err != nil {
			t.Errorf("range %d has %d rows, %v", i, len(rows), err)
		}
	}
	if !slices.EqualFunc(all, f.scanTable("t", 5000), connectors.Record.Equal) {
		t.Error("the ranges together are not the table")
	}
	if cuts, err := f.conn.Split(f.ctx, f.describe("empty"), 4); cuts != nil || err != nil {
		t.Errorf("an empty table has the cuts %q, %v", cuts, err)
	}
}

func TestAScanStartsOverAfterItsKeyIsSortedAnew(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (k text PRIMARY KEY); INSERT INTO t VALUES ('a'), ('B'), ('c')")
	request := connectors.ScanRequest{Table: f.describe("t"), ChunkRows: 1, BatchRows: 1}
	var err error
	request.After, err = f.conn.Scan(f.ctx, request, func([]connectors.Record) error { return nil })
	f.must(err)
	f.exec(`ALTER TABLE t ALTER k TYPE text COLLATE "C"`)
	if rows, err := f.scan(request); len(rows) != 3 || err != nil {
		t.Errorf("the scan went on with %v, %v", rows, err)
	}
}

const inheritingTable = "CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (1, 'child'); INSERT INTO t VALUES (1, 'own')"

func TestAParentIsReadAsSelectReadsItAndIsNotFollowed(t *testing.T) {
	f := newFixture(t, notesTable+"; "+inheritingTable)
	if rows, key := f.scanTable("t", 1), f.describe("t").Key; len(rows) != 2 || key != nil {
		t.Errorf("a scan gave %v, with the key %q", rows, key)
	}
	f.expectRefusal(f.checkLog(f.wanted("t")...), "inherit from public.t", "own_rows_only")
}

func TestAFollowedTableThatGainsAnHeirStopsTheLog(t *testing.T) {
	for _, isDeclared := range []bool{false, true} {
		f := newFixture(t, notesTable)
		log := f.follow("t")
		log.Tables[0].Table.KeyDeclared = isDeclared
		f.expectRefusal(log.after(inheritingTable).CatchUp(), "inherit from public.t")
	}
}

func TestOwnRowsOnlyLeavesOutTheHeirs(t *testing.T) {
	f := newFixture(t, notesTable+"; "+inheritingTable)
	f.conn = f.connect(connectors.Options{"own_rows_only": "true"})
	log := f.follow("t").after("UPDATE t SET note = note || '!'")
	log.Expect("t [1 own!]")
	if len(f.scanTable("t", 9)) != 1 {
		t.Error("a scan gave the child's row")
	}
}

func TestAQueryOnlyReadsAndTakesValuesAsValues(t *testing.T) {
	f := newFixture(t, "CREATE SCHEMA shop; CREATE TABLE shop.t (id int PRIMARY KEY, note text); INSERT INTO shop.t VALUES (1, 'it''s'), (2, ''), (3, NULL)")
	f.conn = f.connect(connectors.Options{"schema": "shop"})
	query := func(text string, params ...connectors.Value) (all []connectors.Record, err error) {
		err = f.conn.Query(f.ctx, text, params, 1, func(rows []connectors.Record) error {
			all = append(all, rows...)
			return nil
		})
		return all, err
	}
	rows, err := query("SELECT id FROM t WHERE note IN ($1, $2) AND id = ANY ($3) ORDER BY id", connectors.Text("it's"), connectors.Text(""),
		arrayOf(connectors.Int(1), connectors.Int(2), connectors.Int(3)))
	if got := fmt.Sprint(rows); got != `[{"id":1} {"id":2}]` || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	for text, word := range map[string]string{
		"DELETE FROM t": "may only read", "DELETE FROM t RETURNING id": "may only read", "COMMIT": "may only read",
		"SELECT id, note AS id FROM t": `two columns named "id"`, "SELECT $1::int": "1 placeholders",
	} {
		_, err := query(text)
		f.expectRefusal(err, word)
	}
	if _, err := query("SELECT 1; COMMIT; DELETE FROM t"); err == nil {
		t.Error("several statements were accepted")
	}
	f.expectAnswer("SELECT count(*) FROM shop.t", "3")
}

// asNewRole connects as a role that has only the given attributes.
func (f *fixture) asNewRole(attributes string) (role string) {
	role = f.db.Name + "_reader"
	f.exec("CREATE ROLE " + role + " LOGIN PASSWORD 'reader' " + attributes)
	f.Cleanup(func() { f.exec("DROP OWNED BY " + role + " CASCADE; DROP ROLE " + role) })
	f.conn = f.connect(connectors.Options{"username": role, "password": "reader"})
	return role
}

func TestRowSecurityNeverHidesRowsSilently(t *testing.T) {
	f := newFixture(t, notesTable+`; INSERT INTO t VALUES (1, 'shown'), (2, 'hidden');
		ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id = 1)`)
	role := f.asNewRole("")
	_, err := f.conn.Describe(f.ctx, "t")
	f.expectRefusal(err, `GRANT SELECT ON "public"."t"`)
	f.exec("GRANT SELECT ON t TO " + role)
	_, err = f.scan(connectors.ScanRequest{Table: f.describe("t"), ChunkRows: 9})
	f.expectRefusal(err, "row-level security", "BYPASSRLS")
	_, err = f.conn.Count(f.ctx, "t", true)
	f.expectRefusal(err, "BYPASSRLS")
	f.expectRefusal(f.conn.Query(f.ctx, "SELECT * FROM t", nil, 9, func([]connectors.Record) error { return nil }), "BYPASSRLS")
	f.expectRefusal(f.checkLog(f.wanted("t")...), "BYPASSRLS")
	f.exec("ALTER ROLE " + role + " BYPASSRLS")
	if len(f.scanTable("t", 9)) != 2 {
		t.Error("the remedy did not show both rows")
	}
}

func TestAConnectionThatFailsSaysWhy(t *testing.T) {
	f := newFixture(t, "")
	for word, replaced := range map[string]connectors.Options{
		"check username and password":     {"password": "wrong"},
		`CREATE DATABASE "absent"`:        {"database": "absent"},
		"does not offer TLS":              {"tls": "true"},
		"tls is off":                      {"tls": "false", "tls_verify": "none"},
		"slot is set without publication": {"slot": "given"},
	} {
		_, err := f.tryConnect(replaced)
		f.expectRefusal(err, word)
	}
}

func TestArraysThatTheServerDoesNotCompareByValueAreRefused(t *testing.T) {
	f := newFixture(t, `CREATE EXTENSION citext;
		CREATE TABLE t (ci citext[], span interval[], short char(2)[], long char(4)[], words text[], numbers numeric[])`)
	columns := f.describe("t").Columns
	operand := func(name string) connectors.Operand {
		return connectors.Operand{Column: columns[connectors.ColumnIndex(columns, name)]}
	}
	for pair, isRefused := range map[[2]string]bool{
		{"ci", "ci"}: true, {"span", "span"}: true, {"short", "long"}: true,
		{"short", "short"}: false, {"words", "words"}: false, {"numbers", "numbers"}: false,
	} {
		_, err := f.conn.Comparison(f.ctx, operand(pair[0]), operand(pair[1]))
		if isRefused && !errors.Is(err, connectors.ErrIncomparable) || !isRefused && err != nil {
			t.Errorf("%s = %s: got %v, and want a refusal: %t", pair[0], pair[1], err, isRefused)
		}
	}
}
