package flowdsl

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/script/stdlib"
)

// Milliseconds outside the years 1973 to 9999 are surely another unit.
const (
	earliestMillis = 1e11
	latestMillis   = 253402300799999
)

// mostSetAside bounds the list that a flow keeps in memory.
const mostSetAside = 100_000

func syncMethods() []declaration {
	return []declaration{
		{
			name: "include_cdc", summary: "Loads the tables, then follows their changes. This is the default.",
			example: `flow.include_cdc()`, run: setSync(graph.SyncFullAndCDC),
		},
		{
			name: "full_sync", summary: "Only loads the tables. The flow ends as complete, and starting it again makes a fresh pass.",
			example: `flow.full_sync()`, run: setSync(graph.SyncFull),
		},
		{
			name: "schedule", summary: "Has tap serve, or a cluster, start a full_sync flow at these times. A time at which it still runs is skipped.",
			params:  []param{required("cron", "Minute, hour, day, month and weekday, in UTC unless CRON_TZ=ZONE comes first; or @hourly, @daily or @every 90s. None removes the schedule")},
			example: `flow.full_sync().schedule("*/15 * * * *")`, run: setSchedule,
		},
		{
			name: "only_cdc", summary: "Only follows changes, from the first start or from config_cdc_start_time.",
			example: `flow.only_cdc()`, run: setSync(graph.SyncCDC),
		},
		{
			name: "config_cdc_start_time", summary: "Starts an only_cdc flow from a time that the source's log still holds. Leaving only_cdc forgets it.",
			params: []param{
				required("start_time", "Milliseconds since 1970, a datetime, or text such as 2026-03-01 08:30:00"),
				optional("tz", starlark.String("+8"), "The zone of a datetime or text that has none: an offset or a name"),
			},
			example: `Flow("since_march").only_cdc().config_cdc_start_time("2026-03-01 00:00:00", tz="Europe/Berlin")`,
			run: func(c *call) starlark.Value {
				start := c.instant("start_time", c.zone("tz"))
				if c.err == nil {
					c.receiver.(*flow).cdcStart = start.UTC()
				}
				return c.add("changes start at " + c.receiver.(*flow).cdcStart.Format(time.RFC3339))
			},
		},
		{
			name: "skip_error_event_by_limit", aliases: []string{"skipErrorEventByLimit"},
			summary: "Sets aside rows that a node or the target rejects, instead of stopping at the first. The errors command lists and retries them.",
			params:  []param{required("limit", "The most rows that may be set aside at once; 0 turns this off")},
			example: `flow.skip_error_event_by_limit(100)`,
			run: func(c *call) starlark.Value {
				limit := c.between("limit", 0, mostSetAside)
				if c.err == nil {
					c.receiver.(*flow).skipErrors = limit
				}
				return c.add(fmt.Sprintf("up to %d rejected rows are set aside", limit))
			},
		},
	}
}

func setSync(sync graph.Sync) func(*call) starlark.Value {
	return func(c *call) starlark.Value {
		f := c.receiver.(*flow)
		if f.sync == graph.SyncCDC && sync != graph.SyncCDC {
			f.cdcStart = time.Time{}
		}
		f.sync = sync
		return c.add("sync type is " + string(sync))
	}
}

func setSchedule(c *call) starlark.Value {
	f := c.receiver.(*flow)
	if c.values["cron"] == starlark.None {
		f.schedule = ""
		return c.add("schedule removed")
	}
	schedule := strings.Join(strings.Fields(c.word("cron")), " ")
	next, err := graph.NextRun(schedule, time.Now())
	if c.err == nil && c.check(err) {
		f.schedule = schedule
	}
	return c.add("scheduled, next at " + next.Format(time.RFC3339))
}

func (c *call) zone(name string) *time.Location {
	zone, err := connectors.ParseZone(c.word(name))
	if err != nil {
		c.fail("%s: %w", name, err)
		return time.UTC
	}
	return zone
}

func (c *call) instant(name string, zone *time.Location) time.Time {
	switch v := c.values[name].(type) {
	case stdlib.DateTime:
		return v.Instant(zone)
	case starlark.String:
		parsed, err := stdlib.ParseDateTime(string(v))
		c.check(err)
		return parsed.Instant(zone)
	case starlark.Int, starlark.Float:
		millis := c.number(name)
		if millis < earliestMillis || millis > latestMillis {
			c.check(connectors.WithRemedy(errors.New(name+" is not a time in milliseconds"), "multiply seconds by 1000"))
		}
		return time.UnixMilli(int64(millis))
	default:
		c.want(name, "milliseconds, a datetime or text", v)
		return time.Time{}
	}
}

func splitMethods() []declaration {
	return []declaration{{
		name: "split", summary: "On a cluster, divides the flow's tables into groups that can run on different workers. On one machine, the flow stays one process.",
		params:  []param{required("groups", "How many groups")},
		example: `Flow("copy").read_from(Source("Shop", table=["orders", "customers"])).write_to("Views").split(2)`,
		run: func(c *call) starlark.Value {
			groups := c.count("groups", control.MaxGroups)
			if c.err == nil {
				c.receiver.(*flow).groups = groups
			}
			return c.add(fmt.Sprintf("a cluster runs it in %d groups", groups))
		},
	}}
}
