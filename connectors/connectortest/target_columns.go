package connectortest

import (
	"slices"

	"tap/connectors"
)

func rejectsAFieldWithNoColumn(f targetFixture) {
	f.needSchema()
	w := f.own(itemsTable())
	w.expectRejected(w.upserts(true, Row("id", 1, "extra", "x"), Row("id", 2, "extra", nil)), 0)
	w.expect(Row("id", 2))
}

func altersColumnsRepeatably(f targetFixture) {
	f.needSchema()
	w := f.own(tableOf("items", 1, intColumn("id"), textColumn("name"), intColumn("qty"), intColumn("unused")))
	w.write(w.upserts(true, Row("id", 1, "name", "a", "qty", 5, "unused", 9)))
	altered := tableOf("items", 1, intColumn("id"), textColumn("title"), textColumn("qty"), intColumn("added")).Columns
	tabular := w.Target.(connectors.TabularTarget)
	for range 2 {
		f.must(tabular.Alter(f.ctx, []connectors.ColumnChange{
			{From: "name", To: altered[1]}, {From: "qty", To: altered[2]}, {To: altered[3]}, {From: "unused"},
		}))
	}
	for name, want := range map[string]bool{"title": true, "qty": true, "added": true, "name": false, "unused": false} {
		if tabular.HasColumn(name) != want || slices.Contains(w.rows()[0].Names, name) != want {
			f.Errorf("the column %s should exist: %t", name, want)
		}
	}
	added := Row("id", 2, "title", "b", "qty", "many", "added", 3)
	w.write(w.upserts(true, added))
	w.expect(Row("id", 1, "title", "a", "qty", "5"), added)
}
