package preview

import (
	"context"
	"errors"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/ingest"
	"tap/runtime/node/lookup"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// maxHeldBytes bounds the rows that are kept of a table that cannot be searched.
const maxHeldBytes = 256 << 20

// children is the operator before a lookup. It passes its parents on, and puts the rows that they embed into the lookup's input.
type children struct {
	route  *route
	input  plan.Input
	join   *lookup.Join
	reader *reader
	// held has the table's rows, if its source cannot search it for these keys. It is read once.
	held []dataflow.Change
}

// fetching gives a stage as it is, unless it is a join. That becomes one join for each
// lookup, after the fetch of its children, which may depend on the lookup before.
func (r *route) fetching(env dataflow.Env, planned plan.Stage) (stages []plan.Stage) {
	if planned.Lookups == nil {
		return []plan.Stage{planned}
	}
	for i, side := range planned.Sides {
		name, label := side.Root.ID, "lookup "+side.Root.Name.String()
		c := &children{route: r, input: side.Root, join: lookup.NewJoin(env, name, planned.Lookups[i:i+1], lookup.Options{Cache: new(lookup.Cache)})}
		r.lookups = append(r.lookups, c)
		stages = append(stages,
			plan.Stage{Method: label, State: name, New: func(dataflow.Env, string) dataflow.Operator { return c }},
			plan.Stage{Method: label, State: name, New: func(dataflow.Env, string) dataflow.Operator { return c.join }, Steps: []int{side.Root.Step}, Sides: []*plan.Route{side}})
	}
	return stages
}

func (*children) Index(int) state.Space { return "" }

func (c *children) Apply(ctx context.Context, _ *state.Txn, inputs []dataflow.Input) (dataflow.Output, error) {
	var parents []connectors.Record
	for _, change := range inputs[0].Changes {
		for _, row := range change.Rows {
			parents = append(parents, row.Record)
		}
	}
	searches, mayMatch, err := c.join.Searches(ctx, parents)
	if mayMatch {
		var rows []dataflow.Change
		rows, err = c.find(ctx, searches)
		c.route.dataflow.Source(c.input.ID).Put(rows)
	}
	return dataflow.Output{Changes: inputs[0].Changes}, err
}

func (c *children) find(ctx context.Context, searches []lookup.Search) (rows []dataflow.Change, err error) {
	if c.reader == nil {
		if c.reader, err = c.route.newReader(ctx, c.input); err != nil {
			return nil, err
		}
	}
	if matcher, ok := c.reader.matcher(); ok && searches != nil {
		rows, err = c.reader.search(ctx, matcher, searches)
		if errors.Is(err, errBound) {
			c.fallShortOf(c.route.Scan, "--scan ROWS searches more")
			err = nil
		}
		return rows, err
	}
	if c.held == nil {
		err = c.hold(ctx)
	}
	meets := func(connectors.Record) bool { return true }
	if searches != nil {
		meets = test(searches[0])
	}
	for _, row := range c.held {
		if !row.IsDelete() && meets(row.Rows[0].Record) {
			rows = append(rows, row)
		}
	}
	return rows, err
}

// hold reads the table, and keeps the last version of each row.
func (c *children) hold(ctx context.Context) error {
	c.held = []dataflow.Change{}
	size := 0
	err := c.reader.scan(ctx, func(rows []dataflow.Change) error {
		for _, row := range rows {
			c.held = append(c.held, row)
			for _, held := range row.Rows {
				size += held.Record.Size()
			}
			if size > maxHeldBytes {
				return errEnough
			}
		}
		return nil
	})
	c.held = ingest.LastOfEach(c.held)
	switch {
	case errors.Is(err, errBound):
		c.fallShortOf(c.route.Scan, "--scan ROWS searches more")
	case errors.Is(err, errEnough):
		c.fallShortOf(len(c.held), "a preview holds no more in memory")
	default:
		return err
	}
	return nil
}

func (c *children) fallShortOf(rows int, remedy string) {
	c.route.fallShort("only %d rows of %s were searched, so the flow may embed matches that are not shown; %s", rows, c.input.Name, remedy)
}
