package connectortest

import (
	"slices"
	"time"

	"tap/connectors"
)

func pagesAndFetchesByEveryKindOfKey(f sourceFixture) {
	for _, c := range []struct {
		column connectors.Column
		keys   connectors.Key
	}{
		{textColumn("_id"), keyOf("a1", "B1", "c1", "D1", "e1", "", "it's", `back\slash`, "$note", "10", "9", "订单")},
		{intColumn("_id"), keyOf(-1<<63, 1<<53, 1<<53+1, 1<<63-2, 1<<63-1)},
		{dateTimeColumn("_id"), keyOf(noonAnd(0), noonAnd(time.Millisecond), noonAnd(time.Second), noonAnd(-time.Hour))},
		{connectors.Column{Name: "_id", Kind: connectors.KindBytes, Length: 8}, keyOf([]byte{0}, []byte{0, 0}, []byte{0xff}, []byte{'a', 1})},
	} {
		var rows []connectors.Record
		for i, key := range c.keys {
			rows = append(rows, Row("_id", key, "n", i))
		}
		f.expectPagingAndFetch(f.create(tableOf("by_"+c.column.Kind.String(), 1, c.column, intColumn("n")), rows...), rows)
	}
}

func pagesAndFetchesByCompositeKey(f sourceFixture) {
	f.needSchema()
	table := tableOf("stock", 2, intColumn("shelf"), textColumn("region"), intColumn("n"))
	table.Key = []string{"region", "shelf"}
	var rows []connectors.Record
	for i, region := range []string{"us", "EU", "us", "EU", "asia", "us"} {
		rows = append(rows, Row("shelf", 3-i/2, "region", region, "n", i))
	}
	described := f.create(table, rows...)
	if !slices.Equal(described.Key, table.Key) {
		f.Fatalf("key = %q, want %q", described.Key, table.Key)
	}
	f.expectPagingAndFetch(described, rows)
	f.expectRows("fetch of two keys", f.fetch(described, keyOf("us", 3), keyOf("EU", 2)), []connectors.Record{rows[0], rows[3]})
}

func readsAKeylessTableWhole(f sourceFixture) {
	f.needSchema()
	want := notes(1, 1, 2, 2, 3)
	table := f.create(tableOf("twins", 0, intColumn("_id"), textColumn("note")), want...)
	if len(table.Key) > 0 {
		f.Fatalf("key = %q, want none", table.Key)
	}
	declared := table
	declared.Key, declared.KeyDeclared = []string{"_id"}, true
	for _, table := range []connectors.Table{table, declared} {
		rows, next := f.scanChunk(connectors.ScanRequest{Table: table, ChunkRows: 2, BatchRows: 2})
		f.expectRows("scan", rows, want)
		if next != nil {
			f.Errorf("the scan has a next chunk, at %q", next)
		}
	}
	f.expectRows("fetch by a declared key", f.fetch(declared, keyOf(3)), notes(3))
}

func fetchesOnlyRowsThatExist(f sourceFixture) {
	table := f.create(notesTable("notes"), notes(1, 2, 3, 40_000)...)
	f.expectRows("fetch of no keys", f.fetch(table), nil)
	var keys []connectors.Key
	for id := 2; id <= 40_000; id++ {
		keys = append(keys, keyOf(id))
	}
	f.expectRows("fetch of many keys", f.fetch(table, keys...), notes(2, 3, 40_000))
}
