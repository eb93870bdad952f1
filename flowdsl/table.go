package flowdsl

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/home"
)

// table is a name in a data source. Whether it exists is for save to find out.
type table struct {
	object
	owner *dataSource
	name  string
}

func (t table) Type() string   { return "table" }
func (t table) Name() string   { return t.name }
func (t table) String() string { return t.owner.spec.Name + "." + t.name }

// CallInternal is reached by a misspelt method of the data source.
func (t table) CallInternal(*starlark.Thread, starlark.Tuple, []starlark.Tuple) (starlark.Value, error) {
	_, err := t.method(t.owner, t.name)
	return nil, cmp.Or(err, fmt.Errorf("%s is a table, not a method", t))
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
