package e2e

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tap/internal/expect"
)

// expectSpelled compares the text of a query's one column, in which SQL's null is NULL.
func (d *database) expectSpelled(query string, want ...string) {
	d.t.Helper()
	rows, err := d.sql.Query(query)
	expect.NoError(d.t, err)
	defer rows.Close()
	var got []string
	for rows.Next() {
		var text sql.NullString
		expect.NoError(d.t, rows.Scan(&text))
		if !text.Valid {
			text.String = "NULL"
		}
		got = append(got, text.String)
	}
	expect.NoError(d.t, rows.Err())
	if !slices.Equal(got, want) {
		d.t.Errorf("%s\n got %q\nwant %q", query, got, want)
	}
}

func TestAJSONColumnKeepsItsScalarsApartFromNULL(t *testing.T) {
	scalars := []string{`NULL`, `null`, `"null"`, `7`, `"7"`, `0.30000000000000004`, `true`, `""`, `[null]`}
	insert := func(firstID int) string {
		rows := make([]string, len(scalars))
		for i, scalar := range scalars {
			rows[i] = fmt.Sprintf("(%d, '%s')", firstID+i, scalar)
		}
		return "INSERT INTO t VALUES " + strings.Replace(strings.Join(rows, ", "), "'NULL'", "NULL", 1)
	}
	for _, c := range [][2]string{{"postgres", "postgres"}, {"mysql", "mysql"}, {"mariadb", "sqlite"}, {"sqlite", "mariadb"}} {
		t.Run(c[0]+" to "+c[1], func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, c[0], c[1])
			native := map[string]string{"postgres": "jsonb", "mysql": "JSON", "mariadb": "JSON", "sqlite": "JSON TEXT"}[c[0]]
			source.exec("CREATE TABLE t (id INT PRIMARY KEY, j " + native + ");" + insert(10))
			s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t").save().start().wait_synced()`)
			source.exec(insert(20))
			s.eval("wait f")
			target.expectSpelled("SELECT j FROM t ORDER BY id", slices.Concat(scalars, scalars)...)

			const swap = "UPDATE t SET j = 'null' WHERE id = 10; UPDATE t SET j = NULL WHERE id = 11"
			target.exec(swap)
			s.verify("f", "different id=10 j", "different id=11 j")
			target.exec("UPDATE t SET j = '0' WHERE id < 12")
			source.exec(swap)
			s.eval("wait f")
			target.expectSpelled("SELECT j FROM t WHERE id < 12 ORDER BY id", "null", "NULL")
		})
	}
}

func TestJSONNullPassesThroughNodesAndIsNullToThem(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "postgres", "postgres")
	source.exec(`CREATE TABLE t (id int PRIMARY KEY, j jsonb, list jsonb[]); CREATE TABLE c (id int PRIMARY KEY, cj json);
		INSERT INTO t VALUES (1, 'null', '{"null",NULL,"[null]"}'), (2, NULL, NULL), (3, '3', NULL); INSERT INTO c VALUES (1, 'null'), (2, NULL)`)
	target.exec("CREATE TABLE strict (id int PRIMARY KEY, j jsonb NOT NULL, list jsonb[]); CREATE TABLE words (id int PRIMARY KEY, j text, list jsonb)")
	s.eval(`def copy(r):
    return dict(r, py_saw=r["j"] == None)

Flow("nodes").read_from("Shop.t").filter("j IS NULL").js("return {...record, list: record.list && [...record.list], js_saw: record.j === null}").py(copy) \
    .lookup("Shop.c", relation=[["id", "id"]]).lookup("Shop.c", path="child", relation=[["id", "id"]]).write_to("Views.t").save().start().wait_synced()
Flow("strict").read_from("Shop.t").filter("id = 1").write_to("Views.strict").full_sync().save().start().wait_synced()
Flow("words").read_from("Shop.t").filter("id = 1").write_to("Views.words").full_sync().save().start().wait_synced()`)
	const all = "SELECT concat_ws(' ', id, j, list, cj, child -> 'cj', js_saw, py_saw) FROM t ORDER BY id"
	target.expectSpelled(all, `1 null {"null",NULL,[null]} null null t t`, "2 null t t")
	target.expectSpelled("SELECT concat_ws(' ', j, list) FROM strict", `null {"null",NULL,[null]}`)
	target.expectSpelled("SELECT concat_ws(' ', j, list) FROM words", `[null, null, [null]]`)

	// The parents now come from the state store.
	source.exec("UPDATE c SET cj = CASE id WHEN 2 THEN 'null'::json END")
	s.eval("wait nodes")
	target.expectSpelled(all, `1 null {"null",NULL,[null]} null t t`, "2 null null t t")
	target.exec(`UPDATE t SET list = '{NULL,"null","[null]"}' WHERE id = 1`)
	if text, _, _ := s.try("-e", "verify nodes"); !strings.Contains(text, "list[0]: expected null (json), stored null\n    list[1]: expected null, stored null (json)") {
		t.Errorf("verify printed %q", text)
	}
}

func TestJSONNullIsLoadedByBothFormsOfCopyAndIsNullInMongoDB(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "postgres", "postgres")
	documents := newDatabase(t, "mongodb")
	source.exec(`CREATE TABLE t_binary (id int PRIMARY KEY, b jsonb NOT NULL, j json); INSERT INTO t_binary SELECT generate_series(1, 100), 'null', 'null';
		CREATE TABLE t_text (id int PRIMARY KEY, b jsonb, list json[]); INSERT INTO t_text SELECT generate_series(1, 100), 'null', '{"null",NULL}'`)
	s.eval(declare("mongodb", "Docs", documents.options) + `
Flow("f").read_from(Source("Shop", table_re="t_.*")).write_to("Views").full_sync().save().start().wait_synced()
Flow("docs").read_from("Shop.t_text").filter("id = 1").write_to("Docs.t").full_sync().save().start().wait_synced()`)
	target.expectSpelled("SELECT DISTINCT concat_ws(' ', b, j) FROM t_binary", "null null")
	target.expectSpelled("SELECT DISTINCT concat_ws(' ', b, list) FROM t_text", `null {"null",NULL}`)
	documents.expectDocuments("t", `{"_id":1,"id":1,"b":null,"list":[null,null]}`)
	s.verify("docs")
}

func TestVerifyTellsJSONNullFromNULLInATableWithNoKey(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "sqlite", "sqlite")
	source.exec("CREATE TABLE rows (j JSON); CREATE VIEW t AS SELECT j FROM rows; INSERT INTO rows VALUES ('null')")
	s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t").full_sync().save().start().wait_synced()` + "\nverify f")
	target.exec("UPDATE t SET j = NULL")
	s.fails("verify f", "2 rows differ")
}
