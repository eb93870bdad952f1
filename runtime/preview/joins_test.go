package preview_test

import (
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/testserver"
	"tap/runtime/graph"
	"tap/runtime/ingest"
	"tap/runtime/plan"
	"tap/runtime/preview"
	"tap/runtime/progress"
	"tap/runtime/verify"
)

const (
	joinedRows = 40
	// joinedPairs is how many pairs of types a server is tried on, besides each with itself and the next.
	joinedPairs = 8
)

// keyType is a column's type, and the texts that its values are drawn from.
type keyType struct {
	declared string
	values   []string
}

func keyTypes(values []string, declared ...string) (types []keyType) {
	for _, name := range declared {
		types = append(types, keyType{name, values})
	}
	return types
}

var (
	wholeNumbers = strings.Fields("0 1 2 -1 10 16777216 16777217 9007199254740992 9007199254740993")
	fractions    = append(strings.Fields("1.0 1.1 1.10 0.5 0.1 2.00"), wholeNumbers...)
	numberTexts  = append([]string{"01", "1e1", " 1", "1 ", "+2", "1abc", "abc", "", ".5", "1.", "0x1"}, fractions...)
	days         = []string{"2026-03-01", "2026-03-02"}
	moments      = []string{"2026-03-01 00:00:00", "2026-03-01 00:00:00.5", "2026-03-02 00:00:00", "2026-02-28 23:00:00"}
	times        = []string{"10:00:00", "10:00:00.5", "10:00:01", "00:00:00"}
	uuids        = []string{"6ccd780c-baba-1026-9564-5b8c656024db", "6CCD780C-BABA-1026-9564-5B8C656024DB", "6ccd780cbaba102695645b8c656024dc"}
)

// joinServer has groups of types that can be joined with each other.
type joinServer struct {
	db     *sql.DB
	groups [][]keyType
	// refusal is in the server's error for two columns that it does not compare.
	refusal string
}

func mysqlJoins(r *rig, db *testserver.MySQLDatabase, texts []string, own ...[]keyType) joinServer {
	db.Options["timezone"] = "Europe/Berlin"
	r.save("mysql", "DB", db.Options)
	return joinServer{db: db.DB, refusal: "Illegal mix of collations", groups: append(own,
		slices.Concat(keyTypes(texts, "VARCHAR(30) COLLATE utf8mb4_general_ci", "CHAR(30) COLLATE utf8mb4_general_ci", "VARCHAR(30) COLLATE utf8mb4_bin",
			"TEXT COLLATE utf8mb4_unicode_ci", "VARCHAR(30) COLLATE utf8mb4_czech_ci"),
			keyTypes([]string{"a", "A ", "á", "Ä", "ß", "ss", "s", "ae"}, "VARCHAR(30) COLLATE latin1_german2_ci", "VARCHAR(30) COLLATE utf8mb3_general_ci"),
			keyTypes([]string{"a", "ss"}, "ENUM('A', 'SS') COLLATE utf8mb4_general_ci")),
		slices.Concat(keyTypes(wholeNumbers, "BIGINT"), keyTypes(numberTexts, "VARCHAR(30)"), keyTypes(fractions, "DECIMAL(22,2)", "FLOAT", "DOUBLE"),
			keyTypes(fractions[:9], "FLOAT(9,2)", "DECIMAL(9,3)"), keyTypes([]string{"2", "1"}, "INT", "ENUM('2', '1')")),
		slices.Concat(keyTypes(days, "DATE"), keyTypes(moments, "DATETIME(3)", "DATETIME")),
		keyTypes(times, "TIME", "TIME(3)"),
	)}
}

func joinServers() map[string]func(*rig, []string) joinServer {
	return map[string]func(*rig, []string) joinServer{
		"MySQL": func(r *rig, texts []string) joinServer {
			db := testserver.MySQL(r)
			if testserver.Variant() == testserver.VariantMariaDB {
				r.Skip("MariaDB has a test of its own")
			}
			return mysqlJoins(r, db, texts, keyTypes(texts, "VARCHAR(30) COLLATE utf8mb4_0900_ai_ci", "CHAR(30) COLLATE utf8mb4_0900_ai_ci",
				"VARCHAR(30) COLLATE utf8mb4_0900_bin", "VARCHAR(30) COLLATE utf8mb4_0900_as_ci"))
		},
		"MariaDB": func(r *rig, texts []string) joinServer {
			return mysqlJoins(r, testserver.MariaDB(r), texts, keyTypes(uuids, "UUID", "VARCHAR(36)"),
				keyTypes(texts, "VARCHAR(30) COLLATE utf8mb4_uca1400_ai_ci", "VARCHAR(30) COLLATE utf8mb4_nopad_bin", "VARCHAR(30) COLLATE utf8mb4_uca1400_as_ci"))
		},
		"PostgreSQL": func(r *rig, texts []string) joinServer {
			db := testserver.Postgres(r)
			db.Exec(r, `CREATE EXTENSION citext; CREATE DOMAIN code AS char(20);
				CREATE COLLATION ci (provider = icu, locale = '@colStrength=secondary', deterministic = false);
				CREATE COLLATION ai (provider = icu, locale = 'de@collation=phonebook;colStrength=primary;colAlternate=shifted', deterministic = false)`)
			db.Options["timezone"] = "Europe/Berlin"
			r.save("postgres", "DB", db.Options)
			return joinServer{db: db.DB, refusal: "could not determine which collation", groups: [][]keyType{
				keyTypes(texts, "char(30)", "varchar(30)", "code", "text", "citext", "bpchar", "text COLLATE ci", "char(30) COLLATE ci", "varchar COLLATE ai"),
				slices.Concat(keyTypes(wholeNumbers, "bigint"), keyTypes(fractions, "numeric", "real", "float8")),
				slices.Concat(keyTypes(days, "date"), keyTypes(moments, "timestamp")),
				keyTypes(times, "time(0)", "time"),
				keyTypes([]string{"1 day", "24 hours", "30 days", "1 mon", "1 mon -1 hour", "719 hours", "1 year", "360 days"}, "interval"),
				keyTypes([]string{"10.0.0.1", "10.0.0.0/8"}, "inet", "cidr"),
				keyTypes([]string{"[1,2)", "[1.0,2.00)", "[1,20)", "[1.50,)", "[1.5,)", "[1.05,)"}, "numrange"),
			}}
		},
		"SQLite": func(r *rig, texts []string) joinServer {
			r.save("sqlite", "DB", connectors.Options{"path": r.path("shop.db")})
			return joinServer{db: r.shop, groups: [][]keyType{
				keyTypes(texts, "TEXT COLLATE NOCASE", "TEXT", "VARCHAR(9) COLLATE RTRIM", "COLLATE NOCASE"),
				keyTypes(numberTexts, "INTEGER", "TEXT", "REAL", "", "NUMERIC", "TEXT COLLATE RTRIM"),
			}}
		},
	}
}

// joinTrial looks up the table c from p, which have the same columns, once for each pair of them.
type joinTrial struct {
	*rig
	joinServer
	random *rand.Rand
	types  []keyType
	pairs  [][2]int
}

// TAP_TEST_JOINS=SEED tries other values, and every pair of types.
func TestALookupGivesWhatItsDatabasesJoinGives(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("TAP_TEST_JOINS"), 10, 64)
	for name, open := range joinServers() {
		t.Run(name, func(t *testing.T) {
			j := &joinTrial{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 14))}
			j.joinServer = open(j.rig, connectortest.Lookalikes(j.random, 30))
			j.save("sqlite", "Views", connectors.Options{"path": j.path("views.db")})
			j.create(seed != 0)
			j.leaveOutRefused()
			chain := j.chain(j.pairs)
			previewed := j.preview(chain, preview.Options{Rows: preview.MaxRows})
			j.compare("the preview", previewed.Tables[0].Rows)
			j.follow(chain)
		})
	}
}

func (j *joinTrial) create(everyPair bool) {
	var columns []string
	var others [][2]int
	for _, group := range j.groups {
		first := len(j.types)
		for a, of := range group {
			j.types, columns = append(j.types, of), append(columns, fmt.Sprintf("k%d %s", first+a, of.declared))
			for b := range group {
				if pair := [2]int{first + a, first + b}; everyPair || b == a || b == a+1 {
					j.pairs = append(j.pairs, pair)
				} else {
					others = append(others, pair)
				}
			}
		}
	}
	j.random.Shuffle(len(others), func(a, b int) { others[a], others[b] = others[b], others[a] })
	j.pairs = append(j.pairs, others[:min(len(others), joinedPairs)]...)
	for _, table := range []string{"p", "c"} {
		j.run(fmt.Sprintf("CREATE TABLE %s (id INT PRIMARY KEY, %s)", table, strings.Join(columns, ", ")))
		j.replace(table, 0, joinedRows)
	}
}

func (j *joinTrial) run(statement string) {
	j.Helper()
	_, err := j.db.Exec(statement)
	j.must(err)
}

// replace gives new values to a range of rows.
func (j *joinTrial) replace(table string, from, to int) {
	var rows []string
	for id := from; id < to; id++ {
		row := strconv.Itoa(id)
		for _, of := range j.types {
			text := of.values[j.random.IntN(len(of.values))]
			if j.random.IntN(12) == 0 {
				row += ", NULL"
			} else { // the servers differ on backslashes
				row += ", '" + strings.NewReplacer("'", "''", `\`, "/").Replace(text) + "'"
			}
		}
		rows = append(rows, "("+row+")")
	}
	j.run(fmt.Sprintf("DELETE FROM %s WHERE id >= %d AND id < %d; INSERT INTO %[1]s VALUES %[4]s", table, from, to, strings.Join(rows, ", ")))
}

func (j *joinTrial) chain(pairs [][2]int) string {
	chain := `read_from("DB.p")`
	var paths []string
	for _, pair := range pairs {
		chain += fmt.Sprintf(`.lookup("DB.c", relation=[["k%d", "k%d"]], path=%q, type="array", includes="id")`, pair[0], pair[1], pathOf(pair))
		paths = append(paths, strconv.Quote(pathOf(pair)))
	}
	return chain + fmt.Sprintf(`.include(%s).write_to("Views.t")`, strings.Join(paths, ", "))
}

func pathOf(pair [2]int) string { return fmt.Sprintf("m%d_%d", pair[0], pair[1]) }

// joined gives the ids of each parent's matches. With OR, the server compares each
// two rows by its =, and not through a hash or an index that it makes for the query.
func (j *joinTrial) joined(pair [2]int) (map[int64][]int64, error) {
	rows, err := j.db.Query(fmt.Sprintf("SELECT p.id, c.id FROM p JOIN c ON p.k%d = c.k%d OR p.id + c.id < 0 ORDER BY 1, 2", pair[0], pair[1]))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	matches := map[int64][]int64{}
	for rows.Next() {
		var parent, child int64
		j.must(rows.Scan(&parent, &child))
		matches[parent] = append(matches[parent], child)
	}
	return matches, rows.Err()
}

// leaveOutRefused expects the plan to refuse just the pairs that the server refuses.
func (j *joinTrial) leaveOutRefused() {
	flow := j.build(j.chain(j.pairs))
	conns := plan.NewConnections(flow, j.control.Home().Connector(slog.New(slog.DiscardHandler)))
	defer func() { j.must(conns.Close()) }()
	var kept [][2]int
	for i, pair := range j.pairs {
		alone := flow
		alone.Steps = []graph.Step{flow.Steps[0], flow.Steps[1+i], flow.Steps[len(flow.Steps)-1]}
		_, findings := plan.Build(j.Context(), alone, conns)
		_, err := j.joined(pair)
		if (err != nil) != (findings.Err() != nil) || err != nil && !strings.Contains(err.Error(), j.refusal) {
			j.Errorf("%s: the server says %v, and the plan %v", j.describe(pair), err, findings.Err())
		} else if err == nil {
			kept = append(kept, pair)
		}
	}
	j.pairs = kept
}

func (j *joinTrial) describe(pair [2]int) string {
	return j.types[pair[0]].declared + " = " + j.types[pair[1]].declared
}

func (j *joinTrial) compare(what string, rows []connectors.Value) {
	j.Helper()
	if len(rows) != joinedRows {
		j.Fatalf("%s has %d rows, want %d", what, len(rows), joinedRows)
	}
	for _, pair := range j.pairs {
		want, err := j.joined(pair)
		j.must(err)
		for _, row := range rows {
			var got []int64
			for _, match := range row.Object().Get(pathOf(pair)).Array() {
				got = append(got, match.Object().Get("id").Int())
			}
			if id := row.Object().Get("id").Int(); !slices.Equal(got, want[id]) {
				var key sql.NullString
				j.must(j.db.QueryRow(fmt.Sprintf("SELECT k%d FROM p WHERE id = %d", pair[0], id)).Scan(&key))
				j.Errorf("%s: in %s, %+q matches %v, and in the database %v", j.describe(pair), what, key.String, got, want[id])
				break
			}
		}
	}
}

// follow runs the flow through a load and through changes to both tables, and then verifies it.
func (j *joinTrial) follow(chain string) {
	flow := j.newLiveFlow(chain)
	defer flow.start()()
	flow.wait()
	j.compare("the load", j.written())
	j.replace("c", 0, joinedRows/2)
	j.replace("p", 0, joinedRows/4)
	flow.wait()
	j.compare("the changed target", j.written())

	views, err := ingest.Views(flow.Store)
	j.must(err)
	check, err := verify.Run(j.Context(), verify.Config{
		Flow: flow.Flow, Dir: j.path("verify"), Connect: flow.Connect, Ledger: flow.Ledger, Views: views, Progress: progress.NewBoard(io.Discard),
	})
	j.must(err)
	j.must(check.Close())
	if check.Report.Differences+check.Report.Unjudged > 0 {
		j.Errorf("verify found %+v", check.Report)
	}
}

func (j *joinTrial) written() (records []connectors.Value) {
	db, err := sql.Open("sqlite", j.path("views.db")+"?_pragma=busy_timeout(60000)")
	j.must(err)
	defer db.Close()
	object := `'{"id":' || id`
	for _, pair := range j.pairs {
		object += fmt.Sprintf(` || ',"%s":' || %[1]s`, pathOf(pair))
	}
	rows, err := db.Query("SELECT " + object + " || '}' FROM t")
	j.must(err)
	defer rows.Close()
	for rows.Next() {
		var text string
		j.must(rows.Scan(&text))
		row, err := connectors.ParseJSON(text)
		j.must(err)
		records = append(records, row)
	}
	j.must(rows.Err())
	return records
}
