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
	"sync/atomic"
	"syscall"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"tap/connectors"
)

const (
	// lockWait is how long another process's lock is waited for.
	lockWait = 10 * time.Second
	// pruneWait is short, because pruning can always be left for later.
	pruneWait = 50 * time.Millisecond
)

// database is the open file. It runs transactions, and translates their errors.
type database struct {
	path string
	file os.FileInfo

	readers, writer, pruner *sql.DB
	// bookmarked is set once a table has been read by a replication key.
	bookmarked atomic.Bool
}

func openDatabase(ctx context.Context, path string, mustExist bool) (*database, error) {
	path, err := locate(ctx, path, mustExist)
	if err != nil {
		return nil, err
	}
	db := &database{path: path}
	if db.file, err = os.Stat(path); err != nil {
		return nil, err
	}
	db.readers = openPool(path, lockWait, "mode=rw&_query_only=1")
	db.readers.SetMaxIdleConns(8)
	db.writer = openPool(path, lockWait, "mode=rw&_txlock=immediate&_sync=EXTRA")
	db.writer.SetMaxOpenConns(1)
	db.pruner = openPool(path, pruneWait, "mode=rw")
	return db, nil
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

// checkWritable asks without opening the file: closing it would drop this process's locks.
func (db *database) checkWritable(reason string) error {
	const mayWrite = 2
	for _, path := range []string{db.path, filepath.Dir(db.path)} {
		if err := syscall.Access(path, mayWrite); err != nil {
			return connectors.WithRemedy(fmt.Errorf("%s, but %s cannot be written: %w", reason, path, err), "let this user write the file and its folder")
		}
	}
	return nil
}

func (db *database) Identity(context.Context) (connectors.Identity, error) {
	return connectors.Identity{Database: db.path}, nil
}

func (db *database) FoldsCase() bool { return true }

func (db *database) Close() error {
	return errors.Join(db.readers.Close(), db.pruner.Close(), db.writer.Close())
}

// read runs work on one snapshot of the file.
func (db *database) read(ctx context.Context, work func(*sql.Tx) error) error {
	return db.transact(ctx, db.readers, work)
}

// write runs work with the file's write lock, and commits it durably.
func (db *database) write(ctx context.Context, work func(*sql.Tx) error) error {
	return db.writeWith(ctx, ignored, work)
}

// foreignKeys says what a transaction does about them, which cannot change once it has begun.
type foreignKeys bool

const enforced, ignored foreignKeys = true, false

func (db *database) writeWith(ctx context.Context, keys foreignKeys, work func(*sql.Tx) error) error {
	if err := db.checkFile(); err != nil {
		return err
	}
	writer, err := db.writer.Conn(ctx)
	if err == nil {
		defer func() { _ = writer.Close() }()
		_, err = writer.ExecContext(ctx, fmt.Sprint("PRAGMA foreign_keys = ", keys))
	}
	if err != nil {
		return cmp.Or(ctx.Err(), explain(db.path, err))
	}
	return db.transact(ctx, writer, work)
}

// beginner is a pool, or one connection.
type beginner interface {
	BeginTx(ctx context.Context, options *sql.TxOptions) (*sql.Tx, error)
}

func (db *database) transact(ctx context.Context, pool beginner, work func(*sql.Tx) error) error {
	if err := db.checkFile(); err != nil {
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
		return cmp.Or(ctx.Err(), explain(db.path, err))
	}
	return nil
}

// checkFile notices that the open file is no longer the one at the path, which
// SQLite would go on using. A new connection tells by a log's position or a lease
// whether it may go on in the new file. A bookmark gives it nothing to go by.
func (db *database) checkFile() error {
	if now, err := os.Stat(db.path); err == nil && os.SameFile(db.file, now) {
		return nil
	}
	replaced := fmt.Errorf("%s was removed or replaced", db.path)
	if db.bookmarked.Load() {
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
