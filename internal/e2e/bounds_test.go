package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/internal/expect"
)

func TestInputOfTooManyPartsIsRefusedWithItsLimit(t *testing.T) {
	t.Parallel()
	const rowLimit = "more than the limit of 1000000 fields and elements"
	zeros := func(n int) string { return "[" + strings.Repeat("0,", n) + "0]" }
	record := `{"id": 1, "a": ` + zeros(1_000_000) + "}"
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "[%s]", record) }))
	t.Cleanup(api.Close)
	n := newNotesTap(t, "sqlite")
	n.put("t.jsonl", record, "")
	n.put("cell.csv", "id,a", `1,"`+zeros(1_000_000)+`"`, "")
	n.put("header.csv", "id,"+strings.Repeat("x", 5000), "1,2", "")
	n.put("next", noteRecord(1, record[1:len(record)-1]))
	n.put("catalog.json", `{"streams": [], "more": `+zeros(4_000_000)+"}")
	n.eval(fmt.Sprintf(`DataSource("jsonl", "Lines", {"path": %q}).save()
DataSource("csv", "Sheets", {"path": %[1]q, "tables": {"cell": {"types": {"a": "json"}}}}).save()
DataSource("rest", "API", {"url": %q, "streams": {"t": {}}}).save()`, n.dir, api.URL))

	for table, want := range map[string]string{"Lines.t": rowLimit, "Sheets.cell": rowLimit, "API.t": rowLimit, "Sheets.header": "limit of 4096 bytes"} {
		n.fails(fmt.Sprintf(`Flow("f").read_from(%q).write_to("Views.t", pk=["id"]).save()`, table), want)
	}
	n.fails("count Notes.notes", "line 2", rowLimit)
	n.fails(fmt.Sprintf(`Flow("f").read_from(Source("Views", catalog=%q))`, filepath.Join(n.dir, "catalog.json")), "limit of 4000000 fields")

	script := filepath.Join(n.dir, "long.star")
	for _, text := range []string{"x = " + zeros(250_000), strings.Repeat("x = 1\n", 200_000), `x = f"` + strings.Repeat("{0}", 100_000) + `"`} {
		expect.NoError(t, os.WriteFile(script, []byte(text), 0o600))
		if _, stderr, _ := n.try(script); !strings.Contains(stderr, "more than 500000 names, values and symbols") {
			t.Errorf("%.20q gave %.200s", text, stderr)
		}
	}
}
