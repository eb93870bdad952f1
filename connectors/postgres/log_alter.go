package postgres

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
)

// cause is why a table is described anew. A later one includes those before it.
type cause int

const (
	causeCatalog cause = iota
	// causeRowSkipped is a row whose key the log does not give.
	causeRowSkipped
	causeTruncated
)

// alter takes the suspects as they are now, which may be ahead of the stream, and
// closes that stream: its relations were read by the old descriptions.
func (l *changeLog) alter(ctx context.Context) ([]connectors.TableChange, error) {
	tables := slices.DeleteFunc(slices.Clone(l.tables), func(table *followedTable) bool {
		_, suspected := l.batch.suspects[table]
		return !suspected
	})
	l.conn.protectWriters(ctx, l.at.Publication) // the change may stop the flow, and its guard
	found, published, err := l.inspectPublished(ctx, tables)
	if err != nil {
		return nil, err
	}
	until, err := l.conn.head(ctx)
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
			l.at.Doubts = withEntry(l.at.Doubts, name, doubt{Until: until, Reloaded: change.Refresh})
		}
		if change.Refresh || differs(table.Table, change.Table) {
			changes = append(changes, change)
		}
		// The consumer stops at a table that has lost its key.
		if _, err := sqlsource.KeyIndexes(change.Table); err != nil {
			table.dropped = true
		} else if err := l.conn.adopt(table, change.Table); err != nil {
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
		if now, exists := found[table.Table.Name]; exists && l.hasLapsed(table, now, published) {
			joining = append(joining, now)
		}
	}
	if joining == nil {
		return found, published, nil
	}
	if l.conn.givenPublication == "" {
		err = l.conn.publish(ctx, published, joining)
	}
	if err == nil {
		err = l.conn.awaitWriters(ctx, joining)
	}
	if err != nil {
		return nil, published, err
	}
	return l.inspect(ctx, tables)
}

func (l *changeLog) changeOf(ctx context.Context, table *followedTable, now definition, published publication) (connectors.TableChange, error) {
	why, note := l.batch.suspects[table], now.storageNote()
	change := connectors.TableChange{Table: now.Table, Refresh: true}
	if table.note.oid() == now.OID {
		change = compareColumns(table.Table, table.note, now.Table, note)
		change.Truncated = hasLostParts(table.note, note, published.ViaRoot)
		gained, err := l.conn.hasGainedRows(ctx, table.note, now)
		if err != nil {
			return change, err
		}
		change.Refresh = change.Refresh || gained || mayHaveBeenUnlogged(table.note, note, published)
	}
	if l.hasLapsed(table, now, published) {
		change.Refresh, l.at.Reentered = true, withEntry(l.at.Reentered, now.Name, published.entryOf(now.Lineage))
	}
	change.Truncated = change.Truncated || why == causeTruncated
	change.Refresh = change.Refresh || change.Truncated || why == causeRowSkipped || table.dropped
	if table.Table.KeyDeclared {
		change.Table.Key = slices.Clone(table.Table.Key)
		for i, name := range change.Table.Key {
			change.Table.Key[i] = cmp.Or(change.Renamed[name], name)
		}
	}
	if now.Table = change.Table; change.Refresh || now.withHeirs || !slices.Equal(table.note.Parts, note.Parts) {
		return change, l.conn.checkLogged(now)
	}
	return change, nil
}

// hasGainedRows reports whether a table has been attached that may have had rows already.
func (c *conn) hasGainedRows(ctx context.Context, known storageNote, now definition) (bool, error) {
	added := slices.DeleteFunc(slices.Clone(now.Parts), func(p part) bool { return known.holds(p.OID) })
	if !slices.ContainsFunc(added, func(p part) bool { return !p.Born }) {
		return false, nil
	}
	pages, err := pagesOf(ctx, c.queryRow, added)
	return pages > 0, err
}

// withEntry leaves the map itself alone, as a copy of the position may share it.
func withEntry[V any](m map[string]V, key string, value V) map[string]V {
	copied := map[string]V{}
	maps.Copy(copied, m)
	copied[key] = value
	return copied
}
