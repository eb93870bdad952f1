package e2e

import (
	"bytes"
	"database/sql"
	"flag"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/state"
)

var writeHome = flag.String("write-home", "", "write "+newestKeptHome+" afresh with this tap; for a new release, name a new folder first")

const (
	// Each testdata/home-N has a stopped home, with its source and its target.
	// Commit 24b0197 wrote home-1, and 5b49d5b wrote home-2.
	newestKeptHome = "testdata/home-2"
	// keptPlace is where they were written, and so what their stored paths start with.
	keptPlace = "/tmp/tap-kept-home"
)

const keptRows = `
CREATE TABLE orders (id INTEGER PRIMARY KEY, code TEXT, at DATETIME);
CREATE TABLE items (id INTEGER PRIMARY KEY, order_id INT, product_id INT);
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT);
INSERT INTO orders VALUES (1, 'a', '2025-01-01 00:00:01'), (2, 'b', '2025-01-01 00:00:02'), (3, 'c', '2025-01-01 00:00:03'), (4, 'd', '2025-01-01 00:00:04');
INSERT INTO items VALUES (20, 2, 1), (30, 3, 2), (31, 3, 1);
INSERT INTO products VALUES (1, 'nail'), (2, 'bolt')`

const keptFlows = `
Flow("nested").read_from("Shop.orders").exclude("at") \
  .lookup("Shop.items", path="items", type="array", relation=[["id", "order_id"]]) \
  .lookup("Shop.products", path="items.product", relation=[["items.product_id", "id"]]) \
  .write_to("Views.nested").save().start().wait_synced()
Flow("tracked").read_from("Shop.orders").exclude("at").write_to("Views.tracked", pk=["code"]).save().start().wait_synced()
Flow("keyed").read_from(Source("Shop.orders", replication_key="at")).write_to("Views.keyed").save().start().wait_synced()
Flow("found").read_from("Shop.orders").exclude("at").write_to("Views.found").save().start().wait_synced()
Flow("shared").read_from("Shop.orders").exclude("at").write_to("Views.shared").save().start().wait_synced()
Flow("scripted").read_from("Shop.orders").js("return record.id < 3 && record.code < 'e' ? {id: record.id, early: 1} : {id: record.id}") \
  .write_to("Views.scripted").save().start().wait_synced()
stop nested; stop tracked; stop keyed; stop found; stop shared; stop scripted`

// keptTables are an application's, and are there before the flows.
const keptTables = `CREATE TABLE found (id INTEGER PRIMARY KEY, code TEXT);
CREATE TABLE shared (id INTEGER PRIMARY KEY, code TEXT); INSERT INTO shared VALUES (500, 'theirs')`

const keptPendingChanges = `
UPDATE products SET name = 'screw' WHERE id = 1;
UPDATE items SET order_id = 2 WHERE id = 30;
UPDATE orders SET code = 'e', at = '2025-01-01 00:00:05' WHERE id = 2;
DELETE FROM orders WHERE id = 4;
INSERT INTO orders VALUES (6, 'f', '2025-01-01 00:00:06')`

// keptMarks spoil a row that no change touches. Only a reload would mend it.
const keptMarks = `UPDATE nested SET code = 'mark' WHERE id = 1; UPDATE tracked SET id = -1 WHERE id = 1; UPDATE keyed SET code = 'mark' WHERE id = 1`

// filesIn reads every regular file under dir, by its relative path.
func filesIn(t testing.TB, dir string, skip ...string) map[string]string {
	t.Helper()
	files, root := map[string]string{}, os.DirFS(dir)
	expect.NoError(t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if slices.Contains(skip, path) {
			return fs.SkipDir
		}
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(root, path)
		files[path] = string(content)
		return err
	}))
	return files
}

func sqliteAt(t *testing.T, dir, name string) *database {
	d := &database{t: t, kind: "sqlite", options: connectors.Options{"path": filepath.Join(dir, name)}}
	var err error
	d.sql, err = sql.Open("sqlite", d.options["path"]+"?_pragma=busy_timeout(60000)&_pragma=page_size(1024)")
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, d.sql.Close()) })
	return d
}

func writeKeptHome(t *testing.T) {
	expect.NoError(t, os.Mkdir(keptPlace, 0o700))
	defer os.RemoveAll(keptPlace)
	if resolved, err := filepath.EvalSymlinks(keptPlace); resolved != keptPlace {
		t.Fatalf("%s leads to %s (%v); write the home where it is no link", keptPlace, resolved, err)
	}
	current := binary
	defer func() { binary = current }()
	binary = *writeHome
	s := &shell{t: t, home: filepath.Join(keptPlace, "home"), env: os.Environ()}
	source, target := sqliteAt(t, keptPlace, "shop.db"), sqliteAt(t, keptPlace, "views.db")
	source.exec(keptRows)
	target.exec(keptTables)
	s.eval(declare("sqlite", "Shop", source.options) + "\n" + declare("sqlite", "Views", target.options) + keptFlows)
	source.exec(keptPendingChanges)
	target.exec(keptMarks)
	expect.NoError(t, os.RemoveAll(newestKeptHome))
	for path, content := range filesIn(t, keptPlace) {
		if filepath.Base(path) != "flow.log" {
			path = filepath.Join(newestKeptHome, path)
			expect.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
			expect.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
}

// restoreHome copies a kept home, and rewrites its paths as if it had been
// written there. tap itself would rightly take the copies for other databases.
func restoreHome(t *testing.T, kept string) (s *shell, dir string) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	expect.NoError(t, err)
	expect.NoError(t, os.CopyFS(dir, os.DirFS(kept)))
	for path, content := range filesIn(t, dir) {
		if filepath.Ext(path) == ".json" {
			expect.NoError(t, os.WriteFile(filepath.Join(dir, path), []byte(strings.ReplaceAll(content, keptPlace, dir)), 0o600))
		}
	}
	stores, err := filepath.Glob(filepath.Join(dir, "home", "flows", "*", "state"))
	expect.NoError(t, err)
	for _, path := range stores {
		relocateStore(t, path, dir)
	}
	s = newShell(t)
	s.home = filepath.Join(dir, "home")
	return s, dir
}

func relocateStore(t *testing.T, path, dir string) {
	store, err := state.Open(path)
	expect.NoError(t, err)
	txn := store.Chain().Begin()
	for _, space := range []state.Space{state.Named("sources"), state.Named("targets")} {
		moved := map[string][]byte{}
		for name, entry := range txn.Scan(space, "", "") {
			moved[name] = bytes.ReplaceAll(entry, []byte(keptPlace), []byte(dir))
		}
		for name, entry := range moved {
			txn.Set(space, "", name, entry)
		}
	}
	expect.NoError(t, txn.Seal())
	expect.NoError(t, txn.Commit())
	expect.NoError(t, store.Close())
}

func TestAKeptHomeResumes(t *testing.T) {
	if *writeHome != "" {
		writeKeptHome(t)
	}
	t.Parallel()
	homes, err := filepath.Glob("testdata/home-*")
	if err != nil || !slices.Contains(homes, newestKeptHome) {
		t.Fatalf("found the homes %q, %v", homes, err)
	}
	for _, kept := range homes {
		s, dir := restoreHome(t, kept)
		s.eval("start nested; start tracked; start keyed; wait nested; wait tracked; wait keyed")
		target := sqliteAt(t, dir, "views.db")
		target.expect("nested", `[{"id": 1, "code": "mark", "items": []}, {"id": 6, "code": "f", "items": []},
			{"id": 2, "code": "e", "items": [{"id": 20, "order_id": 2, "product_id": 1, "product": {"id": 1, "name": "screw"}},
				{"id": 30, "order_id": 2, "product_id": 2, "product": {"id": 2, "name": "bolt"}}]},
			{"id": 3, "code": "c", "items": [{"id": 31, "order_id": 3, "product_id": 1, "product": {"id": 1, "name": "screw"}}]}]`)
		target.expect("tracked", `[{"id": -1, "code": "a"}, {"id": 2, "code": "e"}, {"id": 3, "code": "c"}, {"id": 6, "code": "f"}]`)
		// A replication key sees no delete.
		target.expect("(SELECT id, code FROM keyed)", `[{"id": 1, "code": "mark"}, {"id": 2, "code": "e"}, {"id": 3, "code": "c"}, {"id": 4, "code": "d"}, {"id": 6, "code": "f"}]`)
	}
}

func TestAKeptHomeKnowsWhichRowsAndFieldsAreItsOwn(t *testing.T) {
	t.Parallel()
	s, dir := restoreHome(t, "testdata/home-2")
	source, target := sqliteAt(t, dir, "shop.db"), sqliteAt(t, dir, "views.db")
	each := func(commands string) {
		for _, flow := range []string{"tracked", "found", "shared", "scripted"} {
			s.eval(strings.ReplaceAll(commands, "FLOW", flow))
		}
	}
	target.exec("INSERT INTO found VALUES (500, 'theirs'); INSERT INTO tracked VALUES (500, 'stray')")
	each("start FLOW; wait FLOW; stop FLOW; reset FLOW")
	target.expect("scripted", `[{"id": 1, "early": 1}, {"id": 2, "early": null}, {"id": 3, "early": null}, {"id": 6, "early": null}]`)

	source.exec("DELETE FROM orders WHERE id = 3")
	each("start FLOW; wait FLOW")
	target.expectIDs("tracked", 1, 2, 6)
	target.expectIDs("scripted", 1, 2, 6)
	target.expectIDs("found", 1, 2, 6, 500)
	target.expectIDs("shared", 1, 2, 6, 500)
}

func TestWhatANewerVersionWroteIsRefusedUntouched(t *testing.T) {
	for pattern, mayChange := range map[string][]string{
		"home.json": nil, "datasources/*.json": {"status.json", "intent.json", "flow.log", "/state/"}, "flows/*/flow.json": nil, "flows/*/status.json": nil,
		// A flow that gets as far as running records its refusal.
		"flows/*/state/VERSION": {"status.json", "intent.json", "flow.log"},
		"flows/*/ledger.json":   {"status.json", "intent.json", "flow.log", "/state/"},
	} {
		t.Run(strings.ReplaceAll(pattern, "/", " "), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			s, place := restoreHome(t, newestKeptHome)
			// The shell's clean-up needs a home that it can read.
			defer func() { s.home = dir }()
			paths, err := filepath.Glob(filepath.Join(s.home, pattern))
			expect.NoError(t, err)
			for _, path := range paths {
				newer := `{"version": 99, "tables": "of a later shape"}`
				if filepath.Ext(path) == "" {
					newer = "99\n"
				}
				expect.NoError(t, os.WriteFile(path, []byte(newer), 0o600))
			}
			snapshot := func() map[string]string {
				files := filesIn(t, place)
				maps.DeleteFunc(files, func(path, _ string) bool {
					return slices.ContainsFunc(mayChange, func(part string) bool { return strings.Contains(path, part) })
				})
				return files
			}
			before := snapshot()
			s.fails("start nested", "format", "99", "this tap reads")
			if _, _, err := s.try("run", "nested"); err == nil {
				t.Error("tap run succeeded")
			}
			if after := snapshot(); !maps.Equal(before, after) {
				maps.DeleteFunc(after, func(path, content string) bool { old, was := before[path]; return was && old == content })
				t.Errorf("files were removed, or these changed: %q", slices.Sorted(maps.Keys(after)))
			}
		})
	}
}
