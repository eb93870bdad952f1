package flowdsl

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/graph"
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
	read.DataSource, read.Tables = c.tables(read.Pattern == "" && !c.given("catalog"))
	switch {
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
	if c.given("catalog") {
		c.applyCatalog(&read)
	}
	return &source{object: object{c.session}, read: read}
}

// child reads a lookup's table, which may be a Source of one table.
func (c *call) child(name string) *graph.Lookup {
	from, isSource := c.values[name].(*source)
	if !isSource {
		dataSource, table := c.oneTable(name)
		return &graph.Lookup{DataSource: dataSource, Table: table}
	}
	read := from.read
	if len(read.Tables) != 1 {
		c.check(connectors.WithRemedy(errors.New("a lookup reads exactly one table"), "name it with Source(..., table=)"))
		return &graph.Lookup{}
	}
	c.check(checkAsChild(read))
	return &graph.Lookup{DataSource: read.DataSource, Table: read.Tables[0], Stream: read.StreamOf(read.Tables[0])}
}

// setRead makes a method that changes a copy of the settings, and keeps it if all went well.
func setRead(change func(*call, *graph.Read)) func(*call) starlark.Value {
	return func(c *call) starlark.Value {
		s := c.receiver.(*source)
		read := s.read
		if change(c, &read); s.isChild {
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
