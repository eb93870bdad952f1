package postgres

import (
	"fmt"
	"slices"
	"testing"

	"tap/connectors"
	"tap/internal/testserver"
)

func TestBytesThatAreNotUTF8AreMarkedOnEveryPath(t *testing.T) {
	f := fixtureOn(t, testserver.PostgresIn(t, "SQL_ASCII"), "CREATE TABLE t (k text PRIMARY KEY, note text, tags text[], doc json)")
	table, log := f.describe("t"), f.follow("t")
	log.after(`INSERT INTO t VALUES ('é', 'ü', '{ü}', '"ü"'), (E'\xe8', 'a', NULL, NULL), (E'\xe9', E'\xff', ARRAY[E'\xff'], E'"\xff"')`)
	f.must(log.CatchUp())
	scanned := f.scanTable("t", 1)
	var unreadable []string
	for i, row := range scanned {
		for at, v := range row.Values {
			if v.IsUnreadable() {
				unreadable = append(unreadable, row.Names[at]+" "+v.String())
			}
		}
		fetched, err := f.conn.Fetch(f.ctx, table, []connectors.Key{log.Changes[i].Key})
		f.must(err)
		if !row.Equal(log.Changes[i].Row) || !slices.EqualFunc(fetched, scanned[i:i+1], connectors.Record.Equal) {
			t.Errorf("a scan gave %v, the log %v and a fetch %v", row, log.Changes[i].Row, fetched)
		}
	}
	const want = `{"k":"é","note":"ü","tags":["ü"],"doc":"ü"} [k \xE8 k \xE9 note \xFF tags {\xFF} doc "\xFF"]`
	if got := fmt.Sprint(scanned[0], unreadable); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBytesThatTheServerCannotConvertStopWithARemedy(t *testing.T) {
	f := fixtureOn(t, testserver.PostgresIn(t, "WIN1252"), notesTable)
	log := f.follow("t").after(`INSERT INTO t VALUES (1, E'\x81')`)
	f.expectRefusal(log.CatchUp(), "0x81", "mend it")
	_, err := f.scan(connectors.ScanRequest{Table: f.describe("t"), ChunkRows: 10})
	f.expectRefusal(err, "0x81", "mend it")
}
