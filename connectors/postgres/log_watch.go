package postgres

import (
	"context"
	"time"

	"tap/connectors"
	"tap/connectors/postgres/internal/wal"
)

const (
	// inspectionInterval is the least time between two unasked looks at the
	// catalog, and inspectionShare keeps many tables from making them a burden.
	inspectionInterval = time.Second
	inspectionShare    = 50
)

// watch notices the DDL that no row gives away.
type watch struct {
	next time.Time
	// changed has the tables that the last look found changed, which are reported once the
	// stream is at due, and so past the rows from before the change.
	changed map[*followedTable]bool
	due     wal.LSN
	// covers sees the transactions whose DDL it is sure to have found.
	covers snapshot
}

// watchCatalog inspects the catalog at intervals, and once the stream has reached a mark of Head.
func (l *changeLog) watchCatalog(ctx context.Context) error {
	if len(l.batch.suspects) > 0 || !l.resumed {
		return nil
	}
	l.shared.Lock()
	asked := l.shared.asked
	l.shared.Unlock()
	isAsked := asked.Inspections > l.at.Inspections && l.at.LSN >= asked.LSN
	if len(l.watch.changed) == 0 && (isAsked || time.Now().After(l.watch.next)) {
		if err := l.lookForDDL(ctx); err != nil {
			return err
		}
		if isAsked && len(l.watch.changed) == 0 {
			l.at.Inspections = asked.Inspections
		}
	}
	if l.at.LSN >= l.watch.due {
		for table := range l.watch.changed {
			l.batch.suspect(table, causeCatalog)
		}
	}
	return nil
}

func (l *changeLog) lookForDDL(ctx context.Context) (err error) {
	if l.visible, err = l.conn.snapshot(ctx); err != nil {
		return err
	}
	found, published, took, err := l.inspectSettled(ctx)
	if err != nil {
		return err
	}
	w := &l.watch
	w.covers, w.changed = l.visible, map[*followedTable]bool{}
	w.next = time.Now().Add(max(inspectionInterval, inspectionShare*took))
	for _, table := range l.tables {
		now, exists := found[table.Table.Name]
		if table.sharesKeys = now.deferrableKey; exists == table.dropped || exists && (differs(table.Table, now.Table) || l.hasLapsed(table, now, published)) {
			w.changed[table] = true
		}
	}
	if len(w.changed) == 0 {
		w.due = 0
	} else if w.due == 0 {
		w.due, err = l.conn.head(ctx)
	}
	return err
}

// suspectIfChanged is for a row that does not fit what is known of its tables.
func (l *changeLog) suspectIfChanged(ctx context.Context, tables []*followedTable) error {
	if !l.watch.covers.sees(l.xid) {
		if err := l.lookForDDL(ctx); err != nil {
			return err
		}
	}
	for _, table := range tables {
		if l.watch.changed[table] {
			l.batch.suspect(table, causeCatalog)
		}
	}
	return nil
}

// inspect reads the tables that exist, and fails if the publication no longer
// sends all of their changes, unless it is the log's own and only lacks a table.
func (l *changeLog) inspect(ctx context.Context, tables []*followedTable) (map[string]definition, publication, error) {
	known := make([]connectors.Table, len(tables))
	for i, table := range tables {
		known[i] = table.Table
	}
	defined, err := l.conn.defineEach(ctx, known)
	if err != nil {
		return nil, publication{}, err
	}
	published, err := l.conn.readPublication(ctx, l.at.Publication)
	if err != nil {
		return nil, published, err
	}
	found := wholeTables(tables, defined)
	if published.OID == 0 {
		return nil, published, errUnpublished(published.name, isAnyGone(tables, found))
	}
	findings := connectors.Problem(published.checkOperations())
	for _, table := range defined {
		if _, whole := found[table.Name]; whole && (l.conn.givenPublication != "" || published.entryOf(table.Lineage) != 0) {
			findings.Refuse(published.checkTable(table))
		}
	}
	return found, published, findings.Err()
}

func differs(known, now connectors.Table) bool {
	return known.Storage != now.Storage || !known.Equal(now)
}

// hasLapsed reports whether a table has been out of the publication since it was last loaded.
func (l *changeLog) hasLapsed(table *followedTable, now definition, published publication) bool {
	entry := published.entryOf(now.Lineage)
	return entry == 0 || entry > table.entry && entry != l.at.Reentered[now.Name]
}
