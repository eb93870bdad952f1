package mysql

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/mysql/internal/binlog"
)

// What version 1 stores. Later versions must go on reading these.
const (
	storedPosition = `{"v":1,"server":"00000000-0000-0000-0000-00000000000a","file":"binlog.000002","offset":900,"created":1700000000,` +
		`"gtids":"00000000-0000-0000-0000-00000000000a:1-5","delivered":{"event":3,"row":2},` +
		`"skips":{"t":{"server":"00000000-0000-0000-0000-00000000000a","file":"binlog.000003","offset":4}},"dropped":["old"],` +
		`"prepared":{"x":{"changes":["DhAGAnQCAgEADgICDg4ADQYEaWQCAg4NAAAA"],"unkept":["big"]}}}`
	storedCursor = `{"v":1,"order":"int  false;varchar(9) utf8mb4_bin false;","key":["Mg==","Yg=="]}`
)

func TestAStoredPositionKeepsItsMeaning(t *testing.T) {
	p, err := decodePosition([]byte(storedPosition))
	if err != nil {
		t.Fatal(err)
	}
	change := p.Prepared["x"].changes[0]
	got := fmt.Sprintln(p.Point, p.Created, p.GTIDs, p.Delivered, p.Skips, p.Dropped, p.Prepared["x"].omitted, change.Table, change.Op == connectors.OpInsert, change.Key, change.Row)
	const want = `binlog.000002:900 1700000000 00000000-0000-0000-0000-00000000000a:1-5 {3 2} map[t:binlog.000003:4] [old] [big] t true [7] {"id":7}` + "\n"
	if got != want || string(p.encode()) != storedPosition {
		t.Errorf("read as %sand stored again as %s", got, p.encode())
	}
}

func TestAStoredCursorResumesItsScan(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (a INT, b VARCHAR(9) COLLATE utf8mb4_bin, PRIMARY KEY (a, b)); INSERT INTO t VALUES (1, 'z'), (2, 'b'), (2, 'c'), (3, 'a')")
	f.expect(f.scanFrom(f.describe("t"), []byte(storedCursor), 10), `[{"a":2,"b":"c"} {"a":3,"b":"a"}]`)
}

func FuzzStoredPlacesAreRefusedOrUsable(f *testing.F) {
	for _, seed := range []string{
		storedPosition, storedCursor, `{"v":2}`, `{"v":1,"file":"f","prepared":{"x":null}}`,
		`{"v":1,"file":"f","prepared":{"x":{"changes":["DhAAAAAAAAAAAA=="]}}}`,
	} {
		f.Add([]byte(seed))
	}
	pages := newPager(definition{
		Table: connectors.Table{Name: "t", Key: []string{"a", "b"}, Columns: []connectors.Column{
			{Name: "a", Kind: connectors.KindInt, Native: "int"}, {Name: "b", Kind: connectors.KindText, Native: "varchar(9)", Charset: "utf8mb4"},
		}},
		collations: map[string]string{"b": "utf8mb4_bin"},
	})
	f.Fuzz(func(t *testing.T, stored []byte) {
		if query, err := pages.query("*", stored, 1); err == nil && !strings.HasSuffix(query, " LIMIT 1") {
			t.Errorf("the query is %s", query)
		}
		p, err := decodePosition(stored)
		if err != nil {
			return
		}
		p.Reached(binlog.Point{Server: "another", GTIDs: p.GTIDs})
		if again, err := decodePosition(p.encode()); err != nil || !bytes.Equal(again.encode(), p.encode()) {
			t.Errorf("%s was stored again as %s, %v", p.encode(), again.encode(), err)
		}
	})
}
