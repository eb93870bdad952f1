package export

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/graph"
)

// dataSource lists the options in the order of their declarations.
func dataSource(source graph.DataSource, driver connectors.Driver) string {
	var options []expr
	for _, option := range driver.Options {
		if value, given := source.Settings[option.Name]; given {
			options = append(options, entry(option.Name, optionValue(option, value)))
		}
	}
	return call("DataSource", text(source.Driver), text(source.Name), dict(options...)).
		then(source.Role != graph.RoleBoth, "type", text(string(source.Role))).then(true, "save").layout("")
}

func optionValue(option connectors.Option, value graph.Setting) expr {
	port, _ := strconv.Atoi(value.Text)
	switch {
	case option.Type == connectors.OptionPort && strconv.Itoa(port) == value.Text:
		return number(port)
	case option.Type == connectors.OptionBool && (value.Text == "true" || value.Text == "false"):
		return literal(value.Text)
	}
	return setting(value)
}

func setting(value graph.Setting) expr {
	switch {
	case value.Env != "":
		return call("env", text(value.Env))
	case value.File != "":
		return call("file", text(value.File))
	case value.Literal != "":
		return literal(value.Literal)
	case value.List != nil:
		return list(each(value.List, setting)...)
	case value.Dict != nil:
		return dict(each(value.Dict, func(e graph.Entry) expr { return entry(e.Key, setting(e.Setting)) })...)
	}
	return text(value.Text)
}

// literal spells JSON's null, booleans and numbers, with every digit.
func literal(json string) expr {
	switch float, _ := strconv.ParseFloat(json, 64); {
	case json == "null":
		return token("None")
	case json == "true" || json == "false":
		return boolean(json == "true")
	case strings.Trim(json, "-0123456789") == "" || starlark.Float(float).String() == json:
		return token(json)
	}
	return call("Decimal", text(json))
}

// sourceConnections is the max_connections of a Source that is given none. A
// table that is read with no Source has zero.
const sourceConnections = 4

// place gives the first arguments of a Source or a Sink.
func place(dataSource string, tables []string) []expr {
	if len(tables) == 1 {
		return []expr{text(dataSource + "." + tables[0])}
	}
	return []expr{text(dataSource), keyword(len(tables) > 0, "table", texts(tables))}
}

func source(read graph.Read) expr {
	arguments, stream, tuning := place(read.DataSource, read.Tables), read.Stream, read.Tuning
	if len(read.Streams) > 0 {
		arguments, stream = []expr{text(read.DataSource), catalog(read).after("catalog=")}, shared(read)
	}
	e := call("Source", append(arguments,
		keyword(read.Pattern != "", "table_re", text(read.Pattern)),
		keyword(len(read.Excluded) > 0, "exclude_tables", texts(read.Excluded)),
		keyword(len(stream.KeyProperties) > 0, "key_properties", texts(stream.KeyProperties)),
		keyword(stream.ReplicationKey != "", "replication_key", text(stream.ReplicationKey)),
		keyword(stream.Sorted != nil, "is_sorted", boolean(stream.Sorted != nil && *stream.Sorted)),
		keyword(stream.StartDate != "", "start_date", text(stream.StartDate)),
		keyword(stream.Lookback != 0, "lookback", duration(stream.Lookback)),
		keyword(stream.DetectDeletes, "detect_deletes", boolean(true)),
		keyword(tuning.PollInterval != 0, "poll_interval", duration(tuning.PollInterval)),
		keyword(tuning.MaxRowsPerSecond != 0, "max_rows_per_second", number(tuning.MaxRowsPerSecond)),
		keyword(cmp.Or(tuning.MaxConnections, sourceConnections) != sourceConnections, "max_connections", number(tuning.MaxConnections)),
	)...).
		then(read.DDL, "enableDDL").
		then(read.PreImage, "enablePreImage").
		then(read.ChangedOnly, "disable_filling_modified_data").
		then(tuning.LoadBatch != 0, "initial_read_size", number(tuning.LoadBatch)).
		then(tuning.LogBatch != 0, "increase_read_size", number(tuning.LogBatch))
	if tuning.MaxConnections == 0 {
		return unwrapped(e)
	}
	return e
}

// unwrapped gives just the name that a Source or a Sink holds, if it has nothing else.
func unwrapped(e expr) expr {
	if len(e.items) == 1 && e.close == ")" {
		return e.items[0]
	}
	return e
}

// shared finds the settings that a Source gave to all its catalog's streams that could take them.
func shared(read graph.Read) (all graph.Stream) {
	for _, stream := range read.Streams {
		all.Sorted, all.StartDate, all.Lookback = cmp.Or(all.Sorted, stream.Sorted), cmp.Or(all.StartDate, stream.StartDate), cmp.Or(all.Lookback, stream.Lookback)
		all.DetectDeletes = all.DetectDeletes || stream.DetectDeletes
	}
	return all
}

// catalog is the least Singer catalog that makes a read's choices.
func catalog(read graph.Read) expr {
	return dict(entry("streams", list(each(read.Tables, func(table string) expr {
		stream := read.Streams[table]
		root := metadata(nil,
			entry("selected", boolean(true)),
			when(stream.Method != graph.MethodDefault, entry("replication-method", text(string(stream.Method)))),
			when(stream.ReplicationKey != "", entry("replication-key", text(stream.ReplicationKey))),
			when(len(stream.KeyProperties) > 0, entry("table-key-properties", texts(stream.KeyProperties))))
		fields := each(stream.Unselected, func(path []string) expr { return metadata(path, entry("selected", boolean(false))) })
		return dict(entry("stream", text(table)), entry("metadata", list(slices.Insert(fields, 0, root)...)))
	})...)))
}

func metadata(path []string, entries ...expr) expr {
	var breadcrumb []string
	for _, name := range path {
		breadcrumb = append(breadcrumb, "properties", name)
	}
	return dict(entry("breadcrumb", texts(breadcrumb)), entry("metadata", dict(entries...)))
}

// duration uses the largest unit that gives a whole number.
func duration(d time.Duration) expr {
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}
	i := slices.IndexFunc(units, func(unit time.Duration) bool { return d%unit == 0 })
	return text(fmt.Sprintf("%d%s", int64(d/units[i]), []string{"d", "h", "m", "s", "ms", "us", "ns"}[i]))
}

func writeTo(write graph.Write) []expr {
	tuning := write.Tuning
	var skipped []string
	if write.CopySchema != nil {
		skipped = write.CopySchema.Skip
	}
	sink := call("Sink", place(write.DataSource, write.Tables)...).
		then(write.Existing != graph.KeepData, string(write.Existing)).
		then(write.CopySchema != nil, "copy_schema", keyword(len(skipped) > 0, "skip", texts(skipped))).
		then(tuning.LoadThreads != 0, "set_init_thread", number(tuning.LoadThreads)).
		then(tuning.CDCThreads != 0, "set_cdc_threads", number(tuning.CDCThreads)).
		then(tuning.Batch != 0, "set_write_batch", number(tuning.Batch)).
		then(tuning.WaitMillis != 0, "set_write_wait", number(tuning.WaitMillis))
	return []expr{
		unwrapped(sink),
		keyword(len(write.Key) > 0, "pk", texts(write.Key)),
		keyword(write.OnDelete != graph.OnDeleteRemove, "on_delete", text(string(write.OnDelete))),
		keyword(write.Mode != graph.ModeCurrent, "mode", text(string(write.Mode))),
		keyword(write.Atomic, "atomic", boolean(true)),
		keyword(write.Shared, "shared", boolean(true)),
	}
}
