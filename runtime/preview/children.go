package preview

import (
	"context"
	"errors"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/ingest"
	"tap/runtime/node/lookup"
	"tap/runtime/state"
)

// children is the operator before a lookup. It passes its parents on, and puts the rows that they embed into the lookup's input.
type children struct {
	// child gives the rows, by the steps of chain if the lookup has one.
	child *route
	chain []graph.Step
	join  *lookup.Join
	input *dataflow.Source
	// held has all the child's rows, if it cannot be searched for these keys. It is read once.
	held []dataflow.Change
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
		c.input.Put(rows)
	}
	return dataflow.Output{Changes: inputs[0].Changes}, err
}

func (c *children) find(ctx context.Context, searches []lookup.Search) (rows []dataflow.Change, err error) {
	if ofTable := c.searchesOfTable(searches); ofTable != nil && !slices.ContainsFunc(ofTable, c.isMasked) {
		rows, err = c.read(ctx, searching(c.child.feed, ofTable))
		if !errors.Is(err, errUnsearchable) {
			return rows, err
		}
	}
	if c.held == nil {
		if c.held, err = c.read(ctx, c.child.feed.scan); err != nil {
			return nil, err
		}
	}
	meets := func(connectors.Record) bool { return true }
	if searches != nil {
		meets = test(searches[0])
	}
	for _, change := range c.held {
		for _, row := range change.Rows {
			if meets(row.Record) {
				rows = append(rows, change)
				break
			}
		}
	}
	return rows, nil
}

// isMasked reports whether a search is for values that the table does not hold as they are.
func (c *children) isMasked(search lookup.Search) bool {
	masker := c.child.root.Mask
	return masker != nil && masker.For(search.Field) != nil
}

// read gives the last version of each of the child's rows.
func (c *children) read(ctx context.Context, from reading) ([]dataflow.Change, error) {
	rows, size := []dataflow.Change{}, 0
	err := c.child.pour(ctx, from, func(changes []dataflow.Change) error {
		rows, size = append(rows, changes...), size+sizeOf(changes)
		if size > maxHeldBytes {
			return errFull
		}
		return nil
	})
	switch {
	case errors.Is(err, errBound):
		c.fallShortOf(c.child.Scan, "--scan ROWS searches more")
	case errors.Is(err, errFull):
		c.fallShortOf(len(rows), errFull.Error())
	case err != nil && !errors.Is(err, errEnough):
		return nil, err
	}
	return ingest.LastOfEach(rows), nil
}

func (c *children) fallShortOf(rows int, remedy string) {
	c.child.fallShort("only %d rows of %s were searched, so the flow may embed matches that are not shown; %s", rows, c.child.root.Name, remedy)
}

// searchesOfTable turns searches of the child's rows into those of its table that find all that such rows are made from.
func (c *children) searchesOfTable(searches []lookup.Search) (ofTable []lookup.Search) {
	if c.chain == nil {
		return searches
	}
	if c.child.root.Matching.Unpads { // a group's value is then not the table's
		return nil
	}
	for _, search := range searches {
		for i := len(c.chain) - 1; i >= 0 && search.Field != ""; i-- {
			search.Field = fieldBefore(c.chain[:i+1], search.Field)
		}
		if search.Field != "" {
			ofTable = append(ofTable, search)
		}
	}
	return ofTable
}

// fieldBefore names a field as it goes into the last of some steps. It is empty unless the rows
// that have a value there are all that the step needs to give those with that value.
func fieldBefore(steps []graph.Step, field string) string {
	var written []string
	switch step := steps[len(steps)-1]; {
	case step.Read != nil && len(steps) == 1 && len(step.Read.Tables) == 1:
	case step.Filter != nil, step.RowFilter != nil, step.Include != nil, step.Exclude != nil:
	case step.Aggregate != nil && steps[len(steps)-2].GroupBy != nil:
	case step.Top != nil && slices.Contains(step.Top.Per, field):
	case step.GroupBy != nil:
		if i := slices.IndexFunc(step.GroupBy.Fields, func(f graph.Expression) bool { return f.Name == field }); i >= 0 {
			return step.GroupBy.Fields[i].Path
		}
		return ""
	case step.Lookup != nil && step.Lookup.Path != "":
		written = []string{step.Lookup.Path}
	case step.AddFields != nil:
		for _, added := range step.AddFields.Fields {
			written = append(written, added.Path)
		}
	case step.Rename != nil:
		for _, pair := range step.Rename.Pairs {
			if pair[1] == field && !strings.Contains(pair[0]+field, ".") {
				return pair[0]
			}
			name, _ := graph.TopLevelName(pair)
			written = append(written, pair[0], name)
		}
	default:
		return ""
	}
	if slices.ContainsFunc(written, func(path string) bool { return firstName(path) == firstName(field) }) {
		return ""
	}
	return field
}

func firstName(path string) string {
	name, _, _ := strings.Cut(path, ".")
	return name
}
