package pipe_test

import (
	"bufio"
	"fmt"
	"io"
	"testing"

	"tap/internal/expect"
)

func schema(stream, key, properties string) string {
	return fmt.Sprintf(`{"type": "SCHEMA", "stream": %q, "key_properties": [%s], "schema": {"type": "object", "properties": {%s}}}`, stream, key, properties)
}

func record(stream, fields string) string {
	return fmt.Sprintf(`{"type": "RECORD", "stream": %q, "record": {%s}}`, stream, fields)
}

func state(n int) string { return fmt.Sprintf(`{"type": "STATE", "value": {"n": %d}}`, n) }

const (
	idAndName = `"id": {"type": "integer"}, "name": {"type": ["string", "null"]}`
	deleted   = `"_sdc_deleted_at": "2025-01-01T00:00:00Z"`
)

func TestAnotherTapsMessagesAreLoaded(t *testing.T) {
	for _, kind := range []string{"mysql", "sqlite"} {
		target := newDatabase(t, kind)
		printed := target.load(
			schema("t", `"id"`, idAndName), schema("log", "", idAndName), schema("bare", `"id"`, ""),
			record("t", `"id": 1, "name": "a"`), record("t", `"id": 2, "name": "b"`), record("t", `"id": 1, "name": "c"`),
			record("log", `"id": 1`), record("log", `"id": 1`), record("bare", `"id": "k", "n": 1`), state(1),
			schema("t", `"id"`, idAndName+`, "size": {"type": ["integer", "null"]}`),
			record("t", `"id": 2, `+deleted), record("t", `"id": 3, "name": "d", "size": 5, "extra": "x"`), state(2))
		if printed != `{"n":2}` {
			t.Errorf("it printed %s, and logged %s", printed, &target.log)
		}
		target.expect("SELECT * FROM t ORDER BY id", "1,c,NULL,NULL; 3,d,5,x")
		target.expect("SELECT * FROM log", "1,NULL; 1,NULL")
		target.expect("SELECT * FROM bare", "k,1")

		// A declared field that a record lacks is null, and other columns are left alone.
		target.load(schema("t", `"id"`, idAndName), record("t", `"id": 3`))
		target.expect("SELECT * FROM t WHERE id = 3", "3,NULL,5,x")
	}
}

func TestAColumnIsWidenedForALaterSchemaAndALaterRun(t *testing.T) {
	target := newDatabase(t, "sqlite")
	target.load(schema("t", `"id"`, idAndName), record("t", `"id": 1, "name": "7", "size": 3`))
	target.load(schema("t", `"id"`, `"id": {"type": "integer"}, "name": {"type": "integer"}`), record("t", `"id": 2, "name": 7, "size": 3.5`))
	target.expect("SELECT * FROM t ORDER BY id", `1,"7",3; 2,7,3.5`)

	_, err := target.tryLoad(schema("t", `"id"`, idAndName), record("t", `"id": 3, "Size": 1`))
	expect.Error(t, err, `two fields would go into column "size"`)
}

func TestAFaultNamesItsLineAndHoldsBackEveryLaterState(t *testing.T) {
	target := newDatabase(t, "mysql")
	target.exec("CREATE TABLE t (id BIGINT PRIMARY KEY, name VARCHAR(3))")
	for line, cause := range map[string]string{
		record("t", `"id": 2, "name": "too long"`): `line 5: stream "t": id=2: column "name" is varchar(3)`,
		record("t", `"name": "b"`):                 `line 5: stream "t": its key is null or missing`,
		record("log", `"id": 1, `+deleted):         `line 5: stream "log": the record is a delete`,
		record("unknown", `"id": 1`):               `line 5: stream "unknown": a RECORD came before`,
		schema("t", `"name"`, idAndName):           `line 5: stream "t": its key_properties have changed`,
		`{"type": "RECORD", "stream": "t", "rec`:   "line 5: invalid JSON",
	} {
		target.exec("DELETE FROM t")
		printed, err := target.tryLoad(schema("t", `"id"`, idAndName), schema("log", "", idAndName), record("t", `"id": 1, "name": "a"`), state(1), line, state(2))
		expect.Error(t, err, cause)
		if printed != `{"n":1}` {
			t.Errorf("%s: it printed %q", line, printed)
		}
		target.expect("SELECT * FROM t", "1,a")
	}
}

func TestAStateIsNotPrintedForARowThatARejectedOneReplaced(t *testing.T) {
	target := newDatabase(t, "mysql")
	target.exec("CREATE TABLE t (id BIGINT PRIMARY KEY, name VARCHAR(3))")
	printed, err := target.tryLoad(schema("t", `"id"`, idAndName), record("t", `"id": 1, "name": "a"`), state(1), record("t", `"id": 1, "name": "too long"`))
	expect.Error(t, err, "line 4")
	if printed != "" {
		target.expect("SELECT * FROM t", "1,a")
	}
}

func TestAStateComesBackWhileTheInputIsOpenAndAfterItsRows(t *testing.T) {
	target := newDatabase(t, "sqlite")
	messages, tap := io.Pipe()
	states, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- target.loadFrom(messages, out)
		_ = out.Close()
	}()
	printed := bufio.NewScanner(states)
	fmt.Fprintln(tap, schema("t", `"id"`, idAndName))
	for n := 1; n <= 2; n++ {
		fmt.Fprintf(tap, "%s\n%s\n", record("t", fmt.Sprintf(`"id": %d`, n)), state(n))
		printed.Scan()
		if printed.Text() != fmt.Sprintf(`{"n":%d}`, n) {
			t.Fatalf("it printed %q", printed.Text())
		}
		target.expect("SELECT count(*) FROM t", fmt.Sprint(n))
	}
	expect.NoError(t, tap.Close())
	expect.NoError(t, <-ended)
}
