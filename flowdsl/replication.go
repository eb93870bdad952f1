package flowdsl

import (
	"math"
	"strconv"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/script/stdlib"
)

const (
	day         = 24 * time.Hour
	maxDuration = 36500 * day
)

// replicationParams are the arguments of Source that say how its tables are kept up to date.
func replicationParams() []param {
	return []param{
		optional("replication_key", starlark.None, "A field that grows with every change, such as updated_at. The flow polls for rows at or past its bookmark, needs no change log, and sees deletes only with detect_deletes"),
		optional("is_sorted", starlark.None, "Whether rows arrive in that key's order, so that an interrupted pass can resume; by default True for a database, and elsewhere what its stream declares, or False"),
		optional("start_date", starlark.None, "A date or date-time before which rows are not read, by the replication key"),
		optional("lookback", starlark.None, `How far before the bookmark each pass starts, as for an API that shows rows late. The key must be a date: "90s", "5m", "2h", "7d", seconds or a timedelta`),
		optional("poll_interval", starlark.None, "The pause between two passes over a table that is not read from a log, written as lookback is. By default 10s with a replication_key and 5m without, 1s for files, and 1m for REST and Singer"),
		optional("key_properties", starlark.None, "The fields that tell rows apart, in place of the table's own key; a view needs them"),
		optional("catalog", starlark.None, "A Singer catalog that chooses tables, fields and methods: a dict, or a file beside the script. It is read now, and the flow keeps its choices"),
		optional("detect_deletes", starlark.False, "With a replication key, also delete the rows that are gone from the source. The flow finds them by comparing keys: on wait, in each full_sync() run, and in between as often as the table's size allows"),
	}
}

// stream reads the replicationParams that apply to each table.
func (c *call) stream() graph.Stream {
	stream := graph.Stream{
		ReplicationKey: c.optionalWord("replication_key"), KeyProperties: c.optionalWords("key_properties"),
		StartDate: c.date("start_date"), Lookback: c.duration("lookback", 0), DetectDeletes: c.flag("detect_deletes"),
	}
	if c.given("is_sorted") {
		stream.Sorted = new(c.flag("is_sorted"))
	}
	return stream
}

// date reads a date or a date-time as ISO 8601 text, for which None is empty.
func (c *call) date(name string) string {
	switch v := c.values[name].(type) {
	case starlark.NoneType:
	case starlark.String:
		if _, err := stdlib.ParseDateTime(string(v)); err != nil {
			c.fail("%s: %w", name, err)
		}
		return string(v)
	case stdlib.DateTime:
		if instant := v.Instant(time.UTC); instant.Equal(v.Instant(time.FixedZone("", 1))) { // it knows its zone
			return instant.UTC().Format(time.RFC3339Nano)
		}
		value, err := stdlib.ToValue(v, connectors.Null())
		c.check(err)
		return value.String()
	default:
		c.want(name, "text, a date or a datetime", v)
	}
	return ""
}

// duration reads a length of time, for which None is zero.
func (c *call) duration(name string, least time.Duration) time.Duration {
	if !c.given(name) {
		return 0
	}
	v := c.values[name]
	seconds, ok := secondsOf(v)
	switch {
	case !ok:
		c.fail(`%s is %s; want a length of time such as "30s", "5m", "2h" or "7d", seconds, or a timedelta`, name, v)
	case !(seconds >= least.Seconds() && seconds <= maxDuration.Seconds()):
		c.fail("%s is %s; want from %v to %d days", name, v, least, maxDuration/day)
	}
	return time.Duration(math.Round(seconds*1e6)) * time.Microsecond
}

func secondsOf(v starlark.Value) (seconds float64, ok bool) {
	if seconds, ok := stdlib.Seconds(v); ok {
		return seconds, true
	}
	text, ok := starlark.AsString(v)
	if !ok {
		return starlark.AsFloat(v)
	}
	if days, inDays := strings.CutSuffix(text, "d"); inDays {
		n, err := strconv.ParseFloat(days, 64)
		return n * day.Seconds(), err == nil
	}
	duration, err := time.ParseDuration(text)
	return duration.Seconds(), err == nil
}
