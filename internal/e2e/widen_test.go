package e2e

import (
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

func TestFieldsThatChangeTypeReachEverySQLTarget(t *testing.T) {
	for _, to := range []string{"mysql", "mariadb", "postgres", "sqlite"} {
		t.Run(to, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "mongodb", to)
			source.command(`{"insert": "t", "documents": [{"_id": 1, "a": 3, "b": "x", "c": 3, "d": {"$numberLong": "9007199254740993"}, "e": null}]}`)
			s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t").save().start().wait_synced()`)
			kill := killInAWidening(s, target)
			source.command(`{"insert": "t", "documents": [{"_id": true, "a": true, "b": 7, "c": 3.5, "d": 0.5}]}`)
			kill()
			source.command(`{"update": "t", "updates": [{"q": {"_id": true}, "u": {"$set": {"e": {"$date": "2025-03-01T08:00:00Z"}}}}]}`)
			s.eval("start f\nwait f")
			s.verify("f")

			expectRows(t, target.query("SELECT _id, concat(a, ' ', b) AS mixed, c, d, e FROM t"), []row{
				{"_id": "1", "mixed": `3 "x"`, "c": "3", "d": "9007199254740993", "e": nil},
				{"_id": "true", "mixed": "true 7", "c": "3.5", "d": "0.5", "e": "2025-03-01 08:00:00"},
			})
		})
	}
}

func TestAFileWhoseFieldsChangeTypeIsFollowed(t *testing.T) {
	s, _, views, files := withFolder(t, "jsonl", `"key_properties": ["id"]`)
	const first = `{"id": 1, "n": 3, "city": "x"}` + "\n"
	files.put("t", first)
	s.eval(`Flow("f").read_from("Files.t").write_to("Views.t").save().start().wait_synced()`)
	const second = first + `{"id": "1", "n": 3.5, "city": 7}` + "\n"
	files.put("t", second)
	s.eval("wait f")
	s.verify("f")
	expectRows(t, views.query("SELECT concat_ws(' ', id, n, city) AS line FROM t"), []row{{"line": `1 3.0 "x"`}, {"line": `"1" 3.5 7`}})

	files.put("t", second+`{"id": 2, "City": "y"}`+"\n")
	s.fails("wait f", `two fields would go into column "city"`, "rename_fields")
}

// killInAWidening keeps the next ALTER of the table t waiting. The function that it
// gives kills the flow there, and then lets the server go on with the statement.
func killInAWidening(s *shell, target *database) (kill func()) {
	if target.kind == "sqlite" {
		return func() { s.kill("f") }
	}
	waiting := "SELECT 1 FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO LIKE 'ALTER TABLE%_tap_widened%'"
	if target.kind == "postgres" {
		waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 't'::regclass AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
	}
	reader, err := target.sql.Begin()
	expect.NoError(target.t, err)
	_, err = reader.Exec("SELECT count(*) FROM t")
	expect.NoError(target.t, err)
	return func() {
		defer func() { expect.NoError(target.t, reader.Rollback()) }()
		poll.Until(target.t, "an ALTER to wait", func() bool { return len(target.query(waiting)) > 0 })
		s.kill("f")
	}
}
