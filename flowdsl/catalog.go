package flowdsl

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/internal/singer"
	"tap/internal/spell"
	"tap/runtime/graph"
	"tap/runtime/incremental"
	"tap/runtime/script/stdlib"
)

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
func (c *call) catalog(name string) (catalog *singer.Catalog) {
	var err error
	switch v := c.values[name].(type) {
	case starlark.String:
		path := c.word(name)
		if caller := c.position(); caller.IsValid() && !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(caller.Filename()), path)
		}
		catalog, err = singer.ReadCatalog(path)
	case *starlark.Dict, *starlark.List:
		var value connectors.Value
		if value, err = stdlib.ToValue(v, connectors.Null()); err == nil {
			catalog, err = singer.ParseCatalog(name, connectors.AppendJSON(nil, value))
		}
	default:
		c.want(name, "a file's path or a dict", v)
	}
	c.check(err)
	return catalog
}

func (c *call) narrow(selections []singer.Selection, tables []string) []singer.Selection {
	if tables == nil {
		return selections
	}
	var selected []string
	for _, selection := range selections {
		selected = append(selected, selection.Table.Name)
	}
	var narrowed []singer.Selection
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
func (c *call) setStreams(read *graph.Read, source connectors.Source, selections []singer.Selection) {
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
