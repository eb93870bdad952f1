package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/mysql/internal/storage"
)

// widenedColumn holds a column's converted values between the two statements that widen it.
const widenedColumn = "_tap_widened"

func isWidened(column sqltarget.Column) bool { return column.Generated && column.Name == widenedColumn }

func (t *target) Widenings(ctx context.Context, writes []connectors.Write) ([]connectors.Column, error) {
	if !t.layout.Load().IsOutgrown(writes) {
		return nil, nil
	}
	if err := t.reload(ctx, t.layout.Load().Spec); err != nil {
		return nil, err
	}
	l := t.layout.Load()
	return l.Widenings(writes, quoteName, func(condition string) (bool, error) { return hasRow(ctx, t.db, l.Name, condition) })
}

func hasRow(ctx context.Context, db *pool, table, condition string) (bool, error) {
	rows, err := db.rows(ctx, "SELECT 1 FROM "+quoteName(table)+" WHERE "+condition+" LIMIT 1")
	return len(rows) > 0, db.explainRead(table, err)
}

func (t *target) Widen(ctx context.Context, wider connectors.Column) error {
	l := t.layout.Load()
	position, err := l.Own(wider.Name)
	if err != nil {
		return err
	}
	declared, others := t.schema.declareWider(l, position, wider)
	old := &l.Columns[position]
	definition := defineColumn(old.Name, declared, old.Nullable)
	if declared.MixedKey || declared.Native == "json" {
		err = t.schema.replaceColumn(ctx, l, position, declared, definition, others)
	} else {
		err = t.schema.alterTable(ctx, l.Name, append(others, "MODIFY COLUMN "+definition)...)
	}
	if err != nil {
		return sqltarget.ErrNotWidened(old, declared.Native, err)
	}
	return t.reload(ctx, l.Spec)
}

func (ts *targetSchema) alterTable(ctx context.Context, table string, clauses ...string) error {
	return ts.changeTable(ctx, table, "ALTER", "ALTER TABLE "+quoteName(table)+" "+strings.Join(clauses, ", "))
}

// declareWider also gives the clauses by which a key's other parts make room in its index.
func (ts *targetSchema) declareWider(l *targetLayout, position int, wider connectors.Column) (declared storage.Declaration, others []string) {
	part := slices.Index(l.Key, position)
	if part < 0 {
		return ts.db.storage().Declare(wider, storage.RowLimits[0]).Noted(wider), nil
	}
	fields := make([]connectors.Column, len(l.Key))
	for i, at := range l.Key {
		column := &l.Columns[at]
		fields[i] = column.Column
		if column.MixedKey {
			fields[i] = connectors.Widest(column.Name, connectors.KindAny)
		} else if column.Origin.IsOwn() && strings.HasPrefix(column.Native, "var") {
			fields[i].Kind, fields[i].Native = column.Origin.Kind, ""
		}
	}
	fields[part] = wider
	key := ts.db.storage().DeclareKey(fields)
	for i, at := range l.Key {
		if column := &l.Columns[at]; i != part && key[i].Bounded > 0 && key[i].Bounded < column.Length && (column.MixedKey || column.Origin.IsOwn()) {
			shorter := key[i].Noted(connectors.Widest(column.Name, fields[i].Kind))
			others = append(others, "MODIFY COLUMN "+defineColumn(column.Name, shorter, column.Nullable))
		}
	}
	return key[part].Noted(wider), others
}

// replaceColumn converts a column's values, which no ALTER does by itself. It adds
// them as a generated column, and then puts that in the old one's place. Each
// statement is atomic, and fires no trigger. Between them the old column is
// whole, so after a crash [targetSchema.dropWidened] only has to start over.
func (ts *targetSchema) replaceColumn(ctx context.Context, l *targetLayout, position int, declared storage.Declaration, definition string, others []string) error {
	quoted, widened := l.quoted(position), quoteName(widenedColumn)
	indexes, err := ts.db.rows(ctx, "SELECT INDEX_NAME FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = "+
		quoteText(l.Name)+" AND COLUMN_NAME = "+quoteText(l.Columns[position].Name))
	if err != nil {
		return err
	}
	key, _ := l.KeyIndex(l.Spec.Table.Key)
	for _, index := range indexes {
		if index[0] != key.Name || !declared.MixedKey {
			return fmt.Errorf("the index %q would be lost", index[0])
		}
	}
	conversion, err := ts.conversion(ctx, l, position)
	if err != nil {
		return err
	}
	generated := fmt.Sprintf("%s AS (%s)", ts.db.either("JSON", "LONGTEXT CHARACTER SET utf8mb4"), conversion.JSON())
	replace := []string{"DROP COLUMN " + quoted, fmt.Sprintf("CHANGE COLUMN %s %s FIRST", widened, definition)}
	if position > 0 {
		replace[1] = fmt.Sprintf("CHANGE COLUMN %s %s AFTER %s", widened, definition, l.quoted(position-1))
	}
	if declared.MixedKey {
		generated = fmt.Sprintf("%s CHARACTER SET utf8mb4 AS (%s)", declared.Native, conversion.MixedKey())
		kind := "PRIMARY KEY"
		if key.Name != "PRIMARY" {
			kind = "UNIQUE " + quoteName(key.Name)
		}
		replace = append(replace, "DROP INDEX "+quoteName(key.Name), "ADD "+kind+" ("+sqltarget.List(l.Key, ", ", l.quoted)+")")
	}
	err = ts.alterTable(ctx, l.Name, fmt.Sprintf("ADD COLUMN %s %s STORED", widened, generated))
	if errorCode(err) == wire.ER_DUP_FIELDNAME && (l.Find(widenedColumn) < 0 || slices.ContainsFunc(l.Columns, isWidened)) {
		return connectors.Transient(err) // an earlier try has landed late, and opening the table undoes it
	} else if err != nil {
		return err
	}
	lost, err := hasRow(ctx, ts.db, l.Name, fmt.Sprintf("%s IS NOT NULL AND %s IS NULL", quoted, widened))
	if lost {
		err = errors.New("the server cannot convert every value")
	} else if err == nil {
		err = ts.alterTable(ctx, l.Name, append(others, replace...)...)
	}
	if err != nil && !connectors.IsTransient(err) {
		_ = ts.dropWidened(ctx, l.Name) // the next start tries again
	}
	return err
}

func (ts *targetSchema) conversion(ctx context.Context, l *targetLayout, position int) (storage.Conversion, error) {
	conversion := storage.Conversion{Codec: l.table.codecs[position], Quoted: l.quoted(position), From: l.Columns[position].Origin.Kind}
	if conversion.From != connectors.KindInstant {
		return conversion, nil
	}
	rows, err := ts.db.rows(ctx, fmt.Sprintf("SELECT DISTINCT YEAR(%s) FROM %s WHERE %[1]s IS NOT NULL ORDER BY 1", conversion.Quoted, quoteName(l.Name)))
	for _, row := range rows {
		year, _ := strconv.Atoi(row[0]) // the server printed it
		conversion.Years = append(conversion.Years, year)
	}
	return conversion, err
}

// dropWidened undoes half of a widening. If the other half is still running, it waits for that and finds nothing to drop.
func (ts *targetSchema) dropWidened(ctx context.Context, table string) error {
	if err := ts.alterTable(ctx, table, "DROP COLUMN "+quoteName(widenedColumn)); errorCode(err) != wire.ER_CANT_DROP_FIELD_OR_KEY {
		return err
	}
	return nil
}
