package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	sqlite3 "modernc.org/sqlite/lib"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

func (t *target) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	return sqltarget.Write(&writeTx{ctx: ctx, leaser: t.leaser, targets: []*target{t}}, writes)
}

func (dst *sink) Transact(ctx context.Context, tables []connectors.TableWrites, limit int) ([]connectors.Refusal, error) {
	return sqltarget.Transact(&writeTx{ctx: ctx, leaser: dst.leaser, targets: sqltarget.Targets[*target](tables)}, tables, limit)
}

// writeTx is a [sqltarget.Database], and the [sqltarget.UncheckedTx] of its present attempt.
type writeTx struct {
	ctx     context.Context
	leaser  *leaser
	targets []*target

	tx      *sql.Tx
	layouts []*layout
	keys    foreignKeys
	// parents are the tables that have been described for their foreign keys.
	parents map[string]*shape
}

var _ sqltarget.UncheckedTx = (*writeTx)(nil)

func (t *writeTx) Run(mode sqltarget.Mode, work func(sqltarget.Tx) error) error {
	t.keys = mode != sqltarget.Untangled
	return t.leaser.writeRows(t.ctx, t.keys, func(tx *sql.Tx) error {
		t.tx, t.layouts, t.parents = tx, nil, map[string]*shape{}
		for _, target := range t.targets {
			l, err := target.current(t.ctx, tx)
			if err != nil {
				return err
			}
			t.layouts = append(t.layouts, l)
		}
		return work(t)
	})
}

var (
	errKeyTaken = errors.New("the table's collation takes the key for another row's")
	errSkipped  = errors.New("a trigger skipped the row")
)

func (t *writeTx) Judge(err error) (sqltarget.Fault, error) {
	code, text := resultCode(err), err.Error()
	switch {
	case isReferenceError(err) || isMalformedKeyError(err) && t.keys == enforced: // an unchecked attempt sees to the other keys
		return sqltarget.Reference, err
	case code == sqlite3.SQLITE_CONSTRAINT && strings.Contains(text, "UNIQUE constraint failed") || errors.Is(err, errKeyTaken):
		return sqltarget.Duplicate, err
	case code == sqlite3.SQLITE_CONSTRAINT || code == sqlite3.SQLITE_MISMATCH || code == sqlite3.SQLITE_TOOBIG || errors.Is(err, errSkipped):
		return sqltarget.Misfit, err
	default:
		return sqltarget.NoFault, err
	}
}

// isReferenceError goes by the text, since RESTRICT has the code of a trigger.
func isReferenceError(err error) bool {
	return resultCode(err) == sqlite3.SQLITE_CONSTRAINT && strings.Contains(err.Error(), "FOREIGN KEY constraint failed")
}

// isMalformedKeyError reports whether SQLite could not enforce a foreign key, for lack of its parent or of an index there.
func isMalformedKeyError(err error) bool {
	return resultCode(err) == sqlite3.SQLITE_ERROR && (strings.Contains(err.Error(), "foreign key mismatch") || strings.Contains(err.Error(), "no such table: main."))
}

func (t *writeTx) Layout(table int) *sqltarget.Layout { return t.layouts[table].Layout }

func (t *writeTx) Quote(name string) string { return quote(name) }

func (t *writeTx) Try(work func() error) error {
	return sqltarget.Try(func(statement string) error { return execAll(t.ctx, t.tx, statement) }, work)
}

func (t *writeTx) Insert(table int, group *sqltarget.Group, rows []sqltarget.Row) error {
	return t.execEach(t.layouts[table].insertStatement(group), rows, errSkipped)
}

func (t *writeTx) Upsert(table int, group *sqltarget.Group, rows []sqltarget.Row) error {
	l, ifUnchanged := t.layouts[table], errSkipped
	if slices.ContainsFunc(l.byKey.collations, func(collation string) bool { return collation != binary }) {
		ifUnchanged = errKeyTaken
	}
	return t.execEach(l.upsertStatement(group), rows, ifUnchanged)
}

func (t *writeTx) Delete(table int, keys []sqltarget.Row) error {
	l := t.layouts[table]
	return t.execEach(fmt.Sprintf("DELETE FROM %s WHERE %s", l.SQL, l.keyMatch()), keys, nil)
}

func (t *writeTx) Mark(table int, keys []sqltarget.Row, now connectors.Value) error {
	l := t.layouts[table]
	return t.execEach(fmt.Sprintf("UPDATE %s SET %s = %s WHERE %[2]s IS NULL AND %[4]s",
		l.SQL, quote(l.Columns[l.DeletedAt].Name), literal(now.Text()), l.keyMatch()), keys, nil)
}

func (t *writeTx) Update(table int, group *sqltarget.Group, rows []sqltarget.Row) error {
	if len(group.Update) == 0 {
		return nil
	}
	l := t.layouts[table]
	set := sqltarget.List(group.Update, ", ", func(column int) string {
		return fmt.Sprintf("%s = ?%d", quote(l.Columns[column].Name), slices.Index(group.Insert, column)+1)
	})
	return t.execEach(fmt.Sprintf("%s %s SET %s WHERE %s", l.verb("UPDATE"), l.SQL, set, l.keyMatch()), rows, errSkipped)
}

func (t *writeTx) Read(table int, keys []sqltarget.Row, columns []int, condition string) ([]sqltarget.Row, error) {
	l := t.layouts[table]
	return t.readEach(selectStored(l.SQL, l.Names(columns), l.keyMatch(), condition), keys)
}

// selectStored gives a 1 and then columns exactly as they are stored, of the rows that meet all conditions that are not empty.
func selectStored(table string, columns []string, conditions ...string) string {
	conditions = slices.DeleteFunc(conditions, func(condition string) bool { return condition == "" })
	return fmt.Sprintf("SELECT 1%s FROM %s AS %s WHERE (%s)",
		sqltarget.List(columns, "", func(name string) string { return ", +" + quote(name) }), table, sqltarget.StoredAlias, strings.Join(conditions, ") AND ("))
}

// readEach runs a [selectStored] for each row, and gives what that finds under the row's index.
func (t *writeTx) readEach(query string, rows []sqltarget.Row) (found []sqltarget.Row, err error) {
	err = t.eachRow(query, rows, func(ctx context.Context, statement *sql.Stmt, row sqltarget.Row) error {
		result := newResult(statement.QueryContext(ctx, arguments(row.Values)...))
		for result.next() {
			found = append(found, sqltarget.Row{Index: row.Index, Values: storedValues(result.cells[1:])})
		}
		return result.close()
	})
	return found, err
}

// execEach runs a statement for each row. One that changes nothing fails with ifUnchanged, unless that is nil.
func (t *writeTx) execEach(query string, rows []sqltarget.Row, ifUnchanged error) error {
	return t.eachRow(query, rows, func(ctx context.Context, statement *sql.Stmt, row sqltarget.Row) error {
		result, err := statement.ExecContext(ctx, arguments(row.Values)...)
		if err != nil {
			return err
		}
		if changed, _ := result.RowsAffected(); changed == 0 {
			return ifUnchanged
		}
		return nil
	})
}

func (t *writeTx) eachRow(query string, rows []sqltarget.Row, run func(context.Context, *sql.Stmt, sqltarget.Row) error) error {
	statement, err := t.tx.PrepareContext(t.ctx, query)
	if err != nil {
		return err
	}
	defer func() { _ = statement.Close() }()
	// Watching a context costs more than a row does. The transaction still ends with it.
	unwatched := context.WithoutCancel(t.ctx)
	for _, row := range rows {
		if err := run(unwatched, statement, row); err != nil {
			return err
		}
	}
	return nil
}

// strayKey is [sqltarget.Layout.StrayKey]. SQLite lets others store keys that do not fit the declared types, and Keys reports them.
func (l *layout) strayKey(key connectors.Key) (stray []connectors.Value, ok bool) {
	for i := range min(len(key), len(l.keys)) {
		if key[i].IsNull() && l.Spec.AllowsNull(l.Spec.Table.Key[i]) {
			stray = append(stray, connectors.Null())
		} else if stored, err := l.keys[i].encodeLoosely(key[i]); err == nil && l.keys[i].decode(stored).Kind() == key[i].Kind() {
			stray = append(stray, stored)
		}
	}
	return stray, len(l.keys) > 0 && len(stray) == len(l.keys)
}

// keyMatch compares each part twice: by the index, and to spare a row whose key is spelled otherwise.
func (l *layout) keyMatch() string {
	key := l.byKey.Key
	return eachPart(key, " AND ", func(i int, column string) string {
		equals := "="
		if l.Spec.AllowsNull(l.Spec.Table.Key[i]) {
			equals = "IS"
		}
		return fmt.Sprintf("%s %s ?%d%s AND %[1]s %[2]s ?%[3]d COLLATE BINARY", column, equals, i+1, l.byKey.collate(key, i))
	})
}

// verb overrules a conflict clause. It does not always, since that overrules the statements of triggers too.
func (l *layout) verb(plain string) string {
	if l.hasConflictClause {
		return plain + " OR ABORT"
	}
	return plain
}

func (l *layout) insertStatement(group *sqltarget.Group) string {
	if len(group.Insert) == 0 {
		return fmt.Sprintf("%s INTO %s DEFAULT VALUES", l.verb("INSERT"), l.SQL)
	}
	return fmt.Sprintf("%s INTO %s AS t (%s) VALUES (%s)", l.verb("INSERT"), l.SQL, quoteAll(l.Names(group.Insert)), placeholders(len(group.Insert)))
}

// upsertStatement changes no row but the one whose key is exactly the same.
func (l *layout) upsertStatement(group *sqltarget.Group) string {
	key, updated := l.byKey.Key, l.Names(group.Update)
	if len(key) == 0 {
		return l.insertStatement(group)
	}
	if len(updated) == 0 {
		updated = key[:1]
	}
	return fmt.Sprintf("%s ON CONFLICT (%s) DO UPDATE SET %s WHERE %s", l.insertStatement(group), quoteAll(key),
		eachPart(updated, ", ", func(_ int, column string) string { return column + " = excluded." + column }),
		eachPart(key, " AND ", func(_ int, column string) string { return "t." + column + " = excluded." + column + " COLLATE BINARY" }))
}
