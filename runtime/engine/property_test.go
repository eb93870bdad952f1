package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tap/runtime/graph"
)

const (
	randomFlows  = 40
	randomRounds = 5
)

const randomSchema = `
	CREATE TABLE a (id INTEGER PRIMARY KEY, n INTEGER, s TEXT, ref INTEGER, tags JSON, at DATETIME);
	CREATE TABLE b (id INTEGER PRIMARY KEY, n INTEGER, s TEXT, ref INTEGER, tags JSON, at DATETIME);
	CREATE TABLE kids (id INTEGER PRIMARY KEY, n INTEGER, s TEXT, ref INTEGER, tags JSON, at DATETIME);
	CREATE TABLE refs (id INTEGER PRIMARY KEY, n INTEGER, s TEXT, ref INTEGER, tags JSON, at DATETIME);`

// randomChange is one statement over few keys and values, so that rows meet often.
func randomChange(random *rand.Rand) string {
	oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	table, id := oneOf("a", "a", "b", "kids", "kids", "refs"), random.IntN(8)
	values := map[string]string{
		"n": oneOf("0", "1", "2", "3", "NULL"), "s": oneOf("'x'", "'y'", "''", "NULL"), "ref": oneOf("0", "1", "2", "3", "7", "NULL"),
		"tags": oneOf("'[]'", `'["p"]'`, `'["p","q","r"]'`, "NULL"), "at": oneOf("'2025-03-01 08:00:00'", "NULL"),
	}
	switch column := oneOf("n", "s", "ref", "tags", "at"); random.IntN(8) {
	case 0:
		return fmt.Sprintf("DELETE FROM %s WHERE id = %d;", table, id)
	case 1:
		return fmt.Sprintf("UPDATE OR IGNORE %s SET id = %d WHERE id = %d;", table, random.IntN(8), id)
	case 2, 3:
		return fmt.Sprintf("UPDATE %s SET %s = %s WHERE id %% 3 = %d;", table, column, values[column], id%3)
	default:
		return fmt.Sprintf("REPLACE INTO %s VALUES (%d, %s, %s, %s, %s, %s);", table, id, values["n"], values["s"], values["ref"], values["tags"], values["at"])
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

func TestARandomFlowEqualsAFreshFullRun(t *testing.T) {
	for seed := range uint64(randomFlows) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			steps := randomChain(random)
			r := newRig(t, randomSchema, steps...)
			steps[0].Read.Tuning = graph.ReadTuning{LoadBatch: random.IntN(4), LogBatch: random.IntN(4)}
			churn := func(changes int) {
				for range changes {
					r.change(randomChange(random))
				}
			}
			churn(30)
			for range randomRounds {
				r.spy.failWrite(1+random.IntN(6), errCut)
				if r.start(); random.IntN(2) == 0 {
					r.wait()
				}
				churn(12)
				r.must(r.stop())
				churn(4)
			}
			r.wait()

			fresh := newRigIn(t, r.dir, "fresh", "", slices.Concat(steps[:len(steps)-1], []graph.Step{write("fresh", steps[len(steps)-1].Write.Key...)})...)
			fresh.flow.Sync = graph.SyncFull
			fresh.wait()
			if got, want := r.contents("out"), r.contents("fresh"); !slices.Equal(got, want) {
				t.Errorf("the live target has\n%s\nand a fresh run gives\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
		})
	}
}
