package pipe_test

import (
	"regexp"
	"strings"
	"testing"

	"tap/internal/expect"
	"tap/runtime/pipe"
)

func onEachLog(t *testing.T, test func(t *testing.T, source, target *database)) {
	for _, kind := range []string{"mysql", "sqlite"} {
		t.Run(kind, func(t *testing.T) {
			source := newDatabase(t, kind)
			source.exec(`CREATE TABLE t (id INTEGER PRIMARY KEY, name VARCHAR(9) NOT NULL, secret VARCHAR(9)); INSERT INTO t VALUES (1, 'a', 'hush'), (2, 'b', 'hush');
				CREATE TABLE u (id INTEGER PRIMARY KEY); INSERT INTO u VALUES (1)`)
			test(t, source, newDatabase(t, "sqlite"))
		})
	}
}

func TestTheLogIsFollowedFromRunToRun(t *testing.T) {
	onEachLog(t, func(t *testing.T, source, target *database) {
		one, other := entry("t", byLog, "secret"), entry("u", byLog)
		loaded := target.load(source.sync("", one).text)
		source.exec("UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 'd', 'hush')")
		lost := source.sync(loaded, one)
		again := source.sync(loaded, one, other)
		if len(lost.records) != 4 || len(again.records) != 5 || strings.Count(again.text, `"_sdc_deleted_at":"`) != 2 {
			t.Errorf("got %q, and with a new stream %q", lost.records, again.records)
		}
		state := target.load(again.text)
		target.expect("SELECT * FROM t", "3,a; 4,d")
		source.sync(state, one, other).expect(t)

		// A stream that sits some runs out loses nothing.
		source.exec("INSERT INTO u VALUES (2); UPDATE t SET name = 'e' WHERE id = 4")
		state = source.sync(target.load(source.sync(state, one).text), one).state()
		sent := source.sync(state, one, other)
		sent.expect(t, `{"id":2}`)

		target.load(source.sync(sent.state(), entry("t", byLog)).text)
		target.expect("SELECT * FROM t", "3,a,hush; 4,e,hush")
	})
}

func TestColumnChangesAreCarriedAndUnselectedValuesNeverSent(t *testing.T) {
	onEachLog(t, func(t *testing.T, source, target *database) {
		state := target.load(source.sync("", entry("t", byLog, "secret")).text)
		source.exec(`INSERT INTO t VALUES (3, 'c', 'hush'); ALTER TABLE t ADD COLUMN size INTEGER DEFAULT 5; INSERT INTO t VALUES (4, 'd', 'hush', 6)`)
		state = target.load(source.sync(state, entry("t", byLog, "secret")).text)
		target.expect("SELECT * FROM t", "1,a,5; 2,b,5; 3,c,5; 4,d,6")

		source.exec("UPDATE t SET size = 7 WHERE id = 1; ALTER TABLE t RENAME COLUMN secret TO private; UPDATE t SET size = 8 WHERE id = 2")
		stopped, err := source.try(state, entry("t", byLog, "secret"))
		expect.Error(t, err, `stream "t": the column "secret", which the catalog leaves out, was renamed to "private"`)
		sent := source.sync(state, entry("t", byLog, "private"))
		if strings.Contains(stopped.text+sent.text, "hush") {
			t.Errorf("an unselected value is among %q and %q", stopped.records, sent.records)
		}
		source.sync(target.load(sent.text), entry("t", byLog, "private")).expect(t)
		target.expect("SELECT * FROM t", "1,a,7; 2,b,8; 3,c,5; 4,d,6")
	})
}

func TestARenameThatNoLogTracesNeverSendsUnselectedValues(t *testing.T) {
	onEachLog(t, func(t *testing.T, source, _ *database) {
		source.exec("ALTER TABLE t RENAME COLUMN secret TO private")
		for _, method := range []string{byLog, byTable, byKey("id")} {
			sent, err := source.try("", entry("t", method, "secret"))
			expect.Error(t, err, `the column "secret", which the catalog leaves out, is gone`, `"private"`)
			expect.Printed(t, len(sent.records), "0")
		}
	})

	source := newDatabase(t, "mysql")
	source.exec("CREATE TABLE t (id INT PRIMARY KEY, secret TEXT); INSERT INTO t VALUES (1, 'hush')")
	state := source.sync("", entry("t", byLog, "secret")).state()
	source.exec("CREATE TABLE shadow (id INT PRIMARY KEY, private TEXT); INSERT INTO shadow SELECT * FROM t; RENAME TABLE t TO old, shadow TO t")
	sent, err := source.try(state, entry("t", byLog, "secret"))
	expect.Error(t, err, `may have been renamed to "private"`)
	expect.Printed(t, len(sent.records), "0")
	source.sync(state, entry("t", byLog, "private")).expect(t, `{"id":1}`)
}

func TestLostRowsStopEveryRunUntilTheBookmarkIsRemoved(t *testing.T) {
	for ddl, reason := range map[string]string{"TRUNCATE t": "the table was truncated", "DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY)": "the table was dropped"} {
		source := newDatabase(t, "mysql")
		source.exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
		state := source.sync("", entry("t", byLog)).state()
		source.exec(ddl + "; INSERT INTO t VALUES (2)")
		for range 2 {
			sent, err := source.try(state, entry("t", byLog))
			expect.Error(t, err, `stream "t": `+reason, "remove its bookmark")
			state = sent.state()
		}
		source.sync("", entry("t", byLog)).expect(t, `{"id":2}`)
	}
}

func TestOnlyAStoredPositionIsAcknowledged(t *testing.T) {
	const notes = "SELECT count(*) FROM _tap_v1_singer_changes"
	source := newDatabase(t, "sqlite")
	source.exec("CREATE TABLE t (id INTEGER PRIMARY KEY)")
	first := source.sync("", entry("t", byLog)).state()
	source.exec("INSERT INTO t VALUES (1), (2), (3)")
	second := source.sync(first, entry("t", byLog)).state()
	source.expect(notes, "4")
	source.sync(second, entry("t", byLog)).expect(t)
	source.expect(notes, "1")
	_, err := source.try(first, entry("t", byLog))
	expect.Error(t, err, "read the change log", "removing the bookmarks")

	tap, err := pipe.OpenTap(t.Context(), source.environment(), source.config)
	expect.NoError(t, err)
	defer tap.Close()
	expect.NoError(t, tap.Release(t.Context()))
	source.expect("SELECT name FROM sqlite_schema", "t")
}

func TestADeleteHasItsRowWhereTheLogDoes(t *testing.T) {
	for _, kind := range []string{"mysql", "postgres"} {
		source, selected := newDatabase(t, kind), entry("t", byLog, "secret")
		source.exec("CREATE TABLE t (id INTEGER PRIMARY KEY, name VARCHAR(9), secret VARCHAR(9)); INSERT INTO t VALUES (1, 'a', 'hush'), (2, 'b', 'hush')")
		if kind == "postgres" {
			source.exec("ALTER TABLE t REPLICA IDENTITY FULL")
		}
		state := source.sync("", selected).state()
		source.exec("DELETE FROM t WHERE id = 1; UPDATE t SET id = 3, name = 'c'")
		sent := strings.Join(source.sync(state, selected).records, " ")
		expect.Equal(t, regexp.MustCompile(`"_sdc_deleted_at":"[^"]+"`).ReplaceAllString(sent, "gone"), `{"id":1,"name":"a",gone} {"id":2,"name":"b",gone} {"id":3,"name":"c"}`)
	}
}

func TestAStreamThatWouldMissCascadesIsRefusedUnlessTheConfigAllowsIt(t *testing.T) {
	source := newDatabase(t, "mysql")
	source.exec(`CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO u VALUES (1);
		CREATE TABLE t (id INT PRIMARY KEY, CONSTRAINT owned FOREIGN KEY (id) REFERENCES u (id) ON DELETE CASCADE); INSERT INTO t VALUES (1)`)
	_, err := source.try("", entry("t", byLog))
	expect.Error(t, err, "owned", "ignore_cascades")
	source.config.IgnoreCascades = true
	expect.Equal(t, len(source.sync("", entry("t", byLog)).records), 1)
}
