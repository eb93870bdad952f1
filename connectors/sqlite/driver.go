// Package sqlite reads and writes a SQLite file that other processes may be
// using at the same time.
//
// Changes are captured by triggers, which note the keys of changed rows in a
// hidden table. Each consumer has its own triggers and tables, so none depends
// on another's progress. The log reads the rows as they are when it gets there.
package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/semaphore"
	"modernc.org/sqlite"

	"tap/connectors"
)

const driverName = "sqlite"

const (
	// lockWait is how long another process's lock is waited for.
	lockWait = 10 * time.Second
	// pruneWait is short, because pruning can always be left for later.
	pruneWait = 50 * time.Millisecond
)

// Driver declares the sqlite data source.
func Driver() connectors.Driver {
	return connectors.Driver{
		Name:    driverName,
		Summary: "A SQLite file, as a source with change capture by triggers, and as a target",
		Example: `DataSource("sqlite", "Local", {"path": "local.db"}).save()`,
		Options: []connectors.Option{
			{Name: "path", Type: connectors.OptionPath, Required: true, Help: `The database file. A missing one is created, unless the type is "source"`},
			connectors.TimezoneOption,
		},
		Connect: connect,
	}
}

func connect(ctx context.Context, config connectors.Config) (connectors.Conn, error) {
	registerMoment()
	path, err := locate(ctx, config.Options["path"], config.MustExist)
	if err != nil {
		return nil, err
	}
	c := &conn{path: path, zone: config.Options.Zone(), slots: semaphore.NewWeighted(int64(cmp.Or(config.MaxConnections, connectors.DefaultMaxConnections)))}
	if c.file, err = os.Stat(path); err != nil {
		return nil, err
	}
	c.readers = openPool(path, lockWait, "mode=rw&_query_only=1")
	c.readers.SetMaxIdleConns(8)
	c.writer = openPool(path, lockWait, "mode=rw&_txlock=immediate&_sync=EXTRA")
	c.writer.SetMaxOpenConns(1)
	c.pruner = openPool(path, pruneWait, "mode=rw")
	if _, err := c.Tables(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// locate resolves the path of the file, which it creates unless it must exist.
func locate(ctx context.Context, path string, mustExist bool) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && mustExist:
		err = connectors.WithRemedy(fmt.Errorf("the file %s does not exist", path), "correct the path, or put the file there")
	case errors.Is(err, fs.ErrNotExist):
		err = create(ctx, path)
	case err == nil && !info.Mode().IsRegular():
		err = connectors.WithRemedy(fmt.Errorf("%s is not a file", path), "set path to the database file itself")
	}
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// create makes a file in WAL mode, where readers never block a writer. The mode
// of a file that already exists is its owner's choice.
func create(ctx context.Context, path string) error {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return connectors.WithRemedy(fmt.Errorf("the folder %s does not exist", filepath.Dir(path)), "create it, or correct the path")
	}
	pool := openPool(path, lockWait, "mode=rwc")
	_, err := pool.ExecContext(ctx, "PRAGMA journal_mode = WAL")
	if isBusy(err) {
		err = nil // another process is creating it too
	}
	return explain(path, errors.Join(err, pool.Close()))
}

func openPool(path string, wait time.Duration, settings string) *sql.DB {
	name := url.URL{Scheme: "file", Path: path, RawQuery: fmt.Sprintf("%s&_error_rc=1&_busy_timeout=%d", settings, wait.Milliseconds())}
	connector, _ := sqlite.NewConnector(name.String()) // fails only for malformed settings
	return sql.OpenDB(connector)
}
