package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/mysql/internal/binlog"
	"tap/connectors/mysql/internal/column"
	"tap/connectors/mysql/internal/statement"
)

func (l *changeLog) handleStatement(ctx context.Context, event *binlog.Event) error {
	read, err := l.db.readStatement(ctx, event, l.charsets)
	if err != nil {
		return err
	}
	l.control(read.Control, read.XAID, event.Index)
	var otherWrite string
	for _, effect := range read.Effects {
		if l.db.fold(effect.Database) != l.db.fold(l.db.database) {
			if effect.Action == statement.Written && isReachedIndirectly(&l.db.scope, event) {
				otherWrite = effect.Database + "." + effect.Table
			}
			continue
		}
		if effect.Table != "" && l.tables[l.db.fold(effect.Table)] == nil {
			if err := l.checkOtherTable(ctx, effect); err != nil {
				return err
			}
			if effect.Action == statement.Written {
				otherWrite = effect.Table
			}
		}
		for name, table := range l.tables {
			if (effect.Table == "" || name == l.db.fold(effect.Table)) && !table.skipped() {
				if err := l.apply(ctx, table, effect.Action, &read); err != nil {
					return err
				}
				l.followForeignKeys(table, &read)
			}
		}
	}
	if otherWrite != "" {
		l.refreshAll("a write to " + otherWrite + " was logged as a statement, which does not tell what its triggers changed; binlog_format = 'ROW' in that session avoids this")
	}
	return nil
}

// isReachedIndirectly reports whether a statement opened a table of the database
// without naming it, as by a trigger. One that names it may only be reading there.
func isReachedIndirectly(sc *scope, event *binlog.Event) bool {
	database := sc.fold(sc.database)
	isOpened := slices.ContainsFunc(event.Databases(), func(name string) bool { return sc.fold(name) == database })
	unquoted := sc.fold(strings.ReplaceAll(string(event.Query.Query), "`", ""))
	return isOpened && sc.fold(string(event.Query.Schema)) != database && !strings.Contains(unquoted, database+".")
}

// readStatement interprets SQL that is logged in its client's character set.
func (f flavor) readStatement(ctx context.Context, event *binlog.Event, charsets *column.Charsets) (statement.Statement, error) {
	text := string(event.Query.Query)
	sqlMode, collation := event.Session()
	if strings.ContainsFunc(text, func(r rune) bool { return r >= 0x80 }) {
		decoded, fidelity, err := charsets.Decode(ctx, charsets.OfCollation(collation), text)
		if err != nil {
			return statement.Statement{}, err
		}
		if fidelity != column.Invalid {
			text = decoded
		}
	}
	return statement.Read(text, string(event.Query.Schema), statement.Dialect{SQLMode: sqlMode, MariaDB: f.mariaDB}), nil
}

func (l *changeLog) apply(ctx context.Context, table *followed, action statement.Action, read *statement.Statement) error {
	switch {
	case action == statement.Written:
		return l.statementFormatError(table.name)
	case action == statement.Dropped:
		if !table.dropped {
			l.batch.drop(table)
		}
		return nil
	case action == statement.Replaced || table.dropped:
		return l.resync(ctx, table, "another table has taken its name")
	case action == statement.Truncated:
		l.batch.alter(connectors.TableChange{Table: table.layout.Table, Refresh: true, Truncated: true})
		return nil
	case action == statement.Altered:
		return l.alter(ctx, table, read)
	default:
		return l.compare(ctx, table)
	}
}

// alter follows ALTER TABLE. It takes today's default character set for the
// table's at the time; were that wrong, the next table map would disagree.
func (l *changeLog) alter(ctx context.Context, table *followed, read *statement.Statement) error {
	collation := "utf8mb4"
	err := l.db.withSession(ctx, func(s *session) error {
		rows, err := s.tableFacts(table.name, "TABLE_COLLATION")
		if len(rows) > 0 {
			collation = rows[0][0]
		}
		return err
	})
	if err != nil {
		return err
	}
	change, ok := read.Alter(table.layout.Table, column.CharsetOf(collation))
	if !ok {
		return l.resync(ctx, table, "it was altered in a way that cannot be followed in the log")
	}
	if change.Refresh || change.Renamed != nil || !table.is(&change.Table) {
		table.layout = l.decoder.newLayout(change.Table)
		l.batch.alter(change)
	}
	return l.compare(ctx, table)
}

// checkOtherTable judges a statement on a table of the database that is not followed.
func (l *changeLog) checkOtherTable(ctx context.Context, effect statement.Effect) error {
	switch effect.Action {
	case statement.Truncated:
		return l.refreshMembers(ctx, effect.Database, effect.Table, l.tables.myISAM())
	case statement.Written:
		described, err := l.catalog.Describe(ctx, effect.Table)
		if connectors.IsTransient(err) || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		if described.View {
			return l.statementFormatError(effect.Table)
		}
	default:
	}
	return nil
}

func (l *changeLog) statementFormatError(table string) error {
	return connectors.WithRemedy(
		fmt.Errorf("a write that may have changed %s.%s was logged as a statement at %s, and CDC needs rows", l.db.database, table, l.stream.Point()),
		"set binlog_format = 'ROW' on the server and in every session that writes, then "+resetRemedy)
}
