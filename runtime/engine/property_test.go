package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"tap/runtime/graph"
	"tap/runtime/ingest"
)

const (
	randomFlows  = 24
	randomRounds = 5
)

const randomColumns = "id INTEGER PRIMARY KEY, n INTEGER, s TEXT, ref INTEGER, tags JSON, at DATETIME, rev INTEGER"

// world is the source of a random flow, and how each of its tables is read.
type world struct {
	*rig
	random  *rand.Rand
	streams map[string]graph.Stream
	// changes gives a row's rev, which two changes in a row may share.
	changes int
}

func randomTables() []string { return []string{"a", "b", "kids", "refs"} }

func (w *world) oneOf(choices ...string) string { return choices[w.random.IntN(len(choices))] }

// pollSome makes some of the flow's tables go without their logs.
func (w *world) pollSome() {
	choices := []graph.Stream{{}, {ReplicationKey: "rev"}, {ReplicationKey: "rev", Sorted: new(false)}, {ReplicationKey: "rev", DetectDeletes: true}, {Method: graph.MethodFullTable}}
	for _, table := range randomTables() {
		w.streams[table] = choices[w.random.IntN(len(choices))]
	}
	interval := []time.Duration{20 * time.Millisecond, time.Hour}[w.random.IntN(2)]
	for _, step := range w.flow.AllSteps() {
		if read := step.Read; read != nil && w.isPolled(read.Tables[0]) {
			read.Stream, read.Tuning.PollInterval, read.Tuning.LogBatch = w.streams[read.Tables[0]], interval, 0
		} else if lookup := step.Lookup; lookup != nil && lookup.Chain == nil && w.isPolled(lookup.Table) {
			lookup.Stream, lookup.Tuning = w.streams[lookup.Table], graph.ReadTuning{PollInterval: interval, LoadBatch: w.random.IntN(4)}
		}
	}
}

func (w *world) isByKey(table string) bool { return w.streams[table].ReplicationKey != "" }

func (w *world) seesDeletes(table string) bool {
	return !w.isByKey(table) || w.streams[table].DetectDeletes
}

func (w *world) isPolled(table string) bool { return w.isByKey(table) || w.streams[table].Method != "" }

// randomChange is one statement over few keys and values, so that rows meet
// often. It removes no key from a table whose deletes are not seen.
func (w *world) randomChange() string {
	w.changes++
	table, id, rev := w.oneOf("a", "a", "b", "kids", "kids", "refs"), w.random.IntN(8), w.changes/2
	values := map[string]string{
		"n": w.oneOf("0", "1", "2", "3", "NULL"), "s": w.oneOf("'x'", "'y'", "''", "NULL"), "ref": w.oneOf("0", "1", "2", "3", "7", "NULL"),
		"tags": w.oneOf("'[]'", `'["p"]'`, `'["p","q","r"]'`, "NULL"), "at": w.oneOf("'2025-03-01 08:00:00'", "NULL"),
	}
	switch column, kind := w.oneOf("n", "s", "ref", "tags", "at"), w.random.IntN(8); {
	case kind == 0 && w.seesDeletes(table):
		return fmt.Sprintf("DELETE FROM %s WHERE id = %d;", table, id)
	case kind == 1 && !w.isByKey(table):
		return fmt.Sprintf("UPDATE OR IGNORE %s SET id = %d WHERE id = %d;", table, w.random.IntN(8), id)
	case kind < 4:
		return fmt.Sprintf("UPDATE %s SET %s = %s, rev = %d WHERE id %% 3 = %d;", table, column, values[column], rev, id%3)
	default:
		return fmt.Sprintf("REPLACE INTO %s VALUES (%d, %s, %s, %s, %s, %s, %d);", table, id, values["n"], values["s"], values["ref"], values["tags"], values["at"], rev)
	}
}

// churn makes changes, and now and then swaps a table or reloads one.
func (w *world) churn(changes int) {
	for range changes {
		w.change(w.randomChange())
		switch table, upheaval := w.oneOf(randomTables()...), w.random.IntN(20); {
		case upheaval == 0 && !w.isByKey(table):
			w.change(swapped(table, randomColumns, fmt.Sprintf("SELECT id, (n+1) %% 4, s, (ref+id) %% 4, tags, at, rev FROM %s WHERE id <> %d", table, w.random.IntN(8))))
		case upheaval == 1 && ingest.RequestReload(w.store, table) == nil:
			w.engine.Restart()
		}
	}
}

// link is some steps for a random chain, and the fields that they add to the rows' identity.
type link struct {
	steps []graph.Step
	key   []string
}

// links may come in any order: none needs a field that another takes away.
func links() []link {
	one := func(steps ...graph.Step) link { return link{steps: steps} }
	filtered := embed("refs", "first", "ref", "ref", "id", "n")
	filtered.Lookup.Filter = "n > 0"
	return []link{
		one(filter("n > 0 OR ref IS NULL")),
		one(graph.Step{RowFilter: &graph.Filter{Condition: "record.n === 2", Discard: true}}),
		one(script("record.twice = record.n === null ? -1 : 2 * record.n; return record.ref === 3 ? null : record")),
		one(graph.Step{Py: &graph.Py{Function: "f", Source: "def f(r):\n    r['odd'] = 'yes' if r['n'] == 1 else 'no'\n    return None if r['ref'] == 0 else r\n"}}),
		one(graph.Step{AddFields: &graph.AddFields{Fields: []graph.AddedField{{Path: "label", Type: "String", Expression: "'n' + record.n"}}}}),
		one(graph.Step{Rename: &graph.Rename{Pairs: [][2]string{{"s", "text"}}}}),
		one(graph.Step{AdjustTime: &graph.AdjustTime{Hours: 8, Paths: []string{"at"}}}, graph.Step{TypeAdjust: &graph.TypeAdjust{Pairs: [][2]string{{"at", "String"}}}}),
		one(filtered),
		one(through(embed("kids", "tally", "ref", "ref"), countedBy("ref")...)),
		one(through(embed("a", "peers", "n", "n"), append([]graph.Step{required(embed("refs", "r", "ref", "id"))}, countedBy("n")...)...)),
		one(through(embedAll("kids", "joined", "n", "id", "n", "r"), script("record.id = record.ref; return record"), embed("refs", "r", "n", "id", "s"))),
		one(through(ranked(embedAll("b", "tagged", "ref", "ref", "tags"), "tags desc", 3), filter("n > 0"), graph.Step{Unwind: &graph.Unwind{Path: "tags", Flat: true}})),
		one(required(embed("refs", "needed", "ref", "id", "n"))),
		one(embedAll("kids", "kept", "ref", "ref", "n"), required(embed("refs", "kept.target", "kept.n", "id", "s"))),
		one(ranked(embedAll("kids", "best", "n", "n", "id"), "s desc, ref", 2), ranked(embed("kids", "worst", "ref", "ref", "id"), "n", 0)),
		one(embed("a", "up", "ref", "id", "n"), ranked(embedAll("a", "down", "id", "ref", "s"), "", 2)),
		one(script("record.ids = [record.ref, record.n, 7]; return record"), embedAll("refs", "ids", "ids", "id", "s")),
		one(embed("refs", "target", "ref", "id"), filter("target.n IS NULL OR target.n < 3"), exclude("target.tags")),
		one(embedAll("kids", "kids", "n", "ref"), embed("refs", "kids.target", "kids.n", "id", "s")),
		{[]graph.Step{{Unwind: &graph.Unwind{Path: "tags", Flat: true, IndexName: "tag_index", KeepNull: true}}}, []string{"tag_index"}},
		{[]graph.Step{embedAll("kids", "kid", "ref", "n", "id", "s"), {Unwind: &graph.Unwind{Path: "kid", IndexName: "kid_index"}}}, []string{"kid_index"}},
	}
}

func randomChain(random *rand.Rand) []graph.Step {
	steps, key := []graph.Step{read("a")}, []string{"id"}
	needsKey := random.IntN(3) == 0
	if random.IntN(4) == 0 {
		tag := func(table string) graph.Step { return script("record.origin = '" + table + "'; return record") }
		steps, key, needsKey = append(steps, tag("a"), union(), read("b"), tag("b"), union()), append(key, "origin"), true
	}
	all := links()
	for _, i := range random.Perm(len(all))[:1+random.IntN(5)] {
		steps, key = append(steps, all[i].steps...), append(key, all[i].key...)
	}
	if random.IntN(4) == 0 {
		steps = append(steps, script("if (record.n > 1) record.id += 100; return record"))
	}
	if !needsKey {
		key = nil
	}
	return append(steps, write("out", key...))
}

// contents is the rows of a table as their non-null fields, since a column
// exists only once a row has needed it.
func (r *rig) contents(table string) []string {
	var fields []string
	for _, name := range r.rows(r.dst, "SELECT name FROM pragma_table_info('"+table+"')") {
		fields = append(fields, fmt.Sprintf(`coalesce('%s=' || "%s" || ' ', '')`, name, name))
	}
	if fields == nil {
		return nil
	}
	return r.rows(r.dst, "SELECT "+strings.Join(fields, " || ")+" FROM "+table)
}

func newWorld(t *testing.T, seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	w := &world{rig: newRig(t, "", randomChain(random)...), random: random, streams: map[string]graph.Stream{}}
	for _, table := range randomTables() {
		w.change("CREATE TABLE " + table + " (" + randomColumns + ")")
	}
	w.flow.Steps[0].Read.Tuning = graph.ReadTuning{LoadBatch: random.IntN(4), LogBatch: random.IntN(4)}
	if seed%2 == 1 {
		w.pollSome()
	}
	if seed%8 == 7 {
		w.flow.Sync = graph.SyncFull
	}
	return w
}

func TestARandomFlowEqualsAFreshFullRun(t *testing.T) {
	for seed := range uint64(randomFlows) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, seed)
			w.noTransactions = seed%3 == 0
			w.churn(30)
			for range randomRounds {
				w.spy.failWrite(1+w.random.IntN(6), errCut)
				w.start()
				if w.random.IntN(2) == 0 {
					w.wait()
				}
				w.churn(12)
				w.must(w.stop())
				if w.random.IntN(8) == 0 {
					w.reset()
				}
				w.churn(4)
			}
			w.wait()
			if !w.flow.FollowsChanges() {
				w.wait() // the pass before may have been the rest of an earlier one
			}
			w.expectFreshRun()
		})
	}
}

func (w *world) expectFreshRun() {
	t := w.t
	t.Helper()
	steps := w.flow.Steps
	fresh := newRigIn(t, w.dir, "fresh", "", slices.Concat(steps[:len(steps)-1], []graph.Step{write("fresh", steps[len(steps)-1].Write.Key...)})...)
	fresh.flow.Sync = graph.SyncFull
	fresh.wait()
	if got, want := w.contents("out"), w.contents("fresh"); !slices.Equal(got, want) {
		t.Errorf("the live target has\n%s\nand a fresh run gives\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
