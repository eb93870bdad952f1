package testserver

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMariaDBLogsRows(t *testing.T) {
	var got string
	if err := PrivateMariaDB(t).DB.QueryRow("SELECT CONCAT_WS(' ', @@log_bin, @@binlog_format, @@version)").Scan(&got); err != nil {
		t.Fatal(err)
	}
	if !strings.HasPrefix(got, "ON ROW ") || !strings.Contains(got, "MariaDB") {
		t.Errorf("the server is %q", got)
	}
}

func TestMariaDBOnThePathIsNotTakenForMySQL(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "mysqld"), []byte("#!/bin/sh\necho 'mysqld  Ver 10.11.9-MariaDB for linux'\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	if found, err := findMySQL("absent", ""); !errors.Is(err, errNotInstalled) {
		t.Errorf("found %q, %v", found, err)
	}
}
