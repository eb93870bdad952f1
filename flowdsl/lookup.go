package flowdsl

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/graph"
)

func lookupMethod() declaration {
	return declaration{
		name: "lookup", summary: "Embeds the matching rows of another table or flow, as a left join that stays live. " +
			"With no match an object is null and an array is empty. Lookups nest by path.",
		params: []param{
			required("from_table_name", `The table, as "DB.table", DB.table or a Source of one table, in any data source. `+
				"Or a Flow with no write_to, which needs no save: its steps are taken as they are when this flow is saved, and run with this flow's settings", "table", "source"),
			optional("relation", starlark.None, "A list of [parent path, child field] that must be equal; two columns of one database are compared as it compares them"),
			optional("embed_path", starlark.String(""), "Where the match goes; empty flattens an object into its parent, where no two fields may share a name, and puts an array under its table's name", "path"),
			optional("embed_type", starlark.String("object"), "object for the first match, or array for all", "type"),
			optional("includes", starlark.None, "The child's fields to embed, as a list or separated by commas; by default all"),
			optional("filter", starlark.None, "A SQL condition on the child"),
			optional("on", starlark.None, "In place of relation: a field that both sides have, a list of those, or a dict from parent path to child field"),
			optional("required", starlark.False, "Drop a parent with no match, as an inner join does"),
			optional("order_by", starlark.None, `The order of the matches, as in "placed_at desc"; by default that of their key`),
			optional("limit", starlark.None, "The most matches in an array"),
		},
		example: "spend = Flow(\"spend\").read_from(\"Shop.orders\").group_by(\"customer_id\").aggregate(total=\"sum(total)\")\n" +
			"flow.lookup(\"Shop.items\", on=\"order_id\", path=\"items\", type=\"array\")\n" +
			"    .lookup(\"Shop.products\", relation=[[\"items.sku\", \"sku\"]], path=\"items.product\", includes=\"title\")\n" +
			`    .lookup(spend, on="customer_id", path="spend")`,
		run: lookup,
	}
}

func lookup(c *call) starlark.Value {
	added := c.child("from_table_name")
	spec := added.Lookup
	spec.Relation, spec.Path = c.relation(), c.text("embed_path")
	spec.Array = c.choice("embed_type", "object", "array") == "array"
	spec.Includes, spec.Required = c.includes(), c.flag("required")
	if c.given("filter") {
		spec.Filter = c.condition("filter")
	}
	if c.given("order_by") {
		spec.OrderBy = c.order("order_by")
	}
	if c.given("limit") {
		spec.Limit = c.count("limit", math.MaxInt32)
	}
	if added.chain != nil {
		return c.add(fmt.Sprintf("flow %s added as child table", added.chain.name), added)
	}
	c.noteTables(spec.DataSource, listOf(spec.Table), added.source == nil)
	return c.add(fmt.Sprintf("new table %s added as child table", spec.Table), added)
}

// child starts a lookup's step from its table, which may be a Source of one table, or a Flow.
func (c *call) child(name string) step {
	spec := &graph.Lookup{}
	added := step{Step: graph.Step{Lookup: spec}}
	switch from := c.values[name].(type) {
	case *flow:
		added.chain = from
		c.check(from.checkAsChildOf(c.receiver.(*flow)))
	case *source:
		added.source = from
		if len(from.read.Tables) != 1 {
			c.check(connectors.WithRemedy(errors.New("a lookup reads exactly one table"), "name it with Source(..., table=)"))
			break
		}
		c.check(checkAsChild(from.read))
		spec.DataSource, spec.Table = from.read.DataSource, from.read.Tables[0]
		spec.Stream = from.read.StreamOf(spec.Table)
	default:
		spec.DataSource, spec.Table = c.oneTable(name)
	}
	return added
}

func (f *flow) checkAsChildOf(parent *flow) error {
	switch {
	case f == parent || f.hasStep(func(s step) bool { return s.chain == parent }):
		return connectors.WithRemedy(fmt.Errorf("flow %s would contain itself", parent.name), "make the child a Flow of its own, which may read the same table")
	case f.hasStep(func(s step) bool { return s.Write != nil }):
		return connectors.WithRemedy(fmt.Errorf("flow %s has a write_to, so it cannot be looked up", f.name), "leave out its write_to, or look up the table that it writes")
	case f.depends != nil:
		return connectors.WithRemedy(fmt.Errorf("flow %s is looked up, so it has no start of its own to put off", f.name), "call depend on %s instead", parent.name)
	case !f.isBroken() && (len(f.steps) == 0 || f.steps[0].Read == nil):
		return connectors.WithRemedy(fmt.Errorf("flow %s does not start with a source", f.name), `begin it with read_from("DB.table")`)
	}
	return nil
}

// withChain is a lookup that has a flow, as it stands now, for its child.
func withChain(spec graph.Lookup, child graph.Flow) *graph.Lookup {
	spec.Chain = &graph.Chain{Name: child.Name, Steps: child.Steps}
	if len(child.Steps) > 0 && child.Steps[0].Read != nil {
		read := child.Steps[0].Read
		spec.DataSource = read.DataSource
		if len(read.Tables) > 0 {
			spec.Table = read.Tables[0]
		}
	}
	return &spec
}

// relation reads the fields to join on, from relation or from on.
func (c *call) relation() (pairs [][2]string) {
	switch _, isDict := c.values["on"].(*starlark.Dict); {
	case c.given("on") && c.given("relation"):
		c.fail("give on or relation, not both")
	case c.given("relation"):
		return c.pairs("relation", "parent path", "child field")
	case isDict:
		return c.pairs("on", "parent path", "child field")
	case !c.given("on"):
		c.check(connectors.WithRemedy(errors.New("the fields to join on are missing"), `give on="field", or relation=[["parent_field", "child_field"]]`))
	default:
		names, _ := items(c.values["on"])
		if slices.ContainsFunc(names, func(v starlark.Value) bool { _, isList := items(v); return isList }) {
			c.check(connectors.WithRemedy(errors.New("on: got a list inside the list"), `pair fields of different names with on={"parent_field": "child_field"}`))
		}
		for _, name := range c.words("on") {
			pairs = append(pairs, [2]string{name, name})
		}
	}
	return pairs
}

func (c *call) includes() []string {
	text, isText := c.values["includes"].(starlark.String)
	if !isText {
		return c.optionalWords("includes")
	}
	names := strings.Split(c.asWord("includes", text), ",")
	for i, name := range names {
		names[i] = strings.TrimSpace(name)
	}
	if slices.Contains(names, "") {
		c.fail("includes: a name between the commas is empty")
	}
	return names
}
