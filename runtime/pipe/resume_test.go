package pipe_test

import (
	"fmt"
	"strings"
	"testing"

	"tap/internal/expect"
)

func TestAnInterruptedReadGoesOnFromItsLastState(t *testing.T) {
	source := newDatabase(t, "mysql")
	source.exec(`CREATE TABLE t (id INT PRIMARY KEY); SET SESSION cte_max_recursion_depth = 20000;
		INSERT INTO t WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10002) SELECT i FROM n`)
	for _, method := range []string{byTable, byLog, byKey("id")} {
		var whole strings.Builder
		expect.NoError(t, source.syncTo(&whole, "", entry("t", method)))
		state, before := stateBeforeTheLastRecord(whole.String())
		if before == 0 {
			t.Fatalf("%s: no STATE comes among the rows", method)
		}
		if method == byKey("id") {
			before-- // the row at the bookmark comes again
		}
		var rest []string
		for id := before + 1; id <= 10002; id++ {
			rest = append(rest, fmt.Sprintf(`{"id":%d}`, id))
		}
		source.sync(state, entry("t", method)).expect(t, rest...)
	}
}

// stateBeforeTheLastRecord also counts the records before that state.
func stateBeforeTheLastRecord(messages string) (state string, before int) {
	messages = messages[:strings.LastIndex(messages, `{"type":"RECORD"`)]
	at := max(strings.LastIndex(messages, `{"type":"STATE"`), 0)
	state, _, _ = strings.Cut(messages[at:], "\n")
	return state, strings.Count(messages[:at], `{"type":"RECORD"`)
}

func TestAFinishedFullTableIsReadAgain(t *testing.T) {
	source := newDatabase(t, "sqlite")
	source.exec("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
	source.sync(source.sync("").state()).expect(t, `{"id":1}`, `{"id":2}`)
	stale := `{"bookmarks": {"t": {"full_table": {"version": 1, "shape": "of other columns", "cursor": "AAAA"}}}}`
	source.sync(stale).expect(t, `{"id":1}`, `{"id":2}`)
}

func TestAViewIsReadFromItsBookmarkWithoutUnselectedColumns(t *testing.T) {
	source := newDatabase(t, "mysql")
	// Any query that reads the column "broken" fails.
	source.exec(`CREATE TABLE t (id INT PRIMARY KEY, at DATETIME(6));
		INSERT INTO t VALUES (1, '2024-06-01'), (2, '2025-02-01'), (3, '2025-03-01 00:00:00.000002');
		CREATE VIEW v AS SELECT id, at, (SELECT id FROM t) AS broken FROM t`)
	source.config.StartDate = "2025-01-01"
	view := entry("shop-v", byKey("at")+`, "view-key-properties": ["id"]`, "broken", "at")
	first := source.sync(`{"bookmarks": {"t": {"kept": 1}, "gone": {}}}`, view)
	first.expect(t, `{"id":2,"at":"2025-02-01T00:00:00Z"}`, `{"id":3,"at":"2025-03-01T00:00:00.000002Z"}`)
	for _, want := range []string{`"key_properties":["id"],"bookmark_properties":["at"]`, `"shop-v":{"replication_key":"at"`, `"t":{"kept":1}`} {
		if !strings.Contains(first.text, want) || strings.Contains(first.text, "broken") {
			t.Errorf("want %s, and no unselected column, in\n%s", want, first.text)
		}
	}
	if !strings.Contains(source.log.String(), `the bookmark \"gone\" matches no stream`) {
		t.Errorf("the log has only %s", &source.log)
	}
	source.exec("UPDATE t SET at = '2025-03-01 00:00:00.000003' WHERE id = 1; UPDATE t SET at = '2025-03-01 00:00:00.000001' WHERE id = 2")
	second := source.sync(strings.Replace(first.state(), "shop-v", "shop-public-v", 1), view)
	second.expect(t, `{"id":3,"at":"2025-03-01T00:00:00.000002Z"}`, `{"id":1,"at":"2025-03-01T00:00:00.000003Z"}`)
	if strings.Contains(second.state(), "shop-public-v") {
		t.Errorf("the stream has two bookmarks in %s", second.state())
	}
}

func TestEveryFaultyStreamIsRefusedBeforeAnyRow(t *testing.T) {
	source := newDatabase(t, "sqlite")
	source.exec(`CREATE TABLE good (id INTEGER PRIMARY KEY); INSERT INTO good VALUES (1); CREATE TABLE keyless (n INTEGER);
		CREATE TABLE counted (id INTEGER PRIMARY KEY); CREATE TABLE newer (id INTEGER PRIMARY KEY); CREATE VIEW v AS SELECT id FROM good`)
	state := `{"bookmarks": {"counted": {"replication_key": "id", "replication_key_value": "soon"}, "newer": {"log": {"version": 2}}}}`
	sent, err := source.try(state, entry("good", byTable), entry("keyless", byLog), entry("counted", byKey("id")), entry("newer", byLog),
		entry("v", byLog+`, "view-key-properties": ["id"]`))
	expect.Error(t, err, `stream "keyless": it is LOG_BASED, and has no key`, `stream "counted": the bookmark of counted is "soon"`,
		`stream "newer": its bookmark has format 2`, `stream "v": it is LOG_BASED, and a view has no change log`)
	if sent.text != "" {
		t.Errorf("it wrote %s", sent.text)
	}
}
