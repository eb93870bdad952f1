package connectortest

import (
	"context"
	"errors"
	"slices"
	"testing"

	"tap/connectors"
)

// Source checks a [connectors.Source]. open is called once for each check.
func Source(t *testing.T, open func(*testing.T) Harness) {
	runChecks(t, open, newSourceFixture, []check[sourceFixture]{
		{"ListsAndDescribesTables", listsAndDescribesTables},
		{"KeepsItsIdentity", keepsItsIdentity},
		{"ScansInKeyOrderAtAnyChunkSize", scansInKeyOrderAtAnyChunkSize},
		{"ResumesAScanAfterItsLastRowIsDeleted", resumesAScanAfterItsLastRowIsDeleted},
		{"PagesAndFetchesByEveryKindOfKey", pagesAndFetchesByEveryKindOfKey},
		{"PagesAndFetchesByCompositeKey", pagesAndFetchesByCompositeKey},
		{"SplitsATableIntoRangesThatCoverIt", splitsATableIntoRangesThatCoverIt},
		{"SplitsByATextOrCompositeKeyOrNotAtAll", splitsByATextOrCompositeKeyOrNotAtAll},
		{"ReadsAKeylessTableWhole", readsAKeylessTableWhole},
		{"FetchesOnlyRowsThatExist", fetchesOnlyRowsThatExist},
		{"CountsRows", countsRows},
		{"ReadsValues", readsValues},
		{"ReadsAwkwardNames", readsAwkwardNames},
		{"StopsAScanWhenAsked", stopsAScanWhenAsked},
		{"ReportsAMissingTable", reportsAMissingTable},
		{"ReportsAChangedSchema", reportsAChangedSchema},
	})
}

type sourceFixture struct {
	*fixture
	source connectors.Source
}

func newSourceFixture(f *fixture) sourceFixture { return sourceFixture{f, f.conn.(connectors.Source)} }

// notesTable is keyed by _id, which every kind of database can have as its key.
func notesTable(name string) connectors.Table {
	return tableOf(name, 1, intColumn("_id"), textColumn("note"))
}

func note(id int, text string) connectors.Record { return Row("_id", id, "note", text) }

func notes(ids ...int) []connectors.Record {
	rows := make([]connectors.Record, len(ids))
	for i, id := range ids {
		rows[i] = note(id, "first")
	}
	return rows
}

func (f sourceFixture) scanChunk(request connectors.ScanRequest) ([]connectors.Record, connectors.Cursor) {
	f.Helper()
	var batches [][]connectors.Record
	next, err := f.source.Scan(f.ctx, request, func(batch []connectors.Record) error {
		if len(batch) > request.BatchRows {
			f.Errorf("a batch has %d rows, over the limit of %d", len(batch), request.BatchRows)
		}
		batches = append(batches, batch)
		return nil
	})
	f.must(err)
	return slices.Concat(batches...), next
}

func (f sourceFixture) scanFrom(table connectors.Table, after connectors.Cursor, chunkRows int) []connectors.Record {
	f.Helper()
	var all []connectors.Record
	for {
		rows, next := f.scanChunk(connectors.ScanRequest{Table: table, After: after, ChunkRows: chunkRows, BatchRows: 2})
		if len(rows) > chunkRows {
			f.Fatalf("a chunk has %d rows, over the limit of %d", len(rows), chunkRows)
		}
		all, after = append(all, rows...), next
		if after == nil {
			return all
		}
	}
}

func (f sourceFixture) fetch(table connectors.Table, keys ...connectors.Key) []connectors.Record {
	f.Helper()
	rows, err := f.source.Fetch(f.ctx, table, keys)
	f.must(err)
	return rows
}

// expectPagingAndFetch uses each row's key as a cursor, and fetches by it.
func (f sourceFixture) expectPagingAndFetch(table connectors.Table, want []connectors.Record) {
	f.Helper()
	scanned := f.scanFrom(table, nil, 1)
	f.expectRows("scan of "+table.Name, scanned, want)
	for _, row := range scanned {
		if got := f.fetch(table, row.Key(table.Key)); len(got) != 1 || !got[0].Equal(row) {
			f.Errorf("fetch from %s gave %v, want %v", table.Name, got, row)
		}
	}
}

func listsAndDescribesTables(f sourceFixture) {
	table := f.create(notesTable("pears"), note(1, "x"))
	f.create(notesTable("apples"))
	names, err := f.source.Tables(f.ctx)
	f.must(err)
	if !slices.Equal(names, []string{"apples", "pears"}) {
		f.Errorf("Tables = %q", names)
	}
	if table.Name != "pears" || !slices.Equal(table.Key, []string{"_id"}) || table.Open != f.Schemaless ||
		!slices.Equal(connectors.ColumnNames(table.Columns), []string{"_id", "note"}) ||
		table.Columns[0].Kind != connectors.KindInt || table.Columns[1].Kind != connectors.KindText {
		f.Errorf("Describe = %+v", table)
	}
}

func keepsItsIdentity(f sourceFixture) {
	first, err := f.source.Identity(f.ctx)
	f.must(err)
	f.create(notesTable("notes"), note(1, "x"))
	second, err := f.connect().Identity(f.ctx)
	f.must(err)
	if first != second || first.Database == "" {
		f.Errorf("two connections gave %+v and %+v", first, second)
	}
}

func scansInKeyOrderAtAnyChunkSize(f sourceFixture) {
	f.expectRows("empty table", f.scanFrom(f.create(notesTable("empty")), nil, 3), nil)
	table := f.create(notesTable("notes"), notes(10, -3, 2, 0, 1<<40, 9)...)
	for _, chunkRows := range []int{1, 2, 5, 6, 7} {
		if got := f.scanFrom(table, nil, chunkRows); !slices.EqualFunc(got, notes(-3, 0, 2, 9, 10, 1<<40), sameRow) {
			f.Errorf("chunks of %d gave %v", chunkRows, got)
		}
	}
}

func resumesAScanAfterItsLastRowIsDeleted(f sourceFixture) {
	table := f.create(notesTable("notes"), notes(1, 2, 4, 5)...)
	_, cursor := f.scanChunk(connectors.ScanRequest{Table: table, ChunkRows: 2, BatchRows: 2})
	f.Database.Delete(f, "notes", Row("_id", 2))
	f.Database.Insert(f, "notes", notes(3)...)
	f.source = f.connect().(connectors.Source)
	f.expectRows("resumed scan", f.scanFrom(table, cursor, 2), notes(3, 4, 5))
}

func countsRows(f sourceFixture) {
	f.create(notesTable("notes"), notes(4, 8, 15)...)
	for _, exact := range []bool{true, false} {
		if n, err := f.source.Count(f.ctx, "notes", exact); n != 3 || err != nil {
			f.Errorf("Count(exact=%t) = %d, %v; want 3", exact, n, err)
		}
	}
}

func readsValues(f sourceFixture) {
	rows := typedRows("_id", 1)
	f.expectPagingAndFetch(f.create(typedTable("_id"), rows...), rows)
}

func awkwardTable(key string) connectors.Table {
	return tableOf("order", 1, intColumn(key), textColumn("a`b"), textColumn("a.b"), textColumn("$x"),
		textColumn("größe"), textColumn(`it's "?"`))
}

func awkwardRow(key string, id int, text string) connectors.Record {
	return Row(key, id, "a`b", text+"1", "a.b", text+"2", "$x", "$"+text, "größe", text+"4", `it's "?"`, "'; --")
}

func readsAwkwardNames(f sourceFixture) {
	rows := []connectors.Record{awkwardRow("_id", 1, "p"), awkwardRow("_id", 2, "q")}
	f.expectPagingAndFetch(f.create(awkwardTable("_id"), rows...), rows)
}

func stopsAScanWhenAsked(f sourceFixture) {
	table := f.create(notesTable("notes"), notes(1, 2, 3)...)
	request := connectors.ScanRequest{Table: table, ChunkRows: 10, BatchRows: 1}
	enough, batches := errors.New("enough"), 0
	_, err := f.source.Scan(f.ctx, request, func([]connectors.Record) error { batches++; return enough })
	if !errors.Is(err, enough) || batches != 1 {
		f.Errorf("Scan = %v after %d batches, want emit's error after one", err, batches)
	}
	ended, cancel := context.WithCancel(f.ctx)
	cancel()
	if _, err := f.source.Scan(ended, request, func([]connectors.Record) error { return nil }); err == nil {
		f.Error("Scan succeeded with an ended context")
	}
	f.expectRows("the next scan", f.scanFrom(table, nil, 10), notes(1, 2, 3))
}

// expectReadsFail checks that neither Scan nor Fetch gives rows of table.
func (f sourceFixture) expectReadsFail(table connectors.Table, want error) {
	f.Helper()
	_, err := f.source.Scan(f.ctx, connectors.ScanRequest{Table: table, ChunkRows: 9, BatchRows: 9}, func(rows []connectors.Record) error {
		f.Errorf("Scan gave %v", rows)
		return nil
	})
	f.expectError("Scan", err, want)
	_, err = f.source.Fetch(f.ctx, table, []connectors.Key{keyOf(1)})
	f.expectError("Fetch", err, want)
}

func (f *fixture) expectError(call string, got, want error) {
	f.Helper()
	if !errors.Is(got, want) || connectors.IsTransient(got) {
		f.Errorf("%s gave the error %v, want a permanent %q", call, got, want)
	}
}

func reportsAMissingTable(f sourceFixture) {
	table := f.create(notesTable("notes"), notes(1)...)
	f.Database.Drop(f, "notes")
	f.expectReadsFail(table, connectors.ErrNoTable)
	_, err := f.source.Describe(f.ctx, "notes")
	f.expectError("Describe", err, connectors.ErrNoTable)
	_, err = f.source.Count(f.ctx, "notes", true)
	f.expectError("Count", err, connectors.ErrNoTable)
}

func reportsAChangedSchema(f sourceFixture) {
	f.needSchema()
	table := f.create(notesTable("notes"), notes(1)...)
	for _, changed := range []connectors.Column{textColumn("renamed"), intColumn("note")} {
		f.Database.Drop(f, "notes")
		f.create(tableOf("notes", 1, intColumn("_id"), changed), Row("_id", 1, changed.Name, "5"))
		f.expectReadsFail(table, connectors.ErrSchemaChanged)
	}
}
