package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

// fileFolder is the data source Files.
type fileFolder struct {
	t          testing.TB
	kind, path string
}

// withFolder saves two SQLite files as Shop and Views, and a folder as Files.
func withFolder(t *testing.T, kind, options string) (s *shell, shop, views *database, files fileFolder) {
	t.Parallel()
	files = fileFolder{t, kind, t.TempDir()}
	s, shop, views = pair(t, "sqlite", "sqlite")
	s.eval(fmt.Sprintf(`DataSource(%q, "Files", {"path": %q, %s}).save()`, kind, files.path, options))
	return s, shop, views, files
}

func (f fileFolder) file(table string) string { return filepath.Join(f.path, table+"."+f.kind) }

func (f fileFolder) put(table, content string) {
	f.t.Helper()
	expect.NoError(f.t, os.WriteFile(f.file(table), []byte(content), 0o600))
}

// rows reads a file with the standard library, and fails on a torn line.
func (f fileFolder) rows(table string) (rows []row) {
	f.t.Helper()
	content, err := os.ReadFile(f.file(table))
	expect.NoError(f.t, err)
	if f.kind == "jsonl" {
		for line := range strings.Lines(string(content)) {
			var r row
			expect.NoError(f.t, json.Unmarshal([]byte(line), &r))
			rows = append(rows, plain(r).(row))
		}
		return rows
	}
	lines, err := csv.NewReader(strings.NewReader(string(content))).ReadAll()
	expect.NoError(f.t, err)
	for _, cells := range lines[1:] {
		r := row{}
		for i, name := range lines[0] {
			r[name] = plain(cells[i])
		}
		rows = append(rows, r)
	}
	return rows
}

// replay gives the rows that a change log ends with.
func (f fileFolder) replay(table, key string) (rows []row) {
	f.t.Helper()
	last := map[any]row{}
	for _, r := range f.rows(table) {
		last[r[key]] = r
	}
	for _, r := range last {
		if r["_op"] != "delete" {
			delete(r, "_op")
			rows = append(rows, r)
		}
	}
	return rows
}

func (f fileFolder) awaitGrowth(table string) {
	f.t.Helper()
	poll.Until(f.t, "rows in the file", func() bool {
		info, err := os.Stat(f.file(table))
		return err == nil && info.Size() > 100
	})
}

func TestACSVChildIsReadAgainWhenItChanges(t *testing.T) {
	s, shop, views, files := withFolder(t, "csv", `"key_properties": ["zip"]`)
	shop.exec(`CREATE TABLE shops (id INTEGER PRIMARY KEY, zip TEXT); INSERT INTO shops VALUES (1, '01234'), (2, '10115')`)
	files.put("towns", "zip,town\n01234,Aue\n10115,Berlin\n")
	s.eval(`Flow("f").read_from("Shop.shops").lookup("Files.towns", relation=[["zip", "zip"]]).write_to("Views.shops").save()
start f
wait f`)
	views.expect("shops", `[{"id": 1, "zip": "01234", "town": "Aue"}, {"id": 2, "zip": "10115", "town": "Berlin"}]`)

	files.put("towns", "Towns;\r\n\r\nTown;ZIP\r\nMitte;10115\r\nBonn;53111\r\n")
	poll.Until(t, "the saved file to reach the view", func() bool { return len(views.query("SELECT 1 FROM shops WHERE town = 'Mitte'")) == 1 })
	s.eval("wait f")
	const saved = `[{"id": 1, "zip": "01234", "town": null}, {"id": 2, "zip": "10115", "town": "Mitte"}]`
	views.expect("shops", saved)

	files.put("towns", "zip,town\n01234,\"Au\n")
	poll.Until(t, "the flow to report the half-written file", func() bool { return strings.Contains(s.status("f").Error, "line 2") })
	views.expect("shops", saved)
	files.put("towns", "zip,town\n01234,\"Aue\"\n53111,Bonn\n")
	s.eval("wait f")
	views.expect("shops", `[{"id": 1, "zip": "01234", "town": "Aue"}, {"id": 2, "zip": "10115", "town": null}]`)
}

func TestAFileAsARootOutlivesBeingRemoved(t *testing.T) {
	for kind, versions := range map[string][3]string{
		"csv":   {"id,n\n1,5\n2,6\n", "id,n\n2,7\n3,8\n", "id,n\n4,1\n5,1,1\n"},
		"jsonl": {`{"id":1,"n":5}` + "\n" + `{"id":2,"n":6}`, `{"id":2,"n":7}` + "\n" + `{"id":3,"n":8}`, "\n" + `{"id":4,"n":1}` + "\n{5}\n"},
	} {
		t.Run(kind, func(t *testing.T) {
			s, _, views, files := withFolder(t, kind, "")
			files.put("stock", versions[0])
			s.eval(`Flow("f").read_from("Files.stock").write_to("Views.stock", pk=["id"]).save()` + "\nstart f\nwait f")
			expect.NoError(t, os.Remove(files.file("stock")))
			s.eval("wait f")
			views.expect("stock", `[{"id": 1, "n": 5}, {"id": 2, "n": 6}]`)
			files.put("stock", versions[1])
			s.eval("wait f")
			views.expect("stock", `[{"id": 2, "n": 7}, {"id": 3, "n": 8}]`)
			files.put("stock", versions[2])
			s.fails("wait f", "stock."+kind+": line 3")
			views.expect("stock", `[{"id": 2, "n": 7}, {"id": 3, "n": 8}]`)
		})
	}
}

func TestAnEmptyJSONLinesFileGivesAnEmptyTable(t *testing.T) {
	s, _, views, files := withFolder(t, "jsonl", `"key_properties": ["id"], "tables": {"typed": {"types": {"id": "int"}}}`)
	for _, name := range []string{"typed", "untyped"} {
		files.put(name, "")
		s.eval(fmt.Sprintf("Flow(%[1]q).read_from(\"Files.%[1]s\").write_to(\"Views.%[1]s\").save()\nstart %[1]s\nwait %[1]s", name))
	}
	expect.Printed(t, views.query("SELECT count(id) AS n FROM typed"), "[map[n:0]]")
	s.awaitLog("untyped", "the table is created with its first row")
	s.eval("stop typed\nstart typed\nwait typed")
	for _, name := range []string{"typed", "untyped"} {
		files.put(name, `{"id":1,"n":5}`+"\n")
		s.eval("wait " + name)
		views.expect(name, `[{"id": 1, "n": 5}]`)
	}
}

const manyNotes = `CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT);
	WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000) INSERT INTO notes SELECT i, 'a "b",' || char(10) || i FROM n`

func TestAChangeLogLosesNothingToAKill(t *testing.T) {
	for kind, torn := range map[string]string{"csv": "update,7,\"half\n", "jsonl": `{"_op":"update","id":7,"bo`} {
		t.Run(kind, func(t *testing.T) {
			s, shop, _, files := withFolder(t, kind, "")
			shop.exec(manyNotes)
			s.eval(`Flow("f").read_from(Source("Shop", table="notes", max_rows_per_second=1500)).write_to("Files.notes").save()` + "\nstart f")
			files.awaitGrowth("notes")
			for round := range 2 {
				shop.exec("UPDATE notes SET body = body || '!' WHERE id % 5 = ?; DELETE FROM notes WHERE id % 50 = 7", round)
				s.kill("f")
				content, err := os.ReadFile(files.file("notes"))
				expect.NoError(t, err)
				if strings.HasSuffix(string(content), "\"\n") || strings.HasSuffix(string(content), "}\n") {
					files.put("notes", string(content)+torn)
				}
				s.eval("start f\nwait f")
				expectRows(t, files.replay("notes", "id"), shop.table("notes"))
			}
			s.eval("stop f")
			expect.NoError(t, os.Remove(files.file("notes")))
			s.fails("start f", "reset")
		})
	}
}

func TestAPlainExportHasEachRowOnceAfterAKillAndAfterASecondRun(t *testing.T) {
	for _, kind := range []string{"csv", "jsonl"} {
		t.Run(kind, func(t *testing.T) {
			s, shop, _, files := withFolder(t, kind, "")
			shop.exec(manyNotes)
			s.eval(`Flow("f").read_from(Source("Shop", table="notes", max_rows_per_second=1500)).write_to("Files.notes").full_sync().save()` + "\nstart f")
			files.awaitGrowth("notes")
			// On a busy machine the pass may be over by now, and the file must still be right.
			if pid := s.status("f").PID; pid > 0 {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			for range 2 {
				poll.Until(t, "the flow to end", func() bool { return s.status("f").Status != "running" })
				s.eval("start f\nwait f")
				expectRows(t, files.rows("notes"), shop.table("notes"))
				shop.exec("DELETE FROM notes WHERE id > 2000")
			}
		})
	}
}

func TestACSVLogFollowsDDL(t *testing.T) {
	s, shop, _, files := withFolder(t, "csv", "")
	shop.exec(`CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT); INSERT INTO t VALUES (1, '=1+1')`)
	s.eval(`Flow("f").read_from(Source("Shop", table="t").enableDDL()).write_to("Files.t").save()` + "\nstart f\nwait f")
	shop.exec(`ALTER TABLE t RENAME COLUMN a TO b; ALTER TABLE t ADD COLUMN c INTEGER; INSERT INTO t VALUES (2, 'x', -5)`)
	s.eval("wait f")
	expectRows(t, files.replay("t", "id"), []row{{"id": "1", "b": "'=1+1", "c": ""}, {"id": "2", "b": "x", "c": "-5"}})
}

func priceSheetExample(t *testing.T, w world) {
	createShop(w.shop, 20)
	w.shop.exec("DELETE FROM ecom_products WHERE product_id > 1; UPDATE ecom_products SET product_name = 'Bolt'")
	files := fileFolder{t, "csv", t.TempDir()}
	w.env = append(w.env, "SHEETS_FOLDER="+files.path)
	files.put("prices", "Price list;;\nproduct_id;price;valid_from\n1;1.234,50;01.02.2025\n")
	w.run(example("price_sheet.star"))
	w.views.expect("priced_products", `[{"product_id": 1, "product_name": "Bolt", "price": 1234.5, "valid_from": "2025-02-01 00:00:00"}]`)
	files.put("prices", "product_id;price;valid_from\n1;999;01.03.2025\n")
	w.eval("wait priced")
	expectRows(t, files.replay("price_changes", "product_id"), []row{{"product_id": "1", "product_name": "Bolt", "price": "999", "valid_from": "2025-03-01"}})
}
