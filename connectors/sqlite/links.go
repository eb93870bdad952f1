package sqlite

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// foreignKeysQuery gives each column of the file's foreign keys. It leaves out a key whose parent is missing.
const foreignKeysQuery = `SELECT child.name, parent.name, k.seq, k."from", k.on_delete, k.on_update,
		coalesce((SELECT name FROM pragma_table_xinfo(parent.name) WHERE name = k."to" COLLATE NOCASE OR k."to" IS NULL AND pk = k.seq + 1), '')
	FROM sqlite_schema child CROSS JOIN pragma_foreign_key_list(child.name) k
	CROSS JOIN sqlite_schema parent ON parent.type = 'table' AND parent.name = k."table" COLLATE NOCASE
	WHERE child.type = 'table' AND child.sql LIKE '%REFERENCES%' ORDER BY child.name, k.id, k.seq`

// loadForeignKeys lists those of the whole file.
func loadForeignKeys(ctx context.Context, tx *sql.Tx) (keys []sqltarget.ForeignKey, err error) {
	type part struct {
		child, parent, column, parentColumn, onDelete, onUpdate string
		place                                                   int
	}
	parts, err := queryAll(ctx, tx, func(p *part) []any {
		return []any{&p.child, &p.parent, &p.place, &p.column, &p.onDelete, &p.onUpdate, &p.parentColumn}
	}, foreignKeysQuery)
	for _, p := range parts {
		if p.place == 0 {
			keys = append(keys, sqltarget.ForeignKey{
				Child: tableName(p.child), Parent: tableName(p.parent), OnDelete: actionOf(p.onDelete), OnUpdate: actionOf(p.onUpdate),
			})
		}
		key := &keys[len(keys)-1]
		key.Columns = append(key.Columns, p.column)
		key.ParentColumns = append(key.ParentColumns, p.parentColumn)
		key.Name = p.child + "(" + strings.Join(key.Columns, ", ") + ")"
	}
	return slices.DeleteFunc(keys, func(key sqltarget.ForeignKey) bool { return slices.Contains(key.ParentColumns, "") }), err
}

func tableName(name string) sqltarget.TableName {
	return sqltarget.TableName{Name: name, SQL: quote(name)}
}

func actionOf(rule string) connectors.ReferentialAction {
	if rule == "NO ACTION" || rule == "RESTRICT" {
		return ""
	}
	return connectors.ReferentialAction(rule)
}

// links calls every table serial, since the file has one writer at a time.
func (s *shape) links(keys []sqltarget.ForeignKey) sqltarget.Links {
	links := sqltarget.Links{SQL: quote(s.Name), Serial: true}
	for _, key := range keys {
		links.Add(key)
	}
	for _, index := range s.unique {
		columns := index.columns()
		if columns == nil {
			columns = s.columnsIn(index.definition)
		}
		links.Exclusive = append(links.Exclusive, columns)
	}
	return links
}

// columnsIn lists the columns that some SQL seems to name.
func (s *shape) columnsIn(definition string) []string {
	tokens := tokenize(definition)
	return slices.DeleteFunc(connectors.ColumnNames(s.Columns), func(name string) bool {
		return !slices.ContainsFunc(tokens, func(t token) bool { return t.text == quote(name) || sameName(strings.Trim(t.text, "\"`[]"), name) })
	})
}
