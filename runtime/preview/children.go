package preview

import (
	"context"
	"errors"
	"slices"

	"tap/connectors"
	"tap/runtime/node"
	"tap/runtime/node/lookup"
	"tap/runtime/plan"
)

// maxHeldBytes bounds the rows that are kept of a table that cannot be searched.
const maxHeldBytes = 256 << 20

// children finds the rows that one lookup embeds.
type children struct {
	*run
	spec   plan.Child
	ops    []func(context.Context, *unit, node.Row) ([]node.Row, error)
	reader *reader
	sample *lookup.Sample
	forms  lookup.Forms
	// held has the table's rows, if its source cannot search it for these keys. It is read once.
	held []sourceRow
}

func (r *run) lookupStage(spec plan.Child) stage {
	c := &children{run: r, spec: spec}
	for _, op := range spec.Ops {
		c.ops = append(c.ops, r.operator(op, spec.Input))
	}
	return stage{step: spec.Input.Step, label: "lookup " + spec.Input.Name.String(), prepare: c.fetch, apply: c.embed}
}

func (c *children) embed(_ context.Context, _ *unit, row node.Row) (_ []node.Row, err error) {
	row.Record, err = c.sample.Embed(row.Record)
	return []node.Row{row}, err
}

func (c *children) fetch(ctx context.Context, units []*unit) error {
	var parents []connectors.Record
	for _, u := range units {
		for _, row := range u.rows {
			parents = append(parents, row.Record)
		}
	}
	c.forms.Trim()
	err := c.folding(ctx, func() (err error) {
		c.sample, err = c.spec.Lookup.Sample(&c.forms, parents)
		return err
	})
	if err != nil || c.sample.IsEmpty() {
		return err
	}
	rows, err := c.find(ctx, c.sample.Searches())
	if err != nil {
		return err
	}
	return c.folding(ctx, func() error {
		var unfolded []sourceRow
		for _, row := range rows {
			switch cause := c.put(ctx, row); {
			case ctx.Err() != nil:
				return ctx.Err()
			case errors.Is(cause, lookup.ErrUnfolded):
				unfolded = append(unfolded, row)
			case cause != nil:
				c.reject(c.reader.describe(row.key), cause)
			}
		}
		if rows = unfolded; rows != nil {
			return lookup.ErrUnfolded
		}
		return nil
	})
}

// folding repeats a step once the source has folded the join keys that it lacked.
func (c *children) folding(ctx context.Context, step func() error) error {
	if err := step(); !errors.Is(err, lookup.ErrUnfolded) {
		return err
	}
	if err := c.forms.Resolve(ctx); err != nil {
		return err
	}
	return step()
}

func (c *children) put(ctx context.Context, child sourceRow) error {
	row := node.Row{Record: child.record}
	for _, op := range c.ops {
		rows, err := op(ctx, nil, row)
		if err != nil || len(rows) == 0 {
			return err
		}
		row = rows[0]
	}
	return c.sample.Put(child.id, row.Record)
}

func (c *children) find(ctx context.Context, searches []lookup.Search) (rows []sourceRow, err error) {
	if c.reader == nil {
		if c.reader, err = c.newReader(ctx, c.spec.Input); err != nil {
			return nil, err
		}
	}
	if matcher, ok := c.reader.matcher(); ok && searches != nil {
		if rows, err = c.reader.search(ctx, matcher, searches); errors.Is(err, errBound) {
			c.fallShortOf(c.Scan, "--scan ROWS searches more")
			err = nil
		}
		return rows, err
	}
	if c.held == nil {
		err = c.hold(ctx)
	}
	if searches == nil {
		return c.held, err
	}
	meets := test(searches[0])
	return slices.DeleteFunc(slices.Clone(c.held), func(row sourceRow) bool { return !meets(row.record) }), err
}

// hold reads the table, and keeps the last version of each row.
func (c *children) hold(ctx context.Context) error {
	c.held = []sourceRow{}
	places, size := map[string]int{}, 0
	err := c.reader.scan(ctx, func(rows []sourceRow) error {
		for _, row := range rows {
			if i, again := places[row.id]; again {
				c.held[i] = row
			} else {
				places[row.id], c.held = len(c.held), append(c.held, row)
			}
			if size += row.record.Size(); size > maxHeldBytes {
				return errEnough
			}
		}
		return nil
	})
	switch {
	case errors.Is(err, errBound):
		c.fallShortOf(c.Scan, "--scan ROWS searches more")
	case errors.Is(err, errEnough):
		c.fallShortOf(len(c.held), "a preview holds no more in memory")
	default:
		return err
	}
	return nil
}

func (c *children) fallShortOf(rows int, remedy string) {
	c.fallShort("only %d rows of %s were searched, so the flow may embed matches that are not shown; %s", rows, c.spec.Input.Name, remedy)
}
