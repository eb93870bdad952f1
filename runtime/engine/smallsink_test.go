package engine_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"

	"tap/connectors"
	"tap/runtime/graph"
)

// cache is the least that a target can be: one table of rows by key.
type cache struct {
	mu   sync.Mutex
	rows map[string]string
}

func (*cache) Identity(context.Context) (connectors.Identity, error) {
	return connectors.Identity{Database: "cache"}, nil
}

func (*cache) Tables(context.Context) ([]string, error) { return nil, nil }

func (*cache) Describe(context.Context, string) (connectors.Table, error) {
	return connectors.Table{}, connectors.ErrNoTable
}

func (*cache) Close() error { return nil }

func (c *cache) OpenTarget(context.Context, connectors.TargetSpec) (connectors.Target, error) {
	return c, nil
}

func (c *cache) Write(_ context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, write := range writes {
		if write.Delete {
			delete(c.rows, write.Key.ID())
		} else {
			c.rows[write.Key.ID()] = write.Row.String()
		}
	}
	return nil, nil
}

func TestASinkThatOnlyWrites(t *testing.T) {
	const theirs = "another writer's"
	r := newRig(t, "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER);"+numbered("t", 3, "i, 1"), read("t"), filter("v > 0"), write("out"))
	sink := &cache{rows: map[string]string{"": theirs}}
	r.fakes["Dst"] = sink
	holds := func(want ...string) {
		t.Helper()
		r.wait()
		sink.mu.Lock()
		defer sink.mu.Unlock()
		if got := slices.Sorted(maps.Values(sink.rows)); !slices.Equal(got, append([]string{theirs}, want...)) {
			t.Errorf("the sink has %q, want %q", got, want)
		}
	}
	holds(`{"id":1,"v":1}`, `{"id":2,"v":1}`, `{"id":3,"v":1}`)
	r.change("UPDATE t SET v = id - 1")
	holds(`{"id":2,"v":1}`, `{"id":3,"v":2}`)

	r.change(swapped("t", "id INTEGER PRIMARY KEY, v INTEGER", "VALUES (3, 3), (4, 4)"))
	holds(`{"id":3,"v":3}`, `{"id":4,"v":4}`)

	r.must(r.stop())
	r.change("DELETE FROM t WHERE id = 3")
	r.reset()
	holds(`{"id":4,"v":4}`)

	r.must(r.stop())
	r.reset()
	r.flow.Steps[2].Write.Existing = graph.CleanData
	r.expectFailure("cannot be cleared", "leave out clean_data()")
}
