package mysql

import (
	"context"
	"fmt"

	"tap/connectors"
	"tap/connectors/mysql/internal/statement"
)

// noForeignKeyChecks flags rows that were written with foreign_key_checks = 0.
const noForeignKeyChecks = 0x02

var _ connectors.Cascader = (*conn)(nil)

func (c *conn) Cascades(ctx context.Context, table string) (keys []connectors.ForeignKey, err error) {
	err = c.with(ctx, func(s *session) error {
		constraints, err := s.constraints(table)
		for _, key := range constraints.ForeignKeys {
			if !key.ChangesRows() {
				continue
			}
			if key.Database != "" && c.fold(key.Database) != c.fold(c.database) {
				return connectors.WithRemedy(
					fmt.Errorf("the foreign key %s lets changes to %s.%s cascade into %s, and cascades from another database cannot be followed", key.Name, key.Database, key.Parent, table),
					"move both tables into one database, or read %s with full_sync() or by a replication key", table)
			}
			// Where names ignore case, a key may spell its parent otherwise than the list of tables does.
			listed, err := s.tableFacts(key.Parent, "TABLE_NAME")
			if err != nil {
				return err
			}
			if len(listed) > 0 {
				key.Parent = listed[0][0]
			}
			keys = append(keys, key.ForeignKey)
		}
		return err
	})
	return keys, c.explainRead(table, err)
}

func (r *rowChange) edit() connectors.Edit {
	edit := connectors.Edit{Table: r.Table, Old: r.oldKey, New: r.Key, Row: r.Row, Unchecked: r.unchecked}
	switch r.Op {
	case connectors.OpUpdate:
		edit.Old = r.Key
	case connectors.OpDelete:
		edit.Old, edit.New = r.Key, nil
	default:
	}
	return edit
}

// followForeignKeys reports a new cascade as a refresh, since the key may be gone again before anyone can describe it.
func (l *changeLog) followForeignKeys(table *followed, read *statement.Statement) {
	switch {
	case read.AddsCascade:
		l.refresh(table, "a foreign key that changes its rows was added")
	case read.DropsConstraint && table.edits && !table.dropped:
		l.batch.alter(connectors.TableChange{Table: table.layout.Table})
	}
}
