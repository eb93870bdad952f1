package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

func (s *shell) awaitLog(flow, text string) {
	s.t.Helper()
	poll.Until(s.t, fmt.Sprintf("%q in the log of %s", text, flow), func() bool { return strings.Contains(s.eval("logs "+flow+" -n 1000"), text) })
}

// Every flow here is in doubt at the same time, so that the test waits only once.
func TestRowsThatVanishGoOnlyWhenLaterPassesAgree(t *testing.T) {
	t.Parallel()
	const six = `[{"id": 1}, {"id": 2}, {"id": 3}, {"id": 4}, {"id": 5}, {"id": 6}]`
	var failing atomic.Bool
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !failing.Load():
			fmt.Fprintf(w, `{"items": %s, "errors": []}`, six)
		case r.URL.Path == "/silent":
			w.WriteHeader(http.StatusNoContent)
		case r.URL.Path == "/errors":
			fmt.Fprint(w, `{"items": null, "errors": [{"message": "busy"}]}`)
		default:
			fmt.Fprint(w, `{"items": []}`)
		}
	}))
	t.Cleanup(api.Close)
	notes := newNotesTap(t, "postgres")
	s, views := notes.shell, notes.target
	sheets, lines := fileFolder{t, "csv", t.TempDir()}, fileFolder{t, "jsonl", t.TempDir()}
	sheets.put("sheet", "id\n1\n2\n3\n4\n5\n6\n")
	var objects, records []string
	for id := 1; id <= 6; id++ {
		objects = append(objects, fmt.Sprintf(`{"id": %d}`, id))
		records = append(records, noteRecord(1, fmt.Sprintf(`"id": %d`, id)))
	}
	lines.put("line", strings.Join(objects, "\n")+"\n")
	notes.put("next", append(records, noteActivation(1))...)
	s.eval(fmt.Sprintf(`
keyed = {"records": "items", "key_properties": ["id"]}
DataSource("rest", "API", {"url": %q, "streams": {"empty": keyed, "silent": keyed, "errors": keyed, "keyless": {"records": "items"}}}).save()
DataSource("csv", "Sheets", {"path": %q, "key_properties": ["id"]}).save()
DataSource("jsonl", "Lines", {"path": %q}).save()
Flow("empty").read_from(Source("API", table="empty", poll_interval="200ms")).write_to("Views.empty").save()
Flow("errors").read_from(Source("API", table="errors", poll_interval="200ms")).write_to("Views.errors").save()
Flow("keyless").read_from(Source("API", table="keyless", poll_interval="200ms")).write_to("Views.keyless").save()
Flow("notes").read_from(Source("Notes", table="notes", poll_interval="200ms")).write_to("Views.notes").save()
Flow("silent").read_from("API.silent").write_to("Views.silent").save()
Flow("export").read_from("API.empty").write_to("Lines.export").full_sync().save()
Flow("sheet").read_from("Sheets.sheet").write_to("Views.sheet").full_sync().save()
Flow("line").read_from("Lines.line").write_to("Views.line").save()`, api.URL, sheets.path, lines.path))
	flows := []string{"empty", "keyless", "notes", "silent", "export", "sheet", "line"}
	for _, flow := range append(flows, "errors") {
		s.eval("start " + flow + "\nwait " + flow)
	}
	expectCount := func(flow string, want int) {
		t.Helper()
		rows := lines.rows("export")
		if flow != "export" {
			rows = views.table(flow)
		}
		if len(rows) != want {
			t.Errorf("the target of %s has %v, want %d rows", flow, rows, want)
		}
	}

	s.eval("stop silent\nreset silent\nstop line")
	failing.Store(true)
	sheets.put("sheet", "id\n")
	lines.put("line", "")
	notes.put("next", noteActivation(2))
	for _, flow := range flows {
		s.eval("start " + flow)
		s.awaitLog(flow, "kept until later passes agree")
		// On a busy machine the doubt may be over by now.
		if !strings.Contains(s.eval("logs "+flow+" -n 1000"), "rows are gone") {
			expectCount(flow, 6)
		}
	}
	for _, flow := range flows {
		s.eval("wait " + flow)
		expectCount(flow, 0)
		s.awaitLog(flow, "rows are gone")
	}
	s.awaitLog("errors", "busy")
	expectCount("errors", 6)
}

func TestAWriterThatPausesInsideARowChangesNothing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows who has a file open")
	}
	t.Parallel()
	s, views, files := newShell(t), newDatabase(t, "mysql"), fileFolder{t, "csv", t.TempDir()}
	s.eval(declare("mysql", "Views", views.options) + fmt.Sprintf(`
DataSource("csv", "Files", {"path": %q, "key_properties": ["id"]}).save()`, files.path))
	files.put("parts", "id,name,n\n6,Nut,1\n7,Bolt,999\n8,Nail,3\n")
	s.eval(`Flow("f").read_from("Files.parts").write_to("Views.parts").save()` + "\nstart f\nwait f")

	writer, err := os.Create(files.file("parts"))
	expect.NoError(t, err)
	fmt.Fprint(writer, "id,name,n\n6,Nut,1\n7,Bolt,12")
	s.awaitLog("f", "may not be finished")
	views.expect("parts", `[{"id": 6, "name": "Nut", "n": 1}, {"id": 7, "name": "Bolt", "n": 999}, {"id": 8, "name": "Nail", "n": 3}]`)
	fmt.Fprint(writer, "50\n8,Nail,4\n")
	expect.NoError(t, writer.Close())
	s.eval("wait f")
	views.expect("parts", `[{"id": 6, "name": "Nut", "n": 1}, {"id": 7, "name": "Bolt", "n": 1250}, {"id": 8, "name": "Nail", "n": 4}]`)
}
