package flowdsl

import (
	"errors"
	"fmt"
	"strings"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/home"
)

func endpointMethods() []declaration {
	return []declaration{
		{
			name: "read_from", summary: "Starts the flow, or another branch of it, from a table or a Source.",
			params: []param{
				required("source", `A table, as "DB.table" or DB.table, or a Source`),
				optional("filter", starlark.None, "A condition, as for the filter method; it is never passed to the server"),
				optional("query", starlark.None, "SQL whose result stands in for the table; it needs full_sync() or a replication_key"),
			},
			example: `Flow("paid").read_from(Shop.orders, filter="status = 'paid'").write_to(Views.paid).save()`,
			run:     readFrom,
		},
		{
			name: "write_to", summary: "Writes the rows to a target. A second call adds another target.",
			params: []param{
				required("target", "A table; a data source, where tables keep their names; or a Sink", "sink"),
				optional("pk", starlark.None, "The fields of the target's key; by default the source's key, followed through renames"),
				optional("on_delete", starlark.String("delete"), "What becomes of a row that is gone: delete, ignore, or mark, which sets _deleted_at"),
				optional("shared", starlark.False, "Others write this table too, so remove only the rows that this flow wrote, and let others remove any"),
				optional("mode", starlark.String("current"), "What a row of the target stands for: current, the row as it is now; history, one version of it; or changes, one change to it"),
				optional("atomic", starlark.False, "MongoDB takes whole source transactions, as a SQL target does by default"),
			},
			example: `flow.write_to("Views.order_history", pk=["order_id"], on_delete="mark")`,
			run:     writeTo,
		},
	}
}

func readFrom(c *call) starlark.Value {
	from, ok := c.values["source"].(*source)
	if !ok {
		dataSource, table := c.place("source", true)
		if table == "" {
			c.check(connectors.WithRemedy(fmt.Errorf("%q names no table", dataSource), `write "DB.table", or Source("DB", table_re=".*") for every table`))
		}
		from = &source{read: graph.Read{DataSource: dataSource, Tables: []string{table}}}
	}
	steps := []step{{Step: graph.Step{Read: &graph.Read{Query: c.optionalWord("query")}}, source: from}}
	if c.given("filter") {
		steps = append(steps, step{Step: graph.Step{Filter: &graph.Filter{Condition: c.condition("filter")}}})
	}
	if !c.given("query") {
		c.noteTables(from.read.DataSource, from.read.Tables, !ok)
	}
	return c.add("source added", steps...)
}

func writeTo(c *call) starlark.Value {
	to, ok := c.values["target"].(*sink)
	if !ok {
		dataSource, table := c.place("target", true)
		to = &sink{write: graph.Write{DataSource: dataSource, Tables: listOf(table)}}
	}
	write := &graph.Write{Key: c.optionalWords("pk"), Shared: c.flag("shared"), Atomic: c.flag("atomic")}
	if choice := c.choice("mode", "current", string(graph.ModeHistory), string(graph.ModeChanges)); choice != "current" {
		write.Mode = graph.WriteMode(choice)
	}
	if choice := c.choice("on_delete", "delete", string(graph.OnDeleteIgnore), string(graph.OnDeleteMark)); choice != "delete" {
		write.OnDelete = graph.OnDelete(choice)
	}
	return c.add("sink added", step{Step: graph.Step{Write: write}, sink: to})
}

// table is a name in a data source. Whether it exists is for save to find out.
type table struct {
	object
	owner *dataSource
	name  string
}

func (t table) Type() string   { return "table" }
func (t table) Name() string   { return t.name }
func (t table) String() string { return t.owner.spec.Name + "." + t.name }

// Hash lets a table be a key in the arguments of simulate.
func (t table) Hash() (uint32, error) { return starlark.String(t.String()).Hash() }

// CallInternal is reached by the setter of an option, or by a misspelt method of the data source.
func (t table) CallInternal(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	if _, err := t.method(t.owner, t.name); err == nil {
		return nil, fmt.Errorf("%s is a table, not a method", t)
	}
	setter, err := t.owner.setter(t.name)
	if err != nil {
		return nil, err
	}
	return setter.bound(t.session, t.owner, t.name).CallInternal(thread, args, kwargs)
}

// place reads a data source, and the table if one is named: from either's value,
// from "DB.table" or "DB", or after use from "table". With bare unset, text with
// no dot is always a data source.
func (c *call) place(name string, bare bool) (dataSourceName, tableName string) {
	switch v := c.values[name].(type) {
	case *dataSource:
		return v.spec.Name, ""
	case table:
		return v.owner.spec.Name, v.name
	case starlark.String:
	default:
		c.want(name, `a table such as "DB.table"`, v)
		return "", ""
	}
	text := c.word(name)
	dataSourceName, tableName, dotted := strings.Cut(text, ".")
	if dotted && (dataSourceName == "" || tableName == "") {
		c.fail(`%s is %q; want "DB.table"`, name, text)
	}
	if !dotted && bare && c.session.using != "" {
		if _, err := c.session.control.Home().DataSource(text); errors.Is(err, home.ErrNotFound) {
			return c.session.using, text
		}
	}
	return dataSourceName, tableName
}

// oneTable is place where a table must be named.
func (c *call) oneTable(name string) (dataSourceName, tableName string) {
	dataSourceName, tableName = c.place(name, true)
	if tableName == "" {
		c.check(connectors.WithRemedy(fmt.Errorf("%q names no table", dataSourceName), `write "DB.table", or choose a data source with: use DB`))
	}
	return dataSourceName, tableName
}

// tables reads the connection and table arguments of a Source or a Sink.
func (c *call) tables(bare bool) (dataSourceName string, names []string) {
	dataSourceName, named := c.place("connection", bare && !c.given("table"))
	switch {
	case !c.given("table"):
		return dataSourceName, listOf(named)
	case named != "":
		c.fail("the connection already names the table %s; leave out table=", named)
	}
	for _, v := range c.flattened("table") {
		if t, ok := v.(table); ok && t.owner.spec.Name == dataSourceName {
			v = starlark.String(t.name)
		}
		names = append(names, c.asWord("table", v))
	}
	return dataSourceName, names
}

func listOf(name string) []string {
	if name == "" {
		return nil
	}
	return []string{name}
}
