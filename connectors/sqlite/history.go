package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"

	"tap/connectors"
)

// schemaChange is a stored entry in the history of a followed table. It is
// written together with the triggers that it led to, so a consumer that crashes
// hears of it again.
type schemaChange struct {
	seq       int64
	Table     connectors.Table  `json:"table"`
	Renamed   map[string]string `json:"renamed,omitempty"`
	Refresh   bool              `json:"refresh,omitempty"`
	Truncated bool              `json:"truncated,omitempty"`
	Dropped   bool              `json:"dropped,omitempty"`
	// StaleUntil is the last note that may hold a key made of other columns.
	StaleUntil int64 `json:"stale_until,omitempty"`
	// GapAfter is the last note before a time in which rows changed unseen.
	GapAfter int64 `json:"gap_after,omitempty"`
}

// history lists the entries that match a condition, oldest first.
func (c capture) history(ctx context.Context, tx *sql.Tx, condition string, args ...any) ([]schemaChange, error) {
	type entry struct {
		seq  int64
		text []byte
	}
	entries, err := queryAll(ctx, tx, func(e *entry) []any { return []any{&e.seq, &e.text} },
		fmt.Sprintf("SELECT seq, change FROM %s WHERE %s ORDER BY seq", c.schemas(), condition), args...)
	changes := make([]schemaChange, len(entries))
	for i, e := range entries {
		changes[i].seq = e.seq
		if json.Unmarshal(e.text, &changes[i]) != nil {
			return nil, errLogLost()
		}
	}
	return changes, err
}

// latest gives each table's last entry.
func (c capture) latest(ctx context.Context, tx *sql.Tx) (map[string]*schemaChange, error) {
	changes, err := c.history(ctx, tx, "seq IN (SELECT max(seq) FROM "+c.schemas()+" GROUP BY tbl)")
	byName := map[string]*schemaChange{}
	for i := range changes {
		byName[changes[i].Table.Name] = &changes[i]
	}
	return byName, err
}

// compare works out how the table came from its last schema to the present one.
func (change *schemaChange) compare(last *schemaChange, s *shape, installed map[string]string) {
	change.StaleUntil, change.GapAfter = last.StaleUntil, last.GapAfter
	witnessed := witnessedNames(installed[roleColumns])
	if len(witnessed) != len(last.Table.Columns) || installed[roleInsert] == "" || installed[roleUpdate] == "" || installed[roleDelete] == "" {
		// The triggers went with the old table, so any row may have gone unseen.
		change.Refresh, change.Truncated = true, true
		return
	}
	kept := 0
	for i, old := range last.Table.Columns {
		name := witnessed[i]
		position := connectors.ColumnIndex(s.Columns, name)
		if position < 0 {
			continue
		}
		if slices.Contains(witnessed[:i], name) || slices.Contains(witnessed[i+1:], name) {
			change.Refresh = true // a column took the name of a dropped one
			continue
		}
		if name != old.Name {
			if change.Renamed == nil {
				change.Renamed = map[string]string{}
			}
			change.Renamed[old.Name] = name
		}
		// A column that moved or has another type was dropped and added again.
		change.Refresh = change.Refresh || position != kept || s.Columns[position].Native != old.Native
		kept++
	}
	hasValues := func(added columnDetail) bool { return added.hasDefault || added.generated }
	change.Refresh = change.Refresh || slices.ContainsFunc(s.details[kept:], hasValues)
}

// declareKey keeps the user's key, under its present names. It leaves none if a column of it is gone.
func (change *schemaChange) declareKey(asked []string, last *schemaChange) {
	missing := func(name string) bool { return connectors.ColumnIndex(change.Table.Columns, name) < 0 }
	key := change.rename(asked)
	if slices.ContainsFunc(key, missing) && last != nil {
		key = change.rename(last.Table.Key)
	}
	if slices.ContainsFunc(key, missing) {
		key = nil
	}
	change.Table.Key, change.Table.KeyDeclared = key, true
}

func (change *schemaChange) rename(names []string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		if renamed, ok := change.Renamed[name]; ok {
			names[i] = renamed
		}
	}
	return names
}
