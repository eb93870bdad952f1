package js_test

import (
	"database/sql"
	"log/slog"
	"path/filepath"
	"testing"

	"tap/connectors"
	"tap/connectors/sqlite"
	"tap/internal/expect"
	"tap/runtime/node/internal/nodetest"
)

func TestExecuteQueryReadsButCannotChangeARealDatabase(t *testing.T) {
	path := filepath.Join(t.TempDir(), "shop.db")
	db, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec(`CREATE TABLE regions (code TEXT PRIMARY KEY, tax INTEGER); INSERT INTO regions VALUES ('o''hare', 7), ('eu', 20)`); err != nil {
		t.Fatal(err)
	}
	options, err := sqlite.Driver().Resolve(connectors.Options{"path": path})
	if err != nil {
		t.Fatal(err)
	}
	conn, err := sqlite.Driver().Connect(t.Context(), connectors.Config{Options: options, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	f := enhanced(t, `return `+shop+`.executeQuery(record)`, conn)
	got := only(t, f, nodetest.Row(t, `{"sql": "SELECT tax FROM regions WHERE code = ?", "params": ["o'hare"]}`))
	wantValue(t, connectors.Object(got), object("tax", connectors.Int(7)))

	_, err = apply(t, f, nodetest.Row(t, `{"sql": "DELETE FROM regions RETURNING code"}`))
	expect.Error(t, err, "executeQuery: Shop: ")
	var left int
	if err := db.QueryRow(`SELECT count(*) FROM regions`).Scan(&left); err != nil || left != 2 {
		t.Errorf("%d rows are left (%v), want 2", left, err)
	}
}
