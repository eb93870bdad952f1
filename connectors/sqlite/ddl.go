package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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
		if changes[i].seq = e.seq; json.Unmarshal(e.text, &changes[i]) != nil {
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

// repair brings one table's triggers and history up to date with its schema.
type repair struct {
	table    string
	triggers map[string]string
	// change is nil if only the triggers differ.
	change *schemaChange
}

// repairs finds what mend would do.
func (c capture) repairs(ctx context.Context, tx *sql.Tx, tables []connectors.Table) ([]repair, error) {
	latest, err := c.latest(ctx, tx)
	if err != nil {
		return nil, err
	}
	var all []repair
	for _, table := range tables {
		r, err := c.repairFor(ctx, tx, table, latest[table.Name])
		if err != nil {
			return nil, err
		}
		if r != nil {
			all = append(all, *r)
		}
	}
	return all, nil
}

func (c capture) repairFor(ctx context.Context, tx *sql.Tx, asked connectors.Table, last *schemaChange) (*repair, error) {
	s, err := sourceShape(ctx, tx, asked.Name)
	switch missing := errors.Is(err, connectors.ErrNoTable) && last != nil; {
	case missing && last.Dropped:
		return nil, nil
	case missing:
		return &repair{table: asked.Name, change: &schemaChange{Table: last.Table, Dropped: true, StaleUntil: last.StaleUntil, GapAfter: last.GapAfter}}, nil
	case err != nil:
		return nil, err
	}
	installed, err := c.installed(ctx, tx, asked.Name)
	if err != nil {
		return nil, err
	}
	change := &schemaChange{Table: s.Table}
	if last != nil {
		change.compare(last, s, installed)
	}
	if asked.KeyDeclared {
		change.declareKey(asked.Key, last)
	}
	if err := checkCapturable(change.Table); err != nil {
		return nil, err
	}
	wanted := triggerSet{c, s, change.Table.Key}
	r := &repair{asked.Name, wanted.definitions(), change}
	if last == nil {
		return r, nil
	}
	if !slices.Equal(change.rename(last.Table.Key), change.Table.Key) {
		end, err := c.end(ctx, tx)
		change.Refresh, change.StaleUntil = true, end.note
		return r, err
	}
	if change.Truncated {
		end, err := c.end(ctx, tx)
		change.GapAfter = end.note
		return r, err
	}
	// Until now, a REPLACE through a new unique index went unseen.
	unseen := func(conflict string) bool { return !strings.Contains(installed[roleBeforeInsert], conflict) }
	change.Refresh = change.Refresh || slices.ContainsFunc(wanted.conflicts(), unseen)
	if !change.Refresh && change.Table.Equal(last.Table) && len(change.Renamed) == 0 {
		if r.change = nil; maps.Equal(installed, r.triggers) {
			return nil, nil
		}
	}
	return r, nil
}

// installed gives the SQL of the triggers by role. One that has followed a
// renamed table away does not count.
func (c capture) installed(ctx context.Context, tx *sql.Tx, table string) (map[string]string, error) {
	found, err := queryAll(ctx, tx, func(t *[2]string) []any { return []any{&t[0], &t[1]} },
		"SELECT name, sql FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ?", table)
	byRole := map[string]string{}
	for _, role := range roles {
		if i := slices.IndexFunc(found, func(t [2]string) bool { return t[0] == c.trigger(role, table) }); i >= 0 {
			byRole[role] = found[i][1]
		}
	}
	return byRole, err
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

// mend installs the triggers that the tables need now, and records what changed.
func (c capture) mend(ctx context.Context, tx *sql.Tx, tables []connectors.Table) error {
	repairs, err := c.repairs(ctx, tx, tables)
	if err != nil {
		return err
	}
	for _, r := range repairs {
		if err := c.apply(ctx, tx, r); err != nil {
			return fmt.Errorf("capture the changes of %s: %w", r.table, err)
		}
	}
	return nil
}

func (c capture) apply(ctx context.Context, tx *sql.Tx, r repair) error {
	if r.change != nil {
		text, err := json.Marshal(r.change)
		if err == nil {
			_, err = tx.ExecContext(ctx, "INSERT INTO "+c.schemas()+"(tbl, change) VALUES (?, ?)", r.table, string(text))
		}
		if err == nil {
			err = c.widen(ctx, tx, len(r.change.Table.Key))
		}
		if err != nil {
			return err
		}
	}
	var statements []string
	for _, role := range roles {
		statements = append(statements, "DROP TRIGGER IF EXISTS "+quote(c.trigger(role, r.table)))
		if definition, wanted := r.triggers[role]; wanted {
			statements = append(statements, definition)
		}
	}
	return execAll(ctx, tx, statements...)
}
