package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/mysql/internal/binlog"
)

// followed is a table as of the log's position.
type followed struct {
	name string
	// These are what the [connectors.LogTable] asks for.
	before, changed, deleted, updated, edits bool
	// layout outlives a drop, for the sake of a declared key.
	layout  *layout
	dropped bool

	// The table's events are skipped until the stream has reached both of these.
	// since is the caller's, and skipTo is kept in the position.
	since, skipTo *binlog.Point
	// recheckAt is set when the server has another schema than layout. DDL before
	// that point must explain it, or else the table takes the server's schema there.
	recheckAt *binlog.Point
	// agrees means that the server's latest description was asked for by compare, and was that of layout.
	agrees bool
	// mismatches counts the table maps in a row that disagreed with the server's own schema.
	mismatches int
	// These are from the table's latest [definition].
	hashes           int
	engine           string
	hasSessionValues bool
}

func (t *followed) skipped() bool { return t.since != nil || t.skipTo != nil }

// is reports whether the table is as described. Nil describes a missing one.
func (t *followed) is(described *connectors.Table) bool {
	if described == nil || t.dropped {
		return described == nil && t.dropped
	}
	return described.Equal(t.layout.Table)
}

// followedTables is keyed by folded name.
type followedTables map[string]*followed

func (all followedTables) names() (names []string) {
	for _, table := range all {
		names = append(names, table.name)
	}
	return names
}

func (all followedTables) myISAM() (tables []*followed) {
	for _, table := range all {
		if table.engine == engineMyISAM && !table.skipped() {
			tables = append(tables, table)
		}
	}
	return tables
}

// follow takes the table as the log before this one last knew it, or nil.
func (l *changeLog) follow(ctx context.Context, request connectors.LogTable, from position, known *followed) error {
	name := request.Table.Name
	table := &followed{
		name: name, layout: l.decoder.newLayout(request.Table),
		before: request.Before, changed: request.Changed, deleted: request.Deleted, updated: request.Updated, edits: request.Edits,
	}
	if request.Since != nil {
		since, err := decodePosition(request.Since)
		if err != nil {
			return err
		}
		table.since = l.stream.ahead(since.Point)
	}
	if skipTo, ok := from.Skips[name]; ok {
		table.skipTo = l.stream.ahead(skipTo)
	}
	for _, mark := range []*binlog.Point{table.since, table.skipTo} {
		if mark != nil && mark.Server != l.stream.Point().Server {
			if err := l.stream.checkHolds(mark.GTIDs); err != nil { // or it would never be reached
				return err
			}
		}
	}
	table.dropped = len(request.Table.Columns) == 0 || table.since == nil && slices.Contains(from.Dropped, name)
	l.tables[l.db.fold(name)], l.marked[table] = table, true
	if known == nil || !known.agrees || table.dropped || !known.is(&request.Table) {
		return l.compare(ctx, table)
	}
	table.agrees, table.hashes, table.engine, table.hasSessionValues = true, known.hashes, known.engine, known.hasSessionValues
	return nil
}

// active finds a table whose events are being read, or gives nil.
func (l *changeLog) active(name string) *followed {
	if table := l.tables[l.db.fold(name)]; table != nil && !table.skipped() {
		return table
	}
	return nil
}

// checkMarks acts on the points that the stream has reached.
func (l *changeLog) checkMarks(ctx context.Context) error {
	for table := range l.marked {
		if table.since != nil {
			table.since = l.stream.ahead(*table.since)
		}
		if table.skipTo != nil {
			table.skipTo = l.stream.ahead(*table.skipTo)
		}
		if table.recheckAt != nil && l.stream.Reached(*table.recheckAt) {
			if err := l.recheck(ctx, table); err != nil {
				return err
			}
		}
		if !table.skipped() && table.recheckAt == nil {
			delete(l.marked, table)
		}
	}
	return nil
}

// compare checks a table against the server. All DDL that the server's answer
// reflects is logged before the end that is read after it.
func (l *changeLog) compare(ctx context.Context, table *followed) error {
	table.recheckAt = nil
	described, err := l.describe(ctx, table)
	if err != nil {
		return err
	}
	table.agrees = table.is(described)
	if table.agrees {
		return nil
	}
	end, err := l.serverLog.logEnd(ctx)
	table.recheckAt, l.marked[table] = &end, true
	return err
}

func (l *changeLog) recheck(ctx context.Context, table *followed) error {
	table.recheckAt = nil
	described, err := l.describe(ctx, table)
	if err != nil || table.is(described) {
		return err
	}
	return l.resync(ctx, table, "its schema is not what the log led to")
}

// describe gives a table as it is now, or nil.
func (l *changeLog) describe(ctx context.Context, table *followed) (*connectors.Table, error) {
	table.agrees = false
	described, err := l.catalog.describeLogged(ctx, table.name)
	if errors.Is(err, connectors.ErrNoTable) {
		return nil, nil
	}
	table.hashes = described.hashes
	table.engine = described.engine
	table.hasSessionValues = described.hasSessionValues
	return new(sqlsource.WithKeyOf(table.layout.Table, described.Table)), err
}

// resync takes the table's current schema, skips its events up to the end of the log,
// and asks for a refresh in their place. The schema is the one at that end if it is the same
// before the end is read and after all earlier commits have become visible.
func (l *changeLog) resync(ctx context.Context, table *followed, reason string) error {
	now := followed{layout: table.layout, dropped: table.dropped}
	var end binlog.Point
	for first := true; ; first = false {
		described, err := l.describe(ctx, table)
		if err != nil {
			return err
		}
		if !first && now.is(described) {
			break
		}
		now.dropped = described == nil
		if !now.dropped {
			now.layout = l.decoder.newLayout(*described)
		}
		if end, err = l.serverLog.logEndWithGTIDs(ctx); err != nil {
			return err
		}
		if err := l.serverLog.awaitLoggedCommits(ctx); err != nil {
			return err
		}
	}
	table.layout, table.dropped, table.recheckAt = now.layout, now.dropped, nil
	table.skipTo = l.stream.ahead(end)
	l.marked[table] = true
	if table.dropped {
		l.batch.drop(table)
	}
	l.refresh(table, reason)
	return nil
}

func (l *changeLog) refresh(table *followed, reason string) {
	if !table.dropped {
		l.db.log.Info("the table must be read again", "table", table.name, "reason", reason)
		l.batch.alter(connectors.TableChange{Table: table.layout.Table, Refresh: true})
	}
}

func (l *changeLog) refreshAll(reason string) {
	for _, table := range l.tables {
		if !table.skipped() {
			l.refresh(table, reason)
		}
	}
}

// refreshMembers reloads MyISAM tables that may have been changed through another
// table, if that is a MERGE table or cannot be seen.
func (l *changeLog) refreshMembers(ctx context.Context, database, through string, members []*followed) error {
	if len(members) == 0 {
		return nil
	}
	rows, err := l.db.rows(ctx, fmt.Sprintf("SELECT LOWER(ENGINE) FROM information_schema.TABLES WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s",
		quoteText(database), quoteText(through)))
	if err != nil || len(rows) > 0 && rows[0][0] != engineMerge {
		return err
	}
	for _, table := range members {
		l.refresh(table, "it may have been changed through the MERGE table "+through)
	}
	return nil
}
