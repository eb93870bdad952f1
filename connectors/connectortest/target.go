package connectortest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"tap/connectors"
)

// Target checks a [connectors.Sink]. open is called once for each check.
func Target(t *testing.T, open func(*testing.T) Harness) {
	runChecks(t, open, newTargetFixture, []check[targetFixture]{
		{"CreatesClearsAndDropsATable", createsClearsAndDropsATable},
		{"ReplacesWholeRowsInAnOwnedTable", replacesWholeRowsInAnOwnedTable},
		{"KeepsAFieldThatItNeverWrote", keepsAFieldThatItNeverWrote},
		{"SetsOnlyItsOwnFieldsInASharedTable", setsOnlyItsOwnFieldsInASharedTable},
		{"ReplaysWhateverTheNewHint", replaysWhateverTheNewHint},
		{"TakesOverlappingWrites", takesOverlappingWrites},
		{"KeepsCloseKeysApart", keepsCloseKeysApart},
		{"DeletesByTheWholeCompositeKey", deletesByTheWholeCompositeKey},
		{"KeepsOneRowForAKeyWithNulls", keepsOneRowForAKeyWithNulls},
		{"WritesValuesUnderKeysWithNulls", writesValuesUnderKeysWithNulls},
		{"MarksAKeyWithNulls", marksAKeyWithNulls},
		{"FindsManyKeysWithNulls", findsManyKeysWithNulls},
		{"TellsANullKeyFromOthersRows", tellsANullKeyFromOthersRows},
		{"WidensAKeyWithNulls", widensAKeyWithNulls},
		{"UpdatesByAStoredKey", updatesByAStoredKey},
		{"SweepsWhileListingKeys", sweepsWhileListingKeys},
		{"MarksDeletedRows", marksDeletedRows},
		{"UpdatesOnlyTheNamedFields", updatesOnlyTheNamedFields},
		{"AppendsRowsWithNoKey", appendsRowsWithNoKey},
		{"RejectsARowAndWritesTheOthers", rejectsARowAndWritesTheOthers},
		{"ResumesOnlyIntoItsTable", resumesOnlyIntoItsTable},
		{"WritesAwkwardNames", writesAwkwardNames},
		{"WritesValues", writesValues},
		{"ReadsBackWhatItWrote", readsBackWhatItWrote},
		{"ReadsBackByAnInexactKey", readsBackByAnInexactKey},
		{"RejectsAFieldWithNoColumn", rejectsAFieldWithNoColumn},
		{"AltersColumnsRepeatably", altersColumnsRepeatably},
		{"WidensAColumnWithNoLoss", widensAColumnWithNoLoss},
		{"WidensAKey", widensAKey},
		{"FindsANestedKeyByValue", findsANestedKeyByValue},
		{"TypesAnEmptyColumnByItsFirstValue", typesAnEmptyColumnByItsFirstValue},
		{"NeitherAltersNorCoercesInAColumnOfTheUsers", neitherAltersNorCoercesInAColumnOfTheUsers},
		{"KeepsTwoSpellingsOutOfOneColumn", keepsTwoSpellingsOutOfOneColumn},
	})
}

type targetFixture struct {
	*fixture
	sink connectors.Sink
}

func newTargetFixture(f *fixture) targetFixture {
	return targetFixture{f, f.conn.(connectors.Sink)}
}

// writer is an open target and its table.
type writer struct {
	connectors.Target
	f     targetFixture
	table connectors.Table
}

func (f targetFixture) open(spec connectors.TargetSpec) writer {
	f.Helper()
	findings := connectors.CheckTarget(f.ctx, f.sink, spec)
	f.must(findings.Err())
	target, err := f.sink.OpenTarget(f.ctx, spec)
	f.must(err)
	return writer{target, f, spec.Table}
}

func (f targetFixture) own(table connectors.Table) writer {
	f.Helper()
	return f.open(connectors.TargetSpec{Table: table, Written: connectors.ColumnNames(table.Columns)})
}

func (w writer) upserts(isNew bool, rows ...connectors.Record) []connectors.Write {
	writes := make([]connectors.Write, len(rows))
	for i, row := range rows {
		writes[i] = connectors.Write{Key: row.Key(w.table.Key), Row: row, New: isNew}
	}
	return writes
}

func deletes(keys ...connectors.Key) []connectors.Write {
	writes := make([]connectors.Write, len(keys))
	for i, key := range keys {
		writes[i] = connectors.Write{Key: key, Delete: true}
	}
	return writes
}

func (w writer) write(writes ...[]connectors.Write) {
	w.f.Helper()
	rejections, err := w.Write(w.f.ctx, slices.Concat(writes...))
	if err != nil || len(rejections) > 0 {
		w.f.Fatalf("Write = %v, %v", rejections, err)
	}
}

// rows reads the table, without the _id that a schemaless database adds.
func (w writer) rows() []connectors.Record {
	w.f.Helper()
	rows := w.f.Database.Rows(w.f, w.table.Name)
	if w.f.Schemaless {
		for i, row := range rows {
			rows[i] = row.Without("_source_id").With("_id", row.Get("_source_id"))
		}
	}
	return rows
}

func (w writer) expect(want ...connectors.Record) {
	w.f.Helper()
	w.f.expectRows("table "+w.table.Name, w.rows(), want)
}

func itemsTable() connectors.Table {
	return tableOf("items", 1, intColumn("id"), textColumn("name"), intColumn("qty"))
}

func item(id int, name string, qty int) connectors.Record {
	return Row("id", id, "name", name, "qty", qty)
}

func (f targetFixture) expectState(want connectors.TableState) {
	f.Helper()
	if got, err := connectors.Inspect(f.ctx, f.sink, "items"); got != want || err != nil {
		f.Fatalf("Inspect = %+v, %v; want %+v", got, err, want)
	}
}

func createsClearsAndDropsATable(f targetFixture) {
	f.must(connectors.Clear(f.ctx, f.sink, "items"))
	f.must(connectors.Drop(f.ctx, f.sink, "items"))
	connectors.CheckTarget(f.ctx, f.sink, connectors.TargetSpec{Table: itemsTable()})
	f.expectState(connectors.TableState{Empty: true})
	w := f.own(itemsTable())
	f.expectState(connectors.TableState{Exists: true, Empty: true})
	w.write()
	w.write(w.upserts(true, item(1, "a", 1)))
	f.must(connectors.Finish(f.ctx, w.Target))
	f.must(connectors.Finish(f.ctx, w.Target))
	f.expectState(connectors.TableState{Exists: true})
	f.must(connectors.Clear(f.ctx, f.sink, "items"))
	f.expectState(connectors.TableState{Exists: true, Empty: true})
	w.expect()
	f.must(connectors.Drop(f.ctx, f.sink, "items"))
	f.expectState(connectors.TableState{Empty: true})
}

func replacesWholeRowsInAnOwnedTable(f targetFixture) {
	w := f.own(itemsTable())
	w.write(w.upserts(true, item(1, "a", 1), item(2, "b", 2)))
	w.write(w.upserts(false, Row("id", 1, "name", "changed")))
	w.expect(Row("id", 1, "name", "changed"), item(2, "b", 2))
}

func keepsAFieldThatItNeverWrote(f targetFixture) {
	for _, shared := range []bool{false, true} {
		if f.WholeRows && !shared {
			continue
		}
		table := tableOf(fmt.Sprint("shared_", shared), 1, intColumn("id"), textColumn("name"), intColumn("qty"), textColumn("note"))
		w := f.own(table)
		var before, after, want []connectors.Record
		for id := range 40 {
			before = append(before, item(id, "old", id).With("note", connectors.Text("theirs")))
			after = append(after, Row("id", id, "name", "new"))
			want = append(want, Row("id", id, "name", "new", "note", "theirs"))
		}
		w.write(w.upserts(true, before...))

		// The flow has once written qty, and no longer produces it.
		table.Columns = table.Columns[:2]
		w = f.open(connectors.TargetSpec{Table: table, Shared: shared, Written: []string{"id", "name", "qty"}})
		w.write(w.upserts(false, after[0]))
		w.write(w.upserts(false, after[1:]...))
		w.expect(want...)
	}
}

func setsOnlyItsOwnFieldsInASharedTable(f targetFixture) {
	f.create(itemsTable(), item(1, "theirs", 1), item(2, "theirs", 2), item(3, "theirs", 3), item(4, "theirs", 4))
	w := f.open(connectors.TargetSpec{Table: tableOf("items", 1, intColumn("id"), textColumn("name")), Shared: true})
	w.write(w.upserts(true, Row("id", 1, "name", "$qty"), Row("id", 5, "name", "added")),
		w.upserts(false, Row("id", 2, "name", nil), Row("id", 6, "name", "added")), deletes(keyOf(3)))
	w.expect(item(1, "$qty", 1), Row("id", 2, "qty", 2), item(4, "theirs", 4), Row("id", 5, "name", "added"), Row("id", 6, "name", "added"))
}

func replaysWhateverTheNewHint(f targetFixture) {
	w := f.own(itemsTable())
	w.write(w.upserts(true, item(1, "old", 1), item(2, "old", 2), item(3, "old", 3)))
	for range 2 {
		w.write(w.upserts(true, item(4, "new", 4), Row("id", 1, "name", "new")), deletes(keyOf(3), keyOf(99)),
			w.upserts(false, item(5, "new", 5), item(2, "new", 0)))
		w.expect(Row("id", 1, "name", "new"), item(2, "new", 0), item(4, "new", 4), item(5, "new", 5))
		f.must(connectors.Finish(f.ctx, w.Target))
	}
}

func takesOverlappingWrites(f targetFixture) {
	w := f.own(itemsTable())
	var want []connectors.Record
	var group errgroup.Group
	for worker := range 4 {
		var rows []connectors.Record
		for i := range 50 {
			rows = append(rows, item(i*4+worker, "x", worker))
		}
		want = append(want, rows...)
		group.Go(func() error {
			_, err := w.Write(f.ctx, w.upserts(worker%2 == 0, rows...))
			return err
		})
	}
	f.must(group.Wait())
	w.expect(want...)
}

func marksDeletedRows(f targetFixture) {
	const mark = connectors.DeletedAtField
	table := tableOf("items", 1, intColumn("id"), textColumn("name"), connectors.Column{Name: mark, Kind: connectors.KindInstant, Scale: 6})
	w := f.open(connectors.TargetSpec{Table: table, MarkDeleted: true})
	live := Row("id", 1, "name", "a", mark, nil)
	w.write(w.upserts(true, live))
	w.write(deletes(keyOf(1), keyOf(2)))
	rows := w.rows()
	if len(rows) != 1 || rows[0].Get(mark).IsNull() || !sameRow(rows[0].Without(mark), live) {
		f.Fatalf("after a delete the table has %v", rows)
	}
	f.Database.Update(f, "items", Row("id", 1), Row(mark, noonAnd(0)))
	w.write(deletes(keyOf(1)))
	w.expect(live.With(mark, noonAnd(0)))
	w.write(w.upserts(true, live))
	w.expect(live)
}

func updatesOnlyTheNamedFields(f targetFixture) {
	w := f.own(itemsTable())
	w.write(w.upserts(true, item(1, "old", 1), item(2, "old", 2), item(3, "old", 3)))
	w.write([]connectors.Write{
		{Key: keyOf(1), Row: item(1, "new", 10), Only: []string{"qty"}},
		{Key: keyOf(2), Row: Row("id", 2, "name", "new"), Only: []string{"qty"}},
		{Key: keyOf(3), Row: item(3, "new", 30), Only: []string{}},
		{Key: keyOf(4), Row: item(4, "whole", 40), Only: []string{"qty"}},
	})
	w.expect(item(1, "old", 10), Row("id", 2, "name", "old"), item(3, "old", 3), item(4, "whole", 40))
}

func appendsRowsWithNoKey(f targetFixture) {
	w := f.own(tableOf("events", 0, textColumn("name")))
	twin := Row("name", "twin")
	w.write(w.upserts(true, twin, twin))
	w.write(w.upserts(false, twin))
	f.must(connectors.Finish(f.ctx, w.Target))
	w.expect(twin, twin, twin)
}

func (w writer) expectRejected(writes []connectors.Write, want ...int) {
	w.f.Helper()
	rejections, err := w.Write(w.f.ctx, writes)
	w.f.must(err)
	var got []int
	for _, rejection := range rejections {
		got = append(got, rejection.Index)
		if rejection.Cause == nil {
			w.f.Errorf("the rejection of write %d has no cause", rejection.Index)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		w.f.Fatalf("rejected %.300v, want the writes at %v", rejections, want)
	}
}

func rejectsARowAndWritesTheOthers(f targetFixture) {
	unfit := "not a number"
	if f.Schemaless {
		unfit = strings.Repeat("x", 17<<20)
	}
	w := f.own(itemsTable())
	w.write(w.upserts(true, item(1, "a", 1), item(2, "b", 2)))
	w.expectRejected(slices.Concat(deletes(keyOf(1)),
		w.upserts(false, Row("id", 2, "name", "bad", "qty", unfit), item(3, "c", 3)),
		w.upserts(true, item(4, "d", 4), Row("id", 5, "name", "bad", "qty", unfit), item(6, "f", 6))), 1, 4)
	w.expect(item(2, "b", 2), item(3, "c", 3), item(4, "d", 4), item(6, "f", 6))
}

func resumesOnlyIntoItsTable(f targetFixture) {
	w := f.own(itemsTable())
	w.write(w.upserts(true, item(1, "a", 1)))
	resume := connectors.TargetSpec{Table: itemsTable(), Memo: connectors.Memo(w.Target), Resume: true}
	f.sink = f.connect().(connectors.Sink)
	w = f.open(resume)
	w.write(w.upserts(false, item(1, "b", 2)))
	w.expect(item(1, "b", 2))
	f.Database.Drop(f, "items")
	_, err := f.sink.OpenTarget(f.ctx, resume)
	f.expectError("OpenTarget", err, connectors.ErrNoTable)
	f.expectState(connectors.TableState{Empty: true})
}

func writesAwkwardNames(f targetFixture) {
	table := awkwardTable("id")
	table.Columns = append(table.Columns, connectors.Column{Name: "_id", Kind: connectors.KindInt, Nullable: true})
	row := func(id int, text string) connectors.Record {
		return awkwardRow("id", id, text).With("_id", connectors.Int(7))
	}
	for _, shared := range []bool{false, true} {
		w := f.open(connectors.TargetSpec{Table: table, Shared: shared})
		w.write(w.upserts(true, row(1, "p"), row(2, "p"), row(3, "p")))
		f.must(connectors.Finish(f.ctx, w.Target))
		w.write(w.upserts(false, row(1, "q"), row(4, "q")), deletes(keyOf(2)),
			[]connectors.Write{{Key: keyOf(3), Row: row(3, "q"), Only: []string{"a.b"}}})
		updated := row(3, "p").With("a.b", connectors.Text("q2"))
		if connectors.HasTopics(f.sink) {
			updated = row(3, "q")
		}
		w.expect(row(1, "q"), row(4, "q"), updated)
		f.must(connectors.Drop(f.ctx, f.sink, table.Name))
	}
}

func writesValues(f targetFixture) {
	w := f.own(typedTable("id"))
	inserted, upserted := typedRows("id", 1), typedRows("id", 11)
	w.write(w.upserts(true, inserted...), w.upserts(false, upserted...))
	w.expect(slices.Concat(inserted, upserted)...)
}
