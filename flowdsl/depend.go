package flowdsl

import (
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"tap/runtime/graph"
)

func dependMethods() []declaration {
	return []declaration{{
		name: "depend", summary: "Has the flow begin only after an event of another flow. Once started, it waits for every event that it has been given.",
		params: []param{required("depends_on", "The other flow's name, a dot, and initial_sync.start, initial_sync.end, cdc.start, cdc.end or end; "+
			"or a list of such events. None removes them all")},
		example: `Flow("report").depend("orders.initial_sync.end")`, run: depend,
	}}
}

func depend(c *call) starlark.Value {
	f := c.receiver.(*flow)
	if !c.given("depends_on") {
		f.depends = nil
		return c.add("it waits for no other flow")
	}
	depends := slices.Clone(f.depends)
	var events []string
	// An empty list adds nothing, so that a script may compute it.
	if listed, isList := items(c.values["depends_on"]); !isList || len(listed) > 0 {
		events = c.words("depends_on")
	}
	for _, event := range events {
		dependency, err := graph.ParseDependency(event)
		if c.err == nil && c.check(err) && !slices.Contains(depends, dependency) {
			depends = append(depends, dependency)
		}
	}
	if c.err != nil || events == nil {
		return f
	}
	f.depends = depends
	return c.add("it begins after " + strings.Join(events, " and "))
}
