package flowdsl

import (
	"errors"

	"go.starlark.net/starlark"

	"tap/connectors"
)

func undoMethods() []declaration {
	return []declaration{{
		name: "undo", summary: "Takes the last source, node or target off the flow, to mend a mistake at the prompt. A saved flow changes only with the next save.",
		example: `flow.filter("total > 1000").undo().filter("total > 10")`,
		run:     undo,
	}}
}

func undo(c *call) starlark.Value {
	f := c.receiver.(*flow)
	if len(f.steps) == 0 {
		c.check(connectors.WithRemedy(errors.New("the flow has no steps"), `begin it with read_from("DB.table")`))
		return f
	}
	last := f.steps[len(f.steps)-1]
	f.steps = f.steps[:len(f.steps)-1]
	return c.add(last.Method() + " removed")
}
