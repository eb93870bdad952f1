package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// cached is the flow f, from a table of SQLite to Valkey.
type cached struct {
	*shell
	shop  *database
	cache *testserver.ValkeyServer
}

func newCached(t *testing.T, rows int, args ...string) cached {
	t.Parallel()
	c := cached{newShell(t), newDatabase(t, "sqlite"), testserver.PrivateValkey(t, args...)}
	c.shop.exec(`CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT);
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) INSERT INTO t SELECT i, hex(randomblob(200)) FROM n`, rows)
	c.eval(declare("sqlite", "Shop", c.shop.options) + "\n" + declare("redis", "Cache", c.cache.Options))
	c.eval(`Flow("f").read_from("Shop.t").write_to("Cache.t").save()` + "\nstart f\nwait f")
	return c
}

func (c cached) expected() map[string]string {
	want := map[string]string{}
	for _, r := range c.shop.query("SELECT * FROM t") {
		want[fmt.Sprint("t:", r["id"])] = fmt.Sprintf(`{"id":%s,"v":%q}`, r["id"], r["v"])
	}
	return want
}

// awaitRefill gives the flow no command, and no change to wake it.
func (c cached) awaitRefill() {
	c.t.Helper()
	want := c.expected()
	poll.Until(c.t, "the cache to be filled again", func() bool { return maps.Equal(c.cache.Strings(c.t, "t:"), want) })
}

func (c cached) reloads() int {
	return strings.Count(c.eval("logs f -n 1000"), "so it is loaded again")
}

func TestAnIdleFlowRefillsACacheThatRestartsFromAnOlderSnapshot(t *testing.T) {
	c := newCached(t, 50)
	c.cache.Do(t, "SAVE")
	c.shop.exec("UPDATE t SET v = 'new' WHERE id = 20; DELETE FROM t WHERE id = 30")
	c.eval("wait f")
	c.cache.Restart(t)
	c.awaitRefill()
	expect.Equal(t, c.reloads(), 1)
}

func TestACacheIsRefilledAnyNumberOfTimes(t *testing.T) {
	c := newCached(t, 50)
	for round := range 7 {
		if round == 3 {
			c.cache.Restart(t)
		} else {
			c.cache.Do(t, "FLUSHALL")
		}
		c.eval("wait f")
		expect.Equal(t, maps.Equal(c.cache.Strings(t, ""), c.expected()), true)
	}
	c.eval("stop f\nstart f\nwait f\nstop f")
	expect.Equal(t, c.reloads(), 7)
	c.cache.Do(t, "FLUSHDB")
	c.eval("start f")
	c.awaitRefill()
}

func TestAnEvictedKeyIsNoFaultButAStaleOneIs(t *testing.T) {
	c := newCached(t, 500, "--maxmemory-policy", "allkeys-random")
	for range 2 { // everything goes, the marker too
		c.cache.Do(t, "CONFIG", "SET", "maxmemory", "1")
		poll.Until(t, "every key to be evicted", func() bool { return len(c.cache.Strings(t, "")) == 0 })
		c.cache.Do(t, "CONFIG", "SET", "maxmemory", "0")
		c.shop.exec("UPDATE t SET v = v || '!' WHERE id <= 5")
		c.eval("wait f\nverify f\nstop f\nstart f\nwait f")
	}
	expect.Equal(t, c.reloads(), 0)
	expect.Equal(t, len(c.cache.Strings(t, "")), 5)

	c.cache.Do(t, "MSET", "t:100", `{"id":100,"v":"stale"}`, "t:9999", `{"id":9999}`)
	if report, _, err := c.try("-e", "verify f"); err == nil || !strings.Contains(report, "stale") || !strings.Contains(report, "9999") {
		t.Errorf("verify gave %v:\n%s", err, report)
	}
	c.eval("verify f --repair")
	c.awaitRefill()
	c.cache.Do(t, "FLUSHALL")
	c.awaitRefill()
}

func TestACacheCanBeLookedAtAndHoldsSummariesButNoHistory(t *testing.T) {
	c := newCached(t, 3)
	c.shop.exec("UPDATE t SET v = CASE id WHEN 1 THEN 'one' END")
	c.eval(`Flow("g").read_from("Shop.t").group_by("v").aggregate(n="count(*)").write_to("Cache.t:by").save()` + "\nstart g\nwait g\nwait f\nverify g\nverify f")
	expect.Printed(t, c.cache.Strings(t, "t:by:"), `map[t:by:%null:{"v":null,"n":2} t:by:one:{"v":"one","n":1}]`)
	for command, want := range map[string]string{
		"count Cache.t": "has 3 records", "peek Cache.t": "one", "show tables Cache": "t:by",
		"peek Cache.t --key 1": "one", "peek Cache.t:by --key one": "one", `peek Cache.t:by --where "n = 2"`: "null",
	} {
		if got := c.eval(command); !strings.Contains(got, want) {
			t.Errorf("%s gave %s", command, got)
		}
	}
	c.fails(`Flow("h").read_from("Shop.t").write_to("Cache.h", mode="history").save()`, "a cache cannot keep history")
	c.fails(`Flow("r").read_from("Cache.t").write_to("Shop.r").save()`, "Cache cannot be read by a flow")
}
