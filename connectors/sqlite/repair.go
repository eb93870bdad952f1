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

// repair brings one table's triggers and history up to date with its schema.
type repair struct {
	table    string
	triggers map[string]string
	// change is nil if only the triggers differ.
	change *schemaChange
}

// repairs finds what repair would do.
func (c capture) repairs(ctx context.Context, tx *sql.Tx, tables []connectors.Table) ([]repair, error) {
	latest, err := c.latest(ctx, tx)
	if err != nil {
		return nil, err
	}
	seal, err := c.sealedAt(ctx, tx)
	if err != nil {
		return nil, err
	}
	var all []repair
	for _, table := range tables {
		r, err := c.repairFor(ctx, tx, table, latest[table.Name], seal)
		if err != nil {
			return nil, err
		}
		if r != nil {
			all = append(all, *r)
		}
	}
	return all, nil
}

func (c capture) repairFor(ctx context.Context, tx *sql.Tx, asked connectors.Table, last *schemaChange, seal int64) (*repair, error) {
	s, err := sourceShape(ctx, tx, asked.Name)
	switch missing := errors.Is(err, connectors.ErrNoTable) && last != nil; {
	case missing && last.Dropped:
		return nil, nil
	case missing:
		return &repair{table: asked.Name, change: &schemaChange{Table: last.Table, Dropped: true, StaleUntil: last.StaleUntil, GapAfter: last.GapAfter}}, nil
	case err != nil:
		return nil, err
	}
	installed, err := c.installed(ctx, tx, asked.Name, seal)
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
		r.change = nil
		if maps.Equal(installed, r.triggers) && seal != 0 {
			return nil, nil
		}
	}
	return r, nil
}

// installed gives the SQL of the triggers by role. One that has followed a
// renamed table away does not count, nor one that was made after the seal.
func (c capture) installed(ctx context.Context, tx *sql.Tx, table string, seal int64) (map[string]string, error) {
	found, err := queryAll(ctx, tx, func(t *[2]string) []any { return []any{&t[0], &t[1]} },
		"SELECT name, sql FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ?1 AND (rowid < ?2 OR ?2 = 0)", table, seal)
	byRole := map[string]string{}
	for _, role := range roles {
		if i := slices.IndexFunc(found, func(t [2]string) bool { return t[0] == c.trigger(role, table) }); i >= 0 {
			byRole[role] = found[i][1]
		}
	}
	return byRole, err
}

// repair installs the triggers that the tables need now, and records what changed.
func (c capture) repair(ctx context.Context, tx *sql.Tx, tables []connectors.Table) error {
	repairs, err := c.repairs(ctx, tx, tables)
	if err != nil || len(repairs) == 0 {
		return err
	}
	for _, r := range repairs {
		if err := c.apply(ctx, tx, r); err != nil {
			return fmt.Errorf("capture the changes of %s: %w", r.table, err)
		}
	}
	return c.reseal(ctx, tx)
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
