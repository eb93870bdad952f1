package rest

import (
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/expect"
)

func TestTheBookmarkGoesIntoStartParamOnEveryPage(t *testing.T) {
	moment := time.Date(2025, 3, 1, 8, 0, 0, 120001000, time.UTC)
	for _, c := range []struct {
		field string
		from  connectors.Value
		want  string
	}{
		{"at", connectors.Instant(moment), "2025-03-01T08:00:00.120001Z"},
		{"at", connectors.DateTime(moment, time.FixedZone("", 8*3600)), "2025-03-01T08:00:00.120001+08:00"},
		{"at", connectors.Date(moment), "2025-03-01"},
		{"at", connectors.Int(0), "0"},
		{"at", connectors.Decimal("1.00000000000000000001"), "1.00000000000000000001"},
		{"at", connectors.Null(), "origin"},
		{"id", connectors.Int(5), "origin"},
	} {
		server := serve(t, ok(`[{"id":1}]`), ok(`[]`))
		f := open(t, server.URL, `{"replication_key": "at", "start_param": "since", "params": {"since": "origin"}, "pagination": {"type": "page"}}`)
		_, err := f.scanWith(connectors.ScanRequest{Range: &connectors.KeyRange{Field: c.field, From: c.from}})
		expect.NoError(t, err)
		expect.Equal(t, server.seen()[0].URL.Query().Get("since"), c.want)
		expect.Equal(t, server.seen()[1].URL.Query().Get("since"), c.want)
	}
}

func TestValuesArriveExactlyAndInOrder(t *testing.T) {
	const row = `{"z":9007199254740993,"big":123456789012345678901234567890,"fine":0.1234567890123456789,"f":1.5,"t":"größe \"x\"","o":{"a":[null,true]}}`
	batches, err := open(t, serve(t, ok("\ufeff [\n "+row+" \n]\n")).URL, `{}`).scanWith(connectors.ScanRequest{})
	expect.NoError(t, err)
	expect.Equal(t, fmt.Sprint(batches), "[["+row+"]]")
}

func TestBatchesEndAtTheirSizeAndAtEachPageAndLackOmittedFields(t *testing.T) {
	server := serve(t, ok(`[{"id":1,"x":1},{"id":2},{"id":3}]`), ok(`[{"id":4}]`), ok(`[]`))
	batches, err := open(t, server.URL, `{"pagination": {"type": "page"}}`).scanWith(connectors.ScanRequest{BatchRows: 2, Table: connectors.Table{Omit: []string{"x"}}})
	expect.NoError(t, err)
	expect.Equal(t, fmt.Sprint(batches), `[[{"id":1} {"id":2}] [{"id":3}] [{"id":4}]]`)
}

func TestAnErrorFromEmitEndsTheScanAsItIs(t *testing.T) {
	server, enough := serve(t, ok(`[{"id":1}]`)), errors.New("enough")
	_, err := open(t, server.URL, `{"pagination": {"type": "page"}}`).Scan(t.Context(),
		connectors.ScanRequest{Table: connectors.Table{Name: "items"}}, func([]connectors.Record) error { return enough })
	expect.Equal(t, err, enough)
	expect.Equal(t, len(server.seen()), 1)
}

// numbered has pages of one row each, with some padding.
func numbered(pages, padding int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if page, _ := strconv.Atoi(r.FormValue("page")); page <= pages {
			fmt.Fprintf(w, `[{"id":%d,"text":"%s"}]`, page, strings.Repeat("x", padding))
		} else {
			fmt.Fprint(w, "[]")
		}
	}
}

func TestOnlyAnExactCountReadsEveryPage(t *testing.T) {
	f := open(t, serve(t, numbered(25, 0)).URL, `{"pagination": {"type": "page"}}`)
	for exact, want := range map[bool]int64{true: 25, false: estimatePages} {
		count, err := f.Count(t.Context(), "items", exact)
		expect.NoError(t, err)
		expect.Equal(t, count, want)
	}
}

func TestMemoryDoesNotGrowWithTheStream(t *testing.T) {
	const pages, padding = 100, 30 << 10
	var heap []int64
	_, err := open(t, serve(t, numbered(pages, padding)).URL, `{"pagination": {"type": "page"}}`).Scan(t.Context(),
		connectors.ScanRequest{Table: connectors.Table{Name: "items"}}, func(rows []connectors.Record) error {
			if id := rows[0].Get("id").Int(); id == 5 || id == pages {
				var stats runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&stats)
				heap = append(heap, int64(stats.HeapAlloc))
			}
			return nil
		})
	expect.NoError(t, err)
	if growth := heap[1] - heap[0]; growth > pages*padding/3 {
		t.Errorf("the heap grew by %d bytes over a stream of %d", growth, pages*padding)
	}
}

func describe(t *testing.T, f *fixture) (connectors.Table, string) {
	table, err := f.Describe(t.Context(), "items")
	expect.NoError(t, err)
	return table, spellColumns(table.Columns)
}

func spellColumns(columns []connectors.Column) string {
	var parts []string
	for _, column := range columns {
		parts = append(parts, column.Name+":"+column.Kind.String())
		if column.Fields != nil {
			parts = append(parts, "("+spellColumns(column.Fields)+")")
		}
	}
	return strings.Join(parts, " ")
}

func TestDescribeSamplesTheFirstPageOnce(t *testing.T) {
	server := serve(t, ok(`[{"id":1,"n":1,"big":1,"mixed":1,"none":null,"late":null,"tags":[{"a":1}]},
		{"id":2,"n":1.5,"big":18446744073709551615,"mixed":"a","late":"x","tags":[{"b":true}],"at":"2025"}]`))
	f := open(t, server.URL, `{"key_properties": ["id"], "replication_key": "at", "is_sorted": true, "pagination": {"type": "page"}}`)
	describe(t, f)
	table, columns := describe(t, f)
	expect.Equal(t, columns, "id:int n:float big:decimal mixed:any none:any late:text tags:array (a:int b:bool) at:text")
	expect.Equal(t, fmt.Sprintf("%v %s %t %t %t", table.Key, table.ReplicationKey, table.Sorted, table.Open, table.Sequential), "[id] at true true true")
	expect.Equal(t, server.asked(), "/items?page=1")
	_, err := f.Describe(t.Context(), "absent")
	expect.Equal(t, errors.Is(err, connectors.ErrNoTable), true)
}

func TestAnEmptyStreamHasItsKeysAsColumns(t *testing.T) {
	for _, empty := range []http.HandlerFunc{ok(`[]`), reply(204, "")} {
		f := open(t, serve(t, empty).URL, `{"key_properties": ["id"], "replication_key": "at"}`)
		_, columns := describe(t, f)
		expect.Equal(t, columns, "id:any at:any")
		f.expectIDs("")
	}
}
