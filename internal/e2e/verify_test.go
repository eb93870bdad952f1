package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type verdict struct {
	Differences int
	Unjudged    int
	Tables      []struct {
		Rows, Missing, Changing int
		ChangingFields          []string `json:"changing_fields"`
		Listed                  []struct {
			Kind, Key string
			Fields    []struct{ Path string }
		}
	}
	Notes []string
}

// verify runs the command, and wants just the rows given, each as "kind key field...".
func (s *shell) verify(arguments string, want ...string) verdict {
	s.t.Helper()
	v := s.verdict(arguments)
	var got []string
	for _, table := range v.Tables {
		for _, listed := range table.Listed {
			words := []string{listed.Kind, listed.Key}
			for _, field := range listed.Fields {
				words = append(words, field.Path)
			}
			got = append(got, strings.Join(words, " "))
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		s.t.Fatalf("verify %s listed %q, want %q", arguments, got, want)
	}
	return v
}

// verdict also checks the exit status, and that no work folder is left.
func (s *shell) verdict(arguments string) (v verdict) {
	s.t.Helper()
	stdout, stderr, err := s.try("-e", "verify "+arguments+" --json")
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	}
	if json.Unmarshal([]byte(stdout), &v) != nil || status != min(v.Differences+v.Unjudged, 1) {
		s.t.Fatalf("verify %s: %v\n%s%s", arguments, err, stdout, stderr)
	}
	if left, _ := filepath.Glob(filepath.Join(s.home, "*", "*", "verify")); left != nil {
		s.t.Errorf("verify left %s", left)
	}
	return v
}

const threeItems = `CREATE TABLE t (id INTEGER PRIMARY KEY, name VARCHAR(10), n INT);
	INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)`

// eachTarget runs a test with three rows in Shop.t, for each kind of target.
func eachTarget(t *testing.T, test func(t *testing.T, s *shell, source, target *database)) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "sqlite", kind)
			source.exec(threeItems)
			test(t, s, source, target)
		})
	}
}

// betweenFiles has three rows in Shop.t, and starts the flow f, which reads it.
func betweenFiles(t *testing.T, steps string) (s *shell, source, target *database) {
	t.Parallel()
	s, source, target = pair(t, "sqlite", "sqlite")
	source.exec(threeItems)
	s.eval(`Flow("f").` + steps + `.save().start().wait_synced()`)
	return s, source, target
}

func TestVerifyFindsAndRepairsEachKindOfDifference(t *testing.T) {
	eachTarget(t, func(t *testing.T, s *shell, _, target *database) {
		s.eval(`Flow("f").read_from("Shop.t").add_date_field("at").rename_fields({"at": "seen"})
			.write_to(Sink("Views.t").clean_data()).save().start().wait_synced()`)
		if v := s.verify("f"); v.Tables[0].Rows != 3 {
			t.Errorf("checked %d rows, want 3", v.Tables[0].Rows)
		}
		target.change("DELETE FROM t WHERE id = 1", `{"delete": "t", "deletes": [{"q": {"id": 1}, "limit": 1}]}`)
		target.change("UPDATE t SET name = 'B' WHERE id = 2", `{"update": "t", "updates": [{"q": {"id": 2}, "u": {"$set": {"name": "B"}}}]}`)
		target.change("INSERT INTO t (id) VALUES (9)", `{"insert": "t", "documents": [{"_id": 9}]}`)
		before := target.table("t")
		s.verify("f", "missing id=1", "different id=2 name", "extra id=9")
		s.verify("f --ignore name", "missing id=1", "extra id=9")
		expectRows(t, target.table("t"), before)

		s.verify("f --repair")
		rows := target.table("t")
		for _, r := range rows {
			delete(r, "seen")
		}
		expectRows(t, rows, []row{{"id": "1", "name": "a", "n": "1"}, {"id": "2", "name": "b", "n": "2"}, {"id": "3", "name": "c", "n": "3"}})
	})
}

func TestVerifyLeavesWhatIsNotTheFlowsInASharedTable(t *testing.T) {
	eachTarget(t, func(_ *testing.T, s *shell, _, target *database) {
		target.change(`CREATE TABLE t (id BIGINT PRIMARY KEY, name VARCHAR(10), n BIGINT, note TEXT); INSERT INTO t (id, note) VALUES (1, 'theirs'), (7, 'theirs')`,
			`{"insert": "t", "documents": [{"id": 1, "note": "theirs"}, {"id": 7, "note": "theirs"}]}`)
		s.eval(`Flow("f").read_from("Shop.t").filter("id = 1").write_to("Views.t").save().start().wait_synced()`)
		target.change("UPDATE t SET n = 0 WHERE id = 1", `{"update": "t", "updates": [{"q": {"id": 1}, "u": {"$unset": {"n": 1}}}]}`)
		s.verify("f", "different id=1 n", "extra id=7")
		s.verify("f --repair", "extra id=7")
		s.verify("f --repair -y")
		target.expect("t", `[{"id": 1, "name": "a", "n": 1, "note": "theirs"}]`)
	})
}

func TestVerifyCountsTheRowsOfATableWithNoKey(t *testing.T) {
	eachTarget(t, func(_ *testing.T, s *shell, source, target *database) {
		source.exec("CREATE TABLE log (word TEXT); INSERT INTO log VALUES ('a'), ('a'), ('b'), (NULL)")
		s.eval(`Flow("f").read_from("Shop.log").write_to("Views.log").full_sync().save().start().wait_synced()`)
		s.verify("f")
		target.change("UPDATE log SET word = 'a' WHERE word = 'b'", `{"update": "log", "updates": [{"q": {"word": "b"}, "u": {"word": "a"}}]}`)
		s.verify("f", `missing {"word":"b"}`, `extra {"word":"a"}`)
		s.verify("f --repair")
		target.expect("log", `[{"word": "a"}, {"word": "a"}, {"word": "b"}, {"word": null}]`)
	})
}

func TestVerifyKnowsWhatOnDeleteKeeps(t *testing.T) {
	eachTarget(t, func(_ *testing.T, s *shell, source, target *database) {
		s.eval(`Flow("f").read_from("Shop.t").write_to("Views.kept", on_delete="ignore").write_to("Views.t", on_delete="mark").save().start().wait_synced()`)
		source.exec("DELETE FROM t WHERE id = 1")
		s.verify("f")
		target.change("UPDATE t SET n = CASE id WHEN 1 THEN 99 ELSE n END, _deleted_at = CASE id WHEN 2 THEN '2020-01-01 00:00:00' END", `{"update": "t", "updates": [
			{"q": {"id": 1}, "u": {"$set": {"_deleted_at": null, "n": 99}}}, {"q": {"id": 2}, "u": {"$currentDate": {"_deleted_at": true}}}]}`)
		s.verify("f", "extra id=1", "different id=2 _deleted_at")
		s.verify("f --repair")
	})
}

func TestVerifyTellsTypesAndPassesOverOthersFields(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mongodb", "mongodb")
	source.command(`{"insert": "t", "documents": [{"_id": 1, "n": 1, "list": [{"a": 1}], "gone": null}]}`)
	s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t").save().start().wait_synced()`)
	target.command(`{"update": "t", "updates": [{"q": {}, "u": {"list": [{"a": 2}], "n": 1.0, "more": true}}]}`)
	stdout, stderr, _ := s.try("-e", "verify f")
	const want = `Views.t: 1 row checked, 1 different
  different  _id=1
    n: expected 1 (int32), stored 1.0 (float)
    list[0].a: expected 1, stored 2
    gone: expected null, stored no such field
`
	if stdout != want || !strings.Contains(stderr, "verify f: 1 row differs") {
		t.Errorf("verify printed\n%s%s\nwant\n%s", stdout, stderr, want)
	}
	s.verify("f --ignore n,list.a,gone")
}

func TestRepairRunsAStoppedFlowAndStopsItAgain(t *testing.T) {
	s, source, target := betweenFiles(t, `read_from("Shop.t").include("id").write_to("Views.t")`)
	s.eval("stop f")
	source.exec("DELETE FROM t WHERE id = 1")
	target.exec("DELETE FROM t WHERE id = 2")
	s.verify("f", "extra id=1", "missing id=2")
	if out := s.eval(`f = get_flow("f"); print(f.verify(), f.verify(repair=True), f.status())`); !strings.HasSuffix(out, "False True stop\n") {
		t.Errorf("the method gave %s", out)
	}
	target.expect("t", `[{"id": 2}, {"id": 3}]`)
}

func TestRepairRemovesAnExtraRowFromAUnion(t *testing.T) {
	s, _, target := betweenFiles(t, `read_from("Shop.t").filter("id = 1").union().read_from("Shop.t").filter("id = 2").union()
		.include("id").write_to("Views.t", pk=["id"])`)
	target.exec("INSERT INTO t VALUES (9)")
	s.verify("f", "extra id=9")
	s.verify("f --repair")
	target.expect("t", `[{"id": 1}, {"id": 2}]`)
}

func TestVerifyFindsADeleteThatAReplicationKeyMisses(t *testing.T) {
	s, source, target := betweenFiles(t, `read_from(Source("Shop.t", replication_key="n")).include("id").write_to("Views.t")`)
	source.exec("DELETE FROM t WHERE id = 1")
	s.verify("f", "extra id=1")
	s.verify("f --repair")
	target.expect("t", `[{"id": 2}, {"id": 3}]`)
}

func TestVerifyExpectsOnlyTheChangedRowsUnderOnlyCDC(t *testing.T) {
	s, source, target := betweenFiles(t, `read_from("Shop.t").write_to("Views.t").only_cdc()`)
	source.exec("UPDATE t SET n = 20 WHERE id = 2")
	s.verify("f")
	target.exec("UPDATE t SET n = 0")
	s.verify("f", "different id=2 n")
	s.fails("verify f --repair", "only_cdc()", "reset f --table")
}

func TestVerifySeesATableAsTheFlowDoesAfterDDL(t *testing.T) {
	s, source, _ := betweenFiles(t, `read_from("Shop.t").filter("n > 1").write_to("Views.t")`)
	source.exec("ALTER TABLE t ADD COLUMN added INT DEFAULT 5; ALTER TABLE t RENAME COLUMN n TO m")
	s.verify("f")
}

func TestVerifyListsRejectedRows(t *testing.T) {
	s, _, target := betweenFiles(t, `read_from("Shop.t").js("if (record.id == 2) throw 'no'; return record").write_to("Views.t").skip_error_event_by_limit(5)`)
	s.verify("f", "rejected id=2")
	target.exec("ALTER TABLE t DROP COLUMN name")
	s.verify("f", "rejected id=1", "rejected id=2", "rejected id=3")
}

func TestVerifySetsApartAFieldThatNeverHoldsStill(t *testing.T) {
	s, _, target := betweenFiles(t, `read_from("Shop.t").js("record.luck = Math.random(); return record").write_to("Views.t")`)
	target.exec("UPDATE t SET name = 'tampered' WHERE id = 1")
	if table := s.verify("f").Tables[0]; table.Changing != 3 || !slices.Equal(table.ChangingFields, []string{"luck"}) {
		t.Errorf("got %+v, want 3 rows that change in luck", table)
	}
	s.fails("verify f", "3 rows could not be judged")
	if printed := s.eval(`print(get_flow("f").verify())`); !strings.HasSuffix(printed, "False\n") {
		t.Errorf("a script got %q, want False", printed)
	}
	if v := s.verify("f --ignore luck,lukc,name"); v.Tables[0].Changing != 0 || !slices.Equal(v.Notes, []string{`no row has the ignored field "lukc"`}) {
		t.Errorf("with the field ignored, got %+v", v)
	}
}

func TestVerifyMakesNothingAndCountsPastWhatItLists(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "sqlite", "sqlite")
	source.exec(`CREATE TABLE t (id INTEGER PRIMARY KEY);
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2500) INSERT INTO t SELECT i FROM n`)
	s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t").save()`)
	if v := s.verdict("f"); v.Tables[0].Missing != 2500 || len(v.Tables[0].Listed) != 20 || !slices.Contains(v.Notes, "Views.t does not exist") {
		t.Errorf("got %+v", v)
	}
	expectRows(t, source.query("SELECT name FROM sqlite_schema"), []row{{"name": "t"}})
	expectRows(t, target.query("SELECT name FROM sqlite_schema"), nil)
	s.fails("verify f --repair", "nothing to repair", "start f")
	s.fails("verify f -y", "-y needs --repair")

	s.eval(fmt.Sprintf(`DataSource("jsonl", "Out", {"path": %q}).save(); Flow("g").read_from("Shop.t").write_to("Out.t").save()`, t.TempDir()))
	s.fails("verify g", "Out only appends")
}
