package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/postgres/internal/wal"
	"tap/internal/await"
)

const (
	// inspectionInterval is the least time between two unasked looks at the
	// catalog, and inspectionShare keeps many tables from making them a burden.
	inspectionInterval = time.Second
	inspectionShare    = 50
)

// watch polls the catalog for DDL that no logged row shows.
type watch struct {
	next time.Time
	// changed has the tables that the last look found changed, which are reported once the
	// stream is at due, and so past the rows from before the change.
	changed map[*followedTable]bool
	due     wal.LSN
	// covers is a snapshot from before the last poll, which has found the DDL of every transaction that it sees.
	covers snapshot
}

// watchCatalog inspects the catalog at intervals, and once the stream has reached a mark of Head.
func (l *changeLog) watchCatalog(ctx context.Context) error {
	if len(l.batch.stale) > 0 || !l.resumed {
		return nil
	}
	l.shared.Lock()
	head := l.shared.head
	l.shared.Unlock()
	isAsked := head.Asked > l.at.Inspections && l.at.LSN >= head.LSN
	if len(l.watch.changed) == 0 && (isAsked || time.Now().After(l.watch.next)) {
		if err := l.detectDDL(ctx); err != nil {
			return err
		}
		if isAsked && len(l.watch.changed) == 0 {
			l.at.Inspections = head.Asked
		}
	}
	if l.at.LSN >= l.watch.due {
		for table := range l.watch.changed {
			l.batch.markStale(table, causeCatalog)
		}
	}
	return nil
}

func (l *changeLog) detectDDL(ctx context.Context) (err error) {
	if l.visible, err = takeSnapshot(ctx, l.db); err != nil {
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
		table.sharesKeys = now.deferrableKey
		if exists == table.dropped || exists && (differs(table.Table, now.Table) || l.wasUnpublished(table, now, published)) {
			w.changed[table] = true
		}
	}
	if len(w.changed) == 0 {
		w.due = 0
	} else if w.due == 0 {
		w.due, err = readHead(ctx, l.db)
	}
	return err
}

// markStaleIfChanged is for a row that does not fit what is known of its tables.
func (l *changeLog) markStaleIfChanged(ctx context.Context, tables []*followedTable) error {
	if !l.watch.covers.sees(l.xid) {
		if err := l.detectDDL(ctx); err != nil {
			return err
		}
	}
	for _, table := range tables {
		if l.watch.changed[table] {
			l.batch.markStale(table, causeCatalog)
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
	defined, err := l.catalog.describeEach(ctx, known)
	if err != nil {
		return nil, publication{}, err
	}
	published, err := l.publisher.readPublication(ctx, l.at.Publication)
	if err != nil {
		return nil, published, err
	}
	found := wholeTables(tables, defined)
	if published.OID == 0 {
		return nil, published, errUnpublished(published.name, isAnyGone(tables, found))
	}
	findings := connectors.Problem(published.checkOperations())
	for _, table := range defined {
		if _, whole := found[table.Name]; whole && (l.publisher.givenPublication != "" || published.entryOf(table.Ancestors) != 0) {
			findings.Refuse(published.checkTable(table))
		}
	}
	return found, published, findings.Err()
}

func differs(known, now connectors.Table) bool {
	return known.Storage != now.Storage || !known.Equal(now)
}

// wasUnpublished reports whether a table has been out of the publication since it was last loaded.
func (l *changeLog) wasUnpublished(table *followedTable, now definition, published publication) bool {
	entry := published.entryOf(now.Ancestors)
	return entry == 0 || entry > table.entry && entry != l.at.Republished[now.Name]
}

// cause is why a table is described again. A higher one includes the lower ones.
type cause int

const (
	causeCatalog cause = iota
	// causeRowSkipped is a row whose key the log does not give.
	causeRowSkipped
	causeTruncated
)

// alter takes the stale tables as they are now, which may be ahead of the stream, and
// closes that stream: its relations were read by the old descriptions.
func (l *changeLog) alter(ctx context.Context) ([]connectors.TableChange, error) {
	tables := slices.DeleteFunc(slices.Clone(l.tables), func(table *followedTable) bool {
		_, isStale := l.batch.stale[table]
		return !isStale
	})
	l.publisher.protectWriters(ctx, l.at.Publication) // the change may stop the flow, and guardPublication with it
	found, published, err := l.inspectPublished(ctx, tables)
	if err != nil {
		return nil, err
	}
	until, err := readHead(ctx, l.db)
	if err != nil {
		return nil, err
	}
	var changes []connectors.TableChange
	for _, table := range tables {
		name := table.Table.Name
		now, exists := found[name]
		if !exists {
			if !table.dropped {
				changes = append(changes, connectors.TableChange{Table: connectors.Table{Name: name}, Dropped: true})
			}
			table.dropped = true
			continue
		}
		change, err := l.changeOf(ctx, table, now, published)
		if err != nil {
			return nil, err
		}
		if change.Refresh || !change.Table.Equal(table.Table) {
			l.at.RereadWindows = withEntry(l.at.RereadWindows, name, rereadWindow{Until: until, Reloaded: change.Refresh})
		}
		if change.Refresh || differs(table.Table, change.Table) {
			changes = append(changes, change)
		}
		// The consumer stops at a table that has lost its key.
		if _, err := sqlsource.KeyIndexes(change.Table); err != nil {
			table.dropped = true
		} else if err := table.setSchema(change.Table, l.reader.zone); err != nil {
			return nil, err
		}
	}
	l.closeStream()
	return changes, nil
}

// inspectPublished first puts the tables that have taken the place of others into the log's own publication.
func (l *changeLog) inspectPublished(ctx context.Context, tables []*followedTable) (map[string]definition, publication, error) {
	found, published, err := l.inspect(ctx, tables)
	if err != nil {
		return nil, published, err
	}
	var joining []definition
	for _, table := range tables {
		if now, exists := found[table.Table.Name]; exists && l.wasUnpublished(table, now, published) {
			joining = append(joining, now)
		}
	}
	if joining == nil {
		return found, published, nil
	}
	if l.publisher.givenPublication == "" {
		err = l.publisher.publish(ctx, published, joining)
	}
	if err == nil {
		err = awaitWriters(ctx, l.db, joining)
	}
	if err != nil {
		return nil, published, err
	}
	return l.inspect(ctx, tables)
}

func (l *changeLog) changeOf(ctx context.Context, table *followedTable, now definition, published publication) (connectors.TableChange, error) {
	why, note := l.batch.stale[table], now.storageNote()
	change := connectors.TableChange{Table: now.Table, Refresh: true}
	if table.note.oid() == now.OID {
		change = compareColumns(table.Table, table.note, now.Table, note)
		change.Truncated = hasLostParts(table.note, note, published.ViaRoot)
		gained, err := hasGainedRows(ctx, l.db, table.note, now)
		if err != nil {
			return change, err
		}
		change.Refresh = change.Refresh || gained || mayHaveBeenUnlogged(table.note, note, published)
	}
	if l.wasUnpublished(table, now, published) {
		change.Refresh = true
		l.at.Republished = withEntry(l.at.Republished, now.Name, published.entryOf(now.Ancestors))
	}
	change.Truncated = change.Truncated || why == causeTruncated
	change.Refresh = change.Refresh || change.Truncated || why == causeRowSkipped || table.dropped
	if table.Table.KeyDeclared {
		change.Table.Key = slices.Clone(table.Table.Key)
		for i, name := range change.Table.Key {
			change.Table.Key[i] = cmp.Or(change.Renamed[name], name)
		}
	}
	now.Table = change.Table
	if change.Refresh || now.withChildren || !slices.Equal(table.note.Parts, note.Parts) {
		return change, l.catalog.checkLogged(now)
	}
	return change, nil
}

// withEntry leaves the map itself alone, as a copy of the position may share it.
func withEntry[V any](m map[string]V, key string, value V) map[string]V {
	copied := map[string]V{}
	maps.Copy(copied, m)
	copied[key] = value
	return copied
}

// A dump made with --clean drops the publication, then the keys, and then the
// tables. It makes the tables again and fills them, and only then adds the keys
// and the publication.

// restoreGrace is how long to wait, after a key or the publication is lost, for a restore to drop the tables too.
const restoreGrace = 2 * time.Second

var errPublicationDropped = errors.New("has been dropped")

// inspectSettled is inspect, repeated for a while if a key or the publication is
// missing, since a restore may have begun. took is how long one inspection took.
func (l *changeLog) inspectSettled(ctx context.Context) (found map[string]definition, published publication, took time.Duration, err error) {
	deadline := time.Now().Add(restoreGrace)
	waited := await.Every(ctx, restoreGrace/20, func() (bool, error) {
		started := time.Now()
		found, published, err = l.inspect(ctx, l.tables)
		took = time.Since(started)
		lostKey := slices.ContainsFunc(l.tables, func(table *followedTable) bool {
			now, exists := found[table.Table.Name]
			return exists && !table.dropped && table.note.oid() == now.OID && len(now.Key) == 0
		})
		return !lostKey && !errors.Is(err, errPublicationDropped) || time.Now().After(deadline), nil
	})
	if waited != nil {
		return nil, published, took, waited
	}
	return found, published, took, err
}

// wholeTables leaves out a table that has taken the place of a followed one and has no key yet.
func wholeTables(followed []*followedTable, defined []definition) map[string]definition {
	found := map[string]definition{}
	for _, table := range defined {
		found[table.Name] = table
	}
	for _, table := range followed {
		if now := found[table.Table.Name]; now.OID != table.note.oid() && len(now.Key) == 0 {
			delete(found, table.Table.Name)
		}
	}
	return found
}

func isAnyGone(followed []*followedTable, found map[string]definition) bool {
	return slices.ContainsFunc(followed, func(table *followedTable) bool { return found[table.Table.Name].OID != table.note.oid() })
}

// errUnpublished leaves it to a restore to make the publication again, as its own statement would fail otherwise.
func errUnpublished(name string, restoring bool) error {
	if !restoring {
		return connectors.WithRemedy(fmt.Errorf("the publication %s %w", name, errPublicationDropped), resetRemedy)
	}
	cause := fmt.Errorf("the publication %s has been dropped with its tables, and the flow waits for a restore to make them again", name)
	return connectors.Transient(connectors.WithRemedy(cause, "if none is under way, stop the flow and "+resetRemedy))
}

// keepsPublication reports whether the one that the position was made with is still there.
func (l *changeLog) keepsPublication(ctx context.Context) (bool, error) {
	published, err := l.publisher.readPublication(ctx, l.at.Publication)
	return published.OID != 0 && published.OID <= l.at.Entry, err
}

// wasRestored reports whether the publication has been made again together with
// tables, and none of them has been read since.
func (l *changeLog) wasRestored(ctx context.Context) (bool, error) {
	if kept, err := l.keepsPublication(ctx); kept || err != nil {
		return false, err
	}
	found, published, _, err := l.inspectSettled(ctx)
	if err != nil {
		return false, err
	}
	replaced := false
	for _, table := range l.tables {
		now, exists := found[table.Table.Name]
		if exists && !l.wasUnpublished(table, now, published) {
			return false, nil
		}
		replaced = replaced || exists && now.OID != table.note.oid()
	}
	return replaced, nil
}

// skipRestore moves the position past a time with no publication, which the
// server cannot decode. Every table has been unpublished, and so will be read again.
func (l *changeLog) skipRestore(ctx context.Context) error {
	if system, _, err := readTimeline(ctx, l.db); err != nil || system != l.at.System {
		return err // opening the stream refuses another server
	}
	restored, err := l.wasRestored(ctx)
	if err != nil || !restored {
		return err
	}
	end, err := readHead(ctx, l.db)
	if err == nil {
		l.at.LSN, l.at.Last = end, transaction{}
	}
	return err
}

// explainStream marks the server's error as transient if a restore has caused it.
func (l *changeLog) explainStream(ctx context.Context, cause error) error {
	if errorCode(cause) != codeNoObject {
		return l.slots.explainReplication(cause)
	}
	// The stream meets a commit that drops the publication a moment before queries see it.
	deadline := time.Now().Add(restoreGrace)
	err := await.Every(ctx, restoreGrace/20, func() (bool, error) {
		kept, err := l.keepsPublication(ctx)
		return !kept || time.Now().After(deadline), err
	})
	if err != nil {
		return err
	}
	restored, err := l.wasRestored(ctx)
	switch {
	case err != nil:
		return err
	case restored:
		return connectors.Transient(cause)
	default:
		return l.slots.explainReplication(cause)
	}
}
