package flowdsl

import (
	"context"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"strings"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/graph"
	"tap/runtime/script/stdlib"
)

// dataSource is a connection, saved or not. Any attribute that is no method is a table.
type dataSource struct {
	object
	spec graph.DataSource
}

// Type says of one that is only assumed that it is, since it is then in a place where no data source belongs.
func (d *dataSource) Type() string {
	if d.isAssumed() {
		return "the undefined name " + d.spec.Name
	}
	return "DataSource"
}

func (d *dataSource) AttrNames() []string { return methodNames(d.methods()) }

// String leaves out the options, which may hold secrets.
func (d *dataSource) String() string {
	if d.isAssumed() {
		return "<" + d.Type() + ">"
	}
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
	if !c.given("options") {
		options = new(starlark.Dict)
	} else if !ok {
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

// setter declares the method that sets one of the connector's options. It is not
// among the methods, so that a table may have the name of an option.
func (d *dataSource) setter(name string) (declaration, error) {
	driver, err := d.session.control.Home().Driver(d.spec.Driver)
	if err != nil {
		return declaration{}, err
	}
	option, err := driver.Option(name)
	if name == "db" && err != nil { // as TapFlow spells it
		option, err = driver.Option("database")
	}
	if err != nil {
		var options []string
		for _, option := range driver.Options {
			options = append(options, option.Name)
		}
		unknown := fmt.Errorf("%s has no method %q%s", d.Type(), name, spell.Hint(name, append(d.AttrNames(), options...)))
		return declaration{}, connectors.WithRemedy(unknown, "the options of %s, each of which has a method that sets it, are %s", driver.Name, strings.Join(options, ", "))
	}
	return declaration{name: name, params: []param{required("value", option.Help)}, run: func(c *call) starlark.Value {
		settings := maps.Collect(maps.All(d.spec.Settings))
		delete(settings, option.Name)
		if c.given("value") {
			settings[option.Name] = c.setting(option, c.values["value"])
		}
		if c.err == nil {
			d.spec.Settings = settings
		}
		return d
	}}, nil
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
				role := c.role("type")
				if c.err == nil {
					c.receiver.(*dataSource).spec.Role = role
				}
				return c.receiver
			},
		},
		{
			name: "save", summary: "Tests the connection and stores it. Saving a name again updates it.",
			example: `DataSource("sqlite", "Local", {"path": "local.db"}).save()`,
			run:     saveDataSource,
		},
		{
			name: "delete", summary: "Forgets it, unless a saved flow uses it. The database is not touched.",
			example: "DataSource(\"sqlite\", \"Scratch\", {\"path\": \"scratch.db\"}).save()\nScratch.delete()",
			run: func(c *call) starlark.Value {
				name := c.receiver.(*dataSource).spec.Name
				if check := CheckOf(c.ctx()); check != nil {
					c.check(check.skip(c.origin(), "delete "+name))
					if check.declared != nil {
						return starlark.None
					}
				}
				if c.err == nil && c.check(c.session.control.Home().DeleteDataSource(name)) {
					c.session.echo("Data source deleted: %s", name)
				}
				return starlark.None
			},
		},
	}
}

func saveDataSource(c *call) starlark.Value {
	d, s, check := c.receiver.(*dataSource), c.session, CheckOf(c.ctx())
	if (check == nil || check.declared == nil) && !c.check(s.agreeToMove(c.ctx(), d.spec)) {
		return d
	}
	saved, err := s.control.Home().SaveDataSource(c.ctx(), d.spec)
	if check != nil {
		check.noteDataSource(c, d.spec.Name, saved, err)
	} else if c.check(err) {
		d.spec = saved
		s.say("load schema status: finished")
	}
	return d
}

// agreeToMove warns if a data source would lead flows to another database, and at a terminal prompt it asks.
func (s *Session) agreeToMove(ctx context.Context, source graph.DataSource) error {
	warning := s.control.WarnOfMove(ctx, source)
	if warning == "" {
		return nil
	}
	s.warn([]string{warning})
	if s.options.Interactive && s.options.Confirm != nil && !s.options.Confirm(fmt.Sprintf("Point %s at the other database (y/[n]):", source.Name)) {
		return fmt.Errorf("%s is left as it was", source.Name)
	}
	return nil
}

// reference is the result of env or of file.
type reference struct {
	object
	env, file string
}

func (r reference) String() string         { return fmt.Sprintf("%s(%q)", r.Type(), r.env+r.file) }
func (r reference) setting() graph.Setting { return graph.Setting{Env: r.env, File: r.file} }

func (r reference) Type() string {
	if r.file != "" {
		return "file"
	}
	return "env"
}

func newFileReference(c *call) starlark.Value {
	path, err := filepath.Abs(c.word("path"))
	c.check(err)
	return reference{file: path}
}

// The limits of one option. A list that holds itself meets the first, and one
// that holds another many times over the second.
const (
	maxOptionDepth  = 100
	maxOptionValues = 100_000
)

// setting reads the value of a data source's option.
func (c *call) setting(option connectors.Option, v starlark.Value) graph.Setting {
	name := "option " + option.Name
	if held, ok := v.(reference); ok {
		return held.setting()
	}
	if option.Type == connectors.OptionJSON {
		setting := (&nestedReader{call: c, option: name}).read(name, v, 0)
		if setting.List == nil && setting.Dict == nil {
			c.want(name, "a list or a dict", v)
		}
		return setting
	}
	switch v.(type) {
	case starlark.Int, starlark.Float, starlark.Bool:
		return graph.Setting{Text: strings.ToLower(v.String())}
	default:
		return graph.Setting{Text: c.asText(name, v)}
	}
}

// nestedReader reads the lists and dicts of one option.
type nestedReader struct {
	*call
	option string
	count  int
}

func (r *nestedReader) read(path string, v starlark.Value, depth int) graph.Setting {
	r.count++
	if r.count > maxOptionValues {
		r.fail("%s holds more than %d values", r.option, maxOptionValues)
	} else if depth > maxOptionDepth {
		r.fail("%s is nested more than %d levels deep", r.option, maxOptionDepth)
	}
	if r.err != nil {
		return graph.Setting{}
	}
	if dict, ok := v.(*starlark.Dict); ok {
		entries := []graph.Entry{}
		for key, item := range dict.Entries() {
			name := r.asText("a key of "+path, key)
			entries = append(entries, graph.Entry{Key: name, Setting: r.read(path+"."+name, item, depth+1)})
		}
		return graph.Setting{Dict: entries}
	}
	if elements, isList := items(v); isList {
		list := make([]graph.Setting, len(elements))
		for i, element := range elements {
			list[i] = r.read(fmt.Sprintf("%s[%d]", path, i), element, depth+1)
		}
		return graph.Setting{List: list}
	}
	return r.scalar(path, v)
}

func (r *nestedReader) scalar(path string, v starlark.Value) graph.Setting {
	switch v := v.(type) {
	case reference:
		return v.setting()
	case starlark.String:
		return graph.Setting{Text: r.asText(path, v)}
	case starlark.NoneType:
		return graph.Setting{Literal: "null"}
	case starlark.Bool, starlark.Int, stdlib.Decimal:
		return graph.Setting{Literal: strings.ToLower(v.String())}
	case starlark.Float:
		if f := float64(v); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return graph.Setting{Literal: v.String()}
		}
	}
	r.want(path, "text, a finite number, True, False, None, env(), file(), a list or a dict", v)
	return graph.Setting{}
}
