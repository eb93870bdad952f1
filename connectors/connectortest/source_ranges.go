package connectortest

import (
	"fmt"
	"slices"

	"tap/connectors"
)

// splitTable has enough rows for any connector to think it worth splitting.
func (f sourceFixture) splitTable(table connectors.Table, row func(i int) connectors.Record) (connectors.Table, []connectors.Cursor) {
	f.Helper()
	splitter, ok := f.source.(connectors.Splitter)
	if !ok {
		f.Skip("applies only to a source that reads key ranges")
	}
	const ranges = 4
	rows := make([]connectors.Record, 6000)
	for i := range rows {
		rows[i] = row(i)
	}
	table = f.create(table, rows...)
	cuts, err := splitter.Split(f.ctx, table, ranges)
	f.must(err)
	if len(cuts) >= ranges {
		f.Fatalf("Split(%s, %d) gave %d cursors", table.Name, ranges, len(cuts))
	}
	return table, cuts
}

// expectRangesCover compares the ranges, one after another, with a whole scan.
func (f sourceFixture) expectRangesCover(table connectors.Table, cuts []connectors.Cursor) {
	f.Helper()
	read := func(after, until connectors.Cursor) (all []connectors.Record) {
		for {
			rows, next := f.scanChunk(connectors.ScanRequest{Table: table, After: after, Until: until, ChunkRows: 700, BatchRows: 500})
			all, after = append(all, rows...), next
			if next == nil {
				return all
			}
		}
	}
	bounds := slices.Concat([]connectors.Cursor{nil}, cuts, []connectors.Cursor{nil})
	var pieces []connectors.Record
	for i := range len(bounds) - 1 {
		pieces = append(pieces, read(bounds[i], bounds[i+1])...)
	}
	if whole := read(nil, nil); !slices.EqualFunc(pieces, whole, connectors.Record.Equal) {
		f.Errorf("%d ranges of %s have %d rows, which are not the %d of a whole scan", len(cuts)+1, table.Name, len(pieces), len(whole))
	}
}

func splitsATableIntoRangesThatCoverIt(f sourceFixture) {
	table, cuts := f.splitTable(notesTable("notes"), func(i int) connectors.Record { return note(2*i, "first") })
	if len(cuts) == 0 {
		f.Fatal("Split left a table with an integer key whole")
	}
	f.expectRangesCover(table, cuts)
	later := []int{-1, 1 << 40}
	for id := 1; id < 12_000; id += 2 {
		later = append(later, id)
	}
	f.Database.Insert(f, table.Name, notes(later...)...)
	f.expectRangesCover(table, cuts)
}

func splitsByATextOrCompositeKeyOrNotAtAll(f sourceFixture) {
	word := func(i int) string { return fmt.Sprintf("%c%d", "aBcD"[i%4], i) }
	f.expectRangesCover(f.splitTable(tableOf("words", 1, textColumn("_id")), func(i int) connectors.Record { return Row("_id", word(i)) }))
	f.needSchema()
	f.expectRangesCover(f.splitTable(tableOf("pairs", 2, intColumn("a"), textColumn("b")), func(i int) connectors.Record { return Row("a", i%7, "b", word(i)) }))
	if _, cuts := f.splitTable(tableOf("keyless", 0, intColumn("a")), func(i int) connectors.Record { return Row("a", i) }); len(cuts) > 0 {
		f.Error("Split cut a table with no key")
	}
}
