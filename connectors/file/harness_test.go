package file

import (
	"context"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	c "tap/connectors"
	"tap/internal/expect"
)

func dial(driver c.Driver, path string, options c.Options, log io.Writer) (*folder, error) {
	given := c.Options{"path": path}
	maps.Copy(given, options)
	resolved, err := driver.Resolve(given)
	if err != nil {
		return nil, err
	}
	conn, err := driver.Connect(context.Background(), c.Config{Options: resolved, Log: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		return nil, err
	}
	d := conn.(*folder)
	d.quiet = time.Millisecond
	return d, nil
}

func openFolder(t testing.TB, driver c.Driver, path string, options c.Options) *folder {
	t.Helper()
	d, err := dial(driver, path, options, io.Discard)
	expect.NoError(t, err)
	return d
}

// withFile opens a new folder whose table "t" has content.
func withFile(t testing.TB, driver c.Driver, content string, options c.Options) *folder {
	t.Helper()
	d := openFolder(t, driver, t.TempDir(), options)
	put(t, d, content)
	return d
}

func pathOf(d *folder) string { return filepath.Join(d.path, "t"+d.format.extensions[0]) }

func put(t testing.TB, d *folder, content string) {
	t.Helper()
	expect.NoError(t, os.WriteFile(pathOf(d), []byte(content), 0o600))
}

func expectFile(t testing.TB, d *folder, want string) {
	t.Helper()
	got, err := os.ReadFile(pathOf(d))
	expect.NoError(t, err)
	if string(got) != want {
		t.Errorf("the file has\n%q, want\n%q", got, want)
	}
}

func scan(t testing.TB, d *folder, table c.Table) (rows []c.Record, err error) {
	_, err = d.Scan(t.Context(), c.ScanRequest{Table: table, BatchRows: 100}, func(batch []c.Record) error {
		rows = append(rows, batch...)
		return nil
	})
	return rows, err
}

// show gives the table "t" as its columns, and then a JSON array for each row.
func show(t testing.TB, d *folder) (string, error) {
	table, err := d.Describe(t.Context(), "t")
	if err != nil {
		return "", err
	}
	var parts []string
	for _, column := range table.Columns {
		parts = append(parts, column.Name+":"+column.Kind.String())
	}
	rows, err := scan(t, d, table)
	for _, row := range rows {
		parts = append(parts, c.Array(row.Values).String())
	}
	return strings.Join(parts, " "), err
}

func expectTable(t testing.TB, d *folder, want string) {
	t.Helper()
	if got, err := show(t, d); err != nil || got != want {
		t.Errorf("got  %s, %v\nwant %s", got, err, want)
	}
}
