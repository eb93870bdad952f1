package flowdsl

import (
	"fmt"

	"go.starlark.net/starlark"

	"tap/runtime/graph"
)

// dataSource is a connection, saved or not. Any attribute that is no method is a table.
type dataSource struct {
	object
	spec graph.DataSource
}

func (d *dataSource) Type() string        { return "DataSource" }
func (d *dataSource) AttrNames() []string { return methodNames(d.methods()) }

// String leaves out the options, which may hold secrets.
func (d *dataSource) String() string {
	return maskURLs(fmt.Sprintf("DataSource(%q, %q)", d.spec.Driver, d.spec.Name))
}

func (d *dataSource) Attr(name string) (starlark.Value, error) {
	if method, err := d.method(d, name); err == nil {
		return method, nil
	}
	return table{d.object, d, name}, nil
}

// Get gives a table whose name is no identifier, as in Shop["order items"].
func (d *dataSource) Get(key starlark.Value) (v starlark.Value, found bool, err error) {
	name, ok := key.(starlark.String)
	if !ok || name == "" {
		return nil, false, fmt.Errorf("got %s, want the name of a table", key.Type())
	}
	return table{d.object, d, string(name)}, true, nil
}

func newDataSource(c *call) starlark.Value {
	kind, name, role := c.word("kind"), c.word("name"), c.role("type")
	driver, err := c.session.control.Home().Driver(kind)
	if !c.check(err) {
		return nil
	}
	options, ok := c.values["options"].(*starlark.Dict)
	if !ok {
		c.want("options", "a dict", c.values["options"])
		return nil
	}
	settings := map[string]graph.Setting{}
	for key, v := range options.Entries() {
		option, err := driver.Option(c.asText("the name of an option", key))
		if c.check(err) && v != starlark.None {
			settings[option.Name] = c.setting(option, v)
		}
	}
	return &dataSource{object{c.session}, graph.DataSource{Name: name, Driver: driver.Name, Role: role, Settings: settings}}
}

func (c *call) role(name string) graph.Role {
	return graph.Role(c.choice(name, string(graph.RoleSource), string(graph.RoleTarget), string(graph.RoleBoth)))
}

func (*dataSource) methods() []declaration {
	return []declaration{
		{
			name: "type", summary: "Says whether flows may read it, write to it, or both.",
			params:  []param{required("type", "source, target or source_and_target")},
			example: `DataSource("sqlite", "Archive", {"path": "archive.db"}).type("target").save()`,
			run: func(c *call) starlark.Value {
				if role := c.role("type"); c.err == nil {
					c.receiver.(*dataSource).spec.Role = role
				}
				return c.receiver
			},
		},
		{
			name: "save", summary: "Tests the connection and stores it. Saving a name again updates it.",
			example: `DataSource("sqlite", "Local", {"path": "local.db"}).save()`,
			run: func(c *call) starlark.Value {
				d := c.receiver.(*dataSource)
				saved, err := c.session.control.Home().SaveDataSource(c.ctx(), d.spec)
				if check := CheckOf(c.ctx()); check != nil {
					check.noteDataSource(c, d.spec.Name, err)
				} else if c.check(err) {
					d.spec = saved
					c.session.say("load schema status: finished")
				}
				return d
			},
		},
		{
			name: "delete", summary: "Forgets it, unless a saved flow uses it. The database is not touched.",
			example: "DataSource(\"sqlite\", \"Scratch\", {\"path\": \"scratch.db\"}).save()\nScratch.delete()",
			run: func(c *call) starlark.Value {
				name := c.receiver.(*dataSource).spec.Name
				if check := CheckOf(c.ctx()); check != nil {
					c.check(check.skip(c.origin(), "delete "+name))
				}
				if c.err == nil && c.check(c.session.control.Home().DeleteDataSource(name)) {
					c.session.echo("Data source deleted: %s", name)
				}
				return starlark.None
			},
		},
	}
}

// envReference is the result of env.
type envReference struct {
	object
	name string
}

func (e envReference) Type() string   { return "env" }
func (e envReference) String() string { return fmt.Sprintf("env(%q)", e.name) }
