package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/mysql/internal/storage"
)

var _ connectors.TabularSink = (*conn)(nil)

func (c *conn) Tabular() bool { return true }

func (c *conn) Inspect(ctx context.Context, table string) (connectors.TableState, error) {
	rows, err := c.rows(ctx, "SELECT 1 FROM "+quoteName(table)+" LIMIT 1")
	if err = c.explainRead(table, err); errors.Is(err, connectors.ErrNoTable) {
		return connectors.TableState{Empty: true}, nil
	}
	return connectors.TableState{Exists: err == nil, Empty: len(rows) == 0}, err
}

// Clear deletes row by row where the account may not truncate, or a foreign key forbids it.
func (c *conn) Clear(ctx context.Context, table string) error {
	err := c.changeTable(ctx, table, "DROP", "TRUNCATE TABLE "+quoteName(table))
	if code := errorCode(err); code == wire.ER_TABLEACCESS_DENIED_ERROR || code == wire.ER_TRUNCATE_ILLEGAL_FK {
		err = c.changeTable(ctx, table, "DELETE", "DELETE FROM "+quoteName(table))
	}
	if errors.Is(err, connectors.ErrNoTable) {
		return nil
	}
	return err
}

func (c *conn) Drop(ctx context.Context, table string) error {
	return c.changeTable(ctx, table, "DROP", "DROP TABLE IF EXISTS "+quoteName(table))
}

// changeTable runs a statement that needs the given privileges on a table.
func (c *conn) changeTable(ctx context.Context, table, privileges, statement string) error {
	err := c.writing(ctx, func(s *session) error {
		if err := s.passFence(); err != nil {
			return err
		}
		return s.exec(statement)
	})
	return c.explainWrite(table, privileges, err)
}

func (c *conn) explainWrite(table, privileges string, err error) error {
	switch errorCode(err) {
	case wire.ER_TABLEACCESS_DENIED_ERROR, wire.ER_COLUMNACCESS_DENIED_ERROR, wire.ER_DBACCESS_DENIED_ERROR:
		return connectors.WithRemedy(err, "run %s", c.grant(privileges, quoteName(c.database)+"."+quoteName(table)))
	case wire.ER_OPTION_PREVENTS_STATEMENT, wire.ER_READ_ONLY_MODE:
		return connectors.Transient(connectors.WithRemedy(err, "point the data source at the primary server"))
	case wire.ER_TOO_BIG_ROWSIZE, wire.ER_TOO_MANY_FIELDS:
		return connectors.WithRemedy(fmt.Errorf("table %s would be too wide: %w", table, err), "choose fewer fields with include")
	case codeNeedsPrimaryKey, wire.ER_REQUIRES_PRIMARY_KEY:
		return c.errKeyRequired(table)
	case wire.ER_BAD_FIELD_ERROR:
		return connectors.WithRemedy(fmt.Errorf("table %s was altered: %w", table, err), "put the column back, or reset the flow")
	default:
		return c.explainRead(table, err)
	}
}

// keyRequirement is the setting by which a server refuses a table with no primary key.
func (c *conn) keyRequirement() string {
	return c.either("sql_require_primary_key", "innodb_force_primary_key")
}

func (c *conn) errKeyRequired(table string) error {
	return connectors.WithRemedy(fmt.Errorf("the rows for table %q have no key, and the server has %s on", table, c.keyRequirement()),
		"name a key with pk=[...], or create the table first with an AUTO_INCREMENT primary key of its own")
}

func (c *conn) OpenTarget(ctx context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	layout, err := c.loadTargetLayout(ctx, spec)
	if errors.Is(err, connectors.ErrNoTable) && !spec.Resume {
		if err = c.createTarget(ctx, sqltarget.Distinct(spec, sameColumnName)); err == nil {
			layout, err = c.loadTargetLayout(ctx, spec)
		}
	} else if err == nil && slices.ContainsFunc(layout.Columns, isWidened) {
		if err = c.dropWidened(ctx, layout.Name); err == nil {
			layout, err = c.loadTargetLayout(ctx, spec)
		}
	}
	if err != nil {
		return nil, err
	}
	t := &target{conn: c}
	t.layout.Store(layout)
	return t, nil
}

// createTarget lets every column but the key's be null, since a source can give
// null for a value that it cannot read.
func (c *conn) createTarget(ctx context.Context, spec connectors.TargetSpec) error {
	fields, name := sqltarget.NewColumns(spec), spec.Table.Name
	if err := checkNewTable(spec); err != nil {
		return err
	}
	if len(fields) == 0 {
		return connectors.WithRemedy(fmt.Errorf("table %q cannot be created, since no field is known", name), "create it first, or name its key with pk=")
	}
	return c.fitRow(ctx, name, "CREATE", func(rowLimit int64) string {
		definitions := sqltarget.List(fields, ", ", func(field connectors.Column) string {
			if slices.Contains(spec.Table.Key, field.Name) {
				return fmt.Sprintf("%s %s NOT NULL", quoteName(field.Name), c.declare(spec, field, rowLimit))
			}
			return fmt.Sprintf("%s %s NULL", quoteName(field.Name), c.declare(spec, field, rowLimit))
		})
		if len(spec.Table.Key) > 0 {
			definitions += ", PRIMARY KEY (" + sqltarget.List(spec.Table.Key, ", ", quoteName) + ")"
		}
		return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COMMENT %s",
			quoteName(name), definitions, quoteText(sqltarget.NewMark()))
	})
}

// declare gives the type for one of the spec's fields.
func (c *conn) declare(spec connectors.TargetSpec, field connectors.Column, rowLimit int64) storage.Declaration {
	declared := c.storage().Declare(field, rowLimit)
	if part := slices.Index(spec.Table.Key, field.Name); part >= 0 {
		declared = c.storage().DeclareKey(sqltarget.KeyColumns(spec))[part]
	}
	if spec.Table.Open {
		return declared.Noted(field)
	}
	return declared
}

// fitRow runs DDL under ever stricter [storage.RowLimits], until the server finds the row small enough.
func (c *conn) fitRow(ctx context.Context, table, privileges string, statement func(rowLimit int64) string) (err error) {
	for _, limit := range storage.RowLimits {
		if err = c.changeTable(ctx, table, privileges, statement(limit)); errorCode(err) != wire.ER_TOO_BIG_ROWSIZE {
			break
		}
	}
	return err
}

// sameColumnName ignores letter case, as the server does.
func sameColumnName(a, b string) bool { return strings.EqualFold(a, b) }
