package mysql

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tap/connectors"
)

// follower reads a log as the engine does, keeping the schemas with the position.
type follower struct {
	f        *fixture
	log      connectors.Log
	position connectors.Position
	tables   []connectors.LogTable
	// told describes all that has been read since it was last checked.
	told    []string
	changes []connectors.Change
}

func (f *fixture) follow(names ...string) *follower {
	f.Helper()
	position, err := f.conn.Capture(f.ctx, "test", nil)
	f.must(err)
	r := &follower{f: f, position: position}
	for _, name := range names {
		r.tables = append(r.tables, connectors.LogTable{Table: f.describe(name)})
	}
	f.Cleanup(r.stop)
	return r
}

// stop closes the log. The next read opens it again.
func (r *follower) stop() {
	if r.log != nil {
		r.f.must(r.log.Close())
		r.log = nil
	}
}

func (r *follower) open() (err error) {
	if r.log == nil {
		r.log, err = r.f.conn.OpenLog(r.f.ctx, connectors.LogRequest{From: r.position, Tables: r.tables})
	}
	return err
}

func (r *follower) read(maxChanges int) error {
	if err := r.open(); err != nil {
		return err
	}
	batch, err := r.log.Read(r.f.ctx, maxChanges)
	if err != nil {
		return err
	}
	r.position, r.changes = batch.Position, append(r.changes, batch.Changes...)
	for _, change := range batch.Changes {
		if change.Op == connectors.OpDelete {
			r.told = append(r.told, fmt.Sprint("delete ", change.Key))
		} else {
			r.told = append(r.told, map[connectors.Op]string{connectors.OpInsert: "insert ", connectors.OpUpdate: "update "}[change.Op]+change.Row.String())
		}
	}
	for _, change := range batch.Altered {
		r.alter(change)
	}
	return nil
}

func (r *follower) alter(change connectors.TableChange) {
	table := &r.tables[slices.IndexFunc(r.tables, func(t connectors.LogTable) bool { return t.Table.Name == change.Table.Name })].Table
	var words []string
	if !change.Dropped && !table.Equal(change.Table) {
		*table, words = change.Table, append(words, "columns")
	}
	for _, old := range slices.Sorted(maps.Keys(change.Renamed)) {
		words = append(words, old+">"+change.Renamed[old])
	}
	for i, set := range []bool{change.Refresh, change.Truncated, change.Dropped} {
		if set {
			words = append(words, []string{"refresh", "truncated", "dropped"}[i])
		}
	}
	r.told = append(r.told, strings.Join(words, " "))
}

// readChanges reads at least n more changes, and at most n in a batch.
func (r *follower) readChanges(n int) {
	r.f.Helper()
	for goal := len(r.changes) + n; len(r.changes) < goal; {
		r.f.must(r.read(goal - len(r.changes)))
	}
}

func (r *follower) catchUp() error {
	if err := r.open(); err != nil {
		return err
	}
	mark, err := r.log.Head(r.f.ctx)
	for err == nil && !r.log.Covers(r.position, mark) {
		err = r.read(1000)
	}
	return err
}

// expect catches up, and compares all that was read since the last call.
func (r *follower) expect(want ...string) {
	r.f.Helper()
	r.f.must(r.catchUp())
	r.f.expect(strings.Join(r.told, "; "), strings.Join(want, "; "))
	r.told = nil
}
