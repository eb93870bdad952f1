package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

const queriesOfASeed, queryRounds, queryTableRows = 3, 8, 30

var queryTables = []string{"sales", "refunds", "quotes"}

// A seed fixes the queries, the changes and the faults. Run one again with -seed.
func TestFaultsLeaveRandomQueriesEqualToTheirSQL(t *testing.T) {
	seeds := uint64(3)
	if *faultKills >= soakKills {
		seeds = uint64(*faultKills / 5)
	}
	for seed := *faultSeed; seed < *faultSeed+seeds; seed++ {
		for i, from := range []string{"mysql", "postgres"} {
			stream := 2*seed + uint64(i)
			to := everyKind[stream%uint64(len(everyKind))]
			t.Run(fmt.Sprintf("seed %d from %s to %s", seed, from, to), func(t *testing.T) {
				t.Parallel()
				newQueryTrial(t, from, to, stream).run()
			})
		}
	}
}

// queryTrial is some flows on one source, each with the query that it must equal.
type queryTrial struct {
	*harness
	source, target *database
	queries        map[*victim]query
	lastID         map[string]int
}

func newQueryTrial(t *testing.T, from, to string, seed uint64) *queryTrial {
	q := &queryTrial{source: newDatabase(t, from), target: newDatabase(t, to), queries: map[*victim]query{}, lastID: map[string]int{}}
	q.harness = newHarness(t, seed)
	collation := map[string]string{"mysql": "utf8mb4_0900_bin", "postgres": `"C"`}[from]
	for _, table := range queryTables {
		q.source.exec(fmt.Sprintf("CREATE TABLE %s (id INT PRIMARY KEY, ref INT, qty INT, tag VARCHAR(8) COLLATE %s, price DECIMAL(10,2), at DATETIME)", table, collation))
		q.source.exec(q.insert(table, queryTableRows))
	}
	q.eval(declare(from, "Shop", q.source.options) + "\n" + declare(q.target.driver(), "Views", q.target.options))
	maker := queryMaker{state: *rand.NewPCG(seed, 1), postgres: from == "postgres"}
	for len(q.flows) < queriesOfASeed {
		drawn := maker.query(2+maker.intN(4), 2)
		if len(q.source.query(drawn.sql)) < 2 && len(drawn.key) > 0 {
			continue
		}
		v := &victim{name: fmt.Sprint("query", len(q.flows))}
		t.Logf("%s\n%s", drawn.flow(v.name), drawn.sql)
		q.eval(drawn.flow(v.name))
		q.flows, q.queries[v] = append(q.flows, v), drawn
	}
	return q
}

func (q *queryTrial) run() {
	q.startAll()
	results := map[string]bool{}
	for round := range queryRounds {
		q.change()
		q.disturb()
		for _, v := range q.flows {
			results[q.check(v, round)] = true
		}
		if round%3 == 1 {
			q.verify(q.flows[round/3%len(q.flows)].name)
		}
	}
	if len(results) < queryRounds {
		q.t.Errorf("the queries had only %d results in all, so the changes have tested little", len(results))
	}
}

func (q *queryTrial) startAll() {
	for _, v := range q.flows {
		q.start(v)
	}
}

// disturb comes while the flows work on a change, or in the first round on their load.
func (q *queryTrial) disturb() {
	v := q.flows[q.random.IntN(len(q.flows))]
	switch q.random.IntN(6) {
	case 0, 1:
		q.killWhen(q.change, q.flows...)
		q.change()
		q.startAll()
	case 2:
		q.eval("stop " + v.name)
		q.change()
		q.start(v)
	case 3:
		q.eval("stop " + v.name + "\nreset " + v.name)
		q.change()
		q.start(v)
	}
	q.change()
}

// check gives the result as text.
func (q *queryTrial) check(v *victim, round int) string {
	q.catchUp(v)
	var got []row
	for _, written := range q.target.table(v.name) {
		got = append(got, q.queries[v].asSelected(written))
	}
	want := q.source.query(q.queries[v].sql)
	defer func() {
		if q.t.Failed() {
			q.t.Logf("that was %s in round %d", v.name, round)
		}
	}()
	expectRows(q.t, got, want)
	return fmt.Sprint(want)
}

func (q *queryTrial) change() {
	for range 1 + q.random.IntN(6) {
		q.source.exec(q.statement(queryTables[q.random.IntN(len(queryTables))]))
	}
}

func (q *queryTrial) statement(table string) string {
	column := []string{"ref", "qty", "tag", "price", "at"}[q.random.IntN(5)]
	id := 1 + q.random.IntN(max(1, q.lastID[table]))
	switch draw := q.random.IntN(40); {
	case draw < 1:
		q.lastID[table] = 0
		return fmt.Sprintf("TRUNCATE %s; %s", table, q.insert(table, 1+q.random.IntN(queryTableRows)))
	case draw < 2:
		return "TRUNCATE " + table
	case draw < 14:
		return q.insert(table, 1+q.random.IntN(6))
	case draw < 17:
		return fmt.Sprintf("DELETE FROM %s WHERE id BETWEEN %d AND %d", table, id, id+2)
	case draw < 21:
		extreme := []string{"MIN", "MAX"}[q.random.IntN(2)]
		return fmt.Sprintf("DELETE FROM %s WHERE %s = (SELECT x FROM (SELECT %s(%[2]s) AS x FROM %[1]s) AS r)", table, column, extreme)
	case draw < 23:
		q.lastID[table]++
		return fmt.Sprintf("UPDATE %s SET id = %d WHERE id = %d", table, q.lastID[table], id)
	case draw < 26:
		return fmt.Sprintf("UPDATE %s SET price = price + 0.01, qty = qty + 1 WHERE id %% 3 = %d", table, id%3)
	case draw < 29:
		return fmt.Sprintf("UPDATE %s SET %s = %s WHERE %[2]s = %[4]s", table, column, q.value(column), q.value(column))
	}
	return fmt.Sprintf("UPDATE %s SET %s = %s WHERE id BETWEEN %d AND %d", table, column, q.value(column), id, id+q.random.IntN(4))
}

func (q *queryTrial) insert(table string, count int) string {
	var rows []string
	for range count {
		q.lastID[table]++
		rows = append(rows, fmt.Sprintf("(%d, %s, %s, %s, %s, %s)", q.lastID[table], q.value("ref"), q.value("qty"), q.value("tag"), q.value("price"), q.value("at")))
	}
	return fmt.Sprintf("INSERT INTO %s VALUES %s", table, strings.Join(rows, ", "))
}

// value draws from few, so that there are ties and matches.
func (q *queryTrial) value(column string) string {
	switch {
	case q.random.IntN(7) == 0:
		return "NULL"
	case column == "tag":
		return []string{"'a'", "'b'", "'B'", "'c'", "'a '", "''"}[q.random.IntN(6)]
	case column == "price":
		return fmt.Sprintf("%d * 10.01 + 0.%d0", q.random.IntN(10)-1, q.random.IntN(3))
	case column == "at":
		return fmt.Sprintf("'2025-0%d-01 0%d:00:00'", 1+q.random.IntN(4), q.random.IntN(2))
	}
	return fmt.Sprint(q.random.IntN(9) - 1)
}
