package mysql

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"tap/connectors"
	"tap/connectors/mysql/internal/column"
	"tap/connectors/mysql/internal/statement"
)

// noForeignKeyChecks flags rows that were written with foreign_key_checks = 0.
const noForeignKeyChecks = 0x02

func (c *catalog) Cascades(ctx context.Context, table string) (keys []connectors.ForeignKey, err error) {
	err = c.db.withSession(ctx, func(s *session) error {
		constraints, err := s.constraints(table)
		for _, key := range constraints.ForeignKeys {
			if !key.ChangesRows() {
				continue
			}
			if key.Database != "" && c.db.fold(key.Database) != c.db.fold(c.db.database) {
				return connectors.WithRemedy(
					fmt.Errorf("the foreign key %s lets changes to %s.%s cascade into %s, and cascades from another database cannot be followed", key.Name, key.Database, key.Parent, table),
					"move both tables into one database, or read %s with full_sync() or by a replication key", table)
			}
			if key.Parent, err = s.listedName(key.Parent); err != nil {
				return err
			}
			keys = append(keys, key.ForeignKey)
		}
		return err
	})
	return keys, c.db.explainRead(table, err)
}

// listedName spells a foreign key's parent as the list of tables does, which may differ where names ignore case.
func (s *session) listedName(table string) (string, error) {
	listed, err := s.tableFacts(table, "TABLE_NAME")
	if len(listed) > 0 {
		return listed[0][0], nil
	}
	return table, err
}

func (c *catalog) HasVirtualColumns(ctx context.Context, table string) (has bool, err error) {
	err = c.db.withSession(ctx, func(s *session) error {
		virtual, err := s.virtualColumns(table)
		has = len(virtual) > 0
		return err
	})
	return has, c.db.explainRead(table, err)
}

// LogsCascades is true from MySQL 9.6 on, where REPLACE can log a parent's delete and leave its children.
func (c *catalog) LogsCascades(ctx context.Context) (logs bool, err error) {
	const native = "innodb_native_foreign_keys"
	err = c.db.withSession(ctx, func(s *session) error {
		settings, err := s.globals("VARIABLES", native)
		logs = settings[native] == "OFF"
		return err
	})
	return logs, err
}

// Converter allows for InnoDB, which compares and copies keys as they are
// stored: labels by their places, and a CHAR with its padding.
func (*catalog) Converter(from, to connectors.Column) func(connectors.Value) connectors.Value {
	fromType, toType := column.Parse(from.Native), column.Parse(to.Native)
	return func(v connectors.Value) connectors.Value {
		if reading, isAmbiguous := v.Reading(); isAmbiguous { // the other column may be no key
			v = reading
		}
		switch {
		case v.IsNull() || v.IsUnreadable() || from.Native == to.Native:
			return v
		case fromType.HasLabels():
			place, _ := placeAmong(fromType).Try(v)
			return labelled(to, toType, place)
		case toType.HasLabels():
			return labelled(to, toType, v)
		case fromType.Name == "char" && toType.Name == "varchar":
			length := utf8.RuneCountInString(v.Text())
			if column.IsUTF8(from.Charset) { // CHAR(n) is then padded to n bytes
				length = len(v.Text())
			}
			return connectors.Text(v.Text() + strings.Repeat(" ", max(0, fromType.Size-length)))
		case toType.Name == "char":
			return connectors.Unpad(v)
		default:
			return v
		}
	}
}

// labelled is what a column that may be an ENUM or a SET reads as when it stores a number.
func labelled(of connectors.Column, native column.Type, number connectors.Value) connectors.Value {
	if !native.HasLabels() {
		return number
	}
	stored, _ := strconv.ParseUint(number.String(), 10, 64)
	var labels []string
	for i, label := range native.Labels {
		if native.Name == "enum" && stored == uint64(i)+1 || native.Name == "set" && stored&(1<<i) != 0 {
			labels = append(labels, label)
		}
	}
	if of.Kind == connectors.KindBytes {
		return connectors.BytesOf(strings.Join(labels, ","))
	}
	return connectors.Text(strings.Join(labels, ","))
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
