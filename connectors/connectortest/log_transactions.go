package connectortest

import (
	"slices"
	"time"

	"tap/connectors"
)

// commit inserts rows numbered from 1, in transactions of the given sizes. ends counts the rows after each, from none.
func (f logFixture) commit(sizes ...int) (ends []int) {
	ends = []int{0}
	for _, size := range sizes {
		last := ends[len(ends)-1]
		ids := make([]int, size)
		for i := range ids {
			ids[i] = last + i + 1
		}
		f.Database.Insert(f, "notes", notes(ids...)...)
		ends = append(ends, last+size)
	}
	return ends
}

func isPartialOnlyInsideATransaction(f logFixture) {
	table := f.create(notesTable("notes"))
	first := f.follow(table)
	ends := f.commit(1, 5, 2, 2)
	first.drain(2)
	first.close()
	f.expectPartial(first.batches, 0, ends)
	for _, step := range first.steps {
		resumed := f.open(step.position, connectors.LogTable{Table: table})
		resumed.drain(4)
		resumed.close()
		f.expectPartial(resumed.batches, step.delivered, ends)
	}
}

// expectPartial checks the batches that came after so many changes.
func (f logFixture) expectPartial(batches []connectors.LogBatch, delivered int, ends []int) {
	f.Helper()
	if f.MergesTransactions {
		ends = []int{0, ends[len(ends)-1]}
	}
	for _, batch := range batches {
		next, wasWhole := slices.BinarySearch(ends, delivered)
		delivered += len(batch.Changes)
		if !wasWhole && delivered > ends[next] {
			f.Errorf("a batch went on to change %d, past the end of a partial transaction at %d", delivered, ends[next])
		}
		if batch.Partial == slices.Contains(ends, delivered) {
			f.Errorf("Partial is %t after %d changes, and transactions end at %v", batch.Partial, delivered, ends)
		}
	}
}

func endsBatchesBetweenSmallTransactions(f logFixture) {
	if f.MergesTransactions {
		f.Skip("the log cannot tell transactions apart")
	}
	log := f.follow(f.create(notesTable("notes")))
	f.commit(3, 3, 3, 3, 3)
	if changes := log.drain(7); len(changes) != 15 {
		f.Errorf("the log gave %d changes", len(changes))
	}
	if i := slices.IndexFunc(log.batches, func(batch connectors.LogBatch) bool { return batch.Partial }); i >= 0 {
		f.Errorf("a batch ends inside a transaction: %+v", log.batches[i].Changes)
	}
}

func coversThePositionsOfAnEarlierLog(f logFixture) {
	table := f.create(notesTable("notes"))
	first := f.follow(table)
	f.commit(1, 3, 1)
	first.drain(1)
	first.drain(1)
	first.close()
	again := f.open(first.steps[0].position, connectors.LogTable{Table: table})
	delivered := 0
	for _, step := range append(first.steps, step{first.position, 5}) {
		delivered += len(again.readTo(step.position, 1))
		if delivered != step.delivered {
			f.Errorf("a position after %d changes is first covered after %d", step.delivered, delivered)
		}
	}
}

func givesEveryVersionWithItsTransaction(f logFixture) {
	f.everyVersion = true
	log := f.follow(f.create(notesTable("notes")))
	began := time.Now()
	f.commit(3)
	f.Database.Update(f, "notes", Row("_id", 1), Row("note", "second"))
	f.Database.Update(f, "notes", Row("_id", 1), Row("note", "third"))
	f.Database.Delete(f, "notes", Row("_id", 1))
	changes := log.drain(2)
	var names []string
	for _, batch := range log.batches {
		if len(batch.Changes) > 0 && (batch.Transaction == "" || batch.Committed.Sub(began).Abs() > time.Minute) {
			f.Errorf("a batch is of the transaction %q, committed at %s", batch.Transaction, batch.Committed)
		}
		names = append(names, slices.Repeat([]string{batch.Transaction}, len(batch.Changes))...)
	}
	if f.MergesTransactions {
		return
	}
	f.expectChanges(changes, append(inserts("notes", notes(1, 2, 3)...),
		connectors.Change{Table: "notes", Op: connectors.OpUpdate, Key: keyOf(1), Row: note(1, "second")},
		connectors.Change{Table: "notes", Op: connectors.OpUpdate, Key: keyOf(1), Row: note(1, "third")},
		connectors.Change{Table: "notes", Op: connectors.OpDelete, Key: keyOf(1)})...)
	if distinct := slices.Compact(slices.Sorted(slices.Values(names))); names[0] != names[2] || len(distinct) != 4 {
		f.Errorf("the changes are of the transactions %q", names)
	}
}

func givesAWholeOldRowOrNone(f logFixture) {
	table := f.create(notesTable("notes"), note(1, "old"), note(2, "gone"))
	log := f.open(f.capture(table), connectors.LogTable{Table: table, Updated: true, Deleted: true})
	f.Database.Update(f, "notes", Row("_id", 1), Row("note", "new"))
	f.Database.Delete(f, "notes", Row("_id", 2))
	changes := log.drain(10)
	f.expectChanges(changes,
		connectors.Change{Table: "notes", Op: connectors.OpUpdate, Key: keyOf(1), Row: note(1, "new")},
		connectors.Change{Table: "notes", Op: connectors.OpDelete, Key: keyOf(2)})
	for i, old := range []connectors.Record{note(1, "old"), note(2, "gone")} {
		if before := changes[i].Before; before.Names != nil && !sameRow(before, old) {
			f.Errorf("the old row is %v, want %v or none", before, old)
		}
	}
}
