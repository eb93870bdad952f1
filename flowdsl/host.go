package flowdsl

import (
	"errors"
	"slices"

	"go.starlark.net/starlark"

	"tap/runtime/home"
	"tap/runtime/script/dialect"
	"tap/runtime/script/stdlib"
)

// host supplies a session's own globals: its functions and the saved data sources.
type host struct {
	session *Session
	fixed   starlark.StringDict
}

func newHost(s *Session) host {
	fixed := starlark.StringDict{
		"FilterType":    enum("FilterType", keepRows, deleteRows),
		"RowFilterType": enum("RowFilterType", retainRows, discardRows),
		dialect.LastFunc: starlark.NewBuiltin("dot", func(*starlark.Thread, *starlark.Builtin, starlark.Tuple, []starlark.Tuple) (starlark.Value, error) {
			return s.lastValue()
		}),
		dialect.CommandFunc: starlark.NewBuiltin("command", s.runCommand),
	}
	for _, d := range functions() {
		for _, name := range d.names() {
			fixed[name] = d.bound(s, nil, name)
		}
	}
	return host{s, fixed}
}

func enum(name string, choices ...string) starlark.Value {
	members := starlark.StringDict{}
	for _, choice := range choices {
		members[choice] = starlark.String(choice)
	}
	return stdlib.NewModule(name, members)
}

// Lookup reads the home each time, since another shell may have changed it.
func (h host) Lookup(name string) (starlark.Value, error) {
	if v, ok := h.fixed[name]; ok {
		return v, nil
	}
	saved, err := h.session.control.Home().DataSource(name)
	switch {
	case errors.Is(err, home.ErrNotFound):
		return h.session.assumeDataSource(name), nil
	case err != nil:
		return nil, err
	default:
		return &dataSource{object{h.session}, saved}, nil
	}
}

func (h host) Names() []string {
	names := h.fixed.Keys()
	saved, _ := h.session.control.Home().DataSources() // for a hint, those that can be read will do
	for _, source := range saved {
		names = append(names, source.Name)
	}
	return names
}

func (s *Session) runCommand(thread *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var line string
	if err := starlark.UnpackArgs(b.Name(), args, kwargs, "line", &line); err != nil || s.options.Command == nil {
		return starlark.None, err
	}
	run := s.options.Command(line)
	if run == nil { // its word has become a variable since the line was read
		return starlark.None, nil
	}
	err := run(stdlib.Context(thread))
	if err != nil && s.options.Interactive {
		err = placedError{err}
	}
	return starlark.None, err
}

func functions() []declaration { return slices.Concat(flowFunctions(), assertFunctions()) }

func flowFunctions() []declaration {
	return []declaration{
		{
			name: "DataSource", summary: "Describes a connection. Once it is saved its name is a global, and Shop.orders is one of its tables.",
			params: []param{
				required("kind", "The connector, such as mysql, mongodb or sqlite", "connector"),
				required("name", "The name that flows will use"),
				optional("options", starlark.None, "A dict of the connector's options; the shell lists them under h and the connector's name. "+
					`Each also has a method that sets it and chains, as in .host("db1").port(3306), where db stands for database and None unsets`, "config"),
				optional("type", starlark.String("source_and_target"), "As the method of that name"),
			},
			example: `DataSource("sqlite", "Local", {"path": "local.db"}).save()`,
			run:     newDataSource,
		},
		{
			name: "env", summary: "Stands for an environment variable in a data source's options, also inside a list or a dict, where it gives text. Only the name is stored, and the variable is read on connecting.",
			params:  []param{required("name", "The variable")},
			example: `remote = DataSource("mongodb", "Remote", {"uri": env("REMOTE_URI")})`,
			run:     func(c *call) starlark.Value { return reference{env: c.word("name")} },
		},
		{
			name: "file", summary: "Stands for the text of a file, wherever env may stand. Only the path is stored, and the file is read on each connection, " +
				"so a rotated secret is picked up. A final newline is not part of the text.",
			params:  []param{required("path", "The file. A relative path starts in the working folder, and is stored as an absolute one")},
			example: `remote = DataSource("mongodb", "Remote").uri(file("/run/secrets/remote_uri"))`,
			run:     newFileReference,
		},
		{
			name: "Flow", summary: "Starts an empty flow. Its builder methods change it in place and return it, so they chain.",
			params:  []param{required("name", "The name that it is saved under")},
			example: `flow = Flow("copy").read_from("Shop.orders").write_to("Views.orders_copy").save()`,
			run:     func(c *call) starlark.Value { return newFlow(c.session, c.word("name")) },
		},
		{
			name: "get_flow", summary: "Gives a saved flow, to run or to change.",
			params:  []param{required("name", "Its name or id")},
			example: `get_flow("orders").status()`,
			run:     getFlow,
		},
		{
			name: "flows", summary: "Gives the saved flows as a list, in order of name.",
			example: `failed = [f.name for f in flows() if f.status() == "error"]`,
			run:     listFlows,
		},
		{
			name: "Source", summary: "Chooses tables to read, and holds the settings for reading them. A setting counts until the flow is saved.",
			params: append([]param{
				required("connection", `A data source, or one table as "DB.table"`),
				optional("table", starlark.None, "A table's name, or a list of them"),
				optional("table_re", starlark.None, "A regular expression for whole table names, which also picks up tables made later"),
				optional("max_rows_per_second", starlark.None, "The fastest that each table is read by a load, a poll or verify. Lookups in the same data source follow it, unless they have a Source of their own"),
				optional("max_connections", starlark.MakeInt(defaultConnections), "The most connections that read tables. Of a flow's Sources on one data source, the lowest counts"),
			}, append(replicationParams(),
				optional("exclude_tables", starlark.None, "A regular expression for whole table names, or a list of them. They win over table_re, also for tables made later"),
			)...),
			example: `source = Source("Shop", table=["orders", "customers"], max_rows_per_second=5000)` + "\n" +
				`recent = Source("Shop.orders", replication_key="placed_at", start_date="2026-01-01", poll_interval="30s")`,
			run: newSource,
		},
		{
			name: "Sink", summary: "Chooses tables to write, and holds the settings for writing them. A setting counts until the flow is saved.",
			params: []param{
				required("connection", `A data source, or one table as "DB.table"`),
				optional("table", starlark.None, "A table's name, or a list that pairs in order with the source's; without it tables keep their names"),
			},
			example: `sink = Sink("Views", table=["all_orders", "all_customers"])`,
			run:     newSink,
		},
		{
			name: "init", summary: "Does nothing. TapFlow scripts call it to sign in, and here there is nothing to sign in to.",
			example: `init()`,
			run:     func(*call) starlark.Value { return starlark.None },
		},
	}
}
