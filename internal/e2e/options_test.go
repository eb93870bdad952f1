package e2e

import (
	"fmt"
	"testing"
	"time"

	"tap/internal/poll"
)

func TestAPreImageReachesTheScript(t *testing.T) {
	for _, from := range []string{"mysql", "mongodb"} {
		t.Run(from, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, from, "mongodb")
			source.change("CREATE TABLE t (_id INT PRIMARY KEY, v INT)", `{"create": "t", "changeStreamPreAndPostImages": {"enabled": true}}`)
			source.change("INSERT INTO t VALUES (1, 10)", `{"insert": "t", "documents": [{"_id": 1, "v": 10}]}`)
			s.eval(`Flow("f").read_from(Source("Shop.t").enablePreImage())
				.js("record.was = context.before ? context.before.v : null; record.op = context.op; return record")
				.write_to("Views.t").save().start().wait_synced()`)
			source.change("UPDATE t SET v = 11", `{"update": "t", "updates": [{"q": {}, "u": {"$set": {"v": 11}}}]}`)
			s.eval("wait f")
			target.expect("t", `[{"v": 11, "was": 10, "op": "u"}]`)
		})
	}
}

func TestWithoutFillingAnUpdateSetsOnlyItsOwnFields(t *testing.T) {
	for _, to := range kinds {
		t.Run(to, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "mongodb", to)
			source.command(`{"insert": "t", "documents": [{"_id": 1, "a": "x", "b": "x"}]}`)
			const changedOnly = `Flow("f").read_from(Source("Shop.t").disable_filling_modified_data()).rename_fields({"_id": "id", "a": "c"})`
			s.fails(changedOnly+`.js("return record").write_to("Views.t").save()`, "js: this node needs whole rows")
			s.eval(changedOnly + `.write_to("Views.t").save().start().wait_synced()`)
			target.change("UPDATE t SET b = 'local'", `{"update": "t", "updates": [{"q": {}, "u": {"$set": {"b": "local"}}}]}`)
			source.command(`{"update": "t", "updates": [{"q": {}, "u": {"$set": {"a": "y"}}}]}`)
			s.eval("wait f")
			target.expect("t", `[{"id": 1, "c": "y", "b": "local"}]`)
		})
	}
}

func TestOnlyCDCStartsAtItsStartTime(t *testing.T) {
	for _, from := range []string{"mysql", "mongodb"} {
		t.Run(from, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, from, "mongodb")
			source.change("CREATE TABLE t (_id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1)", `{"insert": "t", "documents": [{"_id": 1, "v": 1}]}`)
			start := time.Now().Truncate(time.Second).Add(time.Second)
			poll.Until(t, "the next second", func() bool { return time.Now().After(start) })
			source.change("INSERT INTO t VALUES (2, 2)", `{"insert": "t", "documents": [{"_id": 2, "v": 2}]}`)
			const flow = `Flow(%[1]q).read_from("Shop.t").write_to("Views.%[1]s").only_cdc()%s.save().start().wait_synced()`
			s.eval(fmt.Sprintf(flow, "past", fmt.Sprintf(".config_cdc_start_time(%d)", start.UnixMilli())))
			s.eval(fmt.Sprintf(flow, "present", ""))
			source.change("INSERT INTO t VALUES (3, 3)", `{"insert": "t", "documents": [{"_id": 3, "v": 3}]}`)
			s.eval("wait past\nwait present")
			target.expect("past", `[{"v": 2}, {"v": 3}]`)
			target.expect("present", `[{"v": 3}]`)
			s.fails(fmt.Sprintf(`Flow("early").read_from("Shop.t").write_to("Views.early").only_cdc().config_cdc_start_time(%d).save()`, start.AddDate(-1, 0, 0).UnixMilli()), "config_cdc_start_time")
		})
	}
}

func TestAnArchiveKeepsARowThatCameAndWentWithinOneBatch(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mysql", "mongodb")
	source.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
	s.eval(`Flow("f").read_from("Shop.t").write_to("Views.live").write_to("Views.archive", on_delete="ignore").save().start()` + "\nstop f")
	source.exec("BEGIN; INSERT INTO t VALUES (1, 1); UPDATE t SET v = 2; DELETE FROM t; COMMIT")
	s.eval("start f\nwait f")
	target.expect("live", `[]`)
	target.expect("archive", `[{"id": 1, "v": 2}]`)
}

func TestAValueThatDoesNotFitItsColumnIsARowError(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mongodb", "mysql")
	target.exec("CREATE TABLE t (_id BIGINT PRIMARY KEY, n BIGINT)") // a column that tap made would widen
	source.command(`{"insert": "t", "documents": [{"_id": 1, "n": 5}]}`)
	s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t").save().start().wait_synced()`)
	source.command(`{"insert": "t", "documents": [{"_id": 2, "n": {"$numberLong": "9007199254740993"}}, {"_id": 3, "n": 1.5}]}`)
	s.fails("wait f", "Shop.t _id=3", "1.5")
	source.command(`{"update": "t", "updates": [{"q": {"_id": 3}, "u": {"n": 2}}]}`)
	s.eval("start f\nwait f")
	target.expect("t", `[{"_id": 1, "n": 5}, {"_id": 2, "n": "9007199254740993"}, {"_id": 3, "n": 2}]`)
}
