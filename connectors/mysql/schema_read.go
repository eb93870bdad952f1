package mysql

import (
	"context"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqlschema"
	"tap/connectors/mysql/internal/column"
)

// schemaReader reads what tables declare.
type schemaReader struct {
	db   *pool
	zone *time.Location
}

func (f flavor) dialect() sqlschema.Dialect {
	if f.mariaDB {
		return sqlschema.MariaDB
	}
	return sqlschema.MySQL
}

// ReadSchema goes by SHOW CREATE TABLE, since MariaDB hides constraints in information_schema from an account that may only read.
func (sr *schemaReader) ReadSchema(ctx context.Context, table string) (schema connectors.TableSchema, err error) {
	err = sr.db.withSession(ctx, func(s *session) error {
		found, err := s.define(table)
		if err != nil {
			return err
		}
		r := sqlschema.NewReader(sr.db.dialect(), sr.db.database, found.Table, sr.zone)
		if err := s.readDeclarations(r); err != nil {
			return err
		}
		for i := range r.Columns {
			describeComparison(&r.Columns[i], found.collations[r.Columns[i].Name])
			r.Columns[i].DefaultNeedsObjects = slices.Contains(sr.db.dialect().Calls(r.Columns[i].Default), "nextval")
		}
		schema = r.Finish()
		return nil
	})
	return schema, sr.db.explainRead(table, err)
}

func (s *session) readDeclarations(r *sqlschema.Reader) error {
	if kind, err := s.tableType(r.Name); err != nil || kind == "VIEW" {
		return err
	}
	created, err := s.rows("SHOW CREATE TABLE " + quoteName(r.Name))
	if err != nil {
		return err
	}
	r.ReadTable(created[0][1])
	for i, key := range r.ForeignKeys {
		if r.ForeignKeys[i].Parent, err = s.listedName(key.Parent); err != nil {
			return err
		}
	}
	triggers, err := s.rows("SELECT CONCAT('the trigger ', TRIGGER_NAME) FROM information_schema.TRIGGERS " +
		"WHERE EVENT_OBJECT_SCHEMA = DATABASE() AND EVENT_OBJECT_TABLE = " + quoteText(r.Name) + " ORDER BY 1")
	r.Others = append(r.Others, slices.Concat(triggers...)...)
	return err
}

func describeComparison(c *connectors.ColumnSchema, collation string) {
	native := column.Parse(c.Native)
	c.Collation = collation
	switch {
	case c.Kind != connectors.KindText:
	case native.Name == "enum" && !strings.Contains(c.Native, "?"): // which the server prints for some characters
		c.Labels = native.Labels
	case native.HasLabels() || !isLooseCollation(collation, column.Type{}):
	case strings.HasSuffix(collation, "_ci"):
		c.Folds = "ignores letter case (" + collation + ")"
	case strings.HasSuffix(collation, "_bin"):
		c.Folds = "ignores trailing spaces (" + collation + ")"
	default:
		c.Folds = "compares by the collation " + collation
	}
}

// OtherObjects lists those that the account may see.
func (sr *schemaReader) OtherObjects(ctx context.Context) (objects []string, err error) {
	for _, query := range []string{
		"SELECT CONCAT('the ', LOWER(TABLE_TYPE), ' ', TABLE_NAME) FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE IN ('VIEW', 'SEQUENCE')",
		"SELECT CONCAT('the routine ', ROUTINE_NAME) FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = DATABASE()",
		"SELECT CONCAT('the event ', EVENT_NAME) FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE()",
	} {
		rows, err := sr.db.rows(ctx, query+" ORDER BY 1")
		if err != nil {
			return nil, err
		}
		objects = append(objects, slices.Concat(rows...)...)
	}
	return objects, nil
}
