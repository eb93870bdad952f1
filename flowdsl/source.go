package flowdsl

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/connectors/singer/protocol"
	"tap/internal/spell"
	"tap/runtime/graph"
	"tap/runtime/incremental"
	"tap/runtime/script/stdlib"
)

const (
	defaultConnections = 4
	maxConnections     = 256
	maxBatch           = 1_000_000
)

// source is a Source: a read that can be configured until its flow is saved.
type source struct {
	object
	read graph.Read
	// isChild means that a lookup reads it.
	isChild bool
	// lacksCatalog means that its catalog was not applied, as that needs a connection.
	lacksCatalog bool
}

// checkAsChild refuses the settings that a lookup cannot honour.
func checkAsChild(read graph.Read) error {
	if !read.DDL && !read.PreImage && !read.ChangedOnly {
		return nil
	}
	return connectors.WithRemedy(errors.New("a lookup's table cannot have enableDDL, enablePreImage or disable_filling_modified_data"),
		"give the lookup a Source of its own, without them")
}

func (s *source) Type() string                             { return "Source" }
func (s *source) AttrNames() []string                      { return methodNames(s.methods()) }
func (s *source) Attr(name string) (starlark.Value, error) { return s.method(s, name) }

func (s *source) String() string {
	if len(s.read.Excluded) > 0 {
		return fmt.Sprintf(`Source(%q, table_re=%q, exclude_tables=["%s"])`, s.read.DataSource, s.read.Pattern, strings.Join(s.read.Excluded, `", "`))
	}
	if s.read.Pattern != "" {
		return fmt.Sprintf("Source(%q, table_re=%q)", s.read.DataSource, s.read.Pattern)
	}
	return spellEndpoint(s.Type(), s.read.DataSource, s.read.Tables)
}

func spellEndpoint(kind, dataSource string, tables []string) string {
	if len(tables) == 0 {
		return maskURLs(fmt.Sprintf("%s(%q)", kind, dataSource))
	}
	return maskURLs(fmt.Sprintf(`%s(%q, table=["%s"])`, kind, dataSource, strings.Join(tables, `", "`)))
}

func newSource(c *call) starlark.Value {
	read := graph.Read{Pattern: c.optionalWord("table_re")}
	if list, isList := items(c.values["exclude_tables"]); !isList || len(list) > 0 {
		read.Excluded = c.optionalWords("exclude_tables")
	}
	read.DataSource, read.Tables = c.tables(read.Pattern == "" && read.Excluded == nil && !c.given("catalog"))
	switch {
	case read.Pattern == "" && read.Excluded != nil:
		c.check(connectors.WithRemedy(errors.New("exclude_tables leaves out tables of a table_re, and there is none"), `give table_re=".*" for all the others`))
	case read.Pattern != "" && read.Tables != nil:
		c.fail("give a table or table_re, not both")
	case read.Pattern != "":
		_, err := read.Matcher()
		c.check(err)
	case read.Tables == nil && !c.given("catalog"):
		c.check(connectors.WithRemedy(errors.New("no table is named"), `give table=, catalog=, or table_re=".*" for all of them`))
	}
	if c.given("max_rows_per_second") {
		read.Tuning.MaxRowsPerSecond = c.count("max_rows_per_second", math.MaxInt32)
	}
	read.Tuning.MaxConnections = c.count("max_connections", maxConnections)
	read.Stream, read.Tuning.PollInterval = c.stream(), c.duration("poll_interval", time.Millisecond)
	if c.given("catalog") && c.session.isOffline() {
		return unselectedSource(c.session, read)
	}
	if c.given("catalog") {
		c.applyCatalog(&read)
	}
	return &source{object: object{c.session}, read: read}
}

// setRead makes a method that changes a copy of the settings, and keeps it if all went well.
func setRead(change func(*call, *graph.Read)) func(*call) starlark.Value {
	return func(c *call) starlark.Value {
		s := c.receiver.(*source)
		read := s.read
		change(c, &read)
		if s.isChild {
			c.check(checkAsChild(read))
		}
		if c.err == nil {
			s.read = read
		}
		return s
	}
}

func (*source) methods() []declaration {
	return []declaration{
		{
			name: "enableDDL", aliases: []string{"enable_ddl"},
			summary: "Carries added, renamed, retyped and dropped columns to the target, those of the flow's lookups too.",
			example: `source.enableDDL()`,
			run:     setRead(func(_ *call, read *graph.Read) { read.DDL = true }),
		},
		{
			name: "enablePreImage", aliases: []string{"enable_pre_image"},
			summary: "Gives js the row as it was before an update, as context.before. It needs a change log.",
			example: `source.enablePreImage()`,
			run:     setRead(func(_ *call, read *graph.Read) { read.PreImage = true }),
		},
		{
			name:    "disable_filling_modified_data",
			summary: "Makes an update write only the fields that it changed. It needs a change log, and is refused where a node needs whole rows.",
			example: `source.disable_filling_modified_data()`,
			run:     setRead(func(_ *call, read *graph.Read) { read.ChangedOnly = true }),
		},
		{
			name: "initial_read_size", summary: "Sets how many rows a load reads at a time. Unset, it is tuned automatically.",
			params:  []param{required("size", "Rows")},
			example: `source.initial_read_size(2000)`,
			run:     setRead(func(c *call, read *graph.Read) { read.Tuning.LoadBatch = c.count("size", maxBatch) }),
		},
		{
			name: "increase_read_size", summary: "Sets the most changes that are read from the log at a time. Unset, it is tuned automatically.",
			params:  []param{required("size", "Changes")},
			example: `source.increase_read_size(250)`,
			run:     setRead(func(c *call, read *graph.Read) { read.Tuning.LogBatch = c.count("size", maxBatch) }),
		},
	}
}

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

// applyCatalog puts the catalog's choices into a read, so that the saved flow
// needs no file. Tables that the read already names narrow the selection.
func (c *call) applyCatalog(read *graph.Read) {
	for _, name := range []string{"table_re", "replication_key", "key_properties"} {
		if c.given(name) {
			c.check(connectors.WithRemedy(fmt.Errorf("give a catalog or %s, not both", name), "a catalog chooses the tables, and the keys of each"))
		}
	}
	catalog := c.catalog("catalog")
	if c.err != nil {
		return
	}
	conn, err := c.session.control.Home().Connect(c.ctx(), read.DataSource)
	if !c.check(err) {
		return
	}
	defer conn.Close()
	source, readable := conn.(connectors.Source)
	if !readable {
		c.fail("%s can only be written to", read.DataSource)
		return
	}
	selections, warnings, err := catalog.Select(c.ctx(), source)
	if err == nil && len(selections) == 0 {
		err = connectors.WithRemedy(errors.New("the catalog selects no stream"), `set "selected": true in the metadata whose breadcrumb is []`)
	} else {
		c.session.warn(warnings)
	}
	if c.check(err) {
		c.setStreams(read, source, c.narrow(selections, read.Tables))
	}
}

// catalog reads a dict, or a file that a relative path finds beside the script.
func (c *call) catalog(name string) (catalog *protocol.Catalog) {
	var err error
	switch v := c.values[name].(type) {
	case starlark.String:
		path := c.word(name)
		if caller := c.position(); caller.IsValid() && !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(caller.Filename()), path)
		}
		catalog, err = protocol.ReadCatalog(path)
	case *starlark.Dict, *starlark.List:
		var value connectors.Value
		if value, err = stdlib.ToValue(v, connectors.Null()); err == nil {
			catalog, err = protocol.ParseCatalog(name, connectors.AppendJSON(nil, value))
		}
	default:
		c.want(name, "a file's path or a dict", v)
	}
	c.check(err)
	return catalog
}

func (c *call) narrow(selections []protocol.Selection, tables []string) []protocol.Selection {
	if tables == nil {
		return selections
	}
	var selected []string
	for _, selection := range selections {
		selected = append(selected, selection.Table.Name)
	}
	var narrowed []protocol.Selection
	for _, table := range tables {
		i := slices.Index(selected, table)
		if i < 0 {
			c.fail("the catalog does not select the table %q%s", table, spell.Hint(table, selected))
			return nil
		}
		narrowed = append(narrowed, selections[i])
	}
	return narrowed
}

// setStreams shares out the read's own settings, and refuses one that no stream can take.
func (c *call) setStreams(read *graph.Read, source connectors.Source, selections []protocol.Selection) {
	var sorted, started, lookedBack, detects bool
	shared := read.Stream
	read.Stream, read.Tables, read.Streams = graph.Stream{}, nil, map[string]graph.Stream{}
	for _, selection := range selections {
		if err := selection.CheckUnselected(); err != nil {
			c.check(fmt.Errorf("stream %q: %w", selection.ID, err))
		}
		stream := incremental.StreamOf(source, selection, shared)
		read.Tables, read.Streams[selection.Table.Name] = append(read.Tables, selection.Table.Name), stream
		sorted, started, lookedBack = sorted || stream.Sorted != nil, started || stream.StartDate != "", lookedBack || stream.Lookback != 0
		detects = detects || stream.DetectDeletes
	}
	switch {
	case shared.Sorted != nil && !sorted:
		c.fail("is_sorted needs a stream with a replication key, and the catalog selects none")
	case shared.StartDate != "" && !started:
		c.fail("start_date needs a stream whose replication key is a date, and the catalog selects none")
	case shared.DetectDeletes && !detects:
		c.fail("detect_deletes needs a stream that tap reads by a replication key, and the catalog selects none")
	case shared.Lookback != 0 && !lookedBack:
		c.fail("lookback needs a stream whose replication key is a date, and the catalog selects none")
	}
}
