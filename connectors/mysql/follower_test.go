package mysql

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/connectortest"
)

type follower struct {
	connectortest.Follower
	f *fixture
}

func (f *fixture) follow(names ...string) *follower {
	f.Helper()
	var tables []connectors.Table
	for _, name := range names {
		tables = append(tables, f.describe(name))
	}
	position, err := f.conn.Capture(f.ctx, "test", tables)
	f.must(err)
	r := &follower{connectortest.Follower{T: f, Ctx: f.ctx, Position: position, SpellChange: spellChange, SpellAltered: spellAltered}, f}
	r.Source = func() connectors.LogSource { return r.f.conn }
	for _, table := range tables {
		r.Tables = append(r.Tables, connectors.LogTable{Table: table})
	}
	f.Cleanup(r.Stop)
	return r
}

func spellChange(change connectors.Change) string {
	if change.Op == connectors.OpDelete {
		return fmt.Sprint("delete ", change.Key)
	}
	return map[connectors.Op]string{connectors.OpInsert: "insert ", connectors.OpUpdate: "update "}[change.Op] + change.Row.String()
}

func spellAltered(before connectors.Table, change connectors.TableChange) string {
	var words []string
	if !change.Dropped && !before.Equal(change.Table) {
		words = append(words, "columns")
	}
	for _, old := range slices.Sorted(maps.Keys(change.Renamed)) {
		words = append(words, old+">"+change.Renamed[old])
	}
	for i, set := range []bool{change.Refresh, change.Truncated, change.Dropped} {
		if set {
			words = append(words, []string{"refresh", "truncated", "dropped"}[i])
		}
	}
	return strings.Join(words, " ")
}

// readChanges reads at least n more changes, and at most n in a batch.
func (r *follower) readChanges(n int) {
	r.f.Helper()
	for goal := len(r.Changes) + n; len(r.Changes) < goal; {
		r.f.must(r.Read(goal - len(r.Changes)))
	}
}
