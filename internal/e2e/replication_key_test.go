package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/internal/expect"
	"tap/internal/poll"
)

// stamped is a source with the table t (id, v, at), indexed on at, and a view
// of it, tv. In MongoDB id is not the _id. The target is SQLite.
type stamped struct {
	*shell
	source, target *database
}

func forEachStamped(t *testing.T, test func(*testing.T, stamped)) {
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, kind, "sqlite")
			source.change("CREATE TABLE t (id INTEGER PRIMARY KEY, v INT, at DATETIME); CREATE INDEX t_at ON t (at)",
				`{"createIndexes": "t", "indexes": [{"name": "t_at", "key": {"at": 1}}, {"name": "t_id", "key": {"id": 1}}]}`)
			source.change("CREATE VIEW tv AS SELECT * FROM t", `{"create": "tv", "viewOn": "t", "pipeline": [{"$unset": "_id"}]}`)
			test(t, stamped{s, source, target})
		})
	}
}

func second(n int) time.Time { return time.Date(2025, 1, 1, 0, 0, n, 0, time.UTC) }

// insert adds the rows from first to last, with v = 1 and the second that at gives for each id.
func (s stamped) insert(first, last int, at func(id int) int) {
	s.t.Helper()
	var tuples []string
	var documents []bson.D
	for id := first; id <= last; id++ {
		tuples = append(tuples, fmt.Sprintf("(%d, 1, '%s')", id, second(at(id)).Format(time.DateTime)))
		documents = append(documents, bson.D{{Key: "id", Value: id}, {Key: "v", Value: 1}, {Key: "at", Value: second(at(id))}})
	}
	if s.source.sql != nil {
		s.source.exec("INSERT INTO t VALUES " + strings.Join(tuples, ", "))
		return
	}
	_, err := s.source.mongo.Collection("t").InsertMany(s.t.Context(), documents)
	expect.NoError(s.t, err)
}

func byID(id int) int { return id }

func (s stamped) update(id, v, at int) {
	s.t.Helper()
	s.source.change(fmt.Sprintf("UPDATE t SET v = %d, at = '%s' WHERE id = %d", v, second(at).Format(time.DateTime), id),
		fmt.Sprintf(`{"update": "t", "updates": [{"q": {"id": %d}, "u": {"$set": {"v": %d, "at": {"$date": %q}}}}]}`, id, v, second(at).Format(time.RFC3339)))
}

// expectCopy compares the target's rows, spelled "id=v".
func (s stamped) expectCopy(want string) {
	s.t.Helper()
	if got := s.target.query("SELECT coalesce(group_concat(id || '=' || v, ' ' ORDER BY id), '') AS copy FROM t")[0]["copy"]; got != want {
		s.t.Fatalf("the target has %.300s, want %s", got, want)
	}
}

func (s stamped) expectTotals(rows, sum int) {
	s.t.Helper()
	expectRows(s.t, s.target.query("SELECT count(*) AS n, sum(v) AS v FROM t"), []row{{"n": plain(rows), "v": plain(sum)}})
}

// bookmark is that of the flow f's only stream, or the zero time.
func (s stamped) bookmark() (at time.Time) {
	s.t.Helper()
	var state struct {
		Bookmarks map[string]struct {
			Value time.Time `json:"replication_key_value"`
		}
	}
	expect.NoError(s.t, json.Unmarshal([]byte(s.eval("state f")), &state))
	for _, bookmark := range state.Bookmarks {
		at = bookmark.Value
	}
	return at
}

func (s stamped) expectBookmark(want int) {
	s.t.Helper()
	if got := s.bookmark(); !got.Equal(second(want)) {
		s.t.Fatalf("the bookmark is %s, want %s", got, second(want))
	}
}

// stampedSource reads t or tv by at, with more arguments of Source.
func stampedSource(table, more string) string {
	return fmt.Sprintf(`Source("Shop", table=%q, replication_key="at", key_properties=["id"], %s)`, table, more)
}

func (s stamped) saveOnePass(table, more string) {
	s.t.Helper()
	s.eval(`Flow("f").read_from(` + stampedSource(table, more) + `).write_to("Views.t").full_sync().save()`)
}

func (s stamped) runOnePass() {
	s.t.Helper()
	s.eval("start f\nwait f")
	poll.Until(s.t, "the pass to complete", func() bool { return s.status("f").Status != "running" })
}

func TestAViewIsPolledByItsReplicationKey(t *testing.T) {
	forEachStamped(t, func(t *testing.T, s stamped) {
		s.insert(1, 4, byID)
		s.fails(`Flow("f").read_from(Source("Shop.tv", replication_key="at")).write_to("Views.t").save()`, "key_properties")
		s.fails(`Flow("f").read_from(Source("Shop.t", replication_key="v", lookback="1m")).write_to("Views.t").save()`, "lookback", "t.v")
		s.eval(`Flow("f").read_from(` + stampedSource("tv", `start_date="2025-01-01T01:00:02+01:00", poll_interval="100ms"`) +
			`).filter("v < 9").write_to("Views.t").save().start().wait_synced()`)
		s.expectCopy("2=1 3=1 4=1")

		s.insert(5, 5, func(int) int { return 4 })
		s.update(2, 2, 10)
		s.update(3, 9, 11)
		poll.Until(t, "a poll to bring the changes", func() bool { return s.bookmark().Equal(second(11)) })
		s.expectCopy("2=2 4=1 5=1")

		s.source.change("INSERT INTO t VALUES (6, 1, NULL)", `{"insert": "t", "documents": [{"id": 6, "v": 1}]}`)
		s.update(3, 3, 11)
		s.eval("wait f")
		s.expectCopy("2=2 3=3 4=1 5=1 6=1")
		s.expectBookmark(11)
		if logs := s.eval("logs f"); !strings.Contains(logs, "tv.at is null in some rows") {
			t.Errorf("the log does not warn of the null:\n%s", logs)
		}
	})
}

func TestEachStartOfAFullSyncGoesOnFromItsBookmark(t *testing.T) {
	forEachStamped(t, func(_ *testing.T, s stamped) {
		s.insert(1, 3, func(id int) int { return id * 10 })
		s.saveOnePass("t", `lookback="10s"`)
		s.runOnePass()
		s.expectBookmark(30)
		s.update(1, 2, 19)
		s.update(2, 2, 20)
		s.update(3, 2, 25)
		s.runOnePass()
		s.expectCopy("1=2 2=2 3=2")
		s.expectBookmark(30)
	})
}

func TestALookupFollowsAChildByItsReplicationKey(t *testing.T) {
	forEachStamped(t, func(t *testing.T, s stamped) {
		s.insert(1, 3, byID)
		s.source.change("CREATE TABLE p (n INT PRIMARY KEY); INSERT INTO p VALUES (1), (2)", `{"insert": "p", "documents": [{"n": 1}, {"n": 2}]}`)
		s.eval(`Flow("f").read_from("Shop.p").lookup(` + stampedSource("tv", "") + `, path="children", type="array", relation=[["n", "v"]])
			.write_to("Views.p").save().start().wait_synced()`)
		expectChildren := func(want ...row) {
			t.Helper()
			expectRows(t, s.target.query("SELECT n, group_concat(c.value ->> 'id', ' ') AS ids FROM p LEFT JOIN json_each(children) c GROUP BY n"), want)
		}
		expectChildren(row{"n": "1", "ids": "1 2 3"}, row{"n": "2", "ids": nil})
		s.update(2, 2, 10)
		s.eval("wait f\nstop f")
		expectChildren(row{"n": "1", "ids": "1 3"}, row{"n": "2", "ids": "2"})
		s.update(1, 2, 11)
		s.eval("start f\nwait f")
		expectChildren(row{"n": "1", "ids": "3"}, row{"n": "2", "ids": "1 2"})
	})
}

// In the next two tests, a change that leaves at alone shows whether its row was read again.

func TestASortedPassThatIsKilledResumes(t *testing.T) {
	forEachStamped(t, func(t *testing.T, s stamped) {
		const rows = 3000
		s.insert(1, rows, byID)
		s.saveOnePass("tv", "max_rows_per_second=100")
		s.eval("start f")
		poll.Until(t, "the bookmark to advance", func() bool { return s.bookmark().After(second(1)) })
		s.kill("f")
		if at := s.bookmark(); !at.After(second(1)) || !at.Before(second(rows)) {
			t.Fatalf("the bookmark is %s, which is not midway", at)
		}
		s.update(1, 100, 1)
		s.saveOnePass("tv", "")
		s.runOnePass()
		s.expectTotals(rows, rows)
		s.expectBookmark(rows)
	})
}

func TestAnUnsortedPassThatIsKilledStartsFromItsOldBookmark(t *testing.T) {
	forEachStamped(t, func(t *testing.T, s stamped) {
		const rows = 3000
		s.insert(1, 2, byID)
		s.saveOnePass("tv", "is_sorted=False, max_rows_per_second=100")
		s.runOnePass()
		s.insert(3, rows, byID)
		s.eval("start f")
		poll.Until(t, "some new rows", func() bool { return len(s.target.table("t")) > 10 })
		s.kill("f")
		s.expectBookmark(2)
		s.update(1, 100, 1)
		s.update(3, 2, 3)
		s.saveOnePass("tv", "is_sorted=False")
		s.runOnePass()
		s.expectTotals(rows, rows+1)
		s.expectBookmark(rows)
	})
}

func TestManyRowsWithOneTimestampFinish(t *testing.T) {
	forEachStamped(t, func(_ *testing.T, s stamped) {
		const rows = 100_000
		s.insert(1, rows, func(int) int { return 7 })
		s.saveOnePass("t", "")
		s.runOnePass()
		s.expectTotals(rows, rows)
		s.expectBookmark(7)
	})
}
