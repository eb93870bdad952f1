package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

// logSource checks, starts and ends the capture of changes, and opens their log.
type logSource struct {
	db     *database
	reader *reader
}

// hiddenPrefix starts the name of everything that capture adds to a file.
const hiddenPrefix = "_tap_"

// capture is the start of the names of one consumer's tables and triggers,
// which includes the version of their format.
type capture string

func newCapture(consumer string) (capture, error) {
	if consumer == "" || strings.Trim(consumer, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return "", fmt.Errorf("consumer %q is not made of lower-case letters and digits", consumer)
	}
	return capture(hiddenPrefix + "v1_" + consumer + "_"), nil
}

// changes is the table of notes. It always holds the note of the oldest position
// that may be resumed from, so numbers are never reused, and that note's random
// stamp tells the log from one in a replaced or restored file.
func (c capture) changes() string { return string(c) + "changes" }

// schemas is the table that lists each followed table's schemas, oldest first.
func (c capture) schemas() string { return string(c) + "schemas" }

func (c capture) trigger(role, table string) string { return string(c) + role + "_" + table }

// keyColumns lists the columns of a note that hold a key.
func keyColumns(width int) string {
	return eachPart(make([]string, width), ", ", func(i int, _ string) string { return fmt.Sprint("k", i) })
}

func (c capture) exists(ctx context.Context, tx *sql.Tx) (found bool, err error) {
	err = tx.QueryRowContext(ctx, "SELECT count(*) = 2 FROM sqlite_schema WHERE type = 'table' AND name IN (?, ?)", c.changes(), c.schemas()).Scan(&found)
	return found, err
}

func (c capture) create(ctx context.Context, tx *sql.Tx) error {
	if found, err := c.exists(ctx, tx); found || err != nil {
		return err
	}
	if err := c.remove(ctx, tx); err != nil {
		return err
	}
	return execAll(ctx, tx,
		"CREATE TABLE "+c.changes()+"(seq INTEGER PRIMARY KEY, stamp DEFAULT (random()), day DEFAULT (julianday('now')), tbl, note, k0)",
		"CREATE TABLE "+c.schemas()+"(seq INTEGER PRIMARY KEY, tbl, change)",
		"INSERT INTO "+c.changes()+" DEFAULT VALUES")
}

// widen makes room in the notes for a key of this many columns.
func (c capture) widen(ctx context.Context, tx *sql.Tx, width int) error {
	var have int
	err := tx.QueryRowContext(ctx, "SELECT count(*) FROM pragma_table_info(?) WHERE name GLOB 'k*'", c.changes()).Scan(&have)
	for ; have < width && err == nil; have++ {
		err = execAll(ctx, tx, fmt.Sprintf("ALTER TABLE %s ADD COLUMN k%d", c.changes(), have))
	}
	return err
}

func (c capture) removals(ctx context.Context, tx *sql.Tx) ([]string, error) {
	return queryTexts(ctx, tx, `SELECT printf('DROP %s "%w"', type, name) FROM sqlite_schema WHERE instr(name, ?) = 1 ORDER BY type DESC`, string(c))
}

func (c capture) remove(ctx context.Context, tx *sql.Tx) error {
	statements, err := c.removals(ctx, tx)
	if err != nil {
		return err
	}
	return execAll(ctx, tx, statements...)
}

func (src *logSource) CheckLog(ctx context.Context, request connectors.LogRequest) (findings connectors.Findings) {
	findings.Refuse(src.db.checkWritable("changes are captured by triggers"))
	var names []string
	for _, followed := range request.Tables {
		table := followed.Table
		names = append(names, table.Name)
		if followed.Before {
			findings.Refuse(connectors.WithRemedy(fmt.Errorf("%s: SQLite's triggers note only keys, so there is no row from before a change", table.Name), "remove enablePreImage()"))
		}
		if followed.Changed {
			findings.Refuse(connectors.WithRemedy(fmt.Errorf("%s: SQLite's triggers note only keys, and not which fields changed", table.Name), "remove disable_filling_modified_data()"))
		}
		if table.View {
			findings.Refuse(checkCapturable(table))
		}
		findings.Refuse(src.db.read(ctx, func(tx *sql.Tx) error {
			s, err := sourceShape(ctx, tx, table.Name)
			if err == nil && table.KeyDeclared && !s.View {
				err = warnIfUnindexed(ctx, tx, table, &findings)
			}
			return err
		}))
	}
	if request.EveryVersion {
		findings.Warn("%s: SQLite's triggers note only keys, so a row is recorded as it is when tap reads it, and versions that come close together "+
			"or while the flow is stopped are merged. To record every version, have a trigger of your own copy each to a table, and follow that", strings.Join(names, ", "))
	}
	return findings
}

func checkCapturable(table connectors.Table) error {
	switch {
	case table.View:
		return connectors.WithRemedy(fmt.Errorf("%s is a view or a virtual table, whose changes no trigger sees", table.Name),
			"read the tables behind it, or copy it once with full_sync()")
	case len(table.Key) == 0:
		return connectors.WithRemedy(fmt.Errorf("%s has no key, so its changes cannot be followed", table.Name),
			"give it a primary key, name one with pk=, or copy it once with full_sync()")
	default:
		return nil
	}
}

func warnIfUnindexed(ctx context.Context, tx *sql.Tx, table connectors.Table, findings *connectors.Findings) error {
	leading, err := queryTexts(ctx, tx, `SELECT i.name FROM pragma_index_list(?1) l, pragma_index_info(l.name) i WHERE i.seqno = 0 AND i.name IS NOT NULL
		UNION SELECT name FROM pragma_table_info(?1) WHERE pk = 1`, table.Name)
	if !slices.ContainsFunc(leading, func(name string) bool { return slices.Contains(table.Key, name) }) {
		findings.Warn("%s has no index on (%s), so each batch of changes reads the whole table", table.Name, strings.Join(table.Key, ", "))
	}
	return err
}

func (src *logSource) Capture(ctx context.Context, consumer string, tables []connectors.Table) (connectors.Position, error) {
	capture, err := newCapture(consumer)
	if err != nil {
		return nil, err
	}
	var end position
	err = src.db.write(ctx, func(tx *sql.Tx) (err error) {
		if err = capture.create(ctx, tx); err == nil {
			err = capture.repair(ctx, tx, tables)
		}
		if err == nil {
			end, err = capture.end(ctx, tx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return end.encode(), nil
}

func (src *logSource) Release(ctx context.Context, consumer string) error {
	capture, err := newCapture(consumer)
	if err != nil {
		return err
	}
	return src.db.release(ctx, capture)
}

// release needs no right to write where there is nothing to remove.
func (db *database) release(ctx context.Context, capture capture) error {
	var statements []string
	err := db.read(ctx, func(tx *sql.Tx) (err error) {
		statements, err = capture.removals(ctx, tx)
		return err
	})
	if err != nil || len(statements) == 0 {
		return err
	}
	return db.write(ctx, func(tx *sql.Tx) error { return capture.remove(ctx, tx) })
}

// A dump has the triggers too, and makes them after the rows, so a table that
// was dropped and restored between two looks would seem untouched. The seal is
// an idle trigger that is made again after every change to the others. One that
// comes later than it in sqlite_schema was made by somebody else.

func (c capture) seal() string { return string(c) + "seal" }

func (c capture) reseal(ctx context.Context, tx *sql.Tx) error {
	return execAll(ctx, tx, "DROP TRIGGER IF EXISTS "+c.seal(),
		"CREATE TRIGGER "+c.seal()+" AFTER UPDATE ON "+c.schemas()+" BEGIN SELECT 0; END")
}

// sealedAt is the seal's row, or zero in a file that an earlier version captured.
func (c capture) sealedAt(ctx context.Context, tx *sql.Tx) (row int64, err error) {
	err = tx.QueryRowContext(ctx, "SELECT coalesce(max(rowid), 0) FROM sqlite_schema WHERE name = ?", c.seal()).Scan(&row)
	return row, err
}
