package flowdsl

import (
	"fmt"

	"go.starlark.net/starlark"

	"tap/runtime/control"
)

func splitMethods() []declaration {
	return []declaration{{
		name: "split", summary: "On a cluster, divides the flow's tables into groups that can run on different workers. On one machine, the flow stays one process.",
		params:  []param{required("groups", "How many groups")},
		example: `Flow("copy").read_from(Source("Shop", table=["orders", "customers"])).write_to("Views").split(2)`,
		run: func(c *call) starlark.Value {
			groups := c.count("groups", control.MaxGroups)
			if c.err == nil {
				c.receiver.(*flow).groups = groups
			}
			return c.add(fmt.Sprintf("a cluster runs it in %d groups", groups))
		},
	}}
}
