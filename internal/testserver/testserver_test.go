package testserver

import (
	"os"
	"testing"
)

func TestMain(m *testing.M) { os.Exit(Main(m)) }

func TestSharedMySQLLogsAsAStockServerDoes(t *testing.T) {
	var got string
	err := MySQL(t).DB.QueryRow(`SELECT CONCAT_WS(' ', @@log_bin, @@global.binlog_format, @@global.binlog_row_image,
		@@binlog_row_metadata, @@gtid_mode)`).Scan(&got)
	if want := "1 ROW FULL MINIMAL OFF"; got != want || err != nil {
		t.Errorf("settings = %q, %v; want %q", got, err, want)
	}
}
