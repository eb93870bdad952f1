package stage

import (
	"database/sql"
	"net/url"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // the database/sql driver

	"tap/repl/demo"
	"tap/runtime/graph"
)

func sqliteSource(name, dir string) graph.DataSource {
	return dataSource(name, "sqlite", map[string]string{"path": filepath.Join(dir, strings.ToLower(name)+".db")})
}

func openSQLiteShop(dir string) (shop, error) {
	source := sqliteSource(demo.Shop, dir)
	address := url.URL{Scheme: "file", Path: source.Settings["path"].Text, RawQuery: "_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)"}
	db, err := sql.Open("sqlite", address.String())
	return shop{db: db, dialect: demo.SQLite, source: source}, err
}
