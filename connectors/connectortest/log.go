package connectortest

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"tap/connectors"
)

// Log checks a [connectors.LogSource]. open is called once for each check.
func Log(t *testing.T, open func(*testing.T) Harness) {
	runChecks(t, open, newLogFixture, []check[logFixture]{
		{"DeliversInsertsUpdatesAndDeletes", deliversInsertsUpdatesAndDeletes},
		{"DeliversAKeyChangeInOneBatch", deliversAKeyChangeInOneBatch},
		{"KeepsCommitOrderAcrossTables", keepsCommitOrderAcrossTables},
		{"WakesForANewChange", wakesForANewChange},
		{"CoversAMarkOnlyAfterItsChanges", coversAMarkOnlyAfterItsChanges},
		{"ReachesTheHeadWhileIdle", reachesTheHeadWhileIdle},
		{"ResumesFromEveryPosition", resumesFromEveryPosition},
		{"IsPartialOnlyInsideATransaction", isPartialOnlyInsideATransaction},
		{"EndsBatchesBetweenSmallTransactions", endsBatchesBetweenSmallTransactions},
		{"CoversThePositionsOfAnEarlierLog", coversThePositionsOfAnEarlierLog},
		{"GivesEveryVersionWithItsTransaction", givesEveryVersionWithItsTransaction},
		{"GivesAWholeOldRowOrNone", givesAWholeOldRowOrNone},
		{"KeepsWhatIsNotAcknowledged", keepsWhatIsNotAcknowledged},
		{"SkipsChangesBeforeSince", skipsChangesBeforeSince},
		{"GivesTheSameValuesAsAScan", givesTheSameValuesAsAScan},
		{"GivesTheOldRowAndChangedFields", givesTheOldRowAndChangedFields},
		{"ConvergesAfterARandomWorkload", convergesAfterARandomWorkload},
		{"StopsReadingWhenAsked", stopsReadingWhenAsked},
		{"RefusesADamagedPosition", refusesADamagedPosition},
	})
}

func deliversInsertsUpdatesAndDeletes(f logFixture) {
	log := f.follow(f.create(notesTable("notes"), note(1, "loaded")))
	f.Database.Insert(f, "notes", note(2, "new"))
	f.expectChanges(log.drain(10), inserts("notes", note(2, "new"))...)
	f.Database.Update(f, "notes", Row("_id", 1), Row("note", "edited"))
	f.expectChanges(log.drain(10), connectors.Change{Table: "notes", Op: connectors.OpUpdate, Key: keyOf(1), Row: note(1, "edited")})
	f.Database.Delete(f, "notes", Row("_id", 2))
	f.expectChanges(log.drain(10), connectors.Change{Table: "notes", Op: connectors.OpDelete, Key: keyOf(2)})
}

func deliversAKeyChangeInOneBatch(f logFixture) {
	log := f.follow(f.create(notesTable("notes"), note(1, "moved")))
	f.Database.Update(f, "notes", Row("_id", 1), Row("_id", 2))
	f.expectChanges(log.drain(1), connectors.Change{Table: "notes", Op: connectors.OpDelete, Key: keyOf(1)}, inserts("notes", note(2, "moved"))[0])
	// Where the key cannot be updated, the harness itself deletes and inserts.
	if !f.Schemaless && slices.ContainsFunc(log.steps, func(s step) bool { return s.delivered == 1 }) {
		f.Error("a batch ended between the two halves of a key change")
	}
}

func keepsCommitOrderAcrossTables(f logFixture) {
	f.create(notesTable("ignored"))
	log := f.follow(f.create(notesTable("a")), f.create(notesTable("b")))
	var want []connectors.Change
	for i, id := range []int{5, 9, 1, 7, 3, 8} {
		table := []string{"a", "b", "b"}[i%3]
		f.Database.Insert(f, table, notes(id)...)
		f.Database.Insert(f, "ignored", notes(id)...)
		want = append(want, inserts(table, notes(id)...)...)
	}
	f.expectChanges(log.drain(4), want...)
}

func wakesForANewChange(f logFixture) {
	log := f.follow(f.create(notesTable("notes")))
	log.drain(10)
	var batch connectors.LogBatch
	done := make(chan error)
	go func() {
		var err error
		for err == nil && len(batch.Changes) == 0 {
			batch, err = log.Read(f.ctx, 1000)
		}
		done <- err
	}()
	f.Database.Insert(f, "notes", notes(1)...)
	f.must(<-done)
	f.expectChanges(batch.Changes, inserts("notes", notes(1)...)...)
}

func coversAMarkOnlyAfterItsChanges(f logFixture) {
	log := f.follow(f.create(notesTable("notes")))
	start := log.position
	f.Database.Insert(f, "notes", notes(1, 2, 3)...)
	mark, err := log.Head(f.ctx)
	f.must(err)
	if log.Covers(start, mark) {
		f.Error("the starting position covers a later commit")
	}
	f.expectChanges(log.readTo(mark, 1), inserts("notes", notes(1, 2, 3)...)...)
	f.Database.Insert(f, "notes", notes(4)...)
	log.drain(1)
	if !log.Covers(log.position, mark) {
		f.Error("a later position does not cover the mark")
	}
}

func reachesTheHeadWhileIdle(f logFixture) {
	f.create(notesTable("ignored"))
	table := f.create(notesTable("notes"))
	log := f.follow(table)
	f.expectChanges(log.drain(10))
	f.expectChanges(log.drain(10))
	f.Database.Insert(f, "ignored", notes(1)...)
	f.expectChanges(log.drain(10))
	log.close()
	log = f.open(log.position, connectors.LogTable{Table: table})
	f.expectChanges(log.drain(10))
	f.Database.Insert(f, "notes", notes(2)...)
	f.expectChanges(log.drain(10), inserts("notes", notes(2)...)...)
}

func resumesFromEveryPosition(f logFixture) {
	table := f.create(notesTable("notes"))
	first := f.follow(table)
	f.Database.Insert(f, "notes", notes(1)...)
	f.Database.Insert(f, "notes", notes(2, 3, 4, 5)...)
	f.Database.Insert(f, "notes", notes(6, 7)...)
	want := inserts("notes", notes(1, 2, 3, 4, 5, 6, 7)...)
	f.expectChanges(first.drain(1), want...)
	first.close()
	f.source = f.connect().(connectors.LogSource)
	for _, step := range first.steps {
		resumed := f.open(step.position, connectors.LogTable{Table: table})
		f.expectChanges(resumed.drain(3), want[step.delivered:]...)
		resumed.close()
	}
}

func keepsWhatIsNotAcknowledged(f logFixture) {
	a, b := f.create(notesTable("a")), f.create(notesTable("b"))
	log := f.follow(a)
	f.Database.Insert(f, "a", notes(1)...)
	log.drain(10)
	acknowledged := log.position
	f.Database.Insert(f, "a", notes(2)...)
	log.drain(10)
	f.must(log.Ack(f.ctx, acknowledged))
	log.close()
	f.capture(a, b)
	f.expectChanges(f.open(acknowledged, connectors.LogTable{Table: a}).drain(10), inserts("a", notes(2)...)...)
}

func skipsChangesBeforeSince(f logFixture) {
	a, b := f.create(notesTable("a")), f.create(notesTable("b"))
	from := f.capture(a, b)
	f.Database.Insert(f, "a", notes(1)...)
	f.Database.Insert(f, "b", notes(2)...)
	since := f.capture(a, b)
	f.Database.Insert(f, "b", notes(3)...)
	log := f.open(from, connectors.LogTable{Table: a, Since: from}, connectors.LogTable{Table: b, Since: since})
	f.expectChanges(log.drain(10), slices.Concat(inserts("a", notes(1)...), inserts("b", notes(3)...))...)
}

func givesTheSameValuesAsAScan(f logFixture) {
	for _, c := range []struct {
		table connectors.Table
		rows  []connectors.Record
	}{
		{typedTable("_id"), typedRows("_id", 1)},
		{awkwardTable("_id"), []connectors.Record{awkwardRow("_id", 1, "p")}},
	} {
		table := f.create(c.table)
		log := f.follow(table)
		f.Database.Insert(f, table.Name, c.rows...)
		changes, scanned := log.drain(10), newSourceFixture(f.fixture).scanFrom(table, nil, 10)
		f.expectChanges(changes, inserts(table.Name, c.rows...)...)
		if !slices.EqualFunc(changes, scanned, func(c connectors.Change, row connectors.Record) bool { return c.Row.Equal(row) }) {
			f.Errorf("the log gave %v\nand a scan gave %v", changes, scanned)
		}
		log.close()
	}
}

func givesTheOldRowAndChangedFields(f logFixture) {
	old := Row("_id", 1, "kept", "same", "note", "old")
	table := f.create(tableOf("notes", 1, intColumn("_id"), textColumn("kept"), textColumn("note")), old)
	detailed := connectors.LogTable{Table: table, Before: true, Changed: true}
	findings := f.source.CheckLog(f.ctx, connectors.LogRequest{Consumer: f.consumer, Tables: []connectors.LogTable{detailed}})
	if err := findings.Err(); err != nil {
		f.Skipf("the connector refuses these options: %v", err)
	}
	log := f.open(f.capture(table), detailed)
	f.Database.Update(f, "notes", Row("_id", 1), Row("note", "new"))
	changes := log.drain(10)
	if len(changes) != 1 || !sameRow(changes[0].Before, old) || changes[0].Row.Get("note").Text() != "new" ||
		!slices.Equal(changes[0].Changed, []string{"note"}) {
		f.Errorf("changes = %+v", changes)
	}
}

func convergesAfterARandomWorkload(f logFixture) {
	log := f.follow(f.create(notesTable("notes")))
	random, live := rand.New(rand.NewPCG(1, 2)), map[int]bool{}
	view := map[string]connectors.Record{}
	for round := range 3 {
		for i := range 20 {
			f.changeAtRandom(random, live, strconv.Itoa(round*20+i))
		}
		for _, change := range log.drain(1 + 3*round) {
			view[change.Key.ID()] = change.Row
			if change.Op == connectors.OpDelete {
				delete(view, change.Key.ID())
			}
		}
		f.expectRows("the table, beside the replayed log", f.Database.Rows(f, "notes"), slices.Collect(maps.Values(view)))
	}
}

func (f logFixture) changeAtRandom(random *rand.Rand, live map[int]bool, text string) {
	switch id, other := random.IntN(6), random.IntN(6); {
	case !live[id]:
		f.Database.Insert(f, "notes", note(id, text))
		live[id] = true
	case other < 2:
		f.Database.Delete(f, "notes", Row("_id", id))
		live[id] = false
	case !live[other]:
		f.Database.Update(f, "notes", Row("_id", id), Row("_id", other))
		live[id], live[other] = false, true
	default:
		f.Database.Update(f, "notes", Row("_id", id), Row("note", text))
	}
}

func stopsReadingWhenAsked(f logFixture) {
	log := f.follow(f.create(notesTable("notes")))
	log.drain(10)
	ctx, cancel := context.WithCancel(f.ctx)
	go cancel()
	for f.ctx.Err() == nil {
		if _, err := log.Read(ctx, 10); err != nil {
			break
		}
	}
	if f.ctx.Err() != nil {
		f.Error("Read went on after its context ended")
	}
}

func refusesADamagedPosition(f logFixture) {
	table := f.create(notesTable("notes"))
	f.capture(table)
	request := connectors.LogRequest{Consumer: f.consumer, From: connectors.Position("\xffdamaged"), Tables: []connectors.LogTable{{Table: table}}}
	log, err := f.source.OpenLog(f.ctx, request)
	if err == nil {
		f.must(log.Close())
	}
	if err == nil || connectors.IsTransient(err) {
		f.Errorf("OpenLog gave the error %v, want a permanent one", err)
	}
}
