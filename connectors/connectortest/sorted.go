package connectortest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"tap/connectors"
)

// Indexer is a [Database] that has indexes and views.
type Indexer interface {
	CreateIndex(t testing.TB, table, column string)
	// CreateView makes a view of all of a table.
	CreateView(t testing.TB, view, table string)
}

// CreateIndex implements [Indexer].
func (s SQL) CreateIndex(t testing.TB, table, column string) {
	t.Helper()
	s.exec(t, fmt.Sprintf("CREATE INDEX %s ON %s (%s)", s.quoted(table+"_"+column), s.quoted(table), s.quoted(column)))
}

// CreateView implements [Indexer].
func (s SQL) CreateView(t testing.TB, view, table string) {
	t.Helper()
	s.exec(t, "CREATE VIEW "+s.quoted(view)+" AS SELECT * FROM "+s.quoted(table))
}

// Sorted checks a [connectors.SortedSource], whose harness has an [Indexer].
func Sorted(t *testing.T, open func(*testing.T) Harness) {
	runChecks(t, open, newSourceFixture, []check[sourceFixture]{
		{"ReadsNullsAndThenTheRangeInOrder", readsNullsAndThenTheRangeInOrder},
		{"PagesOnADeclaredKeyWithNulls", pagesOnADeclaredKeyWithNulls},
		{"ReadsARangeOfAKeylessView", readsARangeOfAKeylessView},
		{"StartsFromANeighbouringKind", startsFromANeighbouringKind},
		{"TakesUsersTextAsText", takesUsersTextAsText},
		{"GoesOnWhenRowsChangeBetweenChunks", goesOnWhenRowsChangeBetweenChunks},
		{"EndsWithTheValueThatIsStillBeingWritten", endsWithTheValueThatIsStillBeingWritten},
		{"KnowsItsIndexes", knowsItsIndexes},
		{"FetchesFromAView", fetchesFromAView},
		{"LeavesOutOmittedColumns", leavesOutOmittedColumns},
	})
}

func eventsTable() connectors.Table {
	return tableOf("events", 1, intColumn("_id"), dateTimeColumn("at"), intColumn("rank"), textColumn("note"))
}

// event has no time if its minute is negative.
func event(id, minute int) connectors.Record {
	if minute < 0 {
		return Row("_id", id, "at", nil, "rank", nil, "note", nil)
	}
	return Row("_id", id, "at", noonAnd(time.Duration(minute)*time.Minute), "rank", minute, "note", fmt.Sprint("n", minute))
}

// createEvents makes a table that is in the order 4 8 | 9 | 2 3 5 7 | 1 | 6 by every column but its key.
func (f sourceFixture) createEvents() connectors.Table {
	f.Helper()
	return f.create(eventsTable(), event(7, 2), event(1, 3), event(2, 2), event(8, -1), event(3, 2), event(4, -1), event(5, 2), event(6, 4), event(9, 1))
}

func (f sourceFixture) viewOf(table string, key ...string) connectors.Table {
	f.Helper()
	name := fmt.Sprint(table, "_view", len(key))
	f.Database.(Indexer).CreateView(f, name, table)
	view, err := f.source.Describe(f.ctx, name)
	f.must(err)
	view.Key, view.KeyDeclared = key, len(key) > 0
	return view
}

func (f sourceFixture) scanRange(request connectors.ScanRequest) (all []connectors.Record) {
	f.Helper()
	for {
		rows, next := f.scanChunk(request)
		if len(rows) > request.ChunkRows && len(request.Table.Key) > 0 {
			f.Fatalf("a chunk has %d rows, over the limit of %d", len(rows), request.ChunkRows)
		}
		all, request.After = append(all, rows...), next
		if next == nil {
			return all
		}
	}
}

func rangeRequest(table connectors.Table, field string, from any, chunkRows int) connectors.ScanRequest {
	return connectors.ScanRequest{Table: table, ChunkRows: chunkRows, BatchRows: 2, Range: &connectors.KeyRange{Field: field, From: valueOf(from)}}
}

func idsOf(rows []connectors.Record) (ids []int) {
	for _, row := range rows {
		ids = append(ids, int(row.Get("_id").Int()))
	}
	return ids
}

func (f sourceFixture) expectRange(table connectors.Table, field string, from any, want ...int) {
	f.Helper()
	for _, chunkRows := range []int{1, 2, 3, 100} {
		if got := idsOf(f.scanRange(rangeRequest(table, field, from, chunkRows))); !slices.Equal(got, want) {
			f.Errorf("%s by %s from %v in chunks of %d gave %v, want %v", table.Name, field, from, chunkRows, got, want)
		}
	}
}

func readsNullsAndThenTheRangeInOrder(f sourceFixture) {
	table := f.createEvents()
	f.Database.(Indexer).CreateIndex(f, "events", "at")
	for _, table := range []connectors.Table{table, f.viewOf("events", "_id")} {
		f.expectRange(table, "at", nil, 4, 8, 9, 2, 3, 5, 7, 1, 6)
		f.expectRange(table, "at", noonAnd(2*time.Minute), 4, 8, 2, 3, 5, 7, 1, 6)
		f.expectRange(table, "at", noonAnd(time.Hour), 4, 8)
		f.expectRange(table, "rank", 3, 4, 8, 1, 6)
		f.expectRange(table, "note", "n3", 4, 8, 1, 6)
		f.expectRange(table, "_id", 7, 7, 8, 9)
	}
}

func pagesOnADeclaredKeyWithNulls(f sourceFixture) {
	row := func(id int, rank, note any) connectors.Record {
		return Row("_id", id, "at", noonAnd(0), "rank", rank, "note", note)
	}
	table := f.create(eventsTable(), row(1, 2, "a"), row(2, 1, "b"), row(3, 1, ""), row(4, 1, nil), row(5, nil, "z"), row(6, nil, nil))
	table.Key, table.KeyDeclared = []string{"rank", "note"}, true
	f.expectRange(table, "at", nil, 6, 5, 4, 3, 2, 1)
	f.expectRange(f.viewOf("events", "rank", "note"), "at", noonAnd(0), 6, 5, 4, 3, 2, 1)
}

func readsARangeOfAKeylessView(f sourceFixture) {
	f.createEvents()
	var ranks []string
	for _, row := range f.scanRange(rangeRequest(f.viewOf("events"), "rank", 2, 1)) {
		ranks = append(ranks, row.Get("rank").String())
	}
	if got := fmt.Sprint(ranks); got != "[null null 2 2 2 2 3 4]" {
		f.Errorf("the ranks are %s", got)
	}
}

func startsFromANeighbouringKind(f sourceFixture) {
	table := f.createEvents()
	f.expectRange(table, "rank", connectors.Decimal("2.5"), 4, 8, 1, 6)
	f.expectRange(table, "rank", 3.0, 4, 8, 1, 6)
	f.expectRange(table, "rank", connectors.Uint(1<<63), 4, 8)
	f.expectRange(table, "at", noonAnd(3*time.Minute).Time(), 4, 8, 1, 6)
	f.expectRange(table, "at", noonAnd(3*time.Minute+time.Millisecond).Time(), 4, 8, 6)
	f.expectRange(table, "at", connectors.Date(noonAnd(0).Time()), 4, 8, 9, 2, 3, 5, 7, 1, 6)
}

func takesUsersTextAsText(f sourceFixture) {
	const field = "it's `\"?\""
	table := f.create(tableOf("order", 1, intColumn("_id"), textColumn(field)), Row("_id", 1, field, "$a"), Row("_id", 2, field, "$b' OR '1"), Row("_id", 3, field, "$c\\"))
	f.expectRange(table, field, "$b' OR '1", 2, 3)
}

func goesOnWhenRowsChangeBetweenChunks(f sourceFixture) {
	request := rangeRequest(f.createEvents(), "rank", nil, 2)
	var seen []int
	for !slices.Contains(seen, 3) {
		rows, next := f.scanChunk(request)
		seen, request.After = append(seen, idsOf(rows)...), next
	}
	f.Database.Delete(f, "events", Row("_id", seen[len(seen)-1]))
	f.Database.Update(f, "events", Row("_id", 9), Row("rank", 3))
	f.source = f.connect().(connectors.Source)
	seen = append(seen, idsOf(f.scanRange(request))...)
	if !slices.Equal(seen, []int{4, 8, 9, 2, 3, 5, 7, 1, 9, 6}) {
		f.Errorf("the scan gave %v", seen)
	}
}

// Row 5 would lead the bookmark past row 1, which has arrived behind the scan.
func endsWithTheValueThatIsStillBeingWritten(f sourceFixture) {
	table := f.create(eventsTable(), event(2, 1), event(3, 1), event(4, 1))
	for _, field := range []string{"rank", "at"} {
		request := rangeRequest(table, field, nil, 1)
		var rows []connectors.Record
		for len(rows) == 0 {
			rows, request.After = f.scanChunk(request)
		}
		f.Database.Insert(f, "events", event(1, 1), event(5, 2))
		if got := idsOf(append(rows, f.scanRange(request)...)); !slices.Equal(got, []int{2, 3, 4}) {
			f.Errorf("the scan by %s gave %v", field, got)
		}
		f.Database.Delete(f, "events", Row("_id", 1))
		f.Database.Delete(f, "events", Row("_id", 5))
	}
}

func knowsItsIndexes(f sourceFixture) {
	table := f.createEvents()
	f.Database.(Indexer).CreateIndex(f, "events", "at")
	for _, table := range []connectors.Table{table, f.viewOf("events", "_id")} {
		for field, want := range map[string]bool{"_id": true, "at": true, "rank": false} {
			if got, err := f.source.(connectors.SortedSource).IsIndexed(f.ctx, table, field); got != want || err != nil {
				f.Errorf("IsIndexed(%s, %s) = %t, %v", table.Name, field, got, err)
			}
		}
	}
}

func fetchesFromAView(f sourceFixture) {
	f.createEvents()
	byRank := f.viewOf("events", "rank")
	f.expectRows("by one column", f.fetch(byRank, keyOf(4), keyOf(1), keyOf(77)), []connectors.Record{event(6, 4), event(9, 1)})
	f.expectRows("by two", f.fetch(f.viewOf("events", "note", "_id"), keyOf("n2", 5), keyOf(nil, 8), keyOf("n2", 1)), []connectors.Record{event(5, 2), event(8, -1)})
	if rows := f.scanRange(connectors.ScanRequest{Table: byRank, ChunkRows: 9, BatchRows: 2}); len(rows) != 9 {
		f.Errorf("a scan of the view gave %v", rows)
	}
}

func leavesOutOmittedColumns(f sourceFixture) {
	table := f.create(awkwardTable("_id"), awkwardRow("_id", 1, "p"), awkwardRow("_id", 2, "q"))
	for _, table := range []connectors.Table{table, f.viewOf(table.Name, "_id")} {
		table.Omit = []string{"_id", "a`b", "a.b", "$x", `it's "?"`}
		want := []connectors.Record{Row("_id", 1, "größe", "p4"), Row("_id", 2, "größe", "q4")}
		f.expectRows("scan", f.scanFrom(table, nil, 2), want)
		f.expectRows("fetch", f.fetch(table, keyOf(1), keyOf(2)), want)
		table.Omit = append(table.Omit, "größe")
		f.expectRows("scan by an omitted replication key", f.scanRange(rangeRequest(table, "größe", nil, 1)), want)
	}
}
