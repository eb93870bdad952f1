package connectortest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"tap/connectors"
)

// state is the rows of some tables, each under its key's ID.
type state map[string]map[string][]connectors.Value

// values lists some columns of a table's rows, in a fixed order.
func (s state) values(table string, from, to int) (tuples [][]connectors.Value) {
	for _, id := range slices.Sorted(maps.Keys(s[table])) {
		tuples = append(tuples, s[table][id][from:to])
	}
	return tuples
}

// choices gives the values that some adjacent columns may have in a state.
type choices func(state) [][]connectors.Value

func numbers(format string, count int) choices {
	return func(state) (tuples [][]connectors.Value) {
		for n := 1; n <= count; n++ {
			if format == "" {
				tuples = append(tuples, keyOf(n))
			} else {
				tuples = append(tuples, keyOf(fmt.Sprintf(format, n)))
			}
		}
		return tuples
	}
}

func columnsOf(table string, from, to int) choices {
	return func(s state) [][]connectors.Value { return s.values(table, from, to) }
}

func orNull(others choices) choices {
	return func(s state) [][]connectors.Value { return append(others(s), keyOf(nil)) }
}

// modelField is adjacent columns. If they are unique, it is among the rows that share their first within columns.
type modelField struct {
	choices choices
	unique  bool
	within  int
}

type modelTable struct {
	name       string
	definition []string
	keys       choices
	fields     []modelField
}

func modelTables() []modelTable {
	taskKeys := func(s state) (keys [][]connectors.Value) {
		for _, person := range s.values("people", 0, 1) {
			keys = append(keys, keyOf(person[0], 1), keyOf(person[0], 2))
		}
		return keys
	}
	return []modelTable{
		{"teams", []string{
			"teams (id INT PRIMARY KEY, code VARCHAR(9) NOT NULL UNIQUE, head INT NOT NULL, place INT NOT NULL UNIQUE CHECK (place BETWEEN 1 AND 6), note INT)",
			"(head) REFERENCES people (id)",
		}, numbers("", 5), []modelField{{numbers("c%d", 6), true, 0}, {choices: columnsOf("people", 0, 1)}, {numbers("", 6), true, 0}}},
		{"people", []string{
			"people (id INT PRIMARY KEY, team INT NOT NULL, boss INT, mentor INT, email VARCHAR(30) NOT NULL UNIQUE CHECK (email LIKE '%@%'), nick VARCHAR(2) UNIQUE, note INT)",
			"(team) REFERENCES teams (id) ON DELETE CASCADE", "(boss) REFERENCES people (id) ON DELETE RESTRICT", "(mentor) REFERENCES people (id) ON DELETE SET NULL",
		}, numbers("", 8), []modelField{
			{choices: columnsOf("teams", 0, 1)}, {choices: orNull(columnsOf("people", 0, 1))}, {choices: orNull(columnsOf("people", 0, 1))},
			{numbers("%d@x", 8), true, 0}, {orNull(numbers("n%d", 6)), true, 0},
		}},
		{"badges", []string{
			"badges (id INT PRIMARY KEY, person INT NOT NULL UNIQUE, code VARCHAR(9), note INT)",
			"(person) REFERENCES people (id) ON DELETE CASCADE", "(code) REFERENCES teams (code) ON DELETE SET NULL ON UPDATE CASCADE",
		}, numbers("", 6), []modelField{{columnsOf("people", 0, 1), true, 0}, {choices: orNull(columnsOf("teams", 1, 2))}}},
		{"tasks", []string{
			"tasks (person INT NOT NULL, n INT NOT NULL, turn INT NOT NULL, code VARCHAR(9), note INT, PRIMARY KEY (person, n), UNIQUE (person, turn))",
			"(person) REFERENCES people (id) ON DELETE CASCADE ON UPDATE CASCADE", "(code) REFERENCES teams (code) ON DELETE RESTRICT ON UPDATE RESTRICT",
		}, taskKeys, []modelField{{numbers("", 2), true, 1}, {choices: orNull(columnsOf("teams", 1, 2))}}},
		{"steps", []string{
			"steps (id INT PRIMARY KEY, person INT NOT NULL, n INT NOT NULL, note INT)",
			"(person, n) REFERENCES tasks (person, n) ON DELETE CASCADE",
		}, numbers("", 6), []modelField{{choices: columnsOf("tasks", 0, 2)}}},
	}
}

// evolve gives a valid state, in which each key and field differs from the last by some chance, or because it must.
func evolve(random *rand.Rand, tables []modelTable, last state, chance float64) state {
	next := state{}
	for _, table := range tables {
		rows, keys := map[string][]connectors.Value{}, table.keys(next)
		for _, key := range keys {
			_, present := last[table.name][connectors.Key(key).ID()]
			if random.Float64() < chance {
				present = random.IntN(4) > 0
			}
			if present {
				rows[connectors.Key(key).ID()] = key
			}
		}
		if len(rows) == 0 {
			key := keys[random.IntN(len(keys))]
			rows[connectors.Key(key).ID()] = key
		}
		next[table.name] = rows
	}
	for _, table := range tables {
		for _, field := range table.fields {
			field.fill(random, field.choices(next), last[table.name], next[table.name], chance)
		}
	}
	return next
}

// fill appends the field to each row, and drops a row for which no unique value is left.
func (m modelField) fill(random *rand.Rand, all [][]connectors.Value, last, rows map[string][]connectors.Value, chance float64) {
	ids, taken := slices.Sorted(maps.Keys(rows)), map[string]bool{}
	random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	for _, id := range ids {
		row := rows[id]
		claim := func(tuple []connectors.Value) string {
			return connectors.Key(slices.Concat(row[:m.within], tuple)).ID()
		}
		free := slices.DeleteFunc(slices.Clone(all), func(tuple []connectors.Value) bool { return taken[claim(tuple)] })
		if len(free) == 0 {
			delete(rows, id)
			continue
		}
		chosen := free[random.IntN(len(free))]
		if old, existed := last[id]; existed && random.Float64() >= chance {
			old = old[len(row):][:len(chosen)]
			if slices.ContainsFunc(free, func(tuple []connectors.Value) bool { return slices.Equal(tuple, old) }) {
				chosen = old
			}
		}
		taken[claim(chosen)] = m.unique && !chosen[0].IsNull()
		rows[id] = slices.Concat(row, chosen)
	}
}

// difference gives the changes that lead from one state to another, in any order.
func (f *transactionFixture) difference(random *rand.Rand, last, next state) (changes []change) {
	for _, w := range f.targets {
		name, width := w.table.Name, len(w.table.Key)
		for _, row := range next.values(name, 0, len(w.table.Columns)) {
			if old := last[name][connectors.Key(row[:width]).ID()]; !slices.Equal(old, row) {
				record := connectors.Record{Names: connectors.ColumnNames(w.table.Columns), Values: row}
				changes = append(changes, change{name, connectors.Write{Key: row[:width], Row: record, New: old == nil}})
			}
		}
		for _, key := range last.values(name, 0, width) {
			if next[name][connectors.Key(key).ID()] == nil {
				changes = append(changes, change{name, connectors.Write{Key: key, Delete: true}})
			}
		}
	}
	random.Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
	return changes
}

// reachesAnyValidState also gives each row a note, which only a row that was there before must have.
func reachesAnyValidState(f *transactionFixture) {
	const steps = 40
	tables, random := modelTables(), rand.New(rand.NewPCG(1, 1))
	var definitions [][]string
	var names []string
	for _, table := range tables {
		definitions, names = append(definitions, table.definition), append(names, table.name)
	}
	f.create(definitions...)
	f.open(names)
	last, chance := state{}, 1.0
	for range steps {
		next := evolve(random, tables, last, chance)
		f.pageRows = 1 + random.IntN(8)
		f.transact(f.difference(random, last, next))
		for _, name := range names {
			var want [][]connectors.Value
			for id, row := range next[name] {
				note := keyOf(nil)
				if last[name][id] != nil {
					note = keyOf(7)
				}
				want = append(want, slices.Concat(row, note))
			}
			f.expect(name, printRows(want))
			f.exec("UPDATE " + name + " SET note = 7 WHERE note IS NULL")
		}
		last, chance = next, []float64{0.01, 0.03, 0.1, 0.5}[random.IntN(4)]
	}
}
