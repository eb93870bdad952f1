package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"tap/internal/expect"
)

// spellFields joins the values of some fields with slashes. Null is empty, as in a CSV file.
func spellFields(r row, fields string) string {
	var values []string
	for name := range strings.FieldsSeq(fields) {
		text, _ := r[name].(string)
		values = append(values, text)
	}
	return strings.Join(values, "/")
}

// timeOf is zero for null.
func timeOf(t testing.TB, r row, field string) time.Time {
	text := spellFields(r, field)
	if text == "" {
		return time.Time{}
	}
	moment, err := time.Parse(time.DateTime, strings.TrimSuffix(strings.Replace(text, "T", " ", 1), "Z"))
	expect.NoError(t, err)
	return moment
}

// expectHistory wants each id's versions, as in "1: a, b, gone, c". A version must begin
// just where the one before it ends, unless the row was gone in between.
func expectHistory(t testing.TB, rows []row, fields string, want ...string) {
	t.Helper()
	byID := map[string][]row{}
	for _, r := range rows {
		id := spellFields(r, "id")
		byID[id] = append(byID[id], r)
	}
	var got, wanted []row
	for id, versions := range byID {
		slices.SortFunc(versions, func(a, b row) int { return timeOf(t, a, "_valid_from").Compare(timeOf(t, b, "_valid_from")) })
		var spelled []string
		for i, version := range versions {
			from, to := timeOf(t, version, "_valid_from"), timeOf(t, version, "_valid_to")
			var next time.Time
			if i+1 < len(versions) {
				next = timeOf(t, versions[i+1], "_valid_from")
			}
			if !to.IsZero() && !to.After(from) || !next.IsZero() && (to.IsZero() || to.After(next)) {
				t.Fatalf("%v lasts no time, or overlaps the next version, of %v", version, next)
			}
			spelled = append(spelled, spellFields(version, fields))
			if !to.Equal(next) {
				spelled = append(spelled, "gone")
			}
		}
		got = append(got, row{"history": id + ": " + strings.Join(spelled, ", ")})
	}
	for _, line := range want {
		wanted = append(wanted, row{"history": line})
	}
	expectRows(t, got, wanted)
}

// inSequence sorts changes.
func inSequence(t testing.TB, changes []row) []row {
	t.Helper()
	sequence := func(r row) int {
		number, err := strconv.Atoi(spellFields(r, "_sequence"))
		expect.NoError(t, err)
		return number
	}
	slices.SortFunc(changes, func(a, b row) int { return cmp.Compare(sequence(a), sequence(b)) })
	for i, change := range changes {
		if i > 0 && sequence(change) == sequence(changes[i-1]) || timeOf(t, change, "_committed_at").IsZero() {
			t.Fatalf("%v has no time, or no sequence of its own", change)
		}
	}
	return changes
}

// expectChanges wants changes in order, as in "update 1 a>b", where a is from _before.
func expectChanges(t testing.TB, rows []row, fields string, want ...string) {
	t.Helper()
	var got []string
	for _, r := range inSequence(t, rows) {
		before, _ := r["_before"].(row)
		if text := spellFields(r, "_before"); text != "" {
			expect.NoError(t, json.Unmarshal([]byte(text), &before))
		}
		spelled := fmt.Sprint(r["_op"], " ", r["id"], " ")
		if before != nil {
			spelled += spellFields(plain(before).(row), fields) + ">"
		}
		got = append(got, spelled+strings.Trim(spellFields(r, fields), "/"))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got the changes\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// journalTarget is the data source Views. database is nil for a folder.
type journalTarget struct {
	*database
	rows func(table string) []row
}

// toEveryJournal runs a test for each kind of target. The sources take turns.
func toEveryJournal(t *testing.T, sources []string, test func(t *testing.T, s *shell, source *database, target journalTarget)) {
	for i, to := range []string{"postgres", "mysql", "mongodb", "csv", "jsonl"} {
		from := sources[i%len(sources)]
		t.Run(from+" to "+to, func(t *testing.T) {
			t.Parallel()
			if slices.Contains(everyKind, to) {
				s, source, target := pair(t, from, to)
				test(t, s, source, journalTarget{target, target.table})
				return
			}
			source, folder := newDatabase(t, from), fileFolder{t, to, t.TempDir()}
			s := newShell(t)
			s.eval(declare(source.driver(), "Shop", source.options) + "\n" + declare(to, "Views", map[string]string{"path": folder.path}))
			test(t, s, source, journalTarget{rows: folder.rows})
		})
	}
}

// commitEach sends all transactions at once, so that many commit within one millisecond.
func (d *database) commitEach(transactions ...string) {
	d.t.Helper()
	d.exec("BEGIN; " + strings.Join(transactions, "; COMMIT; BEGIN; ") + "; COMMIT")
}

func TestAJournalHasEveryVersionOnce(t *testing.T) {
	toEveryJournal(t, []string{"mysql", "postgres"}, func(t *testing.T, s *shell, source *database, target journalTarget) {
		source.exec(`CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9), shelf INT, unwritten INT); CREATE TABLE shelves (shelf INT PRIMARY KEY, room VARCHAR(9));
			INSERT INTO shelves VALUES (1, 'x'), (2, 'z'); INSERT INTO t VALUES (1, 'a', 1, 0), (2, 'hidden', 2, 0)`)
		s.eval(`Flow("f").read_from("Shop.t").filter("v <> 'hidden'").js("record.v = record.v.toUpperCase(); return record").exclude("unwritten")
	.write_to("Views.changes", mode="changes")
	.lookup("Shop.shelves", relation=[["shelf", "shelf"]])
	.write_to("Views.history", mode="history").write_to("Views.joined", mode="changes").save().start().wait_synced()`)
		source.commitEach(
			"UPDATE t SET v = 'b' WHERE id = 1",
			"UPDATE t SET v = 'c' WHERE id = 1",
			"UPDATE t SET v = 'b' WHERE id = 1",
			"UPDATE t SET v = 'd' WHERE id = 1; UPDATE t SET v = 'e' WHERE id = 1",
			"UPDATE t SET unwritten = 1 WHERE id = 1",
			"UPDATE shelves SET room = 'y' WHERE shelf = 1",
			"UPDATE t SET v = 'f' WHERE id = 2",
			"UPDATE t SET v = 'hidden' WHERE id = 2",
			"UPDATE t SET id = 3 WHERE id = 1",
			"DELETE FROM t WHERE id = 3",
			"INSERT INTO t VALUES (3, 'g', 2, 0)",
			"UPDATE t SET v = 'h' WHERE id = 3; UPDATE shelves SET room = 'w' WHERE shelf = 2")
		history := []string{"1: A/x, B/x, C/x, B/x, E/x, E/y, gone", "2: F/z, gone", "3: E/y, gone, G/z, H/w"}
		changes := []string{"read 1 A", "update 1 A>B", "update 1 B>C", "update 1 C>B", "update 1 B>D", "update 1 D>E", "update 1 E>E",
			"insert 2 F", "delete 2 F>", "delete 1 E>", "insert 3 E", "delete 3 E>", "insert 3 G", "update 3 G>H"}
		joined := []string{"read 1 A/x", "update 1 A/x>B/x", "update 1 B/x>C/x", "update 1 C/x>B/x", "update 1 B/x>E/x", "update 1 E/x>E/y",
			"insert 2 F/z", "delete 2 F/z>", "delete 1 E/y>", "insert 3 E/y", "delete 3 E/y>", "insert 3 G/z", "update 3 G/z>H/w"}
		check := func(commands string) {
			t.Helper()
			s.eval(commands)
			expectHistory(t, target.rows("history"), "v room", history...)
			expectChanges(t, target.rows("changes"), "v", changes...)
			expectChanges(t, target.rows("joined"), "v room", joined...)
		}
		check("wait f")
		s.verify("f")
		check("stop f\nreset f\nstart f\nwait f\nstop f\nreset f")

		source.exec("UPDATE t SET v = 'i' WHERE id = 3")
		history[2] += ", I/w"
		changes, joined = append(changes, "update 3 H>I"), append(joined, "update 3 H/w>I/w")
		check("start f\nwait f")

		source.exec("TRUNCATE t")
		history[2] += ", gone"
		changes, joined = append(changes, "delete 3 I>"), append(joined, "delete 3 I/w>")
		check("wait f")
		s.verify("f")
	})
}

func TestVerifyMendsAJournalByAddingToIt(t *testing.T) {
	for _, to := range []string{"postgres", "mysql", "mongodb"} {
		t.Run(to, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "mysql", to)
			source.exec("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9)); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
			s.eval(`Flow("f").read_from("Shop.t").write_to("Views.history", mode="history").write_to("Views.changes", mode="changes").save().start().wait_synced()`)
			source.exec("SET sql_log_bin = 0; UPDATE t SET v = 'x' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 'd'); SET sql_log_bin = 1")
			target.change("UPDATE history SET v = 'forged' WHERE id = 3", `{"update": "history", "updates": [{"q": {"id": 3}, "u": {"$set": {"v": "forged"}}}]}`)
			expect.Equal(t, s.verdict("f").Differences, 7)
			s.eval("verify f --repair")
			expectHistory(t, target.table("history"), "v", "1: a, x", "2: b, gone", "3: forged, c", "4: d")
			expectChanges(t, target.table("changes"), "v", "read 1 a", "read 2 b", "read 3 c", "update 1 a>x", "read 4 d", "delete 2 b>")
		})
	}
}

func TestChangesWithNoLoadHaveTheRowsBefore(t *testing.T) {
	toEveryJournal(t, []string{"postgres", "mysql"}, func(t *testing.T, s *shell, source *database, target journalTarget) {
		source.exec("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9)); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
		if source.kind == "postgres" {
			source.exec("ALTER TABLE t REPLICA IDENTITY FULL")
		}
		s.eval(`Flow("f").read_from("Shop.t").js("record.v = record.v.toUpperCase(); return record").write_to("Views.changes", mode="changes")
	.only_cdc().save().start().wait_synced()`)
		source.commitEach("UPDATE t SET v = 'x' WHERE id = 1", "DELETE FROM t WHERE id = 2", "UPDATE t SET id = 4 WHERE id = 3", "INSERT INTO t VALUES (5, 'e')")
		s.eval("wait f")
		expectChanges(t, target.rows("changes"), "v", "update 1 A>X", "delete 2 B>", "delete 3 C>", "insert 4 C", "insert 5 E")
	})
}

func TestAResetFindsTheVersionsOfObjectIDs(t *testing.T) {
	toEveryJournal(t, []string{"mongodb"}, func(t *testing.T, s *shell, source *database, target journalTarget) {
		const first, second = "650000000000000000000abc", "650000000000000000000def"
		source.command(fmt.Sprintf(`{"insert": "t", "documents": [{"_id": {"$oid": %q}, "v": "a"}, {"_id": {"$oid": %q}, "v": "b"}]}`, first, second))
		s.eval(`Flow("f").read_from("Shop.t").write_to("Views.history", mode="history").write_to("Views.changes", mode="changes").save().start().wait_synced()
stop f
reset f`)
		source.command(`{"delete": "t", "deletes": [{"q": {"v": "b"}, "limit": 1}]}`)
		s.eval("start f\nwait f")
		source.command(`{"update": "t", "updates": [{"q": {}, "u": {"$set": {"v": "c"}}}]}`)
		s.eval("wait f")
		s.verify("f")
		// The key is another field in each kind of target, so the rows are told apart by their values.
		withID := func(table string) []row {
			rows := target.rows(table)
			for _, r := range rows {
				r["id"] = "1"
				if r["v"] == "b" || r["_op"] == "delete" {
					r["id"] = "2"
				}
			}
			return rows
		}
		expectHistory(t, withID("history"), "v", "1: a, c", "2: b, gone")
		expectChanges(t, withID("changes"), "v", "read 1 a", "read 2 b", "delete 2 b>", "update 1 a>c")
	})
}

// wideRows has a table t with one row of many types, and one of nulls.
var wideRows = map[string]string{
	"mysql": `CREATE TABLE t (id INT PRIMARY KEY, a TINYINT(1), b BIGINT UNSIGNED, c DECIMAL(30,10), d FLOAT, e DOUBLE, f CHAR(4), g TEXT, h VARBINARY(4),
			i DATE, j DATETIME(6), k TIMESTAMP(3) NULL, l TIME(2), m YEAR, n JSON, o ENUM('s', 'l'), p SET('x', 'y'), q BIT(5), r VARCHAR(9), s VARCHAR(9), u POINT);
		INSERT INTO t VALUES (1, 1, 18446744073709551615, 1.5, 1.1, 1e300, 'ab', 'größe\n"=1"', x'00ff', '2025-03-01', '2025-03-01 08:00:00.123456',
			'2025-03-01 08:00:00.120', '-01:02:03.5', 2025, '{"z": 1.0, "a": [1.5, null], "": {}}', 'l', 'x,y', b'101', '', '=007 ', POINT(1, 2));
		INSERT INTO t (id) VALUES (2)`,
	"postgres": `CREATE TABLE t (id INT PRIMARY KEY, a boolean, b numeric, c numeric(6,2), d real, e float8, f char(4), g text, h bytea,
			i date, j timestamp, k timestamptz, l time, m interval, n json, o jsonb, p uuid, q int[], r text[], s inet, u timestamptz[]);
		INSERT INTO t VALUES (1, true, 1.50, 2, 1.1, 0.1, 'ab', '', '\x00ff', '2025-03-01', '2025-03-01 08:00:00.123456', '2025-03-01 08:00:00.000001+08',
			'08:00:00.5', '14 months', '{"z": 1.0,  "a": [1e2]}', '"word"', '` + firstText + `', '{{1,NULL},{3,4}}', '{"a,b",NULL}', '10.1.0.0/16', '{2025-03-01 08:00+08}');
		INSERT INTO t (id) VALUES (2)`,
}

func TestAResetAddsNoVersionOfAnyType(t *testing.T) {
	for _, from := range []string{"mysql", "postgres", "mongodb"} {
		toEveryJournal(t, []string{from}, func(t *testing.T, s *shell, source *database, target journalTarget) {
			source.change(wideRows[from], `{"insert": "t", "documents": [{"_id": 1, "a": true, "b": {"$numberLong": "7"}, "c": {"$numberDecimal": "1.50"}, "d": 1.0,
				"e": {"$date": "2025-03-01T08:00:00.123Z"}, "f": {"$oid": "650000000000000000000abc"}, "g": `+firstUUID+`, "h": {"$binary": {"base64": "AP8=", "subType": "00"}},
				"i": {"z": [1, 2.5, null], "a": {"$date": "2025-03-01T08:00:00Z"}}, "j": [], "k": "", "l": null, "mixed": 1}, {"_id": 2, "mixed": "one"}]}`)
			s.eval(`Flow("f").read_from("Shop.t").write_to("Views.history", mode="history").write_to("Views.changes", mode="changes").save().start().wait_synced()`)
			history, changes := target.rows("history"), target.rows("changes")
			expect.Equal(t, [2]int{len(history), len(changes)}, [2]int{2, 2})
			s.eval("stop f\nreset f\nstart f\nwait f\nverify f")
			expectRows(t, target.rows("history"), history)
			expectRows(t, target.rows("changes"), changes)
		})
	}
}

func TestSaveSaysWhatAJournalWillRecord(t *testing.T) {
	t.Parallel()
	s, source, _ := pair(t, "mysql", "sqlite")
	source.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT, _op INT); CREATE TABLE keyless (v INT)")
	local := newDatabase(t, "sqlite")
	local.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
	s.eval(declare("sqlite", "Local", local.options) + "\n" + declare("jsonl", "Files", map[string]string{"path": t.TempDir()}))
	for flow, phrases := range map[string][]string{
		`read_from(Source("Shop.t", replication_key="v")).write_to("Views.a", mode="history")`: {"misses the versions in between", "detect_deletes=True"},
		`read_from("Shop.t").write_to("Views.a", mode="history").full_sync()`:                  {"misses the versions in between"},
		`read_from("Local.t").write_to("Views.a", mode="changes")`:                             {"version"},
	} {
		_, warnings, err := s.try("-e", `Flow("f").`+flow+".save(reset=True)")
		for _, phrase := range phrases {
			if err != nil || !strings.Contains(warnings, phrase) {
				t.Errorf("%s gave %v: %s\nwant a warning with %q", flow, err, warnings, phrase)
			}
		}
	}
	for flow, phrase := range map[string]string{
		`read_from("Shop.t").write_to("Views.b", mode="histroy")`:                                         `"history"`,
		`read_from("Shop.t").write_to("Views.b", mode="changes")`:                                         "sets _op, which the rows already have",
		`read_from("Shop.t").write_to("Views.b", mode="history", on_delete="mark")`:                       "leave out on_delete",
		`read_from("Shop.t").write_to("Views.b", mode="history", shared=True)`:                            "needs a table of its own",
		`read_from("Shop.keyless").write_to("Views.b", mode="history").full_sync()`:                       "needs a key",
		`read_from(Source("Shop.t").disable_filling_modified_data()).write_to("Views.b", mode="history")`: "records whole rows",
		`read_from("Shop.t").write_to("Files.b", atomic=True)`:                                            "atomic=True needs transactions",
		`read_from("Shop.t").write_to(Sink("Views.b").set_cdc_threads(2), atomic=True)`:                   "needs one writer",
		`read_from("Shop.t").write_to("Local.t", mode="history")`:                                         "_valid_from",
	} {
		s.fails(`Flow("g").`+flow+".save()", phrase)
	}
}
