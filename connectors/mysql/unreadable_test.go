package mysql

import (
	"fmt"
	"slices"
	"testing"

	"tap/connectors"
)

// spellReadability tells a value from one that is ambiguous or undecodable.
func spellReadability(rows []connectors.Record, name string) (spelled []string) {
	for _, v := range columnOf(rows, name) {
		if reading, ok := v.Reading(); ok {
			spelled = append(spelled, fmt.Sprintf("%v~%v", v, reading))
		} else if v.IsUnreadable() {
			spelled = append(spelled, "!"+v.String())
		} else {
			spelled = append(spelled, v.String())
		}
	}
	return spelled
}

func TestKeysThatWouldReadAlikeAreKeptApartOnEveryPath(t *testing.T) {
	f := newFixture(t, "")
	for i, c := range []struct{ keyType, literals, want string }{
		{"VARCHAR(2) COLLATE cp1250_bin", "'?', _cp1250 0x81, _cp1250 0x83", `[? !\x81 !\x83]`},
		{"CHAR(2) COLLATE cp932_bin", "_cp932 0x81E0, _cp932 0x8540, _cp932 0x8790", `[≒ !\x85@ \x87\x90~≒]`},
		{"VARCHAR(2) COLLATE big5_bin", "_big5 0xA15A, _big5 0xA440", `[!\xA1Z 一]`},
		{"VARCHAR(2) COLLATE ucs2_bin", "'a', _ucs2 0xD800, _ucs2 0xD801", `[a !\xD8\x00 !\xD8\x01]`},
		{"DATE", "0, '2023-00-10', '2023-02-31'", "[null 2023-00-10~null 2023-02-31~null]"},
		{"DATETIME(2)", "0, '2023-00-10 01:02:03.5'", "[null 2023-00-10 01:02:03.50~null]"},
	} {
		name := fmt.Sprint("t", i)
		f.createKeyed(name+"_from", c.keyType, "k", c.literals)
		f.exec(fmt.Sprintf("SET sql_mode = ''; CREATE TABLE %s LIKE %[1]s_from", name))
		table, log := f.describe(name), f.follow(name)
		f.exec(fmt.Sprintf("SET sql_mode = 'ALLOW_INVALID_DATES'; INSERT INTO %s SELECT * FROM %[1]s_from ORDER BY n", name))
		f.must(log.CatchUp())
		log.Stop()
		scanned := f.scanFrom(table, nil, 1)
		f.expect(spellReadability(scanned, "k"), c.want)
		for n, change := range log.Changes {
			fetched, err := f.conn.Fetch(f.ctx, table, []connectors.Key{change.Key})
			f.must(err)
			if !change.Row.Equal(scanned[n]) || !slices.ContainsFunc(fetched, change.Row.Equal) {
				t.Errorf("%s: the log gave %v, a scan %v and a fetch %v", c.keyType, change.Row, scanned[n], fetched)
			}
		}
		f.expect(len(log.Changes), fmt.Sprint(len(scanned)))
	}
}

func TestUndecodableTextIsMarkedInViewsAndQueries(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id INT PRIMARY KEY, v TEXT CHARSET cp932); CREATE VIEW seen AS SELECT * FROM t;
		INSERT INTO t VALUES (1, '?'), (2, _cp932 0x8540), (3, _cp932 0x8790), (4, NULL)`)
	queried, err := f.query("SELECT v, 'é' AS `ü` FROM t ORDER BY id")
	f.must(err)
	f.expect(queried[0], `{"v":"?","ü":"é"}`)
	for _, rows := range [][]connectors.Record{queried, f.scan("t"), f.scan("seen")} {
		f.expect(spellReadability(rows, "v"), `[? !\x85@ ≒ null]`)
	}
}
