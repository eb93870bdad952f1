package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"tap/connectors"
)

type conn struct {
	path string
	file os.FileInfo
	zone *time.Location

	readers, writer, pruner *sql.DB
	// slots bounds the reads of tables that run at once.
	slots *semaphore.Weighted
	// shapes holds a *shape by table name.
	shapes sync.Map
	// bookmarked is set once a table has been read by a replication key.
	bookmarked atomic.Bool
	// fence is nil until a lease has been swapped.
	fence atomic.Pointer[fence]
}

var (
	_ connectors.LogSource   = (*conn)(nil)
	_ connectors.Querier     = (*conn)(nil)
	_ connectors.TabularSink = (*conn)(nil)
)

func (c *conn) Identity(context.Context) (connectors.Identity, error) {
	return connectors.Identity{Database: c.path}, nil
}

func (c *conn) FoldsCase() bool { return true }

func (c *conn) Close() error {
	return errors.Join(c.readers.Close(), c.pruner.Close(), c.writer.Close())
}

// read runs work on one snapshot of the file.
func (c *conn) read(ctx context.Context, work func(*sql.Tx) error) error {
	return c.transact(ctx, c.readers, work)
}

// write runs work with the file's write lock, and commits it durably.
func (c *conn) write(ctx context.Context, work func(*sql.Tx) error) error {
	return c.transact(ctx, c.writer, work)
}

func (c *conn) transact(ctx context.Context, pool *sql.DB, work func(*sql.Tx) error) error {
	if err := c.checkFile(); err != nil {
		return err
	}
	tx, err := pool.BeginTx(ctx, nil)
	if err == nil {
		defer func() { _ = tx.Rollback() }()
		if err = work(tx); err == nil {
			err = tx.Commit()
		}
	}
	if err != nil {
		return cmp.Or(ctx.Err(), explain(c.path, err))
	}
	return nil
}

// checkFile notices that the open file is no longer the one at the path, which
// SQLite would go on using. A new connection tells by a log's position or a lease
// whether it may go on in the new file. A bookmark gives it nothing to go by.
func (c *conn) checkFile() error {
	if now, err := os.Stat(c.path); err == nil && os.SameFile(c.file, now) {
		return nil
	}
	replaced := fmt.Errorf("%s was removed or replaced", c.path)
	if c.bookmarked.Load() {
		return connectors.WithRemedy(replaced, "start the flow again if the file is now a later copy of the same database, or else reset it")
	}
	return connectors.Transient(replaced)
}

// resultCode is SQLite's primary code for err, or zero.
func resultCode(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}

func isBusy(err error) bool {
	code := resultCode(err)
	return code == sqlite3.SQLITE_BUSY || code == sqlite3.SQLITE_LOCKED || code == sqlite3.SQLITE_PROTOCOL
}

// explain adds the remedy to an error about the file as a whole.
func explain(path string, err error) error {
	if isBusy(err) {
		return connectors.Transient(fmt.Errorf("another process keeps %s locked: %w", path, err))
	}
	switch resultCode(err) {
	case sqlite3.SQLITE_NOTADB:
		return connectors.WithRemedy(fmt.Errorf("%s is not a SQLite database", path), "correct the path; an encrypted file cannot be read")
	case sqlite3.SQLITE_CORRUPT:
		return connectors.WithRemedy(fmt.Errorf("%s: %w", path, err), "run PRAGMA integrity_check on it, or restore it from a backup")
	case sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM:
		return connectors.WithRemedy(fmt.Errorf("%s: %w", path, err), "let this user read and write the file and its folder")
	case sqlite3.SQLITE_FULL:
		return connectors.Transient(fmt.Errorf("%s: %w", path, err))
	default:
		return err
	}
}

// queryAll collects a query's rows. fields gives the places that a row is read into.
func queryAll[T any](ctx context.Context, tx *sql.Tx, fields func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var all []T
	for rows.Next() {
		var item T
		if err := rows.Scan(fields(&item)...); err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, rows.Err()
}

func queryTexts(ctx context.Context, tx *sql.Tx, query string, args ...any) ([]string, error) {
	return queryAll(ctx, tx, func(text *string) []any { return []any{text} }, query, args...)
}

func execAll(ctx context.Context, tx *sql.Tx, statements ...string) error {
	for _, statement := range statements {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// schemaVersion changes with every statement of DDL.
func schemaVersion(ctx context.Context, tx *sql.Tx) (version int64, err error) {
	err = tx.QueryRowContext(ctx, "PRAGMA schema_version").Scan(&version)
	return version, err
}
