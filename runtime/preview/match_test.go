package preview_test

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/testserver"
	"tap/runtime/node"
)

// Each column is searched for each value that any of the databases holds. The
// judge is the join's own rule, applied to the rows of a whole scan.
func TestNoSourceMissesARowThatAJoinWouldMatch(t *testing.T) {
	r := newRig(t)
	tables := []searchable{r.oddSQLite(), r.oddMySQL(), r.oddPostgres(), r.oddMongoDB()}
	pool := map[string]connectors.Value{}
	for _, v := range []connectors.Value{
		connectors.Decimal("1.100"), connectors.Decimal("1E+400"), connectors.Decimal("NaN"), connectors.Float(math.Inf(1)), connectors.Float(1),
		connectors.Text(`' OR 1 -- \`), connectors.Text("a\x00b"), connectors.Instant(time.Date(12026, 1, 1, 0, 0, 0, 0, time.UTC)),
	} {
		pool[v.Kind().String()+v.String()] = v
	}
	for _, s := range tables {
		for _, row := range s.rows {
			for _, v := range slices.DeleteFunc(slices.Clone(row.Values), connectors.Value.IsNull) {
				pool[v.Kind().String()+v.String()] = v
			}
		}
	}
	for _, s := range tables {
		for _, field := range append(connectors.ColumnNames(s.table.Columns), "o.n") {
			// A value that finds no row can still break the query, so those are tried too, a kind at a time.
			others := map[connectors.Kind][]connectors.Value{}
			for _, v := range pool {
				if slices.ContainsFunc(s.rows, func(row connectors.Record) bool { return joins(node.Get(row, field), v) }) {
					r.expectMatches(s, field, v)
				} else {
					others[v.Kind()] = append(others[v.Kind()], v)
				}
			}
			for _, values := range others {
				r.expectMatches(s, field, values...)
			}
			r.expectMatches(s, field, slices.Collect(maps.Values(pool))...)
		}
		if found := r.expectMatches(s, "n", connectors.Float(2)); found != 1 {
			t.Errorf("%s passed %d rows for one number", s.name, found)
		}
		if found := r.expectMatches(s, "t", connectors.Text("none")); found != 0 {
			t.Errorf("%s passed %d rows for text that it lacks", s.name, found)
		}
	}
}

func joins(a, b connectors.Value) bool { return connectors.Key{a}.ID() == connectors.Key{b}.ID() }

// searchable is a table called odd, whose field n tells its rows apart.
type searchable struct {
	connectors.Matcher
	name  string
	table connectors.Table
	rows  []connectors.Record
}

func (r *rig) open(driver string, options connectors.Options) searchable {
	r.save(driver, driver, options)
	conn, err := r.control.Home().Connect(r.Context(), driver)
	r.must(err)
	r.Cleanup(func() { r.must(conn.Close()) })
	s := searchable{Matcher: conn.(connectors.Matcher), name: driver}
	s.table, err = conn.Describe(r.Context(), "odd")
	r.must(err)
	_, err = s.Scan(r.Context(), connectors.ScanRequest{Table: s.table, ChunkRows: 100, BatchRows: 100}, collect(&s.rows))
	r.must(err)
	return s
}

func collect(rows *[]connectors.Record) func([]connectors.Record) error {
	return func(batch []connectors.Record) error {
		*rows = append(*rows, batch...)
		return nil
	}
}

func (r *rig) expectMatches(s searchable, field string, values ...connectors.Value) (count int) {
	var found []connectors.Record
	request := connectors.MatchRequest{Table: s.table, Conditions: []connectors.Condition{{Field: field, Values: values}}, Limit: 100}
	if err := s.Match(r.Context(), request, collect(&found)); err != nil {
		r.Errorf("%s: %s in %.80s: %v", s.name, field, values, err)
	}
	for _, row := range s.rows {
		if slices.ContainsFunc(values, func(v connectors.Value) bool { return joins(node.Get(row, field), v) }) &&
			!slices.ContainsFunc(found, func(other connectors.Record) bool { return other.Get("n").Equal(row.Get("n")) }) {
			r.Errorf("%s: %s = %s was missed among %d values", s.name, field, node.Get(row, field), len(values))
		}
	}
	return len(found)
}

func (r *rig) oddSQLite() searchable {
	r.exec(`CREATE TABLE odd (n INTEGER PRIMARY KEY, t TEXT COLLATE NOCASE, f REAL, d DECIMAL(9,2), dt "DECIMAL TEXT", u "UNSIGNED BLOB", b BOOLEAN,
			at DATETIME, day DATE, clock TIME, o JSON, id "OBJECTID TEXT", raw BLOB, "any");
		INSERT INTO odd VALUES
		(1, 'é', 1.1, 1.1, '1.10', '18446744073709551615', 1, '2026-03-29T02:30:00', '2026-03-01', '08:30:00', '{"n": 1.0}', 'ABABABABABABABABABABABAB', x'ff00', 1.0),
		(2, CAST(x'ff00' AS TEXT), 9007199254740992, 2, '2.0', '02', 0, '2026-03-01 01:00:00+01:00', 'soon', 'noon', ' "é"', 'x', 'text', '1'),
		(3, '1', 'x', 1.005, 'NaN', 3, 7, 5, 5, 5, 2, 5, 5, 9007199254740993)`)
	return r.open("sqlite", connectors.Options{"path": r.path("shop.db"), "timezone": "Europe/Berlin"})
}

func (r *rig) oddMySQL() searchable {
	db := testserver.MySQL(r)
	db.Exec(r, `CREATE TABLE odd (n INT PRIMARY KEY, t VARCHAR(9) CHARSET latin1, t3 TEXT CHARSET utf8mb3, t4 CHAR(30) CHARSET utf8mb4, jp VARCHAR(9) CHARSET sjis,
			u BIGINT UNSIGNED, f FLOAT, g DOUBLE, d DECIMAL(40,20), y YEAR, bits BIT(64), e ENUM('2','1'), s SET('a','b'), at DATETIME(6), ts TIMESTAMP NULL,
			day DATE, clock TIME, o JSON, raw BINARY(2), geo POINT);
		INSERT INTO odd VALUES
		(1, 'é', 'é', '😀', '表', 18446744073709551615, 1.1, 1.1, 1.1, 2026, 18446744073709551615, '1', 'a,b', '2026-03-29 02:30:00', '2026-03-01 00:00:00',
			'2026-03-01', '08:30:00', '{"n": 1}', x'ff', POINT(1, 2)),
		(2, 'A', '1', 'abababababababababababab', 'A', 9007199254740993, 16777216, 9007199254740992, 2, 0, 2, '2', '', '2026-10-25 02:30:00.000001', NULL,
			NULL, '-100:00:00', '"é"', 'ab', NULL),
		(3, '', '', ''' OR 1 -- \\', '', 0, 0, 0, 9007199254740993, 1999, 0, NULL, 'b', '2026-03-01 01:00:00', NULL, NULL, NULL, '2', NULL, NULL)`)
	db.Options["timezone"] = "Europe/Berlin"
	return r.open("mysql", db.Options)
}

func (r *rig) oddPostgres() searchable {
	db := testserver.Postgres(r)
	db.Exec(r, `CREATE TYPE mood AS ENUM ('1', 'é'); CREATE DOMAIN positive AS smallint CHECK (VALUE > 0);
		CREATE TABLE odd (n positive PRIMARY KEY, t text, c char(3), id uuid, e mood, ip inet, big bigint, f real, g float8, d numeric, b boolean,
			at timestamp, ts timestamptz, day date, clock time, o jsonb, list numeric[], raw bytea);
		INSERT INTO odd VALUES
		(1, 'é', 'A', '00000000-0000-0000-0000-000000000000', '1', '192.0.2.1', 9007199254740992, 1.1, 1.1, 1.10, true, '2026-03-29 02:30', '2026-03-01 00:00Z',
			'2026-03-01', '08:30', '{"n": 1}', '{1.1}', '\xff00'),
		(2, '1', 'abc', NULL, 'é', NULL, 2, 'NaN', 'Infinity', 'NaN', false, '2026-03-01 01:00', '12026-01-01 00:00Z', 'infinity', NULL, '2', NULL, NULL)`)
	db.Options["timezone"] = "Europe/Berlin"
	return r.open("postgres", db.Options)
}

func (r *rig) oddMongoDB() searchable {
	db := testserver.MongoDB(r)
	decimal := func(text string) bson.Decimal128 {
		number, err := bson.ParseDecimal128(text)
		r.must(err)
		return number
	}
	var documents []bson.M
	for n, v := range []any{
		1.1, decimal("1.10"), decimal("2.00"), int64(9007199254740993), 9007199254740992.0, decimal("18446744073709551615"), math.NaN(), true, "é", "08:30:00",
		time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), []byte{0xff, 0}, bson.ObjectID(slices.Repeat([]byte{0xab}, 12)), bson.Binary{Subtype: 4, Data: make([]byte, 16)},
		bson.M{"n": 1.1}, bson.M{"n": decimal("1.1")}, bson.A{1.1}, bson.A{decimal("1.1")}, bson.Regex{Pattern: "^x"},
	} {
		documents = append(documents, bson.M{"_id": n, "n": n, "t": v, "o": bson.M{"n": v}})
	}
	_, err := db.DB.Collection("odd").InsertMany(r.Context(), append(documents, bson.M{"_id": 99, "n": 99, "o.n": 1}))
	r.must(err)
	return r.open("mongodb", db.Options)
}
