package sqlite

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	"tap/connectors"
)

// A query that misses its index is still right, but takes time in proportion to the table.
func TestKeyedQueriesUseTheIndex(t *testing.T) {
	for _, schema := range []string{
		"(a INTEGER PRIMARY KEY, b, c UNIQUE)",
		"(a TEXT, b INT, c, PRIMARY KEY (a, b))",
		"(a TEXT, b TEXT COLLATE NOCASE, c, PRIMARY KEY (a COLLATE NOCASE, b COLLATE BINARY)) WITHOUT ROWID",
		"(a TEXT PRIMARY KEY, b, c); CREATE UNIQUE INDEX i ON t (lower(b)) WHERE c IS NULL",
	} {
		opened, err := connect(t.Context(), connectors.Config{Options: connectors.Options{"path": filepath.Join(t.TempDir(), "plans.db")}})
		if err != nil {
			t.Fatal(err)
		}
		c := opened.(*conn)
		err = c.write(t.Context(), func(tx *sql.Tx) error {
			if err := execAll(t.Context(), tx, "CREATE TABLE t "+schema); err != nil {
				return err
			}
			s, err := loadShape(t.Context(), tx, "t")
			if err != nil {
				return err
			}
			queries := []string{s.pageQuery(nil, place{pastNulls: true, after: make([]connectors.Value, len(s.Key))}), s.fetchQuery(s.Table, 2)}
			for _, conflict := range (triggerSet{shape: s, key: s.Key}).conflicts() {
				queries = append(queries, "SELECT 1 FROM t WHERE "+strings.NewReplacer(`NEW."b"`, "?", `NEW."c"`, "?", `NEW."a"`, "?", "NEW._rowid_", "?").Replace(conflict))
			}
			for _, query := range queries {
				steps, err := queryAll(t.Context(), tx, func(step *string) []any { return []any{new(int), new(int), new(int), step} },
					"EXPLAIN QUERY PLAN "+query, make([]any, strings.Count(query, "?"))...)
				if plan := strings.Join(steps, "; "); err != nil || !strings.Contains(plan, "SEARCH t") || strings.Contains(plan, "AUTOMATIC") || strings.Contains(plan, "ORDER BY") {
					t.Errorf("%s\n%s\n%s, %v", schema, query, plan, err)
				}
			}
			return nil
		})
		if err != nil || c.Close() != nil {
			t.Fatal(err)
		}
	}
}
