package flowdsl

import (
	"errors"
	"fmt"
	"log/slog"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/runtime/script/stdlib"
	"tap/runtime/simulate"
)

const simulateExample = `run = Flow("big").read_from("Shop.orders").filter("total > 100").write_to("Views.big")` + "\n" +
	`    .simulate({"Shop.orders": [{"id": 1, "total": 5}, {"id": 2, "total": 500}]})` + "\n"

func simulateMethods() []declaration {
	return []declaration{{
		name: "simulate", summary: "Runs the flow over rows in memory, with no database, and gives a Run to read and to change. The flow need not be saved.",
		params: []param{
			required("tables", `A dict from each "DB.table" that the flow reads to a list of its rows, which are dicts`),
			optional("keys", starlark.None, `A dict from "DB.table" to the field of its key, or a list of fields; by default _id or id`),
		},
		example: simulateExample + `print(run.rows("Views.big"))`,
		run:     simulateFlow,
	}}
}

func simulateFlow(c *call) starlark.Value {
	f, s := c.receiver.(*flow), c.session
	options := simulate.Options{
		Tables: map[string][]connectors.Record{}, Keys: map[string][]string{},
		Log: rowtext.Logger(s.options.Stderr, slog.LevelWarn), ScriptLog: rowtext.Logger(s.options.Stderr, slog.LevelInfo),
	}
	c.eachTable("tables", `{"DB.table": [{"id": 1}]}`, func(name string, rows starlark.Value) {
		if _, isList := items(rows); !isList {
			c.want(name, "a list of rows", rows)
		}
		options.Tables[name] = c.records(name, rows)
	})
	if c.given("keys") {
		c.eachTable("keys", `{"DB.table": "id"}`, func(name string, key starlark.Value) {
			fields, isList := items(key)
			if !isList || len(fields) == 0 {
				fields = []starlark.Value{key}
			}
			for _, field := range fields {
				options.Keys[name] = append(options.Keys[name], c.asWord("the key of "+name, field))
			}
		})
	}
	if f.hasStep(func(s step) bool { return s.source != nil && s.source.lacksCatalog }) {
		c.check(connectors.WithRemedy(errors.New("a catalog is matched with its data source, and a test connects to none"),
			"build the flow in a function that takes its source, and give it a table in the test"))
	}
	if c.err != nil {
		return nil
	}
	started, err := simulate.Start(c.ctx(), f.graph(), options)
	c.check(err)
	return &simulation{object{s}, f.name, started}
}

// eachTable reads a dict whose keys are tables.
func (c *call) eachTable(name, example string, visit func(table string, v starlark.Value)) {
	dict, ok := c.values[name].(*starlark.Dict)
	if !ok {
		c.want(name, "a dict such as "+example, c.values[name])
		return
	}
	for key, v := range dict.Entries() {
		visit(c.tableName("a key of "+name, key), v)
	}
}

// tableName reads a table as "DB.table".
func (c *call) tableName(name string, v starlark.Value) string {
	if t, ok := v.(table); ok {
		return t.String()
	}
	return c.asWord(name, v)
}

// records reads a row, or a list of them.
func (c *call) records(name string, v starlark.Value) []connectors.Record {
	list, isList := items(v)
	if !isList {
		list = []starlark.Value{v}
	}
	var rows []connectors.Record
	for i, item := range list {
		label := fmt.Sprintf("%s: row %d", name, i+1)
		if _, ok := item.(*starlark.Dict); !ok {
			c.want(label, "a dict", item)
		}
		row := c.rowValue(label, item)
		if c.err != nil {
			return nil
		}
		rows = append(rows, row.Object())
	}
	return rows
}

func (c *call) rowValue(name string, v starlark.Value) connectors.Value {
	value, err := stdlib.ToValue(v, connectors.Null())
	if err != nil {
		c.fail("%s: %w", name, err)
	}
	return value
}

// simulation is the result of simulate.
type simulation struct {
	object
	flow string
	run  *simulate.Run
}

func (s *simulation) Type() string                             { return "Run" }
func (s *simulation) String() string                           { return fmt.Sprintf("<Run of %q>", s.flow) }
func (s *simulation) AttrNames() []string                      { return methodNames(s.methods()) }
func (s *simulation) Attr(name string) (starlark.Value, error) { return s.method(s, name) }

func (s *simulation) methods() []declaration {
	read := required("table", `A table that the flow reads, as "DB.table"`)
	return []declaration{
		{
			name: "rows", summary: "Gives the rows that a target holds now, as a list of dicts in the order of its key.",
			params:  []param{required("table", `A table that the flow writes, as "DB.table"`)},
			example: simulateExample + `assert_eq(run.rows("Views.big"), [{"id": 2, "total": 500}])`,
			run:     s.rows,
		},
		{
			name: "upsert", summary: "Inserts a source row, or replaces the whole row that has its key, and returns once the targets have the change.",
			params:  []param{read, required("row", "A dict, or a list of them for one transaction", "rows")},
			example: simulateExample + `run.upsert("Shop.orders", {"id": 2, "total": 1})`,
			run: func(c *call) starlark.Value {
				name := c.tableName("table", c.values["table"])
				rows := c.records(name, c.values["row"])
				if c.err == nil {
					c.check(s.run.Upsert(c.ctx(), name, rows))
				}
				return s
			},
		},
		{
			name: "delete", summary: "Deletes a source row, and returns once the targets have the change.",
			params:  []param{read, required("key", "The value of its key, a list for a key of several fields, or a dict that has those fields", "row")},
			example: simulateExample + `run.delete("Shop.orders", 2)`,
			run: func(c *call) starlark.Value {
				name, key := c.tableName("table", c.values["table"]), c.rowValue("key", c.values["key"])
				if c.err == nil {
					c.check(s.run.Delete(c.ctx(), name, key))
				}
				return s
			},
		},
	}
}

func (s *simulation) rows(c *call) starlark.Value {
	rows, err := s.run.Rows(c.tableName("table", c.values["table"]))
	if !c.check(err) {
		return nil
	}
	objects := make([]connectors.Value, len(rows))
	for i, row := range rows {
		objects[i] = connectors.Object(row)
	}
	list, err := stdlib.FromValue(connectors.Array(objects))
	c.check(err)
	return list
}
