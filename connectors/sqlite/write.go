package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	sqlite3 "modernc.org/sqlite/lib"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// Write uses one transaction, in which a statement that fails undoes only itself.
// Deletes go first, because they free unique values.
func (t *target) Write(ctx context.Context, writes []connectors.Write) (rejections []connectors.Rejection, err error) {
	if len(writes) == 0 {
		return nil, nil
	}
	err = t.leaser.writeTarget(ctx, func(tx *sql.Tx) error {
		l, err := t.current(ctx, tx)
		if err != nil {
			return err
		}
		plan := l.Plan(writes)
		kept, err := l.delete(ctx, tx, append(plan.Deletes, l.strayKeys(writes, plan.Unfit)...))
		if err != nil {
			return err
		}
		refused, err := sqltarget.Retry(plan.Groups, func(group *sqltarget.Group, rows []sqltarget.Row) ([]connectors.Rejection, error) {
			return execEach(ctx, tx, l.upsertStatement(group), rows, true)
		})
		rejections = plan.Rejected(slices.Concat(kept, refused))
		return err
	})
	if err != nil {
		return nil, err
	}
	return rejections, nil
}

// strayKeys gives the deletes whose keys do not fit the declared types. SQLite
// lets others store such rows, and Keys reports them.
func (l *layout) strayKeys(writes []connectors.Write, unfit []int) (deletes []sqltarget.Row) {
	for _, index := range unfit {
		key, stray := writes[index].Key, sqltarget.Row{Index: index}
		for i := range min(len(key), len(l.keys)) {
			if stored, err := l.keys[i].encodeLoosely(key[i]); err == nil && l.keys[i].decode(stored).Kind() == key[i].Kind() {
				stray.Values = append(stray.Values, stored)
			}
		}
		if len(l.keys) > 0 && len(stray.Values) == len(l.keys) {
			deletes = append(deletes, stray)
		}
	}
	return deletes
}

func (l *layout) delete(ctx context.Context, tx *sql.Tx, rows []sqltarget.Row) ([]connectors.Rejection, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	// The first comparison uses the index. The second spares a row whose key is spelled otherwise.
	key := l.byKey.Key
	where := eachPart(key, " AND ", func(i int, column string) string {
		return fmt.Sprintf("%s = ?%d%s AND %[1]s = ?%[2]d COLLATE BINARY", column, i+1, l.byKey.collate(key, i))
	})
	if l.DeletedAt < 0 {
		return execEach(ctx, tx, fmt.Sprintf("DELETE FROM %s WHERE %s", quote(l.Name), where), rows, false)
	}
	now, err := l.DeletionTime(l.keys[0].zone)
	if err != nil {
		return nil, err
	}
	return execEach(ctx, tx, fmt.Sprintf("UPDATE %s SET %s = %s WHERE %[2]s IS NULL AND %[4]s",
		quote(l.Name), quote(l.Columns[l.DeletedAt].Name), literal(now.Text()), where), rows, false)
}

// upsertStatement changes no row but the one whose key is exactly the same.
func (l *layout) upsertStatement(group *sqltarget.Group) string {
	verb := "INSERT"
	if l.hasConflictClause {
		verb = "INSERT OR ABORT" // not always, since it overrules the statements of triggers too
	}
	if len(group.Insert) == 0 {
		return fmt.Sprintf("%s INTO %s DEFAULT VALUES", verb, quote(l.Name))
	}
	statement := fmt.Sprintf("%s INTO %s AS t (%s) VALUES (%s)", verb, quote(l.Name), quoteAll(l.Names(group.Insert)), placeholders(len(group.Insert)))
	key, updated := l.byKey.Key, l.Names(group.Update)
	if len(key) == 0 {
		return statement
	}
	if len(updated) == 0 {
		updated = key[:1]
	}
	return fmt.Sprintf("%s ON CONFLICT (%s) DO UPDATE SET %s WHERE %s", statement, quoteAll(key),
		eachPart(updated, ", ", func(_ int, column string) string { return column + " = excluded." + column }),
		eachPart(key, " AND ", func(_ int, column string) string { return "t." + column + " = excluded." + column + " COLLATE BINARY" }))
}

// execEach runs a statement for each row, and rejects those that the table refuses.
func execEach(ctx context.Context, tx *sql.Tx, query string, rows []sqltarget.Row, mustChange bool) (rejections []connectors.Rejection, err error) {
	statement, err := tx.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer func() { _ = statement.Close() }()
	// Watching a context costs more than a row does. The transaction still ends with it.
	unwatched := context.WithoutCancel(ctx)
	for _, row := range rows {
		result, err := statement.ExecContext(unwatched, arguments(row.Values)...)
		switch code := resultCode(err); {
		case code == sqlite3.SQLITE_CONSTRAINT || code == sqlite3.SQLITE_MISMATCH || code == sqlite3.SQLITE_TOOBIG:
			rejections = append(rejections, connectors.Rejection{Index: row.Index, Cause: err})
		case err != nil:
			return nil, err
		case mustChange:
			if changed, _ := result.RowsAffected(); changed == 0 {
				cause := errors.New("the table's collation takes the key for another row's, or a trigger skipped the row")
				rejections = append(rejections, connectors.Rejection{Index: row.Index, Cause: cause})
			}
		}
	}
	return rejections, nil
}
