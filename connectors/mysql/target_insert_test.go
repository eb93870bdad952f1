package mysql_test

import (
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
)

func TestTargetWritesRowsThatWereNotNewAfterAll(t *testing.T) {
	t.Parallel()
	f := newSinkFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, v TEXT, CHECK (id <> 2900)); INSERT INTO t VALUES (1500, 'old')")
	// The rows take several transactions, of several statements each.
	writes := make([]connectors.Write, 3000)
	for id := range writes {
		row := connectortest.Row("id", id, "v", strings.Repeat("x", 1000))
		writes[id] = connectors.Write{Key: row.Values[:1], Row: row, New: true}
	}
	target := f.open(f.specOf("t", "t"))
	for range 2 {
		f.expectRejected(f.write(target, writes...), 2900)
		f.expect("SELECT CONCAT(COUNT(*), ' of ', MIN(LENGTH(v))) FROM t", "2999 of 1000")
	}
}
