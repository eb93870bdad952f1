package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

// scriptedTap offers the stream notes. A run keeps its state and prints the file "next".
const scriptedTap = `#!/bin/sh
case "$*" in *--discover) exec echo '{"streams": [{"stream": "notes", "key_properties": ["id"], "schema": ` + notesSchema + `}]}';; esac
cat "$2" >&2
if [ "$5" = --state ]; then cp "$6" given; fi
echo '{"type": "SCHEMA", "stream": "notes", "key_properties": ["id"], "schema": ` + notesSchema + `}'
cat next
test ! -e crash
`

const notesSchema = `{"properties": {"id": {"type": "integer"}, "amount": {"type": "number"}}}`

// notesTap is a scriptedTap saved as Notes, with a database saved as Views.
type notesTap struct {
	*shell
	dir    string
	target *database
}

func newNotesTap(t *testing.T, targetKind string) *notesTap {
	n := &notesTap{newShell(t), t.TempDir(), newDatabase(t, targetKind)}
	n.put("tap-notes", scriptedTap)
	n.eval(fmt.Sprintf(`DataSource("singer", "Notes", {"command": ["./tap-notes"], "config": {"token": "hush-hush"}, "directory": %q}).type("source").save()`, n.dir) +
		"\n" + declare(targetKind, "Views", n.target.options))
	return n
}

func (n *notesTap) put(name string, lines ...string) {
	expect.NoError(n.t, os.WriteFile(filepath.Join(n.dir, name), []byte(strings.Join(lines, "\n")), 0o700))
}

func noteRecord(version int, fields string) string {
	return fmt.Sprintf(`{"type": "RECORD", "stream": "notes", "version": %d, "record": {%s}}`, version, fields)
}

func noteActivation(version int) string {
	return fmt.Sprintf(`{"type": "ACTIVATE_VERSION", "stream": "notes", "version": %d}`, version)
}

func TestATapThatCrashesMidwayLosesNothing(t *testing.T) {
	t.Parallel()
	n := newNotesTap(t, "sqlite")
	n.put("crash")
	n.put("next", noteRecord(1, `"id": 1, "amount": 12345678901234567890.123456789`), `{"type": "STATE", "value": {"after": 1}}`,
		noteRecord(1, `"id": 2, "amount": 2`), `{"type": "STATE", "value": {"aft`)
	n.eval(`Flow("f").read_from("Notes.notes").write_to("Views.notes").save()`)
	failure := n.fails("start f\nwait f", "tap-notes failed: exit status 1", `{"token":"***"}`)
	if strings.Contains(failure+n.eval("logs f"), "hush") {
		t.Error("the token is in the error or the log")
	}
	poll.Until(t, "the flow to end", func() bool { return n.status("f").Status == "error" })
	n.target.expect("notes", `[{"id": 1, "amount": "12345678901234567890.123456789"}, {"id": 2, "amount": 2}]`)

	expect.NoError(t, os.Remove(filepath.Join(n.dir, "crash")))
	n.put("next", noteRecord(1, `"id": 2, "amount": 2`), noteRecord(1, `"id": 3, "amount": 3`), noteActivation(1))
	n.eval("start f\nwait f")
	n.target.expect("notes", `[{"id": 1, "amount": "12345678901234567890.123456789"}, {"id": 2, "amount": 2}, {"id": 3, "amount": 3}]`)
	if given, err := os.ReadFile(filepath.Join(n.dir, "given")); string(given) != `{"after":1}` {
		t.Errorf("the tap resumed from %s (%v)", given, err)
	}
}

func TestATapsDeletesAndVersionsReachTheTarget(t *testing.T) {
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			n := newNotesTap(t, kind)
			n.put("next", noteActivation(1), noteRecord(1, `"id": 1`), noteRecord(1, `"id": 2`), noteRecord(1, `"id": 3`))
			n.eval(`Flow("f").read_from("Notes.notes").write_to("Views.notes").save().start().wait_synced()`)
			n.put("next", noteActivation(1), noteRecord(1, `"id": 4`), noteRecord(1, `"id": 2, "_sdc_deleted_at": "2025-01-01T00:00:00Z"`))
			n.eval("wait f")
			n.target.expect("notes", `[{"id": 1}, {"id": 3}, {"id": 4}]`)
			n.put("next", noteRecord(2, `"id": 3, "late": "x"`), noteRecord(2, `"id": 4, "late": "y"`), noteActivation(2))
			n.eval("wait f")
			n.target.expect("notes", `[{"id": 3, "late": "x"}, {"id": 4, "late": "y"}]`)
		})
	}
}

func TestARowThatAFullTableTapNoLongerSendsIsDeleted(t *testing.T) {
	t.Parallel()
	n := newNotesTap(t, "sqlite")
	note := func(id int) string {
		return fmt.Sprintf(`{"type": "RECORD", "stream": "notes", "record": {"id": %d, "amount": %[1]d}}`, id)
	}
	n.put("next", note(1), note(2), note(3), note(4))
	n.put("target-notes", "#!/bin/sh", "cat >>received")
	n.eval(fmt.Sprintf(`DataSource("singer", "Out", {"command": ["./target-notes"], "directory": %q}).type("target").save()
Flow("f").read_from("Notes.notes").write_to("Views.notes").save().start().wait_synced()
Flow("g").read_from("Notes.notes").write_to("Out.notes").save().start().wait_synced()`, n.dir))
	n.put("next", note(1), note(3), note(4), `{"type": "STATE", "value": {"bookmarks": {"notes": {}}}}`)
	n.eval("wait f\nwait g")
	n.target.expect("notes", `[{"id": 1, "amount": 1}, {"id": 3, "amount": 3}, {"id": 4, "amount": 4}]`)
	n.put("next", note(1), note(4))
	n.eval("wait f")
	n.target.expect("notes", `[{"id": 1, "amount": 1}, {"id": 4, "amount": 4}]`)
	if received, err := os.ReadFile(filepath.Join(n.dir, "received")); !strings.Contains(string(received), `"record":{"id":2,"amount":2,"_sdc_deleted_at":"`) {
		t.Errorf("the target lacks the deleted row in %s (%v)", received, err)
	}
}

// ownProgram declares this binary as a tap or a target of a database.
func ownProgram(name, command string, d *database) string {
	config := []string{fmt.Sprintf(`"type": %q`, d.kind)}
	for option, value := range d.options {
		config = append(config, fmt.Sprintf("%q: %q", option, value))
	}
	return fmt.Sprintf(`DataSource("singer", %q, {"command": [%q, %q], "config": {%s}}).save()`, name, binary, command, strings.Join(config, ", "))
}

func TestAFlowFromATapToATargetKeepsEveryValue(t *testing.T) {
	t.Parallel()
	s, source, target := newShell(t), newDatabase(t, "mysql"), newDatabase(t, "mysql")
	source.exec(`CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, price DECIMAL(40,10), at DATETIME(6), day DATE, raw VARBINARY(4), doc JSON);
		INSERT INTO t VALUES (18446744073709551615, 123456789012345678901234567890.0000000001, '2025-01-02 03:04:05.000006', '2025-01-02', 0x00FF, '{"a": [1.5]}'),
		(1, NULL, '2025-01-01', NULL, NULL, NULL)`)
	s.eval(ownProgram("In", "singer", source) + "\n" + ownProgram("Out", "singer-target", target) + `
Flow("f").read_from(Source("In", table="t", replication_key="at")).write_to("Out.t").save().start().wait_synced()`)
	expectRows(t, target.table("t"), source.table("t"))
	source.exec(`UPDATE t SET price = 1.5, at = '2025-02-01' WHERE id = 1`)
	s.eval("wait f")
	expectRows(t, target.table("t"), source.table("t"))
}

func TestATargetThatFailsGetsItsRowsAgain(t *testing.T) {
	t.Parallel()
	n := newNotesTap(t, "sqlite")
	n.target.exec(`CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b')`)
	n.put("target-notes", "#!/bin/sh", `if [ -e crash ]; then cat >/dev/null; echo "disk full" >&2; exit 3; fi`, "cat >>received")
	n.eval(fmt.Sprintf(`DataSource("singer", "Out", {"command": ["./target-notes"], "directory": %q}).type("target").save()
Flow("f").read_from("Views.t").write_to("Out.t").save().start().wait_synced()`, n.dir))
	n.target.exec(`UPDATE t SET name = 'c' WHERE id = 2`)
	n.eval("wait f")
	n.put("crash")
	n.target.exec(`DELETE FROM t WHERE id = 2`)
	n.fails("wait f", "target-notes failed: exit status 3", "disk full")
	poll.Until(t, "the flow to end", func() bool { return n.status("f").Status == "error" })
	expect.NoError(t, os.Remove(filepath.Join(n.dir, "crash")))
	n.eval("start f\nwait f")
	received, err := os.ReadFile(filepath.Join(n.dir, "received"))
	for _, want := range []string{`"record":{"id":1,"name":"a"}`, `"record":{"id":2,"name":"b"}`, `"record":{"id":2,"name":"c","_sdc_deleted_at":"`} {
		if !strings.Contains(string(received), want) {
			t.Errorf("the target lacks %s in %s (%v)", want, received, err)
		}
	}
}
