package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/storage"
)

var _ connectors.TabularSink = (*conn)(nil)

func (c *conn) Tabular() bool { return true }

func (c *conn) Inspect(ctx context.Context, table string) (connectors.TableState, error) {
	var state connectors.TableState
	if err := checkTargetName("table", table); err != nil {
		return state, err
	}
	err := c.explainRead(table, c.queryRow(ctx, "SELECT true, NOT EXISTS (SELECT FROM "+c.qualified(table)+")", nil, &state.Exists, &state.Empty))
	if errors.Is(err, connectors.ErrNoTable) {
		return connectors.TableState{Empty: true}, nil
	}
	return state, err
}

// Clear deletes row by row where the role may not truncate, or a foreign key forbids it.
func (c *conn) Clear(ctx context.Context, table string) error {
	if err := checkTargetName("table", table); err != nil {
		return err
	}
	err := c.changeTable(ctx, "TRUNCATE "+c.qualified(table))
	if code := errorCode(err); code == codeNoPrivilege || code == codeUnsupported {
		err = c.changeTable(ctx, "DELETE FROM "+c.qualified(table))
	}
	if err = c.explainWrite(table, err); errors.Is(err, connectors.ErrNoTable) {
		return nil
	}
	return err
}

func (c *conn) Drop(ctx context.Context, table string) error {
	if err := checkTargetName("table", table); err != nil {
		return err
	}
	return c.explainDDL(table, c.changeTable(ctx, "DROP TABLE IF EXISTS "+c.qualified(table)))
}

// changeTable runs statements as one transaction, which cannot land once it is given up.
func (c *conn) changeTable(ctx context.Context, statements ...string) error {
	return c.transact(ctx, func(s *pgx.Conn) error { return execute(ctx, s, statements...) })
}

func (c *conn) OpenTarget(ctx context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	layout, err := c.loadTargetLayout(ctx, spec)
	if errors.Is(err, connectors.ErrNoTable) && !spec.Resume {
		layout, err = c.createTarget(ctx, spec)
	}
	if err != nil {
		return nil, err
	}
	return newTarget(c, layout), nil
}

// createTarget settles for a table that another flow has made meanwhile.
func (c *conn) createTarget(ctx context.Context, spec connectors.TargetSpec) (*targetLayout, error) {
	statements, err := c.createStatements(ctx, spec)
	if err != nil {
		return nil, err
	}
	err = c.changeTable(ctx, statements...)
	if code := errorCode(err); code == codeNoPrivilege {
		return nil, c.withCreateRemedy(err)
	} else if err != nil && code != codeTableExists && code != codeDuplicateKey {
		return nil, fmt.Errorf("create %s: %w", c.label(spec.Table.Name), c.explainWrite(spec.Table.Name, err))
	}
	layout, loadErr := c.loadTargetLayout(ctx, spec)
	if err != nil && errors.Is(loadErr, connectors.ErrNoTable) {
		return nil, connectors.WithRemedy(err, "an index, a sequence or a type has the table's name, so choose another")
	}
	return layout, loadErr
}

// createStatements let every column but the key's be null, since a source can
// give null for a value that it cannot read.
func (c *conn) createStatements(ctx context.Context, spec connectors.TargetSpec) ([]string, error) {
	fields, table := sqltarget.NewColumns(spec), c.qualified(spec.Table.Name)
	if err := checkNewTable(spec); err != nil {
		return nil, err
	}
	if len(fields) == 0 {
		return nil, connectors.WithRemedy(fmt.Errorf("table %q cannot be created, since no field is known", spec.Table.Name), "create it first, or name its key with pk=")
	}
	declared, err := c.declare(ctx, fields, spec)
	if err != nil {
		return nil, err
	}
	var definitions []string
	comments := []string{fmt.Sprintf("COMMENT ON TABLE %s IS %s", table, quoteText(sqltarget.NewMark()))}
	for i, field := range fields {
		definitions = append(definitions, quoteName(field.Name)+" "+declared[i].String())
		comments = append(comments, comment(table, field.Name, declared[i])...)
	}
	if len(spec.Table.Key) > 0 {
		definitions = append(definitions, "PRIMARY KEY ("+sqltarget.List(spec.Table.Key, ", ", quoteName)+")")
	}
	return append([]string{fmt.Sprintf("CREATE TABLE %s (%s)", table, strings.Join(definitions, ", "))}, comments...), nil
}

// comment gives the statement for a column's comment, if it needs one.
func comment(table, column string, declared storage.Declaration) []string {
	if declared.Comment == "" {
		return nil
	}
	return []string{fmt.Sprintf("COMMENT ON COLUMN %s.%s IS %s", table, quoteName(column), quoteText(declared.Comment))}
}

// declare gives each field its type, after asking which of a source's own types this database has.
func (c *conn) declare(ctx context.Context, fields []connectors.Column, spec connectors.TargetSpec) ([]storage.Declaration, error) {
	declared, has := make([]storage.Declaration, len(fields)), map[string]bool{"": false}
	for i, field := range fields {
		own := storage.OwnType(field)
		found, asked := has[own]
		if !asked {
			err := c.queryRow(ctx, "SELECT coalesce(has_type_privilege(to_regtype($1::text), 'USAGE'), false)", []any{own}, &found)
			if err != nil && errorCode(err) != codeNoPrivilege { // a schema that the role may not use
				return nil, err
			}
			has[own] = found
		}
		declared[i] = storage.Declare(field, slices.Contains(spec.Table.Key, field.Name), found)
		if spec.Table.Open && !declared[i].MixedKey {
			declared[i].Comment = sqltarget.Note(field, declared[i].Native)
		}
	}
	return declared, nil
}
